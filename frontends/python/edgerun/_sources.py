"""Sorts what a predictor is given into pictures, sound, the bytes of a file, and paths."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from . import _native

# OpenCV keeps these as one plane of grey, with the colour in half as many rows again below it.
PLANAR_LAYOUTS = ("nv12", "nv21", "i420", "yuv420p")
MAX_CHANNELS = 8
# Filters and mixing overshoot 1, but not this far.
MAX_FLOAT_SAMPLE = 16


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[np.uint8]
    size: tuple[int, int]
    layout: str


@dataclass(frozen=True)
class Sound:
    floats: bytes
    rate: int | None
    channels: int


@dataclass(frozen=True)
class Encoded:
    content: bytes


@dataclass(frozen=True)
class Stored:
    path: str | os.PathLike[str]
    format: str | None


Given = Union[Picture, Sound, Encoded, Stored]


@dataclass(frozen=True)
class Sorter:
    predictor: _native.Predictor
    layout: str
    sample_rate: int | None
    format: str | None = None

    def __call__(self, x: Any) -> Given:
        if isinstance(x, (str, os.PathLike)):
            return Stored(x, self.format)
        if isinstance(x, (bytes, bytearray, memoryview)):
            if self.format is not None:
                raise ValueError("`format` describes a path; make raw bytes an array, as in np.frombuffer(x, np.int16)")
            return Encoded(bytes(x))
        if hasattr(x, "getbands"):
            return picture(levels(upright(x)), "rgb")
        array = np.asarray(x)
        if array.dtype.hasobject:
            raise TypeError(f"a predictor takes a path, the bytes of a file, or an array, and got {type(x).__name__}")
        if self.predictor.takes_pictures and array.dtype == np.uint8 and array.ndim in (2, 3):
            return picture(array, self.layout.lower())
        if self.predictor.takes_sound and looks_like_samples(array):
            return sound(array, self.sample_rate)
        # Anything else is a tensor, and is checked and quantized as a .npy file is.
        file = io.BytesIO()
        np.save(file, array)
        return Encoded(file.getvalue())


def upright(image: Any) -> Any:
    """Turns one of Pillow's images as its EXIF data says, which is what happens to a file."""
    from PIL import ImageOps

    return ImageOps.exif_transpose(image)


def levels(image: Any) -> NDArray[np.uint8]:
    """Pillow's own conversion would clip 16-bit grey, and not scale it."""
    if image.mode.startswith("I;16"):
        return np.asarray(np.rint(np.asarray(image) / 257), np.uint8)
    return np.asarray(image.convert("RGB"))


def picture(array: NDArray[Any], layout: str) -> Picture:
    height, width = array.shape[:2]
    if layout in PLANAR_LAYOUTS:
        height = height * 2 // 3
    elif layout in ("rgb", "bgr"):
        channels = array.shape[2] if array.ndim == 3 else 1
        if channels not in (1, 3, 4):
            raise ValueError(f"a picture has the shape [height, width, 1, 3 or 4], and got {list(array.shape)}")
        layout = {1: "gray", 3: layout, 4: f"{layout}a"}[channels]
    return Picture(np.ascontiguousarray(array), (width, height), layout)


def looks_like_samples(array: NDArray[Any]) -> bool:
    """A list, or a table with a few channels on either axis. Features have more on both."""
    has_type = array.dtype.kind == "f" or array.dtype.kind == "i" and array.dtype.itemsize in (2, 4)
    return has_type and (array.ndim == 1 or array.ndim == 2 and min(array.shape) <= MAX_CHANNELS)


def sound(array: NDArray[Any], rate: int | None) -> Sound:
    frames = array[:, None] if array.ndim == 1 else array
    # librosa and torchaudio put the channels first.
    if frames.shape[1] > MAX_CHANNELS:
        frames = frames.T
    full_scale = 1 if array.dtype.kind == "f" else -np.iinfo(array.dtype).min
    if array.dtype.kind == "f" and (np.abs(array) > MAX_FLOAT_SAMPLE).any():
        raise ValueError("samples that are floats must lie from -1 to 1; divide those that were int16 by 32768")
    return Sound((frames / full_scale).astype("<f4").tobytes(), rate, frames.shape[1])
