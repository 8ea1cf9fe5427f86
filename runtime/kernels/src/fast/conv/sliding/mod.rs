//! Depthwise convolution with a 3 x 3 window, on the input where it is.
//!
//! An output row is one sequence of bytes, whatever its channels, and a *strip* is one register of it in each row of a
//! band. The window slides down a strip with its weights in registers, and each line of input is read once for all three
//! rows that it reaches. This file finds the operands of each strip, and `taps` does the arithmetic.

mod taps;

use super::band::even_share;
use super::numbers::Kind;
use super::pack::Sections;
use super::{Conv, Method, Numbers};
use crate::fast::bytes::{copy_short, load, prefetch};
use crate::fast::layout::Layout;
use crate::{ConvShape, Cpu, Window};

/// The taps along each axis.
const SIDE: usize = 3;
/// The most lines of input in a band, and the most strips that one panel takes before the next has its turn. Together
/// they touch about 20 KiB of cache lines, which the next panel is meant to find in the first-level cache.
const MAX_LINES: usize = 22;
const STRIPS_AT_ONCE: usize = 14;
/// The bytes of the widest strip.
const WIDEST: usize = 64;
/// Strips of this many bytes prefetch a cache line for each that they read. Narrower ones would ask for each too often.
const PREFETCHING_STRIP: usize = 32;
const CACHE_LINE: usize = 64;

/// Whether a depthwise convolution can slide.
pub(super) fn suits(shape: &ConvShape, numbers: &Numbers, layout: &Layout) -> bool {
    let Window { rows, columns, .. } = shape.window;
    let has_shape = rows.size as usize == SIDE
        && columns.size as usize == SIDE
        && (rows.stride == 1 || rows.stride == 2 && rows.dilation == 1);
    let has_numbers = match numbers.kind() {
        Kind::Floats => layout.sliding_float_bytes > 0,
        // Weights of three parts would not stay in registers.
        Kind::Bytes => layout.sliding_bytes > 0 && numbers.weights().offset != 0,
        _ => false,
    };
    // With a stride along the row, a strip stays within a pixel. It must not be more than half idle.
    let fills_strips =
        || columns.stride == 1 || 2 * shape.output_channels as usize >= Method::Sliding.nr(numbers, layout);
    shape.output_channels == shape.groups && has_shape && has_numbers && fills_strips()
}

/// The output rows of a band. With dilation, rows that are that far apart share their lines, and form a *phase*.
pub(super) fn band_rows(window: &Window, threads: u32) -> u32 {
    let rows = window.rows;
    let in_phase = (MAX_LINES - SIDE) as u32 / rows.stride + 1;
    let share = even_share(rows.output, in_phase.saturating_mul(rows.dilation), threads);
    // Rows are computed in pairs.
    share.checked_next_multiple_of(rows.dilation.saturating_mul(2)).unwrap_or(share).min(rows.output)
}

/// The bytes of scratch: the gathered lines of three taps, each with room to overshoot, and the results of a short strip.
pub(super) fn scratch_length(strip_bytes: usize) -> usize {
    ((2 * SIDE + 1) * MAX_LINES * strip_bytes).next_multiple_of(WIDEST)
}

/// One register's width of each of a few rows.
#[derive(Clone, Copy)]
struct Column<P> {
    first: P,
    /// The bytes from one row to the next.
    step: usize,
}

/// The operands of a strip. Its taps are readable for all [`Lines::present`], and its results writable for all rows.
#[derive(Clone, Copy)]
struct Strip {
    taps: [Column<*const u8>; SIDE],
    results: Column<*mut u8>,
}

impl Strip {
    const NOWHERE: Self = Self {
        taps: [Column { first: core::ptr::null(), step: 0 }; SIDE],
        results: Column { first: core::ptr::null_mut(), step: 0 },
    };
}

/// Strips that follow each other at a period's distance.
#[derive(Clone, Copy)]
struct Run {
    first: Strip,
    count: usize,
}

