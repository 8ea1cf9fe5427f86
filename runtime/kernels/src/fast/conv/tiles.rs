//! The innermost loops: one panel over one group of pixels.

use super::pack::Header;
use crate::fast::simd::{DEPTHWISE_PIXELS, Encoding, LANES, MATRIX_PIXELS, Simd, each};

/// The pixels that all panels visit before moving on, so that their values and results stay in the first-level cache.
/// It is a whole number of either kind of tile.
pub(super) const GROUP: usize = 60;

pub(super) struct Group<'a, V> {
    pub(super) band: &'a [V],
    pub(super) pixels: usize,
    /// Where each pixel's window starts. Past the last pixel they are other valid ones, for a tile to read.
    pub(super) origins: [usize; GROUP],
    /// What is added to all of a pixel's sums, where tiles multiply bytes.
    pub(super) starts: [i32; GROUP],
    pub(super) offsets: &'a [u32],
    pub(super) run_length: usize,
    pub(super) channels: usize,
    pub(super) encoding: Encoding,
}

pub(super) struct Pass<'a, V> {
    pub(super) group: &'a Group<'a, V>,
    /// The panel's first channel.
    pub(super) first: usize,
    /// The channels of the panel that exist.
    pub(super) width: usize,
    pub(super) headers: &'a [Header],
    pub(super) weights: &'a [V],
    /// From the panel's first channel in the first pixel on.
    pub(super) results: &'a mut [u8],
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

/// The end of a tile: from sums to bytes.
struct Finish<S: Simd, const VECTORS: usize, const RECTIFIED: bool> {
    simd: S,
    rescales: [S::Rescale; VECTORS],
    encoding: Encoding,
    channels: usize,
    width: usize,
}

impl<S: Simd, const VECTORS: usize, const RECTIFIED: bool> Finish<S, VECTORS, RECTIFIED> {
    #[inline(always)]
    fn new<V>(simd: S, pass: &Pass<V>) -> Self {
        let rescales = each(
            #[inline(always)]
            |vector| simd.prepare::<RECTIFIED>(&pass.headers[vector].multipliers),
        );
        Self { simd, rescales, encoding: pass.group.encoding, channels: pass.group.channels, width: pass.width }
    }

    #[inline(always)]
    fn write(&self, mut sums: [S::Ints; VECTORS], pixel: usize, results: &mut [u8]) {
        unrolled!(vector < VECTORS => sums[vector] = self.simd.rescale::<RECTIFIED>(sums[vector], &self.rescales[vector]));
        self.simd.store(sums, self.encoding, &mut results[pixel * self.channels..][..self.width]);
    }
}

