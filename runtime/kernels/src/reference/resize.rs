//! RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR.

use bytemuck::{Pod, Zeroable};

use crate::fixed_point::round_f32;
use crate::{Input, Quantized};

/// How one axis is stretched. Both lengths are at least 1.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Stretch {
    /// The input's length.
    pub input: u32,
    /// The output's.
    pub output: u32,
    step: f32,
    /// The step with 10 fraction bits.
    fixed_step: u32,
    align_corners: u16,
    half_pixel: u16,
}

/// The two input positions around an output position, and the weight of each.
#[derive(Clone, Copy)]
pub struct Between<W> {
    /// In the input.
    pub positions: [usize; 2],
    /// Of each.
    pub weights: [W; 2],
}

impl Stretch {
    /// From `input` to `output` positions, unless the input is too long for fixed point.
    pub fn new(input: u32, output: u32, align_corners: bool, half_pixel: bool) -> Option<Self> {
        let (from, to) = if align_corners && output > 1 { (input - 1, output - 1) } else { (input, output) };
        Some(Self {
            input,
            output,
            step: from as f32 / to as f32,
            fixed_step: from.checked_mul(1024)?.checked_add(to / 2)? / to,
            align_corners: align_corners.into(),
            half_pixel: half_pixel.into(),
        })
    }

    fn inside(&self, position: i64) -> usize {
        position.clamp(0, i64::from(self.input) - 1) as usize
    }

    /// Where output `index` lies, for a blend in float32.
    #[inline(always)]
    pub fn float(&self, index: usize) -> Between<f32> {
        let index = index as f32;
        let position = if self.half_pixel == 1 { (index + 0.5) * self.step - 0.5 } else { index * self.step };
        // The position is above -1, so truncating and clamping is as good as the floor.
        let whole = position as i32;
        let positions = [whole, whole + i32::from(position > whole as f32)].map(|at| self.inside(at.into()));
        let fraction = position - positions[0] as f32;
        Between { positions, weights: [1.0 - fraction, fraction] }
    }

    /// The two inputs that an output lies between, with weights that add up to 1024.
    #[inline(always)]
    pub fn fixed(&self, index: usize) -> Between<i32> {
        let step = i64::from(self.fixed_step);
        let position = index as i64 * step + if self.half_pixel == 1 { step / 2 - 512 } else { 0 };
        let positions = [position / 1024, (position + 1023) / 1024].map(|at| self.inside(at));
        // Between equal positions any weights that sum to one give the same, and these cannot overflow.
        let fraction = if positions[0] == positions[1] { 0 } else { (position % 1024) as i32 };
        Between { positions, weights: [1024 - fraction, fraction] }
    }

    /// The input that is nearest to output `index`.
    pub fn nearest(&self, index: usize) -> usize {
        let position = (index as f32 + if self.half_pixel == 1 { 0.5 } else { 0.0 }) * self.step;
        self.inside(if self.align_corners == 1 { round_f32(position) } else { position as i32 }.into())
    }
}

/// The shape of a resize.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ResizeShape {
    /// Along the height.
    pub rows: Stretch,
    /// Along the width.
    pub columns: Stretch,
    /// The channels of a pixel.
    pub channels: u32,
}

impl ResizeShape {
    /// Each output row, from the one numbered `first` on, with the number of its image's first row in the input and its
    /// own number in its image.
    pub(crate) fn lines<'a, T>(
        &self,
        pixel: usize,
        first: usize,
        output: &'a mut [T],
    ) -> impl Iterator<Item = (usize, usize, &'a mut [T])> {
        let (from, to) = (self.rows.input as usize, self.rows.output as usize);
        let lines = output.chunks_exact_mut(self.columns.output as usize * pixel).zip(first..);
        lines.map(move |(results, line)| (line / to * from, line % to, results))
    }

    /// `blend` gets the four corners, left column first, and the weights of the rows and of the columns.
    #[inline(always)]
    fn bilinear<T: Copy, W: Copy>(
        &self,
        input: Input<T>,
        output: &mut [T],
        between: impl Fn(&Stretch, usize) -> Between<W>,
        blend: impl Fn([T; 4], [W; 2], [W; 2]) -> T,
    ) {
        let (channels, width) = (self.channels as usize, self.columns.input as usize);
        for (first_row, row, results) in self.lines(channels, 0, output) {
            let y = between(&self.rows, row);
            for (column, results) in results.chunks_exact_mut(channels).enumerate() {
                let x = between(&self.columns, column);
                let corners = [0, 1, 2, 3]
                    .map(|corner| ((first_row + y.positions[corner % 2]) * width + x.positions[corner / 2]) * channels);
                for (channel, result) in results.iter_mut().enumerate() {
                    *result = blend(corners.map(|at| input[at + channel].get()), y.weights, x.weights);
                }
            }
        }
    }
}

#[inline(always)]
fn blend_floats(corners: [f32; 4], y: [f32; 2], x: [f32; 2]) -> f32 {
    corners[0] * y[0] * x[0] + corners[1] * y[1] * x[0] + corners[2] * y[0] * x[1] + corners[3] * y[1] * x[1]
}

/// Bilinear, on float32.
pub fn bilinear_float(shape: &ResizeShape, input: Input<f32>, output: &mut [f32]) {
    shape.bilinear(input, output, Stretch::float, blend_floats);
}

/// Bilinear, on uint8, which is defined in float32.
pub fn bilinear_uint8(shape: &ResizeShape, input: Input<u8>, output: &mut [u8]) {
    shape.bilinear(input, output, Stretch::float, |corners, y, x| {
        (blend_floats(corners.map(f32::from), y, x) + 0.5) as u8
    });
}

/// Bilinear, on int8 and int16, which is defined in fixed point.
pub fn bilinear_fixed<T: Quantized>(shape: &ResizeShape, input: Input<T>, output: &mut [T]) {
    shape.bilinear(input, output, Stretch::fixed, |corners, y, x| {
        let sum: i64 =
            (0..4).map(|corner| i64::from(corners[corner].into()) * i64::from(y[corner % 2] * x[corner / 2])).sum();
        T::saturate(((sum + sum.signum() * (1 << 19)) / (1 << 20)) as i32)
    });
}

/// Nearest neighbour, on elements of `width` bytes.
pub fn nearest(shape: &ResizeShape, width: usize, input: &[u8], output: &mut [u8]) {
    let pixel = shape.channels as usize * width;
    let mut previous: Option<(usize, &[u8])> = None;
    for (first_row, row, results) in shape.lines(pixel, 0, output) {
        let line = (first_row + shape.rows.nearest(row)) * shape.columns.input as usize;
        if let Some((_, same)) = previous.filter(|&(source, _)| source == line) {
            results.copy_from_slice(same);
            continue;
        }
        for (column, result) in results.chunks_exact_mut(pixel).enumerate() {
            result.copy_from_slice(&input[(line + shape.columns.nearest(column)) * pixel..][..pixel]);
        }
        previous = Some((line, results));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounded step carries the last of 55 columns past the only input column, where LiteRT reads the next row.
    #[test]
    fn a_position_past_the_edge_takes_the_edge() {
        let [rows, columns] = [(2, 2), (1, 55)].map(|(from, to)| Stretch::new(from, to, false, false).unwrap());
        let mut output = [0i8; 110];
        bilinear_fixed(&ResizeShape { rows, columns, channels: 1 }, crate::input(&[10, 100]), &mut output);
        assert_eq!(output.as_chunks::<55>().0, [[10; 55], [100; 55]]);
    }
}
