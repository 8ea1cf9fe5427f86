"""What LiteRT has no counterpart for: pycoral's interface, devices and parity."""

import ctypes
import os
import sys
import threading

import numpy as np
import pytest
from PIL import Image

import edgerun
from edgerun import FallbackWarning, Interpreter
from edgerun.adapters import classify, common, detect, segment
from edgerun.utils.edgetpu import run_inference


def ready(path, **options):
    interpreter = Interpreter(path, **options)
    interpreter.allocate_tensors()
    return interpreter


def test_classes_are_dequantized_and_ranked(sample):
    interpreter = ready(sample / "model.tflite")
    run_inference(interpreter, np.load(sample / "input.npy").tobytes())
    expected = (np.load(sample / "expected.npy")[0].astype(int) + 128) / 256
    assert classify.get_classes(interpreter, top_k=1) == [(1, expected[1])]
    assert len(classify.get_classes(interpreter)) == classify.num_classes(interpreter) == 8
    assert classify.get_classes_from_scores([0.1, 0.5, 0.3], score_threshold=0.3) == [(1, 0.5), (2, 0.3)]


def test_raw_bytes_fill_a_whole_batch(sample):
    interpreter, pixels = Interpreter(sample / "model.tflite"), np.load(sample / "input.npy").repeat(2, axis=0)
    interpreter.resize_tensor_input(0, pixels.shape)
    interpreter.allocate_tensors()
    run_inference(interpreter, (ctypes.c_void_p(pixels.ctypes.data), pixels.nbytes))
    assert (common.output_tensor(interpreter, 0) == np.load(sample / "expected.npy")).all()


def test_a_compiled_model_from_bytes_falls_back_to_the_twin_that_is_named(corpus):
    models = corpus / "../edgetpu/models"
    compiled, twin = (models / f"mobilenet_v1_0.25_128_quant{ending}.tflite" for ending in ("_edgetpu", ""))
    with pytest.warns(FallbackWarning):
        ready(None, model_content=compiled.read_bytes(), cpu_model=twin, device="cpu").invoke()


def test_objects_are_in_the_pixels_of_the_photo(corpus):
    interpreter, photo = (
        ready(corpus / "ssd_mobilenet_v1_coco_u8/model.tflite"),
        Image.open(corpus / "_media/grace_hopper.bmp"),
    )
    resized, scale = common.set_resized_input(interpreter, photo.size, photo.resize)
    assert (resized.size, scale, common.input_tensor(interpreter)[:, 256:].any()) == ((256, 300), (0.5, 0.5), False)
    interpreter.invoke()
    labels = edgerun.read_label_file(corpus / "_media/coco_labels.txt")
    tie = next(found.bbox for found in detect.get_objects(interpreter, 0.45, scale) if labels[found.id] == "tie")
    assert detect.BBox.iou(tie, detect.BBox(225, 424, 290, 538)) > 0.6


def test_a_mask_has_the_bird(corpus):
    interpreter = ready(corpus / "deeplabv3_mnv2_dm05_u8/model.tflite")
    common.set_input(interpreter, Image.open(corpus / "_media/bird.bmp").resize(common.input_size(interpreter)))
    interpreter.invoke()
    mask = segment.get_output(interpreter)
    assert (mask.dtype, mask.shape, mask[256, 230], mask[0, 500]) == (np.uint8, (513, 513), 3, 0)


def test_boxes_can_be_measured_and_combined():
    a, b = detect.BBox(0, 0, 4, 2), detect.BBox(1, 0, 3, 1).scale(1, 2).translate(2, 0)
    assert (detect.BBox.intersect(a, b), detect.BBox.union(a, b), detect.BBox.iou(a, b)) == (
        (3, 0, 4, 2),
        (0, 0, 5, 2),
        0.2,
    )
    assert detect.BBox.iou(a, a.translate(9, 9)) == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labels_are_indexed_by_number_or_by_line(tmp_path, encoding):
    (tmp_path / "labels").write_bytes("café\r\n3  tabby, striped\r\n7: 30 km/h\r\n\r\n5\r\n\r\n".encode(encoding))
    assert edgerun.read_label_file(tmp_path / "labels") == {0: "café", 3: "tabby, striped", 7: "30 km/h", 4: "5"}


