"""Convolutions and matrix products."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from ai_edge_litert.schema_py_generated import Padding, TensorType

from ..build import Inputs, activation, apply, compute, confirm, in_float, result
from ..draw import Draw, frozen
from ..graph import Options, Precision, Quant, Shape, Tensor, Unsuitable, constant, options
from .recipe import Recipe
from .weights import bias, clear_of_ties, weights


@dataclass(frozen=True)
class Types:
    input: str
    weights: str
    bias: str = "int32"
    per_channel: bool | None = None
    """None draws either."""

    @property
    def dynamic(self) -> bool:
        return self.input == "float32" and self.weights.startswith("int")


TYPES = {
    "f32": Types("float32", "float32"),
    "f16": Types("float32", "float16"),
    "i8": Types("int8", "int8", per_channel=True),
    "per_tensor_i8": Types("int8", "int8", per_channel=False),
    "u8": Types("uint8", "uint8", per_channel=False),
    "i16": Types("int16", "int8", "int64"),
    "bias32_i16": Types("int16", "int8"),
    "int4_i8": Types("int8", "int4"),
    "int4_i16": Types("int16", "int4", "int64"),
    "dyn": Types("float32", "int8", per_channel=True),
    "per_tensor_dyn": Types("float32", "int8", per_channel=False),
    "int4_dyn": Types("float32", "int4"),
}


@dataclass(frozen=True)
class Window:
    """Height, then width."""

    size: Shape
    stride: Shape
    dilation: Shape = (1, 1)
    padding: int = Padding.SAME

    def options(self, table: str) -> Options:
        return options(table, padding=self.padding, strideH=self.stride[0], strideW=self.stride[1])

    def dilated_options(self, table: str) -> Options:
        return self.options(table).but(dilationHFactor=self.dilation[0], dilationWFactor=self.dilation[1])


def window(d: Draw, x: Tensor, style: str = "") -> Window:
    """A window that fits `x`. The styles `1x1` and `3x3` are the ones with kernels of their own."""
    if style in ("1x1", "3x3"):
        drawn = Window([int(style[0])] * 2, [d.pick(1, 1, 2)] * 2)
    else:
        size = [d.size(d.pick(3, 5, 7), 3, low=1 + (style == "dilated")) for _ in range(2)]
        dilation = [d.between(2, 3), d.between(1, 3)][:: d.pick(1, -1)] if style == "dilated" else [1, 1]
        drawn = Window(size, [d.pick(1, 1, 2, 3) for _ in range(2)], dilation)
    fits = all((k - 1) * gap < n for k, gap, n in zip(drawn.size, drawn.dilation, x.shape[1:3], strict=True))
    return replace(drawn, padding=Padding.VALID) if fits and d.chance() else drawn


def _parameters(d: Draw, x: Tensor, types: Types, shape: Shape, axis: int, terms: int) -> tuple[Tensor, Tensor]:
    """Weights and a bias that give results near the bounds of the fused activations."""
    size = math.sqrt(np.mean(np.square(x.real()))) or 1.0
    target = d.magnitude(1, 3)
    per_channel = d.chance() if types.per_channel is None else types.per_channel
    full = not types.dynamic and d.chance(0.3)
    w = weights(d, types.weights, shape, target / (size * math.sqrt(terms)), axis if per_channel else None, full)
    b = bias(d, x, w, shape[axis], target / 2, types.bias)
    return apply("DEQUANTIZE", [w], result("float32")) if types.weights == "float16" else w, b


def _product(d: Draw, name: str, inputs: Inputs, types: Types, chosen: Options) -> Tensor:
    if types.input == "int16" and types.bias == "int32":
        chosen = chosen.but(quantizedBiasType=TensorType.INT32)
    y = compute(d, name, inputs, types.input, chosen, Precision.DYNAMIC_RANGE if types.dynamic else Precision.ROUNDED)
    # The tolerance follows the largest output, but rounding errors follow the terms.
    if types.input == "float32" and np.abs(y.real()).max() < 0.9:
        raise Unsuitable("the terms cancel")
    return confirm(y, in_float(name, inputs, chosen)) if types.dynamic else y


def convolve(d: Draw, x: Tensor, types: Types, style: str = "", groups: int = 1, channels: int = 0) -> Tensor:
    view = window(d, x, style)
    channels = channels or (d.channels() if groups == 1 else groups * d.size(17, 2))
    shape = [channels, *view.size, x.shape[3] // groups]
    w, b = _parameters(d, x, types, shape, 0, math.prod(shape[1:]))
    chosen = view.dilated_options("Conv2D").but(fusedActivationFunction=activation(d))
    return _product(d, "CONV_2D", [x, w, b], types, chosen)


def convolve_depthwise(d: Draw, x: Tensor, types: Types, style: str = "", multiplier: int = 1) -> Tensor:
    view = window(d, x, style)
    w, b = _parameters(d, x, types, [1, *view.size, x.shape[3] * multiplier], 3, math.prod(view.size))
    chosen = view.dilated_options("DepthwiseConv2D")
    chosen = chosen.but(depthMultiplier=multiplier, fusedActivationFunction=activation(d))
    return _product(d, "DEPTHWISE_CONV_2D", [x, w, b] if types.dynamic or d.chance(0.8) else [x, w], types, chosen)


def connect(d: Draw, x: Tensor, types: Types, depth: int) -> Tensor:
    w, b = _parameters(d, x, types, [d.channels(), depth], 0, depth)
    chosen = options(
        "FullyConnected",
        fusedActivationFunction=activation(d),
        keepNumDims=depth == x.shape[-1] and d.chance(),
        asymmetricQuantizeInputs=types.dynamic and d.chance(),
    )
    return _product(d, "FULLY_CONNECTED", [x, w, b] if d.chance(0.75) else d.pick([x, w, None], [x, w]), types, chosen)


def _input(d: Draw, types: Types, shape: Shape, row: int) -> Tensor:
    x = d.input(types.input, shape)
    return clear_of_ties(x, row) if types.dynamic else x


def _image(d: Draw, types: Types, shape: Shape) -> Tensor:
    return _input(d, types, shape, math.prod(shape[1:]))


def conv(style: str, types: Types, d: Draw) -> Tensor:
    if style == "grouped":
        groups = d.size(5, 3, low=2)
        x = _image(d, types, d.image(groups * d.size(17, 2)))
        return convolve(d, x, types, d.pick("", "1x1", "3x3", "dilated"), groups)
    return convolve(d, _image(d, types, d.image()), types, style)


def depthwise(style: str, types: Types, d: Draw) -> Tensor:
    if style == "multiplier":
        x = _image(d, types, d.image(d.size(17, 3)))
        return convolve_depthwise(d, x, types, d.pick("", "3x3", "dilated"), d.size(9, 3, low=2))
    return convolve_depthwise(d, _image(d, types, d.image()), types, style)


def transpose_conv(_style: str, types: Types, d: Draw) -> Tensor:
    x = _image(d, types, [d.pick(1, 1, 2), d.size(6, 3), d.size(6, 3), d.channels()])
    padding = d.pick(Padding.SAME, Padding.VALID)
    view = Window([d.size(5, 3), d.size(5, 3)], [d.between(1, 3), d.between(1, 3)], padding=padding)
    # Any of the `stride` sizes that a convolution would shrink to the input's.
    sizes = [
        (n - 1) * stride + (k if padding == Padding.VALID else 1) + d.pick(0, stride - 1, d.between(0, stride - 1))
        for n, k, stride in zip(x.shape[1:3], view.size, view.stride, strict=True)
    ]
    shape = [d.channels(), *view.size, x.shape[3]]
    w, b = _parameters(d, x, types, shape, 0, x.shape[3] * max(1, math.prod(view.size) // math.prod(view.stride)))
    inputs = [constant([x.shape[0], *sizes, shape[0]]), w, x, b]
    chosen = view.options("TransposeConv").but(fusedActivationFunction=activation(d))
    return _product(d, "TRANSPOSE_CONV", inputs if d.chance(0.75) else inputs[:3], types, chosen)


def fully_connected(style: str, types: Types, d: Draw) -> Tensor:
    if style == "flatten":
        shape = d.shape(3, 4)
        depth = math.prod(shape[-2:])
    else:
        depth = d.channels() if d.tiny or d.chance(0.8) else d.between(71, 300)
        shape = [*d.pick([], [1], [d.size(18, 4)], [d.size(18, 4)], [d.size(3, 2), d.size(6, 2)]), depth]
    return connect(d, _input(d, types, shape, depth), types, depth)


def batch_matmul(style: str, types: Types, d: Draw) -> Tensor:
    batch = [d.size(3, 2) for _ in range(d.between(0, 3))]
    if types.dynamic and batch:
        # LiteRT mixes up the rows' scales or sums if two batch axes, or the first of three, are above 1.
        kept = d.between(max(0, len(batch) - 2), len(batch) - 1)
        batch = [size if axis == kept else 1 for axis, size in enumerate(batch)]
    batch_a, batch_b = (d.narrowed(batch) if d.chance() else batch for _ in range(2))
    rows, depth, columns = d.size(18, 3), d.channels(), d.channels()
    adjoint_a, adjoint_b = d.chance(0.3), d.chance()
    a = _input(d, types, [*batch_a, rows, depth], depth)
    if adjoint_a:
        a.values = [values.swapaxes(-1, -2).copy() for values in a.values]
    shape_b = [*batch_b, *((columns, depth) if adjoint_b else (depth, columns))]
    if types.dynamic:
        b, _ = _parameters(d, a, types, shape_b, 0, depth)
    else:
        b = d.input(types.weights if style == "by_i8" else types.input, shape_b)
        b.quant = b.quant and (Quant(b.quant.scales) if style == "by_i8" else b.quant)
    chosen = options(
        "BatchMatMul", adjX=adjoint_a, adjY=adjoint_b, asymmetricQuantizeInputs=types.dynamic and d.chance()
    )
    return _product(d, "BATCH_MATMUL", [a, frozen(b) if d.chance(0.3) else b], types, chosen)


# Operator, style, and the keys of `TYPES`.
_TABLE: list[tuple[str, Callable[[str, Types, Draw], Tensor], dict[str, str]]] = [
    (
        "conv_2d",
        conv,
        {
            "": "f32 f16 i8 per_tensor_i8 u8 i16 bias32_i16 int4_i8 int4_i16 dyn per_tensor_dyn",
            "1x1": "f32 i8 u8 i16 dyn",
            "3x3": "f32 i8 u8 i16",
            "dilated": "f32 i8 u8 i16 dyn",
            "grouped": "f32 i8 u8 i16 dyn",
        },
    ),
    (
        "depthwise_conv_2d",
        depthwise,
        {
            "": "f32 f16 i8 per_tensor_i8 u8 i16 int4_i8 dyn",
            "3x3": "f32 i8 u8 i16",
            "dilated": "f32 i8 u8 i16",
            "multiplier": "f32 i8 u8 i16 dyn",
        },
    ),
    ("transpose_conv", transpose_conv, {"": "f32 i8 per_tensor_i8 u8 i16 bias32_i16 dyn"}),
    (
        "fully_connected",
        fully_connected,
        {
            "": "f32 f16 i8 per_tensor_i8 u8 i16 bias32_i16 int4_i8 dyn per_tensor_dyn int4_dyn",
            "flatten": "f32 i8 u8",
        },
    ),
    ("batch_matmul", batch_matmul, {"": "f32 i8 i16 per_tensor_dyn", "by_i8": "i16"}),
]


def _labelled_uint8(build: Callable[[str, Types, Draw], Tensor], d: Draw) -> Tensor:
    """Dynamic range as the first converters wrote it, with int8 weights that the file calls uint8."""
    y = build("", TYPES["per_tensor_dyn"], d)
    assert y.producer and y.producer.inputs[1]
    y.producer.inputs[1].dtype = "uint8"
    return y


def recipes() -> Iterator[Recipe]:
    for operator, build, styles in _TABLE:
        for style, kinds in styles.items():
            for kind in kinds.split():
                name = "_".join(filter(None, (operator, style, kind)))
                yield Recipe(name, partial(build, style, TYPES[kind]), weight=5)
    for operator, build in (("conv_2d", conv), ("fully_connected", fully_connected)):
        yield Recipe(f"{operator}_uint8_dyn", partial(_labelled_uint8, build))
