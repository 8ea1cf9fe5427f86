"""CAST, QUANTIZE and DEQUANTIZE."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..build import apply, keep, link, result
from ..draw import QUANTIZED, Draw, given
from ..graph import Quant, Tensor, constant, limits, options
from .recipe import EVERY_TYPE, Recipe, each, short

REQUANTIZED = {"int8": QUANTIZED, "uint8": QUANTIZED, "int16": ("int8", "int16")}


def cast(source: str, d: Draw, target: str) -> Tensor:
    shape = d.shape()
    values = d.values(source, shape)
    if source == "float32" and target not in ("float32", "bool"):
        # A float beyond the target's range is undefined. The factor keeps its f32 rounding inside.
        low, high = (0.999 * limit for limit in limits(target))
        values = np.clip(d.floats(shape, d.pick(10.0, high)), low, high)
    if target == "bool":
        values = np.where(d.rng.random(shape) < 0.4, np.zeros_like(values), values)
    return apply("CAST", [given(values, source)], result(target))


def cast_through(between: str, d: Draw, dtype: str) -> Tensor:
    """To a rare type and back, as not all of those can be inputs or outputs."""
    shape = d.shape()
    values = np.abs(d.floats(shape, 5000)) if between.startswith("uint") else d.floats(shape, d.pick(1e-5, 1, 5000))
    return link("CAST", [link("CAST", [given(values, dtype)], between)], dtype)


def cast_int4(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1, 4)
    weights = link("CAST", [constant(d.values("int4", shape), "int4")], dtype)
    return link("MUL", [weights, d.input(dtype, shape[-1:])], dtype, options("Mul"))


def requantize_wide(source: str, d: Draw, target: str) -> Tensor:
    reach = d.pick(100, 30_000)
    x = given(d.integers(d.shape(), -reach, reach), source, Quant((d.scale(d.magnitude(0.001, 1)),)))
    quant = Quant((d.scale(d.magnitude(0.001, 1)),)) if target == "int32" else d.covering(target, x.real())
    return apply("QUANTIZE", [x], result(target, quant))


def quantize(d: Draw, target: str) -> Tensor:
    real = d.floats(d.shape(), d.reach())
    quant = d.covering(target, real)
    # Values on a tie tell a division from a reciprocal, and one rounding from another.
    ties = (np.floor(real / quant.scale) + 0.5) * quant.scale
    x = given(np.where(d.rng.random(real.shape) < 0.3, ties, real), "float32")
    return apply("QUANTIZE", [x], result(target, quant))


def requantize(source: str, d: Draw, target: str) -> Tensor:
    x = d.input(source, d.shape())
    quant = d.covering(target, x.real())
    if x.quant and "int16" not in (source, target) and d.chance(0.3):
        # The converter's change of signedness, which kernels treat specially.
        quant = Quant(x.quant.scales, x.quant.zero - limits(source)[0] + limits(target)[0])
    return apply("QUANTIZE", [x], result(target, quant))


def dequantize(d: Draw, dtype: str) -> Tensor:
    return apply("DEQUANTIZE", [d.input(dtype, d.shape())], result("float32"))


def dequantize_constant(per_channel: bool, d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1, 4)
    quant = None
    if dtype != "float16":
        axis = d.between(0, len(shape) - 1) if per_channel else 0
        quant = Quant(tuple(d.magnitude(0.01, 0.1) for _ in range(shape[axis] if per_channel else 1)), axis=axis)
    weights = apply("DEQUANTIZE", [constant(d.values(dtype, shape), dtype, quant)], result("float32"))
    # A model needs an input.
    return keep("MUL", [weights, d.input("float32", shape[-1:])], options("Mul"))


def recipes() -> Iterator[Recipe]:
    for source in EVERY_TYPE:
        for target in EVERY_TYPE:
            yield from each(f"CAST_{short(source)}_to", [target], partial(cast, source), flat=source == target)
    for other in ("float16", "bfloat16", "float64", "complex64", "uint16", "uint32"):
        yield from each(f"CAST_through_{short(other)}", ["float32", "int32"], partial(cast_through, other), flat=True)
    yield from each("CAST_int4_to", ["float32"], cast_int4)
    yield from each("QUANTIZE_i16_to", ["int32"], partial(requantize_wide, "int16"))
    yield from each("QUANTIZE_i32_to", ["int8", "int16"], partial(requantize_wide, "int32"))
    yield from each("QUANTIZE_f32_to", QUANTIZED, quantize, weight=2)
    for source, targets in REQUANTIZED.items():
        yield from each(f"QUANTIZE_{short(source)}_to", targets, partial(requantize, source), weight=2)
    yield from each("DEQUANTIZE", QUANTIZED, dequantize)
    yield from each("DEQUANTIZE", ["float16", "int4"], partial(dequantize_constant, False))
    yield from each("DEQUANTIZE_per_channel", ["int8"], partial(dequantize_constant, True))
