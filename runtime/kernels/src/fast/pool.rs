//! The pools, and unpooling.

use bytemuck::{Pod, cast};

use super::bytes::load;
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::arithmetic::Bounds;
use crate::reference::pool::PoolShape;
use crate::reference::unpool;
use crate::{Input, OutputRange, Stop};

/// The most taps that [`average`] takes: up to here, a float32 division truncates to the exact quotient.
///
/// The sum is then below 2^24, and so is exact. A quotient that is no integer is at least 2^-15 from the next one, and
/// below 256 a float32 is rounded by at most 2^-17.
pub const MAX_AVERAGED: usize = 1 << 15;
/// The fewest channels that [`maximum`] takes.
pub const MIN_CHANNELS: usize = LANES;

/// The bytes read that make another thread [worthwhile](Workers::split).
const BYTES_PER_THREAD: usize = 48 << 10;

/// Work on whole output rows, given the number of the first.
type RowWork<'a, T> = &'a (dyn Fn(usize, &mut [T], Stop) + Sync);

fn in_rows<T: Send>(workers: Workers, shape: &PoolShape, output: &mut [T], work: RowWork<T>) {
    let stop = workers.threads.stop().for_job(output.len().saturating_mul(shape.window.size()));
    let line = (shape.window.columns.output * shape.channels) as usize;
    workers.split(output, line, BYTES_PER_THREAD / size_of::<T>() / shape.window.size(), &|start, output| {
        if !stop.is_due() {
            work(start / line, output, stop);
        }
    });
}

/// `sums / count`, with ties away from zero.
#[inline(always)]
fn divide<S: Simd>(simd: S, sums: S::Ints, count: i32) -> S::Ints {
    let signs = simd.max(simd.min(sums, simd.splat(1)), simd.splat(-1));
    let nudged = simd.add(sums, simd.mul(signs, simd.splat(count / 2)));
    simd.truncate(simd.div_floats(simd.to_floats(nudged), simd.floats([count as f32; LANES])))
}

/// 8-bit AVERAGE_POOL_2D, for windows of up to [`MAX_AVERAGED`] taps.
pub fn average(
    workers: Workers,
    shape: &PoolShape,
    bytes: ByteType,
    range: OutputRange,
    input: &[u8],
    output: &mut [u8],
) {
    let channels = shape.channels as usize;
    in_rows(workers, shape, output, &|first_row, output, mut stop| {
        dispatch!(workers.cpu, |simd| {
            let unsigned = bytes.unsigned();
            for (patch, results) in shape.window.patches_from(first_row).zip(output.chunks_exact_mut(channels)) {
                let count = patch.count().max(1) as i32;
                // An int8 is added as 128 more than it is, which is taken off once for all taps.
                let start = simd.splat(-i32::from(unsigned.flip) * patch.count() as i32);
                for (index, results) in results.chunks_mut(2 * LANES).enumerate() {
                    let input = &input[index * 2 * LANES..];
                    let add_tap = inlined!(|sums: [_; 2], _, pixel: usize| {
                        let values: [[u8; LANES]; 2] = cast(load::<{ 2 * LANES }>(&input[pixel * channels..]));
                        each!(|half| simd.add(sums[half], simd.decode(values[half], unsigned)))
                    });
                    let sums = patch.fold([start; 2], add_tap);
                    simd.store::<2>(each!(|half| divide(simd, sums[half], count)), range.into(), results);
                }
                if stop.is_due_after(count as usize * channels) {
                    return;
                }
            }
        })
    });
}

/// MAX_POOL_2D, with the results clamped to `bounds`, which are the least and the most. NaN takes no part.
pub fn maximum<T: Pod + PartialOrd + Send + Sync>(
    workers: Workers,
    shape: &PoolShape,
    bounds: [T; 2],
    input: Input<T>,
    output: &mut [T],
) {
    /// The bytes of the widest register.
    const WIDEST: usize = 64;
    in_rows(workers, shape, output, &|first_row, output, stop| {
        vectorized!(workers.cpu, {
            if size_of::<T>() == 1 && shape.channels as usize >= WIDEST {
                maximum_in_blocks::<WIDEST, T>(shape, first_row, bounds, input, output, stop)
            } else {
                maximum_in_blocks::<MIN_CHANNELS, T>(shape, first_row, bounds, input, output, stop)
            }
        })
    });
}

/// Takes `N` channels at a time. The last block steps back to be whole.
#[inline(always)]
fn maximum_in_blocks<const N: usize, T: Pod + PartialOrd>(
    shape: &PoolShape,
    first_row: usize,
    [min, max]: [T; 2],
    input: Input<T>,
    output: &mut [T],
    mut stop: Stop,
) {
    let channels = shape.channels as usize;
    let patch_work = shape.window.size().saturating_mul(channels);
    for (patch, results) in shape.window.patches_from(first_row).zip(output.chunks_exact_mut(channels)) {
        for start in (0..channels).step_by(N).map(|start| start.min(channels - N)) {
            let take_tap = inlined!(|mut largest: [T; N], _, pixel: usize| {
                for (largest, value) in largest.iter_mut().zip(&input[pixel * channels + start..][..N]) {
                    *largest = if value.get() > *largest { value.get() } else { *largest };
                }
                largest
            });
            let largest = patch.fold([min; N], take_tap);
            for (result, largest) in results[start..][..N].iter_mut().zip(largest) {
                *result = if largest > max { max } else { largest };
            }
        }
        if stop.is_due_after(patch_work) {
            return;
        }
    }
}

/// [`unpool::maximum_with_taps`], vectorized. It is bound by memory, and takes one thread.
#[doc(hidden)]
pub fn maximum_with_taps(
    workers: Workers,
    shape: &PoolShape,
    bounds: Bounds,
    input: Input<f32>,
    outputs: [&mut [f32]; 2],
) {
    let mut stop = workers.threads.stop();
    vectorized!(workers.cpu, { unpool::maximum_with_taps(shape, bounds, input, outputs, &mut stop) })
}

/// [`unpool::unpool`], vectorized. It is bound by memory, and takes one thread.
#[doc(hidden)]
pub fn unpool(workers: Workers, shape: &PoolShape, inputs: [Input<f32>; 2], output: &mut [f32]) {
    vectorized!(workers.cpu, { unpool::unpool(shape, inputs, output) })
}
