"""Operators that copy, arrange or describe values without arithmetic."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from types import EllipsisType

import numpy as np
from ai_edge_litert.schema_py_generated import TensorType

from ..build import apply, evaluate, keep, result
from ..draw import Draw, frozen, given
from ..graph import Operator, Options, Tensor, Unsuitable, constant, options
from .recipe import EVERY_TYPE, FLOAT, REAL, WIDE, Built, Recipe, each, without
from .weights import weights

Index = int | slice | EllipsisType | None


def _indices(d: Draw, values: object, dtype: str = "int32") -> Tensor:
    """Values that no shape depends on, so they need not be constant."""
    return given(values, dtype) if d.chance() else constant(values, dtype)


def _several(name: str, inputs: list[Tensor], x: Tensor, count: int, chosen: Options) -> list[Tensor]:
    return evaluate(Operator(name, inputs, [result(x.dtype, x.quant) for _ in range(count)], chosen))


def _resized(shape: list[int], axis: int, size: int) -> list[int]:
    changed = shape.copy()
    changed[axis] = size
    return changed


def reshape(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape())
    shape = [1] * d.between(1, 5)
    for size in x.shape:
        shape[d.between(0, len(shape) - 1)] *= size
    if d.chance():
        shape[d.axis(len(shape))] = -1
    if d.chance(0.25):
        return keep("RESHAPE", [x], options("Reshape", newShape=shape))
    return keep("RESHAPE", [x, constant(shape)])


def expand_dims(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(0, 4))
    axis = d.axis(x.rank + 1)
    return keep("EXPAND_DIMS", [x, constant(axis if d.chance() else [axis], d.index_type())])


def squeeze(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(0, 3)
    for _ in range(d.between(1, 2)):
        shape.insert(d.between(0, len(shape)), 1)
    axes = [d.spell(axis, len(shape)) for axis, size in enumerate(shape) if size == 1 and d.chance()]
    return keep("SQUEEZE", [d.input(dtype, shape)], options("Squeeze", squeezeDims=axes))


def transpose(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(3 if d.tiny else 1))
    return keep("TRANSPOSE", [x, constant([d.spell(int(axis), x.rank) for axis in d.rng.permutation(x.rank)])])


def concatenation(rescale: bool, d: Draw, dtype: str) -> Tensor:
    first = d.input(dtype, d.shape(1))
    axis = d.axis(first.rank)
    parts = [first]
    for _ in range(d.between(1 if d.tiny else 0, 3)):
        shape = _resized(first.shape, axis, d.size(max(4, first.shape[axis]), 3))
        part = d.input(dtype, shape) if rescale else d.like(first, shape)
        parts.append(frozen(part) if d.chance(0.2) else part)
    return keep("CONCATENATION", parts, options("Concatenation", axis=axis))


def pack(d: Draw, dtype: str) -> Tensor:
    first = d.input(dtype, d.shape(0, 4))
    parts = [first, *(d.like(first) for _ in range(d.between(1 if d.tiny else 0, 3)))]
    return keep("PACK", parts, options("Pack", valuesCount=len(parts), axis=d.axis(first.rank + 1)))


def unpack(d: Draw, dtype: str) -> list[Tensor]:
    shape = d.shape(1)
    axis, count = d.axis(len(shape)), d.size(5, 3, low=2 if d.tiny else 1)
    x = d.input(dtype, _resized(shape, axis, count))
    return _several("UNPACK", [x], x, count, options("Unpack", num=count, axis=axis))


def split(d: Draw, dtype: str) -> list[Tensor]:
    shape = d.shape(1)
    axis, count = d.axis(len(shape)), d.size(4, 3, low=2 if d.tiny else 1)
    x = d.input(dtype, _resized(shape, axis, shape[axis] * count))
    return _several("SPLIT", [constant(axis), x], x, count, options("Split", numSplits=count))


def split_v(d: Draw, dtype: str) -> list[Tensor]:
    shape = d.shape(1)
    axis = d.axis(len(shape))
    sizes = [d.between(1, shape[axis] + 1) for _ in range(d.size(4, 3, low=2 if d.tiny else 1))]
    x = d.input(dtype, _resized(shape, axis, sum(sizes)))
    if d.chance():
        sizes[d.axis(len(sizes))] = -1
    inputs = [x, constant(sizes), constant(axis)]
    return _several("SPLIT_V", inputs, x, len(sizes), options("SplitV", numSplits=len(sizes)))


def slice_(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    begin = [d.pick(0, d.between(0, size - 1)) for size in x.shape]
    sizes = [d.pick(-1, size - at, d.between(1, size - at)) for size, at in zip(x.shape, begin, strict=True)]
    index_type = d.index_type()
    return keep("SLICE", [x, constant(begin, index_type), constant(sizes, index_type)])


def _axis_index(d: Draw, size: int) -> Index:
    if d.chance(0.2):
        return d.axis(size)
    stride = d.pick(1, 1, 1, 2, 3, -1, -2)
    low, high = sorted(d.between(0, size - 1) for _ in range(2))
    begin = d.spell(low if stride > 0 else high, size)
    end = d.pick(high + 1, high + 1 - size or size, size + 3) if stride > 0 else low - 1 - size
    return slice(None if d.chance(0.3) else begin, None if d.chance(0.3) else end, stride)


def strided_slice(reshaping: bool, d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1, 4 if reshaping else 5))
    index = [_axis_index(d, size) for size in x.shape]
    if reshaping:
        ellipsis = d.chance(0.7)
        if ellipsis:
            start = d.between(0, x.rank - 1)
            index[start : d.between(start + 1, x.rank)] = [...]
        if not ellipsis or d.chance():
            index.insert(d.between(0, len(index)), None)

    def mask(test: Callable[[Index], bool]) -> int:
        return sum(test(entry) << n for n, entry in enumerate(index))

    def bounds(entry: Index) -> tuple[int, int, int]:
        if isinstance(entry, slice):
            return entry.start or 0, entry.stop or 0, entry.step
        return (entry, entry + 1, 1) if isinstance(entry, int) else (0, 0, 1)

    chosen = options(
        "StridedSlice",
        beginMask=mask(lambda entry: isinstance(entry, slice) and entry.start is None),
        endMask=mask(lambda entry: isinstance(entry, slice) and entry.stop is None),
        shrinkAxisMask=mask(lambda entry: isinstance(entry, int)),
        ellipsisMask=mask(lambda entry: entry is ...),
        newAxisMask=mask(lambda entry: entry is None),
    )
    y = keep("STRIDED_SLICE", [x, *map(constant, zip(*map(bounds, index), strict=True))], chosen)
    if not np.array_equal(y.values[0], x.values[0][tuple(index)]):
        raise Unsuitable("LiteRT slices wrongly")
    return y


def pad(name: str, d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    widths = [[d.pick(0, 0, d.size(3, 2)) for _ in range(2)] for _ in x.shape]
    widths[d.axis(x.rank)][d.pick(0, 1)] += d.tiny
    fill = [frozen(d.like(x, d.pick([], [1])))] if name == "PADV2" else []
    return keep(name, [x, constant(widths, d.index_type()), *fill])


def mirror_pad(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1, 4))
    symmetric = d.chance()
    widths = [[d.between(0, min(3, size - (not symmetric))) for _ in range(2)] for size in x.shape]
    return keep("MIRROR_PAD", [x, constant(widths, d.index_type())], options("MirrorPad", mode=int(symmetric)))


def tile(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1, 4))
    return keep("TILE", [x, constant([d.between(1, 3) for _ in x.shape], d.index_type())])


def broadcast_to(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1)
    return keep("BROADCAST_TO", [d.input(dtype, d.narrowed(shape)), constant(shape, d.index_type())])


def broadcast_args(d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1)
    return keep("BROADCAST_ARGS", [given(d.narrowed(shape) or [1], dtype) for _ in range(2)])


def reverse(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    # LiteRT reverses only neighbouring axes.
    first = d.between(0, x.rank - 1)
    axes = range(first, d.pick(first, d.between(first, x.rank - 1)) + 1)
    return keep("REVERSE_V2", [x, constant([d.spell(axis, x.rank) for axis in axes])])


def gather(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1, 4))
    axis = d.between(0, x.rank - 1)
    batch = d.pick(0, d.between(0, axis))
    shape = x.shape[:batch] + [d.size(5, 3) for _ in range(d.between(0, 2))]
    indices = _indices(d, d.integers(shape, 0, x.shape[axis] - 1), d.index_type())
    table = frozen(x) if indices.role is x.role and d.chance(0.3) else x
    return keep("GATHER", [table, indices], options("Gather", axis=d.spell(axis, x.rank), batchDims=batch))


def gather_nd(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1, 4))
    shape = [d.size(5, 3) for _ in range(d.between(0, 2))]
    columns = [d.integers(shape, 0, size - 1) for size in x.shape[: d.between(1, x.rank)]]
    return keep("GATHER_ND", [x, _indices(d, np.stack(columns, -1), d.index_type())])


def _rows(d: Draw, table: Tensor) -> Tensor:
    return given(d.integers([d.size(9, 4)], 0, table.shape[0] - 1), "int32")


def embedding_lookup(d: Draw, dtype: str) -> Tensor:
    table = frozen(d.input(dtype, d.shape(2, 3)))
    return apply("EMBEDDING_LOOKUP", [_rows(d, table), table], result(dtype, table.quant))


def embedding_lookup_to_float(d: Draw, dtype: str) -> Tensor:
    columns = d.channels()
    # LiteRT misreads an int4 row that starts in the middle of a byte.
    if dtype == "int4":
        columns += columns % 2
    table = weights(d, dtype, [d.size(12, 5), columns], 1, d.pick(None, 0), full=True)
    return apply("EMBEDDING_LOOKUP", [_rows(d, table), table], result("float32"))


def dynamic_update_slice(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    update = d.like(x, [d.pick(size, d.between(1, size)) for size in x.shape])
    # A start that is out of range is clamped.
    return keep("DYNAMIC_UPDATE_SLICE", [x, update, _indices(d, [d.between(-1, size) for size in x.shape])])


def depth_to_space(d: Draw, dtype: str) -> Tensor:
    block = d.size(4, 2, low=2)
    x = d.input(dtype, d.image(block * block * d.size(9, 2)))
    return keep("DEPTH_TO_SPACE", [x], options("DepthToSpace", blockSize=block))


def space_to_depth(d: Draw, dtype: str) -> Tensor:
    block = d.size(4, 2, low=2)
    x = d.input(dtype, [d.between(1, 2), block * d.size(4, 2), block * d.size(4, 2), d.channels()])
    return keep("SPACE_TO_DEPTH", [x], options("SpaceToDepth", blockSize=block))


def _blocks(d: Draw) -> tuple[list[int], list[int], list[list[int]]]:
    """For one or two spatial axes: the block, the number of blocks, and margins that leave something."""
    block = [d.between(2, 3), d.between(1, 3)][:: d.pick(1, -1)][: d.pick(1, 2, 2)]
    counts = [d.size(5, 2) for _ in block]
    margins = [[d.between(0, min(3, (b * n - 1) // 2)) for _ in range(2)] for b, n in zip(block, counts, strict=True)]
    return block, counts, margins


def space_to_batch(d: Draw, dtype: str) -> Tensor:
    block, counts, margins = _blocks(d)
    sizes = [b * n - sum(margin) for b, n, margin in zip(block, counts, margins, strict=True)]
    x = d.input(dtype, [d.between(1, 2), *sizes, d.channels()])
    return keep("SPACE_TO_BATCH_ND", [x, constant(block), constant(margins)])


def batch_to_space(d: Draw, dtype: str) -> Tensor:
    block, counts, margins = _blocks(d)
    x = d.input(dtype, [d.between(1, 2) * math.prod(block), *counts, d.channels()])
    return keep("BATCH_TO_SPACE_ND", [x, constant(block), constant(margins)])


def fill(d: Draw, dtype: str) -> Tensor:
    value = d.input(dtype, [])
    return apply("FILL", [constant(d.shape(1), d.index_type()), value], result(dtype, value.quant))


def one_hot(d: Draw, dtype: str) -> Tensor:
    depth = d.size(12, 4)
    indices = given(d.integers(d.shape(0, 3), -1, depth), d.index_type())
    on, off = (constant(d.values(dtype, []), dtype) for _ in range(2))
    chosen = options("OneHot", axis=d.between(-1, indices.rank))
    return apply("ONE_HOT", [indices, constant(depth), on, off], result(dtype), chosen)


def range_(d: Draw, dtype: str) -> Tensor:
    if dtype in WIDE:
        start, delta = float(d.between(-50, 50)), float(d.between(1, 5))
    else:
        # Eighths add up exactly, so the answer does not depend on how the steps are taken.
        start, delta = d.between(-200, 200) / 8, d.between(1, 20) / 8
    delta *= d.pick(1, -1)
    limit = start + delta * (d.size(40, 12) + d.pick(0, 0.5))
    steps = keep("RANGE", [constant(value, dtype) for value in (start, limit, delta)])
    # The length depends on all three operands, so the model's input goes elsewhere.
    return keep("ADD", [steps, d.input(dtype, [1], 100)], options("Add"))


def shape_of(d: Draw, dtype: str) -> Tensor:
    output = d.index_type()
    chosen = options("Shape", outType=getattr(TensorType, output.upper()))
    return apply("SHAPE", [d.input(dtype, d.shape(1))], result(output), chosen)


def rank_of(d: Draw, dtype: str) -> Tensor:
    return apply("RANK", [d.input(dtype, d.shape())], result("int32"))


def zeros_like(d: Draw, dtype: str) -> Tensor:
    return keep("ZEROS_LIKE", [d.input(dtype, d.shape())])


# Each operator, with the types that LiteRT refuses for it.
_MOVES: dict[str, tuple[Callable[[Draw, str], Built], str]] = {
    "BATCH_TO_SPACE_ND": (batch_to_space, ""),
    "BROADCAST_TO": (broadcast_to, ""),
    "CONCATENATION": (partial(concatenation, False), ""),
    "DEPTH_TO_SPACE": (depth_to_space, "int16 bool"),
    "DYNAMIC_UPDATE_SLICE": (dynamic_update_slice, ""),
    "EXPAND_DIMS": (expand_dims, ""),
    "GATHER": (gather, ""),
    "GATHER_ND": (gather_nd, ""),
    "MIRROR_PAD": (mirror_pad, ""),
    "ONE_HOT": (one_hot, "int16"),
    "PACK": (pack, "bool"),
    "PAD": (partial(pad, "PAD"), ""),
    "PADV2": (partial(pad, "PADV2"), ""),
    "RESHAPE": (reshape, ""),
    "REVERSE_V2": (reverse, ""),
    "SLICE": (slice_, ""),
    "SPACE_TO_BATCH_ND": (space_to_batch, ""),
    "SPACE_TO_DEPTH": (space_to_depth, "int16 bool"),
    "SPLIT": (split, "bool"),
    "SPLIT_V": (split_v, "bool"),
    "SQUEEZE": (squeeze, ""),
    "STRIDED_SLICE": (partial(strided_slice, False), ""),
    "TILE": (tile, ""),
    "TRANSPOSE": (transpose, ""),
    "UNPACK": (unpack, "int64"),
}


def recipes() -> Iterator[Recipe]:
    for name, (build, refused) in _MOVES.items():
        yield from each(name, without(EVERY_TYPE, *refused.split()), build)
    yield from each("CONCATENATION_rescale", ["uint8"], partial(concatenation, True), weight=2)
    yield from each("STRIDED_SLICE_new_axes", [*FLOAT, "int8"], partial(strided_slice, True), weight=2)
    yield from each("EMBEDDING_LOOKUP", REAL, embedding_lookup)
    yield from each("EMBEDDING_LOOKUP_to_f32", ["int8", "int4"], embedding_lookup_to_float)
    yield from each("RANGE", [*FLOAT, *WIDE], range_)
    yield from each("BROADCAST_ARGS", WIDE, broadcast_args, flat=True)
    yield from each("FILL", EVERY_TYPE, fill, flat=True)
    yield from each("SHAPE", EVERY_TYPE, shape_of, flat=True)
    yield from each("RANK", [*FLOAT, "int8"], rank_of, flat=True)
    yield from each("ZEROS_LIKE", [*FLOAT, *WIDE], zeros_like, flat=True)
