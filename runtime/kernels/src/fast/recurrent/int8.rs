//! The plain LSTM with int8 values, a vector of cells at a time. Each function here is the reference's of the same name,
//! with its branches turned into arithmetic.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use crate::fast::bytes::{load, store_part};
use crate::fast::dense::{self, ByteRows};
use crate::fast::requantize::{GENERAL, Multipliers};
use crate::fast::simd::{LANES, Simd};
use crate::fast::{ByteType, Workers};
use crate::reference::recurrent::lstm::{self, Gate, Lstm};
use crate::reference::transcendental::{EXP_MINUS_EIGHTH, EXP_POWERS, Fixed, NEWTON_START, THIRD};
use crate::{Cpu, Input};

type Short = Fixed<15>;
type Lanes = [i32; LANES];

/// The longest input and hidden state, which are widened on the stack. Larger layers take the reference kernel.
const MAX_DEPTH: usize = 2048;

/// Does what [`lstm::lstm`] does. It gives up once the threads' [`Stop`](crate::Stop) is due.
pub fn int8_lstm(
    workers: Workers,
    (layer, gates): (&Lstm, &[Gate; 4]),
    input: Input<i8>,
    state: (&mut [i8], &mut [i16]),
    output: &mut [i8],
) {
    let cpu = workers.cpu;
    let stop = &mut workers.threads.stop();
    if layer.shape.inputs.max(layer.shape.outputs) as usize > MAX_DEPTH {
        return lstm::lstm_until(layer, gates, input, state, output, stop);
    }
    let is_coupled = gates[0].input_weights.is_empty();
    let mut rows = [[0; MAX_DEPTH]; 2];
    layer.shape.run(input, state, output, stop, |values, hidden, cells, results| {
        let sources: [&[u8]; 2] = [cast_slice(values), cast_slice(hidden)];
        for ((row, source), zero_point) in rows.iter_mut().zip(sources).zip(layer.zero_points) {
            dense::widen(cpu, (ByteType::of::<i8>(), zero_point), source, row);
        }
        let depths = sources.map(<[u8]>::len);
        for (number, (cells, results)) in cells.chunks_mut(LANES).zip(results.chunks_mut(LANES)).enumerate() {
            let block = Block { cpu, layer, gates, rows: &rows, depths, first: number * LANES, count: cells.len() };
            let shorts: [i16; LANES] = cast(load::<{ 2 * LANES }>(cast_slice(cells)));
            let old = shorts.map(i32::from);
            let keep = activate(cpu, block.gate_sum(1, &old), None);
            let admit = match is_coupled {
                true => keep.map(|keep| Short::ONE - keep),
                false => activate(cpu, block.gate_sum(0, &old), None),
            };
            let candidate = activate(cpu, block.gate_sum(2, &old), Some(3));
            let new: [i16; LANES] =
                each!(|lane| layer.mix_cell(shorts[lane], keep[lane], admit[lane], candidate[lane]));
            store_part::<{ 2 * LANES }>(cast(new), cast_slice_mut(cells));

            let new = new.map(i32::from);
            let shown = activate(cpu, block.gate_sum(3, &new), None);
            let state = activate(cpu, new, Some(layer.cell_bits));
            dispatch!(cpu, |simd| {
                let rescale = simd.prepare::<GENERAL>(&Multipliers::splat(layer.hidden_multiplier, 0));
                let revealed = simd.rescale::<GENERAL>(simd.mul(simd.ints(shown), simd.ints(state)), &rescale);
                simd.store([revealed], layer.hidden.into(), cast_slice_mut(results));
            });
        }
    });
}

/// Up to a vector of neighbouring cells, in one step.
struct Block<'a> {
    cpu: Cpu,
    layer: &'a Lstm,
    gates: &'a [Gate<'a>; 4],
    /// The input and the hidden state, less their zero points, and the length of each.
    rows: &'a [[i16; MAX_DEPTH]; 2],
    depths: [usize; 2],
    first: usize,
    count: usize,
}

impl Block<'_> {
    #[inline(never)]
    fn gate_sum(&self, number: usize, cells: &Lanes) -> Lanes {
        let gate = &self.gates[number];
        let mut terms = [[0; LANES]; 3];
        for (side, weights) in [gate.input_weights, gate.hidden_weights].into_iter().enumerate() {
            let depth = self.depths[side];
            let weights = cast_slice(&weights[self.first * depth..]);
            let weights = ByteRows { weights, depth, bytes: ByteType::of::<i8>(), zero_point: 0 };
            let mut totals = [0; LANES];
            let wanted = &mut totals[..self.count.next_multiple_of(dense::CHANNELS)];
            dense::sum_rows(self.cpu, &self.rows[side][..dense::padded_depth(depth)], &weights, wanted);
            terms[side] = totals.map(|total| total as i32);
        }
        for (term, bias) in terms[0].iter_mut().zip(&gate.bias[self.first..]) {
            *term = term.wrapping_add(bias.get());
        }
        for (lane, weight) in gate.peephole.iter().skip(self.first).take(LANES).enumerate() {
            terms[2][lane] = i32::from(weight.get()) * cells[lane];
        }
        dispatch!(self.cpu, |simd| {
            let mut sum = simd.splat(0);
            for (term, multiplier) in terms.into_iter().zip(self.layer.gate_multipliers[number]) {
                let rescale = simd.prepare::<GENERAL>(&Multipliers::splat(multiplier, 0));
                let term = simd.rescale::<GENERAL>(simd.ints(term), &rescale);
                // A term beyond 17 bits saturates any sum, and within them the addition cannot wrap.
                let term = simd.min(simd.max(term, simd.splat(-1 << 16)), simd.splat(1 << 16));
                sum = Math(simd).saturate(simd.add(sum, term));
            }
            simd.lanes(sum)
        })
    }
}

