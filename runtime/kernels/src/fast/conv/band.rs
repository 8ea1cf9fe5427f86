//! The input of a few output rows, converted once to what tiles multiply and padded, so that tiles meet no edges.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::Window;
use crate::fast::bytes::load;
use crate::fast::simd::{Decoding, Simd, WIDE};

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

/// Converts `from` into the start of `to` in blocks, of which the last steps back to be whole.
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
    pub(super) fn apply<S: Simd>(self, simd: S, from: &[u8], to: &mut [u8]) {
        match self {
            Self::Flip { flip, .. } => {
                if in_blocks::<64, 64>(
                    from,
                    to,
                    #[inline(always)]
                    |block| flipped(block, flip),
                )
                .is_none()
                    && in_blocks::<16, 16>(
                        from,
                        to,
                        #[inline(always)]
                        |block| flipped(block, flip),
                    )
                    .is_none()
                {
                    to.iter_mut().zip(from).for_each(|(to, byte)| *to = byte ^ flip);
                }
            }
            Self::Widen(decoding) => {
                if in_blocks::<WIDE, { 2 * WIDE }>(
                    from,
                    to,
                    #[inline(always)]
                    |block| bytemuck::cast(simd.widen(block, decoding)),
                )
                .is_none()
                {
                    to.as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(from)
                        .for_each(|(to, &byte)| *to = decoding.apply(byte).to_le_bytes());
                }
            }
        }
    }
}

/// What a band's size is chosen from.
pub(super) struct Wishes {
    /// The bytes that keep it in the cache.
    pub(super) length: u64,
    /// The output rows that make the cost of starting a band small.
    pub(super) rows: u32,
    /// What the number of bands should be a multiple of.
    pub(super) parts: u32,
}

/// The layout of one convolution's bands. Lengths and offsets are in bytes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Band {
    pub(super) window: Window,
    /// Of one element and of one pixel in the input.
    pub(super) element: u32,
    pub(super) input_pixel: u32,
    /// How often each input channel is repeated: a depthwise convolution's multiplier.
    pub(super) repeats: u32,
    /// Of one pixel in the band.
    pub(super) pixel: u32,
    /// A line's columns are dealt out to this many planes. With one for each step of the stride, a tap's values for a
    /// whole output row lie side by side.
    pub(super) planes: u32,
    /// The output rows of a full band.
    pub(super) rows: u32,
    pub(super) plane: u32,
}

impl Band {
    /// The same with its rows chosen, unless it would be absurdly large.
    pub(super) fn sized(mut self, wishes: Wishes) -> Option<Self> {
        let Window { rows, columns, .. } = self.window;
        let line = (columns.span(columns.output) + u64::from(self.planes)).checked_mul(self.pixel.into())?
            + 2 * SLACK as u64 * u64::from(self.planes - 1);
        let fitting = (wishes.length / line).saturating_sub(rows.span(1)) / u64::from(rows.stride) + 1;
        // Rows that two bands share are converted twice, so a tall window wants more rows than would otherwise do.
        let overlap = rows.span(1).saturating_sub(rows.stride.into()) as u32;
        let wanted = wishes
            .rows
            .max(overlap.saturating_mul(4))
            .min((fitting as u32).max((overlap / rows.stride).saturating_mul(2)));
        let count = rows.output.div_ceil(wanted.max(1)).next_multiple_of(wishes.parts);
        self.rows = rows.output.div_ceil(count);
        // Bands of single pixels come in whole tiles.
        if columns.output == 1 {
            self.rows = self.rows.next_multiple_of(if self.rows >= 100 { 40 } else { 5 }).min(rows.output);
        }
        if rows.span(self.rows).checked_mul(line)? > MAX_LENGTH {
            return None;
        }
        let (span, slack) = (columns.span(columns.output) as u32, SLACK as u32);
        self.plane = match self.planes {
            1 => span * self.pixel,
            planes => (span.div_ceil(planes) * self.pixel + slack - 1).next_multiple_of(slack),
        };
        Some(self)
    }

    fn plane_length(&self) -> usize {
        self.plane as usize
    }

    pub(super) fn line_length(&self) -> usize {
        self.plane_length() * self.planes as usize
    }

    /// Of its buffer.
    pub(super) fn length(&self) -> usize {
        (self.window.rows.span(self.rows) as usize * self.line_length() + 2 * SLACK).next_multiple_of(SLACK)
    }

    /// Of one input image.
    pub(super) fn image_length(&self) -> usize {
        self.window.rows.input as usize * self.window.columns.input as usize * self.input_pixel as usize
    }

