//! MEAN, SUM and ARG_MAX.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::bytes::load;
use super::requantize::{Decoding, GENERAL, Multipliers};
use super::shuffle::first_largest;
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::reduce::ScaledSum;
use crate::{Cpu, Input};

/// The input elements that make another thread [worthwhile](Workers::split).
const VALUES_PER_THREAD: usize = 24 << 10;

/// Combines `values` in any order, a vector at a time. `start` must leave a value as it is.
#[inline(always)]
fn fold_row<T: Copy>(values: Input<T>, start: T, combine: impl Fn(T, T) -> T) -> T {
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for block in blocks {
        for lane in 0..LANES {
            lanes[lane] = combine(lanes[lane], block[lane].get());
        }
    }
    if let Some(last) = values.last_chunk::<LANES>().filter(|_| !rest.is_empty()) {
        // The last block steps back to be whole, and leaves out the lanes that it shares with the one before.
        for lane in 0..LANES {
            let is_new = lane as u32 >= (LANES - rest.len()) as u32;
            lanes[lane] = combine(lanes[lane], if is_new { last[lane].get() } else { start });
        }
    } else if blocks.is_empty() {
        return rest.iter().fold(start, |state, value| combine(state, value.get()));
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

/// The sum of `values`, added in any order.
#[inline(always)]
fn sum_row(values: Input<f32>) -> f32 {
    fold_row(values, 0.0, inlined!(|a, b| a + b))
}

/// The sums of the columns of `bytes`, whose rows have fewer than half a vector. Many rows at a time fill whole vectors.
#[inline(always)]
fn sum_short_rows(bytes: &[u8], row_length: usize, decoding: Decoding) -> [i32; LANES] {
    const ROWS: usize = 4 * LANES;
    let mut totals = [0i32; ROWS * LANES / 2];
    let totals = &mut totals[..ROWS * row_length];
    for rows in bytes.chunks(totals.len()) {
        for (total, &byte) in totals.iter_mut().zip(rows) {
            *total = total.wrapping_add(decoding.apply(byte).into());
        }
    }
    let mut sums = [0i32; LANES];
    for totals in totals.chunks_exact(row_length) {
        sums.iter_mut().zip(totals).for_each(|(sum, &total)| *sum = sum.wrapping_add(total));
    }
    sums
}

/// The float32 sums over the middle axis of `[outer, length, inner]`, each divided by `divisor`.
pub fn float_sum(workers: Workers, [length, inner]: [usize; 2], divisor: f32, input: Input<f32>, output: &mut [f32]) {
    workers.split(output, inner, VALUES_PER_THREAD / length, &|start, output| {
        dispatch!(workers.cpu, |simd| {
            for (outer, results) in (start / inner..).zip(output.chunks_exact_mut(inner)) {
                let values = &input[outer * length * inner..];
                if let [result] = results {
                    *result = sum_row(&values[..length]) / divisor;
                    continue;
                }
                // Both ways add in the reference's order, and so give its bits.
                if inner <= LANES {
                    let mut sums = simd.splat_float(0.0);
                    for row in 0..length {
                        let lanes = load::<{ 4 * LANES }>(cast_slice(&values[row * inner..]));
                        sums = simd.add_floats(sums, simd.floats(cast(lanes)));
                    }
                    simd.store_floats(sums, cast_slice_mut(results));
                } else {
                    results.fill(0.0);
                    for row in values[..length * inner].chunks_exact(inner) {
                        for (result, value) in results.iter_mut().zip(row) {
                            *result += value.get();
                        }
                    }
                }
                for result in results {
                    *result /= divisor;
                }
            }
        })
    });
}

/// 8-bit MEAN or SUM over the middle axis of `[outer, length, inner]`.
pub fn scaled_sum(
    cpu: Cpu,
    [length, inner]: [usize; 2],
    bytes: ByteType,
    scales: &ScaledSum,
    input: &[u8],
    output: &mut [u8],
) {
    dispatch!(cpu, |simd| {
        let decoding = bytes.around(scales.zero_point);
        let rescale = simd.prepare::<GENERAL>(&Multipliers::splat(scales.multiplier, 0));
        for (outer, results) in output.chunks_exact_mut(inner).enumerate() {
            if inner < LANES / 2 && length >= 4 * LANES {
                let sums = sum_short_rows(&input[outer * length * inner..][..length * inner], inner, decoding);
                simd.store([simd.rescale::<GENERAL>(simd.ints(sums), &rescale)], scales.output.into(), results);
                continue;
            }
            for (vector, results) in results.chunks_mut(LANES).enumerate() {
                let mut sums = simd.splat(0);
                for row in outer * length..(outer + 1) * length {
                    let values = load(&input[row * inner + vector * LANES..]);
                    sums = simd.add(sums, simd.decode(values, decoding));
                }
                simd.store([simd.rescale::<GENERAL>(sums, &rescale)], scales.output.into(), results);
            }
        }
    });
}

/// The row lengths that [`arg_max`] takes.
pub const ARG_MAX_LENGTHS: core::ops::RangeInclusive<usize> = LANES..=1 << 22;

/// ARG_MAX over the last axis. Among equals, the first wins.
pub fn arg_max<I: From<i32> + Send>(workers: Workers, length: usize, bytes: ByteType, input: &[u8], output: &mut [I]) {
    workers.split(output, 1, VALUES_PER_THREAD / length, &|start, output| {
        for (values, result) in input[start * length..].chunks_exact(length).zip(output) {
            *result = (first_largest(values, bytes.unsigned().flip) as i32).into();
        }
    });
}
