//! MEAN, SUM and ARG_MAX.

use super::bytes::load;
use super::requantize::{GENERAL, Multipliers};
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::reduce::ScaledSum;
use crate::{Cpu, Input};

/// The input elements that make another thread [worthwhile](Workers::split).
const VALUES_PER_THREAD: usize = 24 << 10;
/// The longest row that [`add_rows`] treats as short.
const MAX_SHORT_ROW: usize = LANES;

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

/// Adds each row of `values` to `sums`. Short rows are first added up many at a time, which fills whole vectors.
#[inline(always)]
fn add_rows<T: Copy, U: Copy + Default>(
    mut values: Input<T>,
    sums: &mut [U],
    add: impl Fn(U, T) -> U,
    join: impl Fn(U, U) -> U,
) {
    let add_row = inlined!(|sums: &mut [U], row: Input<T>| {
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum = add(*sum, value.get());
        }
    });
    // A multiple of both the row and four vectors.
    let long_row = sums.len() * ((4 * LANES) >> sums.len().trailing_zeros().min(6));
    if sums.len() <= MAX_SHORT_ROW && values.len() >= 4 * long_row {
        let mut totals = [U::default(); 4 * LANES * MAX_SHORT_ROW];
        let rows = values.chunks_exact(long_row);
        values = rows.remainder();
        for row in rows {
            add_row(&mut totals[..long_row], row);
        }
        for totals in totals[..long_row].chunks_exact(sums.len()) {
            sums.iter_mut().zip(totals).for_each(|(sum, &total)| *sum = join(*sum, total));
        }
    }
    for row in values.chunks_exact(sums.len()) {
        add_row(sums, row);
    }
}

/// The float32 sums over the middle axis of `[outer, length, inner]`, each divided by `divisor`.
pub fn float_sum(workers: Workers, [length, inner]: [usize; 2], divisor: f32, input: Input<f32>, output: &mut [f32]) {
    workers.split(output, inner, VALUES_PER_THREAD / length, &|start, output| {
        vectorized!(workers.cpu, {
            let planes = input[start * length..].chunks_exact(length * inner);
            for (values, results) in planes.zip(output.chunks_exact_mut(inner)) {
                if let [result] = results {
                    *result = sum_row(values) / divisor;
                    continue;
                }
                results.fill(0.0);
                add_rows(values, results, inlined!(|sum: f32, value: f32| sum + value), inlined!(|a, b| a + b));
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
            if inner < LANES / 2 {
                let mut sums = [0; LANES];
                let add = inlined!(|sum: i32, byte| sum.wrapping_add(decoding.apply(byte).into()));
                add_rows(
                    crate::input(&input[outer * length * inner..][..length * inner]),
                    &mut sums[..inner],
                    add,
                    i32::wrapping_add,
                );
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
pub const ARG_MAX_LENGTHS: core::ops::RangeInclusive<usize> = LANES..=INDEX_LIMIT as usize;
/// An index shares an `i32` with a value, which takes nine bits with its sign.
const INDEX_LIMIT: i32 = 1 << 22;

/// ARG_MAX over the last axis. Among equals, the first wins.
pub fn arg_max<I: From<i32> + Send>(workers: Workers, length: usize, bytes: ByteType, input: &[u8], output: &mut [I]) {
    workers.split(output, 1, VALUES_PER_THREAD / length, &|start, output| {
        dispatch!(workers.cpu, |simd| {
            let countdown = simd.ints(each!(|lane| INDEX_LIMIT - 1 - lane as i32));
            for (values, result) in input[start * length..].chunks_exact(length).zip(output.iter_mut()) {
                // A key is the value above its index counted down, so the largest key gives both.
                let mut best = simd.splat(i32::MIN);
                for vector in 0..length.div_ceil(LANES) {
                    let first = (vector * LANES).min(length - LANES);
                    let values = simd.decode(load(&values[first..]), bytes.around(0));
                    let indices = simd.add(countdown, simd.splat(-(first as i32)));
                    best = simd.max(best, simd.add(simd.mul(values, simd.splat(INDEX_LIMIT)), indices));
                }
                let key = simd.lanes(best).iter().fold(i32::MIN, |best, &key| best.max(key));
                *result = (!key & (INDEX_LIMIT - 1)).into();
            }
        })
    });
}