    /// Where tap `(row, column)` lies, from its window's origin.
    pub(super) fn tap_offset(&self, row: usize, column: usize) -> usize {
        let (Window { rows, columns, .. }, planes) = (self.window, self.planes as usize);
        let column = column * columns.dilation as usize;
        row * rows.dilation as usize * self.line_length()
            + column % planes * self.plane_length()
            + column / planes * self.pixel as usize
    }

    /// Writes where the window of every `every`th output pixel starts.
    pub(super) fn write_origins(&self, every: u32, origins: &mut [u32]) {
        let Window { rows, columns, .. } = self.window;
        for (line, origins) in (0..).zip(origins.chunks_mut((columns.output / every) as usize)) {
            for (column, origin) in (0..).zip(origins) {
                *origin = line * rows.stride * self.line_length() as u32 + column * every * columns.stride * self.pixel;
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
        let (Window { rows: vertical, columns: horizontal, .. }, line_length) = (self.window, self.line_length());
        let (top, padding) = (rows.start * vertical.stride as usize, vertical.padding as usize);
        let lines = vertical.span(rows.len() as u32) as usize;
        let above = padding.saturating_sub(top).min(lines);
        let first_source = top.saturating_sub(padding).min(vertical.input as usize);
        let present = (vertical.input as usize - first_source).min(lines - above);

        let zero = conversion.zero();
        buffer[..above * line_length].fill(zero);
        buffer[(above + present) * line_length..lines * line_length].fill(zero);
        let middle = &mut buffer[above * line_length..];

        let source_length = horizontal.input as usize * self.input_pixel as usize;
        let sources = &image[first_source * source_length..];
        if (horizontal.padding, self.repeats, self.planes, line_length)
            == (0, 1, 1, source_length * conversion.growth())
        {
            return conversion.apply(simd, &sources[..present * source_length], middle);
        }
        let (planes, pixel, span) =
            (self.planes as usize, self.pixel as usize, horizontal.span(horizontal.output) as usize);
        for plane in 0..planes.min(span) {
            // The plane's columns that lie before the padded column `end`.
            let before = |end: usize| end.min(span).saturating_sub(plane).div_ceil(planes);
            let [left, right, end] =
                [horizontal.padding as usize, (horizontal.padding + horizontal.input) as usize, span].map(before);
            let first = (left * planes + plane).saturating_sub(horizontal.padding as usize) * self.input_pixel as usize;
            for row in 0..present {
                let line = &mut middle[row * line_length + plane * self.plane_length()..];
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
        let [input_pixel, pixel, element] = [self.input_pixel, self.pixel, self.element].map(|length| length as usize);
        let step = input_pixel * self.planes as usize;
        match (conversion, self.repeats, self.planes) {
            (_, 1, 1) => conversion.apply(simd, &from[..count * input_pixel], to),
            (Conversion::Flip { flip, .. }, 1, _) if pixel <= 16 => deal::<16>(flip, [step, pixel, count], from, to),
            (Conversion::Flip { flip, .. }, 1, _) if pixel <= 32 => deal::<32>(flip, [step, pixel, count], from, to),
            (Conversion::Flip { flip, .. }, 1, _) => deal::<64>(flip, [step, pixel, count], from, to),
            _ => {
                let size = element * conversion.growth();
                for (column, to) in to.chunks_exact_mut(pixel).take(count).enumerate() {
                    let values = from[column * step..][..input_pixel].chunks_exact(element);
                    for (copies, value) in to.chunks_exact_mut(size * self.repeats as usize).zip(values) {
                        let mut converted = [0; 4];
                        conversion.apply(simd, value, &mut converted);
                        copies.iter_mut().zip(converted[..size].iter().cycle()).for_each(|(to, &byte)| *to = byte);
                    }
                }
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

/// Copies `count` pixels that lie `step` apart. Whole blocks are quicker than exact lengths, and the next pixel overwrites
/// the excess.
#[inline(always)]
fn deal<const BLOCK: usize>(flip: u8, [step, pixel, count]: [usize; 3], from: &[u8], to: &mut [u8]) {
    let mut copy = inlined!(|source: usize, place: usize| {
        to[place..][..BLOCK].copy_from_slice(&flipped::<BLOCK>(load(&from[source..]), flip));
    },);
    for column in 0..count {
        copy(column * step, column * pixel);
        let mut offset = BLOCK;
        while BLOCK == SLACK && offset < pixel {
            copy(column * step + offset, column * pixel + offset);
            offset += BLOCK;
        }
    }
}
