"""The same calls on edgerun and on LiteRT must have the same outcomes."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import edgerun

INTEGER_MODELS = [
    "deeplabv3_mnv2_dm05_u8",
    "ds_cnn_kws_i16",
    "mlperf_kws_i8",
    "mobilenet_v1_025_128_u8",
    "movenet_lightning_i8",
    "mww_okay_nabu_i8",
    "tflm_mnist_lstm_i8",
    "yolov8n_224_i8",
]


def load(module, path, **options):
    return module.Interpreter(str(path), experimental_op_resolver_type=module.OpResolverType.BUILTIN_REF, **options)


def typed(value):
    """The value with its types spelled out, which assert_equal would overlook."""
    if isinstance(value, dict):
        return [(key, typed(entry)) for key, entry in value.items()]
    if isinstance(value, (list, tuple)):
        return type(value), [typed(entry) for entry in value]
    return type(value), getattr(value, "dtype", None) if isinstance(value, np.ndarray) else None, value


def assert_same(litert, use):
    assert_equal(typed(use(edgerun)), typed(use(litert)))


def test_methods_and_arguments_have_the_same_names_and_defaults(litert):
    def parameters(function):
        listed = inspect.signature(function).parameters.values()
        return [(entry.name, str(entry.default)) for entry in listed if entry.kind != entry.KEYWORD_ONLY]

    assert parameters(edgerun.load_delegate) == parameters(litert.load_delegate)
    for kind in ("Interpreter", "SignatureRunner", "Delegate"):
        for name, method in inspect.getmembers(getattr(litert, kind), inspect.isfunction):
            if not name.startswith("_") or name in ("__init__", "__call__"):
                assert parameters(getattr(getattr(edgerun, kind), name)) == parameters(method), f"{kind}.{name}"


@pytest.mark.parametrize(
    "name", [*INTEGER_MODELS, "blazeface_short_f16", "deepfilternet2_i16", "ssd_mobilenet_v1_coco_u8"]
)
def test_details_are_equal(litert, corpus, name):
    def use(module):
        model = load(module, corpus / name / "model.tflite")
        declared = [model.get_tensor_details(), model._get_ops_details(), model.num_subgraphs()]
        model.allocate_tensors()
        return declared, model.get_input_details(), model.get_output_details(), model.get_signature_list()

    assert_same(litert, use)


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_outputs_are_equal_with_state_kept(litert, corpus, name):
    def use(module):
        model, outputs = load(module, corpus / name / "model.tflite"), []
        model.allocate_tensors()
        for _ in range(2):
            model.set_tensor(model.get_input_details()[0]["index"], np.load(corpus / name / "case0/input_0.npy"))
            model.invoke()
            outputs += [model.get_tensor(output["index"]) for output in model.get_output_details()]
        return outputs

    assert_same(litert, use)


def test_a_batch_and_every_tensor_inside_are_equal(litert, sample):
    def use(module):
        model = load(module, sample / "model.tflite", experimental_preserve_all_tensors=True)
        model.resize_tensor_input(0, [2, 64, 64, 3])
        model.allocate_tensors()
        model.tensor(0)()[1] = np.load(sample / "input.npy")[0]
        model.tensor(0)()[0] = 7
        model.invoke()
        used = {
            int(index) for operator in model._get_ops_details() for index in [*operator["inputs"], *operator["outputs"]]
        }
        return [model.get_tensor(index) for index in sorted(used)], model.get_output_details()

    assert_same(litert, use)


def test_signature_runners_are_equal(litert, signatures):
    def use(module):
        model = load(module, signatures)
        add, negate = model.get_signature_runner("add"), model.get_signature_runner("negate")
        sums = [add(x=np.float32([10]), y=np.arange(length, dtype=np.float32)) for length in (1, 3, 2)]
        return (
            sums,
            negate(x=np.float32([1, 2])),
            add.get_input_details(),
            add.get_output_details(),
            model._get_full_signature_list(),
        )

    assert_same(litert, use)


def test_a_variable_outlasts_resizes(litert, variables):
    def use(module):
        add = load(module, variables).get_signature_runner("add")
        return [add(x=np.ones(length, np.float32)) for length in (2, 3, 2, 1, 3)]

    assert_same(litert, use)


@pytest.mark.parametrize("keeps_all_tensors", [False, True])
def test_signatures_share_their_variables_and_initialize_them_once(litert, variables, keeps_all_tensors):
    def use(module):
        model = load(module, variables, experimental_preserve_all_tensors=keeps_all_tensors)
        calls = [("add", [1, 2]), ("scale", [1, 2, 3]), ("add", [5]), ("scale", [2]), ("store", [7]), ("recall", [1])]
        return [model.get_signature_runner(key)(x=np.float32(values)) for key, values in calls]

    assert_same(litert, use)


IMAGE = np.zeros([1, 64, 64, 3], np.int8)
MISUSES = {
    "no model": lambda module, path, fresh, ready: module.Interpreter(),
    "two models": lambda module, path, fresh, ready: module.Interpreter(path, b"x"),
    "missing file": lambda module, path, fresh, ready: module.Interpreter(path + "x"),
    "bad content": lambda module, path, fresh, ready: module.Interpreter(model_content=b"not a model"),
    "no threads": lambda module, path, fresh, ready: module.Interpreter(path, num_threads=0),
    "threads as text": lambda module, path, fresh, ready: module.Interpreter(path, num_threads="2"),
    "bad resolver": lambda module, path, fresh, ready: module.Interpreter(path, experimental_op_resolver_type=1),
    "early set": lambda module, path, fresh, ready: fresh.set_tensor(0, IMAGE),
    "early get": lambda module, path, fresh, ready: fresh.get_tensor(0),
    "early view": lambda module, path, fresh, ready: fresh.tensor(0)(),
    "early invoke": lambda module, path, fresh, ready: fresh.invoke(),
    "wrong type": lambda module, path, fresh, ready: ready.set_tensor(0, IMAGE.astype(np.uint8)),
    "wrong rank": lambda module, path, fresh, ready: ready.set_tensor(0, IMAGE[0]),
    "wrong size": lambda module, path, fresh, ready: ready.set_tensor(0, IMAGE[:, 1:]),
    "large index": lambda module, path, fresh, ready: ready.set_tensor(999, IMAGE),
    "negative index": lambda module, path, fresh, ready: ready.get_tensor(-1),
    "index as text": lambda module, path, fresh, ready: ready.get_tensor("0"),
    "kept view": lambda module, path, fresh, ready: [ready.tensor(0)()[0], ready.invoke()],
    "strict resize": lambda module, path, fresh, ready: ready.resize_tensor_input(0, [1, 8, 8, 3], strict=True),
    "nested shape": lambda module, path, fresh, ready: ready.resize_tensor_input(0, [[1]]),
    "resize of nothing": lambda module, path, fresh, ready: ready.resize_tensor_input(999, [1]),
    "invoke after resize": lambda module, path, fresh, ready: [
        ready.resize_tensor_input(0, [2, 64, 64, 3]),
        ready.invoke(),
    ],
    "impossible shape": lambda module, path, fresh, ready: [
        ready.resize_tensor_input(0, [1, 64, 64, 5]),
        ready.allocate_tensors(),
    ],
    "unknown signature": lambda module, path, fresh, ready: ready.get_signature_runner("x"),
    "missing argument": lambda module, path, fresh, ready: ready.get_signature_runner()(),
    "unknown argument": lambda module, path, fresh, ready: ready.get_signature_runner()(x=IMAGE),
    "unknown delegate": lambda module, path, fresh, ready: module.load_delegate("libnothing.so"),
}
# What programs look for in the messages.
PHRASES = {
    "no model": "`model_path` or `model_content` must be specified.",
    "two models": "Can't both provide `model_path` and `model_content`",
    "missing file": "Could not open '",
    "bad content": "The model is not a valid Flatbuffer buffer",
    "no threads": "num_threads should >= 1",
    "threads as text": "type of num_threads should be int",
    "bad resolver": "Unrecognized passed in op resolver type: 1",
    "early set": "Tensor is unallocated",
    "early get": "Tensor data is null. Run allocate_tensors() first",
    "early invoke": "Invoke called on model that is not ready.",
    "wrong type": "Cannot set tensor: Got value of type UINT8 but expected type INT8 for input 0, name: ",
    "wrong rank": "Cannot set tensor: Dimension mismatch. Got 3 but expected 4 for input 0.",
    "wrong size": "Cannot set tensor: Dimension mismatch. Got 63 but expected 64 for dimension 1 of input 0.",
    "large index": "Invalid tensor index 999 exceeds max tensor index",
    "kept view": "There is at least 1 reference to internal data",
    "strict resize": "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1",
    "nested shape": "Shape should be 1D instead of 2",
    "unknown signature": 'Invalid signature_key provided: "x".',
    "missing argument": "Invalid number of inputs provided for running a SignatureDef",
    "unknown argument": "Invalid Input name (x) for SignatureDef",
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("misuse", MISUSES)
def test_misuse_raises_the_same_type_with_the_same_phrase(litert, sample, misuse):
    def use(module):
        fresh, ready = (load(module, sample / "model.tflite") for _ in range(2))
        ready.allocate_tensors()
        with pytest.raises(Exception) as raised:  # noqa: B017
            MISUSES[misuse](module, str(sample / "model.tflite"), fresh, ready)
        return raised.type, PHRASES.get(misuse, "") in str(raised.value)

    assert use(edgerun) == use(litert) and use(litert)[1]


def test_outputs_that_the_data_sizes_have_their_real_shapes(litert):
    path = Path(__file__).parents[3] / "test-support/models/session_suppression.tflite"
    interpreters = [load(module, path) for module in (edgerun, litert)]
    shapes = set()
    for seed in range(8):
        results = []
        for interpreter in interpreters:
            interpreter.allocate_tensors()
            (boxes,) = interpreter.get_input_details()
            values = np.random.default_rng(seed).integers(0, 9, boxes["shape"]).astype(np.float32)
            interpreter.set_tensor(boxes["index"], values)
            interpreter.invoke()
            (output,) = interpreter.get_output_details()
            results.append((output["shape"].tolist(), interpreter.get_tensor(output["index"])))
        assert_equal(*results)
        shapes.add(tuple(results[0][0]))
    assert len(shapes) > 1
