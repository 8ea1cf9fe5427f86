//! A *band* is the input of a few output rows. It is converted once to what the micro-kernels multiply, and padded, so
//! that they meet no edges. It stands in for an im2col matrix, which would hold each value once for every tap.

use core::ops::Range;

use bytemuck::{Pod, Zeroable, cast};

use crate::Window;
use crate::fast::bytes::load;
use crate::fast::requantize::Decoding;
use crate::fast::simd::{Simd, WIDE};

/// Only absurd dilations need more bytes; they are left to the reference kernel.
const MAX_LENGTH: u64 = 1 << 26;
/// The widest load or store, by which either may pass the end of what it is meant for.
const SLACK: usize = 64;

/// How an input's bytes get into a band.
#[derive(Clone, Copy)]
pub(super) enum Conversion {
    /// Each with some bits flipped. Padding is the byte `zero`.
    Flip { flip: u8, zero: u8 },
    /// Each as its 16-bit distance from the zero point.
    Widen(Decoding),
}

/// Converts `from` into the start of `to` in blocks, of which the last steps back to be whole. It gives `None` if
/// `from` is shorter than one block.
#[inline(always)]
fn in_blocks<const N: usize, const M: usize>(
    from: &[u8],
    to: &mut [u8],
    convert: impl Fn([u8; N]) -> [u8; M],
) -> Option<()> {
    let to = &mut to[..from.len() * (M / N)];
    *to.last_chunk_mut()? = convert(*from.last_chunk()?);
    for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        *to = convert(*from);
    }
    Some(())
}

#[inline(always)]
fn flipped<const N: usize>(mut bytes: [u8; N], flip: u8) -> [u8; N] {
    for byte in &mut bytes {
        *byte ^= flip;
    }
    bytes
}

impl Conversion {
    /// The bytes that one byte becomes.
    fn growth(self) -> usize {
        1 + usize::from(matches!(self, Self::Widen(_)))
    }

    fn zero(self) -> u8 {
        if let Self::Flip { zero, .. } = self { zero } else { 0 }
    }

    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, from: &[u8], to: &mut [u8]) {
        match self {
            Self::Flip { flip, .. } => {
                let flip_long = inlined!(|block| flipped::<64>(block, flip));
                let flip_short = inlined!(|block| flipped::<16>(block, flip));
                if in_blocks(from, to, flip_long).is_none() && in_blocks(from, to, flip_short).is_none() {
                    for (to, byte) in to.iter_mut().zip(from) {
                        *to = byte ^ flip;
                    }
                }
            }
            Self::Widen(decoding) => {
                let widen = inlined!(|block| cast::<_, [u8; 2 * WIDE]>(simd.widen(block, decoding)));
                if in_blocks(from, to, widen).is_none() {
                    for (to, &byte) in to.as_chunks_mut().0.iter_mut().zip(from) {
                        *to = decoding.apply(byte).to_le_bytes();
                    }
                }
            }
        }
    }
}

/// What the size of a band is chosen from.
pub(super) struct BandBudget {
    /// The most bytes that keep it in the cache.
    pub(super) length: u64,
    /// The output rows that make the cost of starting a band small.
    pub(super) rows: u32,
    /// The number of bands should be a multiple of this, so that all threads get as many.
    pub(super) threads: u32,
}

/// The rows of each band, when `rows` go into bands of at most `most`, and all `threads` get as many bands.
pub(super) fn even_share(rows: u32, most: u32, threads: u32) -> u32 {
    rows.div_ceil(rows.div_ceil(most.max(1)).next_multiple_of(threads))
}

/// The layout of one convolution's bands. A *line* is a row of the padded input. Lengths and offsets are in bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    pub(super) window: Window,
    /// Of one element in the input.
    pub(super) element_bytes: u32,
    pub(super) input_pixel_bytes: u32,
    /// How often each input channel is repeated. Only a depthwise convolution has more than 1.
    pub(super) depth_multiplier: u32,
    /// Of one pixel in the band.
    pub(super) pixel_bytes: u32,
    /// A line's columns are dealt out to this many *planes*. With one for each step of the stride, a tap's values for a
    /// whole output row lie side by side, as strips need them.
    pub(super) planes: u32,
    /// The output rows of a full band.
    pub(super) rows: u32,
    pub(super) plane_bytes: u32,
}

