//! What an instruction set provides. Everything else in this module is written once, against it.

use bytemuck::{Pod, Zeroable};

use super::band::BandValue;
use super::bytes::store_part;
use crate::{Isa, Multiplier, OutputRange};

/// The lanes of a vector, which takes one, two or four registers.
pub(crate) const LANES: usize = 16;
/// The bytes that are widened at once.
pub(crate) const WIDE: usize = 2 * LANES;
/// The bytes that are looked up at once.
pub(crate) const LOOKUP: usize = 4 * LANES;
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
    pub(crate) offset: u8,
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

/// The shape of an instruction set's tiles, and the order in which they read weights. It is plain data, so that a plan
/// can be sized for another CPU.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// Whether matrix tiles multiply unsigned by signed bytes, and not 16-bit numbers.
    pub(crate) multiplies_bytes: bool,
    /// The products that one [`Simd::matrix_step`] adds to each sum.
    pub(crate) depth: usize,
    /// How many neighbouring weights of one channel stay together in a matrix panel.
    pub(crate) together: usize,
    /// The most channels of a matrix tile.
    pub(crate) matrix_width: usize,
    /// The channels that a last, narrower matrix tile is a multiple of.
    pub(crate) matrix_unit: usize,
    /// The channels of a depthwise tile.
    pub(crate) depthwise_width: usize,
    /// Whether a depthwise step interleaves its two taps, as x86 does within each 128 bits.
    pub(crate) interleaves_taps: bool,
}

impl Layout {
    pub(crate) const fn of(isa: Isa) -> Self {
        let plain = Self {
            multiplies_bytes: false,
            depth: 2,
            together: 1,
            matrix_width: LANES,
            matrix_unit: LANES / 2,
            depthwise_width: LANES,
            interleaves_taps: false,
        };
        let vnni = Self { multiplies_bytes: true, depth: 4, together: 4, interleaves_taps: true, ..plain };
        match isa {
            Isa::Portable => plain,
            Isa::Avx2 => Self { together: 2, interleaves_taps: true, ..plain },
            Isa::AvxVnni => vnni,
            Isa::Avx512 => Self { matrix_width: 4 * LANES, matrix_unit: LANES, depthwise_width: 2 * LANES, ..vnni },
            Isa::Neon => Self { depth: 4, ..plain },
        }
    }

    /// The lane of a depthwise tile's sums that `channel` is in.
    pub(crate) const fn depthwise_lane(self, channel: usize) -> usize {
        if self.interleaves_taps {
            channel / 4 % 2 * self.depthwise_width / 2 + channel / 8 * 4 + channel % 4
        } else {
            channel
        }
    }

    /// Where, among the weights of one [`Simd::depthwise_step`], that of `tap` (0 or 1) and `channel` goes.
    pub(crate) const fn depthwise_slot(self, tap: usize, channel: usize) -> usize {
        if self.interleaves_taps {
            2 * self.depthwise_lane(channel) + tap
        } else {
            tap * self.depthwise_width + channel
        }
    }
}

/// A value of this type proves that the CPU has the instructions that its methods use. Integer arithmetic wraps.
pub(crate) trait Simd: Copy + Sync {
    const LAYOUT: Layout;

    type Ints: Copy;
    type Floats: Copy;
    type Rescale: Copy;
    /// What matrix tiles multiply; their weights have the same size.
    type MatrixValue: BandValue;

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

    /// The sum of unsigned bytes.
    #[inline(always)]
    fn sum_bytes(self, bytes: &[u8]) -> i32 {
        bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(byte.into()))
    }

    /// Readies `multipliers` for [`Simd::rescale`] with the same `RECTIFIED`, which needs them to only shift right.
    fn prepare<const RECTIFIED: bool>(self, multipliers: &Multipliers) -> Self::Rescale;
    /// [`Multiplier::apply`]. If `RECTIFIED`, a negative result may come out as any value up to zero, which is cheaper.
    fn rescale<const RECTIFIED: bool>(self, values: Self::Ints, rescale: &Self::Rescale) -> Self::Ints;

    /// Adds the products of `a` and `b` to `sums`, in any lanes.
    fn dot_step(self, sums: Self::Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Self::Ints;

    /// Adds [`Layout::depth`] products to the first `WIDTH` sums of each pixel, which fill `VECTORS` or half of one.
    ///
    /// # Safety
    /// Each of `values` must be readable for that many elements, and `weights` for `WIDTH` times as many.
    unsafe fn matrix_step<const VECTORS: usize, const WIDTH: usize>(
        self,
        sums: &mut [[Self::Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const Self::MatrixValue; MATRIX_PIXELS],
        weights: *const Self::MatrixValue,
    );

    /// Adds the products of two taps to `sums`, which are [`Layout::depthwise_width`] lanes in their own order.
    fn depthwise_step<const VECTORS: usize>(
        self,
        sums: [Self::Ints; VECTORS],
        taps: [&[[i16; LANES]; VECTORS]; 2],
        weights: &[[[i16; LANES]; VECTORS]; 2],
    ) -> [Self::Ints; VECTORS];

    /// Puts depthwise sums into channel order.
    #[inline(always)]
    fn order_depthwise<const VECTORS: usize>(self, sums: [Self::Ints; VECTORS]) -> [Self::Ints; VECTORS] {
        sums
    }
}

/// `core::array::from_fn`, certain to be inlined.
#[inline(always)]
pub(crate) fn each<T: Copy, const N: usize>(mut function: impl FnMut(usize) -> T) -> [T; N] {
    let mut values = [function(0); N];
    for (index, value) in values.iter_mut().enumerate().skip(1) {
        *value = function(index);
    }
    values
}

/// Gives a closure a place to carry `#[inline(always)]`, which a `let` does not.
#[inline(always)]
pub(crate) fn inlined<F>(closure: F) -> F {
    closure
}
