//! Depthwise convolution with dot products of bytes.
//!
//! An output row is one run of bytes, whatever its channels, and a *strip* is one register of it in each row of a band.
//! For each line of a strip, four neighbouring taps are interleaved once, into a *quad*. Every output row that the line
//! reaches then takes four taps with one instruction.

use super::Conv;
use super::finish::Rescaler;
use super::pack::{Panel, Sections};
use crate::Cpu;
use crate::fast::simd::{GENERAL, LANES, RECTIFIED, SIGNED, Simd};

/// The taps of a 3 x 3 window take this many steps, whose weights can stay in registers.
const USUAL_STEPS: usize = 3;

/// One band's worth of work. Lengths and offsets are in bytes.
struct Strips<'a> {
    conv: &'a Conv,
    band: &'a [u8],
    /// Where the quads of each step are in the buffer, from those of an output row's first line.
    offsets: &'a [u32],
    buffer: &'a mut [u8],
    results: &'a mut [u8],
    /// Of an output row.
    row_length: usize,
    rows: usize,
    lines: usize,
}

impl Conv {
    /// The quads in a row of the window.
    pub(super) fn quads(&self) -> usize {
        (self.band.window.columns.size as usize).div_ceil(4)
    }

    /// How many signed bytes it takes to add up to any weight less its zero point.
    pub(super) fn weight_parts(&self) -> usize {
        match self.numbers.weights().offset {
            128 => 1,
            0 => 3,
            _ => 2,
        }
    }

    fn quad_length(&self) -> usize {
        4 * self.layout().register
    }

    /// Of the buffer that holds the quads of one strip.
    pub(super) fn strip_length(&self) -> u64 {
        self.band.window.rows.span(self.band.rows) * (self.quads() * self.quad_length()) as u64
    }

    /// Steps go through the quads of each row of the window, once for each part of the weights.
    pub(super) fn strip_offset(&self, step: usize) -> usize {
        let (rows, quads) = (self.band.window.rows, self.quads());
        (step / quads % rows.size as usize * rows.dilation as usize * quads + step % quads) * self.quad_length()
    }

    pub(super) fn sweep_strips(&self, cpu: Cpu, packed: &Sections, band: &[u8], buffer: &mut [u8], results: &mut [u8]) {
        let (window, quad_length) = (self.band.window, self.quad_length());
        let row_length = (window.columns.output * self.channels) as usize;
        let rows = results.len() / row_length;
        let lines = window.rows.span(rows as u32) as usize;
        let last_row =
            [window.rows.stride as usize, self.quads(), quad_length].into_iter().fold(rows - 1, usize::saturating_mul);
        let end = last_row.saturating_add(packed.furthest_offset).saturating_add(quad_length);
        assert!(end <= buffer.len(), "a window lies outside its strip");
        let mut strips = Strips { conv: self, band, offsets: packed.offsets, buffer, results, row_length, rows, lines };
        for panel in (0..self.sizes.panels as usize).map(|index| self.panel(packed, 0, index)) {
            // SAFETY: the assertion above is the condition.
            choose!(cpu, |simd| unsafe { strips.panel(simd, panel) });
        }
    }
}

