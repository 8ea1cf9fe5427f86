//! Functions on floats without branches or calls, so that loops over them are vectorized. They are within a few last
//! bits of the reference's.

use crate::{Affine, Quantized};

macro_rules! round_small {
    ($name:ident, $float:ty) => {
        /// The nearest integer, ties away from zero, as far as that is within 2^20 of zero. NaN gives 0.
        #[inline(always)]
        pub(super) fn $name(value: $float) -> i32 {
            const LIMIT: $float = (1 << 20) as $float;
            let value = if value.is_nan() { 0.0 } else { value };
            let value = if value < LIMIT { value } else { LIMIT };
            let value = if value > -LIMIT { value } else { -LIMIT };
            // With a whole half, the largest number below one half would round up too.
            let nudged = value + (0.5 as $float).next_down().copysign(value);
            // SAFETY: it is a number, and within the limit but for the nudge.
            unsafe { nudged.to_int_unchecked() }
        }
    };
}
round_small!(round_small, f64);
round_small!(round_small_f32, f32);

/// Exactly [`Affine::quantize`], clamped to `T`.
#[inline(always)]
pub fn quantize<T: Quantized>(affine: Affine, value: f32) -> T {
    T::saturate(round_small_f32(value / affine.scale).wrapping_add(affine.zero_point))
}

/// Adding this leaves the nearest integer in the last bits.
pub(super) const ROUNDER: f32 = (3 << 22) as f32;
/// `ln(2)` in two parts, after Cody and Waite. The first has only nine bits, so its product with an exponent is exact.
pub(super) const LOG_OF_TWO_HIGH: f32 = 0.693_359_4;
pub(super) const LOG_OF_TWO_LOW: f32 = -2.121_944_4e-4;

/// `exp(value)` as `2 * half_power * (1 + rest)`. Half of the power is kept, since the whole may overflow.
struct SplitExp {
    half_power: f32,
    rest: f32,
}

/// Splits `value`, from -86 to 89, into `n * ln(2) + x` with `|x| <= ln(2) / 2`. The power is then `2^n`, and the rest
/// is the Taylor series of `exp(x) - 1`, whose first missing term, `x^8 / 8!`, is below 2^-27.
#[inline(always)]
fn split_exp(value: f32) -> SplitExp {
    let shifted = value * core::f32::consts::LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let x = value - n * LOG_OF_TWO_HIGH - n * LOG_OF_TWO_LOW;
    let square = x * x;
    let series = (0.5 + x * (1.0 / 6.0))
        + square * ((1.0 / 24.0 + x * (1.0 / 120.0)) + square * (1.0 / 720.0 + x * (1.0 / 5040.0)));
    // The exponent's bias is 127, and one less halves the power.
    SplitExp { half_power: f32::from_bits(shifted.to_bits().wrapping_add(126) << 23), rest: x + square * series }
}

#[inline(always)]
fn within(value: f32, min: f32, max: f32) -> f32 {
    crate::reference::arithmetic::Bounds { min, max }.clamp(value)
}

/// The exponential function. Results below 2^-124 become zero, as subnormal numbers are slow.
#[inline(always)]
pub fn exp(value: f32) -> f32 {
    let SplitExp { half_power, rest } = split_exp(within(value, -86.0, 88.9));
    if value < -86.0 { 0.0 } else { half_power * (2.0 + 2.0 * rest) }
}

/// The logistic function.
#[inline(always)]
pub fn logistic(value: f32) -> f32 {
    1.0 / (1.0 + exp(-value))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh(value: f32) -> f32 {
    let SplitExp { half_power, rest } = split_exp(within(2.0 * value.abs(), 0.0, 20.0));
    // `exp(2 * |value|) - 1`, without the cancellation near zero.
    let less_one = 2.0 * half_power * rest + (2.0 * half_power - 1.0);
    (less_one / (less_one + 2.0)).copysign(value)
}

/// The natural logarithm. It works in f64, and so nearly always rounds correctly.
#[inline(always)]
pub fn log(value: f32) -> f32 {
    let bits = f64::from(value).to_bits();
    // The power of two that leaves a mantissa between the roots of one half and of two.
    let power = (bits.wrapping_sub(core::f64::consts::FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let mantissa = f64::from_bits(bits.wrapping_sub((power as u64) << 52));
    // `ln(mantissa)` is `2 * atanh(ratio)`, whose series has the odd powers of `ratio`.
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 0.0;
    for odd in [17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (ratio * ratio) + 2.0 / odd;
    }
    let result = (f64::from(power) * core::f64::consts::LN_2 + ratio * series) as f32;
    let outside = if value == 0.0 {
        f32::NEG_INFINITY
    } else if value == f32::INFINITY {
        value
    } else {
        f32::NAN
    };
    if value > 0.0 && value < f32::INFINITY { result } else { outside }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reference::real;

    #[test]
    fn each_function_is_within_three_last_bits_of_the_reference() {
        type Function = fn(f32) -> f32;
        let pairs: [(Function, Function); 4] =
            [(exp, real::exp), (logistic, real::logistic), (tanh, real::tanh), (log, real::log)];
        let edges = [0.0, -0.0, 1.0, 88.7, 88.8, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        for value in (0..=u32::MAX).step_by(9973).map(f32::from_bits).chain(edges) {
            for (number, (fast, reference)) in pairs.iter().enumerate() {
                let found = fast(value);
                let expected = reference(value);
                let is_close =
                    found == expected || (found - expected).abs() <= 3.0 * f32::EPSILON * expected.abs() + 5e-38;
                assert!(
                    is_close || found.is_nan() && expected.is_nan(),
                    "function {number} of {value}: {found}, not {expected}"
                );
            }
        }
    }

    #[test]
    fn quantizing_is_exact_on_and_beside_every_tie() {
        let affine = Affine { scale: 0.25, zero_point: -3 };
        let ties = (-140_000..140_000)
            .map(|eighths| eighths as f32 / 8.0)
            .flat_map(|tie| [tie.next_down(), tie, tie.next_up()]);
        for value in ties.chain([f32::NAN, f32::INFINITY, -1e30]) {
            assert_eq!(quantize::<i16>(affine, value), i16::saturate(affine.quantize(value)), "{value}");
        }
    }
}
