//! Depthwise convolution with dot products of bytes.
//!
//! An output row is one sequence of bytes, whatever its channels, and a *strip* is one register of it in each row of a
//! band. For each line of a strip, four neighbouring taps are interleaved once, into a *tap group*. Every output row
//! that the line reaches then takes those four taps with one instruction.

use super::epilogue::Requantizer;
use super::pack::{Panel, Sections};
use super::tiles::Offsets;
use super::{Conv, Method};
use crate::Cpu;
use crate::fast::micro_kernel::DepthwiseI8;
use crate::fast::requantize::{GENERAL, RECTIFIED, SIGNED};
use crate::fast::simd::LANES;

/// The steps of a 3 x 3 window, one for each of its rows. So few weights can stay in registers.
const USUAL_STEPS: usize = 3;

/// One band's worth of work. Lengths and offsets are in bytes.
struct Strips<'a> {
    conv: &'a Conv,
    band: &'a [u8],
    /// Where each step's tap group is in the buffer, counted from an output row's first line.
    offsets: Offsets<'a>,
    /// The tap groups of one strip, line after line.
    buffer: &'a mut [u8],
    /// From one output row's first line to the next one's, in the buffer.
    row_step: usize,
    results: &'a mut [u8],
    /// Of an output row.
    row_length: usize,
    /// The output rows.
    rows: usize,
    /// The lines of the band that they read.
    lines: usize,
}

impl Conv {
    /// The tap groups in a row of the window.
    pub(super) fn tap_groups(&self) -> usize {
        (self.band.window.columns.size as usize).div_ceil(4)
    }

    /// How many signed bytes it takes to add up to any weight less its zero point. That lies from `-offset` to
    /// `255 - offset`, and two bytes reach from -256 to 254.
    pub(super) fn weight_parts(&self) -> usize {
        let layout = self.layout();
        match self.numbers.weights().offset {
            // A sliding window flips signed values only in its loop for two parts.
            128 if self.method() == Method::Sliding && layout.signed_bytes && self.numbers.flip(layout) != 0 => 2,
            128 => 1,
            0 => 3,
            _ => 2,
        }
    }

    fn tap_group_length(&self) -> usize {
        4 * self.layout().register_bytes
    }

    /// The bytes of the buffer that holds the tap groups of one strip.
    pub(super) fn strip_length(&self) -> u64 {
        self.band.window.rows.span(self.band.rows) * (self.tap_groups() * self.tap_group_length()) as u64
    }

    /// The offset of `step`. Steps go through the tap groups of each row of the window, once for each part of the
    /// weights.
    pub(super) fn strip_offset(&self, step: usize) -> usize {
        let rows = self.band.window.rows;
        let groups = self.tap_groups();
        let line = step / groups % rows.size as usize * rows.dilation as usize;
        (line * groups + step % groups) * self.tap_group_length()
    }

    /// Computes the `results` of one band.
    pub(super) fn sweep_strips(&self, cpu: Cpu, packed: &Sections, band: &[u8], buffer: &mut [u8], results: &mut [u8]) {
        let window = self.band.window;
        let row_length = (window.columns.output * self.channels) as usize;
        let rows = results.len() / row_length;
        let lines = window.rows.span(rows as u32) as usize;
        let row_step = window.rows.stride as usize * self.tap_groups() * self.tap_group_length();
        let offsets = packed.offsets;
        let mut strips = Strips { conv: self, band, offsets, buffer, row_step, results, row_length, rows, lines };
        for index in 0..self.sizes.panels as usize {
            let panel = self.panel(packed, 0, index);
            choose!(DepthwiseI8, cpu, |simd| strips.run_panel(simd, panel));
        }
    }
}

