//! The sweep of tiles over one band.

use super::Conv;
use super::pack::{Header, Packed};
use crate::fast::bytes::store;
use crate::fast::simd::{BLOCK, DEPTHWISE_PIXELS, Encoding, LANES, MATRIX_PIXELS, Simd, both};

/// The pixels that all panels visit before moving on, so that their values and results stay in the first-level cache.
/// It is a whole number of either kind of tile.
const GROUP: usize = 60;

/// One panel's work on one group of pixels.
struct Pass<'a> {
    band: &'a [i16],
    /// Where each pixel's window starts. Past the last pixel, to the end of its tile, they are other valid ones.
    origins: &'a [usize; GROUP],
    pixels: usize,
    offsets: &'a [u32],
    run_length: usize,
    header: &'a Header,
    weights: &'a [i16],
    encoding: Encoding,
    /// From the panel's first channel in the first pixel on.
    results: &'a mut [u8],
    channels: usize,
    /// The channels of the panel that exist.
    width: usize,
}

impl Conv {
    /// Computes `results`, the output rows that `band` was filled for.
    #[inline(always)]
    pub(super) fn sweep<S: Simd>(&self, simd: S, packed: &Packed, band: &[i16], results: &mut [u8]) {
        let (channels, run_length) = (self.channels as usize, self.padded_run_length as usize);
        let reach = packed.offsets.iter().max().map_or(0, |&offset| offset as usize);
        let reach =
            reach.saturating_add(if self.is_depthwise() { channels.next_multiple_of(BLOCK) } else { run_length });
        let last_origin = band.len().checked_sub(reach).expect("a window fits in its band");
        let encoding = Encoding::from(self.zero_points.output);
        let group = if self.is_depthwise() && channels > 64 { GROUP / 3 } else { GROUP };
        let (mut origins, mut next_origin) = ([0; GROUP], self.band.origins());

        for results in results.chunks_mut(group * channels) {
            let pixels = results.len() / channels;
            for origin in &mut origins[..pixels] {
                *origin = next_origin();
                // The tiles' reads rest on this.
                assert!(*origin <= last_origin, "a window lies outside its band");
            }
            let panels = packed.headers.iter().zip(packed.weights.chunks(BLOCK * self.depth()));
            for (first, (header, weights)) in (0..channels).step_by(BLOCK).zip(panels) {
                let mut pass = Pass {
                    band: if self.is_depthwise() { &band[first..] } else { band },
                    origins: &origins,
                    pixels,
                    offsets: packed.offsets,
                    run_length,
                    header,
                    weights,
                    encoding,
                    results: &mut results[first..],
                    channels,
                    width: (channels - first).min(BLOCK),
                };
                let [low, high] = &header.multipliers;
                let rectified = encoding.min >= 0 && low.only_shift_right() && high.only_shift_right();
                // SAFETY: every origin is at most `last_origin`, which leaves room for any offset and then a run, or
                // in a depthwise convolution for every panel's block.
                unsafe {
                    match (self.is_depthwise(), pass.width > LANES, rectified) {
                        (true, _, true) => pass.depthwise::<S, true>(simd),
                        (true, _, false) => pass.depthwise::<S, false>(simd),
                        (false, true, true) => pass.matrix::<S, 2, true>(simd),
                        (false, true, false) => pass.matrix::<S, 2, false>(simd),
                        (false, false, true) => pass.matrix::<S, 1, true>(simd),
                        (false, false, false) => pass.matrix::<S, 1, false>(simd),
                    }
                }
            }
        }
    }
}

/// Runs `$body` with `$index` from 0 to 4, below `$count`. Written out, so that a tile's sums stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index < $count => $body; 0 1 2 3 4)
    };
    ($index:ident < $count:expr => $body:expr; $($value:literal)*) => {$(
        let $index = core::convert::identity::<usize>($value);
        if $index < $count {
            $body;
        }
    )*};
}

