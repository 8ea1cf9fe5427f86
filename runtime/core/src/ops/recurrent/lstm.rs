//! UNIDIRECTIONAL_SEQUENCE_LSTM.

use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::recurrent::{Sequences, float_lstm, lstm};
use edgerun_model::TensorType::{Float32, Int8, Int16, Int32};

use super::{TANH, constant, layer_activation, operand_of, optional, state, weight_scale, weights};
use crate::ops::power_of_two;
use crate::ops::prelude::*;

/// Where a gate's tensors are among the operator's inputs.
struct GateInputs {
    input_weights: usize,
    hidden_weights: usize,
    /// The weights of the cell state.
    peephole: usize,
    bias: usize,
    /// The coefficients of layer normalization.
    norm: usize,
}

const INPUT_GATE: GateInputs = GateInputs { input_weights: 1, hidden_weights: 5, peephole: 9, bias: 12, norm: 20 };
const FORGET_GATE: GateInputs = GateInputs { input_weights: 2, hidden_weights: 6, peephole: 10, bias: 13, norm: 21 };
const CELL_GATE: GateInputs = GateInputs { input_weights: 3, hidden_weights: 7, peephole: ABSENT, bias: 14, norm: 22 };
const OUTPUT_GATE: GateInputs = GateInputs { input_weights: 4, hidden_weights: 8, peephole: 11, bias: 15, norm: 23 };
const GATES: [GateInputs; 4] = [INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE];
const PROJECTION: usize = 16;
const PROJECTION_BIAS: usize = 17;
const HIDDEN_STATE: usize = 18;
const CELL_STATE: usize = 19;
const ABSENT: usize = usize::MAX;

/// The types of a layer's tensors.
struct Types {
    weights: TensorType,
    peephole: TensorType,
    bias: TensorType,
    cell: TensorType,
}

/// A checked layer, before its number system is considered.
struct Layer<'a> {
    shape: Sequences,
    options: options::UnidirectionalSequenceLstm,
    input: Value<'a>,
    hidden: Value<'a>,
    cell: Value<'a>,
    output: Value<'a>,
    /// The operator's inputs, each in its position. Absent ones are empty.
    reads: [Operand; 24],
    /// The scales of each gate's three kinds of weights, and of the projection; see [`weight_scale`].
    gate_scales: [[f32; 3]; 4],
    projection_scale: f32,
}

impl<'a> Layer<'a> {
    fn lower(op: &mut Lowering<'_, '_, 'a>, types: Types) -> Result<Self> {
        let options = op.options::<options::UnidirectionalSequenceLstm>()?;
        let input = op.input(0)?;
        ensure(!options.diagonal_recurrent, Problem::Unsupported("an LSTM with diagonal recurrent weights"))?;
        let [first, second, inputs] = input.dimensions()?;
        let [cells, outputs] = op.input(OUTPUT_GATE.hidden_weights)?.dimensions()?;
        let (batches, steps) = if options.time_major { (second, first) } else { (first, second) };
        let mut reads = [Operand::EMPTY; 24];
        let mut gate_scales = [[0.0; 3]; 4];
        reads[0] = input.operand;
        let is_coupled = op.operator.input(INPUT_GATE.input_weights).is_none();
        for (gate, scales) in GATES.iter().zip(&mut gate_scales).skip(is_coupled.into()) {
            let input_weights = constant(op, gate.input_weights, types.weights, &[cells, inputs])?;
            let hidden_weights = constant(op, gate.hidden_weights, types.weights, &[cells, outputs])?;
            let peephole = optional(op, gate.peephole, types.peephole, &[cells])?;
            reads[gate.input_weights] = input_weights.operand;
            reads[gate.hidden_weights] = hidden_weights.operand;
            reads[gate.bias] = constant(op, gate.bias, types.bias, &[cells])?.operand;
            reads[gate.norm] = operand_of(optional(op, gate.norm, types.cell, &[cells])?);
            if let Some(peephole) = peephole {
                reads[gate.peephole] = peephole.operand;
            }
            *scales =
                [weight_scale(Some(input_weights))?, weight_scale(Some(hidden_weights))?, weight_scale(peephole)?];
        }
        let projection = optional(op, PROJECTION, types.weights, &[outputs, cells])?;
        ensure(
            projection.is_some() || outputs == cells,
            Problem::Invalid("an LSTM without a projection has an output for each cell"),
        )?;
        reads[PROJECTION] = operand_of(projection);
        reads[PROJECTION_BIAS] = operand_of(optional(op, PROJECTION_BIAS, types.bias, &[outputs])?);

        let hidden = state(op, HIDDEN_STATE, input.element, u64::from(batches) * u64::from(outputs))?;
        let cell = state(op, CELL_STATE, types.cell, u64::from(batches) * u64::from(cells))?;
        let output = op.output_like(0, &input, Shape::new([first, second, outputs])?)?;
        let depth =
            (4 - u64::from(is_coupled)) * u64::from(inputs + outputs) + projection.map_or(0, |_| outputs.into());
        op.macs = (u64::from(batches * steps) * u64::from(cells)).saturating_mul(depth);
        let shape = Sequences { batches, steps, inputs, cells, outputs, time_major: options.time_major.into() };
        Ok(Self {
            shape,
            options,
            input,
            hidden,
            cell,
            output,
            reads,
            gate_scales,
            projection_scale: weight_scale(projection)?,
        })
    }
}

