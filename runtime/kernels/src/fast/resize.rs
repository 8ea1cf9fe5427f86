//! RESIZE_BILINEAR on bytes and floats.

use bytemuck::cast;

use super::bytes::load;
use super::simd::{LANES, Simd};
use super::{ByteType, Workers};
use crate::OutputRange;
use crate::reference::resize::{Between, ResizeShape, Stretch};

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
    /// Each kind of blend weighs a corner by its row first, which neighbouring pixels share when enlarging. `weigh_by_row`
    /// gets the bytes from a corner's vector on. `blend` gets the two left corners and then the two right ones, the weights
    /// of those two columns, and the rest of the pixel that it writes to. An element has `SIZE` bytes.
    #[inline(always)]
    fn bilinear<const SIZE: usize, W: Copy, V: Copy>(
        self,
        between: impl Fn(&Stretch, usize) -> Between<W>,
        weigh_by_row: impl Fn(&[u8], W) -> V,
        blend: impl Fn([V; 4], [W; 2], &mut [u8]),
    ) {
        let Self { shape, input, first_line, output } = self;
        let pixel_bytes = shape.channels as usize * SIZE;
        let width = shape.columns.input as usize;
        let mut xs = [between(&shape.columns, 0); COLUMNS];
        for first_column in (0..shape.columns.output as usize).step_by(COLUMNS) {
            let xs = &mut xs[..COLUMNS.min(shape.columns.output as usize - first_column)];
            xs.iter_mut().zip(first_column..).for_each(|(x, column)| *x = between(&shape.columns, column));
            for (first_row, row, results) in shape.lines(pixel_bytes, first_line, output) {
                let y = between(&shape.rows, row);
                for first in (0..pixel_bytes).step_by(LANES * SIZE) {
                    // A last, partial vector steps back to be whole.
                    let first = first.min(pixel_bytes.saturating_sub(LANES * SIZE));
                    let mut pixels = results[first_column * pixel_bytes..].chunks_exact_mut(pixel_bytes);
                    for same in xs.chunk_by(|a, b| a.positions == b.positions) {
                        let corners = each!(|corner| {
                            let pixel = (first_row + y.positions[corner % 2]) * width + same[0].positions[corner / 2];
                            weigh_by_row(&input[pixel * pixel_bytes + first..], y.weights[corner % 2])
                        });
                        for (x, results) in same.iter().zip(&mut pixels) {
                            blend(corners, x.weights, &mut results[first..]);
                        }
                    }
                }
            }
        }
    }
}

/// An element has `size` bytes.
fn in_parts(
    workers: Workers,
    (shape, size): (&ResizeShape, usize),
    input: &[u8],
    output: &mut [u8],
    work: &(dyn Fn(Part) + Sync),
) {
    let line = (shape.columns.output as usize).saturating_mul(shape.channels as usize).saturating_mul(size);
    // A damaged shape could otherwise go through billions of columns for no row.
    assert!(output.len().is_multiple_of(line), "the output has whole rows");
    workers.split(output, line, RESULTS_PER_THREAD * size, &|start, output| {
        work(Part { shape, input, first_line: start / line, output })
    });
}

#[inline(always)]
fn times<S: Simd>(simd: S, values: S::Floats, weight: f32) -> S::Floats {
    simd.mul_floats(values, simd.floats([weight; LANES]))
}

/// The additions keep the reference's order, and so its bits.
#[inline(always)]
fn blend_floats<S: Simd>(simd: S, [a, b, c, d]: [S::Floats; 4], [left, right]: [f32; 2]) -> S::Floats {
    let sum = simd.add_floats(times(simd, a, left), times(simd, b, left));
    let sum = simd.add_floats(sum, times(simd, c, right));
    simd.add_floats(sum, times(simd, d, right))
}

/// RESIZE_BILINEAR on the bytes of float32 tensors.
pub fn bilinear_float(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    in_parts(workers, (shape, size_of::<f32>()), input, output, &|part| {
        dispatch!(workers.cpu, |simd| {
            let weigh_by_row =
                inlined!(|bytes: &[u8], weight| times(simd, simd.floats(cast(load::<{ 4 * LANES }>(bytes))), weight));
            let blend = inlined!(|corners, weights, results: &mut [u8]| {
                simd.store_floats(blend_floats(simd, corners, weights), results)
            });
            part.bilinear::<4, _, _>(Stretch::float, weigh_by_row, blend)
        })
    });
}

/// RESIZE_BILINEAR on uint8, which is defined in float32.
pub fn bilinear_uint8(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    in_parts(workers, (shape, 1), input, output, &|part| {
        dispatch!(workers.cpu, |simd| {
            let weigh_by_row = inlined!(|bytes: &[u8], weight| {
                times(simd, simd.to_floats(simd.decode(load(bytes), ByteType::of::<u8>().around(0))), weight)
            });
            let blend = inlined!(|corners, weights, results: &mut [u8]| {
                let nudged = simd.add_floats(blend_floats(simd, corners, weights), simd.floats([0.5; LANES]));
                simd.store([simd.truncate(nudged)], OutputRange::full::<u8>(0).into(), results);
            });
            part.bilinear::<1, _, _>(Stretch::float, weigh_by_row, blend)
        })
    });
}

/// RESIZE_BILINEAR on int8, which is defined in fixed point.
pub fn bilinear_int8(workers: Workers, shape: &ResizeShape, input: &[u8], output: &mut [u8]) {
    /// Each of the two weights has 10.
    const FRACTION_BITS: u32 = 20;
    in_parts(workers, (shape, 1), input, output, &|part| {
        dispatch!(workers.cpu, |simd| {
            let times = inlined!(|values, weight| simd.mul(values, simd.splat(weight)));
            let weigh_by_row = inlined!(|bytes: &[u8], weight| times(
                simd.decode(load(bytes), ByteType::of::<i8>().around(0)),
                weight
            ));
            let blend = inlined!(|[a, b, c, d]: [_; 4], [left, right]: [i32; 2], results: &mut [u8]| {
                let sum = simd.add(times(simd.add(a, b), left), times(simd.add(c, d), right));
                // A negative sum loses one, which sends its ties away from zero.
                let half = simd.add(simd.splat(1 << (FRACTION_BITS - 1)), simd.shift_right(sum, 31));
                simd.store(
                    [simd.shift_right(simd.add(sum, half), FRACTION_BITS)],
                    OutputRange::full::<i8>(0).into(),
                    results,
                );
            });
            part.bilinear::<1, _, _>(Stretch::fixed, weigh_by_row, blend)
        })
    });
}