impl Pass<'_> {
    #[inline(always)]
    fn finish<S: Simd, const VECTORS: usize, const RECTIFIED: bool>(
        &mut self,
        simd: S,
        pixel: usize,
        sums: [S::Ints; VECTORS],
        rescales: &[S::Rescale; 2],
    ) {
        let low = simd.rescale::<RECTIFIED>(sums[0], &rescales[0]);
        let high = if VECTORS == 2 { simd.rescale::<RECTIFIED>(sums[VECTORS - 1], &rescales[1]) } else { low };
        store(simd.encode([low, high], self.encoding), &mut self.results[pixel * self.channels..][..self.width]);
    }

    #[inline(always)]
    fn rescales<S: Simd, const RECTIFIED: bool>(&self, simd: S) -> [S::Rescale; 2] {
        both(
            #[inline(always)]
            |half| simd.prepare::<RECTIFIED>(&self.header.multipliers[half]),
        )
    }

    /// # Safety
    /// `band` must hold `run_length` values from every origin plus every offset.
    #[inline(always)]
    unsafe fn matrix<S: Simd, const VECTORS: usize, const RECTIFIED: bool>(&mut self, simd: S) {
        let depth = S::ISA.matrix_depth();
        let steps = self.run_length / depth;
        assert!(self.weights.len() / (VECTORS * LANES * depth) >= self.offsets.len().saturating_mul(steps));
        let rescales = self.rescales::<S, RECTIFIED>(simd);
        let mut bias = [simd.ints(self.header.bias[0]); VECTORS];
        bias[VECTORS - 1] = simd.ints(self.header.bias[VECTORS - 1]);

        for (first, origins) in (0..self.pixels).step_by(MATRIX_PIXELS).zip(self.origins.as_chunks::<MATRIX_PIXELS>().0)
        {
            let mut sums = [bias; MATRIX_PIXELS];
            let mut weights = self.weights.as_ptr();
            let mut windows = [self.band.as_ptr(); MATRIX_PIXELS];
            unrolled!(pixel < MATRIX_PIXELS => windows[pixel] = windows[pixel].wrapping_add(origins[pixel]));
            for &offset in self.offsets {
                for step in 0..steps {
                    let mut values = windows;
                    unrolled!(pixel < MATRIX_PIXELS => values[pixel] = values[pixel].wrapping_add(offset as usize + step * depth));
                    // SAFETY: the step lies within a run, which the caller vouches for, and the assertion above leaves
                    // room for the weights of every step.
                    unsafe { simd.matrix_step(&mut sums, values, weights) };
                    weights = weights.wrapping_add(VECTORS * LANES * depth);
                }
            }
            unrolled!(pixel < self.pixels - first => self.finish::<S, VECTORS, RECTIFIED>(simd, first + pixel, sums[pixel], &rescales));
        }
    }

    /// # Safety
    /// `band` must hold a block from every origin plus every offset.
    #[inline(always)]
    unsafe fn depthwise<S: Simd, const RECTIFIED: bool>(&mut self, simd: S) {
        let rescales = self.rescales::<S, RECTIFIED>(simd);
        let bias = simd.depthwise_order([simd.ints(self.header.bias[0]), simd.ints(self.header.bias[1])]);
        let (band, weights) = (self.band.as_ptr(), self.weights.as_chunks::<BLOCK>().0.as_chunks::<2>().0);

        for (first, origins) in
            (0..self.pixels).step_by(DEPTHWISE_PIXELS).zip(self.origins.as_chunks::<DEPTHWISE_PIXELS>().0)
        {
            let mut sums = [bias; DEPTHWISE_PIXELS];
            for (offsets, weights) in self.offsets.as_chunks::<2>().0.iter().zip(weights) {
                unrolled!(pixel < DEPTHWISE_PIXELS => {
                    // SAFETY: the caller vouches for a block at each origin plus each offset.
                    let taps = both(#[inline(always)] |tap| unsafe { *band.add(origins[pixel] + offsets[tap] as usize).cast() });
                    sums[pixel] = simd.depthwise_step(sums[pixel], taps, weights)
                });
            }
            unrolled!(pixel < DEPTHWISE_PIXELS.min(self.pixels - first) => {
                self.finish::<S, 2, RECTIFIED>(simd, first + pixel, simd.depthwise_order(sums[pixel]), &rescales)
            });
        }
    }
}
