"""What a prediction holds. Places are in the pixels of the upright photo, from its top left corner."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Box(NamedTuple):
    x_min: float
    y_min: float
    x_max: float
    y_max: float


@dataclass(frozen=True)
class Class:
    """One answer of a classifier, or a wake word that was heard."""

    index: int
    label: str | None
    score: float


@dataclass(frozen=True)
class Keypoint:
    """One joint or landmark."""

    index: int
    label: str | None
    score: float
    x: float
    y: float


@dataclass(frozen=True)
class TurnedBox:
    """A box around the centre `x`, `y`. Its `angle` runs from the x axis to its width, clockwise in radians."""

    x: float
    y: float
    width: float
    height: float
    angle: float
    corners: list[list[float]]


@dataclass(frozen=True)
class Mask:
    """The pixels that one object covers, in COCO's run-length encoding. `share` is of the whole photo."""

    share: float
    size: list[int]
    counts: list[int] = field(repr=False)

    def to_array(self) -> NDArray[np.bool_]:
        """Whether it covers each pixel, as height x width."""
        is_covered = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(is_covered, self.counts).reshape(self.size, order="F")


@dataclass(frozen=True)
class Detection:
    """One object. Some models also give its mask, a turned box or keypoints."""

    index: int
    label: str | None
    score: float
    box: Box
    turned_box: TurnedBox | None = None
    mask: Mask | None = None
    keypoints: list[Keypoint] = field(default_factory=list)


@dataclass(frozen=True)
class Segment:
    """The part of the photo that has one class."""

    index: int
    label: str | None
    share: float
    box: Box


@dataclass(frozen=True)
class Pose:
    """One person, or whatever else the model finds keypoints on. YOLO also gives a class and a box."""

    score: float
    keypoints: list[Keypoint]
    index: int | None = None
    label: str | None = None
    box: Box | None = None
