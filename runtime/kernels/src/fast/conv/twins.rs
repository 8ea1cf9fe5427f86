//! A first layer may have too few output channels to fill a register. Then neighbouring output pixels count as one, which
//! has the channels of all of them, and a window that covers theirs.

use super::numbers::Kind;
use super::{Constants, Conv, Filter, Numbers};
use crate::fast::layout::Layout;
use crate::{Axis, ConvShape};

/// The shape to compute, and the pixels that it joins.
pub(super) fn join(shape: &ConvShape, numbers: &Numbers, layout: &Layout) -> (ConvShape, u32) {
    let (mut joined, Axis { size, stride, dilation, output, .. }) = (*shape, shape.window.columns);
    // A tile of one whole register waits for its broadcasts, which two pixels can share.
    let is_one_register = layout.register == 64 && shape.output_channels == 16;
    let twins = if is_one_register { 2 } else { (layout.unit as u32 / shape.output_channels).min(4) };
    let is_first_layer = shape.groups == 1 && shape.input_channels <= 4 && (stride..16).contains(&size) && size > 1;
    // Among floats, zero times a neighbour's infinity would be NaN.
    if !is_first_layer || numbers.kind() == Kind::Floats || dilation > 1 || twins < 2 || !output.is_multiple_of(twins) {
        return (joined, 1);
    }
    let columns = &mut joined.window.columns;
    (columns.size, columns.stride, columns.output) = (size + (twins - 1) * stride, twins * stride, output / twins);
    joined.output_channels *= twins;
    (joined, twins)
}

impl Conv {
    /// Calls `pack` with the constants of the joined shape.
    pub(super) fn with_twins(&self, constants: &Constants, pack: impl FnOnce(&Constants)) {
        if self.twins == 1 {
            return pack(constants);
        }
        let (twins, columns) = (self.twins as usize, self.band.window.columns);
        let (channels, width, stride) =
            (self.channels as usize / twins, columns.size as usize, columns.stride as usize / twins);
        let own_width = width - (twins - 1) * stride;
        let locate = |channel: usize, tap: usize| {
            let column = (tap % width).checked_sub(channel / channels * stride).filter(|&column| column < own_width)?;
            (constants.filter.locate)(channel % channels, tap / width * own_width + column)
        };
        let factor = |channel| (constants.factor)(channel % channels);
        pack(&Constants {
            filter: Filter { locate: &locate, ..constants.filter },
            bias: constants.bias,
            factor: &factor,
        });
    }
}
