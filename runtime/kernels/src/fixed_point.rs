//! The rounding rules that every integer kernel shares.

use bytemuck::{Pod, Zeroable};

/// `a * b / 2^31`, ties up.
#[inline(always)]
pub(crate) fn high_product(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31).min(i32::MAX.into()) as i32
}

/// `value / 2^shift`, ties away from zero.
#[inline(always)]
pub(crate) fn round_shift(value: i32, shift: u32) -> i32 {
    if shift > 31 {
        return 0;
    }
    let magnitude = ((value.unsigned_abs() + ((1 << shift) >> 1)) >> shift) as i32;
    if value < 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// `value * 2^shift`, where `value` is first clamped to those whose product fits.
#[inline(always)]
pub(crate) fn shift_left_clamped(value: i32, shift: u32) -> i32 {
    let limit = i32::MAX.wrapping_shr(shift);
    value.max(!limit).min(limit).wrapping_shl(shift)
}

macro_rules! round {
    ($name:ident, $float:ty) => {
        /// The nearest integer, ties away from zero; it saturates, and NaN gives 0.
        #[inline(always)]
        pub(crate) fn $name(value: $float) -> i32 {
            let whole = value as i32;
            let fraction = value - whole as $float;
            whole.saturating_add(i32::from(fraction >= 0.5) - i32::from(fraction <= -0.5))
        }
    };
}
round!(round_f32, f32);
round!(round_f64, f64);

/// A real factor as `mantissa * 2^(exponent - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Multiplier {
    /// From 2^30 up, or zero.
    pub mantissa: i32,
    /// From -31 to 31.
    pub exponent: i32,
}

impl Multiplier {
    /// Splits `real`, unless it is negative, not a number, or 2^31 or more. Below 2^-32 it becomes zero.
    #[inline]
    pub fn new(real: f64) -> Option<Self> {
        if !(0.0..=f64::from(i32::MAX)).contains(&real) {
            return None;
        }
        // Zero and the subnormal numbers come out wrong here, but with an exponent that makes them zero below.
        let (digits, exponent) =
            (real.to_bits() & ((1 << 52) - 1) | 1 << 52, (real.to_bits() >> 52 & 0x7ff) as i32 - 1022);
        let (mantissa, exponent) = match ((digits + (1 << 21)) >> 22) as u32 {
            0x8000_0000 => (1 << 30, exponent + 1),
            mantissa => (mantissa as i32, exponent),
        };
        Some(if exponent < -31 { Self::zeroed() } else { Self { mantissa, exponent } })
    }

    /// [`new`](Self::new) for a factor of any size. One past 2^29 becomes that, which still takes every value but zero
    /// out of the range of a 16-bit output. Trained models have such factors where a tensor is dead.
    #[inline]
    pub fn saturating(real: f64) -> Option<Self> {
        Self::new(if real > Self::LARGEST { Self::LARGEST } else { real })
    }

    /// The largest factor of [`saturating`](Self::saturating).
    pub const LARGEST: f64 = (1 << 29) as f64;

    /// Splits a factor of either sign, as [`new`](Self::new) does. Only [`apply`](Self::apply) takes a negative one.
    pub fn signed(real: f64) -> Option<Self> {
        Self::new(real.abs()).map(|split| if real < 0.0 { Self { mantissa: -split.mantissa, ..split } } else { split })
    }

    /// The factor times `2^power`, which must leave the exponent between -31 and 31.
    pub(crate) fn shifted(self, power: i32) -> Self {
        Self { exponent: self.exponent + power, ..self }
    }

    /// The factor divided by `count`, in integers, as MEAN does it.
    pub fn over(self, count: u32) -> Self {
        let count = count.max(1);
        let shift = (count.ilog2() as i32).min(31 + self.exponent);
        let mantissa = (i64::from(self.mantissa) << shift) / i64::from(count);
        Self { mantissa: mantissa as i32, exponent: self.exponent - shift }
    }

    /// What [`apply`](Self::apply) shifts by before it multiplies.
    #[inline]
    pub fn left_shift(self) -> u32 {
        self.exponent.max(0) as u32
    }

    /// What [`apply`](Self::apply) shifts by after it multiplies.
    #[inline]
    pub fn right_shift(self) -> u32 {
        (-self.exponent).max(0) as u32
    }

    /// Scales a 32-bit value. It rounds twice, as the reference kernels do; rounding once changes about 1% of results.
    /// Where they would overflow, the result has the right sign and a magnitude of at least 2^29.
    #[inline(always)]
    pub fn apply(self, value: i32) -> i32 {
        self.apply_fraction(shift_left_clamped(value, self.left_shift()))
    }

    /// [`apply`](Self::apply) for a factor below one.
    #[inline(always)]
    pub(crate) fn apply_fraction(self, value: i32) -> i32 {
        round_shift(high_product(value, self.mantissa), self.right_shift())
    }

    /// Scales a 64-bit value, with the mantissa cut to 16 bits.
    #[inline]
    pub fn apply_wide(self, value: i64) -> i32 {
        let product = value.saturating_mul(self.short_mantissa().into());
        let scaled = match 15 - self.exponent {
            shift @ 1.. => product.saturating_add(1 << (shift - 1)) >> shift,
            shift => product.saturating_mul(1 << -shift),
        };
        scaled.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }

    #[inline]
    pub(crate) fn short_mantissa(self) -> i32 {
        self.mantissa.saturating_add(1 << 15) >> 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_into_a_normalized_mantissa() {
        let split = |real| Multiplier::new(real).map(|m| (m.mantissa, m.exponent));
        assert_eq!(split(0.75), Some((3 << 29, 0)));
        assert_eq!(split(1.0 - 1e-12), Some((1 << 30, 1)));
        assert_eq!(split(1e-11), Some((0, 0)));
        assert_eq!([split(-1.0), split(f64::NAN), split(4e9)], [None; 3]);
    }

    #[test]
    fn huge_factors_saturate_and_keep_the_sign() {
        for real in [3e5, 1e9, 3e35, f64::INFINITY] {
            let huge = Multiplier::saturating(real).unwrap();
            let stored =
                [i32::MIN, -70_000, -1, 0, 1, 70_000, i32::MAX].map(|value| huge.apply(value).clamp(-9999, 9999));
            assert_eq!(stored, [-9999, -9999, -9999, 0, 9999, 9999, 9999]);
        }
    }

    #[test]
    fn rounds_twice() {
        // 5/4 is nearer to 1, but the first rounding makes it 3/2.
        let quarter = Multiplier::new(0.25).unwrap();
        assert_eq!([5, -5, 6, -6].map(|value| quarter.apply(value)), [2, -1, 2, -2]);
    }

    #[test]
    fn ties_go_away_from_zero() {
        assert_eq!([3, -3, 1, i32::MIN].map(|value| round_shift(value, 1)), [2, -2, 1, -(1 << 30)]);
        assert_eq!(round_shift(i32::MIN, 0), i32::MIN);
        assert_eq!([2.5, -2.5, 0.499_999_97, f32::NAN, 1e20].map(round_f32), [3, -3, 0, 0, i32::MAX]);
    }
}