impl<V> Pass<'_, V> {
    /// Whether the clamp removes every negative result, and the factors allow the rescaling that relies on it.
    #[inline(always)]
    fn is_rectified(&self) -> bool {
        let mut rectified = self.group.encoding.min >= 0;
        for header in self.headers {
            rectified &= header.multipliers.only_shift_right();
        }
        rectified
    }

    /// # Safety
    /// The band must hold a run from every origin plus every offset.
    #[inline(always)]
    pub(super) unsafe fn matrix<S: Simd<MatrixValue = V>, const VECTORS: usize, const WIDTH: usize>(
        &mut self,
        simd: S,
    ) {
        // SAFETY: the condition is the caller's.
        unsafe {
            match self.is_rectified() {
                true => simd.enable(
                    #[inline(always)]
                    || self.matrix_tiles::<S, VECTORS, WIDTH, true>(simd),
                ),
                false => simd.enable(
                    #[inline(always)]
                    || self.matrix_tiles::<S, VECTORS, WIDTH, false>(simd),
                ),
            }
        }
    }

    /// # Safety
    /// As for [`Pass::matrix`].
    #[inline(always)]
    unsafe fn matrix_tiles<
        S: Simd<MatrixValue = V>,
        const VECTORS: usize,
        const WIDTH: usize,
        const RECTIFIED: bool,
    >(
        &mut self,
        simd: S,
    ) {
        let Group { band, pixels, ref origins, ref starts, offsets, run_length, .. } = *self.group;
        let (depth, steps) = (S::LAYOUT.depth, run_length / S::LAYOUT.depth);
        assert!(self.weights.len() / (WIDTH * depth) >= offsets.len().saturating_mul(steps) && steps > 0);
        let finish = Finish::<S, VECTORS, RECTIFIED>::new(simd, self);
        let (headers, panel, results) = (&self.headers[..VECTORS], self.weights.as_ptr(), &mut *self.results);

        let tiles = origins.as_chunks::<MATRIX_PIXELS>().0.iter().zip(starts.as_chunks::<MATRIX_PIXELS>().0);
        for (first, (origins, starts)) in (0..pixels).step_by(MATRIX_PIXELS).zip(tiles) {
            let mut sums = [each(
                #[inline(always)]
                |vector| simd.ints(headers[vector].bias),
            ); MATRIX_PIXELS];
            let (mut windows, mut weights) = ([band.as_ptr(); MATRIX_PIXELS], panel);
            unrolled!(pixel < MATRIX_PIXELS => {
                windows[pixel] = windows[pixel].wrapping_add(origins[pixel]);
                if S::LAYOUT.multiplies_bytes {
                    unrolled!(vector < VECTORS => sums[pixel][vector] = simd.add(sums[pixel][vector], simd.splat(starts[pixel])));
                }
            });
            for &offset in offsets {
                for step in 0..steps {
                    let mut values = windows;
                    unrolled!(pixel < MATRIX_PIXELS => values[pixel] = values[pixel].wrapping_add(offset as usize + step * depth));
                    // SAFETY: the step lies within a run, which the caller vouches for, and the assertion above leaves
                    // room for the weights of every step.
                    unsafe { simd.matrix_step::<VECTORS, WIDTH>(&mut sums, values, weights) };
                    weights = weights.wrapping_add(WIDTH * depth);
                }
            }
            unrolled!(pixel < pixels - first => finish.write(sums[pixel], first + pixel, results));
        }
    }
}

impl Pass<'_, i16> {
    /// # Safety
    /// The band must hold `VECTORS` of channels from every origin plus every offset plus the panel's first channel.
    #[inline(always)]
    pub(super) unsafe fn depthwise<S: Simd, const VECTORS: usize>(&mut self, simd: S) {
        // SAFETY: the condition is the caller's.
        unsafe {
            match self.is_rectified() {
                true => simd.enable(
                    #[inline(always)]
                    || self.depthwise_tiles::<S, VECTORS, true>(simd),
                ),
                false => simd.enable(
                    #[inline(always)]
                    || self.depthwise_tiles::<S, VECTORS, false>(simd),
                ),
            }
        }
    }

    /// # Safety
    /// As for [`Pass::depthwise`].
    #[inline(always)]
    unsafe fn depthwise_tiles<S: Simd, const VECTORS: usize, const RECTIFIED: bool>(&mut self, simd: S) {
        let Group { band, pixels, ref origins, offsets, .. } = *self.group;
        let finish = Finish::<S, VECTORS, RECTIFIED>::new(simd, self);
        let bias = each(
            #[inline(always)]
            |vector| simd.ints(self.headers[vector].bias),
        );
        let (band, results) = (band[self.first..].as_ptr(), &mut *self.results);
        let weights = self.weights.as_chunks::<LANES>().0.as_chunks::<VECTORS>().0.as_chunks::<2>().0;

        for (first, origins) in (0..pixels).step_by(DEPTHWISE_PIXELS).zip(origins.as_chunks::<DEPTHWISE_PIXELS>().0) {
            let mut sums = [bias; DEPTHWISE_PIXELS];
            for (offsets, weights) in offsets.as_chunks::<2>().0.iter().zip(weights) {
                unrolled!(pixel < DEPTHWISE_PIXELS => {
                    // SAFETY: the caller vouches for these channels at each origin plus each offset.
                    let taps = each(#[inline(always)] |tap| unsafe { &*band.add(origins[pixel] + offsets[tap] as usize).cast() });
                    sums[pixel] = simd.depthwise_step(sums[pixel], taps, weights)
                });
            }
            unrolled!(pixel < DEPTHWISE_PIXELS.min(pixels - first) => finish.write(simd.order_depthwise(sums[pixel]), first + pixel, results));
        }
    }
}
