//! FULLY_CONNECTED. Most have one input row, so each weight is read once, and packing would gain nothing.

use super::ByteType;
use super::bytes::{load, widen};
use super::simd::{BLOCK, LANES, Simd};
use crate::reference::arithmetic::{Arithmetic, Float, Integer};
use crate::{Cpu, Input, Quantized, Unaligned};

/// The output channels that share each load of the input.
const CHANNELS: usize = 4;

/// The number of 16-bit values that [`bytes`] needs as scratch.
pub fn scratch_length(depth: usize) -> usize {
    depth.next_multiple_of(BLOCK)
}

/// The weights from each of the channels that follow `first` to the end; the last channel stands in for missing ones.
#[inline(always)]
fn rows_from<T>(weights: &[T], depth: usize, first: usize) -> [&[T]; CHANNELS] {
    core::array::from_fn(|offset| &weights[((first + offset) * depth).min(weights.len() - depth)..])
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
            widen(simd, input_decoding, values, &mut scratch[..depth]);
            for (first, results) in (0..).step_by(CHANNELS).zip(results.chunks_mut(CHANNELS)) {
                let rows = rows_from(weights, depth, first);
                let mut sums = [simd.splat(0); CHANNELS];
                for (index, values) in scratch.as_chunks().0.iter().enumerate() {
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = simd.dot_step(*sum, *values, simd.widen(load(&row[index * BLOCK..]), decoding));
                    }
                }
                for (offset, (result, sum)) in results.iter_mut().zip(sums).enumerate() {
                    *result = arithmetic.finish(simd.lanes(sum).into_iter().fold(0, i32::wrapping_add), first + offset);
                }
            }
        }
    });
}

/// On float32. It adds in another order than the reference kernel, so the last bits can differ.
pub fn float(cpu: Cpu, depth: usize, arithmetic: &Float, input: Input<f32>, weights: Input<f32>, output: &mut [f32]) {
    dispatch!(cpu, |simd| {
        for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(weights.len() / depth)) {
            let (blocks, rest) = values.as_chunks::<LANES>();
            for (first, results) in (0..).step_by(CHANNELS).zip(results.chunks_mut(CHANNELS)) {
                let rows = rows_from(weights, depth, first).map(|row| row[..depth].as_chunks::<LANES>());
                let mut sums = [simd.floats([0.0; LANES]); CHANNELS];
                for (index, values) in blocks.iter().enumerate() {
                    let values = simd.floats(bytemuck::cast(*values));
                    for (sum, (row, _)) in sums.iter_mut().zip(rows) {
                        *sum = simd.add_floats(*sum, simd.mul_floats(values, simd.floats(bytemuck::cast(row[index]))));
                    }
                }
                for (offset, (result, sum)) in results.iter_mut().zip(sums).enumerate() {
                    let products =
                        rest.iter().zip(rows[offset].1).map(|(&value, &weight)| Unaligned::get(value) * weight.get());
                    *result =
                        arithmetic.finish(simd.float_lanes(sum).into_iter().chain(products).sum(), first + offset);
                }
            }
        }
    });
}
