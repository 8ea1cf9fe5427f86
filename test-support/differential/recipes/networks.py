"""Models of several operators, which exercise planning, buffer reuse and fusion."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from ai_edge_litert.schema_py_generated import TensorType

from ..build import apply, compute, evaluate, keep, result
from ..draw import Draw, frozen
from ..graph import Operator, Precision, Tensor, Unsuitable, constant, options
from .binary import combine
from .matrix import TYPES, Types, connect, convolve, convolve_depthwise
from .recipe import EIGHT_BIT, REAL, Recipe, each, short
from .spatial import pool, resize
from .unary import bounded

# Takes an image, and the images computed before it.
Layer = Callable[[Draw, Tensor, list[Tensor]], Tensor]

MAX_ELEMENTS = 30_000


def _types(x: Tensor) -> Types:
    return TYPES[short(x.dtype)]


def _conv(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    return convolve(d, x, _types(x), d.pick("", "1x1", "1x1", "3x3"), channels=d.pick(0, x.shape[3]))


def _depthwise(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    return convolve_depthwise(d, x, _types(x), d.pick("", "3x3", "3x3", "dilated"))


def _padded_conv(d: Draw, x: Tensor, earlier: list[Tensor]) -> Tensor:
    widths = [[0, 0], *([d.between(0, 2), d.between(0, 2)] for _ in range(2)), [0, 0]]
    return d.pick(_conv, _depthwise)(d, keep("PAD", [x, constant(widths)]), earlier)


def _pool(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    return pool(d, d.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x)


def _resize(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    return resize(d, d.pick("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), x)


def _activation(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    name = d.pick("RELU", "RELU6", "LOGISTIC", "TANH", "RELU" if x.dtype == "int16" else "HARD_SWISH")
    if name in ("LOGISTIC", "TANH"):
        return bounded(name, x)
    return compute(d, name, [x], x.dtype, precision=Precision.ROUNDED)


def _elementwise(d: Draw, x: Tensor, earlier: list[Tensor]) -> Tensor:
    partners = [other for other in earlier if other.shape == x.shape and other is not x]
    other = d.pick(*partners) if partners else frozen(d.input(x.dtype, d.narrowed(x.shape), 2))
    return combine(d, d.pick("ADD", "ADD", "SUB", "MUL"), d.pick([x, other], [other, x]))


def _excite(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    mean = compute(d, "MEAN", [x, constant([1, 2])], x.dtype, options("Reducer", keepDims=True), Precision.ROUNDED)
    gate = bounded("LOGISTIC", convolve(d, mean, _types(x), "1x1", channels=x.shape[3]))
    return combine(d, "MUL", [x, gate])


def _concatenate(d: Draw, x: Tensor, earlier: list[Tensor]) -> Tensor:
    other = d.pick(*(other for other in earlier if other.shape[:3] == x.shape[:3]))
    # Only uint8 is rescaled by the operator itself.
    if other.quant != x.quant and x.dtype != "uint8":
        other = apply("QUANTIZE", [other], result(x.dtype, x.quant))
    axis = d.axis(4) if other.shape == x.shape else 3
    return keep("CONCATENATION", [x, other], options("Concatenation", axis=axis))


def _gate(d: Draw, x: Tensor, earlier: list[Tensor]) -> Tensor:
    if x.shape[3] % 2:
        return _elementwise(d, x, earlier)
    halves = [result(x.dtype, x.quant) for _ in range(2)]
    evaluate(Operator("SPLIT", [constant(3), x], halves, options("Split", numSplits=2)))
    return combine(d, "MUL", [halves[0], bounded("LOGISTIC", halves[1])])


def _rearrange(d: Draw, x: Tensor, _: list[Tensor]) -> Tensor:
    batch, height, width, channels = x.shape
    if d.chance():
        return keep("TRANSPOSE", [x, constant([0, 2, 1, 3])])
    return keep("RESHAPE", [x, constant([batch, width, height, channels])])


_LAYERS: tuple[Layer, ...] = (_conv, _conv, _depthwise, _padded_conv, _pool, _resize, _activation, _elementwise)
_JOINS: tuple[Layer, ...] = (_elementwise, _elementwise, _concatenate, _concatenate, _excite, _gate, _rearrange)


def _grow(d: Draw, x: Tensor, branching: bool) -> list[Tensor]:
    """The images of a network, in order, from `x` on."""
    images = [x]
    for _ in range(d.size(8, 4, low=3)):
        source = d.pick(*images) if branching and d.chance(0.3) else images[-1]
        layer = d.pick(*(_JOINS if branching and d.chance() else _LAYERS))
        images.append(layer(d, source, images))
        if math.prod(images[-1].shape) > MAX_ELEMENTS:
            raise Unsuitable("too large")
    return images


def _image(d: Draw, dtype: str) -> Tensor:
    return d.input(dtype, d.image(d.size(24, 3)), d.magnitude(1, 6))


def chain(d: Draw, dtype: str) -> Tensor:
    return _grow(d, _image(d, dtype), branching=False)[-1]


def branches(d: Draw, dtype: str) -> list[Tensor]:
    images = _grow(d, _image(d, dtype), branching=True)[:0:-1]
    used = {tensor for image in images if image.producer for tensor in image.producer.inputs}
    # An output that also feeds another operator must not be overwritten.
    return [image for image in images if image not in used or d.chance(0.2)]


def classifier(d: Draw, dtype: str) -> list[Tensor]:
    x = _grow(d, _image(d, dtype), branching=True)[-1]
    if d.chance():
        x = pool(d, "AVERAGE_POOL_2D", x, whole=True)
    rows = keep("RESHAPE", [x, constant([x.shape[0], -1])])
    logits = connect(d, rows, replace(_types(x), per_channel=False), rows.shape[1])
    return [logits, bounded("SOFTMAX", logits, options("Softmax", beta=1.0))]


def float_edges(d: Draw, dtype: str) -> Tensor:
    x = _image(d, "float32")
    quantized = apply("QUANTIZE", [x], result(dtype, d.covering(dtype, x.real())))
    return apply("DEQUANTIZE", [_grow(d, quantized, branching=True)[-1]], result("float32"))


def computed_shape(d: Draw, dtype: str) -> Tensor:
    """A RESHAPE whose target comes from SHAPE, as the converter writes it for a batch of any size."""
    x = d.pick(_conv, _pool, _activation)(d, _image(d, dtype), [])
    shape = apply("SHAPE", [x], result("int32"), options("Shape", outType=TensorType.INT32))

    def part(begin: int, end: int, scalar: bool) -> Tensor:
        bounds = [constant([value]) for value in (begin, end, 1)]
        return keep("STRIDED_SLICE", [shape, *bounds], options("StridedSlice", shrinkAxisMask=int(scalar)))

    def size(axis: int) -> Tensor:
        return part(axis, axis + 1, True) if d.chance() else keep("GATHER", [shape, constant(axis)], options("Gather"))

    if d.chance():
        area = keep("MUL", [size(1), size(2)], options("Mul"))
        target = keep("PACK", [size(0), area, d.pick(size(3), constant(-1))], options("Pack", valuesCount=3))
    else:
        area = keep("REDUCE_PROD", [part(1, 3, False), constant([0])], options("Reducer", keepDims=True))
        target = keep("CONCATENATION", [part(0, 1, False), area, part(3, 4, False)], options("Concatenation"))
    return connect(d, keep("RESHAPE", [x, target]), _types(x), x.shape[3])


def recipes() -> Iterator[Recipe]:
    yield from each("network_chain", REAL, chain, weight=5, deep=True)
    yield from each("network_branches", REAL, branches, weight=10, deep=True)
    yield from each("network_classifier", REAL, classifier, weight=3, deep=True)
    yield from each("network_float_edges", EIGHT_BIT, float_edges, weight=3, deep=True)
    yield from each("network_computed_shape", REAL, computed_shape, weight=2, deep=True)
