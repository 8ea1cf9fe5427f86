//! UNIDIRECTIONAL_SEQUENCE_LSTM with int8 values and an int16 cell.

use bytemuck::{Pod, Zeroable};

use super::transcendental::Fixed;
use crate::fixed_point::round_shift;
use crate::{Input, Multiplier, OutputRange, Quantized};

type Short = Fixed<15>;

/// The shape and the scales of a layer. Gates come in the order input, forget, cell, output.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lstm {
    /// The number of sequences.
    pub batches: u32,
    /// The length of each.
    pub steps: u32,
    /// The values in one step's input.
    pub inputs: u32,
    /// The values in one step's output.
    pub cells: u32,
    /// 1 if the step is the outermost axis, 0 if the batch is.
    pub time_major: u32,
    /// For each gate, from the input's sum and the hidden state's sum to 12 fraction bits.
    pub gate_multipliers: [[Multiplier; 2]; 4],
    /// The zero points of the input and of the hidden state.
    pub zero_points: [i32; 2],
    /// The integer bits of the cell state, 0 to 6.
    pub cell_bits: u32,
    /// The largest magnitude of the cell state, or 32,768 for no clipping.
    pub cell_limit: i32,
    /// From 30 fraction bits to the hidden state's scale.
    pub hidden_multiplier: Multiplier,
    /// The range of the new hidden state.
    pub hidden: OutputRange,
}

/// The constants of one gate.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// A row for each cell, to multiply the input.
    pub input_weights: Input<'a, i8>,
    /// A row for each cell, to multiply the hidden state.
    pub hidden_weights: Input<'a, i8>,
    /// A value for each cell.
    pub bias: Input<'a, i32>,
}

fn sigmoid(value: i32) -> i32 {
    let positive = Short::one_over_one_plus(Short::exp_of_negative(-value.abs(), 3));
    match value {
        0 => 1 << 14,
        1.. => positive,
        _ => Short::ONE - positive,
    }
}

fn tanh(value: i32, integer_bits: u32) -> i32 {
    let twice = Short::two_over_one_plus(Short::exp_of_negative(-value.abs(), integer_bits + 1));
    value.signum() * Short::saturate(4 * i64::from(twice - (1 << 13)))
}

fn dot(values: Input<i8>, zero_point: i32, weights: Input<i8>, row: usize) -> i32 {
    let products = values.iter().zip(&weights[row * values.len()..]);
    products.fold(0, |sum, (value, weight)| {
        sum.wrapping_add((i32::from(value.get()) - zero_point) * i32::from(weight.get()))
    })
}

/// Runs the sequences in `input`, continuing from the state in `hidden` and `cell`.
pub fn lstm(layer: &Lstm, gates: &[Gate; 4], input: Input<i8>, hidden: &mut [i8], cell: &mut [i16], output: &mut [i8]) {
    let [batches, steps, inputs, cells] = [layer.batches, layer.steps, layer.inputs, layer.cells].map(|n| n as usize);
    for (batch, (hidden, cell)) in hidden.chunks_exact_mut(cells).zip(cell.chunks_exact_mut(cells)).enumerate() {
        for step in 0..steps {
            let row = if layer.time_major == 1 { step * batches + batch } else { batch * steps + step };
            let (values, results) = (&input[row * inputs..][..inputs], &mut output[row * cells..][..cells]);
            for (index, (result, cell)) in results.iter_mut().zip(cell.iter_mut()).enumerate() {
                let [admit, keep, candidate, reveal] = core::array::from_fn(|gate| {
                    let ([from_input, from_hidden], gate) = (layer.gate_multipliers[gate], &gates[gate]);
                    let sum = dot(values, layer.zero_points[0], gate.input_weights, index)
                        .wrapping_add(gate.bias[index].get());
                    let recurrent = dot(crate::input(hidden), layer.zero_points[1], gate.hidden_weights, index);
                    let partial = Short::saturate(from_input.apply(sum).into());
                    Short::saturate(i64::from(partial) + i64::from(from_hidden.apply(recurrent)))
                });
                let kept = round_shift(sigmoid(keep) * i32::from(*cell), 15);
                let admitted = round_shift(sigmoid(admit) * tanh(candidate, 3), 15 + layer.cell_bits);
                *cell = i16::saturate((kept + admitted).max(-layer.cell_limit).min(layer.cell_limit));
                let revealed = sigmoid(reveal) * tanh((*cell).into(), layer.cell_bits);
                *result = layer.hidden.store(layer.hidden_multiplier.apply(revealed));
            }
            hidden.copy_from_slice(results);
        }
    }
}
