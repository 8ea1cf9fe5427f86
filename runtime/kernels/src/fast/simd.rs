//! What an instruction set provides. Everything else in this module is written once, against it.

use bytemuck::{Pod, Zeroable};

use super::bytes::{store_floats, store_part};
use super::layout::Layout;
use crate::{Multiplier, OutputRange};

/// The lanes of a vector, which takes one, two or four registers.
pub(crate) const LANES: usize = 16;
/// The bytes that are widened at once.
pub(crate) const WIDE: usize = 2 * LANES;
/// The bytes that are looked up at once.
pub(crate) const LOOKUP: usize = 4 * LANES;
/// See [`Factors::ahead`].
pub(crate) const FETCHED: usize = 128;
/// The pixels of a depthwise tile.
pub(crate) const DEPTHWISE_PIXELS: usize = 4;

/// A [`Multiplier`] for each lane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Multipliers {
    pub(crate) mantissas: [i32; LANES],
    pub(crate) left_shifts: [i32; LANES],
    pub(crate) right_shifts: [i32; LANES],
}

impl Multipliers {
    /// `multiplier` in every lane, for values that are first shifted left by `headroom`.
    #[inline(always)]
    pub(crate) fn splat(multiplier: Multiplier, headroom: u32) -> Self {
        Self {
            mantissas: [multiplier.mantissa; LANES],
            left_shifts: [(multiplier.left_shift() + headroom) as i32; LANES],
            right_shifts: [multiplier.right_shift() as i32; LANES],
        }
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, lane: usize, multiplier: Multiplier) {
        self.mantissas[lane] = multiplier.mantissa;
        self.left_shifts[lane] = multiplier.left_shift() as i32;
        // Zero stays zero under any shift, and this one keeps the rectified path open.
        self.right_shifts[lane] = if multiplier.mantissa == 0 { 1 } else { multiplier.right_shift() as i32 };
    }

    /// The cheapest way to rescale by all of them. `is_small` says that values stay below 2^30 in magnitude.
    pub(crate) fn mode(&self, encoding: Encoding, is_small: bool) -> u8 {
        // A shift of 0 wraps around to the largest number.
        let largest = self.right_shifts.iter().fold(0, |largest, &shift| (shift as u32).wrapping_sub(1).max(largest));
        let all_within = |most| largest < most;
        if (encoding.min, encoding.max) == (0, 255) && all_within(31) {
            RECTIFIED
        } else if is_small && all_within(29) {
            SIGNED
        } else {
            GENERAL
        }
    }
}

/// How bytes become numbers: `(byte ^ flip) - offset`, with the byte taken as unsigned.
#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    pub(crate) flip: u8,
    pub(crate) offset: u8,
}

/// How numbers become bytes: clamp, then add the zero point modulo 256.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub(crate) min: i16,
    pub(crate) max: i16,
    pub(crate) zero_point: u8,
}

/// The same in other terms: count from the smallest result, clamp to an unsigned byte and then to the span, and add.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
impl Encoding {
    #[inline(always)]
    pub(crate) fn zero_point_above_min(self) -> i16 {
        -self.min
    }

    #[inline(always)]
    pub(crate) fn span(self) -> u8 {
        (self.max - self.min) as u8
    }

    #[inline(always)]
    pub(crate) fn lowest_byte(self) -> u8 {
        self.zero_point.wrapping_add(self.min as u8)
    }
}

impl From<OutputRange> for Encoding {
    #[inline(always)]
    fn from(OutputRange { zero_point, min, max }: OutputRange) -> Self {
        Self { min: (min - zero_point) as i16, max: (max - zero_point) as i16, zero_point: zero_point as u8 }
    }
}

/// [`Simd::rescale`] for any value and factor.
pub(crate) const GENERAL: u8 = 0;
/// For values below 2^30 in magnitude, and factors from 2^-30 to below one half.
pub(crate) const SIGNED: u8 = 1;
/// For factors below one half, and results that are clamped to 0 and 255. A negative one may come out as any value up to 0.
pub(crate) const RECTIFIED: u8 = 2;

/// The sums of a tile: for each of `P` pixels, `V` vectors of channels.
pub(crate) type Sums<T, const P: usize, const V: usize> = [[T; V]; P];

