//! RFFT2D of single rows, several at a time. Each lane does just what the reference does, so the bits are the same.

use bytemuck::{Pod, Zeroable, cast_slice_mut};

use super::Workers;
use crate::Input;
use crate::reference::fft::{Complex, FftShape, reversed};

/// The rows that are transformed side by side. As `f64` they fill the widest register.
const ROWS: usize = 8;

/// One point of each row's transform.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Points {
    real: [f64; ROWS],
    imaginary: [f64; ROWS],
}

/// The bytes of scratch for each thread of [`rfft`].
pub fn scratch_length(shape: &FftShape) -> u64 {
    u64::from(shape.lengths[1]) * size_of::<Points>() as u64
}

/// RFFT2D, for planes and transforms that are one row high.
pub fn rfft(
    workers: Workers,
    shape: &FftShape,
    twiddles: Input<Complex<f64>>,
    input: Input<f32>,
    output: &mut [u8],
    scratch: &mut [u8],
) {
    let columns = shape.plane[1] as usize;
    let width = shape.lengths[1] as usize;
    let row_length = (width / 2 + 1) * size_of::<Complex<f32>>();
    let transform_rows = |number: usize, output: &mut [u8], scratch: &mut [u8]| {
        let points: &mut [Points] = cast_slice_mut(scratch);
        vectorized!(workers.cpu, {
            points.fill(Points::zeroed());
            let rows = &input[number * ROWS * columns..][..output.len() / row_length * columns];
            for column in 0..columns.min(width) {
                for (point, row) in points[reversed(column, width)].real.iter_mut().zip(rows.chunks_exact(columns)) {
                    *point = row[column].get().into();
                }
            }
            transform(points, width, twiddles);
            for (row, results) in output.chunks_exact_mut(row_length).enumerate().take(ROWS) {
                for (result, point) in cast_slice_mut::<_, Complex<f32>>(results).iter_mut().zip(&*points) {
                    *result = [point.real[row] as f32, point.imaginary[row] as f32];
                }
            }
        });
    };
    workers.share((output, ROWS * row_length), (scratch, scratch_length(shape) as usize), &transform_rows);
}

/// The radix-2 Cooley-Tukey transform, in place, of `width` points that are in bit-reversed order.
#[inline(always)]
fn transform(points: &mut [Points], width: usize, twiddles: Input<Complex<f64>>) {
    for half in (0..width.ilog2()).map(|stage| 1 << stage) {
        let step = twiddles.len() / half;
        for block in points.chunks_exact_mut(2 * half) {
            let (low, high) = block.split_at_mut(half);
            for (index, (low, high)) in low.iter_mut().zip(high).enumerate() {
                [*low, *high] = butterfly(*low, *high, twiddles[index * step].get());
            }
        }
    }
}

/// `low` plus and minus `high` times the twiddle factor.
#[inline(always)]
fn butterfly(low: Points, high: Points, [cosine, sine]: Complex<f64>) -> [Points; 2] {
    let mut sum = Points::zeroed();
    let mut difference = Points::zeroed();
    for row in 0..ROWS {
        let real = high.real[row] * cosine - high.imaginary[row] * sine;
        let imaginary = high.real[row] * sine + high.imaginary[row] * cosine;
        sum.real[row] = low.real[row] + real;
        sum.imaginary[row] = low.imaginary[row] + imaginary;
        difference.real[row] = low.real[row] - real;
        difference.imaginary[row] = low.imaginary[row] - imaginary;
    }
    [sum, difference]
}
