"""The StableHLO operators that LiteRT runs, and its own two that are modelled on them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from ai_edge_litert.schema_py_generated import ReduceWindowFunction

from ..build import apply, keep, link, result
from ..draw import Draw, frozen, given
from ..graph import Graph, Operator, Role, Tensor, constant, options, trace
from .control import alike, subgraph, varying
from .rare import plain
from .recipe import FLOAT, WIDE, Recipe, each

FUNCTIONS = ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM")
SIGNED = ("int8", "int16", "int32")


def elementwise(name: str, d: Draw, dtype: str) -> Tensor:
    shape = d.shape(1, 4)
    reach = {"SHIFT_LEFT": 7, "AND": None}.get(name, 1000)
    return keep(f"STABLEHLO_{name}", [plain(d, dtype, shape, reach) for _ in range(2)])


def _computation(d: Draw, dtype: str) -> Graph:
    pair = [given(0, dtype), given(0, dtype)]
    return subgraph(pair, [link(f"STABLEHLO_{d.pick(*FUNCTIONS)}", pair, dtype)])


def _slices(d: Draw, x: Tensor) -> tuple[list[int], list[int], list[int], Tensor]:
    """A slice's sizes, the axes that it lacks, those that indices run over, and the indices, a row for each slice."""
    collapsed = [axis for axis in range(x.rank) if d.chance(0.4)]
    sizes = [1 if axis in collapsed else d.between(1, size) for axis, size in enumerate(x.shape)]
    indexed = [int(axis) for axis in d.rng.permutation(x.rank)[: d.between(1, x.rank)]]
    starts = d.rng.integers(0, [x.shape[axis] - sizes[axis] + 1 for axis in indexed], (d.size(5, 3), len(indexed)))
    return sizes, collapsed, indexed, given(starts, d.index_type())


def gather(d: Draw, dtype: str) -> Tensor:
    x = plain(d, dtype, d.shape(1, 4))
    sizes, collapsed, indexed, indices = _slices(d, x)
    rank = x.rank - len(collapsed) + 1
    batch_axis = d.between(0, rank - 1)
    chosen = options(
        "StablehloGather",
        offsetDims=[axis for axis in range(rank) if axis != batch_axis],
        collapsedSliceDims=collapsed,
        startIndexMap=indexed,
        indexVectorDim=1,
        sliceSizes=sizes,
    )
    y = link("STABLEHLO_GATHER", [x, indices], dtype, chosen)
    # LiteRT takes the rank from the file.
    y.values = [np.zeros([1] * rank)]
    return y


def scatter(d: Draw, dtype: str) -> Tensor:
    x = plain(d, dtype, d.shape(1, 4), 3)
    sizes, collapsed, indexed, indices = _slices(d, x)
    window = [size for axis, size in enumerate(sizes) if axis not in collapsed]
    chosen = options(
        "StablehloScatter",
        updateWindowDims=list(range(1, len(window) + 1)),
        insertedWindowDims=collapsed,
        scatterDimsToOperandDims=indexed,
        indexVectorDim=1,
        updateComputationSubgraphIndex=_computation(d, dtype),
    )
    return keep("STABLEHLO_SCATTER", [x, indices, plain(d, dtype, [indices.shape[0], *window], 3)], chosen)


def _for_each_axis(d: Draw, x: Tensor, low: int, high: int) -> list[int]:
    return [d.between(low, high) for _ in range(x.rank)]


def pad(d: Draw, dtype: str) -> Tensor:
    x = plain(d, dtype, d.shape(1, 3))
    low, high = (_for_each_axis(d, x, -1, 2) for _ in range(2))
    chosen = options(
        "StablehloPad", edgePaddingLow=low, edgePaddingHigh=high, interiorPadding=_for_each_axis(d, x, 0, 2)
    )
    return keep("STABLEHLO_PAD", [x, plain(d, dtype, [])], chosen)


