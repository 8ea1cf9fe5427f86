"""An SSD detector's answers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from ..interpreter import Interpreter
from .common import input_size


class BBox(NamedTuple):
    xmin: float
    ymin: float
    xmax: float
    ymax: float

    @property
    def width(self) -> float:
        return self.xmax - self.xmin

    @property
    def height(self) -> float:
        return self.ymax - self.ymin

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def valid(self) -> bool:
        """Whether no side is negative."""
        return min(self.width, self.height) >= 0

    def scale(self, sx: float, sy: float) -> BBox:
        return BBox(*(edge * factor for edge, factor in zip(self, (sx, sy) * 2)))

    def translate(self, dx: float, dy: float) -> BBox:
        return BBox(*(edge + offset for edge, offset in zip(self, (dx, dy) * 2)))

    def map(self, f: Callable[[float], float]) -> BBox:
        return BBox(*(f(edge) for edge in self))

    @staticmethod
    def intersect(a: BBox, b: BBox) -> BBox:
        """What both cover, which is not valid if they are apart."""
        return BBox(*(pick(pair) for pick, pair in zip((max, max, min, min), zip(a, b))))

    @staticmethod
    def union(a: BBox, b: BBox) -> BBox:
        """The smallest box around both."""
        return BBox(*(pick(pair) for pick, pair in zip((min, min, max, max), zip(a, b))))

    @staticmethod
    def iou(a: BBox, b: BBox) -> float:
        """Intersection over union."""
        shared = BBox.intersect(a, b)
        return shared.area / (a.area + b.area - shared.area) if shared.valid and shared.area else 0.0


class Object(NamedTuple):
    id: int
    score: float
    bbox: BBox


def get_objects(
    interpreter: Interpreter, score_threshold: float = -math.inf, image_scale: tuple[float, float] = (1.0, 1.0)
) -> list[Object]:
    """The objects that reach the threshold, in the pixels of the picture before it was scaled by `image_scale`."""
    boxes, classes, scores = (interpreter.get_tensor(index)[0] for index in _roles(interpreter))
    width, height = (side / scale for side, scale in zip(input_size(interpreter), image_scale))
    return [
        Object(int(label), score, BBox(left, top, right, bottom).scale(width, height).map(int))
        for (top, left, bottom, right), label, score in zip(boxes.tolist(), classes.tolist(), scores.tolist())
        if score >= score_threshold
    ]


def _roles(interpreter: Interpreter) -> list[int]:
    """The tensors with boxes, classes and scores: by the graph, the signature, or the order of TensorFlow 1 or 2."""
    details = interpreter.get_output_details()
    outputs = [output["index"] for output in details]
    for name, _, written in reversed(interpreter._model.operators(0)):
        if name == "TFLite_Detection_PostProcess" and set(written) <= set(outputs):
            return written[:3]
    for signature in interpreter._get_full_signature_list().values():
        if {"output_1", "output_2", "output_3"} <= signature["outputs"].keys():
            return [signature["outputs"][f"output_{number}"] for number in (3, 2, 1)]
    if len(outputs) != 4:
        raise ValueError(f"an SSD detector has 4 outputs, and this model has {len(outputs)}")
    return [outputs[position] for position in ((0, 1, 2) if details[3]["shape"].prod() == 1 else (1, 3, 0))]
