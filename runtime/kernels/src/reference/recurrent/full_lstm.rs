//! The int8 LSTM with layer normalization or a projection. Unlike the plain one, it needs each gate for all cells at once.

use bytemuck::{Pod, Zeroable};

use super::lstm::{Gate, Lstm, dot};
use crate::reference::transcendental::inverse_square_root;
use crate::{Input, Multiplier, OutputRange, Quantized, Stop};

/// The scales of one gate's layer normalization.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Normalization {
    /// From the product with a coefficient to 12 fraction bits.
    pub multiplier: Multiplier,
    /// What stands in for a variance below 1.
    pub least_variance: i32,
}

/// The shape and the scales of a layer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FullLstm {
    /// What it has in common with the plain layer. The multipliers of a normalized gate lead to that gate's own scale.
    pub plain: Lstm,
    /// For each gate.
    pub normalizations: [Normalization; 4],
    /// From the projection's sums to the output's scale.
    pub projection_multiplier: Multiplier,
    /// The range of a projected output.
    pub projected: OutputRange,
}

/// The constants of a layer. Those that it lacks are empty.
#[derive(Clone, Copy)]
pub struct Constants<'a> {
    /// The input, forget, cell and output gates.
    pub gates: [Gate<'a>; 4],
    /// The coefficients of each gate's normalization.
    pub coefficients: [Input<'a, i16>; 4],
    /// A row for each output.
    pub projection: Input<'a, i8>,
    /// A value for each output.
    pub projection_bias: Input<'a, i32>,
}

impl Normalization {
    /// Brings `sums` to a mean of 0 and a variance of 1, with 10 fraction bits, and then scales and shifts them.
    fn apply(&self, coefficients: Input<i16>, bias: Input<i32>, sums: &mut [i16]) {
        let count = sums.len() as i64;
        let mean = sums.iter().map(|&sum| i64::from(sum)).sum::<i64>() * 1024 / count;
        let squares: i64 = sums.iter().map(|&sum| i64::from(sum).pow(2)).sum();
        let variance = ((squares * ((1 << 20) / count) - mean * mean) / (1 << 20)) as i32;
        let inverse_deviation = inverse_square_root(if variance < 1 { self.least_variance } else { variance });
        for ((sum, coefficient), bias) in sums.iter_mut().zip(coefficients).zip(bias) {
            let normal = inverse_deviation.apply(1024 * i32::from(*sum) - mean as i32);
            let fine = i64::from(normal) * i64::from(coefficient.get()) + i64::from(bias.get());
            let rounded = (fine + if fine > 0 { 512 } else { -512 }) / 1024;
            *sum = i16::saturate(self.multiplier.apply(rounded as i32));
        }
    }
}

impl FullLstm {
    /// The int16 values of scratch that [`run`](Self::run) needs.
    pub fn scratch_length(&self) -> u64 {
        4 * u64::from(self.plain.shape.cells)
    }

    /// Runs the sequences in `input`, continuing from the hidden and the cell `state`.
    pub fn run(
        &self,
        constants: &Constants,
        input: Input<i8>,
        state: (&mut [i8], &mut [i16]),
        output: &mut [i8],
        scratch: &mut [i16],
        stop: &mut Stop,
    ) {
        let Constants { gates, coefficients, projection, projection_bias } = constants;
        let layer = &self.plain;
        let cells = layer.shape.cells as usize;
        let is_coupled = gates[0].input_weights.is_empty();
        let (sums, revealed) = scratch.split_at_mut(3 * cells);
        let revealed = &mut bytemuck::cast_slice_mut::<_, i8>(revealed)[..cells];
        layer.shape.run(input, state, output, stop, |values, hidden, cell, results| {
            let sum_gate = |number: usize, cell: &[i16], sums: &mut [i16]| {
                let gate = &gates[number];
                let is_normalized = !coefficients[number].is_empty();
                for (index, sum) in sums.iter_mut().enumerate() {
                    let bias = if is_normalized { 0 } else { gate.bias[index].get() };
                    *sum =
                        layer.gate_sum(number, gate, index, [values, crate::input(hidden)], cell[index], bias) as i16;
                }
                if is_normalized {
                    self.normalizations[number].apply(coefficients[number], gate.bias, sums);
                }
            };
            for (number, sums) in sums.chunks_exact_mut(cells).enumerate().skip(is_coupled.into()) {
                sum_gate(number, cell, sums);
            }
            for (index, cell) in cell.iter_mut().enumerate() {
                let [admit, keep, candidate] = [0, 1, 2].map(|number| i32::from(sums[number * cells + index]));
                *cell = layer.next_cell(*cell, (!is_coupled).then_some(admit), keep, candidate);
            }
            sum_gate(3, cell, &mut sums[..cells]);
            for ((revealed, &sum), &cell) in revealed.iter_mut().zip(&*sums).zip(&*cell) {
                *revealed = layer.reveal(cell, sum.into());
            }
            if projection.is_empty() {
                return results.copy_from_slice(revealed);
            }
            for (index, (result, row)) in results.iter_mut().zip(projection.chunks_exact(cells)).enumerate() {
                let sum = dot(crate::input(revealed), layer.hidden.zero_point, row);
                let bias = projection_bias.get(index).map_or(0, |bias| bias.get());
                *result = self.projected.store(self.projection_multiplier.apply(sum.wrapping_add(bias)));
            }
        });
    }
}
