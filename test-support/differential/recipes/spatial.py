"""Pooling and resizing."""

from collections.abc import Iterator
from functools import partial

from ai_edge_litert.schema_py_generated import Padding

from ..build import activation, apply, result
from ..draw import Draw
from ..graph import Precision, Tensor, constant, options
from .matrix import Window, window
from .recipe import FLOAT, REAL, Recipe, each

RESIZES = {"RESIZE_BILINEAR": "ResizeBilinear", "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighbor"}


def pool(d: Draw, name: str, x: Tensor, whole: bool = False) -> Tensor:
    view = Window(x.shape[1:3], [d.between(1, 2)] * 2, padding=Padding.VALID) if whole else window(d, x)
    height, width = view.size
    chosen = view.options("Pool2D").but(filterHeight=height, filterWidth=width, fusedActivationFunction=activation(d))
    precision = Precision.EXACT if name == "MAX_POOL_2D" else Precision.ROUNDED
    return apply(name, [x], result(x.dtype, x.quant), chosen, precision)


def resize(d: Draw, name: str, x: Tensor) -> Tensor:
    sizes = [2 * size for size in x.shape[1:3]] if d.chance(0.3) else [d.size(20, 5), d.size(20, 5)]
    mode = d.pick("plain", "corners", "centres")
    chosen = options(RESIZES[name], alignCorners=mode == "corners", halfPixelCenters=mode == "centres")
    precision = Precision.ROUNDED if name == "RESIZE_BILINEAR" else Precision.EXACT
    return apply(name, [x, constant(sizes)], result(x.dtype, x.quant), chosen, precision)


def pooling(name: str, whole: bool, d: Draw, dtype: str) -> Tensor:
    return pool(d, name, d.input(dtype, d.image()), whole)


def resizing(name: str, d: Draw, dtype: str) -> Tensor:
    return resize(d, name, d.input(dtype, d.image()))


def recipes() -> Iterator[Recipe]:
    for name, types in (("AVERAGE_POOL_2D", REAL), ("MAX_POOL_2D", REAL), ("L2_POOL_2D", FLOAT)):
        yield from each(name, types, partial(pooling, name, False), weight=3)
    yield from each("AVERAGE_POOL_2D_global", REAL, partial(pooling, "AVERAGE_POOL_2D", True))
    for name in RESIZES:
        yield from each(name, REAL, partial(resizing, name), weight=3)
