//! `exp` and `1/x` in fixed point, `BITS` wide without the sign: 31 for SOFTMAX and 15 for LSTM.

use crate::fixed_point::round_shift;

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
    fn constant(with_31_bits: i32) -> i32 {
        round_shift(with_31_bits, 31 - BITS)
    }

    /// `exp(value)` for `value <= 0` with `integer_bits`; the result has none.
    pub(crate) fn exp_of_negative(value: i32, integer_bits: u32) -> i32 {
        /// `exp(-1/4)`, `exp(-1/2)`, `exp(-1)` and so on.
        const POWERS: [i32; 7] = [1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242];
        const EXP_MINUS_EIGHTH: i32 = 1895147668;
        const THIRD: i32 = 715827883;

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
        for (bit, &power) in POWERS.iter().enumerate().take(integer_bits as usize + 2) {
            if quarters >> bit & 1 == 1 {
                result = Self::product(result, Self::constant(power));
            }
        }
        result
    }

    /// `2 / (1 + value)` for `value` in 0..1, with two integer bits, by three Newton steps.
    pub(crate) fn two_over_one_plus(value: i32) -> i32 {
        let half = ((i64::from(value) + (1 << BITS)) >> 1) as i32;
        // 48/17 - 32/17 * half
        let mut estimate = Self::constant(1515870810) + Self::product(half, Self::constant(-1010580540));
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
