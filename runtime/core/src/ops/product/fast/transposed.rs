//! TRANSPOSE_CONV on the fast kernels.
//!
//! Each *phase*, the remainder of an output position by the stride, has taps of its own. One ordinary convolution computes
//! all phases as channels, and copies then deal those out to their pixels. This is the sub-pixel convolution of Shi et al.,
//! *Is the deconvolution layer the same as a convolutional layer?* (2016).

use edgerun_kernels::{Axis, ConvShape, Walk, Window};

use super::{Product, System, WeightOrder};
use crate::ops::movement::StridedCopy;
use crate::ops::prelude::*;

/// Each phase takes a step, and there are as many as the two strides multiply to.
const MAX_PHASES: u32 = 64;
/// The first release left longer strides to the reference kernel, which needs no scratch.
const MAX_RELEASED_STRIDE: u32 = 8;
/// The most elements that are held in scratch before they are dealt out.
const MAX_PHASE_ELEMENTS: u32 = 1 << 26;

/// The axis of the ordinary convolution that gives every phase along `axis`.
fn phase_axis(axis: Axis) -> Axis {
    let size = axis.size.div_ceil(axis.stride);
    let output = (axis.output - 1 + axis.padding) / axis.stride + 1;
    Axis { output, size, padding: size - 1, ..Axis::pointwise(axis.input) }
}

/// Where the weights of a `channel` of that convolution start for its `tap`, unless the phase has no such tap.
pub(super) fn locate(shape: &ConvShape, channel: usize, tap: usize) -> Option<usize> {
    let Window { rows, columns, .. } = shape.window;
    let phase = channel as u32 / shape.output_channels;
    let filter = channel as u32 % shape.output_channels;
    let height = rows.size.div_ceil(rows.stride);
    let width = columns.size.div_ceil(columns.stride);
    // The taps are mirrored.
    let row = phase / columns.stride + rows.stride * (height - 1 - tap as u32 / width);
    let column = phase % columns.stride + columns.stride * (width - 1 - tap as u32 % width);
    let is_inside = row < rows.size && column < columns.size;
    is_inside.then(|| (((filter * rows.size + row) * columns.size + column) * shape.input_channels) as usize)
}

impl<'a> System<'a> {
    pub(in crate::ops::product) fn emit_transposed(
        self,
        choice: &mut Choice<'_, 'a>,
        product: &Product<ConvShape>,
    ) -> Result<bool> {
        let Window { batches, rows, columns } = product.shape.window;
        let channels = product.shape.output_channels;
        let window = Window { batches, rows: phase_axis(rows), columns: phase_axis(columns) };
        let dealt =
            Shape::new([batches, window.rows.output, window.columns.output, rows.stride, columns.stride, channels])?;
        let has_few_phases = match choice.has_ample_room() {
            true => rows.stride.saturating_mul(columns.stride) <= MAX_PHASES,
            false => rows.stride.max(columns.stride) <= MAX_RELEASED_STRIDE,
        };
        if !has_few_phases || dealt.count() >= MAX_PHASE_ELEMENTS {
            return Ok(false);
        }
        let shape = ConvShape { window, output_channels: channels * rows.stride * columns.stride, ..product.shape };
        let order = WeightOrder::Phases(product.shape);
        let Some(conv) = self.lay_out_packed(choice, product, shape, order) else { return Ok(false) };
        let width = self.element_bytes();
        let phases = choice.scratch(u64::from(dealt.count() * width))?;
        self.emit_packed(choice, &Product { output: phases, ..*product }, conv, order)?;

        let from = dealt.strides();
        let to = Shape::new([batches, rows.output, columns.output, channels])?.strides();
        let along = |axis: Axis, first: u32, index: usize| {
            ((axis.output - first).div_ceil(axis.stride), [from[index], to[index] * axis.stride as i32])
        };
        for row in 0..rows.stride.min(rows.output) {
            for column in 0..columns.stride.min(columns.output) {
                let y = row + rows.padding;
                let x = column + columns.padding;
                let position = [y / rows.stride, x / columns.stride, y % rows.stride, x % columns.stride];
                let source = position.iter().zip(&from[1..]).map(|(at, &stride)| at * stride as u32).sum();
                let target = row * to[1] as u32 + column * to[2] as u32;
                let axes =
                    [(batches, [from[0], to[0]]), along(rows, row, 1), along(columns, column, 2), (channels, [1, 1])];
                let walk = Walk::new([source, target], axes.into_iter());
                let copy = StridedCopy { input: phases, output: product.output, walk, width };
                choice.emit_shared(Shared::Copy, "simd transposed conv", &copy)?;
            }
        }
        Ok(true)
    }
}
