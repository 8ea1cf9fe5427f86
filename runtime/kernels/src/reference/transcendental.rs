//! `exp`, `log`, `1/x` and `1/sqrt(x)` in fixed point.

use crate::Multiplier;
use crate::fixed_point::{high_product, round_shift};

/// `exp(-1/4)`, `exp(-1/2)`, `exp(-1)` and so on, with 31 fraction bits.
pub(crate) const EXP_POWERS: [i32; 7] = [1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242];
pub(crate) const EXP_MINUS_EIGHTH: i32 = 1895147668;
pub(crate) const THIRD: i32 = 715827883;
/// The first estimate of `1 / x` is `48/17 - 32/17 * x`. These have 29 fraction bits.
pub(crate) const NEWTON_START: [i32; 2] = [1515870810, -1010580540];

/// Numbers that are `BITS` wide without the sign: 31 for SOFTMAX and 15 for LSTM.
pub(crate) struct Fixed<const BITS: u32>;

impl<const BITS: u32> Fixed<BITS> {
    pub(crate) const ONE: i32 = ((1i64 << BITS) - 1) as i32;

    #[inline(always)]
    pub(crate) fn saturate(value: i64) -> i32 {
        value.clamp(-1 << BITS, Self::ONE.into()) as i32
    }

    #[inline(always)]
    fn product(a: i32, b: i32) -> i32 {
        Self::saturate((i64::from(a) * i64::from(b) + (1 << (BITS - 1))) >> BITS)
    }

    #[inline(always)]
    pub(crate) fn constant(with_31_bits: i32) -> i32 {
        round_shift(with_31_bits, 31 - BITS)
    }

    /// `exp(value)` for `value <= 0` with `integer_bits`; the result has none.
    pub(crate) fn exp_of_negative(value: i32, integer_bits: u32) -> i32 {
        let quarter_bit = BITS - integer_bits - 2;
        if value == 0 {
            return Self::ONE;
        }
        if integer_bits > 5 && value < -(128 << quarter_bit) {
            return 0;
        }
        // A Taylor series around -1/8 covers the last quarter; whole quarters are multiplied in bit by bit.
        let last_quarter = (value & ((1 << quarter_bit) - 1)) - (1 << quarter_bit);
        let x = (last_quarter << integer_bits) + (1 << (BITS - 3));
        let square = Self::product(x, x);
        let higher = round_shift(Self::product(square, square), 2) + Self::product(square, x);
        let series = x + round_shift(Self::product(higher, Self::constant(THIRD)) + square, 1);
        let centre = Self::constant(EXP_MINUS_EIGHTH);
        let mut result = Self::saturate(i64::from(centre) + i64::from(Self::product(centre, series)));
        let quarters = last_quarter.wrapping_sub(value) >> quarter_bit;
        for (bit, &power) in EXP_POWERS.iter().enumerate().take(integer_bits as usize + 2) {
            if quarters >> bit & 1 == 1 {
                result = Self::product(result, Self::constant(power));
            }
        }
        result
    }

    /// `2 / (1 + value)` for `value` in 0..1, with two integer bits, by three Newton steps.
    pub(crate) fn two_over_one_plus(value: i32) -> i32 {
        let half = ((i64::from(value) + (1 << BITS)) >> 1) as i32;
        let mut estimate = Self::constant(NEWTON_START[0]) + Self::product(half, Self::constant(NEWTON_START[1]));
        for _ in 0..3 {
            let error = (1 << (BITS - 2)) - Self::product(half, estimate);
            estimate += Self::saturate(i64::from(Self::product(estimate, error)) << 2);
        }
        estimate
    }

    /// `1 / (1 + value)` for `value` in 0..1.
    pub(crate) fn one_over_one_plus(value: i32) -> i32 {
        Self::saturate(2 * i64::from(Self::two_over_one_plus(value)))
    }
}

/// `1 / sqrt(value)`, by five Newton steps. Zero counts as one.
pub(crate) fn inverse_square_root(value: i32) -> Multiplier {
    const HALF_ROOT_TWO: i32 = 1518500250;
    if value <= 1 {
        return Multiplier { mantissa: i32::MAX, exponent: 0 };
    }
    let (mut value, mut shift) = (value, 11);
    while value >= 1 << 29 {
        (value, shift) = (value / 4, shift + 1);
    }
    while value < 1 << 27 {
        (value, shift) = (value * 4, shift - 1);
    }
    let (half, mut estimate) = (round_shift(value >> 1, 1), 1 << 28);
    for _ in 0..5 {
        let cube = shift_saturating(high_product(high_product(estimate, estimate), estimate), 6);
        estimate = shift_saturating(high_product(3 << 27, estimate) - high_product(half, cube), 3);
    }
    Multiplier { mantissa: high_product(estimate, HALF_ROOT_TWO) << (-shift).max(0), exponent: -shift.max(0) }
}

/// The logarithm of 2, with 31 fraction bits.
pub(crate) const LOG_OF_TWO: i32 = 1488522236;

/// The natural logarithm, with 26 fraction bits, of a `value` of at least 1 that has 19.
pub(crate) fn logarithm(value: i32) -> i32 {
    const HALF_ROOT_TWO: i32 = 1518500250;
    const ITS_ROOT: i32 = 1805811301;
    // Whole and half powers of two are taken out, and a rational function covers what is left.
    let (whole, half) = (value.leading_zeros(), high_product(value, HALF_ROOT_TWO).leading_zeros() - 1);
    let rest =
        shift_saturating(high_product(value << (whole - 1), HALF_ROOT_TWO), 1).min(shift_saturating(value, half));
    let power = (((12 - whole as i32) << 25) + (1 << 23)).max(((12 - half as i32) << 25) - (1 << 23));
    let (mean, offset) = (((i64::from(rest) + i64::from(ITS_ROOT) + 1) >> 1) as i32, 2 * (rest - ITS_ROOT));
    let square = high_product(offset, offset);
    let above = high_product(offset, rest) + high_product(high_product(offset, square), 117049297);
    let below =
        high_product(mean, 1057819769 + offset + high_product(127690142, square)) + high_product(638450708, offset);
    let fraction = high_product(round_shift(above, 6), Fixed::<31>::one_over_one_plus(below));
    shift_saturating(high_product(power, LOG_OF_TWO) + fraction, 1)
}

/// `value * 2^shift`, for a shift of at most 32.
pub(crate) fn shift_saturating(value: i32, shift: u32) -> i32 {
    Fixed::<31>::saturate(i64::from(value) << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_and_the_logarithm_follow_their_functions_over_the_whole_range() {
        for value in (2..4000).chain((4000..=i32::MAX).step_by(104_729)).chain([i32::MAX]) {
            let Multiplier { mantissa, exponent } = inverse_square_root(value);
            let root = libm::ldexp(mantissa.into(), exponent - 31);
            assert!((root * libm::sqrt(value.into()) - 1.0).abs() < 1e-4, "{value}");
        }
        for value in (1 << 19..=i32::MAX).step_by(7919).chain([i32::MAX]) {
            let exact = libm::log(libm::ldexp(value.into(), -19));
            assert!((libm::ldexp(logarithm(value).into(), -26) - exact).abs() < 1e-5, "{value}");
        }
    }
}
