//! Merging of neighbouring output pixels.
//!
//! A first or a last layer may have too few output channels to fill a register. Then a few pixels of a row count as one, which
//! has the channels of all of them, and a window that covers all of theirs. Each pixel's channels get weights of zero
//! for the taps that only the others have.

use super::numbers::Kind;
use super::{Constants, Conv, Filter, Numbers, Room};
use crate::fast::layout::Layout;
use crate::{Axis, ConvShape};

/// Each further pixel widens the window, and with it the share of products with zero.
const MAX_MERGED_PIXELS: u32 = 4;

/// How many pixels to merge. It is 1 for nearly all layers.
pub(super) fn pixels_to_merge(shape: &ConvShape, numbers: &Numbers, layout: &Layout, room: Room) -> u32 {
    let Axis { size, stride, dilation, output, .. } = shape.window.columns;
    // A tile of one whole register waits for its broadcasts, which two pixels can share.
    let is_one_register = layout.register_bytes == 64 && shape.output_channels == 16;
    let fitting = layout.nr_step as u32 / shape.output_channels;
    let pixels = if is_one_register { 2 } else { fitting.min(MAX_MERGED_PIXELS) };
    // A first layer reads an image's few channels, through small windows that leave no gaps.
    let is_first_layer = shape.groups == 1 && shape.input_channels <= 4 && (stride..16).contains(&size) && size > 1;
    // A last layer writes an image's few channels. It gains only if its windows overlap.
    let is_last_layer = shape.groups == 1 && fitting >= 2 && (stride + 1..16).contains(&size) && room == Room::Ample;
    // Among floats, zero times a neighbour's infinity would be NaN.
    let can_merge = (is_first_layer || is_last_layer) && numbers.kind() != Kind::Floats && dilation <= 1;
    if can_merge && pixels >= 2 && output.is_multiple_of(pixels) { pixels } else { 1 }
}

/// The shape in which each `pixels` of `shape` are one.
pub(super) fn merged(mut shape: ConvShape, pixels: u32) -> ConvShape {
    let columns = &mut shape.window.columns;
    columns.size += (pixels - 1) * columns.stride;
    columns.stride *= pixels;
    columns.output /= pixels;
    shape.output_channels *= pixels;
    shape
}

impl Conv {
    /// Calls `pack` with the constants of the merged shape.
    pub(super) fn with_merged_constants(&self, constants: &Constants, pack: impl FnOnce(&Constants)) {
        if self.merged_pixels == 1 {
            return pack(constants);
        }
        let pixels = self.merged_pixels as usize;
        let merged_width = self.band.window.columns.size as usize;
        // These three are the layer's own.
        let channels = self.channels as usize / pixels;
        let stride = self.band.window.columns.stride as usize / pixels;
        let width = merged_width - (pixels - 1) * stride;
        let locate = |channel: usize, tap: usize| {
            let pixel = channel / channels;
            let column = (tap % merged_width).checked_sub(pixel * stride).filter(|&column| column < width)?;
            (constants.filter.locate)(channel % channels, tap / merged_width * width + column)
        };
        let factor = |channel| (constants.factor)(channel % channels);
        let filter = Filter { locate: &locate, ..constants.filter };
        pack(&Constants { filter, bias: constants.bias, factor: &factor });
    }
}
