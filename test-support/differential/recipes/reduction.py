"""Operators that combine or rank the values along axes."""

import math
from collections.abc import Iterator
from functools import partial

from ai_edge_litert.schema_py_generated import TensorType

from ..build import apply, compute, evaluate, keep, result
from ..draw import Draw, given
from ..graph import Operator, Options, Precision, Shape, Tensor, Unsuitable, constant, limits, options
from .recipe import FLOAT, NUMBERS, REAL, WIDE, Recipe, each, without

MAX_FACTORS = 8


def _axes(d: Draw, shape: Shape) -> tuple[Tensor, int]:
    """Axes in any order, now and then repeated, and how many values each result combines."""
    rank = len(shape)
    axes = [int(axis) for axis in d.rng.permutation(rank)[: d.pick(1, d.between(1, rank))]]
    count = math.prod(shape[axis] for axis in axes)
    if d.tiny and count == 1:
        raise Unsuitable("nothing to reduce")
    spelled = [d.spell(axis, rank) for axis in axes + axes[: d.chance(0.1)]]
    return constant(spelled[0] if len(spelled) == 1 and d.chance() else spelled), count


def _reducer(d: Draw) -> Options:
    return options("Reducer", keepDims=d.chance())


def _terms(d: Draw, dtype: str, shape: Shape) -> Tensor:
    """Values whose sums neither overflow nor cancel."""
    if dtype == "float32":
        return given((d.floats(shape, 2) + d.pick(-0.8, 0.8)) * d.reach(), dtype)
    return d.input(dtype, shape, limits(dtype)[1] // math.prod(shape) if dtype in WIDE else None)


def total(name: str, d: Draw, dtype: str) -> Tensor:
    x = _terms(d, dtype, d.shape(1))
    inputs = [x, _axes(d, x.shape)[0]]
    if x.quant and d.chance(0.2):
        return keep(name, inputs, _reducer(d))
    return compute(d, name, inputs, dtype, _reducer(d), Precision.ROUNDED)


def spatial_mean(d: Draw, dtype: str) -> Tensor:
    inputs = [_terms(d, dtype, d.image()), constant(d.pick([1, 2], [2, 1]))]
    return compute(d, "MEAN", inputs, dtype, _reducer(d), Precision.ROUNDED)


def product(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1)
    axes, count = _axes(d, shape)
    if count > MAX_FACTORS:
        raise Unsuitable("too many factors")
    real = d.rng.uniform(0.5, 1.5, shape) * d.rng.choice([-1, 1], shape)
    if dtype in ("int8", "int16"):
        quant = d.covering(dtype, real)
        x = given(quant.encode(real, dtype), dtype, quant)
    else:
        x = given(real * (8 if dtype in WIDE else 1), dtype)
    return compute(d, "REDUCE_PROD", [x, axes], dtype, _reducer(d), Precision.ROUNDED)


def extremum(name: str, d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    return keep(name, [x, _axes(d, x.shape)[0]], _reducer(d))


def logical(name: str, d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1)
    axes, count = _axes(d, shape)
    # About half of the results are true.
    mostly = d.rng.random(shape) < 0.5 ** (1 / count)
    return keep(name, [given(mostly if name in ("REDUCE_ALL", "REDUCE_MIN") else ~mostly, dtype), axes], _reducer(d))


def _with_ties(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    return given(d.rng.choice(x.values[0].ravel()[:5], x.shape), dtype, x.quant) if d.chance() else x


def position(name: str, d: Draw, dtype: str) -> Tensor:
    x = _with_ties(d, dtype)
    axis, output = d.axis(x.rank), d.index_type()
    chosen = options(name.title().replace("_", ""), outputType=getattr(TensorType, output.upper()))
    return apply(name, [x, constant(axis if d.chance() else [axis], d.index_type())], result(output), chosen)


def top_k(d: Draw, dtype: str) -> list[Tensor]:
    x = _with_ties(d, dtype)
    k = constant(d.between(1, x.shape[-1]))
    return evaluate(Operator("TOPK_V2", [x, k], [result(dtype, x.quant), result("int32")]))


def cumsum(d: Draw, dtype: str) -> Tensor:
    x = _terms(d, dtype, d.shape(1))
    chosen = options("Cumsum", exclusive=d.chance(), reverse=d.chance())
    return compute(d, "CUMSUM", [x, constant(d.axis(x.rank))], dtype, chosen, Precision.ROUNDED)


def recipes() -> Iterator[Recipe]:
    yield from each("MEAN", NUMBERS, partial(total, "MEAN"), weight=3)
    yield from each("MEAN_spatial", REAL, spatial_mean, weight=2)
    yield from each("SUM", NUMBERS, partial(total, "SUM"), weight=2)
    yield from each("REDUCE_PROD", without(NUMBERS, "uint8"), product)
    for name in ("REDUCE_MAX", "REDUCE_MIN"):
        yield from each(name, NUMBERS, partial(extremum, name))
    for name in ("REDUCE_ALL", "REDUCE_ANY", "REDUCE_MIN", "REDUCE_MAX", "SUM"):
        yield from each(name, ["bool"], partial(logical, name))
    for name in ("ARG_MAX", "ARG_MIN"):
        yield from each(name, [*without(REAL, "int16"), "int32", "bool"], partial(position, name))
    yield from each("TOPK_V2", NUMBERS, top_k)
    yield from each("CUMSUM", [*FLOAT, *WIDE], cumsum)
