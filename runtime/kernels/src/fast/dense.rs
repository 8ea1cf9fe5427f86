//! FULLY_CONNECTED. Most have one input row, so each weight is read once, and packing would gain nothing.

use super::ByteType;
use super::band::BandValue;
use super::bytes::load;
use super::simd::{LANES, Simd, WIDE, each};
use crate::reference::arithmetic::{Arithmetic, Float, Integer};
use crate::{Cpu, Input, Quantized};

/// The output channels that share each load of the input.
const CHANNELS: usize = 4;

/// The number of 16-bit values that [`bytes`] needs as scratch.
pub fn scratch_length(depth: usize) -> usize {
    depth.next_multiple_of(WIDE)
}

/// The weights from each of the channels that follow `first` to the end; the last channel stands in for missing ones.
#[inline(always)]
fn rows_from<T>(weights: &[T], depth: usize, first: usize) -> [&[T]; CHANNELS] {
    each(|offset| &weights[((first + offset) * depth).min(weights.len() - depth)..])
}

/// On int8 or uint8.
pub fn bytes<T: Quantized>(
    cpu: Cpu,
    depth: usize,
    arithmetic: &Integer<T, T, i32, f64>,
    [input, weights]: [&[u8]; 2],
    output: &mut [T],
    scratch: &mut [i16],
) {
    let zero_points = arithmetic.zero_points;
    let [input_decoding, decoding] =
        [zero_points.input, zero_points.weights].map(|zero| ByteType::of::<T>().around(zero));
    // The last block of a row reaches into the next row, and meets these zeros.
    scratch[depth..].fill(0);
    dispatch!(cpu, |simd| {
        for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(weights.len() / depth)) {
            i16::convert(simd, input_decoding, values, &mut scratch[..depth]);
            for (first, results) in (0..).step_by(CHANNELS).zip(results.chunks_mut(CHANNELS)) {
                let rows = rows_from(weights, depth, first);
                let mut sums = [simd.splat(0); CHANNELS];
                for (index, values) in scratch.as_chunks().0.iter().enumerate() {
                    sums = each(
                        #[inline(always)]
                        |row| simd.dot_step(sums[row], *values, simd.widen(load(&rows[row][index * WIDE..]), decoding)),
                    );
                }
                let sums: [i32; CHANNELS] = each(
                    #[inline(always)]
                    |row| simd.lanes(sums[row]).iter().fold(0, |sum, &lane| lane.wrapping_add(sum)),
                );
                for (offset, (result, sum)) in results.iter_mut().zip(sums).enumerate() {
                    *result = arithmetic.finish(sum, first + offset);
                }
            }
        }
    });
}

/// The sum of the lanes, by halves, which the compiler turns into vector additions.
#[inline(always)]
fn total(mut lanes: [f32; LANES]) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}

/// On float32. It adds in another order than the reference kernel, so the last bits can differ.
pub fn float(cpu: Cpu, depth: usize, arithmetic: &Float, input: Input<f32>, weights: Input<f32>, output: &mut [f32]) {
    dispatch!(cpu, |simd| {
        for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(weights.len() / depth)) {
            let (blocks, rest) = values.as_chunks::<LANES>();
            for (first, results) in (0..).step_by(CHANNELS).zip(results.chunks_mut(CHANNELS)) {
                let rows = rows_from(weights, depth, first);
                let rows: [_; CHANNELS] = each(|row| rows[row][..depth].as_chunks::<LANES>());
                let mut sums = [simd.floats([0.0; LANES]); CHANNELS];
                for (index, values) in blocks.iter().enumerate() {
                    let values = simd.floats(bytemuck::cast(*values));
                    sums = each(
                        #[inline(always)]
                        |row| {
                            simd.add_floats(
                                sums[row],
                                simd.mul_floats(values, simd.floats(bytemuck::cast(rows[row].0[index]))),
                            )
                        },
                    );
                }
                let sums: [f32; CHANNELS] = each(
                    #[inline(always)]
                    |row| total(simd.float_lanes(sums[row])),
                );
                for (offset, (result, sum)) in results.iter_mut().zip(sums).enumerate() {
                    let sum = rest
                        .iter()
                        .zip(rows[offset].1)
                        .fold(sum, |sum, (value, weight)| sum + value.get() * weight.get());
                    *result = arithmetic.finish(sum, first + offset);
                }
            }
        }
    });
}
