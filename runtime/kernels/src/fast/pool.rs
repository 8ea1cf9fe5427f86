//! The pools, and unpooling.

use bytemuck::{Pod, cast};

use super::bytes::load;
use super::simd::{LANES, Simd};
use super::{ByteType, IS_TUNED, Workers};
use crate::reference::arithmetic::Bounds;
use crate::reference::pool::PoolShape;
use crate::reference::unpool;
use crate::{Input, OutputRange, Stop, Window};

/// The most taps that [`average`] takes: up to here, a float32 division truncates to the exact quotient.
///
/// The sum is then below 2^24, and so is exact. A quotient that is no integer is at least 2^-15 from the next one, and
/// below 256 a float32 is rounded by at most 2^-17.
pub const MAX_AVERAGED: usize = 1 << 15;
/// The fewest channels that [`maximum`] takes, which is any number. Only callers of the first release need to ask.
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
    let [min, max] = bounds;
    let fold = Fold {
        start: min,
        step: inlined!(|largest: T, value: T| if value > largest { value } else { largest }),
        finish: inlined!(|largest: T, _| if largest > max { max } else { largest }),
    };
    in_rows(workers, shape, output, &|first_row, output, stop| {
        vectorized!(workers.cpu, {
            if const { size_of::<T>() == 1 } {
                fold.run::<{ 2 * LANES }>(shape, first_row, input, output, stop)
            } else {
                fold.run::<LANES>(shape, first_row, input, output, stop)
            }
        })
    });
}

/// AVERAGE_POOL_2D on floats.
pub fn average_float(workers: Workers, shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32]) {
    let fold = Fold {
        start: 0.0,
        step: inlined!(|sum: f32, value: f32| sum + value),
        finish: inlined!(|sum: f32, taps: usize| bounds.clamp(sum / taps as f32)),
    };
    in_rows(workers, shape, output, &|first_row, output, stop| {
        vectorized!(workers.cpu, fold.run::<LANES>(shape, first_row, input, output, stop))
    });
}

/// The elements of a stretch of input, of which a pool keeps three on the stack, and the room for a block to run past them.
/// Untuned kernels may run on a small stack, and take 4 kB of it for floats.
const STRETCH: usize = if IS_TUNED { 4096 } else { 256 };
const OVERRUN: usize = 4 * LANES;
/// The taps of the usual window, 3 x 3.
const FEW_TAPS: usize = 9;
/// From here on, the work for a pixel outweighs that of finding its taps.
const MANY_CHANNELS: usize = 128;

/// What a pool does with the values of one channel in a window, in any order. `start` also stands for padding, and
/// `finish` also gets the number of values.
struct Fold<T, Step, Finish> {
    start: T,
    step: Step,
    finish: Finish,
}

impl<T: Pod, Step: Fn(T, T) -> T, Finish: Fn(T, usize) -> T> Fold<T, Step, Finish> {
    /// Computes the rows of `output`, in blocks of `N` values.
    #[inline(always)]
    fn run<const N: usize>(&self, shape: &PoolShape, first_row: usize, input: Input<T>, output: &mut [T], stop: Stop) {
        let has_many_channels = (MANY_CHANNELS..=STRETCH).contains(&(shape.channels as usize));
        if IS_TUNED && has_many_channels && shape.window.size() <= FEW_TAPS {
            self.by_pixels::<N>(shape, first_row, input, output, stop)
        } else {
            self.in_blocks::<N>(shape, first_row, input, output, stop)
        }
    }

    /// Folds each small window in registers, `N` channels at a time. The last block steps back to be whole.
    #[inline(always)]
    fn by_pixels<const N: usize>(
        &self,
        shape: &PoolShape,
        first_row: usize,
        input: Input<T>,
        output: &mut [T],
        mut stop: Stop,
    ) {
        let channels = shape.channels as usize;
        let neutral = [self.start; STRETCH];
        for (patch, results) in shape.window.patches_from(first_row).zip(output.chunks_exact_mut(channels)) {
            let mut taps = [crate::input(&neutral[..]); FEW_TAPS];
            patch.fold((), |(), tap, pixel| taps[tap] = &input[pixel * channels..]);
            let taps: [_; FEW_TAPS] = each!(|tap| &taps[tap][..channels]);
            let count = patch.count();
            let mut first = 0;
            while first < channels {
                first = first.min(channels - N);
                let mut states = [self.start; N];
                unroll4!(3, |row| unroll4!(3, |column| {
                    let values = &taps[3 * row + column][first..][..N];
                    states = each!(|lane| (self.step)(states[lane], values[lane].get()));
                }));
                let block: [T; N] = each!(|lane| (self.finish)(states[lane], count));
                results[first..][..N].copy_from_slice(&block);
                keep_blocks_apart();
                first += N;
            }
            if stop.is_due_after(count * channels) {
                return;
            }
        }
    }

    /// Folds a stretch of each window's rows into one line, and then that line's columns. Both go along whole rows, so
    /// that few channels fill vectors too. `N` values are a block.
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
        let stride = columns.stride as usize;
        let input_line = columns.input as usize * channels;
        let output_line = columns.output as usize * channels;
        let spare_columns = ((STRETCH / channels) as u64).checked_sub(columns.span(1));
        let pixels_at_once = spare_columns.map_or(1, |spare| spare as usize / stride + 1);
        let neutral = [self.start; STRETCH + OVERRUN];
        let mut line = neutral;
        let mut folded = neutral;

