//! 8-bit RESIZE_BILINEAR.

use super::bytes::load;
use super::requantize::{GENERAL, Multipliers};
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::reference::resize::{Between, ResizeShape, Stretch};
use crate::{OutputRange, Quantized};

/// The results that make another thread [worthwhile](Workers::split).
const RESULTS_PER_THREAD: usize = 8 << 10;
/// The columns whose positions are worked out at once, for all rows and channels to use.
const COLUMNS: usize = 64;

/// One thread's rows of the output.
struct Part<'a> {
    shape: &'a ResizeShape,
    input: &'a [u8],
    /// The number of the first, among the rows of all images.
    first_line: usize,
    output: &'a mut [u8],
}

impl Part<'_> {
    /// Both kinds of blend weigh each corner by its row first, which neighbouring pixels share when enlarging. `blend`
    /// gets the two left corners and then the two right ones, and the weights of those two columns.
    #[inline(always)]
    fn bilinear<S: Simd, T: Quantized, W: Copy, V: Copy>(
        self,
        simd: S,
        between: impl Fn(&Stretch, usize) -> Between<W>,
        weigh_by_row: impl Fn(S::Ints, W) -> V,
        blend: impl Fn([V; 4], [W; 2]) -> S::Ints,
    ) {
        let Self { shape, input, first_line, output } = self;
        let channels = shape.channels as usize;
        let width = shape.columns.input as usize;
        let decoding = ByteType::of::<T>().around(0);
        let encoding = OutputRange::full::<T>(0).into();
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
                            let values = simd.decode(load(&input[pixel * channels + first..]), decoding);
                            weigh_by_row(values, y.weights[corner % 2])
                        });
                        for (x, results) in same.iter().zip(&mut pixels) {
                            simd.store([blend(corners, x.weights)], encoding, &mut results[first..]);
                        }
                    }
                }
            }
        }
    }
}

fn in_parts(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8], work: &(dyn Fn(Part) + Sync)) {
    let line = (shape.columns.output as usize).saturating_mul(shape.channels as usize);
    // A damaged shape could otherwise go through billions of columns for no row.
    assert!(output.len().is_multiple_of(line), "the output has whole rows");
    workers.split(output, line, RESULTS_PER_THREAD, &|start, output| {
        work(Part { shape, input, first_line: start / line, output })
    });
}

/// RESIZE_BILINEAR on uint8, which is defined in float32.
pub fn bilinear_uint8(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    in_parts(workers, shape, input, output, &|part| {
        dispatch!(workers.cpu, |simd| {
            let times = inlined!(|values, weight| simd.mul_floats(values, simd.floats([weight; LANES])));
            let weigh_by_row = inlined!(|values, weight| times(simd.to_floats(values), weight));
            // The additions keep the reference's order, and so its bits.
            let blend = inlined!(|[a, b, c, d]: [_; 4], [left, right]: [f32; 2]| {
                let sum = simd.add_floats(times(a, left), times(b, left));
                let sum = simd.add_floats(sum, times(c, right));
                let sum = simd.add_floats(sum, times(d, right));
                simd.truncate(simd.add_floats(sum, simd.floats([0.5; LANES])))
            });
            part.bilinear::<_, u8, _, _>(simd, Stretch::float, weigh_by_row, blend)
        })
    });
}

/// RESIZE_BILINEAR on int8, which is defined in fixed point.
pub fn bilinear_int8(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    // Each of the two weights has 10 fraction bits. Doubling and then halving is exact, which leaves only the rounding
    // shift.
    let shift = Multipliers { mantissas: [1 << 30; LANES], left_shifts: [1; LANES], right_shifts: [20; LANES] };
    in_parts(workers, shape, input, output, &|part| {
        dispatch!(workers.cpu, |simd| {
            let shift = simd.prepare::<GENERAL>(&shift);
            let times = inlined!(|values, weight| simd.mul(values, simd.splat(weight)));
            let blend = inlined!(|[a, b, c, d]: [_; 4], [left, right]: [i32; 2]| {
                let sum = simd.add(times(simd.add(a, b), left), times(simd.add(c, d), right));
                simd.rescale::<GENERAL>(sum, &shift)
            });
            part.bilinear::<_, i8, _, _>(simd, Stretch::fixed, times, blend)
        })
    });
}