def dilate(d: Draw, dtype: str) -> Tensor:
    x = plain(d, dtype, d.shape(1, 3))
    return keep("DILATE", [x, constant(_for_each_axis(d, x, 1, 3)), frozen(plain(d, dtype, []))])


def _windows(d: Draw, x: Tensor) -> list[list[int]]:
    """The sizes, strides and dilations of a window that fits."""
    dilations = _for_each_axis(d, x, 1, 2)
    sizes = [d.between(1, min(3, (size - 1) // gap + 1)) for size, gap in zip(x.shape, dilations, strict=True)]
    return [sizes, _for_each_axis(d, x, 1, 2), dilations]


def reduce_window(d: Draw, dtype: str) -> Tensor:
    x = given(d.integers(d.shape(1, 3), -50, 50), dtype)
    function = d.pick(ReduceWindowFunction.ADD, ReduceWindowFunction.MINIMUM, ReduceWindowFunction.MAXIMUM)
    inputs = [x, constant(0, dtype), *(constant(values, "int64") for values in _windows(d, x))]
    return keep("REDUCE_WINDOW", inputs, options("ReduceWindow", reduceFunction=function))


def padded_reduce_window(d: Draw, dtype: str) -> Tensor:
    x = given(d.integers(d.shape(1, 3), -2, 2), dtype)
    sizes, strides, dilations = _windows(d, x)
    chosen = options(
        "StablehloReduceWindow",
        windowDimensions=sizes,
        windowStrides=strides,
        baseDilations=_for_each_axis(d, x, 1, 2),
        windowDilations=dilations,
        padding=[d.between(0, 1) for _ in range(2 * x.rank)],
        bodySubgraphIndex=_computation(d, dtype),
    )
    return keep("STABLEHLO_REDUCE_WINDOW", [x, constant(1, dtype)], chosen)


def _layer(d: Draw, x: Tensor) -> tuple[Graph, Tensor]:
    own = alike(x, Role.INPUT)
    y = keep("MUL", [own, frozen(d.like(x))], options("Mul"))
    return subgraph([own], [y]), y


def composite(d: Draw) -> Tensor:
    """Twice through one subgraph, as converters share equal ones."""
    x = d.input("float32", d.shape(1, 3))
    body, _ = _layer(d, x)
    chosen = options("StableHLOComposite", name="test.layer", decompositionSubgraphIndex=body, compositeAttributes=[0])
    return apply("STABLEHLO_COMPOSITE", [keep("STABLEHLO_COMPOSITE", [x], chosen)], result("float32"), chosen)


def case(d: Draw) -> Graph:
    x = d.input("float32", d.shape(1, 3))
    branches = [_layer(d, x) for _ in range(3)]
    y = alike(branches[0][1], Role.RESULT)
    chosen = options("StablehloCase", branchSubgraphIndices=[graph for graph, _ in branches])
    Operator("STABLEHLO_CASE", [varying(d, "int32", [], [0, 1, 2, d.pick(-1, 3)]), x], [y], chosen)
    return trace([y])


def recipes() -> Iterator[Recipe]:
    for name in FUNCTIONS:
        yield from each(f"STABLEHLO_{name}", [*FLOAT, *WIDE], partial(elementwise, name))
    yield from each("STABLEHLO_AND", [*SIGNED, "bool"], partial(elementwise, "AND"))
    yield from each("STABLEHLO_SHIFT_LEFT", SIGNED, partial(elementwise, "SHIFT_LEFT"))
    for name, build in [
        ("STABLEHLO_GATHER", gather),
        ("STABLEHLO_SCATTER", scatter),
        ("STABLEHLO_PAD", pad),
        ("STABLEHLO_REDUCE_WINDOW", padded_reduce_window),
        ("REDUCE_WINDOW", reduce_window),
        ("DILATE", dilate),
    ]:
        yield from each(name, [*FLOAT, "int32"], build, weight=2)
    yield Recipe("stablehlo_composite_f32", composite)
    yield Recipe("stablehlo_case_f32", case, steps=4)