        for (row, results) in (first_row..).zip(output.chunks_exact_mut(output_line)) {
            let image = &input[row / rows.output as usize * rows.input as usize * input_line..];
            let sources =
                rows.taps(row % rows.output as usize).map(|(_, row)| &image[row * input_line..][..input_line]);
            for first in (0..columns.output as usize).step_by(pixels_at_once) {
                let pixels = pixels_at_once.min(columns.output as usize - first);
                let taps_of = |pixel: usize| sources.len() * columns.taps(first + pixel).len();
                let results = &mut results[first * channels..];
                if spare_columns.is_none() {
                    // The window is too wide for the stack, so it has many channels or many taps.
                    let results = &mut results[..channels];
                    results.fill(self.start);
                    for source in sources.clone() {
                        for (_, column) in columns.taps(first) {
                            self.fold_into::<N>(results, &source[column * channels..]);
                        }
                    }
                    let taps = taps_of(0);
                    results.iter_mut().for_each(|result| *result = (self.finish)(*result, taps));
                } else {
                    let length = columns.span(pixels as u32) as usize * channels;
                    let left = ((columns.padding as usize).saturating_sub(first * stride) * channels).min(length);
                    let skipped =
                        ((first * stride).saturating_sub(columns.padding as usize) * channels).min(input_line);
                    let right = (left + input_line - skipped).min(length);
                    line[..left].fill(self.start);
                    line[right..length].fill(self.start);
                    let sources = sources.clone().map(|source| &source[skipped..]);
                    self.fold_all::<N>(&mut line[left..right], sources, crate::input(&neutral));
                    let pitch = self.fold_columns::<N>(shape, pixels, [&line, &neutral], &mut folded);
                    // A pixel's last block runs on into the next pixel, which then overwrites the excess.
                    let is_whole = |pixel: usize| columns.taps(first + pixel).len() == columns.size as usize;
                    let last_whole = (0..pixels).rfind(|&pixel| is_whole(pixel)).unwrap_or(0);
                    let mut pixel = 0;
                    while pixel < pixels {
                        // Whole windows that lie side by side are finished as one.
                        let count = if pitch == channels && is_whole(pixel) { last_whole + 1 - pixel } else { 1 };
                        let taps = taps_of(pixel);
                        let mut done = 0;
                        while done < count * channels {
                            let block = &folded[pixel * pitch + done..][..N];
                            let block: [T; N] = each!(|lane| (self.finish)(block[lane], taps));
                            store_values(block, &mut results[pixel * channels + done..]);
                            done += N;
                        }
                        pixel += count;
                    }
                }
                if stop.is_due_after(shape.window.size().saturating_mul(pixels * channels)) {
                    return;
                }
            }
        }
    }

    #[inline(always)]
    fn fold_into<const N: usize>(&self, states: &mut [T], values: Input<T>) {
        let length = states.len().min(values.len());
        let (blocks, rest) = values[..length].as_chunks::<N>();
        let (state_blocks, state_rest) = states[..length].as_chunks_mut::<N>();
        for (states, values) in state_blocks.iter_mut().zip(blocks) {
            *states = each!(|lane| (self.step)(states[lane], values[lane].get()));
            keep_blocks_apart();
        }
        for (state, value) in state_rest.iter_mut().zip(rest) {
            *state = (self.step)(*state, value.get());
        }
    }

    /// Sets `states` to the fold of `sources`. Three at once cover the usual windows in one pass, and `neutral` stands in for
    /// those that are missing.
    #[inline(always)]
    fn fold_all<'a, const N: usize>(
        &self,
        states: &mut [T],
        mut sources: impl Iterator<Item = Input<'a, T>>,
        neutral: Input<'a, T>,
    ) {
        let [a, b, c] = each!(|_| &sources.next().unwrap_or(neutral)[..states.len()]);
        for (((state, a), b), c) in states.iter_mut().zip(a).zip(b).zip(c) {
            *state = (self.step)((self.step)((self.step)(self.start, a.get()), b.get()), c.get());
        }
        for source in sources {
            self.fold_into::<N>(states, source);
        }
    }

    /// Folds the windows of `pixels` along `line`, and returns the distance from one pixel to the next in `folded`.
    #[inline(always)]
    fn fold_columns<const N: usize>(
        &self,
        shape: &PoolShape,
        pixels: usize,
        [line, neutral]: [&[T]; 2],
        folded: &mut [T],
    ) -> usize {
        let columns = shape.window.columns;
        let channels = shape.channels as usize;
        let step = (columns.stride as usize).saturating_mul(channels);
        // Where windows start close together, it is quicker to fold one at every column, in a single run.
        let is_one_run = columns.stride == 1 || step <= 4 * N;
        let (runs, length) = if is_one_run { (1, (pixels - 1) * step + channels) } else { (pixels, channels) };
        let length = length.next_multiple_of(N);
        for run in 0..runs {
            let tap_of = |tap: usize| crate::input(&line[run * step + tap * columns.dilation as usize * channels..]);
            let taps = (0..columns.size as usize).map(tap_of);
            self.fold_all::<N>(&mut folded[run * length..][..length], taps, crate::input(neutral));
        }
        if is_one_run { step } else { length }
    }
}

/// Keeps the compiler from vectorizing a loop over blocks, which it would do with gathers. Each block is a vector already.
#[inline(always)]
fn keep_blocks_apart() {
    core::hint::black_box(());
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