/// What all strips of a phase share.
#[derive(Clone, Copy)]
struct Lines<'a> {
    /// The lines of padding that come first.
    above: usize,
    /// The lines of the image after those. All further ones are padding again.
    present: usize,
    /// The output rows.
    rows: usize,
    stride: usize,
    padding: &'a [u8; WIDEST],
    /// The bytes from a strip to the next with the same channels, in the input and in the output.
    tap_period: usize,
    result_period: usize,
    /// The bytes from a tap to what is prefetched for the next strips, or 0 if a row has no more.
    ahead: usize,
}

/// One phase of a band. Lengths are in bytes.
struct Phase<'a> {
    conv: &'a Conv,
    lines: Lines<'a>,
    /// From the first line that is present on.
    source: &'a [u8],
    line_step: usize,
    line_length: usize,
    /// From the first row on.
    results: &'a mut [u8],
    row_step: usize,
    row_length: usize,
    strip_bytes: usize,
}

/// Where the taps of a strip are.
struct Located {
    taps: [Column<*const u8>; SIDE],
    is_gathered: bool,
    /// The bytes that all of them can move along their lines. It is 0 unless all are in the input.
    slack: usize,
}

/// Where a strip starts in an output row.
#[derive(Clone, Copy)]
struct Place {
    pixel: usize,
    /// The bytes into that pixel.
    within: usize,
}

impl Conv {
    /// Computes the `results` of the band that starts at the output row `first_row`.
    pub(super) fn slide(
        &self,
        cpu: Cpu,
        packed: &Sections,
        (image, first_row): (&[u8], usize),
        results: &mut [u8],
        scratch: &mut [u8],
    ) {
        let Window { rows: axis, columns, .. } = self.band.window;
        let pixel_bytes = self.band.input_pixel_bytes as usize;
        let line_length = columns.input as usize * pixel_bytes;
        let row_length = columns.output as usize * pixel_bytes;
        let stride = axis.stride as usize;
        let dilation = axis.dilation as usize;
        let band_rows = results.len() / row_length;
        let padding = &[self.numbers.input_zero(); WIDEST];
        let result_period = (self.covered_pixels() as usize).saturating_mul(pixel_bytes);
        let tap_period = result_period.saturating_mul(columns.stride as usize);
        let has_more_strips = row_length / STRIPS_AT_ONCE > result_period;
        let ahead = if has_more_strips { tap_period.wrapping_mul(STRIPS_AT_ONCE) } else { 0 };

        for phase in 0..dilation.min(band_rows) {
            let rows = (band_rows - phase).div_ceil(dilation);
            let top = (first_row + phase) * stride;
            let lines_before =
                |line: usize| line.saturating_sub(top).div_ceil(dilation).min((rows - 1) * stride + SIDE);
            let above = lines_before(axis.padding as usize);
            let present = lines_before(axis.padding as usize + axis.input as usize) - above;
            let first_line = (top + above * dilation).saturating_sub(axis.padding as usize);
            let mut phase = Phase {
                conv: self,
                lines: Lines { above, present, rows, stride, padding, tap_period, result_period, ahead },
                source: if present > 0 { &image[first_line * line_length..] } else { &[] },
                line_step: dilation.wrapping_mul(line_length),
                line_length,
                results: &mut results[phase * row_length..],
                row_step: dilation.wrapping_mul(row_length),
                row_length,
                strip_bytes: self.sizes.nr as usize * self.band.element_bytes as usize,
            };
            phase.run(cpu, packed, scratch);
        }
    }
}

/// Whether `count` rows of `length` bytes, which are `step` apart, lie within `room`.
fn fits(count: usize, step: usize, length: usize, room: usize) -> bool {
    count == 0 || (count - 1).saturating_mul(step).saturating_add(length) <= room
}

