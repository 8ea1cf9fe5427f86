"""The custom operators of TensorFlow's audio models, of MediaPipe and of PoseNet.

LiteRT's reference kernels have only the first kind. The others' answers are worked out here.
"""

from collections.abc import Iterator

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from ..build import answered, apply, link, result
from ..draw import Draw, frozen, given
from ..graph import Array, Graph, Operator, Options, Precision, Quant, Tensor, constant, options
from .recipe import Recipe, each

# As TensorFlow Lite's C structs number them.
C_PADDINGS = {Padding.SAME: 1, Padding.VALID: 2}
KEYPOINTS = 17
SKELETON = [(0, 1), (1, 3), (0, 2), (2, 4), (0, 5), (5, 7), (7, 9), (5, 11), (11, 13), (13, 15)]
SKELETON += [(0, 6), (6, 8), (8, 10), (6, 12), (12, 14), (14, 16)]


def spectrogram(d: Draw) -> Tensor:
    window = d.size(300, 12, low=2)
    samples = d.input("float32", [window + d.size(400, 12, low=0), d.size(2, 2)], 1)
    chosen = options("", window_size=window, stride=d.size(160, 6), magnitude_squared=d.chance())
    return apply("AudioSpectrogram", [samples], result("float32"), chosen, Precision.ROUNDED)


def mfcc(d: Draw) -> Tensor:
    powers = np.square(d.rng.normal(0, 1, [d.size(2, 1), d.size(5, 2), 2 ** d.size(8, 5, low=4) + 1]))
    filters = d.size(40, 6)
    chosen = options(
        "",
        lower_frequency_limit=d.between(0, 300),
        upper_frequency_limit=d.between(2000, 4000),
        filterbank_channel_count=filters,
        dct_coefficient_count=d.between(1, filters),
    )
    inputs = [given(powers, "float32"), given([d.pick(8000, 16000, 44100)], "int32")]
    return apply("Mfcc", inputs, result("float32"), chosen, Precision.ROUNDED)


def _struct(*fields: int) -> Options:
    return options("", raw=np.array(fields, np.int32).tobytes())


def transposed_conv_with_bias(d: Draw) -> Graph:
    """It is TRANSPOSE_CONV wherever the stride divides the input."""
    stride, padding = d.between(1, 2), d.pick(Padding.SAME, Padding.VALID)
    size = d.between(stride, 4)
    x = d.input("float32", [1, stride * d.size(3, 1), stride * d.size(3, 1), d.channels()])
    weights = frozen(d.input("float32", [d.channels(), size, size, x.shape[3]]))
    bias = frozen(d.input("float32", weights.shape[:1]))
    sizes = [n * stride if padding == Padding.SAME else (n - 1) * stride + size for n in x.shape[1:3]]
    chosen = options("TransposeConv", padding=padding, strideH=stride, strideW=stride)
    twin = apply(
        "TRANSPOSE_CONV", [constant([1, *sizes, weights.shape[0]]), weights, x, bias], result("float32"), chosen
    )
    y = link("Convolution2DTransposeBias", [x, weights, bias], "float32", _struct(C_PADDINGS[padding], stride, stride))
    return answered([y], [twin.values], Precision.ROUNDED)


def pool_and_unpool(d: Draw) -> Graph:
    height, width = d.size(3, 2), d.size(3, 2, low=2)
    rows, columns, channels = d.size(4, 2), d.size(4, 1), d.channels()
    x = d.input("float32", [1, rows * height, columns * width, channels])
    chosen = _struct(C_PADDINGS[d.pick(Padding.SAME, Padding.VALID)], width, height, width, height, *[0] * 5)
    maxima, taps = result("float32"), result("float32")
    Operator("MaxPoolingWithArgmax2D", [x], [maxima, taps], chosen)
    spread = link("MaxUnpooling2D", [maxima, taps], "float32", chosen)

    windows = x.values[0].reshape(rows, height, columns, width, channels).swapaxes(1, 2)
    flat = windows.reshape(rows, columns, -1, channels)
    is_best = np.arange(height * width)[:, None] == flat.argmax(2, keepdims=True)
    kept = np.where(is_best, flat, 0).reshape(windows.shape).swapaxes(1, 2).reshape(x.shape)
    return answered([spread, maxima], [[kept], [flat.max(2)[None]]], Precision.EXACT)


def _map(real: Array, dtype: str, step: float) -> Tensor:
    quant = Quant((step,), 128)
    return given(real, dtype) if dtype == "float32" else given(quant.encode(real, dtype), dtype, quant)


def planted_pose(d: Draw, dtype: str) -> Graph:
    """One person, whose keypoints lie on cells, and whose offsets lead from each to its neighbours."""
    size, stride, rows = d.size(9, 2, low=2), 16, 2
    cells = d.rng.integers(0, size, (KEYPOINTS, 2))
    # The offset from the left eye to the nose is misread on purpose, so the two share a cell.
    cells[1] = cells[0]
    logits = d.rng.integers(8, 40, KEYPOINTS) / 8
    heat = np.full((1, size, size, KEYPOINTS), -10.0)
    heat[0, cells[:, 0], cells[:, 1], range(KEYPOINTS)] = logits
    middle = np.zeros((1, size, size, 4, len(SKELETON)))
    for edge, (parent, child) in enumerate(SKELETON):
        offset = (cells[child] - cells[parent]) * stride
        middle[0, cells[parent, 0], cells[parent, 1], :2, edge] = offset
        middle[0, cells[child, 0], cells[child, 1], 2:, edge] = -offset
    still = frozen(_map(np.zeros((1, size, size, 2 * KEYPOINTS)), dtype, 1))
    inputs = [_map(heat, dtype, 1 / 8), still, frozen(_map(middle.reshape(1, size, size, -1), dtype, 2)), still]
    outputs = [result("float32") for _ in range(5)]
    chosen = options("", max_detections=rows, stride=stride, score_threshold=0.5, nms_radius=10.0)
    Operator("PosenetDecoderOp", inputs, outputs, chosen)

    def first_row(values: Array) -> list[Array]:
        return [np.stack([values, np.zeros_like(values)])[None]]

    scores = 1 / (1 + np.exp(-logits))
    answers = [first_row(cells * stride), first_row(scores), first_row(scores.mean()), [np.ones(1)]]
    return answered(outputs, [*answers, first_row(np.ones((size, size)))], Precision.ROUNDED)


def recipes() -> Iterator[Recipe]:
    yield Recipe("audio_spectrogram_f32", spectrogram, weight=2)
    yield Recipe("mfcc_f32", mfcc, weight=2)
    yield Recipe("mediapipe_transposed_conv_f32", transposed_conv_with_bias, weight=2)
    yield Recipe("mediapipe_unpool_f32", pool_and_unpool, weight=2)
    yield from each("posenet_decoder", ["float32", "uint8"], planted_pose)
