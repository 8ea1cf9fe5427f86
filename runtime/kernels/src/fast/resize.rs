//! 8-bit RESIZE_BILINEAR.

use super::bytes::load;
use super::requantize::{GENERAL, Multipliers};
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::resize::{Between, ResizeShape, Stretch};
use crate::{OutputRange, Quantized};

/// Both kinds of blend weigh each corner by its row first, which neighbouring pixels share when enlarging.
#[inline(always)]
fn bilinear<S: Simd, T: Quantized, W: Copy, V: Copy>(
    simd: S,
    (shape, input, first_line, output): (&ResizeShape, &[u8], usize, &mut [u8]),
    between: impl Fn(&Stretch, usize) -> Between<W>,
    weigh_by_row: impl Fn(S::Ints, W) -> V,
    blend: impl Fn([V; 4], [W; 2]) -> S::Ints,
) {
    /// The columns whose positions are worked out at once, for all channels to use.
    const COLUMNS: usize = 64;
    let (channels, width) = (shape.channels as usize, shape.columns.input as usize);
    let (decoding, encoding) = (ByteType::of::<T>().around(0), OutputRange::full::<T>(0).into());
    let mut xs = [between(&shape.columns, 0); COLUMNS];
    for first_column in (0..shape.columns.output as usize).step_by(COLUMNS) {
        let xs = &mut xs[..COLUMNS.min(shape.columns.output as usize - first_column)];
        xs.iter_mut().zip(first_column..).for_each(|(x, column)| *x = between(&shape.columns, column));
        for (first_row, row, results) in shape.lines(channels, first_line, output) {
            let y = between(&shape.rows, row);
            for first in (0..channels).step_by(LANES) {
                // A last, partial vector steps back to be whole.
                let first = first.min(channels.saturating_sub(LANES));
                let mut pixels = results[first_column * channels..].chunks_exact_mut(channels);
                for same in xs.chunk_by(|a, b| a.positions == b.positions) {
                    let corners = each!(|corner| {
                        let pixel = (first_row + y.positions[corner % 2]) * width + same[0].positions[corner / 2];
                        weigh_by_row(
                            simd.decode(load(&input[pixel * channels + first..]), decoding),
                            y.weights[corner % 2],
                        )
                    },);
                    for (x, results) in same.iter().zip(&mut pixels) {
                        simd.store([blend(corners, x.weights)], encoding, &mut results[first..]);
                    }
                }
            }
        }
    }
}

fn in_rows(workers: Workers, shape: &ResizeShape, output: &mut [u8], work: &(dyn Fn(usize, &mut [u8]) + Sync)) {
    let line = (shape.columns.output * shape.channels) as usize;
    workers.split(output, line, 8 << 10, &|start, output| work(start / line, output));
}

/// On uint8, which is defined in float32.
pub fn bilinear_uint8(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    in_rows(workers, shape, output, &|first_line, output| {
        dispatch!(workers.cpu, |simd| {
            bilinear::<_, u8, _, _>(
                simd,
                (shape, input, first_line, output),
                Stretch::float,
                #[inline(always)]
                |values, weight| simd.mul_floats(simd.to_floats(values), simd.floats([weight; LANES])),
                #[inline(always)]
                |[a, b, c, d], [left, right]| {
                    let (left, right) = (simd.floats([left; LANES]), simd.floats([right; LANES]));
                    let sum = simd.add_floats(simd.mul_floats(a, left), simd.mul_floats(b, left));
                    let sum =
                        simd.add_floats(simd.add_floats(sum, simd.mul_floats(c, right)), simd.mul_floats(d, right));
                    simd.truncate(simd.add_floats(sum, simd.floats([0.5; LANES])))
                },
            )
        })
    });
}

/// On int8, which is defined in fixed point.
pub fn bilinear_int8(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    // Doubling and then halving is exact, which leaves only the rounding shift.
    let shift = Multipliers { mantissas: [1 << 30; LANES], left_shifts: [1; LANES], right_shifts: [20; LANES] };
    in_rows(workers, shape, output, &|first_line, output| {
        dispatch!(workers.cpu, |simd| {
            let shift = simd.prepare::<GENERAL>(&shift);
            bilinear::<_, i8, _, _>(
                simd,
                (shape, input, first_line, output),
                Stretch::fixed,
                #[inline(always)]
                |values, weight| simd.mul(values, simd.splat(weight)),
                #[inline(always)]
                |[a, b, c, d], [left, right]| {
                    let sum = simd
                        .add(simd.mul(simd.add(a, b), simd.splat(left)), simd.mul(simd.add(c, d), simd.splat(right)));
                    simd.rescale::<GENERAL>(sum, &shift)
                },
            )
        })
    });
}
