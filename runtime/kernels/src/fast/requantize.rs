//! Requantization: an accumulator is *rescaled* by a fixed-point factor, and then *encoded* as a byte.
//!
//! # Two roundings in one
//!
//! For a factor below one, with mantissa `m` and right shift `s`, [`Multiplier::apply`] rounds twice, as gemmlowp does:
//!
//! ```text
//! high   = floor((x * m + 2^30) / 2^31)      ties up
//! result = round(high / 2^s)                 ties away from zero
//! ```
//!
//! The second rounding is `floor((high + 2^(s-1)) / 2^s)` where `high >= 0`, and has one less in its numerator where
//! `high < 0`. For `s >= 1` the half is a whole number, so it can move into the first floor:
//!
//! ```text
//! high + 2^(s-1) = floor((x * m + 2^30 + 2^(30+s)) / 2^31)
//! ```
//!
//! One addition to the 64-bit product then does for both roundings. x86 gets the upper 32 bits of a product by a mere
//! shuffle, which divides by 2^32 and not by 2^31. The two quick modes make up for that in different ways:
//!
//! - [`RECTIFIED`] shifts by `s - 1` afterwards. It leaves out the correction for `high < 0`, as those results are at
//!   most 0 either way, and are clamped to 0.
//! - [`SIGNED`] doubles `x` and the constant first, so that the upper half is `high + 2^(s-1)` exactly. It takes one
//!   off where `x < 0`. That differs from `high < 0` only where `high` is 0, and there both give 0.

use bytemuck::{Pod, Zeroable};

use super::simd::LANES;
use crate::{Multiplier, OutputRange};

/// The mode of rescaling for any value and any factor.
pub(crate) const GENERAL: u8 = 0;
/// The mode for values below 2^30 in magnitude, and factors from 2^-30 to below one half.
pub(crate) const SIGNED: u8 = 1;
/// The mode for factors below one half, and results that are clamped to 0 and 255. A negative result may come out as
/// any value up to 0.
pub(crate) const RECTIFIED: u8 = 2;

/// The largest right shift of [`SIGNED`].
pub(crate) const MAX_SIGNED_SHIFT: u32 = 29;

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
        // Zero stays zero under any shift, and this one keeps the quick modes open.
        self.right_shifts[lane] = if multiplier.mantissa == 0 { 1 } else { multiplier.right_shift() as i32 };
    }

    /// The cheapest mode that suits all lanes. `is_small` says that values stay below 2^30 in magnitude.
    pub(crate) fn mode(&self, encoding: Encoding, is_small: bool) -> u8 {
        // A shift of 0 wraps around to the largest number.
        let largest = self.right_shifts.iter().fold(0, |largest, &shift| (shift as u32).wrapping_sub(1).max(largest));
        let shifts_are_from_one_to = |most| largest < most;
        if encoding.min == 0 && encoding.max == 255 && shifts_are_from_one_to(31) {
            RECTIFIED
        } else if is_small && shifts_are_from_one_to(MAX_SIGNED_SHIFT) {
            SIGNED
        } else {
            GENERAL
        }
    }
}

/// How bytes become numbers: `(byte ^ flip) - offset`, with the byte taken as unsigned. Flipping the top bit of an int8
/// adds 128, which is how int8 and uint8 share their kernels.
#[derive(Clone, Copy)]
pub(crate) struct Decoding {
    pub(crate) flip: u8,
    pub(crate) offset: u8,
}

impl Decoding {
    #[inline(always)]
    pub(crate) fn apply(self, byte: u8) -> i16 {
        i16::from(byte ^ self.flip) - i16::from(self.offset)
    }
}

/// How numbers become bytes: clamp, then add the zero point modulo 256.
#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    pub(crate) min: i16,
    pub(crate) max: i16,
    pub(crate) zero_point: u8,
}

impl Encoding {
    /// This encoding with its limits as constants, where the mode fixes them. The compiler then leaves out the clamps.
    #[inline(always)]
    pub(crate) fn in_mode<const MODE: u8>(self) -> Self {
        if MODE == RECTIFIED { Self { min: 0, max: 255, ..self } } else { self }
    }
}

/// The steps that suit saturating instructions: add `zero_point_above_min`, saturate to an unsigned byte, which is the
/// lower clamp, clamp to `span`, and add `lowest_byte`.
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