/// Float values, with float or int8 weights.
pub(in crate::ops) const FLOAT: Implementation = Implementation::new(lower_float, &[Kernel::new("lstm", run_float)]);

operation! {
    struct FloatLstm {
        reads {
            /// The operator's inputs, each in its position.
            inputs: [Operand; 24],
        }
        writes { hidden: Operand, cell: Operand, output: Operand, sums: Operand, quantized: Operand }
        parameters { settings: float_lstm::Lstm, gate_scales: [[f32; 3]; 4], projection_scale: f32 }
    }
}

/// The entry at `position`, which may be [`ABSENT`].
fn input_at(inputs: &[Operand], position: usize) -> Operand {
    inputs.get(position).copied().unwrap_or(Operand::EMPTY)
}

fn clip(limit: f32) -> Result<Bounds> {
    ensure(limit >= 0.0, Problem::Invalid("an LSTM's clipping limit is negative or not a number"))?;
    Ok(if limit > 0.0 { Bounds { min: -limit, max: limit } } else { Bounds::NONE })
}

fn lower_float(op: &mut Lowering) -> Result<()> {
    let weights = op.input(OUTPUT_GATE.input_weights)?.element;
    ensure(matches!(weights, Float32 | Int8), op.input(OUTPUT_GATE.input_weights)?.wrong_type("float32 or int8"))?;
    let layer = Layer::lower(op, Types { weights, peephole: weights, bias: Float32, cell: Float32 })?;
    let settings = float_lstm::Lstm {
        shape: layer.shape,
        activation: layer_activation(layer.options.activation)?,
        cell_bounds: clip(layer.options.cell_clip)?,
        projection_bounds: clip(layer.options.projection_clip)?,
        asymmetric: layer.options.asymmetric_inputs.into(),
    };
    let [floats, bytes] = settings.scratch_lengths();
    let lstm = FloatLstm {
        inputs: layer.reads,
        hidden: layer.hidden.operand,
        cell: layer.cell.operand,
        output: layer.output.operand,
        sums: op.scratch(4 * floats)?,
        quantized: op.scratch(bytes)?,
        settings,
        gate_scales: layer.gate_scales,
        projection_scale: layer.projection_scale,
    };
    op.emit(REFERENCE, &lstm)
}

fn run_float(call: Call) -> Outcome {
    let FloatLstm { inputs, hidden, cell, output, sums, quantized, settings, gate_scales, projection_scale } =
        call.operation();
    let mut stop = call.stop();
    let (reads, [hidden, cell, output, sums, quantized]) = call.open([hidden, cell, output, sums, quantized]);
    let gates = core::array::from_fn(|number| {
        let gate = &GATES[number];
        let [input_scale, hidden_scale, peephole_scale] = gate_scales[number];
        float_lstm::Gate {
            input_weights: weights(&reads, inputs[gate.input_weights], input_scale),
            hidden_weights: weights(&reads, inputs[gate.hidden_weights], hidden_scale),
            peephole: weights(&reads, input_at(&inputs, gate.peephole), peephole_scale),
            bias: reads.get(inputs[gate.bias]),
            norm: reads.get(inputs[gate.norm]),
        }
    });
    let constants = float_lstm::Constants {
        gates,
        projection: weights(&reads, inputs[PROJECTION], projection_scale),
        projection_bias: reads.get(inputs[PROJECTION_BIAS]),
    };
    settings.run_until(
        &constants,
        reads.get(inputs[0]),
        (typed(hidden), typed(cell)),
        typed(output),
        (typed(sums), typed(quantized)),
        &mut stop,
    );
    DONE
}

