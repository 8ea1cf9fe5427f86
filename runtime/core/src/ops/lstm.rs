//! UNIDIRECTIONAL_SEQUENCE_LSTM.

use bytemuck::Zeroable;
use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::lstm::{self, Gate, Lstm};

use super::binary::power_of_two;
use super::prelude::*;

pub(super) const INT8: Implementation = implementation!(lower; "lstm" => run);

/// Positions among the operator's inputs. Each list has the four gates in turn.
const INPUT_WEIGHTS: usize = 1;
const HIDDEN_WEIGHTS: usize = 5;
const BIASES: usize = 12;
const HIDDEN_STATE: usize = 18;
const CELL_STATE: usize = 19;
const TANH: u8 = 4;

fn check_variant(node: &Node, activation: u8) -> Result<()> {
    let has_any =
        |positions: core::ops::RangeInclusive<usize>| positions.into_iter().any(|at| node.operator.input(at).is_some());
    ensure(has_any(1..=1), Problem::Unsupported("an LSTM with coupled input and forget gates"))?;
    ensure(!has_any(9..=11), Problem::Unsupported("an LSTM with peepholes"))?;
    ensure(!has_any(16..=17), Problem::Unsupported("an LSTM with a projection"))?;
    ensure(!has_any(20..=23), Problem::Unsupported("an LSTM with layer normalization"))?;
    ensure(activation == TANH, Problem::Option { name: "LSTM activation", value: activation.into() })
}

fn state<'a>(node: &mut Node<'_, '_, 'a>, position: usize, element: TensorType, count: u64) -> Result<Value<'a>> {
    let state = node.input(position)?.of_type(element)?;
    ensure(state.is_state, state.fault("must be a variable"))?;
    ensure(u64::from(state.shape.count()) == count, state.wrong_shape("one value for each cell of each sequence"))?;
    Ok(state)
}

/// Unlike other operators, the LSTM works out its factors in float32.
fn multiplier(real: f32) -> Result<Multiplier> {
    Multiplier::new(real.into()).ok_or(SCALES_TOO_FAR_APART)
}

fn lower(node: &mut Node) -> Result<()> {
    let options: options::UnidirectionalSequenceLstm = node.operator.options()?;
    check_variant(node, options.activation)?;
    let input = node.input(0)?;
    let [first, second, inputs] = input.dimensions()?;
    let (batches, steps) = if options.time_major { (second, first) } else { (first, second) };
    let [cells, _] = node.input(INPUT_WEIGHTS)?.dimensions()?;
    let hidden = state(node, HIDDEN_STATE, TensorType::Int8, u64::from(batches) * u64::from(cells))?;
    let cell = state(node, CELL_STATE, TensorType::Int16, u64::from(batches) * u64::from(cells))?;
    let (sources, cell_scale) = ([input.affine()?, hidden.affine()?], cell.affine()?.scale);

    let mut reads = [input.operand; 13];
    let mut gate_multipliers = [[Multiplier::zeroed(); 2]; 4];
    for gate in 0..4 {
        for (side, (position, depth)) in [(INPUT_WEIGHTS, inputs), (HIDDEN_WEIGHTS, cells)].into_iter().enumerate() {
            let weights = node.input(position + gate)?.of_type(TensorType::Int8)?;
            ensure(
                *weights.shape == [cells, depth],
                weights.wrong_shape("a row for each cell, as long as what it multiplies"),
            )?;
            gate_multipliers[gate][side] = multiplier(weights.affine()?.scale * sources[side].scale * 4096.0)?;
            reads[1 + 3 * gate + side] = weights.operand;
        }
        let bias = node.input(BIASES + gate)?.of_type(TensorType::Int32)?;
        ensure(bias.shape.count() == cells, bias.wrong_shape("one value for each cell"))?;
        reads[3 + 3 * gate] = bias.operand;
    }

    let index = node.operator.intermediates.get(4).ok_or(Problem::Missing { side: "intermediate", position: 4 })?;
    let new_hidden =
        Value { tensor: index, quantization: node.subgraph.tensor(index)?.quantization, ..hidden }.affine()?;
    let exponent = power_of_two(cell_scale).filter(|exponent| (-15..=-9).contains(exponent));
    let layer = Lstm {
        batches,
        steps,
        inputs,
        cells,
        time_major: options.time_major.into(),
        gate_multipliers,
        zero_points: sources.map(|source| source.zero_point),
        cell_bits: (15 + exponent.ok_or(cell.fault("must have a power of two from 2^-15 to 2^-9 as its scale"))?)
            as u32,
        cell_limit: Some((options.cell_clip / cell_scale).min(32767.0) as i32)
            .filter(|&limit| limit > 0)
            .unwrap_or(32768),
        hidden_multiplier: multiplier(1.0 / (1 << 30) as f32 / new_hidden.scale)?,
        hidden: OutputRange::full::<i8>(new_hidden.zero_point),
    };
    let output = node.output_like(0, &input, Shape::new([first, second, cells])?)?;
    node.macs = u64::from(output.shape.count()) * 4 * u64::from(inputs + cells);
    node.emit(REFERENCE, &[bytes_of(&layer)], &reads, &[hidden.operand, cell.operand, output.operand])
}

fn run(mut call: Call) -> Outcome {
    let layer = call.parameter();
    let (reads, [hidden, cell, output]) = call.open();
    let gates = [1, 4, 7, 10].map(|first| Gate {
        input_weights: reads.get(first),
        hidden_weights: reads.get(first + 1),
        bias: reads.get(first + 2),
    });
    lstm::lstm(layer, &gates, reads.get(0), typed(hidden), typed(cell), typed(output));
    DONE
}
