"""Sparse constants, and weights that are quantized in blocks."""

from collections.abc import Iterator

import numpy as np

from .. import litert
from ..build import answered, apply, link, result
from ..draw import Draw, given
from ..graph import Blocks, Graph, Precision, Shape, Sparsity, Tensor, Unsuitable, constant, options, trace
from ..serialize import serialize
from .recipe import Recipe, each
from .weights import clear_of_ties


def _pruned(d: Draw, dtype: str, shape: Shape) -> Tensor:
    values = np.where(d.rng.random(shape) < d.pick(0.1, 0.5), d.values(dtype, shape), 0)
    if not values.any():
        raise Unsuitable("nothing is stored")
    return constant(values, dtype)


def densify(d: Draw, dtype: str) -> Tensor | Graph:
    """Any order of axes, blocks on any of them, and either format on each level."""
    rank = d.between(1, 4)
    block_map = [axis for axis in range(rank) if d.chance(0.4)]
    block_sizes = [d.between(1, 3) for _ in block_map]
    blocks = dict(zip(block_map, block_sizes, strict=True))
    weights = _pruned(d, dtype, [d.size(4, 2) * blocks.get(axis, 1) for axis in range(rank)])
    order = [*map(int, d.rng.permutation(rank)), *(rank + int(n) for n in d.rng.permutation(len(block_map)))]
    index_type = d.pick("int32", "uint16", "uint8" if weights.values[0].size < 256 else "int32")
    compressed = [axis < rank and d.chance() for axis in order]
    weights.sparsity = Sparsity(order, block_map, block_sizes, compressed, index_type)
    dense = link("CAST", [link("DENSIFY", [weights], dtype)], "float32")
    x = d.input("float32", weights.shape[-1:])
    y = link("MUL", [dense, x], "float32", options("Mul"))
    # LiteRT mixes up the sizes of a block whose axes are reordered.
    is_reordered = order[rank:] != sorted(order[rank:])
    return answered([y], [[weights.values[0].astype(np.float32) * x.values[0]]], Precision.EXACT) if is_reordered else y


def sparse_fully_connected(d: Draw) -> Tensor:
    """The operator takes its sparse weights with no DENSIFY between."""
    weights = _pruned(d, "float32", [d.channels(), 4 * d.size(9, 2)])
    by_blocks = Sparsity([0, 1, 2], [1], [4], [False, True, False])
    weights.sparsity = d.pick(by_blocks, Sparsity([0, 1], [], [], [False, True]))
    inputs = [d.input("float32", [d.size(4, 2), weights.shape[1]]), weights, None]
    return apply("FULLY_CONNECTED", inputs, result("float32"), options("FullyConnected"), Precision.ROUNDED)


def _blockwise(d: Draw) -> Tensor:
    size = 32 * d.size(2, 1)
    rows, count = d.size(20, 6, low=4), d.size(4, 2)
    weights = constant(d.values("int4", [rows, count * size]), "int4")
    weights.blocks = Blocks(constant(d.rng.uniform(0.01, 0.1, [rows, count]), "float16"), size)
    return weights


def blockwise_fully_connected(d: Draw) -> Graph:
    """Only XNNPACK and the optimized kernels run it."""
    weights = _blockwise(d)
    rows, depth = weights.shape
    x = clear_of_ties(d.input("float32", [d.size(4, 1), depth], 2), depth)
    inputs = [x, weights, constant(d.floats([rows], 1), "float32") if d.chance() else None]
    chosen = options("FullyConnected", asymmetricQuantizeInputs=d.chance())
    y = link("FULLY_CONNECTED", inputs, "float32", chosen)
    y.values = [np.zeros([x.shape[0], rows])]
    return answered([y], litert.run(serialize(trace([y])), [x.values], litert.XNNPACK), Precision.DYNAMIC_RANGE)


def blockwise_lookup(d: Draw) -> Graph:
    table = _blockwise(d)
    assert table.blocks
    indices = d.rng.integers(0, table.shape[0], d.size(5, 2))
    scales = table.blocks.scales.values[0].astype(np.float32).repeat(table.blocks.size, 1)
    rows = link("EMBEDDING_LOOKUP", [given(indices, "int32"), table], "float32")
    return answered([rows], [[(table.values[0] * scales)[indices]]], Precision.EXACT)


def recipes() -> Iterator[Recipe]:
    yield from each("DENSIFY", ["float32", "float16", "int8"], densify, weight=3)
    yield Recipe("fully_connected_sparse_f32", sparse_fully_connected, weight=2)
    yield Recipe("fully_connected_blockwise_dyn", blockwise_fully_connected, weight=3)
    yield Recipe("embedding_lookup_blockwise", blockwise_lookup)
