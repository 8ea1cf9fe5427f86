"""LSTMs, RNNs and SVDF, which keep their state in variable tensors."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..build import NONE, RELU, TANH, activation, apply, confirm, evaluate, in_float, result
from ..draw import Draw
from ..graph import Operator, Precision, Quant, Role, Tensor, Unsuitable, constant, options, state
from .matrix import TYPES, Types
from .recipe import Recipe
from .weights import bias, clear_of_ties, near_ties, weights

STEPS = 4
LSTM_VARIANTS = {
    "f32": ("", "coupled", "peephole", "projection", "layer_norm", "mixed", "step"),
    "i8": ("", "coupled", "peephole", "projection", "layer_norm", "mixed", "full", "step"),
    "dyn": ("", "coupled", "peephole"),
}


def _precision(types: Types) -> Precision:
    return Precision.DYNAMIC_RANGE if types.dynamic else Precision.ROUNDED


def _intermediates(d: Draw, hidden: Quant, layer_norm: bool) -> list[Tensor]:
    """The int8 kernel needs five. Without layer normalization, it reads only the last one's parameters."""
    quants = [Quant((d.scale(d.magnitude(2e-4, 6e-4)),)) if layer_norm else None for _ in range(4)]
    gates = [Tensor("int16" if quant else "float32", Role.RESULT, [np.zeros(0)], quant) for quant in quants]
    return [*gates, Tensor("int8", Role.RESULT, [np.zeros(0)], hidden)]


def _projection_bias(d: Draw, x: Tensor, width: int) -> Tensor:
    return constant(d.integers([width], -2000, 2000)) if x.quant else weights(d, "float32", [width], 0.2)


