"""Elementwise operators of two or more tensors."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..build import activation, apply, compute, evaluate, keep, result
from ..draw import QUANTIZED, Draw, frozen, given
from ..graph import Array, Operator, Precision, Quant, Shape, Tensor, Unsuitable, limits, options
from .recipe import EVERY_TYPE, FLOAT, NUMBERS, REAL, WIDE, Recipe, each

ORDERINGS = ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")


def _operands(d: Draw, a: Tensor, b: Tensor) -> list[Tensor]:
    """Sometimes makes one of the two a constant."""
    return d.pick([a, b], [a, b], [a, b], [a, frozen(b)], [frozen(a), b])


def _safe_reach(d: Draw, dtype: str, product: bool) -> float | None:
    """Keeps int32 and int64 results from overflowing, which C++ leaves undefined."""
    if dtype not in WIDE:
        return None
    high = limits(dtype)[1]
    return d.pick(8, 1000, math.isqrt(high) if product else high // 2)


def combine(d: Draw, name: str, operands: list[Tensor]) -> Tensor:
    """ADD, SUB, MUL or DIV, with a random activation."""
    chosen = options(name.title(), fusedActivationFunction=activation(d))
    if name in ("ADD", "SUB"):
        chosen = chosen.but(potScaleInt16=not d.dyadic and d.chance())
    return compute(d, name, operands, operands[0].dtype, chosen)


def arithmetic(name: str, broadcast: bool, d: Draw, dtype: str) -> Tensor:
    shape = d.shape()
    shapes = (shape, shape)
    while broadcast and shapes[0] == shapes[1]:
        shapes = d.shape_pair()
    a, b = (d.input(dtype, shape, _safe_reach(d, dtype, name == "MUL")) for shape in shapes)
    return combine(d, name, [a, a] if not broadcast and not d.tiny and d.chance(0.05) else _operands(d, a, b))


def shift_only(name: str, d: Draw, dtype: str) -> Tensor:
    scale = 2.0 ** d.between(-14, -10)
    # LiteRT aborts if this path has to broadcast.
    a = d.input(dtype, d.shape())
    b = d.like(a)
    a.quant, b.quant = Quant((scale,)), Quant((scale / 2 ** d.between(0, 4),))
    chosen = options(name.title(), fusedActivationFunction=activation(d), potScaleInt16=True)
    return apply(name, d.pick([a, b], [b, a]), result(dtype, a.quant), chosen)


def _away_from_zero(d: Draw, dtype: str, shape: Shape) -> Tensor:
    tensor = d.input(dtype, shape, _safe_reach(d, dtype, product=True))
    values = tensor.values[0]
    if tensor.quant:
        low, high = limits(dtype)
        zero = tensor.quant.zero
        near = np.abs(values.astype(np.int64) - zero) < (high - low) // 14
        far = d.integers(shape, *((zero + (high - zero) // 4, high) if high - zero > zero - low else (low, low + 90)))
        return given(np.where(near, far, values), dtype, tensor.quant)
    return given(np.where(np.abs(values) < 0.01, 1, values), dtype)


def _exponent(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1])


def divide(d: Draw, dtype: str) -> Tensor:
    shape_a, shape_b = d.shape_pair()
    a = (
        _away_from_zero(d, dtype, shape_a)
        if dtype in QUANTIZED
        else d.input(dtype, shape_a, _safe_reach(d, dtype, False))
    )
    b = _away_from_zero(d, dtype, shape_b)
    y = combine(d, "DIV", _operands(d, a, b))
    if a.quant and b.quant and y.quant:
        # A quotient far below one output step makes LiteRT shift an i32 by more than 31.
        u, v = a.values[0].astype(np.int64) - a.quant.zero, b.values[0].astype(np.int64) - b.quant.zero
        gain = math.frexp(a.quant.scale / (b.quant.scale * y.quant.scale))[1]
        if (30 + _exponent(v) - _exponent(np.abs(u) - 1) - gain).max() > 31:
            raise Unsuitable("undefined shift")
    return y


def floor_divide(name: str, d: Draw, dtype: str) -> Tensor:
    shape_a, shape_b = d.shape_pair(4)
    a = d.values(dtype, shape_a)
    if dtype == "float32":
        return keep(name, _operands(d, given(a, dtype), _away_from_zero(d, dtype, shape_b)))
    low, high = limits(dtype)
    bound = d.pick(5, math.isqrt(high), high)
    b = d.integers(shape_b, -bound, bound)
    # The minimum over -1 overflows.
    return keep(name, _operands(d, given(np.maximum(a, low + 1), dtype), given(np.where(b == 0, 1, b), dtype)))


def power(d: Draw, dtype: str) -> Tensor:
    shape_a, shape_b = d.shape_pair(4)
    if dtype == "int32":
        a, b = d.integers(shape_a, -10, 10), d.integers(shape_b, 0, 9)
    elif d.chance():
        a, b = d.rng.uniform(0.1, 4, shape_a), d.rng.uniform(-2, 3, shape_b)
    else:
        a, b = d.floats(shape_a, 3), d.integers(shape_b, 0, 4)
    return compute(d, "POW", _operands(d, given(a, dtype), given(b, dtype)), dtype, precision=Precision.ROUNDED)


def squared_difference(d: Draw, dtype: str) -> Tensor:
    a, b = (d.input(dtype, shape, 20_000 if dtype == "int32" else None) for shape in d.shape_pair())
    return compute(d, "SQUARED_DIFFERENCE", _operands(d, a, b), dtype)


def extremum(name: str, d: Draw, dtype: str) -> Tensor:
    shape_a, shape_b = d.shape_pair()
    a = d.input(dtype, shape_a)
    return keep(name, _operands(d, a, d.like(a, shape_b)))


def comparison(name: str, d: Draw, dtype: str) -> Tensor:
    shape_a, shape_b = d.shape_pair(4)
    # Both sides come from a few values, or hardly any would be equal.
    pool = d.input(dtype, [d.between(2, 5)])
    a = given(d.rng.choice(pool.values[0], shape_a), dtype, pool.quant)
    b = given(d.rng.choice(pool.values[0], shape_b), dtype, pool.quant)
    # LiteRT orders int16 by raw value, which is right only for equal scales.
    if pool.quant and not (dtype == "int16" and name in ORDERINGS) and d.chance(0.7):
        quant = d.covering(dtype, pool.real())
        b = given(quant.encode(pool.quant.decode(b.values[0]), dtype), dtype, quant)
    if any(tensor.quant and tensor.quant.scale >= 1 for tensor in (a, b)):
        raise Unsuitable("LiteRT compares only scales below 1")
    return apply(name, _operands(d, a, b), result("bool"))


def logical(name: str, d: Draw, dtype: str) -> Tensor:
    a, b = (d.input(dtype, shape) for shape in d.shape_pair(4))
    return keep(name, _operands(d, a, b))


def prelu(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1, 4))
    shape = d.pick(x.shape[-1:], x.shape, d.narrowed(x.shape))
    alpha = d.input("int8" if dtype == "int16" else dtype, shape, d.magnitude(0.1, 2))
    return compute(d, "PRELU", [x, frozen(alpha) if d.chance(0.8) else alpha], dtype)


def add_n(d: Draw, dtype: str) -> list[Tensor]:
    shape = d.shape(1)
    terms = [d.input(dtype, shape, 2**28 if dtype == "int32" else None) for _ in range(d.between(2, 5))]
    return evaluate(Operator("ADD_N", terms, [result(dtype)]), Precision.ROUNDED)


def _choose(d: Draw, name: str, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    # With one value everywhere, LiteRT keeps whatever shape the file gives the output.
    output = result(a.dtype, a.quant)
    output.values = [np.zeros([1] * max(condition.rank, a.rank, b.rank))]
    return apply(name, [condition, *_operands(d, a, b)], output)


def select(d: Draw, dtype: str) -> Tensor:
    a = d.input(dtype, d.shape(1))
    condition = d.input("bool", d.pick(a.shape, a.shape, a.shape[:1], []))
    return _choose(d, "SELECT", condition, a, d.like(a))


def select_v2(d: Draw, dtype: str) -> Tensor:
    shape = d.shape()
    shape_c, shape_a, shape_b = (d.narrowed(shape) if d.chance(0.4) else shape for _ in range(3))
    a = d.input(dtype, shape_a)
    return _choose(d, "SELECT_V2", d.input("bool", shape_c), a, d.like(a, shape_b))


def recipes() -> Iterator[Recipe]:
    for name in ("ADD", "SUB", "MUL"):
        yield from each(name, NUMBERS, partial(arithmetic, name, False), weight=2)
        yield from each(f"{name}_broadcast", NUMBERS, partial(arithmetic, name, True), weight=3)
    for name in ("ADD", "SUB"):
        yield from each(f"{name}_shift_only", ["int16"], partial(shift_only, name))
    yield from each("DIV", [*REAL, "int32"], divide, weight=2)
    for name in ("FLOOR_DIV", "FLOOR_MOD"):
        yield from each(name, ["float32", "int8", "int16", "int32"], partial(floor_divide, name))
    yield from each("FLOOR_MOD", ["int64"], partial(floor_divide, "FLOOR_MOD"))
    yield from each("POW", [*FLOAT, "int32"], power)
    yield from each("SQUARED_DIFFERENCE", [*FLOAT, "int8", "int32"], squared_difference, weight=2)
    for name in ("MAXIMUM", "MINIMUM"):
        yield from each(name, NUMBERS, partial(extremum, name))
    for name in ("EQUAL", "NOT_EQUAL"):
        yield from each(name, EVERY_TYPE, partial(comparison, name))
    for name in ORDERINGS:
        yield from each(name, NUMBERS, partial(comparison, name))
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield from each(name, ["bool"], partial(logical, name))
    yield from each("PRELU", REAL, prelu, weight=2)
    yield from each("ADD_N", [*FLOAT, "int32"], add_n)
    yield from each("SELECT", EVERY_TYPE, select)
    yield from each("SELECT_V2", EVERY_TYPE, select_v2)