def test_an_absent_stick_is_an_error_and_a_fallback_a_warning(sample):
    absent = f"usb:{len(edgerun.list_edge_tpus())}"
    with pytest.raises(ValueError, match="Coral|not attached"):
        edgerun.load_delegate("libedgetpu.so.1", {"device": absent})
    with pytest.raises(ValueError, match="Coral|not attached"):
        edgerun.make_interpreter(sample / "model.tflite", absent)
    with pytest.warns(FallbackWarning, match="running on cpu, because the model is not compiled"):
        assert ready(sample / "model.tflite", device="edgetpu,cpu").device == "cpu"


def test_devices_are_listed_and_chosen(sample, monkeypatch):
    assert {"name": "cpu:reference", "available": True}.items() <= edgerun.devices()[1].items()
    monkeypatch.setenv("EDGERUN_DEVICE", "cpu:reference")
    assert [ready(sample / "model.tflite", device=name).device for name in (None, "cpu")] == ["cpu:reference", "cpu"]


def test_parity_passes_on_the_cpu(sample):
    report = edgerun.parity(sample / "model.tflite", inputs=[np.load(sample / "input.npy")], per_layer=True)
    (comparison,) = report["comparisons"]
    assert (report["passed"], report["runs"], comparison["outputs"][0]["values"]) == (True, 1, 8)
    assert comparison["layers"][0]["operator"] == 0
    with pytest.raises(ValueError, match="no inputs"):
        edgerun.parity(sample / "model.tflite", runs=0)


def test_parity_catches_xnnpack(litert, corpus):
    model = corpus / "mobilenet_v1_025_128_u8/model.tflite"
    assert not edgerun.parity(model, ["cpu", "litert:xnnpack"], runs=3, per_layer=True)["passed"]


