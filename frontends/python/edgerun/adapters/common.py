"""A model's picture in, and its tensors out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..interpreter import Interpreter

Picture = TypeVar("Picture")


def input_details(interpreter: Interpreter, key: str) -> Any:
    """One of the first input's details."""
    return interpreter.get_input_details()[0][key]


def input_size(interpreter: Interpreter) -> tuple[int, int]:
    """The width and height of the picture that the model takes."""
    height, width = input_details(interpreter, "shape")[1:3]
    return int(width), int(height)


def input_tensor(interpreter: Interpreter) -> NDArray[Any]:
    """A view of that picture, as height x width x channels."""
    return interpreter.tensor(input_details(interpreter, "index"))()[0, ...]


def output_tensor(interpreter: Interpreter, i: int) -> NDArray[Any]:
    """A view of output `i`."""
    return interpreter.tensor(interpreter.get_output_details()[i]["index"])()


def set_input(interpreter: Interpreter, data: ArrayLike) -> None:
    """Copies a picture of the input's size, with its values as they are."""
    input_tensor(interpreter)[...] = data


def set_resized_input(
    interpreter: Interpreter, size: tuple[int, int], resize: Callable[[tuple[int, int]], Picture]
) -> tuple[Picture, tuple[float, float]]:
    """Fits a picture of `size` into the top left of the input, with zeros around it.

    `resize` returns the picture at the width and height that it is given. The result is that, and the scale for
    `detect.get_objects`.
    """
    scale = min(room / side for room, side in zip(input_size(interpreter), size))
    width, height = (int(side * scale) for side in size)
    picture, tensor = resize((width, height)), input_tensor(interpreter)
    tensor[...] = 0
    tensor[:height, :width] = np.asarray(picture).reshape(height, width, tensor.shape[2])
    return picture, (scale, scale)
