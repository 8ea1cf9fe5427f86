"""What a predictor answers."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._sources import Picture
from .answers import Box, Class, Detection, Keypoint, Mask, Pose, Segment, TurnedBox

Answer = TypeVar("Answer")

# What the fields of the JSON become that are more than a number or a name.
CONVERSIONS: dict[str, Callable[[Any], object]] = {
    "box": lambda edges: Box(*edges),
    "keypoints": lambda points: [Keypoint(**point) for point in points],
    "mask": lambda fields: Mask(**fields),
    "turned_box": lambda fields: TurnedBox(**fields),
}
KINDS = ("classes", "detections", "segments", "poses", "wake_words")


class Prediction:
    """The answer for one input, with the best first in each list. The lists that its task lacks are empty."""

    def __init__(self, native: _native.Prediction, picture: Picture | None = None) -> None:
        self._native = native
        self._picture = picture

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return self.to_dict(tensors=False)

    def _answers(self, kind: str, make: Callable[..., Answer]) -> list[Answer]:
        return [
            make(**{name: CONVERSIONS[name](value) if name in CONVERSIONS else value for name, value in fields.items()})
            for fields in self._fields.get(kind, [])
        ]

    @cached_property
    def classes(self) -> list[Class]:
        """What a classifier sees or hears."""
        return self._answers("classes", Class)

    @cached_property
    def detections(self) -> list[Detection]:
        """The objects, with their masks or turned boxes if the model gives those."""
        return self._answers("detections", Detection)

    @cached_property
    def segments(self) -> list[Segment]:
        """The classes of a segmenter's mask, the largest first."""
        return self._answers("segments", Segment)

    @cached_property
    def poses(self) -> list[Pose]:
        """The people, with their keypoints."""
        return self._answers("poses", Pose)

    @cached_property
    def wake_words(self) -> list[Class]:
        """The wake word, once for each time that it has just been heard."""
        return self._answers("wake_words", Class)

    @cached_property
    def class_map(self) -> NDArray[np.int32] | None:
        """A segmenter's class for each pixel of the photo, as height x width. It is -1 where that was cropped off."""
        found = self._native.class_map() if "segments" in self._fields else None
        return None if found is None else np.frombuffer(found[1], "<i4").reshape(found[0])

    @cached_property
    def outputs(self) -> list[NDArray[Any]]:
        """The model's output tensors, as they are stored."""
        return [np.frombuffer(data, dtype).reshape(shape) for dtype, shape, data in self._native.outputs()]

    @property
    def frame(self) -> int | None:
        """Its number in a stream or a video, from 0."""
        return self._fields.get("frame")

    @property
    def time(self) -> float | None:
        """The seconds from the start of a video to its frame, or from the start of a sound to its window."""
        seconds: float | None = self._fields.get("time_s", self._fields.get("start_s"))
        return seconds

    def to_dict(self, tensors: bool = True) -> dict[str, Any]:
        """One of the `results` in the command's JSON. Without `tensors` it has no `outputs`."""
        fields: dict[str, Any] = json.loads(self._native.json(tensors))
        return fields

    def draw(self, path: str | os.PathLike[str] | None = None, *, format: str | None = None) -> bytes:
        """The photo with the answer on it, as a PNG, JPEG, BMP or WebP file. With a `path`, that is also saved."""
        extension = format or (Path(path).suffix[1:] if path is not None else "") or "png"
        file = self._native.draw(extension, self._picture)
        if path is not None:
            Path(path).write_bytes(file)
        return file

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        try:
            return self.draw()
        except ValueError:
            return None

    def __repr__(self) -> str:
        parts = [f"{kind}={getattr(self, kind)!r}" for kind in KINDS if kind in self._fields]
        return f"Prediction({', '.join(parts) or f'outputs={self.outputs!r}'})"
