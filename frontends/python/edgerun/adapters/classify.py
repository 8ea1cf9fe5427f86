"""A classifier's answers."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..interpreter import Interpreter


class Class(NamedTuple):
    id: int
    score: float


def num_classes(interpreter: Interpreter) -> int:
    """How many scores the model gives."""
    return int(np.prod(interpreter.get_output_details()[0]["shape"]))


def get_scores(interpreter: Interpreter) -> NDArray[Any]:
    """Every class's score, dequantized."""
    details = interpreter.get_output_details()[0]
    stored, (scale, zero_point) = interpreter.get_tensor(details["index"]).ravel(), details["quantization"]
    return (stored.astype(np.float64) - zero_point) * scale if scale and stored.dtype.kind in "iu" else stored


def get_classes_from_scores(
    scores: ArrayLike, top_k: float = math.inf, score_threshold: float = -math.inf
) -> list[Class]:
    """The `top_k` best of those that reach the threshold, best first."""
    values = np.asarray(scores, np.float64)
    best = np.argsort(-values, kind="stable")[: int(min(top_k, len(values)))]
    return [Class(int(index), float(values[index])) for index in best if values[index] >= score_threshold]


def get_classes(interpreter: Interpreter, top_k: float = math.inf, score_threshold: float = -math.inf) -> list[Class]:
    """The best classes of the model's last invocation, highest score first."""
    return get_classes_from_scores(get_scores(interpreter), top_k, score_threshold)
