//! Turns broadcasting into long runs of operands that lie side by side.

use super::Workers;
use super::bytes::load;
use crate::Walk;

/// The bytes of one operand that are gathered at once.
const GATHERED: usize = 2048;
const BLOCK: usize = 16;

pub(super) type Run<'a> = &'a (dyn Fn([&[u8]; 2], &mut [u8]) + Sync);

/// How an operand's elements follow the output's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    InStep,
    /// Every row is the same.
    OneRow,
    Other,
}

fn pattern(walk: &Walk, side: usize) -> Pattern {
    let (mut expected, mut is_in_step, mut is_one_row) = (1, true, true);
    for (axis, (&size, strides)) in walk.sizes.iter().zip(walk.strides).enumerate().filter(|(_, (size, _))| **size > 1)
    {
        is_in_step &= i64::from(strides[side]) == expected;
        is_one_row &= axis == 0 || strides[side] == 0;
        expected *= i64::from(size);
    }
    if is_in_step {
        Pattern::InStep
    } else if is_one_row {
        Pattern::OneRow
    } else {
        Pattern::Other
    }
}

/// Calls `run` on parts of the output, with operands at least as long. All elements have `SIZE` bytes. A part is worth
/// another thread from `worthwhile` elements on.
pub(super) fn in_runs<const SIZE: usize>(
    workers: Workers,
    walk: &Walk,
    inputs: [&[u8]; 2],
    output: &mut [u8],
    worthwhile: usize,
    run: Run,
) {
    let (length, patterns) = (walk.row_length() * SIZE, [0, 1].map(|side| pattern(walk, side)));
    let is_one_row = length == output.len();
    workers.split(output, if is_one_row { 64 } else { length }, worthwhile * SIZE, &|start, output| {
        if patterns == [Pattern::InStep; 2] {
            return run(inputs.map(|input| &input[start..]), output);
        }
        if walk.row_strides() == [1, 1] && length > GATHERED / 2 {
            let rows = walk.rows_from(start / length).zip(output.chunks_exact_mut(length));
            return rows.for_each(|(at, results)| run([0, 1].map(|side| &inputs[side][at[side] * SIZE..]), results));
        }
        // With whole rows in a chunk, a row that repeats is gathered only once. So is a single value.
        let chunk = if length <= GATHERED { GATHERED / length * length } else { GATHERED };
        let mut gathered = [[0; GATHERED + BLOCK]; 2];
        for (number, results) in output.chunks_mut(chunk).enumerate() {
            let (start, mut operands) = (start + number * chunk, [&[][..]; 2]);
            for (side, (operand, gathered)) in operands.iter_mut().zip(&mut gathered).enumerate() {
                let repeats = patterns[side] == Pattern::OneRow
                    && (length <= GATHERED && !is_one_row || walk.row_strides()[side] == 0);
                if patterns[side] != Pattern::InStep && (number == 0 || !repeats) {
                    gather::<SIZE>(walk, side, inputs[side], start..start + results.len(), gathered);
                }
                *operand = if patterns[side] == Pattern::InStep { &inputs[side][start..] } else { gathered };
            }
            run(operands, results);
        }
    });
}

/// Collects what one side of `walk` has for the bytes `wanted` of the output.
fn gather<const SIZE: usize>(walk: &Walk, side: usize, input: &[u8], wanted: core::ops::Range<usize>, to: &mut [u8]) {
    let (length, is_single) = (walk.row_length() * SIZE, walk.row_strides()[side] == 0);
    let (mut skipped, mut filled) = (wanted.start % length, 0);
    for at in walk.rows_from(wanted.start / length) {
        let (from, count) = (&input[at[side] * SIZE..], (length - skipped).min(wanted.len() - filled));
        let mut single = [0; BLOCK];
        single.as_chunks_mut::<SIZE>().0.fill(load(from));
        // Whole blocks are quicker than exact lengths, and the next row overwrites the excess.
        for offset in (0..count).step_by(BLOCK) {
            to[filled + offset..][..BLOCK].copy_from_slice(&if is_single {
                single
            } else {
                load(&from[skipped + offset..])
            });
        }
        (skipped, filled) = (0, filled + count);
        if filled == wanted.len() {
            break;
        }
    }
}
