import flatbuffers
import numpy as np
import pytest

import edgerun
from edgerun.adapters import classify
from edgerun.learn.backprop.softmax_regression import SoftmaxRegression
from edgerun.learn.imprinting.engine import ImprintingEngine

SHARPNESS = 10


def scores(model, values, interpreter_type=edgerun.Interpreter):
    interpreter = interpreter_type(model_content=model)
    interpreter.allocate_tensors()
    details = interpreter.get_input_details()[0]
    interpreter.set_tensor(details["index"], np.array(values, details["dtype"]).reshape(details["shape"]))
    interpreter.invoke()
    return classify.get_scores(interpreter)


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


@pytest.fixture
def imprintable(litert, tmp_path):
    """Normalizes four values, and has a class for each of the first two."""
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT(version=3, buffers=[schema.BufferT()], operatorCodes=[])
    graph = schema.SubGraphT(tensors=[schema.TensorT(shape=[1, 4])], inputs=[0], operators=[])
    model.subgraphs = [graph]

    def then(code, size, constant=None, **options):
        inputs = [len(graph.tensors) - 1]
        if constant is not None:
            model.buffers.append(schema.BufferT(data=np.frombuffer(np.float32(constant).tobytes(), np.uint8)))
            graph.tensors.append(schema.TensorT(shape=list(np.shape(constant)), buffer=len(model.buffers) - 1))
            inputs.append(len(graph.tensors) - 1)
        graph.outputs = [len(graph.tensors)]
        graph.tensors.append(schema.TensorT(shape=[1, size]))
        graph.operators.append(schema.OperatorT(len(model.operatorCodes), inputs, graph.outputs, **options))
        model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code))

    codes = schema.BuiltinOperator
    then(codes.L2_NORMALIZATION, 4)
    then(codes.FULLY_CONNECTED, 2, np.eye(2, 4))
    then(codes.MUL, 2, [SHARPNESS])
    beta = schema.SoftmaxOptionsT(beta=1.0)
    then(codes.SOFTMAX, 2, builtinOptionsType=schema.BuiltinOptions.SoftmaxOptions, builtinOptions=beta)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (tmp_path / "model.tflite").write_bytes(builder.Output())
    return tmp_path / "model.tflite"


def test_a_trained_layer_follows_a_quantized_model_here_and_in_litert(sample, litert):
    extractor = (sample / "model.tflite").read_bytes()
    photos = np.random.default_rng(0).integers(-128, 128, (2, 1, 1, 3)).repeat(64, 1).repeat(64, 2)
    embeddings = np.array([scores(extractor, photo) for photo in photos])
    layer = SoftmaxRegression(embeddings.shape[1], 2)
    data = {"data_train": embeddings, "labels_train": [1, 0], "data_val": embeddings, "labels_val": [1, 0]}
    layer.train_with_sgd(data, 2000, 1.0, print_every=0)
    assert (layer.get_accuracy(embeddings, [1, 0]), layer.get_accuracy(embeddings, [1, 1])) == (1, 0.5)
    model = layer.serialize_model(sample / "model.tflite")
    for interpreter_type in (edgerun.Interpreter, litert.Interpreter):
        assert [scores(model, photo, interpreter_type).argmax() for photo in photos] == [1, 0]
    with pytest.raises(ValueError, match="takes 99 values"):
        SoftmaxRegression(99, 2).serialize_model(sample / "model.tflite")


def test_an_imprinted_class_is_the_direction_of_its_embeddings_even_after_saving(imprintable, tmp_path):
    engine = ImprintingEngine(imprintable, keep_classes=True)
    assert (engine.embedding_dim, engine.num_classes) == (4, 2)
    assert scores(engine.serialize_extractor_model(), [0, 3, 0, 4]) == pytest.approx([0, 0.6, 0, 0.8])
    for _ in range(3):
        engine.train([0, 0, 1, 0], 2)
    (tmp_path / "saved.tflite").write_bytes(engine.serialize_model())
    engine = ImprintingEngine(tmp_path / "saved.tflite", keep_classes=True)
    for _ in range(4):
        engine.train([0, 0, 0, 1], 2)
    expected = softmax(SHARPNESS * np.array([0, 0.6, 0.8 * 0.8]))
    assert scores(engine.serialize_model(), [0, 3, 0, 4]) == pytest.approx(expected, abs=1e-5)


def test_imprinting_refuses_what_it_cannot_learn(imprintable, sample):
    for class_id in (1, 3):
        with pytest.raises(ValueError, match="neither an imprinted class nor the next"):
            ImprintingEngine(imprintable, keep_classes=True).train([1, 0, 0, 0], class_id)
    with pytest.raises(RuntimeError, match="not trained"):
        ImprintingEngine(imprintable).serialize_model()
    with pytest.raises(ValueError, match="no L2 normalization"):
        ImprintingEngine(sample / "model.tflite")