def lstm(variant: str, types: Types, d: Draw) -> Tensor:
    def has(feature: str) -> bool:
        return variant == feature or (variant in ("mixed", "full") and d.chance())

    is_step = variant == "step"
    coupled, peephole = has("coupled"), has("peephole")
    is_plain = types.dynamic or (types.input == "int8" and variant == "mixed")
    projection, layer_norm = not is_plain and has("projection"), not is_plain and has("layer_norm")
    batch, time, depth = d.size(3, 2), d.size(4, 2), d.channels()
    # Few cells make layer norm ill-conditioned, and many put some dynamic-range state near a tie.
    cells = d.size(17, 5, low=2) if types.dynamic else max(d.channels(), 4 if layer_norm else 1)
    # A projection wider than the cell overruns LiteRT's scratch buffer.
    width = d.between(1, cells) if projection else cells
    time_major = d.chance()
    sequences = [batch] if is_step else [time, batch] if time_major else [batch, time]
    x = d.input(types.input, [*sequences, depth], 2)
    if types.dynamic:
        clear_of_ties(x, depth)

    hidden = cell = None
    if x.quant:
        # With a projection, LiteRT applies the peephole to only as many cells as there are outputs.
        width = cells if peephole else width
        hidden = Quant((d.scale(d.magnitude(0.005, 0.009)),), d.between(-30, 30))
        cell = Quant((2.0 ** d.between(-13, -10),))
    # In the order input, forget, cell, output. Coupled gates have no input gate.
    gates = [not coupled, True, True, True]
    from_input = [weights(d, types.weights, [cells, depth], 1 / math.sqrt(depth)) if g else None for g in gates]
    from_hidden = [weights(d, types.weights, [cells, width], 1 / math.sqrt(width)) if g else None for g in gates]
    peephole_type = "int16" if x.quant else types.weights
    inputs = [
        x,
        *from_input,
        *from_hidden,
        *(weights(d, peephole_type, [cells], 0.5) if peephole and g else None for g in gates[:3]),
        *(w and bias(d, x, w, cells, 0.5) for w in from_input),
        weights(d, types.weights, [width, cells], 1.5 / math.sqrt(cells)) if projection else None,
        _projection_bias(d, x, width) if projection and d.chance() else None,
        state(x.dtype, [batch, width], hidden),
        state("int16" if cell else "float32", [batch, cells], cell),
    ]
    # Older converters leave the layer norm inputs off.
    if layer_norm or d.chance(0.8):
        inputs += [
            weights(d, "int16" if x.quant else "float32", [cells], 0.7) if layer_norm and g else None for g in gates
        ]
    chosen = options(
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=TANH,
        cellClip=d.pick(0.0, 10.0, d.magnitude(0.4, 2)),
        projClip=d.pick(0.0, d.magnitude(0.3, 1)) if projection else 0.0,
        timeMajor=time_major,
        asymmetricQuantizeInputs=types.dynamic and d.chance(),
    )
    y = result(x.dtype, hidden)
    extra = _intermediates(d, hidden, layer_norm) if hidden else []
    if is_step:
        chosen = options("LSTM", **{key: value for key, value in chosen.fields.items() if key != "timeMajor"})
    evaluate(
        Operator("LSTM" if is_step else "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], chosen, extra), _precision(types)
    )
    # Each output is quantized again, as the next step's state.
    if types.dynamic and near_ties(y.real()).any():
        raise Unsuitable("near a tie")
    return y


def _rnn_inputs(d: Draw, batch: int, depth: int) -> list[Tensor | None]:
    units = d.channels()
    matrices = [weights(d, "float32", [units, width], 0.7 / math.sqrt(width)) for width in (depth, units)]
    return [*matrices, weights(d, "float32", [units], 0.5), state("float32", [batch, units])]


def _sequences(d: Draw, time_major: bool) -> tuple[Tensor, int]:
    """An input, and its batch size."""
    batch, time = d.size(3, 2), d.size(4, 2, low=2)
    return d.input("float32", [*((time, batch) if time_major else (batch, time)), d.size(20, 2)], 2), batch


def rnn_step(d: Draw) -> Tensor:
    x = d.input("float32", [d.size(3, 2), d.channels()], 2)
    chosen = options("RNN", fusedActivationFunction=d.pick(TANH, RELU))
    return apply("RNN", [x, *_rnn_inputs(d, *x.shape)], result("float32"), chosen, Precision.ROUNDED)


def rnn_sequence(d: Draw) -> Tensor:
    time_major = d.chance()
    x, batch = _sequences(d, time_major)
    chosen = options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=d.pick(TANH, RELU))
    inputs = [x, *_rnn_inputs(d, batch, x.shape[2])]
    return apply("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, result("float32"), chosen, Precision.ROUNDED)


def _lstm_inputs(d: Draw, depth: int, cells: int) -> list[Tensor | None]:
    """The 17 weights and biases of a plain layer."""
    matrices = [weights(d, "float32", [cells, width], 1 / math.sqrt(width)) for width in [depth] * 4 + [cells] * 4]
    return [*matrices, None, None, None, *(weights(d, "float32", [cells], 0.5) for _ in range(4)), None, None]


def bidirectional(kind: str, d: Draw) -> list[Tensor]:
    # With the batch first, LiteRT overruns the state of an LSTM whose outputs are merged.
    # It also ignores an RNN's second input then.
    time_major = d.chance()
    merges = d.chance() and (time_major or kind == "RNN")
    x, batch = _sequences(d, time_major)
    stacked = d.like(x) if time_major and d.chance(0.3) else None
    inputs: list[Tensor | None]
    if kind == "RNN":
        inputs = [x, *_rnn_inputs(d, batch, x.shape[2]), *_rnn_inputs(d, batch, x.shape[2]), stacked, None, None]
    else:
        sizes = [d.size(20, 3)] * 2
        inputs = [x, *_lstm_inputs(d, x.shape[2], sizes[0]), *_lstm_inputs(d, x.shape[2], sizes[1])]
        inputs += [*(state("float32", [batch, cells]) for cells in sizes for _ in range(2)), stacked, *[None] * 8]
    chosen = options(
        f"BidirectionalSequence{kind}", timeMajor=time_major, mergeOutputs=merges, fusedActivationFunction=TANH
    )
    outputs = [result("float32") for _ in range(1 if merges else 2)]
    return evaluate(Operator(f"BIDIRECTIONAL_SEQUENCE_{kind}", inputs, outputs, chosen), Precision.ROUNDED)


def svdf(types: Types, d: Draw) -> Tensor:
    # Some memories are shorter than the sequence, so that old values drop out.
    batch, depth, units, rank, memory = d.size(3, 2), d.channels(), d.channels(), d.size(3, 2), d.size(9, 3, low=2)
    filters = units * rank
    x = d.input(types.input, [batch, depth], 2)
    if types.dynamic:
        clear_of_ties(x, depth)
    features = weights(d, types.weights, [filters, depth], 1 / math.sqrt(depth))
    times = weights(d, "int16" if x.quant else types.weights, [filters, memory], 1 / math.sqrt(rank))
    chosen = options("SVDF", rank=rank, asymmetricQuantizeInputs=types.dynamic and d.chance())
    if not x.quant:
        offsets = bias(d, x, times, units, 0.5) if d.chance(0.8) else None
        inputs = [x, features, times, offsets, state("float32", [batch, filters * memory])]
        chosen = chosen.but(fusedActivationFunction=activation(d))
        return apply("SVDF", inputs, result("float32"), chosen, _precision(types))

    # The state uses part of its range, or its products with int16 weights would overflow the i32 sum.
    largest = np.abs(x.real() @ features.real()[0].T).max() or 1.0
    history = state("int16", [batch, filters * memory], Quant((d.scale(largest * rank * memory / 32767),)))
    inputs = [x, features, times, bias(d, history, times, units, 0.5), history]
    twin = in_float("SVDF", inputs, chosen.but(fusedActivationFunction=NONE))
    # LiteRT demands RELU here, and does not apply it.
    output = result("int8", d.covering("int8", twin.real()))
    return confirm(apply("SVDF", inputs, output, chosen.but(fusedActivationFunction=RELU)), twin)


def recipes() -> Iterator[Recipe]:
    for kind, variants in LSTM_VARIANTS.items():
        for variant in variants:
            name = "_".join(filter(None, ("lstm", variant, kind)))
            yield Recipe(name, partial(lstm, variant, TYPES[kind]), weight=2, steps=STEPS)
        yield Recipe(f"svdf_{kind}", partial(svdf, TYPES[kind]), weight=3, steps=STEPS)
    yield Recipe("rnn_f32", rnn_step, steps=STEPS)
    yield Recipe("rnn_sequence_f32", rnn_sequence, steps=STEPS)
    for kind in ("LSTM", "RNN"):
        yield Recipe(f"bidirectional_{kind.lower()}_f32", partial(bidirectional, kind), weight=2, steps=2)
