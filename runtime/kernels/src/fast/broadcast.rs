//! Turns broadcasting into long stretches of operands that lie side by side.

use core::ops::Range;

use super::Workers;
use super::bytes::load;
use crate::Walk;

/// The bytes of one operand that are gathered at once, on the stack. Both are meant to stay in the first-level cache.
const GATHERED: usize = 2048;
/// The bytes that are copied at once while gathering.
const BLOCK: usize = 16;
/// Threads share an output that has only one row at multiples of this, so that none shares a cache line.
const CACHE_LINE: usize = 64;

/// Computes a stretch of the output from two operands that are at least as long.
pub(super) type Kernel<'a> = &'a (dyn Fn([&[u8]; 2], &mut [u8]) + Sync);

/// How an operand's elements follow the output's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    /// It has the output's shape.
    InStep,
    /// Every row is the same.
    OneRow,
    Other,
}

fn pattern(walk: &Walk, side: usize) -> Pattern {
    let mut dense_stride = 1;
    let mut is_in_step = true;
    let mut is_one_row = true;
    for (axis, (&size, strides)) in walk.sizes.iter().zip(walk.strides).enumerate() {
        if size > 1 {
            is_in_step &= i64::from(strides[side]) == dense_stride;
            is_one_row &= axis == 0 || strides[side] == 0;
            dense_stride *= i64::from(size);
        }
    }
    if is_in_step {
        Pattern::InStep
    } else if is_one_row {
        Pattern::OneRow
    } else {
        Pattern::Other
    }
}

/// Calls `kernel` on stretches of the output. All elements have `SIZE` bytes, and `worthwhile` of them are worth
/// another thread.
pub(super) fn in_stretches<const SIZE: usize>(
    workers: Workers,
    walk: &Walk,
    inputs: [&[u8]; 2],
    output: &mut [u8],
    worthwhile: usize,
    kernel: Kernel,
) {
    let row_length = walk.row_length() * SIZE;
    let patterns = [0, 1].map(|side| pattern(walk, side));
    let has_one_row = row_length == output.len();
    workers.split(output, if has_one_row { CACHE_LINE } else { row_length }, worthwhile * SIZE, &|start, output| {
        if patterns == [Pattern::InStep; 2] {
            return kernel(inputs.map(|input| &input[start..]), output);
        }
        // Long rows are stretches as they are.
        if walk.row_strides() == [1, 1] && row_length > GATHERED / 2 {
            for (at, results) in walk.rows_from(start / row_length).zip(output.chunks_exact_mut(row_length)) {
                kernel([0, 1].map(|side| &inputs[side][at[side] * SIZE..]), results);
            }
            return;
        }
        // With whole rows in a stretch, a row that repeats is gathered only once. So is a single value.
        let has_short_rows = row_length <= GATHERED;
        let length = if has_short_rows { GATHERED / row_length * row_length } else { GATHERED };
        let mut gathered = [[0; GATHERED + CACHE_LINE]; 2];
        for (number, results) in output.chunks_mut(length).enumerate() {
            let start = start + number * length;
            let mut operands = [&[][..]; 2];
            for (side, (operand, gathered)) in operands.iter_mut().zip(&mut gathered).enumerate() {
                if patterns[side] == Pattern::InStep {
                    *operand = &inputs[side][start..];
                    continue;
                }
                let is_single = walk.row_strides()[side] == 0;
                let repeats = patterns[side] == Pattern::OneRow && (has_short_rows && !has_one_row || is_single);
                if number == 0 || !repeats {
                    gather::<SIZE>(walk, side, inputs[side], start..start + results.len(), gathered);
                }
                *operand = gathered;
            }
            kernel(operands, results);
        }
    });
}

/// Collects what one side of `walk` has for the bytes `wanted` of the output.
fn gather<const SIZE: usize>(walk: &Walk, side: usize, input: &[u8], wanted: Range<usize>, to: &mut [u8]) {
    let row_length = walk.row_length() * SIZE;
    let is_single = walk.row_strides()[side] == 0;
    // Only the first row can start in its middle.
    let mut skipped = wanted.start % row_length;
    let mut filled = 0;
    // A mask or a scale for each pixel has one value for each row, and those lie side by side.
    if is_single && walk.strides[1][side] == 1 && walk.count() == walk.row_length() * walk.sizes[1] as usize {
        let values = &input.as_chunks::<SIZE>().0[walk.start[side] as usize + wanted.start / row_length..];
        for &value in values {
            let count = (row_length - skipped).min(wanted.len() - filled);
            for block in to[filled..][..count.next_multiple_of(CACHE_LINE)].as_chunks_mut::<CACHE_LINE>().0 {
                block.as_chunks_mut::<SIZE>().0.fill(value);
                // This keeps so short a loop from being unrolled.
                core::hint::black_box(());
            }
            skipped = 0;
            filled += count;
            if filled == wanted.len() {
                break;
            }
        }
        return;
    }
    for at in walk.rows_from(wanted.start / row_length) {
        let from = &input[at[side] * SIZE..];
        let count = (row_length - skipped).min(wanted.len() - filled);
        let mut single = [0; BLOCK];
        single.as_chunks_mut::<SIZE>().0.fill(load(from));
        // Whole blocks are quicker than exact lengths, and the next row overwrites the excess.
        for offset in (0..count).step_by(BLOCK) {
            let block = if is_single { single } else { load(&from[skipped + offset..]) };
            to[filled + offset..][..BLOCK].copy_from_slice(&block);
        }
        skipped = 0;
        filled += count;
        if filled == wanted.len() {
            break;
        }
    }
}