/// What a tile multiplies. Whoever makes one vouches for the memory: see [`Simd::short_products`].
#[derive(Clone, Copy)]
pub(crate) struct Factors<'a, const P: usize> {
    /// Where each pixel's window starts.
    pub(crate) windows: [*const u8; P],
    /// The bytes from there to the values of each burst of steps.
    pub(crate) offsets: &'a [u32],
    pub(crate) weights: *const u8,
    /// Weights of a later panel, to fetch into the cache meanwhile: [`FETCHED`] bytes for each burst. Never read.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub(crate) ahead: *const u8,
}

impl<const P: usize> Factors<'_, P> {
    /// Calls `burst` with where its values are for each pixel, and where its weights are, which take `length` bytes.
    #[inline(always)]
    pub(crate) fn for_each(self, length: usize, mut burst: impl FnMut([*const u8; P], *const u8)) {
        let mut weights = self.weights;
        for &offset in self.offsets {
            let mut values = self.windows;
            unrolled!(pixel < P => values[pixel] = values[pixel].wrapping_add(offset as usize));
            burst(values, weights);
            weights = weights.wrapping_add(length);
        }
    }

    /// The same for a depthwise tile, which takes two offsets at a time.
    #[inline(always)]
    pub(crate) fn for_each_pair(self, length: usize, mut step: impl FnMut(usize, [*const u8; 2], *const u8)) {
        let mut weights = self.weights;
        for &[first, second] in self.offsets.as_chunks().0 {
            unrolled!(pixel < P => {
                step(pixel, [self.windows[pixel].wrapping_add(first as usize), self.windows[pixel].wrapping_add(second as usize)], weights)
            });
            weights = weights.wrapping_add(length);
        }
    }
}

/// A value of this type proves that the CPU has the instructions that its methods use. Integer arithmetic wraps.
pub(crate) trait Simd: Copy + Sync {
    const LAYOUT: Layout;

    /// The same without its instructions for dot products. Kernels that have no use for those share its code.
    type Plain: Simd;
    type Ints: Copy;
    type Floats: Copy;
    type Rescale: Copy;

    fn plain(self) -> Self::Plain;

