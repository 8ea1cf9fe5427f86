"""The models of `tools.sweep`: one common operator each, at sizes that suit a kernel and at sizes that do not."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding

from differential.graph import Operator, Options, Quant, Role, Shape, Tensor, constant, options, state

RNG = np.random.default_rng(0)
KINDS = ("int8", "float32")
# "dynamic" is dynamic range: int8 weights, and float activations.
PRODUCT_KINDS = (*KINDS, "dynamic")
CHANNELS = (3, 8, 14, 24, 72, 256)
ACTIVATION = Quant((0.05,), zero=-3)
PROBABILITY = Quant((1 / 256,), zero=-128)
WEIGHT_SCALE = 0.002


@dataclass(frozen=True)
class Point:
    operator: str
    kind: str
    shape: str
    output: Tensor


def activation(kind: str, shape: Shape, role: Role = Role.INPUT, quant: Quant = ACTIVATION) -> Tensor:
    real = RNG.standard_normal(shape, np.float32)
    if kind == "int8":
        return Tensor("int8", role, [quant.encode(real, "int8")], quant)
    return Tensor("float32", role, [real])


def parameters(kind: str, shape: Shape, axis: int) -> list[Tensor]:
    """Weights whose output channels lie along `axis`, and their bias."""
    channels = shape[axis]
    stored = RNG.integers(-127, 128, shape)
    zeros = np.zeros(channels)
    if kind == "float32":
        return [constant(stored * WEIGHT_SCALE, "float32"), constant(zeros, "float32")]
    scales = WEIGHT_SCALE * RNG.uniform(0.5, 1, channels)
    weights = constant(stored, "int8", Quant(tuple(scales), axis=axis))
    if kind == "dynamic":
        return [weights, constant(zeros, "float32")]
    return [weights, constant(zeros, "int32", Quant(tuple(scales * ACTIVATION.scale)))]


def point(
    name: str, kind: str, shape: str, inputs: Sequence[Tensor], sizes: Shape, chosen: Options | None = None
) -> Point:
    """`sizes` is the shape of the output, which XNNPACK checks."""
    output = activation(kind, sizes, Role.RESULT, PROBABILITY if name in ("LOGISTIC", "SOFTMAX") else ACTIVATION)
    Operator(name, inputs, [output], chosen)
    return Point(name, kind, shape, output)


def side_for(channels: int) -> int:
    """The odd side of an image of about 150,000 elements."""
    return math.isqrt(150_000 // channels) | 1


def convolutions() -> Iterator[Point]:
    pairs = ((3, 8), (3, 32), (8, 14), (16, 96), (24, 3), (72, 24), (256, 256))
    for kind, (depth, channels), (size, stride) in product(PRODUCT_KINDS, pairs, ((1, 1), (3, 1), (3, 2))):
        side = side_for(max(depth, channels))
        inputs = [activation(kind, [1, side, side, depth]), *parameters(kind, [channels, size, size, depth], 0)]
        chosen = options("Conv2D", padding=Padding.SAME, strideW=stride, strideH=stride)
        shape = f"{side}x{side}, {depth} to {channels} channels, window {size}, stride {stride}"
        yield point("CONV_2D", kind, shape, inputs, [1, *[math.ceil(side / stride)] * 2, channels], chosen)


def windows() -> Iterator[Point]:
    for kind, channels, (size, stride) in product(PRODUCT_KINDS, CHANNELS, ((3, 1), (3, 2), (5, 1))):
        side = side_for(channels)
        image = activation(kind, [1, side, side, channels])
        sizes = [1, *[math.ceil(side / stride)] * 2, channels]
        shape = f"{side}x{side}x{channels}, window {size}, stride {stride}"
        sliding = {"padding": Padding.SAME, "strideW": stride, "strideH": stride}
        inputs = [image, *parameters(kind, [1, size, size, channels], 3)]
        chosen = options("DepthwiseConv2D", depthMultiplier=1, **sliding)
        yield point("DEPTHWISE_CONV_2D", kind, shape, inputs, sizes, chosen)
        if kind != "dynamic" and size == 3:
            chosen = options("Pool2D", filterWidth=size, filterHeight=size, **sliding)
            for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
                yield point(name, kind, shape, [image], sizes, chosen)


def matrices() -> Iterator[Point]:
    layers = ((128, 2048), (500, 500), (1280, 1001), (4096, 64))
    for kind, rows, (depth, channels) in product(PRODUCT_KINDS, (1, 3, 50), layers):
        inputs = [activation(kind, [rows, depth]), *parameters(kind, [channels, depth], 0)]
        shape = f"{rows} rows, {depth} to {channels}"
        yield point("FULLY_CONNECTED", kind, shape, inputs, [rows, channels], options("FullyConnected"))
    products = ((4, 197, 32, 197), (4, 197, 197, 32), (8, 1, 64, 500), (8, 1, 500, 64))
    for kind, (heads, rows, depth, columns), adjoint in product(KINDS, products, ("", "adjX", "adjY")):
        left = activation(kind, [heads, depth, rows] if adjoint == "adjX" else [heads, rows, depth])
        right = activation(kind, [heads, columns, depth] if adjoint == "adjY" else [heads, depth, columns])
        chosen = options("BatchMatMul", adjX=adjoint == "adjX", adjY=adjoint == "adjY")
        shape = f"{heads} of {rows}x{depth} by {depth}x{columns} {adjoint}".strip()
        yield point("BATCH_MATMUL", kind, shape, [left, right], [heads, rows, columns], chosen)


def images() -> Iterator[Point]:
    """Operators without weights."""
    for kind, channels in product(KINDS, (3, 14, 72)):
        side = side_for(channels)
        sizes = [1, side, side, channels]
        shape = f"{side}x{side}x{channels}"
        image = activation(kind, sizes)
        for name in ("LOGISTIC", "HARD_SWISH"):
            yield point(name, kind, shape, [image], sizes)
        for name, other in product(("ADD", "MUL"), (sizes, [channels], [1, side, side, 1])):
            inputs = [image, activation(kind, other)]
            yield point(name, kind, f"{shape} with {other}", inputs, sizes, options(name.title()))
        yield point("SOFTMAX", kind, shape, [image], sizes, options("Softmax", beta=1.0))
        yield point("MEAN", kind, shape, [image, constant([1, 2])], [1, channels], options("Reducer"))
        margins = constant([[0, 0], [1, 1], [1, 1], [0, 0]])
        yield point("PAD", kind, shape, [image, margins], [1, side + 2, side + 2, channels])
        inputs = [image, activation(kind, sizes)]
        yield point("CONCATENATION", kind, shape, inputs, [*sizes[:3], 2 * channels], options("Concatenation", axis=3))
        planes = [1, channels, side, side]
        yield point("TRANSPOSE", kind, f"{shape} to planes", [image, constant([0, 3, 1, 2])], planes)
        inputs = [activation(kind, planes), constant([0, 2, 3, 1])]
        yield point("TRANSPOSE", kind, f"{shape} from planes", inputs, sizes)
        inputs = [image, constant([2 * side, 2 * side])]
        doubled = [1, 2 * side, 2 * side, channels]
        yield point("RESIZE_BILINEAR", kind, shape, inputs, doubled, options("ResizeBilinear", halfPixelCenters=True))
        yield point("RESIZE_NEAREST_NEIGHBOR", kind, shape, inputs, doubled, options("ResizeNearestNeighbor"))


def recurrent() -> Iterator[Point]:
    for kind, (depth, units, rank, memory) in product(PRODUCT_KINDS, ((400, 1024, 1, 8), (250, 600, 2, 31))):
        filters = units * rank
        features, times = (RNG.integers(-127, 128, [filters, length]) for length in (depth, memory))
        scale = None if kind == "float32" else Quant((WEIGHT_SCALE,))
        stored = "float32" if kind == "float32" else "int8"
        inputs = [activation(kind, [1, depth]), constant(features, stored, scale)]
        if kind == "int8":
            inputs += [constant(times, "int16", scale), constant(np.zeros(units), "int32", Quant((WEIGHT_SCALE**2,)))]
        else:
            inputs += [constant(times, stored, scale), constant(np.zeros(units), "float32")]
        inputs.append(
            state("int16", [1, filters * memory], scale) if kind == "int8" else state("float32", [1, filters * memory])
        )
        chosen = options("SVDF", rank=rank, fusedActivationFunction=ActivationFunctionType.RELU)
        yield point("SVDF", kind, f"{depth} to {units}, rank {rank}, memory {memory}", inputs, [1, units], chosen)


def subnormals() -> Iterator[Point]:
    """Some CPUs take many times as long over these floats, which XNNPACK flushes to zero."""
    sizes = [1, 45, 45, 72]
    for scale, label in ((1.0, "normal"), (1e-40, "subnormal")):
        image = Tensor("float32", Role.INPUT, [RNG.standard_normal(sizes, np.float32) * np.float32(scale)])
        shape = f"45x45x72 of {label} values"
        sliding = {"padding": Padding.SAME, "strideW": 1, "strideH": 1}
        inputs = [image, *parameters("float32", [72, 1, 1, 72], 0)]
        yield point("CONV_2D", "float32", shape, inputs, sizes, options("Conv2D", **sliding))
        inputs = [image, *parameters("float32", [1, 3, 3, 72], 3)]
        yield point(
            "DEPTHWISE_CONV_2D",
            "float32",
            shape,
            inputs,
            sizes,
            options("DepthwiseConv2D", depthMultiplier=1, **sliding),
        )
        yield point("MUL", "float32", shape, [image, constant([0.3], "float32")], sizes, options("Mul"))


def points() -> Iterator[Point]:
    for family in (convolutions, windows, matrices, images, recurrent, subnormals):
        yield from family()
