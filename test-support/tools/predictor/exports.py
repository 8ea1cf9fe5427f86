"""Models in each form that Ultralytics exports. Their outputs are constants: a scene of overlapping objects."""

import io
import itertools
import json
import zipfile
from collections.abc import Iterator
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

Array = NDArray[Any]

WIDTH, HEIGHT = 192, 128
CELLS = sum((WIDTH // stride) * (HEIGHT // stride) for stride in (8, 16, 32))
CLASSES = 3
KEYPOINTS = 5
PROTOTYPES = 32
OBJECTS = 60
ROWS = 300


def constant_model(input_shape: list[int], outputs: list[Array], metadata: dict[str, Any]) -> bytes:
    model = schema.ModelT()
    graph = schema.SubGraphT()
    model.version = 3
    model.subgraphs = [graph]
    model.buffers = [schema.BufferT()]
    # An empty code is that of ADD.
    model.operatorCodes = [schema.OperatorCodeT()]
    graph.tensors, graph.operators, graph.outputs = [], [], []

    def add_tensor(shape: Any, values: Array | None = None) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.name = list(shape), f"tensor_{len(graph.tensors)}"
        if values is not None:
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.astype(np.float32).tobytes(), np.uint8)
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    graph.inputs = [add_tensor(input_shape)]
    for values in outputs:
        operator = schema.OperatorT()
        operator.inputs = [add_tensor(values.shape, values), add_tensor([1], np.zeros(1))]
        operator.outputs = [add_tensor(values.shape)]
        graph.operators.append(operator)
        graph.outputs += operator.outputs
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    file = io.BytesIO(builder.Output())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("metadata.json", json.dumps(metadata))
    return file.getvalue()


def candidates(task: str, generator: np.random.Generator) -> tuple[Array, Array, Array]:
    """Centred boxes, class scores and extras, with places in fractions of the input. The boxes come in threes."""
    places = np.hstack(
        [generator.uniform(0.15, 0.85, (OBJECTS // 3, 2)), generator.uniform(0.15, 0.4, (OBJECTS // 3, 2))]
    )
    boxes = places.repeat(3, axis=0) + generator.normal(0, 0.015, (OBJECTS, 4))
    scores = np.zeros((OBJECTS, CLASSES))
    scores[np.arange(OBJECTS), np.arange(OBJECTS) // 3 % CLASSES] = np.sort(generator.uniform(0.1, 0.95, OBJECTS))[::-1]
    extras = {
        "pose": generator.uniform(0.05, 0.95, (OBJECTS, 3 * KEYPOINTS)),
        "segment": generator.normal(0, 1, (OBJECTS, PROTOTYPES)),
        "obb": generator.uniform(-0.5, 2, (OBJECTS // 3, 1)).repeat(3, axis=0) + generator.normal(0, 0.1, (OBJECTS, 1)),
    }
    return boxes, scores, extras.get(task, np.zeros((OBJECTS, 0)))


def table(task: str, is_end_to_end: bool, is_channels_first: bool, generator: np.random.Generator) -> Array:
    boxes, scores, extras = candidates(task, generator)
    if not is_end_to_end:
        rows = np.hstack([boxes, scores, extras])
        return np.pad(rows, [(0, CELLS - OBJECTS), (0, 0)]).T[None]
    if task not in ("obb", "rt-detr"):
        boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    # The exports with channels first give pixels once they have suppressed.
    if is_channels_first and task != "rt-detr":
        boxes = boxes * [WIDTH, HEIGHT, WIDTH, HEIGHT]
        extras = extras * np.tile([WIDTH, HEIGHT, 1], KEYPOINTS) if task == "pose" else extras
    rows = np.column_stack([boxes, scores.max(axis=1), scores.argmax(axis=1), extras])
    return np.pad(rows, [(0, ROWS - OBJECTS), (0, 0)])[None]


def exports() -> Iterator[tuple[str, bytes]]:
    """Each with a name for its file."""
    generator = np.random.default_rng(0)
    forms = itertools.product(("detect", "pose", "segment", "obb"), (False, True), (False, True))
    for task, is_end_to_end, is_channels_first in [*forms, ("rt-detr", True, True)]:
        outputs = [table(task, is_end_to_end, is_channels_first, generator)]
        if task == "segment":
            prototypes = generator.normal(0, 1, (1, PROTOTYPES, HEIGHT // 4, WIDTH // 4))
            outputs.append(prototypes if is_channels_first else prototypes.transpose(0, 2, 3, 1))
        metadata = {
            "author": "Ultralytics",
            "stride": 32,
            "batch": 1,
            "channels": 3,
            "imgsz": [HEIGHT, WIDTH],
            "names": {index: f"class_{index}" for index in range(CLASSES)},
            "task": "detect" if task == "rt-detr" else task,
            "head": "RTDETRDecoder" if task == "rt-detr" else task.capitalize(),
            "end2end": is_end_to_end and task != "rt-detr",
            "args": {"nms": False},
        } | ({"kpt_shape": [KEYPOINTS, 3]} if task == "pose" else {})
        shape = [1, 3, HEIGHT, WIDTH] if is_channels_first else [1, HEIGHT, WIDTH, 3]
        name = f"{task}_{'suppressed' if is_end_to_end else 'grids'}_{'nchw' if is_channels_first else 'nhwc'}.tflite"
        yield name, constant_model(shape, outputs, metadata)
