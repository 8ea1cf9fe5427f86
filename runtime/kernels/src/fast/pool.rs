//! AVERAGE_POOL_2D and MAX_POOL_2D.

use bytemuck::Pod;

use super::bytes::load;
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::pool::PoolShape;
use crate::{Input, OutputRange, Stop};

/// The most taps that [`average`] takes: up to here, a float32 division truncates to the exact quotient.
pub const MAX_AVERAGED: usize = 1 << 15;

/// Work on whole output rows, given the number of the first.
type RowWork<'a, T> = &'a (dyn Fn(usize, &mut [T], Stop) + Sync);

fn in_rows<T: Send>(workers: Workers, shape: &PoolShape, output: &mut [T], work: RowWork<T>) {
    let stop = workers.threads.stop().for_job(output.len().saturating_mul(shape.window.size()));
    let line = (shape.window.columns.output * shape.channels) as usize;
    workers.split(output, line, (48 << 10) / size_of::<T>() / shape.window.size(), &|start, output| {
        if !stop.is_due() {
            work(start / line, output, stop);
        }
    });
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
    in_rows(workers, shape, output, &|first, output, mut stop| {
        dispatch!(workers.cpu, |simd| {
            for (patch, results) in shape.window.patches_from(first).zip(output.chunks_exact_mut(channels)) {
                let (count, unsigned) = (patch.count().max(1) as i32, bytes.unsigned());
                let start = simd.splat(-i32::from(unsigned.flip) * patch.count() as i32);
                for (index, results) in results.chunks_mut(2 * LANES).enumerate() {
                    let input = &input[index * 2 * LANES..];
                    let sums = patch.fold(
                        [start; 2],
                        #[inline(always)]
                        |sums, _, pixel| {
                            let values: [[u8; LANES]; 2] =
                                bytemuck::cast(load::<{ 2 * LANES }>(&input[pixel * channels..]));
                            each!(|half| simd.add(sums[half], simd.decode(values[half], unsigned)),)
                        },
                    );
                    let means = each!(|half| {
                        let signs = simd.max(simd.min(sums[half], simd.splat(1)), simd.splat(-1));
                        let biased = simd.add(sums[half], simd.mul(signs, simd.splat(count / 2)));
                        simd.truncate(simd.div_floats(simd.to_floats(biased), simd.floats([count as f32; LANES])))
                    },);
                    simd.store::<2>(means, range.into(), results);
                }
                if stop.is_due_after(count as usize * channels) {
                    return;
                }
            }
        })
    });
}

/// The fewest channels that [`maximum`] takes.
pub const MIN_CHANNELS: usize = LANES;

/// MAX_POOL_2D, with the results clamped to `[min, max]`. NaN takes no part.
pub fn maximum<T: Pod + PartialOrd + Send + Sync>(
    workers: Workers,
    shape: &PoolShape,
    bounds: [T; 2],
    input: Input<T>,
    output: &mut [T],
) {
    #[inline(always)]
    fn in_blocks<const N: usize, T: Pod + PartialOrd>(
        shape: &PoolShape,
        first: usize,
        [min, max]: [T; 2],
        input: Input<T>,
        output: &mut [T],
        mut stop: Stop,
    ) {
        let channels = shape.channels as usize;
        let patch_work = shape.window.size().saturating_mul(channels);
        for (patch, results) in shape.window.patches_from(first).zip(output.chunks_exact_mut(channels)) {
            // The last block steps back to be whole.
            for start in (0..channels).step_by(N).map(|start| start.min(channels - N)) {
                let largest = patch.fold(
                    [min; N],
                    #[inline(always)]
                    |mut largest, _, pixel| {
                        for (largest, value) in largest.iter_mut().zip(&input[pixel * channels + start..][..N]) {
                            *largest = if value.get() > *largest { value.get() } else { *largest };
                        }
                        largest
                    },
                );
                for (result, largest) in results[start..][..N].iter_mut().zip(largest) {
                    *result = if largest > max { max } else { largest };
                }
            }
            if stop.is_due_after(patch_work) {
                return;
            }
        }
    }
    in_rows(workers, shape, output, &|first, output, stop| {
        vectorized!(
            workers.cpu,
            match size_of::<T>() == 1 && shape.channels >= 64 {
                true => in_blocks::<64, T>(shape, first, bounds, input, output, stop),
                false => in_blocks::<MIN_CHANNELS, T>(shape, first, bounds, input, output, stop),
            }
        )
    });
}
