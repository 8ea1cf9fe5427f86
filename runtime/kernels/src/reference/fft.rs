//! RFFT2D, in f64 as LiteRT computes it.

use bytemuck::{Pod, Zeroable};

use crate::Input;

/// A complex number: real part, then imaginary.
pub type Complex<T> = [T; 2];

/// The shape of a transform. Planes are cropped or padded with zeros to the lengths, which are powers of two.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct FftShape {
    /// The height and width of an input plane.
    pub plane: [u32; 2],
    /// The height and width of the transform.
    pub lengths: [u32; 2],
}

impl FftShape {
    /// The number of twiddle factors that it needs.
    pub fn twiddle_count(&self) -> usize {
        self.lengths[0].max(self.lengths[1]) as usize / 2
    }
}

/// Writes the points of the lower half of the unit circle.
pub fn tabulate_twiddles(twiddles: &mut [Complex<f64>]) {
    let step = -core::f64::consts::PI / twiddles.len() as f64;
    for (index, twiddle) in twiddles.iter_mut().enumerate() {
        let (sine, cosine) = libm::sincos(step * index as f64);
        *twiddle = [cosine, sine];
    }
}

/// Transforms every column of `values`, whose rows have `width` elements and are in bit-reversed order.
#[inline(always)]
fn butterflies(values: &mut [Complex<f64>], width: usize, twiddles: Input<Complex<f64>>) {
    for half in (0..(values.len() / width).ilog2()).map(|stage| 1 << stage) {
        let step = twiddles.len() / half;
        for block in values.chunks_exact_mut(2 * half * width) {
            let (low, high) = block.split_at_mut(half * width);
            for (index, (low, high)) in low.chunks_exact_mut(width).zip(high.chunks_exact_mut(width)).enumerate() {
                let [cosine, sine] = twiddles[index * step].get();
                for (low, high) in low.iter_mut().zip(high) {
                    let turned = [high[0] * cosine - high[1] * sine, high[0] * sine + high[1] * cosine];
                    *high = [low[0] - turned[0], low[1] - turned[1]];
                    *low = [low[0] + turned[0], low[1] + turned[1]];
                }
            }
        }
    }
}

pub(crate) fn reversed(index: usize, length: usize) -> usize {
    index.reverse_bits().checked_shr(usize::BITS - length.ilog2()).unwrap_or(0)
}

/// Transforms each plane. `scratch` has an element for each point of the transform.
pub fn rfft2d(
    shape: &FftShape,
    twiddles: Input<Complex<f64>>,
    input: Input<f32>,
    output: &mut [Complex<f32>],
    scratch: &mut [Complex<f64>],
) {
    let ([rows, columns], [height, width]) = (shape.plane.map(|n| n as usize), shape.lengths.map(|n| n as usize));
    let bins = width / 2 + 1;
    for (plane, results) in input.chunks_exact(rows * columns).zip(output.chunks_exact_mut(height * bins)) {
        scratch.fill([0.0; 2]);
        for (row, values) in plane.chunks_exact(columns).take(height).enumerate() {
            let line = &mut scratch[reversed(row, height) * width..][..width];
            for (column, value) in values.iter().take(width).enumerate() {
                line[reversed(column, width)][0] = value.get().into();
            }
            butterflies(line, 1, twiddles);
        }
        butterflies(scratch, width, twiddles);
        for (results, line) in results.chunks_exact_mut(bins).zip(scratch.chunks_exact(width)) {
            for (result, value) in results.iter_mut().zip(line) {
                *result = value.map(|part| part as f32);
            }
        }
    }
}

/// Transforms real `values`, padded with zeros to the length of `spectrum`, which is a power of two.
#[doc(hidden)]
pub fn transform_row(values: impl Iterator<Item = f64>, twiddles: Input<Complex<f64>>, spectrum: &mut [Complex<f64>]) {
    spectrum.fill([0.0; 2]);
    for (index, value) in values.enumerate() {
        spectrum[reversed(index, spectrum.len())][0] = value;
    }
    butterflies(spectrum, 1, twiddles);
}

/// COMPLEX_ABS.
#[inline]
pub fn magnitude(value: Complex<f32>) -> f32 {
    let [real, imaginary] = value.map(f64::from);
    libm::sqrt(real * real + imaginary * imaginary) as f32
}