pub(in crate::ops) const INT8: Implementation = Implementation::new(lower_int8, &[Kernel::new("lstm", run_int8)]);

operation! {
    struct Int8Lstm {
        reads {
            /// The operator's inputs before the projection, each in its position.
            inputs: [Operand; PROJECTION],
        }
        writes { hidden: Operand, cell: Operand, output: Operand }
        parameters { layer: lstm::Lstm }
    }
}

/// Unlike other operators, the LSTM works out its factors in float32.
fn multiplier(real: f32) -> Result<Multiplier> {
    Multiplier::new(real.into()).ok_or(SCALES_TOO_FAR_APART)
}

fn lower_int8(op: &mut Lowering) -> Result<()> {
    let has = |position| op.operator.input(position).is_some();
    ensure(!has(PROJECTION), Problem::Unsupported("an int8 LSTM with a projection"))?;
    ensure(!GATES.iter().any(|gate| has(gate.norm)), Problem::Unsupported("an int8 LSTM with layer normalization"))?;
    let Layer { shape, options, input, hidden, cell, output, reads, gate_scales, .. } =
        Layer::lower(op, Types { weights: Int8, peephole: Int16, bias: Int32, cell: Int16 })?;
    ensure(options.activation == TANH, Problem::Option { name: "LSTM activation", value: options.activation.into() })?;
    let sources = [input.affine()?, hidden.affine()?];
    let cell_scale = cell.affine()?.scale;
    let exponent = power_of_two(cell_scale).filter(|exponent| (-15..=-9).contains(exponent));
    let exponent = exponent.ok_or(cell.fault("must have a power of two from 2^-15 to 2^-9 as its scale"))?;

    let mut gate_multipliers = [[Multiplier::zeroed(); 3]; 4];
    let source_scales = [sources[0].scale, sources[1].scale, libm::ldexpf(1.0, exponent)];
    for (multipliers, scales) in gate_multipliers.iter_mut().zip(gate_scales) {
        for part in 0..3 {
            multipliers[part] = multiplier(scales[part] * source_scales[part] * 4096.0)?;
        }
    }
    let index = op.operator.intermediates.get(4).ok_or(Problem::Missing { side: "intermediate", position: 4 })?;
    let new_hidden =
        Value { tensor: index, quantization: op.subgraph().tensor(index)?.quantization, ..hidden }.affine()?;
    let layer = lstm::Lstm {
        shape,
        gate_multipliers,
        zero_points: sources.map(|source| source.zero_point),
        cell_bits: (15 + exponent) as u32,
        cell_limit: Some((options.cell_clip / cell_scale).min(32767.0) as i32)
            .filter(|&limit| limit > 0)
            .unwrap_or(32768),
        hidden_multiplier: multiplier(1.0 / (1 << 30) as f32 / new_hidden.scale)?,
        hidden: OutputRange::full::<i8>(new_hidden.zero_point),
    };
    let inputs = core::array::from_fn(|position| reads[position]);
    op.emit(REFERENCE, &Int8Lstm { inputs, hidden: hidden.operand, cell: cell.operand, output: output.operand, layer })
}

fn run_int8(call: Call) -> Outcome {
    let Int8Lstm { inputs, hidden, cell, output, layer } = call.operation();
    let mut stop = call.stop();
    let (reads, [hidden, cell, output]) = call.open([hidden, cell, output]);
    let gates = GATES.map(|gate| lstm::Gate {
        input_weights: reads.get(inputs[gate.input_weights]),
        hidden_weights: reads.get(inputs[gate.hidden_weights]),
        peephole: reads.get(input_at(&inputs, gate.peephole)),
        bias: reads.get(inputs[gate.bias]),
    });
    lstm::lstm_until(&layer, &gates, reads.get(inputs[0]), (typed(hidden), typed(cell)), typed(output), &mut stop);
    DONE
}
