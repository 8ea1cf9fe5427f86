//! UNIDIRECTIONAL_SEQUENCE_LSTM, and LSTM, which is one step of it.

mod int8;

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::recurrent::{Sequences, float_lstm};
use edgerun_model::TensorType::{Float32, Int8};
use edgerun_model::{Builtin, OpCode};

pub(in crate::ops) use self::int8::INT8;
use super::{
    Direction, constant, layer_activation, operand_of, optional, output_for, sequences, state, weight_scale, weights,
};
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
const ABSENT: usize = usize::MAX;

/// The types of a layer's tensors.
struct Types {
    weights: TensorType,
    peephole: TensorType,
    bias: TensorType,
    cell: TensorType,
}

/// A layer's options, and where its tensors are. A bidirectional operator has two layers.
pub(super) struct Layout {
    /// How far its weights and biases are from their usual positions.
    pub(super) shift: usize,
    /// The position of its hidden state, which its cell state follows.
    pub(super) hidden_state: usize,
    /// Whether the operator has positions for the coefficients of layer normalization.
    pub(super) has_normalization: bool,
    pub(super) activation: u8,
    pub(super) cell_clip: f32,
    pub(super) projection_clip: f32,
    pub(super) time_major: bool,
    pub(super) asymmetric_inputs: bool,
}

impl Layout {
    /// That of an operator with one layer.
    fn of(op: &Lowering) -> Result<Self> {
        let sequence = op.options::<options::UnidirectionalSequenceLstm>()?;
        ensure(!sequence.diagonal_recurrent, Problem::Unsupported("an LSTM with diagonal recurrent weights"))?;
        let layout = Self {
            shift: 0,
            hidden_state: HIDDEN_STATE,
            has_normalization: true,
            activation: sequence.activation,
            cell_clip: sequence.cell_clip,
            projection_clip: sequence.projection_clip,
            time_major: sequence.time_major,
            asymmetric_inputs: sequence.asymmetric_inputs,
        };
        if op.operator.code != OpCode::Builtin(Builtin::LSTM) {
            return Ok(layout);
        }
        let options::Lstm { activation, cell_clip, projection_clip, kernel_type, asymmetric_inputs, .. } =
            op.options()?;
        ensure(kernel_type == 0, Problem::Unsupported("the basic kernel of LSTM"))?;
        Ok(Self { activation, cell_clip, projection_clip, asymmetric_inputs, ..layout })
    }

    /// Where the tensor is that usually is at `position`.
    fn at(&self, position: usize) -> usize {
        position.saturating_add(self.shift)
    }
}

/// A checked layer, before its number system is considered.
struct Layer<'a> {
    shape: Sequences,
    hidden: Value<'a>,
    cell: Value<'a>,
    /// The operator's inputs, each in its usual position. Absent ones are empty.
    reads: [Operand; 24],
    /// The scales of each gate's three kinds of weights, and of the projection; see [`weight_scale`].
    gate_scales: [[f32; 3]; 4],
    projection_scale: f32,
}

impl<'a> Layer<'a> {
    fn lower(op: &mut Lowering<'_, '_, 'a>, input: &Value, layout: &Layout, types: Types) -> Result<Self> {
        let [cells, outputs] = op.input(layout.at(OUTPUT_GATE.hidden_weights))?.dimensions()?;
        let shape = sequences(input, layout.time_major, [cells, outputs])?;
        let Sequences { batches, steps, inputs, .. } = shape;
        let mut reads = [Operand::EMPTY; 24];
        let mut gate_scales = [[0.0; 3]; 4];
        reads[0] = input.operand;
        let is_coupled = op.operator.input(layout.at(INPUT_GATE.input_weights)).is_none();
        for (gate, scales) in GATES.iter().zip(&mut gate_scales).skip(is_coupled.into()) {
            let input_weights = constant(op, layout.at(gate.input_weights), types.weights, &[cells, inputs])?;
            let hidden_weights = constant(op, layout.at(gate.hidden_weights), types.weights, &[cells, outputs])?;
            let peephole = optional(op, layout.at(gate.peephole), types.peephole, &[cells])?;
            reads[gate.input_weights] = input_weights.operand;
            reads[gate.hidden_weights] = hidden_weights.operand;
            reads[gate.bias] = constant(op, layout.at(gate.bias), types.bias, &[cells])?.operand;
            if layout.has_normalization {
                reads[gate.norm] = operand_of(optional(op, gate.norm, types.cell, &[cells])?);
            }
            if let Some(peephole) = peephole {
                reads[gate.peephole] = peephole.operand;
            }
            *scales =
                [weight_scale(Some(input_weights))?, weight_scale(Some(hidden_weights))?, weight_scale(peephole)?];
        }
        let projection = optional(op, layout.at(PROJECTION), types.weights, &[outputs, cells])?;
        ensure(
            projection.is_some() || outputs == cells,
            Problem::Invalid("an LSTM without a projection has an output for each cell"),
        )?;
        reads[PROJECTION] = operand_of(projection);
        reads[PROJECTION_BIAS] = operand_of(optional(op, layout.at(PROJECTION_BIAS), types.bias, &[outputs])?);

        let hidden = state(op, layout.hidden_state, input.element, u64::from(batches) * u64::from(outputs))?;
        let cell = state(op, layout.hidden_state + 1, types.cell, u64::from(batches) * u64::from(cells))?;
        let depth =
            (4 - u64::from(is_coupled)) * u64::from(inputs + outputs) + projection.map_or(0, |_| outputs.into());
        op.macs = op.macs.saturating_add((u64::from(batches * steps) * u64::from(cells)).saturating_mul(depth));
        Ok(Self { shape, hidden, cell, reads, gate_scales, projection_scale: weight_scale(projection)? })
    }
}

