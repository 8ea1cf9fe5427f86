//! What an instruction set provides. Everything else in this module is written once, against it.

use bytemuck::{Pod, Zeroable};

use crate::{Isa, Multiplier, OutputRange};

/// The lanes of a vector.
pub(crate) const LANES: usize = 8;
/// The channels that a tile covers: two vectors, which narrow to one block of bytes.
pub(crate) const BLOCK: usize = 2 * LANES;
/// The pixels of a matrix tile.
pub(crate) const MATRIX_PIXELS: usize = 5;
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

    pub(crate) fn set(&mut self, lane: usize, multiplier: Multiplier) {
        self.mantissas[lane] = multiplier.mantissa;
        self.left_shifts[lane] = multiplier.left_shift() as i32;
        // Zero stays zero under any shift, and this one keeps the rectified path open.
        self.right_shifts[lane] = if multiplier.mantissa == 0 { 1 } else { multiplier.right_shift() as i32 };
    }

    /// Whether every factor is below one half.
    #[inline(always)]
    pub(crate) fn only_shift_right(&self) -> bool {
        self.right_shifts.iter().fold(true, |all, &shift| all & (shift > 0))
    }
}

/// How bytes become numbers: `(byte ^ flip) - offset`, with the byte taken as unsigned.
#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    pub(crate) flip: u8,
    pub(crate) offset: i16,
}

/// How numbers become bytes: clamp, then add the zero point modulo 256.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub(crate) min: i16,
    pub(crate) max: i16,
    pub(crate) zero_point: u8,
}

impl From<OutputRange> for Encoding {
    #[inline(always)]
    fn from(OutputRange { zero_point, min, max }: OutputRange) -> Self {
        Self { min: (min - zero_point) as i16, max: (max - zero_point) as i16, zero_point: zero_point as u8 }
    }
}

/// The order in which an instruction set's tiles read weights. It is plain data, so that a plan can be sized for
/// another CPU.
impl Isa {
    /// The products that one [`Simd::matrix_step`] adds to each sum.
    pub(crate) const fn matrix_depth(self) -> usize {
        match self {
            Self::Portable | Self::Avx2 => 2,
            Self::Neon => 4,
        }
    }

    /// How many neighbouring weights of one channel stay together in a matrix panel.
    pub(crate) const fn matrix_interleave(self) -> usize {
        match self {
            Self::Portable | Self::Neon => 1,
            Self::Avx2 => 2,
        }
    }

    /// Where, among the weights of one [`Simd::depthwise_step`], those of `tap` (0 or 1) and `channel` go.
    pub(crate) const fn depthwise_slot(self, tap: usize, channel: usize) -> usize {
        match self {
            Self::Portable | Self::Neon => tap * BLOCK + channel,
            // Interleaving works within 128-bit halves, which swaps the middle two groups of four channels.
            Self::Avx2 => (channel & 3 | (channel & 4) << 1 | (channel & 8) >> 1) * 2 + tap,
        }
    }
}

/// A value of this type proves that the CPU has the instructions that its methods use. Integer arithmetic wraps.
pub(crate) trait Simd: Copy + Sync {
    const ISA: Isa;

    type Ints: Copy;
    type Floats: Copy;
    type Rescale: Copy;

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

    #[inline(always)]
    fn splat(self, value: i32) -> Self::Ints {
        self.ints([value; LANES])
    }

    fn floats(self, values: [f32; LANES]) -> Self::Floats;
    fn float_lanes(self, values: Self::Floats) -> [f32; LANES];
    fn add_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn to_floats(self, values: Self::Ints) -> Self::Floats;
    /// Rounds towards zero. The values must fit.
    fn truncate(self, values: Self::Floats) -> Self::Ints;

    fn decode(self, bytes: [u8; BLOCK], decoding: Decoding) -> [Self::Ints; 2];
    fn widen(self, bytes: [u8; BLOCK], decoding: Decoding) -> [i16; BLOCK];
    fn encode(self, values: [Self::Ints; 2], encoding: Encoding) -> [u8; BLOCK];
    fn lookup(self, table: &[u8; 256], bytes: [u8; 2 * BLOCK]) -> [u8; 2 * BLOCK];

    /// Readies `multipliers` for [`Simd::rescale`] with the same `RECTIFIED`, which needs them to only shift right.
    fn prepare<const RECTIFIED: bool>(self, multipliers: &Multipliers) -> Self::Rescale;
    /// [`Multiplier::apply`]. If `RECTIFIED`, a negative result may come out as any value up to zero, which is cheaper.
    fn rescale<const RECTIFIED: bool>(self, values: Self::Ints, rescale: &Self::Rescale) -> Self::Ints;

    /// Adds the 16 products of `a` and `b` to `sums`, in any lanes.
    fn dot_step(self, sums: Self::Ints, a: [i16; BLOCK], b: [i16; BLOCK]) -> Self::Ints;

    /// Adds [`Isa::matrix_depth`] products to each pixel's sums.
    ///
    /// # Safety
    /// Each of `values` must be readable for that many elements, and `weights` for `VECTORS * LANES` times as many.
    unsafe fn matrix_step<const VECTORS: usize>(
        self,
        sums: &mut [[Self::Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const i16; MATRIX_PIXELS],
        weights: *const i16,
    );

    /// Adds the products of two taps to `sums`, whose lanes are in [`Simd::depthwise_order`].
    fn depthwise_step(
        self,
        sums: [Self::Ints; 2],
        taps: [[i16; BLOCK]; 2],
        weights: &[[i16; BLOCK]; 2],
    ) -> [Self::Ints; 2];

    /// Turns channel order into the order of depthwise sums, and back.
    #[inline(always)]
    fn depthwise_order(self, sums: [Self::Ints; 2]) -> [Self::Ints; 2] {
        sums
    }
}

/// `[a, b].map(function)`, certain to be inlined.
#[inline(always)]
pub(crate) fn both<T>(mut function: impl FnMut(usize) -> T) -> [T; 2] {
    [function(0), function(1)]
}
