"""LiteRT builds its tables with the C library, whose last bit varies. edgerun rounds each function correctly."""

import ctypes
import math
from collections.abc import Callable

import numpy as np

from .graph import Array

F32 = np.float32


def _from_c_library(name: str) -> Callable[[float], float]:
    function = getattr(ctypes.CDLL("libm.so.6"), name)
    function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float
    return lambda value: float(function(value))


def _gelu(x: Array, approximate: bool, function: Callable[[float], float]) -> Array:
    if approximate:
        inner = F32(math.sqrt(2 / math.pi)) * (x + F32(0.044715) * x * x * x)
        return np.asarray(F32(0.5) * x * (1 + np.array([function(v) for v in inner], F32)))
    return np.asarray(F32(0.5) * x * np.array([function(v) for v in x * -F32(math.sqrt(0.5))], F32))


def libm_decides_gelu(input_scale: float, output_scale: float, approximate: bool) -> bool:
    """Whether this machine's C library moves any rounded value that the int16 table is made from."""
    low, high = F32(-32768) * F32(input_scale), F32(32767) * F32(input_scale)
    width, gain = (high - low) / 512, 65536 / (32767 * F32(output_scale) + 32768 * F32(output_scale))
    ends = low + np.arange(513, dtype=F32) * width

    def rounded(function: Callable[[float], float]) -> Array:
        at_ends, between = (_gelu(x, approximate, function) * gain for x in (ends, np.append(ends + width / 2, high)))
        values = np.concatenate([at_ends, between, (at_ends[1:] + _round(at_ends[:-1])) / 2])
        return _round(values)

    name, exact = ("tanhf", math.tanh) if approximate else ("erfcf", math.erfc)
    return not np.array_equal(rounded(_from_c_library(name)), rounded(exact))


def _round(values: Array) -> Array:
    return np.asarray(np.trunc(values.astype(np.float64) + np.copysign(0.5, values)), F32)