/// The sigmoid of values with 3 integer bits, or else the tanh of values with `tanh_bits`.
#[inline(never)]
fn activate(cpu: Cpu, values: Lanes, tanh_bits: Option<u32>) -> Lanes {
    dispatch!(cpu, |simd| {
        let math = Math(simd);
        let values = simd.ints(values);
        let signs = simd.min(simd.max(values, simd.splat(-1)), simd.splat(1));
        let negative = simd.min(values, math.times(values, -1));
        let twice = math.two_over_one_plus(math.exp_of_negative(negative, tanh_bits.map_or(3, |bits| bits + 1)));
        simd.lanes(if tanh_bits.is_some() {
            simd.mul(signs, math.saturate(math.times(math.plus(twice, -1 << 13), 4)))
        } else {
            // The sign picks `positive`, one half, or one less `positive`.
            let above_half = math.plus(math.saturate(simd.add(twice, twice)), -1 << 14);
            simd.add(math.plus(simd.mul(signs, above_half), 1 << 14), simd.min(signs, simd.splat(0)))
        })
    })
}

/// Arithmetic with 15 fraction bits, in lanes of 32.
#[derive(Clone, Copy)]
struct Math<S>(S);

impl<S: Simd> Math<S> {
    #[inline(always)]
    fn plus(self, values: S::Ints, constant: i32) -> S::Ints {
        self.0.add(values, self.0.splat(constant))
    }

    #[inline(always)]
    fn times(self, values: S::Ints, constant: i32) -> S::Ints {
        self.0.mul(values, self.0.splat(constant))
    }

    #[inline(always)]
    fn saturate(self, values: S::Ints) -> S::Ints {
        self.0.min(self.0.max(values, self.0.splat(-1 << 15)), self.0.splat(Short::ONE))
    }

    /// No two factors here are both -1, so no product saturates.
    #[inline(always)]
    fn product(self, a: S::Ints, b: S::Ints) -> S::Ints {
        self.0.shift_right(self.plus(self.0.mul(a, b), 1 << 14), 15)
    }

    #[inline(always)]
    fn constant(self, with_31_bits: i32) -> S::Ints {
        self.0.splat(Short::constant(with_31_bits))
    }

    /// Both shifts here are of values that are not negative.
    #[inline(always)]
    fn round_shift(self, values: S::Ints, shift: u32) -> S::Ints {
        self.0.shift_right(self.plus(values, 1 << (shift - 1)), shift)
    }

    #[inline(always)]
    fn exp_of_negative(self, values: S::Ints, integer_bits: u32) -> S::Ints {
        let simd = self.0;
        let quarter_bit = 13 - integer_bits;
        let last_quarter = self.plus(simd.and(values, simd.splat((1 << quarter_bit) - 1)), -1 << quarter_bit);
        let x = self.plus(self.times(last_quarter, 1 << integer_bits), 1 << 12);
        let square = self.product(x, x);
        let higher = simd.add(self.round_shift(self.product(square, square), 2), self.product(square, x));
        let series = simd.add(x, self.round_shift(simd.add(self.product(higher, self.constant(THIRD)), square), 1));
        let centre = self.constant(EXP_MINUS_EIGHTH);
        let mut result = self.saturate(simd.add(centre, self.product(centre, series)));
        let mut quarters = simd.shift_right(simd.add(last_quarter, self.times(values, -1)), quarter_bit);
        for &power in EXP_POWERS.iter().take(integer_bits as usize + 2) {
            // Where the bit is clear, the factor is exactly one.
            let below_one = self.times(simd.and(quarters, simd.splat(1)), Short::constant(power) - (1 << 15));
            result = self.product(result, self.plus(below_one, 1 << 15));
            quarters = simd.shift_right(quarters, 1);
        }
        if integer_bits > 5 {
            let is_far = simd.shift_right(self.plus(values, 128 << quarter_bit), 31);
            result = simd.mul(result, self.plus(is_far, 1));
        }
        // Zero is left to the caller, whose sign is then zero too.
        result
    }

    #[inline(always)]
    fn two_over_one_plus(self, values: S::Ints) -> S::Ints {
        let simd = self.0;
        let half = simd.shift_right(self.plus(values, 1 << 15), 1);
        let mut estimate = simd.add(self.constant(NEWTON_START[0]), self.product(half, self.constant(NEWTON_START[1])));
        for _ in 0..3 {
            let error = self.plus(self.times(self.product(half, estimate), -1), 1 << 13);
            estimate = simd.add(estimate, self.saturate(self.times(self.product(estimate, error), 4)));
        }
        estimate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_activations_match_on_every_value() {
        for cpu in Cpu::available() {
            for first in (-1 << 15..1 << 15).step_by(LANES) {
                let values: Lanes = each!(|lane| first + lane as i32);
                assert_eq!(activate(cpu, values, None), values.map(lstm::sigmoid), "{first}");
                for bits in 0..=6 {
                    assert_eq!(
                        activate(cpu, values, Some(bits)),
                        values.map(|value| lstm::tanh(value, bits)),
                        "{first}"
                    );
                }
            }
        }
    }
}
