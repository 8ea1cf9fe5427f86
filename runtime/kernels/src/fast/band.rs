//! The input of a few output rows, converted once to what tiles multiply and padded, so that tiles meet no edges.

use bytemuck::{Pod, Zeroable};

use super::simd::{Decoding, Simd, WIDE};
use crate::Window;

/// The size that keeps a band in the second-level cache of small CPUs, in values.
const PREFERRED_LENGTH: u64 = 48 * 1024;
/// Only absurd dilations need more; they are left to the reference kernel.
const MAX_LENGTH: u64 = 1 << 25;
/// Reaching this many pixels makes the cost of starting a band small.
const ENOUGH_PIXELS: u32 = 240;

/// The form that a band holds values in.
pub(crate) trait BandValue: Pod {
    fn one(byte: u8, decoding: Decoding) -> Self;

    fn many<S: Simd>(simd: S, bytes: [u8; WIDE], decoding: Decoding) -> [Self; WIDE];

    /// Converts `bytes` into `values` of the same length.
    #[inline(always)]
    fn convert<S: Simd>(simd: S, decoding: Decoding, bytes: &[u8], values: &mut [Self]) {
        let (Some(last_bytes), Some(last_values)) = (bytes.last_chunk(), values.last_chunk_mut()) else {
            return values.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = Self::one(byte, decoding));
        };
        *last_values = Self::many(simd, *last_bytes, decoding);
        for (values, bytes) in values.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
            *values = Self::many(simd, *bytes, decoding);
        }
    }
}

/// The distance from the zero point.
impl BandValue for i16 {
    #[inline(always)]
    fn one(byte: u8, decoding: Decoding) -> Self {
        decoding.apply(byte)
    }

    #[inline(always)]
    fn many<S: Simd>(simd: S, bytes: [u8; WIDE], decoding: Decoding) -> [Self; WIDE] {
        simd.widen(bytes, decoding)
    }
}

/// The distance from the type's lowest value. The zero point is folded into the bias.
impl BandValue for u8 {
    #[inline(always)]
    fn one(byte: u8, decoding: Decoding) -> Self {
        byte ^ decoding.flip
    }

    #[inline(always)]
    fn many<S: Simd>(_: S, mut bytes: [u8; WIDE], decoding: Decoding) -> [Self; WIDE] {
        for byte in &mut bytes {
            *byte ^= decoding.flip;
        }
        bytes
    }
}

/// The layout of one convolution's bands.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    pub(super) window: Window,
    input_channels: u32,
    /// How often each input channel is repeated: a depthwise convolution's multiplier.
    repeats: u32,
    /// The output rows of a full band.
    pub(super) rows: u32,
}

impl Band {
    /// Cuts each image into a multiple of `parts` bands, as far as it has rows.
    pub(super) fn new(window: Window, input_channels: u32, repeats: u32, parts: u32) -> Option<Self> {
        let mut band = Self { window, input_channels, repeats, rows: 1 };
        let line = window.columns.span(window.columns.output).checked_mul(band.pixel_length() as u64)?;
        if window.rows.span(1).checked_mul(line)? > MAX_LENGTH {
            return None;
        }
        let fitting = (PREFERRED_LENGTH / line).saturating_sub(window.rows.span(1)) / u64::from(window.rows.stride) + 1;
        // Rows that two bands share are converted twice, so a tall window wants more rows than the pixels alone call for.
        let overlap = window.rows.span(1).saturating_sub(window.rows.stride.into()) as u32;
        let wanted = ENOUGH_PIXELS.div_ceil(window.columns.output).max(overlap.saturating_mul(4));
        let rows = wanted.min((fitting as u32).max(overlap / window.rows.stride).max(1));
        let count = window.rows.output.div_ceil(rows).next_multiple_of(parts);
        band.rows = window.rows.output.div_ceil(count);
        // Bands of single pixels come in whole tiles.
        if window.columns.output == 1 {
            band.rows = band.rows.next_multiple_of(20).min(window.rows.output);
        }
        (window.rows.span(band.rows).checked_mul(line)? <= MAX_LENGTH).then_some(band)
    }

    pub(super) fn pixel_length(&self) -> usize {
        self.input_channels as usize * self.repeats as usize
    }

    fn line_length(&self) -> usize {
        self.window.columns.span(self.window.columns.output) as usize * self.pixel_length()
    }

    /// The values in a band's buffer. Tiles read a little past the last pixel, and multiply that by zero.
    pub(super) fn length(&self) -> usize {
        (self.window.rows.span(self.rows) as usize * self.line_length() + WIDE).next_multiple_of(64)
    }

    /// The bytes of one input image.
    pub(super) fn image_length(&self) -> usize {
        self.window.rows.input as usize * self.window.columns.input as usize * self.input_channels as usize
    }

    /// Where tap `(row, column)` lies, from its window's origin.
    pub(super) fn tap_offset(&self, row: usize, column: usize) -> usize {
        let Window { rows, columns, .. } = self.window;
        row * rows.dilation as usize * self.line_length() + column * columns.dilation as usize * self.pixel_length()
    }

    /// Where the window of every `every`th output pixel starts, in order and without end.
    #[inline(always)]
    pub(super) fn origins(&self, every: usize) -> impl FnMut() -> usize + use<> {
        let Window { rows, columns, .. } = self.window;
        let (down, right) = (rows.stride as usize * self.line_length(), columns.stride as usize * self.pixel_length());
        let (mut line, mut column) = (0, 0);
        #[inline(always)]
        move || {
            if column >= columns.output as usize {
                (line, column) = (line + down, 0);
            }
            column += every;
            line + (column - every) * right
        }
    }

    /// Fills `buffer` for the output rows `rows`.
    #[inline(always)]
    pub(super) fn fill<S: Simd, V: BandValue>(
        &self,
        simd: S,
        decoding: Decoding,
        image: &[u8],
        rows: core::ops::Range<usize>,
        buffer: &mut [V],
    ) {
        let Window { rows: vertical, columns: horizontal, .. } = self.window;
        let (line_length, repeats, zero) =
            (self.line_length(), self.repeats as usize, V::one(decoding.offset ^ decoding.flip, decoding));
        let (top, padding) = (rows.start * vertical.stride as usize, vertical.padding as usize);
        let lines = vertical.span(rows.len() as u32) as usize;
        let above = padding.saturating_sub(top).min(lines);
        let first_source = top.saturating_sub(padding).min(vertical.input as usize);
        let present = (vertical.input as usize - first_source).min(lines - above);

        let (blank, rest) = buffer[..lines * line_length].split_at_mut(above * line_length);
        let (middle, below) = rest.split_at_mut(present * line_length);
        blank.fill(zero);
        below.fill(zero);

        let source_length = horizontal.input as usize * self.input_channels as usize;
        let sources = &image[first_source * source_length..][..present * source_length];
        let left = (horizontal.padding as usize * self.pixel_length()).min(line_length);
        if (left, repeats, line_length) == (0, 1, source_length) {
            return V::convert(simd, decoding, sources, middle);
        }
        let used = (source_length * repeats).min(line_length - left);
        for (line, source) in middle.chunks_exact_mut(line_length).zip(sources.chunks_exact(source_length)) {
            line[..left].fill(zero);
            line[left + used..].fill(zero);
            let values = &mut line[left..][..used];
            if repeats == 1 {
                V::convert(simd, decoding, &source[..used], values);
            } else {
                values
                    .chunks_exact_mut(repeats)
                    .zip(source)
                    .for_each(|(copies, &byte)| copies.fill(V::one(byte, decoding)));
            }
        }
    }
}