impl Band {
    /// This band with its rows chosen, unless it would be absurdly large.
    pub(super) fn sized(mut self, budget: BandBudget) -> Option<Self> {
        let Window { rows, columns, .. } = self.window;
        let planes = u64::from(self.planes);
        let span = columns.span(columns.output);
        // An upper bound: each plane may round up by a pixel, and have its slack.
        let line_length = (span + planes).checked_mul(self.pixel_bytes.into())? + 2 * SLACK as u64 * (planes - 1);
        self.rows = self.choose_rows(budget, line_length);
        if rows.span(self.rows).checked_mul(line_length)? > MAX_LENGTH {
            return None;
        }
        let values = (span as u32).div_ceil(self.planes) * self.pixel_bytes;
        let slack = SLACK as u32;
        self.plane_bytes = if self.planes == 1 { values } else { (values + slack - 1).next_multiple_of(slack) };
        Some(self)
    }

    fn choose_rows(&self, budget: BandBudget, line_length: u64) -> u32 {
        let Window { rows, columns, .. } = self.window;
        let fitting = (budget.length / line_length).saturating_sub(rows.span(1)) / u64::from(rows.stride) + 1;
        // Lines that two bands share are converted twice. So a tall window wants four times as many rows as it has
        // shared lines, and gets twice as many new lines as shared ones even if they do not fit.
        let shared = rows.span(1).saturating_sub(rows.stride.into()) as u32;
        let wanted = budget.rows.max(shared.saturating_mul(4));
        let allowed = (fitting as u32).max((shared / rows.stride).saturating_mul(2));
        let even_share = even_share(rows.output, wanted.min(allowed), budget.threads);
        if columns.output != 1 {
            return even_share;
        }
        // Rows of single pixels come in whole tiles: 5 suits the usual MR, and 40 every one.
        even_share.next_multiple_of(if even_share >= 100 { 40 } else { 5 }).min(rows.output)
    }

    pub(super) fn line_length(&self) -> usize {
        self.plane_bytes as usize * self.planes as usize
    }

    /// The bytes of a band's buffer.
    pub(super) fn length(&self) -> usize {
        (self.window.rows.span(self.rows) as usize * self.line_length() + 2 * SLACK).next_multiple_of(SLACK)
    }

    /// The bytes of one input image.
    pub(super) fn image_length(&self) -> usize {
        self.window.rows.input as usize * self.window.columns.input as usize * self.input_pixel_bytes as usize
    }

    /// Where the tap in `row` and `column` of a window lies, from the window's origin.
    pub(super) fn tap_offset(&self, row: usize, column: usize) -> usize {
        let planes = self.planes as usize;
        let line = row * self.window.rows.dilation as usize;
        let column = column * self.window.columns.dilation as usize;
        line * self.line_length()
            + column % planes * self.plane_bytes as usize
            + column / planes * self.pixel_bytes as usize
    }

    /// Writes where the window of every `every`th output pixel starts.
    pub(super) fn write_origins(&self, every: u32, origins: &mut [u32]) {
        let Window { rows, columns, .. } = self.window;
        for (row, origins) in (0..).zip(origins.chunks_mut((columns.output / every) as usize)) {
            let start = row * rows.stride * self.line_length() as u32;
            for (column, origin) in (0..).zip(origins) {
                *origin = start + column * every * columns.stride * self.pixel_bytes;
            }
        }
    }

    /// Fills `buffer` for the output rows `rows`.
    #[inline(always)]
    pub(super) fn fill<S: Simd>(
        &self,
        simd: S,
        conversion: Conversion,
        image: &[u8],
        rows: Range<usize>,
        buffer: &mut [u8],
    ) {
        let Window { rows: vertical, columns: horizontal, .. } = self.window;
        let line_length = self.line_length();
        let zero = conversion.zero();

        // Of the band's lines, `above` are padding, `present` come from the image, and the rest are padding again.
        let top = rows.start * vertical.stride as usize;
        let lines = vertical.span(rows.len() as u32) as usize;
        let above = (vertical.padding as usize).saturating_sub(top).min(lines);
        let first_source = top.saturating_sub(vertical.padding as usize).min(vertical.input as usize);
        let present = (vertical.input as usize - first_source).min(lines - above);
        buffer[..above * line_length].fill(zero);
        buffer[(above + present) * line_length..lines * line_length].fill(zero);
        let middle = &mut buffer[above * line_length..];

        let source_length = horizontal.input as usize * self.input_pixel_bytes as usize;
        let sources = &image[first_source * source_length..];
        let keeps_columns = horizontal.padding == 0 && self.depth_multiplier == 1 && self.planes == 1;
        if keeps_columns && line_length == source_length * conversion.growth() {
            return conversion.apply(simd, &sources[..present * source_length], middle);
        }

        let planes = self.planes as usize;
        let pixel = self.pixel_bytes as usize;
        let span = horizontal.span(horizontal.output) as usize;
        for plane in 0..planes.min(span) {
            // The plane's columns are padding up to `left`, the image's up to `right`, and padding up to `end`.
            let columns_before = |column: usize| column.min(span).saturating_sub(plane).div_ceil(planes);
            let left = columns_before(horizontal.padding as usize);
            let right = columns_before((horizontal.padding + horizontal.input) as usize);
            let end = columns_before(span);
            let first_column = (left * planes + plane).saturating_sub(horizontal.padding as usize);
            let first = first_column * self.input_pixel_bytes as usize;
            for row in 0..present {
                let line = &mut middle[row * line_length + plane * self.plane_bytes as usize..];
                // What a margin writes past its end is a later line's, or is zero too.
                blank(line, left * pixel, zero);
                // A window of one row skips the lines between its steps.
                if right > left && (vertical.size > 1 || ((above + row) as u32).is_multiple_of(vertical.stride)) {
                    let source = &sources[row * source_length + first..];
                    self.fill_columns(simd, conversion, source, right - left, &mut line[left * pixel..]);
                }
                blank(&mut line[right * pixel..], (end - right) * pixel, zero);
            }
        }
    }

