"""A segmenter's answer."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..interpreter import Interpreter
from .common import output_tensor


def get_output(interpreter: Interpreter) -> NDArray[np.uint8]:
    """The first output as bytes, without its batch axis: each pixel's class, or its scores."""
    return output_tensor(interpreter, 0)[0, ...].astype(np.uint8)