impl Strips<'_> {
    /// Runs every strip that has the channels of `panel`.
    ///
    /// # Safety
    /// The buffer must hold a quad at each offset from each output row's first line.
    unsafe fn panel<S: Simd>(&mut self, simd: S, panel: Panel) {
        macro_rules! with_vectors {
            ($($vectors:literal)*) => {$(
                if const { S::LAYOUT.has_dots && S::LAYOUT.register == $vectors * LANES } {
                    // SAFETY: the condition is the caller's.
                    return unsafe {
                        match (panel.mode, self.offsets.len() == USUAL_STEPS) {
                            (RECTIFIED, true) => self.strips::<S, $vectors, RECTIFIED, true>(simd, panel),
                            (RECTIFIED, false) => self.strips::<S, $vectors, RECTIFIED, false>(simd, panel),
                            (SIGNED, true) => self.strips::<S, $vectors, SIGNED, true>(simd, panel),
                            (SIGNED, false) => self.strips::<S, $vectors, SIGNED, false>(simd, panel),
                            _ => self.strips::<S, $vectors, GENERAL, false>(simd, panel),
                        }
                    };
                }
            )*};
        }
        with_vectors!(1 2 4);
        unreachable!("strips are laid out only for dot products of bytes")
    }

    /// # Safety
    /// As for [`Strips::panel`].
    #[inline(never)]
    unsafe fn strips<S: Simd, const V: usize, const MODE: u8, const IS_USUAL: bool>(&mut self, simd: S, panel: Panel) {
        let Self { conv, band, offsets, row_length, rows, lines, .. } = *self;
        let (window, quads, line_length) = (conv.band.window, conv.quads(), conv.band.line_length());
        let (down, period) = (window.rows.stride as usize * quads * 4 * V * LANES, conv.sizes.room as usize);
        let weights = &bytemuck::cast_slice::<_, [i32; LANES]>(panel.weights).as_chunks::<V>().0[..offsets.len()];
        let (buffer, results) = (&mut *self.buffer, &mut *self.results);
        let (columns, headers) = (window.columns.size as usize, &panel.headers[..V]);
        // A tap past the window's last one repeats that, and has a weight of zero.
        let taps_of = |quad: usize| each!(4, |tap| conv.band.tap_offset(0, (4 * quad + tap).min(columns - 1)));
        let usual_taps = [taps_of(0), taps_of(1)];
        enabled!(simd, {
            let rescaler = Rescaler::<S, V>::new(simd, panel, &conv.numbers);
            let load = inlined!(|vectors: &[[i32; LANES]; V]| each!(V, |vector| simd.ints(vectors[vector])));
            let bias: [_; V] = each!(|vector| simd.ints(headers[vector][0]));
            let usual: [_; USUAL_STEPS] =
                each!(|step| if IS_USUAL { (offsets[step], load(&weights[step])) } else { (0, bias) });

            for start in (panel.first..row_length).step_by(period) {
                for quad in 0..quads {
                    let taps = usual_taps.get(quad).copied().unwrap_or_else(|| taps_of(quad));
                    let (from, to) = (&band[start..], &mut buffer[quad * 4 * V * LANES..]);
                    match columns - 4 * quad {
                        1 => interleave::<S, V, 1>(simd, from, taps, [line_length, quads, lines], to),
                        2 | 3 => interleave::<S, V, 3>(simd, from, taps, [line_length, quads, lines], to),
                        _ => interleave::<S, V, 4>(simd, from, taps, [line_length, quads, lines], to),
                    }
                }
                let compute = inlined!(|row: usize| {
                    let mut sums = bias;
                    let mut step = inlined!(|offset: u32, weights: [S::Ints; V]| {
                        // SAFETY: the caller vouches for a quad here.
                        let values = unsafe {
                            buffer.as_ptr().add(row * down + offset as usize).cast::<[S::Ints; V]>().read_unaligned()
                        };
                        unrolled!(vector < V => {
                            sums[vector] = simd.dot_bytes(sums[vector], values[vector], weights[vector])
                        }; 0 1 2 3);
                    });
                    if IS_USUAL {
                        unrolled!(number < USUAL_STEPS => step(usual[number].0, usual[number].1); 0 1 2);
                    } else {
                        for (&offset, weights) in offsets.iter().zip(weights) {
                            step(offset, load(weights));
                        }
                    }
                    rescaler.apply::<MODE>(sums)
                });
                let encoding = rescaler.encoding::<MODE>();
                assert!(rows * row_length <= results.len());
                if start + V * LANES <= row_length {
                    for row in 0..rows {
                        let at = row * row_length + start;
                        // SAFETY: this lies within a row, and the assertion covers the last.
                        simd.store_strip(compute(row), encoding, unsafe {
                            results.get_unchecked_mut(at..at + V * LANES)
                        });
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

/// Writes every `quads`th quad of `to`, one for each of `lines`. Only the first `TAPS` are different.
#[inline(always)]
fn interleave<S: Simd, const V: usize, const TAPS: usize>(
    simd: S,
    from: &[u8],
    taps: [usize; 4],
    [line_length, quads, lines]: [usize; 3],
    to: &mut [u8],
) {
    let furthest = taps[0].max(taps[1]).max(taps[2]).max(taps[3]);
    let last_line = lines.saturating_sub(1);
    assert!(
        last_line.saturating_mul(line_length).saturating_add(furthest)
            <= from.len().checked_sub(V * LANES).expect("a line is whole")
    );
    assert!(last_line.saturating_mul(quads) < to.len() / (4 * V * LANES));
    const { assert!(size_of::<S::Ints>() == 4 * LANES) };
    for line in 0..lines {
        // SAFETY: the assertions cover the last line's furthest tap, and its quad.
        unsafe {
            let mut values =
                [from.as_ptr().add(line * line_length + taps[TAPS - 1]).cast::<[[u8; LANES]; V]>().read(); 4];
            unrolled!(tap < TAPS - 1 => {
                values[tap] = from.as_ptr().add(line * line_length + taps[tap]).cast::<[[u8; LANES]; V]>().read()
            }; 0 1 2);
            to.as_mut_ptr().cast::<[S::Ints; V]>().add(line * quads).write_unaligned(simd.interleave(values));
        }
    }
}