    /// Runs `body` where the instructions can be inlined. Everything that it calls must be `inline(always)`.
    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    fn ints(self, values: [i32; LANES]) -> Self::Ints;
    fn lanes(self, values: Self::Ints) -> [i32; LANES];
    fn add(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn mul(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn min(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn max(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Rounds down. `bits` is below 32.
    fn shift_right(self, values: Self::Ints, bits: u32) -> Self::Ints;
    fn any_below(self, values: Self::Ints, limits: Self::Ints) -> bool;

    #[inline(always)]
    fn splat(self, value: i32) -> Self::Ints {
        self.ints([value; LANES])
    }

    fn floats(self, values: [f32; LANES]) -> Self::Floats;
    fn float_lanes(self, values: Self::Floats) -> [f32; LANES];
    fn add_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once or twice.
    fn mul_add_floats(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// NaN stays NaN.
    fn clamp_floats(self, values: Self::Floats, min: Self::Floats, max: Self::Floats) -> Self::Floats;
    fn to_floats(self, values: Self::Ints) -> Self::Floats;
    /// Rounds towards zero. The values must fit.
    fn truncate(self, values: Self::Floats) -> Self::Ints;

    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Self::Ints;
    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE];
    fn encode(self, values: Self::Ints, encoding: Encoding) -> [u8; LANES];
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP];

    /// Encodes up to four vectors, and writes as many of their bytes as `output` has room for.
    #[inline(always)]
    fn store<const VECTORS: usize>(self, values: [Self::Ints; VECTORS], encoding: Encoding, output: &mut [u8]) {
        for (index, values) in values.into_iter().enumerate() {
            store_part(self.encode(values, encoding), output.get_mut(index * LANES..).unwrap_or_default());
        }
    }

    /// Writes as many of the floats as `output` has room for.
    #[inline(always)]
    fn store_floats(self, values: Self::Floats, output: &mut [u8]) {
        store_floats(self.float_lanes(values), output);
    }

    /// Readies `multipliers` for [`Simd::rescale`] with the same `MODE`.
    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Self::Rescale;
    /// [`Multiplier::apply`], within what [`GENERAL`], [`SIGNED`] or [`RECTIFIED`] promises.
    fn rescale<const MODE: u8>(self, values: Self::Ints, rescale: &Self::Rescale) -> Self::Ints;

    /// Adds two of the products of `a` and `b` to each of `sums`, in any lanes.
    fn dot_step(self, sums: Self::Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Self::Ints;

    /// Adds the products of 16-bit values to the first `WIDTH` sums of each pixel, which fill `V` vectors or half of one.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for `STEPS` of this kind's [`Step`](super::layout::Step). The
    /// weights must be readable for `WIDTH` times as much for each offset.
    unsafe fn short_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        self,
        sums: &mut Sums<Self::Ints, P, V>,
        factors: Factors<P>,
    );

    /// The same for floats.
    ///
    /// # Safety
    /// As for [`Simd::short_products`].
    #[inline(always)]
    unsafe fn float_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        self,
        sums: &mut Sums<Self::Floats, P, V>,
        factors: Factors<P>,
    ) {
        factors.for_each(4 * WIDTH * STEPS, #[inline(always)] |values, weights| {
            unrolled!(step < STEPS => {
                let weights: [_; V] = each!(|vector| {
                    let mut lanes = [0.0; LANES];
                    // SAFETY: the caller vouches for `WIDTH` weights in each step, and `lanes` has room for these.
                    unsafe { weights.add(4 * (step * WIDTH + vector * LANES)).copy_to_nonoverlapping(lanes.as_mut_ptr().cast(), 4 * WIDTH.min(LANES)) };
                    self.floats(lanes)
                });
                unrolled!(pixel < P => {
                    // SAFETY: the caller vouches for a value in each step.
                    let value = self.floats([unsafe { values[pixel].cast::<f32>().add(step).read_unaligned() }; LANES]);
                    unrolled!(vector < V => {
                        sums[pixel][vector] = self.mul_add_floats(value, weights[vector], sums[pixel][vector])
                    }; 0 1 2 3)
                })
            }; 0 1 2 3)
        });
    }

    /// Adds the products of 16-bit taps, two at a time, to [`Layout::depthwise_width`] sums in their own order.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for that many values, and the weights for as many for each offset.
    unsafe fn depthwise_products<const V: usize>(
        self,
        sums: &mut Sums<Self::Ints, DEPTHWISE_PIXELS, V>,
        factors: Factors<DEPTHWISE_PIXELS>,
    );

    /// Puts those sums into channel order.
    #[inline(always)]
    fn order_depthwise<const V: usize>(self, sums: [Self::Ints; V]) -> [Self::Ints; V] {
        sums
    }

    // The next two are called only where there is a `Layout::bytes`.

    /// The same as [`Simd::short_products`], for bytes.
    ///
    /// # Safety
    /// As for that.
    unsafe fn byte_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        self,
        _: &mut Sums<Self::Ints, P, V>,
        _: Factors<P>,
    ) {
        unreachable!()
    }

    /// The sum of the first `count` of `values`.
    fn sum_bytes(self, _values: &[u8], _count: usize) -> i32 {
        unreachable!()
    }

    // And the rest only with `Layout::has_dots`.

    /// Gives each lane the bytes at one position of four registers, in the order of [`Layout::strip_lane`].
    fn interleave<const V: usize>(self, _: [[[u8; LANES]; V]; 4]) -> [Self::Ints; V] {
        unreachable!()
    }

    /// Adds to each sum the products of its lane's four values and four weights.
    fn dot_bytes(self, _sums: Self::Ints, _values: Self::Ints, _weights: Self::Ints) -> Self::Ints {
        unreachable!()
    }

    /// [`Simd::store`] for lanes in the order that [`Simd::interleave`] gives.
    #[inline(always)]
    fn store_strip<const V: usize>(self, values: [Self::Ints; V], encoding: Encoding, output: &mut [u8]) {
        self.store(values, encoding, output);
    }
}

/// What `each!` calls.
#[inline(always)]
pub(crate) fn each<T: Copy, const N: usize>(mut function: impl FnMut(usize) -> T) -> [T; N] {
    let mut values = [function(0); N];
    #[expect(clippy::needless_range_loop, reason = "this form is always unrolled")]
    for index in 1..N {
        values[index] = function(index);
    }
    values
}