impl Strips<'_> {
    /// Runs every strip that has the channels of `panel`.
    #[inline(always)]
    fn run_panel<S: DepthwiseI8>(&mut self, simd: S, panel: Panel) {
        if const { S::LAYOUT.register_bytes == LANES } {
            self.choose_mode::<S, 1>(simd, panel);
        } else if const { S::LAYOUT.register_bytes == 2 * LANES } {
            self.choose_mode::<S, 2>(simd, panel);
        } else {
            self.choose_mode::<S, 4>(simd, panel);
        }
    }

    #[inline(always)]
    fn choose_mode<S: DepthwiseI8, const V: usize>(&mut self, simd: S, panel: Panel) {
        let is_usual = self.offsets.all().len() == USUAL_STEPS;
        match panel.mode {
            RECTIFIED if is_usual => self.run::<S, V, RECTIFIED, true>(simd, panel),
            RECTIFIED => self.run::<S, V, RECTIFIED, false>(simd, panel),
            SIGNED if is_usual => self.run::<S, V, SIGNED, true>(simd, panel),
            SIGNED => self.run::<S, V, SIGNED, false>(simd, panel),
            _ => self.run::<S, V, GENERAL, false>(simd, panel),
        }
    }

    #[inline(never)]
    fn run<S: DepthwiseI8, const V: usize, const MODE: u8, const IS_USUAL: bool>(&mut self, simd: S, panel: Panel) {
        let Self { conv, band, row_step, row_length, rows, lines, .. } = *self;
        let offsets = self.offsets.all();
        let buffer = &mut *self.buffer;
        let results = &mut *self.results;
        let last_row = rows.saturating_sub(1).saturating_mul(row_step);
        let end = last_row.saturating_add(self.offsets.furthest()).saturating_add(size_of::<[S::Ints; V]>());
        assert!(end <= buffer.len(), "a window lies outside its strip");
        assert!(rows.saturating_mul(row_length) <= results.len());

        let weights = &bytemuck::cast_slice::<_, [i32; LANES]>(panel.weights).as_chunks::<V>().0[..offsets.len()];
        let headers = &panel.headers[..V];
        let columns = conv.band.window.columns.size as usize;
        let lines = Lines { count: lines, length: conv.band.line_length(), tap_groups: conv.tap_groups() };
        // A tap past the window's last one repeats that, and has a weight of zero.
        let taps_of = |group: usize| each!(4, |tap| conv.band.tap_offset(0, (4 * group + tap).min(columns - 1)));
        let first_taps = [taps_of(0), taps_of(1)];
        // The panel's channels come round again after this many bytes of a row.
        let period = conv.sizes.padded_channels as usize;

        enabled!(simd, {
            let requantizer = Requantizer::<S, V>::new(simd, panel, &conv.numbers);
            let encoding = requantizer.encoding::<MODE>();
            let load = inlined!(|vectors: &[[i32; LANES]; V]| each!(V, |vector| simd.ints(vectors[vector])));
            let bias: [_; V] = each!(|vector| simd.ints(headers[vector].start));
            let usual_offsets: [_; USUAL_STEPS] = each!(|step| if IS_USUAL { offsets[step] } else { 0 });
            let usual_weights: [_; USUAL_STEPS] = each!(|step| if IS_USUAL { load(&weights[step]) } else { bias });

            for start in (panel.first..row_length).step_by(period) {
                for group in 0..lines.tap_groups {
                    let taps = first_taps.get(group).copied().unwrap_or_else(|| taps_of(group));
                    let from = &band[start..];
                    let to = &mut buffer[group * 4 * V * LANES..];
                    match columns - 4 * group {
                        1 => interleave::<S, V, 1>(simd, from, taps, lines, to),
                        2 | 3 => interleave::<S, V, 3>(simd, from, taps, lines, to),
                        _ => interleave::<S, V, 4>(simd, from, taps, lines, to),
                    }
                }
                let compute = inlined!(|row: usize| {
                    let mut sums = bias;
                    let mut add = inlined!(|offset: u32, weights: [S::Ints; V]| {
                        // SAFETY: the first assertion covers the last row and the furthest offset.
                        let values = unsafe {
                            let group = buffer.as_ptr().add(row * row_step + offset as usize);
                            group.cast::<[S::Ints; V]>().read_unaligned()
                        };
                        unroll4!(V, |at| sums[at] = simd.dot_bytes(sums[at], values[at], weights[at]));
                    });
                    if IS_USUAL {
                        unroll4!(USUAL_STEPS, |step| add(usual_offsets[step], usual_weights[step]));
                    } else {
                        for (&offset, weights) in offsets.iter().zip(weights) {
                            add(offset, load(weights));
                        }
                    }
                    requantizer.rescale::<MODE>(sums)
                });
                if V * LANES <= row_length - start {
                    for row in 0..rows {
                        let at = row * row_length + start;
                        // SAFETY: this lies within a row, and the second assertion covers the last row.
                        let output = unsafe { results.get_unchecked_mut(at..at + V * LANES) };
                        simd.store_strip(compute(row), encoding, output);
                    }
                } else {
                    for row in 0..rows {
                        simd.store_strip(compute(row), encoding, &mut results[row * row_length..][start..row_length]);
                    }
                }
            }
        });
    }
}

/// The lines of a band that a strip goes through.
#[derive(Clone, Copy)]
struct Lines {
    count: usize,
    /// The bytes of each in the band.
    length: usize,
    /// The tap groups of each in the buffer.
    tap_groups: usize,
}

/// Writes one tap group of each line. Only the first `TAPS` of `taps` differ, so only those are loaded.
#[inline(always)]
fn interleave<S: DepthwiseI8, const V: usize, const TAPS: usize>(
    simd: S,
    from: &[u8],
    taps: [usize; 4],
    lines: Lines,
    to: &mut [u8],
) {
    const { assert!(size_of::<S::Ints>() == 4 * LANES) };
    let furthest = taps[0].max(taps[1]).max(taps[2]).max(taps[3]);
    let last_line = lines.count.saturating_sub(1);
    let last_start = from.len().checked_sub(V * LANES).expect("a line is whole");
    assert!(last_line.saturating_mul(lines.length).saturating_add(furthest) <= last_start);
    assert!(last_line.saturating_mul(lines.tap_groups) < to.len() / (4 * V * LANES));
    for line in 0..lines.count {
        let read = inlined!(|tap: usize| {
            // SAFETY: the first assertion covers the last line's furthest tap.
            unsafe { from.as_ptr().add(line * lines.length + taps[tap]).cast::<[[u8; LANES]; V]>().read() }
        });
        let mut values = [read(TAPS - 1); 4];
        unroll4!(TAPS - 1, |tap| values[tap] = read(tap));
        let group = simd.interleave(values, 0);
        // SAFETY: the second assertion covers the last line's tap group.
        unsafe { to.as_mut_ptr().cast::<[S::Ints; V]>().add(line * lines.tap_groups).write_unaligned(group) };
    }
}
