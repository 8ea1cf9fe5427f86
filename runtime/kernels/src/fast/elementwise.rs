//! 8-bit ADD, SUB and MUL, and tables, which cover requantization and every other function of one byte.

use super::ByteType;
use super::bytes::load;
use super::simd::{Encoding, LANES, Multipliers, Simd, WIDE, each, inlined};
use crate::reference::elementwise::{Add, Mul};
use crate::reference::table::{self, ByteTable};
use crate::{Cpu, Walk};

/// Replaces each byte by its entry.
pub fn lookup(cpu: Cpu, table: &ByteTable, input: &[u8], output: &mut [u8]) {
    let ((blocks, rest), (result_blocks, result_rest)) = (input.as_chunks(), output.as_chunks_mut());
    dispatch!(cpu, |simd| {
        // A copy of its own cannot change under the stores, so it stays in registers.
        let table = *table;
        for (results, block) in result_blocks.iter_mut().zip(blocks) {
            *results = simd.lookup(&table, *block);
        }
    });
    table::lookup(table, rest, result_rest);
}

/// ADD or SUB.
pub fn add(cpu: Cpu, walk: &Walk, bytes: ByteType, add: &Add, inputs: [&[u8]; 2], output: &mut [u8]) {
    in_runs(walk, inputs, output, &|inputs, output| {
        dispatch!(cpu, |simd| {
            let left = simd.prepare::<false>(&Multipliers::splat(add.multipliers[0], add.headroom));
            let right = simd.prepare::<false>(&Multipliers::splat(add.multipliers[1], add.headroom));
            let (total, sign) =
                (simd.prepare::<false>(&Multipliers::splat(add.output_multiplier, 0)), simd.splat(add.sign));
            combine(
                simd,
                (bytes, add.zero_points, add.output.into()),
                inputs,
                output,
                #[inline(always)]
                |a, b| {
                    let b = simd.mul(simd.rescale::<false>(b, &right), sign);
                    simd.rescale::<false>(simd.add(simd.rescale::<false>(a, &left), b), &total)
                },
            );
        })
    });
}

/// MUL.
pub fn mul(cpu: Cpu, walk: &Walk, bytes: ByteType, mul: &Mul, inputs: [&[u8]; 2], output: &mut [u8]) {
    in_runs(walk, inputs, output, &|inputs, output| {
        dispatch!(cpu, |simd| {
            let rescale = simd.prepare::<false>(&Multipliers::splat(mul.multiplier, 0));
            combine(
                simd,
                (bytes, mul.zero_points, mul.output.into()),
                inputs,
                output,
                #[inline(always)]
                |a, b| simd.rescale::<false>(simd.mul(a, b), &rescale),
            );
        })
    });
}

#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    (bytes, zero_points, encoding): (ByteType, [i32; 2], Encoding),
    [left, right]: [&[u8]; 2],
    output: &mut [u8],
    function: impl Fn(S::Ints, S::Ints) -> S::Ints,
) {
    let decodings = [bytes.around(zero_points[0]), bytes.around(zero_points[1])];
    let ((blocks, rest), (left_blocks, right_blocks)) =
        (output.as_chunks_mut::<WIDE>(), (left.as_chunks().0, right.as_chunks().0));
    let block = inlined(
        #[inline(always)]
        |a: &[u8; WIDE], b: &[u8; WIDE], results: &mut [u8]| {
            let (a, b) = (a.as_chunks::<LANES>().0, b.as_chunks::<LANES>().0);
            let values = each(
                #[inline(always)]
                |half| function(simd.decode(a[half], decodings[0]), simd.decode(b[half], decodings[1])),
            );
            simd.store::<2>(values, encoding, results);
        },
    );
    let done = blocks.len() * WIDE;
    for (results, (a, b)) in blocks.iter_mut().zip(left_blocks.iter().zip(right_blocks)) {
        block(a, b, results);
    }
    if !rest.is_empty() {
        block(&load(&left[done..]), &load(&right[done..]), rest);
    }
}

type Run<'a> = &'a dyn Fn([&[u8]; 2], &mut [u8]);

/// Gives `run` operands that lie side by side. Short or repeated ones are first gathered into a long run.
fn in_runs(walk: &Walk, inputs: [&[u8]; 2], output: &mut [u8], run: Run) {
    const GATHERED: usize = 512;
    let (length, steps) = (walk.row_length(), walk.row_strides());
    if steps == [1, 1] && length >= 4 * LANES {
        let rows = walk.rows().zip(output.chunks_exact_mut(length));
        return rows.for_each(|([left, right], results)| run([&inputs[0][left..], &inputs[1][right..]], results));
    }
    let mut gathered = [[0; GATHERED + LANES]; 2];
    let (mut rows, mut at, mut left_in_row) = (walk.rows(), [0; 2], 0);
    for results in output.chunks_mut(GATHERED) {
        let mut filled = 0;
        while filled < results.len() {
            if left_in_row == 0 {
                (at, left_in_row) = (rows.next().expect("the walk covers the output"), length);
            }
            let count = left_in_row.min(results.len() - filled);
            for side in 0..2 {
                // Whole blocks are quicker than exact lengths, and the next row overwrites the excess.
                for offset in (0..count).step_by(LANES) {
                    let block = if steps[side] == 0 {
                        [inputs[side][at[side]]; LANES]
                    } else {
                        load(&inputs[side][at[side] + offset..])
                    };
                    gathered[side][filled + offset..][..LANES].copy_from_slice(&block);
                }
                at[side] += count * steps[side] as usize;
            }
            (filled, left_in_row) = (filled + count, left_in_row - count);
        }
        run([&gathered[0], &gathered[1]], results);
    }
}
