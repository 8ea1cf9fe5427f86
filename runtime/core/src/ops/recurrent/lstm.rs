//! UNIDIRECTIONAL_SEQUENCE_LSTM.

use bytemuck::Zeroable;
use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::recurrent::{Sequences, float_lstm, lstm};
use edgerun_model::TensorType::{Float32, Int8, Int16, Int32};

use super::{TANH, constant, layer_activation, operand_of, optional, state, weight_scale, weights};
use crate::ops::power_of_two;
use crate::ops::prelude::*;

/// Positions among the operator's inputs, for the input, forget, cell and output gates. Of each gate: the weights of the
/// input, of the hidden state and of the cell state, the bias, and the coefficients of layer normalization.
const GATES: [[usize; 5]; 4] = [[1, 5, 9, 12, 20], [2, 6, 10, 13, 21], [3, 7, ABSENT, 14, 22], [4, 8, 11, 15, 23]];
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
    fn lower(node: &mut Node<'_, '_, 'a>, types: Types) -> Result<Self> {
        let (options, input) = (node.operator.options::<options::UnidirectionalSequenceLstm>()?, node.input(0)?);
        ensure(!options.diagonal_recurrent, Problem::Unsupported("an LSTM with diagonal recurrent weights"))?;
        let ([first, second, inputs], [cells, outputs]) = (input.dimensions()?, node.input(GATES[3][1])?.dimensions()?);
        let (batches, steps) = if options.time_major { (second, first) } else { (first, second) };
        let (mut reads, mut gate_scales) = ([Operand::EMPTY; 24], [[0.0; 3]; 4]);
        reads[0] = input.operand;
        let is_coupled = node.operator.input(GATES[0][0]).is_none();
        for (positions, scales) in GATES.iter().zip(&mut gate_scales).skip(is_coupled.into()) {
            let values = [
                Some(constant(node, positions[0], types.weights, &[cells, inputs])?),
                Some(constant(node, positions[1], types.weights, &[cells, outputs])?),
                optional(node, positions[2], types.peephole, &[cells])?,
                Some(constant(node, positions[3], types.bias, &[cells])?),
                optional(node, positions[4], types.cell, &[cells])?,
            ];
            *scales = [weight_scale(values[0])?, weight_scale(values[1])?, weight_scale(values[2])?];
            for (value, &position) in values.iter().zip(positions).filter(|(value, _)| value.is_some()) {
                reads[position] = operand_of(*value);
            }
        }
        let projection = optional(node, PROJECTION, types.weights, &[outputs, cells])?;
        ensure(
            projection.is_some() || outputs == cells,
            Problem::Invalid("an LSTM without a projection has an output for each cell"),
        )?;
        reads[PROJECTION] = operand_of(projection);
        reads[PROJECTION_BIAS] = operand_of(optional(node, PROJECTION_BIAS, types.bias, &[outputs])?);

        let hidden = state(node, HIDDEN_STATE, input.element, u64::from(batches) * u64::from(outputs))?;
        let cell = state(node, CELL_STATE, types.cell, u64::from(batches) * u64::from(cells))?;
        let output = node.output_like(0, &input, Shape::new([first, second, outputs])?)?;
        let depth =
            (4 - u64::from(is_coupled)) * u64::from(inputs + outputs) + projection.map_or(0, |_| outputs.into());
        node.macs = (u64::from(batches * steps) * u64::from(cells)).saturating_mul(depth);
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
pub(in crate::ops) const FLOAT: Implementation = implementation!(lower_float; "lstm" => run_float);

fn clip(limit: f32) -> Result<Bounds> {
    ensure(limit >= 0.0, Problem::Invalid("an LSTM's clipping limit is negative or not a number"))?;
    Ok(if limit > 0.0 { Bounds { min: -limit, max: limit } } else { Bounds::NONE })
}

fn lower_float(node: &mut Node) -> Result<()> {
    let weights = node.input(GATES[3][0])?.element;
    ensure(matches!(weights, Float32 | Int8), node.input(GATES[3][0])?.wrong_type("float32 or int8"))?;
    let layer = Layer::lower(node, Types { weights, peephole: weights, bias: Float32, cell: Float32 })?;
    let settings = float_lstm::Lstm {
        shape: layer.shape,
        activation: layer_activation(layer.options.activation)?,
        cell_bounds: clip(layer.options.cell_clip)?,
        projection_bounds: clip(layer.options.projection_clip)?,
        asymmetric: layer.options.asymmetric_inputs.into(),
    };
    let [floats, bytes] = settings.scratch_lengths();
    let writes = [
        layer.hidden.operand,
        layer.cell.operand,
        layer.output.operand,
        node.scratch(4 * floats)?,
        node.scratch(bytes)?,
    ];
    let parameters = [bytes_of(&settings), bytes_of(&layer.gate_scales), bytes_of(&layer.projection_scale)];
    node.emit(REFERENCE, &parameters, &layer.reads, &writes)
}

fn run_float(mut call: Call) -> Outcome {
    let settings = call.parameter::<float_lstm::Lstm>();
    let (gate_scales, projection_scale) = (call.parameter::<[[f32; 3]; 4]>(), *call.parameter());
    let mut stop = call.stop();
    let (reads, [hidden, cell, output, sums, quantized]) = call.open();
    let gates = core::array::from_fn(|gate| {
        let [input_weights, hidden_weights, peephole] =
            [0, 1, 2].map(|part| weights(&reads, GATES[gate][part], gate_scales[gate][part]));
        float_lstm::Gate {
            input_weights,
            hidden_weights,
            peephole,
            bias: reads.get(GATES[gate][3]),
            norm: reads.get(GATES[gate][4]),
        }
    });
    let constants = float_lstm::Constants {
        gates,
        projection: weights(&reads, PROJECTION, projection_scale),
        projection_bias: reads.get(PROJECTION_BIAS),
    };
    settings.run_until(
        &constants,
        reads.get(0),
        (typed(hidden), typed(cell)),
        typed(output),
        (typed(sums), typed(quantized)),
        &mut stop,
    );
    DONE
}

pub(in crate::ops) const INT8: Implementation = implementation!(lower_int8; "lstm" => run_int8);

/// Unlike other operators, the LSTM works out its factors in float32.
fn multiplier(real: f32) -> Result<Multiplier> {
    Multiplier::new(real.into()).ok_or(SCALES_TOO_FAR_APART)
}

fn lower_int8(node: &mut Node) -> Result<()> {
    let has = |position| node.operator.input(position).is_some();
    ensure(!has(PROJECTION), Problem::Unsupported("an int8 LSTM with a projection"))?;
    ensure(!GATES.iter().any(|gate| has(gate[4])), Problem::Unsupported("an int8 LSTM with layer normalization"))?;
    let Layer { shape, options, input, hidden, cell, output, reads, gate_scales, .. } =
        Layer::lower(node, Types { weights: Int8, peephole: Int16, bias: Int32, cell: Int16 })?;
    ensure(options.activation == TANH, Problem::Option { name: "LSTM activation", value: options.activation.into() })?;
    let (sources, cell_scale) = ([input.affine()?, hidden.affine()?], cell.affine()?.scale);
    let exponent = power_of_two(cell_scale).filter(|exponent| (-15..=-9).contains(exponent));
    let exponent = exponent.ok_or(cell.fault("must have a power of two from 2^-15 to 2^-9 as its scale"))?;

    let mut gate_multipliers = [[Multiplier::zeroed(); 3]; 4];
    let source_scales = [sources[0].scale, sources[1].scale, libm::ldexpf(1.0, exponent)];
    for (multipliers, scales) in gate_multipliers.iter_mut().zip(gate_scales) {
        for part in 0..3 {
            multipliers[part] = multiplier(scales[part] * source_scales[part] * 4096.0)?;
        }
    }
    let index = node.operator.intermediates.get(4).ok_or(Problem::Missing { side: "intermediate", position: 4 })?;
    let new_hidden =
        Value { tensor: index, quantization: node.subgraph.tensor(index)?.quantization, ..hidden }.affine()?;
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
    node.emit(REFERENCE, &[bytes_of(&layer)], &reads[..PROJECTION], &[hidden.operand, cell.operand, output.operand])
}

fn run_int8(mut call: Call) -> Outcome {
    let layer = call.parameter();
    let mut stop = call.stop();
    let (reads, [hidden, cell, output]) = call.open();
    let gates = GATES.map(|[input_weights, hidden_weights, peephole, bias, _]| lstm::Gate {
        input_weights: reads.get(input_weights),
        hidden_weights: reads.get(hidden_weights),
        peephole: reads.get(peephole),
        bias: reads.get(bias),
    });
    lstm::lstm_until(layer, &gates, reads.get(0), (typed(hidden), typed(cell)), typed(output), &mut stop);
    DONE
}
