"""Weights and biases, and the inputs of dynamic-range operators."""

import math

import numpy as np

from ..draw import Draw
from ..graph import Array, Quant, Shape, Tensor, Unsuitable, constant, limits

# In steps. Closer to a tie than this, a last-bit difference could change the quantized value.
TIE_MARGIN = 1e-3


def weights(d: Draw, dtype: str, shape: Shape, deviation: float, axis: int | None = None, full: bool = False) -> Tensor:
    """Real values of about `deviation`, with a scale for each index of `axis`. `full` allows the type's minimum."""
    if dtype.startswith("float"):
        return constant(d.rng.normal(0, deviation, shape), dtype)
    low, high = limits(dtype)
    zero = d.pick(d.between(100, 156), d.between(100, 156), d.between(0, 255), 0, 255) if dtype == "uint8" else 0
    values = d.integers(shape, low if full or dtype == "uint8" else -high, high)
    step = deviation / max(1.0, math.sqrt(np.mean(np.square(values - zero))))
    scales = tuple(d.scale(step * d.magnitude(0.5, 1.5)) for _ in range(1 if axis is None else shape[axis]))
    return constant(values, dtype, Quant(scales, zero, axis or 0))


def bias(d: Draw, x: Tensor, w: Tensor, count: int, deviation: float, dtype: str = "int32") -> Tensor:
    real = d.rng.normal(0, deviation, count)
    if not (x.quant and w.quant):
        return constant(real, "float32")
    quant = Quant(tuple(x.quant.scale * scale for scale in w.quant.scales))
    # Leaves the accumulator room for the products.
    bound = limits(dtype)[1] // 4
    return constant(quant.encode(real, dtype).clip(-bound, bound), dtype, quant)


def near_ties(rows: Array) -> Array:
    """Marks values that lie near a tie when each row is quantized, symmetrically or not."""
    rows = rows.astype(np.float64)
    low, high = rows.min(-1, keepdims=True, initial=0), rows.max(-1, keepdims=True, initial=0)
    step = (high - low) / 255
    positions = np.broadcast_arrays(rows * 127 / np.maximum(high, -low), rows / step, low / step)
    return np.asarray((np.abs(np.mod(positions, 1) - 0.5) < TIE_MARGIN).any(0))


def clear_of_ties(x: Tensor, row: int) -> Tensor:
    """Zeroes the values of an input that are near a tie, in rows of `row` values."""
    for step, values in enumerate(x.values):
        rows = values.reshape(-1, row)
        rows = np.where(near_ties(rows), np.float32(0), rows)
        if near_ties(rows).any():
            raise Unsuitable("near a tie")
        x.values[step] = rows.reshape(values.shape)
    return x
