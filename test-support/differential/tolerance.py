"""How far a float output may lie from the reference."""

import math
from contextlib import suppress

import numpy as np

from . import litert
from .graph import Array, Graph, Precision, Unsuitable

# Shares of the largest output.
ONE_STEP_FLOOR = 2e-6
MANY_STEPS_FLOOR = 1e-5
SPREAD_FACTOR = 4
# Beyond this many floors, the spread shows an ill-conditioned draw, which could hide a real error.
MAX_FLOORS = 5


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    if value == 0:
        return 0.0
    exponent = math.floor(math.log10(value))
    return next(bound for digit in (1, 2, 5, 10) if (bound := float(f"{digit}e{exponent}")) >= value)


def _output(answers: list[list[Array]], k: int) -> Array:
    return np.stack([step[k] for step in answers])


def _other_kernels(graph: Graph) -> list[object]:
    # Both crash on a depthwise convolution without a bias.
    if any(operator.name == "DEPTHWISE_CONV_2D" and len(operator.inputs) < 3 for operator in graph.operators):
        return []
    return [litert.OPTIMIZED, litert.XNNPACK]


def tolerances(
    graph: Graph, model: bytes, inputs: list[list[Array]], answers: list[list[Array]], deep: bool
) -> list[float]:
    """The absolute tolerance of each output. Errors add up in a `deep` model and over a sequence."""
    precisions = [output.precision for output in graph.outputs]
    others = []
    # The other kernel sets quantize dynamic-range inputs their own way, so their spread says nothing there.
    if max(precisions) is Precision.ROUNDED and not graph.has_own_answers:
        for kernels in _other_kernels(graph):
            with suppress(litert.Refused):
                others.append(litert.run(model, inputs, kernels))

    def tolerance(k: int, precision: Precision) -> float:
        if precision is Precision.EXACT:
            return 0.0
        expected = _output(answers, k)
        share = MANY_STEPS_FLOOR if deep or len(inputs) > 1 else ONE_STEP_FLOOR
        floor = _round_up(precision * share * float(np.abs(expected).max()))
        spreads = [float(np.abs(_output(other, k) - expected).max()) for other in others]
        if not all(SPREAD_FACTOR * spread <= MAX_FLOORS * floor for spread in spreads):
            raise Unsuitable("LiteRT's kernel sets disagree")
        return max(floor, SPREAD_FACTOR * max(spreads, default=0.0))

    return [tolerance(k, precision) for k, precision in enumerate(precisions)]
