"""Stores a constant in the schema's sparse form."""

import numpy as np

from .graph import Array, Sparsity

Level = int | tuple[list[int], list[int]]
"""The size of a dense level, or the segments and the indices of a compressed one."""


def compress(values: Array, sparsity: Sparsity) -> tuple[Array, list[Level]]:
    """The values that are stored, and the levels."""
    blocks = dict(zip(sparsity.block_map, sparsity.block_sizes, strict=True))
    split = values.reshape(
        [n for axis, size in enumerate(values.shape) for n in (size // blocks.get(axis, 1), blocks.get(axis, 1))]
    )
    outer = [2 * axis for axis in range(values.ndim)]
    inner = [2 * axis + 1 for axis in sparsity.block_map]
    unblocked = [2 * axis + 1 for axis in range(values.ndim) if axis not in blocks]
    expanded = split.transpose(outer + inner + unblocked).reshape([split.shape[axis] for axis in outer + inner])

    nodes = [expanded.transpose(sparsity.traversal_order)]
    levels: list[Level] = []
    for axis, is_compressed in zip(sparsity.traversal_order, sparsity.compressed, strict=True):
        size = expanded.shape[axis]
        children = [[index for index in range(size) if not is_compressed or node[index].any()] for node in nodes]
        segments = np.cumsum([0, *map(len, children)]).tolist()
        levels.append((segments, [index for own in children for index in own]) if is_compressed else size)
        nodes = [node[index] for node, own in zip(nodes, children, strict=True) for index in own]
    return np.array(nodes, values.dtype), levels
