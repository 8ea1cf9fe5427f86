//! The geometry of convolutions and pools, over tensors laid out as batch, row, column, channel.

use bytemuck::{Pod, Zeroable};

/// How a window slides along one axis. The padded input, [`Axis::span`], must fit in an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// The input's length.
    pub input: u32,
    /// The output's length.
    pub output: u32,
    /// The number of taps.
    pub size: u32,
    /// The distance between windows.
    pub stride: u32,
    /// The distance between taps.
    pub dilation: u32,
    /// The padding before the input.
    pub padding: u32,
}

impl Axis {
    /// A window of one tap at each of `length` positions.
    pub fn pointwise(length: u32) -> Self {
        Self { input: length, output: length, size: 1, stride: 1, dilation: 1, padding: 0 }
    }

    /// The length of padded input that `outputs` neighbouring windows cover.
    pub fn span(&self, outputs: u32) -> u64 {
        u64::from(outputs.saturating_sub(1)) * u64::from(self.stride)
            + u64::from(self.size - 1) * u64::from(self.dilation)
            + 1
    }

    /// The taps of window `output` that fall inside the input, each with its position there.
    #[inline(always)]
    pub fn taps(&self, output: usize) -> impl ExactSizeIterator<Item = (usize, usize)> + Clone + use<> {
        let (origin, padding, dilation) =
            (output * self.stride as usize, self.padding as usize, self.dilation as usize);
        let taps_before = |position: usize| match position.saturating_sub(origin) {
            distance if dilation == 1 => distance,
            distance => distance.div_ceil(dilation),
        };
        let end = taps_before(padding + self.input as usize).min(self.size as usize);
        (taps_before(padding)..end).map(move |tap| (tap, origin + tap * dilation - padding))
    }

    /// For a transposed convolution, where each input spreads its taps over the output: the taps that reach `output`,
    /// each with the input that it comes from. There is no dilation.
    #[inline(always)]
    pub fn sources(&self, output: usize) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
        let (position, stride) = (output + self.padding as usize, self.stride as usize);
        let first = (position + 1).saturating_sub(self.size as usize).div_ceil(stride);
        (first..(position / stride + 1).min(self.input as usize)).map(move |input| (position - input * stride, input))
    }
}

/// A window over a batch of images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    /// The number of images.
    pub batches: u32,
    /// Along the height.
    pub rows: Axis,
    /// Along the width.
    pub columns: Axis,
}

impl Window {
    /// The number of taps.
    pub fn size(&self) -> usize {
        self.rows.size as usize * self.columns.size as usize
    }

    /// Whether each output pixel has one tap, at its own place in the input.
    pub fn is_pointwise(&self) -> bool {
        [self.rows, self.columns]
            .iter()
            .all(|axis| (axis.size, axis.stride, axis.padding, axis.output) == (1, 1, 0, axis.input))
    }

    /// The number of output pixels in the whole batch.
    pub fn output_pixels(&self) -> usize {
        self.batches as usize * self.rows.output as usize * self.columns.output as usize
    }

    /// For each output pixel in order, its taps that are not padding.
    #[inline(always)]
    pub fn patches(&self) -> impl Iterator<Item = Patch<'_>> {
        self.patches_from(0)
    }

    /// The patches from the row numbered `first` among those of all images.
    #[inline(always)]
    pub(crate) fn patches_from(&self, first: usize) -> impl Iterator<Item = Patch<'_>> {
        let (height, width) = (self.rows.output as usize, self.columns.output as usize);
        (first..self.batches as usize * height).flat_map(move |line| {
            (0..width).map(move |column| Patch { window: self, batch: line / height, row: line % height, column })
        })
    }
}

/// One position of a [`Window`].
#[derive(Clone, Copy)]
pub struct Patch<'a> {
    window: &'a Window,
    batch: usize,
    row: usize,
    column: usize,
}

impl Patch<'_> {
    /// The number of taps that are not padding.
    #[inline(always)]
    pub fn count(self) -> usize {
        self.window.rows.taps(self.row).len() * self.window.columns.taps(self.column).len()
    }

    /// Folds over those taps in order, giving each one's number in the window and its pixel's number in the input.
    #[inline(always)]
    pub fn fold<S>(self, mut state: S, mut step: impl FnMut(S, usize, usize) -> S) -> S {
        let Window { rows, columns, .. } = self.window;
        let column_taps = columns.taps(self.column);
        for (tap_row, row) in rows.taps(self.row) {
            let line = (self.batch * rows.input as usize + row) * columns.input as usize;
            for (tap_column, column) in column_taps.clone() {
                state = step(state, tap_row * columns.size as usize + tap_column, line + column);
            }
        }
        state
    }
}

/// The shape of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ConvShape {
    /// Its window.
    pub window: Window,
    /// The channels of the input.
    pub input_channels: u32,
    /// The channels of the output.
    pub output_channels: u32,
    /// Into how many equal runs both are cut. In a depthwise convolution, each input channel is a group.
    pub groups: u32,
}

impl ConvShape {
    /// The multiply-adds of one run, padding included.
    pub fn macs(&self) -> u64 {
        let depth = self.window.size() as u64 * u64::from(self.input_channels / self.groups);
        (self.window.output_pixels() as u64 * u64::from(self.output_channels)).saturating_mul(depth)
    }
}
