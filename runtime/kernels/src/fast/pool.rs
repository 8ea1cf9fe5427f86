//! 8-bit pools, MEAN and ARG_MAX.

use super::ByteType;
use super::bytes::load;
use super::simd::{LANES, Multipliers, Simd, each};
use crate::reference::pool::PoolShape;
use crate::reference::reduce::ScaledSum;
use crate::{Cpu, OutputRange};

/// The most taps that [`average`] takes: up to here, a float32 division truncates to the exact quotient.
pub const MAX_AVERAGED: usize = 1 << 15;

/// Folds the windows a vector of channels at a time. `finish` also gets the number of taps.
#[inline(always)]
fn pool<S: Simd>(
    simd: S,
    (shape, bytes, range): (&PoolShape, ByteType, OutputRange),
    (input, output): (&[u8], &mut [u8]),
    start: i32,
    step: impl Fn(S::Ints, S::Ints) -> S::Ints,
    finish: impl Fn(S::Ints, i32) -> S::Ints,
) {
    let channels = shape.channels as usize;
    for (patch, results) in shape.window.patches().zip(output.chunks_exact_mut(channels)) {
        let count = patch.count().max(1) as i32;
        for (index, results) in results.chunks_mut(LANES).enumerate() {
            let state = patch.fold(
                simd.splat(start),
                #[inline(always)]
                |state, _, pixel| {
                    step(state, simd.decode(load(&input[pixel * channels + index * LANES..]), bytes.around(0)))
                },
            );
            simd.store([finish(state, count)], range.into(), results);
        }
    }
}

/// AVERAGE_POOL_2D, for windows of up to [`MAX_AVERAGED`] taps.
pub fn average(cpu: Cpu, shape: &PoolShape, bytes: ByteType, range: OutputRange, input: &[u8], output: &mut [u8]) {
    dispatch!(cpu, |simd| {
        pool(
            simd,
            (shape, bytes, range),
            (input, output),
            0,
            #[inline(always)]
            |a, b| simd.add(a, b),
            #[inline(always)]
            |sums, count| {
                let signs = simd.max(simd.min(sums, simd.splat(1)), simd.splat(-1));
                let biased = simd.add(sums, simd.mul(signs, simd.splat(count / 2)));
                simd.truncate(simd.div_floats(simd.to_floats(biased), simd.floats([count as f32; LANES])))
            },
        )
    });
}

/// MAX_POOL_2D.
pub fn maximum(cpu: Cpu, shape: &PoolShape, bytes: ByteType, range: OutputRange, input: &[u8], output: &mut [u8]) {
    dispatch!(cpu, |simd| {
        pool(
            simd,
            (shape, bytes, range),
            (input, output),
            i32::MIN,
            #[inline(always)]
            |a, b| simd.max(a, b),
            |largest, _| largest,
        )
    });
}

/// MEAN or SUM over the middle axis of `[outer, length, inner]`.
pub fn scaled_sum(
    cpu: Cpu,
    [length, inner]: [usize; 2],
    bytes: ByteType,
    scales: &ScaledSum,
    input: &[u8],
    output: &mut [u8],
) {
    dispatch!(cpu, |simd| {
        let rescale = simd.prepare::<false>(&Multipliers::splat(scales.multiplier, 0));
        for (outer, results) in output.chunks_exact_mut(inner).enumerate() {
            for (index, results) in results.chunks_mut(LANES).enumerate() {
                let mut sums = simd.splat(0);
                for row in outer * length..(outer + 1) * length {
                    sums = simd.add(
                        sums,
                        simd.decode(load(&input[row * inner + index * LANES..]), bytes.around(scales.zero_point)),
                    );
                }
                simd.store([simd.rescale::<false>(sums, &rescale)], scales.output.into(), results);
            }
        }
    });
}

/// The row lengths that [`arg_max`] takes.
pub const ARG_MAX_LENGTHS: core::ops::RangeInclusive<usize> = LANES..=INDEX_LIMIT as usize;
const INDEX_LIMIT: i32 = 1 << 22;

/// ARG_MAX over the last axis. Among equals, the first wins.
pub fn arg_max<I: From<i32>>(cpu: Cpu, length: usize, bytes: ByteType, input: &[u8], output: &mut [I]) {
    dispatch!(cpu, |simd| {
        let countdown = simd.ints(each(|lane| INDEX_LIMIT - 1 - lane as i32));
        for (values, result) in input.chunks_exact(length).zip(output.iter_mut()) {
            // A key is the value above its index counted down, so the largest key gives both.
            let mut best = simd.splat(i32::MIN);
            for vector in 0..length.div_ceil(LANES) {
                let first = (vector * LANES).min(length - LANES);
                let values = simd.mul(simd.decode(load(&values[first..]), bytes.around(0)), simd.splat(INDEX_LIMIT));
                best = simd.max(best, simd.add(values, simd.add(countdown, simd.splat(-(first as i32)))));
            }
            *result = (!simd.lanes(best).iter().fold(i32::MIN, |best, &key| best.max(key)) & (INDEX_LIMIT - 1)).into();
        }
    });
}