pub(super) const FLOAT_KERNEL: Kernel = Kernel::new("lstm", run_float::<false>);

/// Float values, with float or int8 weights.
pub(in crate::ops) const FLOAT: Implementation = Implementation::new(
    lower_float,
    &[
        FLOAT_KERNEL,
        #[cfg(feature = "fast")]
        Kernel::new("simd lstm", run_float::<true>),
    ],
);

operation! {
    pub(super) struct FloatLstm {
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
    let input = op.input(0)?;
    let layer = float_layer(op, &input, &Layout::of(op)?)?;
    let output = output_for(op, 0, &input, layer.outputs())?;
    op.emit(fast_if(true), &FloatLstm { output: output.operand, ..layer })
}

/// The layer, but for its output.
pub(super) fn float_layer(op: &mut Lowering, input: &Value, layout: &Layout) -> Result<FloatLstm> {
    let matrix = op.input(layout.at(OUTPUT_GATE.input_weights))?;
    let weights = matrix.element;
    ensure(matches!(weights, Float32 | Int8), matrix.wrong_type("float32 or int8"))?;
    let types = Types { weights, peephole: weights, bias: Float32, cell: Float32 };
    let layer = Layer::lower(op, &input.of_type(Float32)?, layout, types)?;
    let settings = float_lstm::Lstm {
        shape: layer.shape,
        activation: layer_activation(layout.activation)?,
        cell_bounds: clip(layout.cell_clip)?,
        projection_bounds: clip(layout.projection_clip)?,
        asymmetric: layout.asymmetric_inputs.into(),
    };
    let [floats, bytes] = settings.scratch_lengths();
    Ok(FloatLstm {
        inputs: layer.reads,
        hidden: layer.hidden.operand,
        cell: layer.cell.operand,
        output: Operand::EMPTY,
        sums: op.scratch(4 * floats)?,
        quantized: op.scratch(bytes)?,
        settings,
        gate_scales: layer.gate_scales,
        projection_scale: layer.projection_scale,
    })
}

impl Direction for FloatLstm {
    fn outputs(&self) -> u32 {
        self.settings.shape.outputs
    }

    fn emit(&self, op: &mut Lowering, input: Operand, output: Operand) -> Result<()> {
        let mut lstm = Self { output, ..*self };
        lstm.inputs[0] = input;
        op.emit(REFERENCE, &lstm)
    }
}

fn run_float<const IS_FAST: bool>(call: Call) -> Outcome {
    let FloatLstm { inputs, hidden, cell, output, sums, quantized, settings, gate_scales, projection_scale } =
        call.operation();
    let mut stop = call.stop();
    #[cfg(feature = "fast")]
    let workers = call.workers();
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
    let input = reads.get(inputs[0]);
    let state = (typed(hidden), typed(cell));
    let scratch = (typed(sums), typed(quantized));
    #[cfg(feature = "fast")]
    if IS_FAST {
        fast::recurrent::lstm(workers, (&settings, &constants), input, state, typed(output), scratch);
        return DONE;
    }
    settings.run_until(&constants, input, state, typed(output), scratch, &mut stop);
    DONE
}
