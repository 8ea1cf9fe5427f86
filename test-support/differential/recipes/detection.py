"""TFLite_Detection_PostProcess."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..build import evaluate, result
from ..draw import Draw, frozen, given
from ..graph import Array, Operator, Precision, Quant, Tensor, Unsuitable, options
from .recipe import Recipe, each

UNIT_RANGE = Quant((1 / 256,))


def _tensor(real: Array, dtype: str, quant: Quant) -> Tensor:
    return given(real, dtype) if dtype == "float32" else given(quant.encode(real, dtype), dtype, quant)


def detect(regular: bool, d: Draw, dtype: str) -> list[Tensor]:
    boxes, classes = d.size(120, 14, low=8), d.size(8, 3)
    columns = classes + d.pick(0, 1)
    # Scores tie between boxes but not within one, where LiteRT's order of classes is unspecified.
    levels = d.rng.choice(256, d.pick(12, 256), replace=False) / 256
    scores = np.stack([d.rng.choice(levels, columns, replace=False) for _ in range(boxes)])
    anchors = np.hstack([d.rng.uniform(0.2, 0.8, (boxes, 2)), d.rng.uniform(0.2, 0.6, (boxes, 2))])
    inputs = [
        _tensor(d.rng.normal(0, 1, (1, boxes, 4)), dtype, Quant((d.magnitude(0.01, 0.04),), d.between(100, 156))),
        _tensor(scores[np.newaxis], dtype, UNIT_RANGE),
        frozen(_tensor(anchors, dtype, UNIT_RANGE)),
    ]
    rows = d.size(30 if regular else max(2, boxes // 4), 6, low=2)
    chosen = options(
        "",
        max_detections=rows,
        max_classes_per_detection=1 if regular else d.between(1, min(3, classes)),
        detections_per_class=d.size(8, 3),
        use_regular_nms=regular,
        nms_score_threshold=d.pick(d.magnitude(0.05, 0.6), float(np.sort(levels)[len(levels) // 3])),
        nms_iou_threshold=d.magnitude(0.2, 0.7),
        num_classes=classes,
        y_scale=d.magnitude(8, 12),
        x_scale=d.magnitude(8, 12),
        h_scale=d.magnitude(4, 6),
        w_scale=d.magnitude(4, 6),
    )
    outputs = evaluate(Operator("TFLite_Detection_PostProcess", inputs, [result("float32") for _ in range(4)], chosen))
    if not regular and outputs[3].values[0].item() < rows:
        raise Unsuitable("fast NMS leaves rows unwritten")
    outputs[0].precision = Precision.ROUNDED
    return outputs


def recipes() -> Iterator[Recipe]:
    yield from each("detection_fast", ["float32", "uint8"], partial(detect, False), weight=3)
    yield from each("detection_regular", ["float32", "uint8"], partial(detect, True), weight=3)