impl Phase<'_> {
    fn run(&mut self, cpu: Cpu, packed: &Sections, scratch: &mut [u8]) {
        let Self { conv, lines, line_step, row_step, row_length, strip_bytes, .. } = *self;
        assert!(fits(lines.present, line_step, self.line_length, self.source.len()), "a line lies outside its image");
        assert!(fits(lines.rows, row_step, row_length, self.results.len()), "a row lies outside its band");
        assert!(lines.present.max(lines.rows) <= MAX_LINES && scratch.len() >= scratch_length(strip_bytes));
        assert!(lines.tap_period > 0, "a strip has no period");
        let (gathered, spare_results) = scratch.split_at_mut(2 * SIDE * MAX_LINES * strip_bytes);

        let pixel_bytes = conv.band.input_pixel_bytes as usize;
        let width = conv.band.window.columns.output as usize;
        // A panel's channels come round again after this many pixels.
        let period = conv.covered_pixels() as usize;
        let mut runs = [Run { first: Strip::NOWHERE, count: 0 }; STRIPS_AT_ONCE];

        for first_pixel in (0..width).step_by(period.saturating_mul(STRIPS_AT_ONCE)) {
            // A pixel's last strip may run on into the next pixel. It goes first, so that the excess is overwritten.
            for index in (0..conv.sizes.panels as usize).rev() {
                let panel = conv.panel(packed, 0, index);
                // SAFETY: each tap of a strip is within a line, which the first assertion covers, or in the padding, or
                // in `gathered`. Its results are within a row, which the second covers, or in `spare_results`.
                let slide = |runs: &[Run]| unsafe { taps::slide(cpu, conv, panel, strip_bytes, runs, lines) };
                if strip_bytes < PREFETCHING_STRIP && first_pixel + period * STRIPS_AT_ONCE < width {
                    self.prefetch_share(first_pixel + period * STRIPS_AT_ONCE, index);
                }
                let first = index * strip_bytes;
                let mut output = self.results.as_mut_ptr();
                let mut place = Place { pixel: first_pixel + first / pixel_bytes, within: first % pixel_bytes };
                let mut waiting = 0;
                let mut remaining = STRIPS_AT_ONCE;
                while remaining > 0 {
                    let start = place.pixel.wrapping_mul(pixel_bytes).wrapping_add(place.within);
                    let Some(room) = row_length.checked_sub(start).filter(|&room| room > 0) else { break };
                    let is_short = room < strip_bytes;
                    let results = match is_short {
                        true => Column { first: spare_results.as_mut_ptr(), step: strip_bytes },
                        false => Column { first: output.wrapping_add(start), step: row_step },
                    };
                    let Located { taps, is_gathered, slack } = self.locate(place, room.min(strip_bytes), gathered);
                    let followers = match room.checked_sub(strip_bytes) {
                        Some(spare) if slack >= lines.tap_period => {
                            (slack / lines.tap_period).min(spare / lines.result_period).min(remaining - 1)
                        }
                        _ => 0,
                    };
                    runs[waiting] = Run { first: Strip { taps, results }, count: 1 + followers };
                    waiting += 1;
                    // The next strip may need the scratch.
                    if is_gathered || is_short {
                        slide(&runs[..core::mem::take(&mut waiting)]);
                    }
                    if is_short {
                        for (row, spare) in spare_results.chunks_exact(strip_bytes).take(lines.rows).enumerate() {
                            copy_short(spare, &mut self.results[row * row_step + start..][..room]);
                        }
                        output = self.results.as_mut_ptr();
                    }
                    remaining -= 1 + followers;
                    place.pixel += period * (1 + followers);
                }
                if waiting > 0 {
                    slide(&runs[..waiting]);
                }
            }
        }
    }

    /// Prefetches the part that falls to panel `index` of the input for the strips from `pixel` on.
    fn prefetch_share(&self, pixel: usize, index: usize) {
        let stride = self.conv.band.window.columns.stride as usize;
        let share = (STRIPS_AT_ONCE * self.strip_bytes * stride.min(SIDE)).next_multiple_of(CACHE_LINE);
        let start = pixel.wrapping_mul(stride).wrapping_mul(self.conv.band.input_pixel_bytes as usize);
        for offset in (index * share..(index + 1) * share).step_by(CACHE_LINE) {
            let first = self.source.as_ptr().wrapping_add(start).wrapping_add(offset);
            (0..self.lines.present).for_each(|line| prefetch(first.wrapping_add(line * self.line_step)));
        }
    }

    /// The taps of the strip at `place`, which has `length` bytes. Those that straddle an edge go into `buffer`.
    #[inline(always)]
    fn locate(&self, place: Place, length: usize, buffer: &mut [u8]) -> Located {
        let columns = self.conv.band.window.columns;
        let pixel_bytes = self.conv.band.input_pixel_bytes as usize;
        let length = if columns.stride == 1 { length } else { length.min(pixel_bytes - place.within) };
        let is_in_one_pixel = place.within + length <= pixel_bytes;
        let starts = (self.line_length + 1).saturating_sub(self.strip_bytes);
        let tap_room = 2 * MAX_LINES * self.strip_bytes;
        // A column of the left padding wraps around, to beyond the line.
        let first_column = place.pixel.wrapping_mul(columns.stride as usize).wrapping_sub(columns.padding as usize);
        let mut is_gathered = false;
        let mut slack = usize::MAX;
        let buffer = buffer[..SIDE * tap_room].as_mut_ptr();
        let taps = each!(|tap| {
            let column = first_column.wrapping_add(tap.wrapping_mul(columns.dilation as usize));
            let is_inside = column < columns.input as usize;
            let start = column.wrapping_mul(pixel_bytes).wrapping_add(place.within);
            if is_inside && start < starts {
                slack = slack.min(starts - 1 - start);
                return Column { first: self.source.as_ptr().wrapping_add(start), step: self.line_step };
            }
            slack = 0;
            if !is_inside && is_in_one_pixel {
                return Column { first: self.lines.padding.as_ptr(), step: 0 };
            }
            is_gathered = true;
            // SAFETY: the buffer was cut to this much for each tap, and each takes its own part.
            let part = unsafe { core::slice::from_raw_parts_mut(buffer.add(tap * tap_room), tap_room) };
            self.gather(Place { pixel: column, ..place }, length, part);
            Column { first: part.as_ptr(), step: 2 * self.strip_bytes }
        });
        Located { taps, is_gathered, slack }
    }

    /// Collects `length` bytes of each line from `place` in the input on, where they straddle an edge.
    #[inline(never)]
    fn gather(&self, place: Place, length: usize, buffer: &mut [u8]) {
        let columns = self.conv.band.window.columns;
        let pixel_bytes = self.conv.band.input_pixel_bytes as usize;
        let Place { pixel: mut column, mut within } = place;
        let mut filled = 0;
        while filled < length {
            let is_inside = column < columns.input as usize;
            let pixels = if is_inside { columns.input as usize - column } else { 1 };
            let (source, step) = match is_inside && self.lines.present > 0 {
                true => (&self.source[column * pixel_bytes + within..], self.line_step),
                false => (&self.lines.padding[..], 0),
            };
            let to = &mut buffer[filled..];
            match self.strip_bytes {
                8 => copy_lines::<8>(source, step, self.lines.present, to),
                16 => copy_lines::<16>(source, step, self.lines.present, to),
                32 if cfg!(target_arch = "x86_64") => copy_lines::<32>(source, step, self.lines.present, to),
                WIDEST if cfg!(target_arch = "x86_64") => copy_lines::<WIDEST>(source, step, self.lines.present, to),
                _ => panic!("no strip has this width"),
            }
            filled += (pixels * pixel_bytes - within).max(1);
            column = column.wrapping_add(pixels);
            within = 0;
        }
    }
}

/// Copies the first `BYTES` of each line. Whole blocks are quicker than exact lengths, and the next piece overwrites the
/// excess.
#[inline(always)]
fn copy_lines<const BYTES: usize>(source: &[u8], step: usize, count: usize, to: &mut [u8]) {
    for line in 0..count {
        to[2 * BYTES * line..][..BYTES].copy_from_slice(&load::<BYTES>(&source[line * step..]));
    }
}
