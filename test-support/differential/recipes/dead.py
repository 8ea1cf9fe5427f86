"""Quantized operators with the absurd scales that dead tensors get in training.

Each recipe takes another's model, and makes one scale many orders of magnitude larger or smaller. The right answer is
LiteRT's where that is near the result in float. Where LiteRT overflows or refuses, it is that result, which
then saturates or rounds to zero.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from .. import litert
from ..build import answered, confirm, evaluate, in_float
from ..draw import QUANTIZED, Draw
from ..graph import Graph, Precision, Quant, Role, Tensor, Unsuitable, limits, trace
from .recipe import Recipe

# Their output's scale is free.
_SCALED = (
    "(add|sub|mul|div|squared_difference|prelu|abs|relu|relu6|leaky_relu|hard_swish|elu|gelu|exp|log|sqrt|rsqrt|mean|sum"
    "|conv_2d|depthwise_conv_2d|transpose_conv|fully_connected|batch_matmul)_(i8|u8|i16)"
)
# Their output's scale is fixed, or they have none.
_BOUNDED = "(logistic|tanh)_(i8|u8|i16)|softmax_(i8|u8)"
# They interpolate in a table, so beside a change of sign they do not saturate, and LiteRT's result is defined.
_INTERPOLATED = ("EXP", "GELU", "LOG", "RSQRT")
# Between these shares of the largest result, rounding in float could decide the sign.
_DOUBTFUL = 1e-3


def _rescaled(d: Draw, tensor: Tensor, smaller: bool) -> None:
    assert tensor.quant
    factor = d.magnitude(1e6, 1e30) if smaller else d.magnitude(1e3, 1e12)
    scales = tuple(float(np.float32(scale / factor if smaller else scale * factor)) for scale in tensor.quant.scales)
    if min(scales) < np.finfo(np.float32).tiny:
        raise Unsuitable("a scale of zero")
    tensor.quant = Quant(scales, tensor.quant.zero, tensor.quant.axis)


def _saturated(y: Tensor, twin: Tensor) -> Graph:
    """The graph with the float result as its answer, if every element of that saturates or is clearly zero."""
    assert y.quant
    real = twin.real()
    is_clear = np.abs(real) > max(_DOUBTFUL * np.abs(real).max(), 4 * y.quant.scale * limits(y.dtype)[1])
    if not np.all(is_clear | (real == 0)):
        raise Unsuitable("neither LiteRT nor float decides")
    return answered([y], [[y.quant.encode(values, y.dtype) for values in real]], Precision.EXACT)


def dead(recipe: Recipe, has_fixed_output: bool, d: Draw) -> Graph:
    y = recipe.build(d)
    assert isinstance(y, Tensor) and y.producer
    operator = y.producer
    if has_fixed_output:
        x = next(t for t in operator.inputs if t and t.role is Role.INPUT and t.dtype in QUANTIZED)
        _rescaled(d, x, smaller=False)
    else:
        _rescaled(d, y, smaller=d.chance(0.8))
    twin = in_float(operator.name, operator.inputs, operator.options)
    if not np.isfinite(twin.real()).all():
        raise Unsuitable("infinite in float")
    assert y.quant
    steps = np.abs(twin.real()).max() / y.quant.scale
    # A fixed output cannot dwarf its results, and int16 LOGISTIC saturates at 1 and not at 0.
    if steps < 0.01 and not has_fixed_output:
        return answered([y], [[y.quant.encode(values, y.dtype) for values in twin.real()]], Precision.EXACT)
    if steps > 1e3 * limits(y.dtype)[1] and not (y.dtype == "int16" and operator.name in _INTERPOLATED):
        return _saturated(y, twin)
    try:
        confirm(evaluate(operator)[0], twin)
    except litert.Refused:
        raise Unsuitable("LiteRT refuses it, and it does not saturate") from None
    return trace([y])


def recipes(others: Mapping[str, Recipe]) -> Iterator[Recipe]:
    for name, recipe in others.items():
        has_fixed_output = bool(re.fullmatch(_BOUNDED, name))
        if has_fixed_output or re.fullmatch(_SCALED, name):
            yield replace(
                recipe, name=f"dead_{name}", build=partial(dead, recipe, has_fixed_output), weight=1, flat=True
            )
