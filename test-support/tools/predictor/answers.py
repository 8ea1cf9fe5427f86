"""Compares edgerun's answers with those of the `ultralytics` package, on the same files."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
from ai_edge_litert import interpreter as litert
from numpy.typing import NDArray
from PIL import Image
from ultralytics import RTDETR, YOLO

import edgerun

from .exports import HEIGHT, WIDTH, exports

# Ultralytics' default, which for plain boxes is not edgerun's.
IOU = 0.7
MAX_DISTANCE_IN_PIXELS = 1
# A pixel on a mask's edge can fall either way.
MAX_DIFFERING_SHARE = 0.001


class ReferenceInterpreter(litert.Interpreter):  # type: ignore[misc]
    """XNNPACK rounds otherwise, which in an int8 model moves boxes by more than a pixel."""

    def __init__(self, model_path: str, **arguments: Any) -> None:
        super().__init__(model_path, **arguments, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)


def rounding_interpreter(pixels: NDArray[np.uint8]) -> type:
    """Ultralytics truncates when it quantizes a photo, which leaves the brighter half of the levels a step low."""

    class Rounding(ReferenceInterpreter):
        def set_tensor(self, index: int, truncated: NDArray[np.int8]) -> None:
            rounded = pixels[None].astype(np.int16) - 128
            assert np.abs(rounded - truncated).max() <= 1
            super().set_tensor(index, rounded.astype(np.int8))

    return Rounding


# A model, its photo, and what runs the model for Ultralytics.
PUBLISHED: list[tuple[str, str, Callable[[NDArray[np.uint8]], type]]] = [
    ("tfliteyolo26-yolo26n_pose_full_integer_quant", "squat.bmp", rounding_interpreter),
    # LiteRT's scores for this one are garbage, and differ from run to run. So only the decoding can be compared.
    ("yolofluttera-yolo11n_seg_int8", "street.bmp", lambda _pixels: edgerun.Interpreter),
]


def theirs(model: Path, pixels: NDArray[np.uint8], interpreter: type) -> Any:
    with mock.patch.object(litert, "Interpreter", interpreter):
        package = RTDETR(str(model)) if "rt-detr" in model.name else YOLO(str(model))
        return package.predict(np.ascontiguousarray(pixels[..., ::-1]), iou=IOU, verbose=False)[0]


def compare(
    model: Path, pixels: NDArray[np.uint8], has_input_size: bool, interpreter: type = ReferenceInterpreter
) -> bool:
    """Prints a row of the table, and says whether it passes."""
    expected = theirs(model, pixels, interpreter)
    prediction = edgerun.Predictor(model, iou=IOU).predict(pixels)
    found: list[Any] = prediction.detections or prediction.poses
    boxes = expected.boxes if expected.obb is None else expected.obb
    assert len(boxes) > 0, f"Ultralytics finds nothing with {model.name}"
    if [item.index for item in found] != boxes.cls.int().tolist():
        print(f"| {model.stem} | {len(found)}, and Ultralytics has {len(boxes)} or another order |")
        return False
    if expected.obb is None:
        pairs = [([item.box for item in found], boxes.xyxy)]
    else:
        turned = [item.turned_box for item in found]
        pairs = [([[box.x, box.y, box.width, box.height] for box in turned], boxes.xywhr[:, :4])]
        # Ultralytics goes round from the opposite corner, the other way.
        pairs.append(([box.corners for box in turned], boxes.xyxyxyxy[:, [2, 1, 0, 3]]))
    if expected.keypoints is not None:
        pairs.append(([[(point.x, point.y) for point in item.keypoints] for item in found], expected.keypoints.xy))
    distance = max(np.abs(np.array(own) - other.numpy()).max() for own, other in pairs)
    differing = 0.0
    # Ultralytics gives masks at the size of the input.
    if expected.masks is not None and has_input_size:
        masks = np.array([item.mask.to_array() for item in found])
        differing = (masks != expected.masks.data.numpy()).sum() / masks.sum()
    print(f"| {model.stem} | {len(found)} | {distance:.3f} | {differing:.5f} |", flush=True)
    return bool(distance <= MAX_DISTANCE_IN_PIXELS and differing <= MAX_DIFFERING_SHARE)


def check(shared: Path) -> bool:
    print("| Model | Objects | Largest distance, pixels | Share of mask pixels that differ |")
    passes = []
    with TemporaryDirectory() as folder:
        for name, file in exports():
            model = Path(folder, name)
            model.write_bytes(file)
            for size in [(HEIGHT, WIDTH), (700, 500)]:
                passes.append(compare(model, np.zeros((*size, 3), np.uint8), size == (HEIGHT, WIDTH)))
    for name, photo, interpreter_for in PUBLISHED:
        model = shared / f"zoo/{name}.tflite"
        height, width = litert.Interpreter(str(model)).get_input_details()[0]["shape"][1:3]
        # Ultralytics resizes without antialiasing, so both get a photo that needs no resizing.
        pixels = np.asarray(Image.open(shared / "corpus/_media" / photo).convert("RGB").resize((width, height)))
        passes.append(compare(model, pixels, True, interpreter_for(pixels)))
    return all(passes)
