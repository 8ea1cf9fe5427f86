"""Activations and other functions of one tensor."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..build import apply, compute, in_float, keep, result
from ..draw import Draw, given
from ..graph import Options, Precision, Quant, Tensor, Unsuitable, constant, limits, options
from ..libm import libm_decides_gelu
from .recipe import EIGHT_BIT, FLOAT, REAL, WIDE, Recipe, each, without

SIGNED = without(REAL, "uint8")
UP_TO_8_BITS = without(REAL, "int16")

EXACT = {
    "ABS": [*SIGNED, "int32"],
    "CEIL": FLOAT,
    "FLOOR": FLOAT,
    "LOGICAL_NOT": ["bool"],
    "NEG": [*FLOAT, *WIDE],
    "RELU": REAL,
    "RELU6": REAL,
    "RELU_0_TO_1": UP_TO_8_BITS,
    "RELU_N1_TO_1": UP_TO_8_BITS,
    "ROUND": FLOAT,
    "SIGN": [*FLOAT, "int32"],
    "SQUARE": FLOAT,
}
ROUNDED = {"COS": FLOAT, "ELU": [*FLOAT, "int8"], "HARD_SWISH": UP_TO_8_BITS, "SIN": FLOAT}

# The output parameters that LiteRT demands.
PROBABILITY = {"int8": Quant((1 / 256,), -128), "uint8": Quant((1 / 256,)), "int16": Quant((1 / 32768,))}
UNIT = {"int8": Quant((1 / 128,)), "uint8": Quant((1 / 128,), 128), "int16": Quant((1 / 32768,))}
FIXED = {
    "LOGISTIC": PROBABILITY,
    "SOFTMAX": PROBABILITY,
    "TANH": UNIT,
    "L2_NORMALIZATION": UNIT,
    "LOG_SOFTMAX": {"int8": Quant((1 / 16,), 127), "uint8": Quant((1 / 16,), 255)},
}


def function(name: str, precision: Precision, d: Draw, dtype: str) -> Tensor:
    # The most negative int32 has no negation.
    reach = d.pick(5, limits(dtype)[1]) if dtype == "int32" else None
    return compute(d, name, [d.input(dtype, d.shape(), reach)], dtype, precision=precision)


def leaky_relu(d: Draw, dtype: str) -> Tensor:
    alpha = d.pick(0.1, 0.2, d.magnitude(0.005, 1), d.magnitude(1, 3))
    return compute(d, "LEAKY_RELU", [d.input(dtype, d.shape())], dtype, options("LeakyRelu", alpha=alpha))


def gelu(approximate: bool, d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(1))
    y = compute(d, "GELU", [x], dtype, options("Gelu", approximate=approximate), Precision.ROUNDED)
    if dtype == "int16" and x.quant and y.quant and libm_decides_gelu(x.quant.scale, y.quant.scale, approximate):
        raise Unsuitable("the C library decides")
    return y


def exponential(d: Draw, dtype: str) -> Tensor:
    x = d.input(dtype, d.shape(), d.magnitude(0.3, 5))
    return compute(d, "EXP", [x], dtype, precision=Precision.ROUNDED)


def of_positive(name: str, d: Draw, dtype: str) -> Tensor:
    shape = d.shape()
    quant = d.quant(dtype)
    if not quant:
        x = given(np.exp(d.rng.normal(0, d.magnitude(0.3, 3), shape)), dtype)
        return compute(d, name, [x], dtype, precision=Precision.EXACT if name == "SQRT" else Precision.ROUNDED)
    low, high = limits(dtype)
    quant = Quant(quant.scales, min(quant.zero, high - 60))
    # Only LOG is defined below zero.
    least = low if name == "LOG" and d.chance(0.3) else quant.zero
    x = given(d.integers(shape, least, high), dtype, quant)
    # Not `compute`: near zero, the tables are meant to be far from the function.
    return apply(name, [x], result(dtype, d.covering(dtype, in_float(name, [x], None).real())))


def bounded(name: str, x: Tensor, chosen: Options | None = None) -> Tensor:
    """An operator whose output range is fixed."""
    if name == "TANH" and x.dtype in EIGHT_BIT:
        steps = np.abs(np.tanh(x.real())) * 128
        # LiteRT takes tanhf from the C library, whose last bit varies.
        if np.any(np.abs(steps % 1 - 0.5) < 3 * np.spacing(steps.astype(np.float32))):
            raise Unsuitable("near a tie")
    return apply(name, [x], result(x.dtype, FIXED[name].get(x.dtype)), chosen, Precision.ROUNDED)


def squash(name: str, d: Draw, dtype: str) -> Tensor:
    return bounded(name, d.input(dtype, d.shape(1)))


def _softmax_options(d: Draw) -> Options:
    return options("Softmax", beta=d.pick(1.0, d.magnitude(0.3, 3)))


def softmax(d: Draw, dtype: str) -> Tensor:
    return bounded("SOFTMAX", d.input(dtype, d.shape(1)), _softmax_options(d))


def softmax_to_int16(d: Draw, dtype: str) -> Tensor:
    output = result("int16", Quant((1 / 65536,), -32768))
    return apply("SOFTMAX", [d.input(dtype, d.shape(1))], output, _softmax_options(d))


def l2_normalization(d: Draw, dtype: str) -> Tensor:
    return bounded("L2_NORMALIZATION", d.input(dtype, d.shape(1, 4)), options("L2Norm"))


def _spectrum(d: Draw) -> Tensor:
    lengths = [2 ** d.size(3, 1, low=0), 2 ** d.size(7, 3)]
    # A frame of another size is cropped or padded.
    frame = [d.pick(length, d.between(1, length + 3)) for length in lengths]
    x = d.input("float32", [d.size(3, 2) for _ in range(d.between(0, 2))] + frame)
    return apply("RFFT2D", [x, constant(lengths)], result("complex64"), precision=Precision.ROUNDED)


def _flat_spectrum(d: Draw) -> Tensor:
    spectrum = _spectrum(d)
    return keep("RESHAPE", [spectrum, constant([-1, spectrum.shape[-1]])])


def recipes() -> Iterator[Recipe]:
    for table, precision in ((EXACT, Precision.EXACT), (ROUNDED, Precision.ROUNDED)):
        for name, types in table.items():
            yield from each(name, types, partial(function, name, precision))
    yield from each("LEAKY_RELU", REAL, leaky_relu)
    yield from each("GELU", REAL, partial(gelu, False))
    yield from each("GELU_approximate", REAL, partial(gelu, True))
    yield from each("EXP", SIGNED, exponential)
    for name in ("LOG", "RSQRT", "SQRT"):
        yield from each(name, SIGNED, partial(of_positive, name))
    for name in ("LOGISTIC", "TANH"):
        yield from each(name, REAL, partial(squash, name), weight=2)
    yield from each("LOG_SOFTMAX", UP_TO_8_BITS, partial(squash, "LOG_SOFTMAX"), weight=2)
    yield from each("SOFTMAX", REAL, softmax, weight=3)
    yield from each("SOFTMAX_to_i16", ["int8", "uint8"], softmax_to_int16)
    yield from each("L2_NORMALIZATION", UP_TO_8_BITS, l2_normalization, weight=2)
    yield Recipe("rfft2d_f32", _spectrum, weight=2)
    yield Recipe("reshape_complex64", _flat_spectrum)
    yield Recipe("complex_abs_complex64", lambda d: apply("COMPLEX_ABS", [_spectrum(d)], result("float32")))