def test_other_threads_run_during_an_invocation(sample):
    interpreter, refusals, is_done = ready(sample / "model.tflite"), [], threading.Event()

    def invoke_until_seen():
        for _ in range(100_000):
            if not refusals:
                interpreter.invoke()
        is_done.set()

    # With so long an interval, threads change only where the GIL is released on purpose.
    interval, worker = sys.getswitchinterval(), threading.Thread(target=invoke_until_seen)
    sys.setswitchinterval(1000)
    worker.start()
    while not refusals and not is_done.wait(0.001):
        try:
            interpreter.reset_all_variables()
        except RuntimeError as error:
            refusals.append(str(error))
    sys.setswitchinterval(interval)
    worker.join()
    assert refusals == ["another thread is using the interpreter"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("threads", [1, 3])
def test_a_forked_child_uses_its_parents_interpreter(sample, threads):
    interpreter = ready(sample / "model.tflite", num_threads=threads)
    unused = ready(sample / "model.tflite", num_threads=threads)
    interpreter.invoke()
    child = os.fork()
    if child == 0:
        code = 1
        try:
            del unused
            run_inference(interpreter, np.load(sample / "input.npy"))
            is_right = (common.output_tensor(interpreter, 0) == np.load(sample / "expected.npy")).all()
            code = int(not is_right or len(os.listdir("/proc/self/task")) != threads)
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_that_resizes_gets_threads_of_its_own(signatures):
    negate = Interpreter(signatures, num_threads=2).get_signature_runner("negate")
    negate(x=np.float32([1]))
    child = os.fork()
    if child == 0:
        code = 1
        try:
            code = int(negate(x=np.float32([1, 2]))["negative"].tolist() != [-1, -2])
        finally:
            os._exit(code)
    assert os.waitpid(child, 0)[1] == 0


def test_an_interpreter_works_again_after_a_shape_that_cannot_be_allocated(sample):
    interpreter = ready(sample / "model.tflite")
    interpreter.resize_tensor_input(0, [1, 64, 64, 5])
    for step in (interpreter.allocate_tensors, interpreter.invoke):
        with pytest.raises(RuntimeError):
            step()
    interpreter.resize_tensor_input(0, [1, 64, 64, 3])
    interpreter.allocate_tensors()
    run_inference(interpreter, np.load(sample / "input.npy").tobytes())
    assert (common.output_tensor(interpreter, 0) == np.load(sample / "expected.npy")).all()


def test_a_reset_reaches_the_variables_of_every_signature(variables):
    interpreter = Interpreter(variables)

    def call(key):
        return interpreter.get_signature_runner(key)(x=np.float32([1]))["y"].item()

    assert [call("store"), call("recall")] == [2, 2]
    interpreter.reset_all_variables()
    assert [call("recall"), call("add"), call("scale")] == [1, 101, 101]
    interpreter.reset_all_variables()
    assert call("scale") == 100


def test_a_view_is_the_memory_that_the_model_uses_and_outlives_its_interpreter(sample):
    interpreter = ready(sample / "model.tflite")
    scores = common.output_tensor(interpreter, 0)[0]
    with pytest.raises(RuntimeError, match="There is at least 1 reference"):
        interpreter.invoke()
    run_inference(interpreter, np.load(sample / "input.npy"))
    with pytest.raises(RuntimeError, match="There is at least 1 reference"):
        interpreter.resize_tensor_input(0, [2, 64, 64, 3])
    del interpreter
    assert (scores == np.load(sample / "expected.npy")).all()


def test_no_output_changes_when_the_next_input_is_set(sample):
    """A plan may give a reshaped input no memory of its own."""
    checked = 0
    for path in sorted((sample / "../../test-support/models").glob("*reshape*.tflite")):
        interpreter = ready(path)
        for value in (1, 0):
            before = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
            for details in interpreter.get_input_details()[:1]:
                interpreter.set_tensor(details["index"], np.full(details["shape"], value, details["dtype"]))
            after = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
            np.testing.assert_equal(after, before)
            interpreter.invoke()
        checked += 1
    assert checked


def test_a_tensor_inside_the_graph_is_computed_when_it_is_asked_for(sample):
    plain = ready(sample / "model.tflite")
    keeping = ready(sample / "model.tflite", experimental_preserve_all_tensors=True)
    inner = plain._get_ops_details()[-1]["inputs"][0]
    for pixels in (np.load(sample / "input.npy"), np.zeros([1, 64, 64, 3], np.int8)):
        for interpreter in (plain, keeping):
            run_inference(interpreter, pixels)
        assert (plain.get_tensor(inner) == keeping.get_tensor(inner)).all()
    plain.set_tensor(0, pixels)
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        plain.get_tensor(plain._get_ops_details()[0]["outputs"][0])


def test_a_tensor_inside_the_graph_is_not_computed_from_a_later_input(sample):
    interpreter = ready(sample / "model.tflite")
    view = common.input_tensor(interpreter)
    run_inference(interpreter, np.load(sample / "input.npy"))
    view[...] = 0
    del view
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(interpreter._get_ops_details()[-1]["inputs"][0])


def test_a_signature_runs_beside_a_view_unless_it_must_resize(signatures):
    interpreter = ready(signatures)
    runners = map(interpreter.get_signature_runner, interpreter.get_signature_list())
    runner = next(runner for runner in runners if runner._graph is interpreter._main)
    inputs = {name: np.ones(found["shape"], found["dtype"]) for name, found in runner.get_input_details().items()}
    name, output = next(iter(runner.get_output_details().items()))
    view = interpreter.tensor(output["index"])()
    np.testing.assert_array_equal(runner(**inputs)[name], view)
    with pytest.raises(RuntimeError, match="There is at least 1 reference"):
        runner(**{name: np.concatenate([array, array]) for name, array in inputs.items()})


@pytest.mark.parametrize(
    ("chosen", "device", "name", "outcome"),
    [
        ("", None, "mobilenet_v1_0.25_128_quant_edgetpu", "cpu"),
        ("", ":9", "mobilenet_v1_0.25_128_quant_edgetpu", "cpu"),
        ("cpu:reference", ":0", "mobilenet_v1_0.25_128_quant_edgetpu", "cpu:reference"),
        ("auto", ":9", "mobilenet_v1_0.25_128_quant_edgetpu", "cpu"),
        ("edgetpu,cpu:reference", ":9", "mobilenet_v1_0.25_128_quant_edgetpu", "cpu:reference"),
        ("edgetpu", ":9", "mobilenet_v1_0.25_128_quant_edgetpu", ValueError),
        ("", ":9", "split_concat_edgetpu", ValueError),
    ],
)
def test_a_pycoral_program_starts_without_a_stick(corpus, monkeypatch, chosen, device, name, outcome):
    monkeypatch.setenv("EDGERUN_DEVICE", chosen)
    path = corpus / f"../edgetpu/models/{name}.tflite"
    if outcome is ValueError:
        with pytest.raises(ValueError, match="Failed to load delegate from libedgetpu.so.1"):
            edgerun.make_interpreter(path, device)
        return
    interpreter = edgerun.make_interpreter(path, device)
    with pytest.warns(FallbackWarning):
        interpreter.allocate_tensors()
    assert interpreter.device == outcome