    /// Converts `count` pixels of one plane. Where there are several planes, it may write [`SLACK`] past them.
    #[inline(always)]
    fn fill_columns<S: Simd>(&self, simd: S, conversion: Conversion, from: &[u8], count: usize, to: &mut [u8]) {
        let input_pixel = self.input_pixel_bytes as usize;
        let pixels =
            StridedPixels { count, length: self.pixel_bytes as usize, step: input_pixel * self.planes as usize };
        match conversion {
            _ if self.depth_multiplier == 1 && self.planes == 1 => {
                conversion.apply(simd, &from[..count * input_pixel], to)
            }
            Conversion::Flip { flip, .. } if self.depth_multiplier == 1 => match pixels.length {
                ..=16 => pixels.copy::<16>(flip, from, to),
                17..=32 => pixels.copy::<32>(flip, from, to),
                _ => pixels.copy::<SLACK>(flip, from, to),
            },
            Conversion::Flip { flip, .. } => match self.element_bytes {
                1 => self.repeat_channels(pixels, from, to, |[byte]| [byte ^ flip]),
                2 => self.repeat_channels(pixels, from, to, |short: [u8; 2]| short),
                _ => self.repeat_channels(pixels, from, to, |float: [u8; 4]| float),
            },
            Conversion::Widen(decoding) => {
                self.repeat_channels(pixels, from, to, |[byte]| decoding.apply(byte).to_le_bytes())
            }
        }
    }

    /// Converts each value of `pixels`, and writes it as often as the depth multiplier says.
    #[inline(never)]
    fn repeat_channels<const FROM: usize, const TO: usize>(
        &self,
        pixels: StridedPixels,
        from: &[u8],
        to: &mut [u8],
        convert: impl Fn([u8; FROM]) -> [u8; TO],
    ) {
        /// More than any depth multiplier. A whole block is quicker to write, and the next value overwrites the excess.
        const BLOCK: usize = super::GEMM_DEPTH_MULTIPLIER as usize;
        let copies = self.depth_multiplier as usize;
        let mut rest = to[..pixels.count * pixels.length].as_chunks_mut::<TO>().0;
        for column in 0..pixels.count {
            for &value in from[column * pixels.step..][..self.input_pixel_bytes as usize].as_chunks().0 {
                match rest.first_chunk_mut::<BLOCK>() {
                    Some(block) => *block = [convert(value); BLOCK],
                    None => rest.fill(convert(value)),
                }
                rest = &mut rest[copies..];
            }
        }
    }
}

/// Fills the first `length` bytes, and perhaps up to [`SLACK`] less one after them.
#[inline(always)]
fn blank(bytes: &mut [u8], length: usize, zero: u8) {
    match length {
        0 => {}
        1..=SLACK => bytes[..SLACK].fill(zero),
        _ => bytes[..length].fill(zero),
    }
}

/// The pixels of an input row that go to one plane.
#[derive(Clone, Copy)]
struct StridedPixels {
    count: usize,
    /// The bytes of each.
    length: usize,
    /// The bytes from one to the next in the input.
    step: usize,
}

impl StridedPixels {
    /// Copies them side by side. Whole blocks are quicker than exact lengths, and the next pixel overwrites the excess.
    #[inline(always)]
    fn copy<const BLOCK: usize>(self, flip: u8, from: &[u8], to: &mut [u8]) {
        let mut copy_block = inlined!(|source: usize, place: usize| {
            to[place..][..BLOCK].copy_from_slice(&flipped::<BLOCK>(load(&from[source..]), flip));
        });
        for column in 0..self.count {
            copy_block(column * self.step, column * self.length);
            let mut offset = BLOCK;
            while BLOCK == SLACK && offset < self.length {
                copy_block(column * self.step + offset, column * self.length + offset);
                offset += BLOCK;
            }
        }
    }
}
