//! 8-bit ADD, SUB and MUL, and tables, which cover requantization and every other function of one byte.

use super::ByteType;
use super::bytes::{load, store};
use super::simd::{BLOCK, Encoding, Multipliers, Simd, both};
use crate::reference::elementwise::{Add, Mul};
use crate::reference::table::{self, ByteTable};
use crate::{Cpu, Walk};

/// Replaces each byte by its entry.
pub fn lookup(cpu: Cpu, table: &ByteTable, input: &[u8], output: &mut [u8]) {
    let ((blocks, rest), (result_blocks, result_rest)) = (input.as_chunks(), output.as_chunks_mut());
    dispatch!(cpu, |simd| {
        for (results, block) in result_blocks.iter_mut().zip(blocks) {
            *results = simd.lookup(table, *block);
        }
    });
    table::lookup(table, rest, result_rest);
}

/// ADD or SUB.
pub fn add(cpu: Cpu, walk: &Walk, bytes: ByteType, add: &Add, inputs: [&[u8]; 2], output: &mut [u8]) {
    let decodings = add.zero_points.map(|zero_point| bytes.around(zero_point));
    in_runs(walk, inputs, output, &|inputs, output| {
        dispatch!(cpu, |simd| {
            let left = simd.prepare::<false>(&Multipliers::splat(add.multipliers[0], add.headroom));
            let right = simd.prepare::<false>(&Multipliers::splat(add.multipliers[1], add.headroom));
            let total = simd.prepare::<false>(&Multipliers::splat(add.output_multiplier, 0));
            for_blocks(
                inputs,
                output,
                #[inline(always)]
                |[a, b]| {
                    let (a, b) = (simd.decode(a, decodings[0]), simd.decode(b, decodings[1]));
                    let sums = both(
                        #[inline(always)]
                        |half| {
                            let b = simd.mul(simd.rescale::<false>(b[half], &right), simd.splat(add.sign));
                            simd.rescale::<false>(simd.add(simd.rescale::<false>(a[half], &left), b), &total)
                        },
                    );
                    simd.encode(sums, Encoding::from(add.output))
                },
            );
        })
    });
}

/// MUL.
pub fn mul(cpu: Cpu, walk: &Walk, bytes: ByteType, mul: &Mul, inputs: [&[u8]; 2], output: &mut [u8]) {
    let decodings = mul.zero_points.map(|zero_point| bytes.around(zero_point));
    in_runs(walk, inputs, output, &|inputs, output| {
        dispatch!(cpu, |simd| {
            let rescale = simd.prepare::<false>(&Multipliers::splat(mul.multiplier, 0));
            for_blocks(
                inputs,
                output,
                #[inline(always)]
                |[a, b]| {
                    let (a, b) = (simd.decode(a, decodings[0]), simd.decode(b, decodings[1]));
                    let products = both(
                        #[inline(always)]
                        |half| simd.rescale::<false>(simd.mul(a[half], b[half]), &rescale),
                    );
                    simd.encode(products, Encoding::from(mul.output))
                },
            );
        })
    });
}

#[inline(always)]
fn for_blocks([left, right]: [&[u8]; 2], output: &mut [u8], function: impl Fn([[u8; BLOCK]; 2]) -> [u8; BLOCK]) {
    for (index, results) in output.chunks_mut(BLOCK).enumerate() {
        store(function([load(&left[index * BLOCK..]), load(&right[index * BLOCK..])]), results);
    }
}

type Run<'a> = &'a dyn Fn([&[u8]; 2], &mut [u8]);

/// Gives `run` operands that lie side by side. Short or repeated ones are first gathered into a long run.
fn in_runs(walk: &Walk, inputs: [&[u8]; 2], output: &mut [u8], run: Run) {
    const GATHERED: usize = 512;
    let (length, steps) = (walk.row_length(), walk.row_strides());
    if steps == [1, 1] && length >= 4 * BLOCK {
        let rows = walk.rows().zip(output.chunks_exact_mut(length));
        return rows.for_each(|([left, right], results)| run([&inputs[0][left..], &inputs[1][right..]], results));
    }
    let mut gathered = [[0; GATHERED + BLOCK]; 2];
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
                for offset in (0..count).step_by(BLOCK) {
                    let block = if steps[side] == 0 {
                        [inputs[side][at[side]]; BLOCK]
                    } else {
                        load(&inputs[side][at[side] + offset..])
                    };
                    gathered[side][filled + offset..][..BLOCK].copy_from_slice(&block);
                }
                at[side] += count * steps[side] as usize;
            }
            (filled, left_in_row) = (filled + count, left_in_row - count);
        }
        run([&gathered[0], &gathered[1]], results);
    }
}
