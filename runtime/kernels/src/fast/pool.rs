//! The pools, and unpooling.

use bytemuck::{Pod, Zeroable, cast};

use super::bytes::load;
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::arithmetic::Bounds;
use crate::reference::pool::PoolShape;
use crate::reference::unpool;
use crate::{Input, OutputRange, Stop, Unaligned, Window};

/// The most taps that [`average`] takes: up to here, a float32 division truncates to the exact quotient.
///
/// The sum is then below 2^24, and so is exact. A quotient that is no integer is at least 2^-15 from the next one, and
/// below 256 a float32 is rounded by at most 2^-17.
pub const MAX_AVERAGED: usize = 1 << 15;
/// The fewest channels that [`maximum`] takes.
pub const MIN_CHANNELS: usize = 1;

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
    let [min, max] = bounds;
    let fold = Fold {
        start: min,
        step: inlined!(|largest: T, value: T| if value > largest { value } else { largest }),
        finish: inlined!(|largest: T, _| if largest > max { max } else { largest }),
    };
    in_rows(workers, shape, output, &|first_row, output, stop| {
        vectorized!(workers.cpu, {
            if size_of::<T>() == 1 && shape.channels as usize > 2 * LANES {
                fold.in_blocks::<WIDEST>(shape, first_row, input, output, stop)
            } else {
                fold.in_blocks::<LANES>(shape, first_row, input, output, stop)
            }
        })
    });
}

/// AVERAGE_POOL_2D on floats. It adds in the reference's order, and so gives its bits.
pub fn average_float(workers: Workers, shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32]) {
    let fold = Fold {
        start: 0.0,
        step: inlined!(|sum: f32, value: f32| sum + value),
        finish: inlined!(|sum: f32, taps: usize| bounds.clamp(sum / taps as f32)),
    };
    in_rows(workers, shape, output, &|first_row, output, stop| {
        vectorized!(workers.cpu, fold.in_blocks::<LANES>(shape, first_row, input, output, stop))
    });
}

/// What a pool does with the values of one channel in a window. `finish` also gets their number.
struct Fold<T, Step, Finish> {
    start: T,
    step: Step,
    finish: Finish,
}

impl<T: Pod, Step: Fn(T, T) -> T, Finish: Fn(T, usize) -> T> Fold<T, Step, Finish> {
    /// Takes `N` channels at a time. A pixel's last block runs on into the next pixel, which then overwrites the excess.
    #[inline(always)]
    fn in_blocks<const N: usize>(
        &self,
        shape: &PoolShape,
        first_row: usize,
        input: Input<T>,
        output: &mut [T],
        mut stop: Stop,
    ) {
        let Window { rows, columns, .. } = shape.window;
        let channels = shape.channels as usize;
        let input_line = columns.input as usize * channels;
        let patch_work = shape.window.size().saturating_mul(channels);
        let output_line = columns.output as usize * channels;
        for (line, results) in (first_row..).zip(output.chunks_exact_mut(output_line)) {
            let image = &input[line / rows.output as usize * rows.input as usize * input_line..];
            let row_taps = rows.taps(line % rows.output as usize);
            for column in 0..columns.output as usize {
                let column_taps = columns.taps(column);
                let taps = row_taps.len() * column_taps.len();
                let mut first = 0;
                while first < channels {
                    let mut block = [self.start; N];
                    for (_, row) in row_taps.clone() {
                        for (_, column) in column_taps.clone() {
                            let values = first_values::<N, T>(&image[row * input_line + column * channels + first..]);
                            block = each!(|lane| (self.step)(block[lane], values[lane]));
                        }
                    }
                    let block: [T; N] = each!(|lane| (self.finish)(block[lane], taps));
                    store_values(block, &mut results[column * channels + first..]);
                    first += N;
                }
                if stop.is_due_after(patch_work) {
                    return;
                }
            }
        }
    }
}

/// The first `N` of `values`, with zeros for what is missing.
#[inline(always)]
fn first_values<const N: usize, T: Pod>(values: Input<T>) -> [T; N] {
    #[cold]
    fn padded<const N: usize, T: Pod>(values: Input<T>) -> [Unaligned<T>; N] {
        core::array::from_fn(|at| values.get(at).copied().unwrap_or(Unaligned::zeroed()))
    }
    let spare;
    let block = match values.first_chunk::<N>() {
        Some(block) => block,
        None => {
            spare = padded(values);
            &spare
        }
    };
    each!(|lane| block[lane].get())
}

/// Writes as much of `block` as `output` has room for.
#[inline(always)]
fn store_values<const N: usize, T: Pod>(block: [T; N], output: &mut [T]) {
    #[cold]
    #[inline(never)]
    fn partly<const N: usize, T: Pod>(block: [T; N], output: &mut [T]) {
        output.copy_from_slice(&block[..output.len()]);
    }
    match output.first_chunk_mut() {
        Some(whole) => *whole = block,
        None => partly(block, output),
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
