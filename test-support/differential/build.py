"""Adds an operator to a model, and runs it alone in LiteRT to learn its results' shapes and values."""

from collections.abc import Sequence

import numpy as np

from . import litert
from .draw import QUANTIZED, Draw
from .graph import Array, Graph, Operator, Options, Precision, Quant, Role, Tensor, Unsuitable, limits, trace
from .serialize import serialize

Inputs = Sequence[Tensor | None]

# The schema's ActivationFunctionType.
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


def activation(d: Draw) -> int:
    return d.pick(NONE, NONE, NONE, RELU, RELU6, RELU_N1_TO_1)


def result(dtype: str, quant: Quant | None = None) -> Tensor:
    """A tensor for an operator to fill."""
    return Tensor(dtype, Role.RESULT, [np.zeros(())], quant)


def evaluate(operator: Operator, precision: Precision = Precision.EXACT) -> list[Tensor]:
    operands = list(dict.fromkeys(filter(None, operator.inputs)))
    fed = [tensor for tensor in operands if tensor.role in (Role.INPUT, Role.RESULT)]
    steps = max(len(tensor.values) for tensor in operands)
    model = serialize(Graph(fed, [operator], list(operator.outputs)))
    answers = litert.run(model, [[tensor.at(step) for tensor in fed] for step in range(steps)])
    for k, output in enumerate(operator.outputs):
        output.values = [answer[k] for answer in answers]
        if output.dtype in ("float32", "complex64"):
            output.precision = max(precision, *(tensor.precision for tensor in operands))
    return list(operator.outputs)


def apply(
    name: str, inputs: Inputs, output: Tensor, options: Options | None = None, precision: Precision = Precision.EXACT
) -> Tensor:
    return evaluate(Operator(name, inputs, [output], options), precision)[0]


def link(name: str, inputs: Inputs, dtype: str, options: Options | None = None) -> Tensor:
    """An operator that is not run alone, so its result has no values, and is declared as a scalar."""
    output = result(dtype)
    Operator(name, inputs, [output], options)
    return output


def answered(outputs: Sequence[Tensor], answers: Sequence[Sequence[Array]], precision: Precision) -> Graph:
    """The graph of `outputs`, each with its right values at every step."""
    for output, values in zip(outputs, answers, strict=True):
        output.values = [np.asarray(step, output.dtype) for step in values]
        output.precision = precision if output.dtype == "float32" else Precision.EXACT
    graph = trace(outputs)
    graph.has_own_answers = True
    return graph


def keep(name: str, inputs: Sequence[Tensor], options: Options | None = None) -> Tensor:
    """An operator whose result has the type and parameters of its first input."""
    return apply(name, inputs, result(inputs[0].dtype, inputs[0].quant), options)


def in_float(name: str, inputs: Inputs, options: Options | None) -> Tensor:
    """The same operator on dequantized operands."""

    def dequantized(tensor: Tensor | None) -> Tensor | None:
        if not (tensor and tensor.quant):
            return tensor
        return Tensor("float32", tensor.role, [np.asarray(v, np.float32) for v in tensor.real()])

    if options and "quantizedBiasType" in options.fields:
        options = options.but(quantizedBiasType=0)
    return apply(name, [dequantized(tensor) for tensor in inputs], result("float32"), options)


def confirm(output: Tensor, twin: Tensor) -> Tensor:
    """Drops a draw whose result is far from that of `in_float`: LiteRT has overflowed, and is no reference there."""
    expected = twin.real()
    allowed = 0.06 * np.abs(expected).max()
    if output.quant:
        expected = np.clip(expected, *output.quant.decode(np.array(limits(output.dtype))))
        allowed += 3 * output.quant.scale
    if not np.abs(output.real() - expected).max() <= allowed:
        raise Unsuitable("far from the result in float")
    return output


def compute(
    d: Draw,
    name: str,
    inputs: Inputs,
    dtype: str,
    options: Options | None = None,
    precision: Precision = Precision.EXACT,
) -> Tensor:
    """An arithmetic operator. A quantized result gets parameters that suit its values."""
    if dtype not in QUANTIZED:
        return apply(name, inputs, result(dtype), options, precision)
    twin = in_float(name, inputs, options)
    real = twin.real()
    if options and options.fields.get("fusedActivationFunction"):
        # Leave room on both sides, or the type's own limits would do the activation's work.
        real = np.append(real, np.abs(real).max() * d.rng.uniform([-1, 0], [0, 2]))
    return confirm(apply(name, inputs, result(dtype, d.covering(dtype, real)), options), twin)
