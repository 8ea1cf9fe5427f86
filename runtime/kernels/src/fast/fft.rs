//! RFFT2D of single rows, several at a time. Each lane does just what the reference does, so the bits are the same.

use super::Workers;
use crate::Input;
use crate::reference::fft::{Complex, FftShape, reversed};

const ROWS: usize = 8;

/// The bytes of scratch for each thread of [`rfft`].
pub fn scratch_length(shape: &FftShape) -> u64 {
    u64::from(shape.lengths[1]) * size_of::<Complex<[f64; ROWS]>>() as u64
}

/// For planes and transforms that are one row high.
pub fn rfft(
    workers: Workers,
    shape: &FftShape,
    twiddles: Input<Complex<f64>>,
    input: Input<f32>,
    output: &mut [u8],
    scratch: &mut [u8],
) {
    let (columns, width) = (shape.plane[1] as usize, shape.lengths[1] as usize);
    let row_length = (width / 2 + 1) * size_of::<Complex<f32>>();
    workers.share(
        (output, ROWS * row_length),
        (scratch, scratch_length(shape) as usize),
        &|number, output, scratch| {
            let points = bytemuck::cast_slice_mut::<_, Complex<[f64; ROWS]>>(scratch);
            vectorized!(workers.cpu, {
                points.fill([[0.0; ROWS]; 2]);
                let rows = &input[number * ROWS * columns..][..output.len() / row_length * columns];
                for column in 0..columns.min(width) {
                    for (point, row) in points[reversed(column, width)][0].iter_mut().zip(rows.chunks_exact(columns)) {
                        *point = row[column].get().into();
                    }
                }
                for half in (0..width.ilog2()).map(|stage| 1 << stage) {
                    let step = twiddles.len() / half;
                    for block in points.chunks_exact_mut(2 * half) {
                        let (low, high) = block.split_at_mut(half);
                        for (index, (low, high)) in low.iter_mut().zip(high).enumerate() {
                            let ([cosine, sine], [real, imaginary], before) =
                                (twiddles[index * step].get(), *high, *low);
                            let mut after = [[[0.0; ROWS]; 2]; 2];
                            for row in 0..ROWS {
                                let turned = [
                                    real[row] * cosine - imaginary[row] * sine,
                                    real[row] * sine + imaginary[row] * cosine,
                                ];
                                [after[0][0][row], after[0][1][row]] =
                                    [before[0][row] + turned[0], before[1][row] + turned[1]];
                                [after[1][0][row], after[1][1][row]] =
                                    [before[0][row] - turned[0], before[1][row] - turned[1]];
                            }
                            [*low, *high] = after;
                        }
                    }
                }
                for (row, results) in output.chunks_exact_mut(row_length).enumerate().take(ROWS) {
                    for (result, point) in bytemuck::cast_slice_mut::<_, Complex<f32>>(results).iter_mut().zip(&*points)
                    {
                        *result = [point[0][row] as f32, point[1][row] as f32];
                    }
                }
            });
        },
    );
}
