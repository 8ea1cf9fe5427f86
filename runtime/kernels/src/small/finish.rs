//! From sums to bytes, with the reference's results in fewer instructions.

use bytemuck::{Pod, Zeroable};

use super::Operands;
use crate::reference::arithmetic::Factor;
use crate::{Multiplier, OutputRange};

/// A [`Multiplier`] in five bytes, since a model has thousands.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Scale {
    mantissa: i32,
    /// The right shift, less 2.
    shift: i8,
}

impl From<Multiplier> for Scale {
    fn from(Multiplier { mantissa, exponent }: Multiplier) -> Self {
        Self { mantissa, shift: if mantissa == 0 { 0 } else { (-2 - exponent) as i8 } }
    }
}

/// Twice the scaled sum, as far as a byte could tell.
#[inline(always)]
fn doubled(factor: impl Factor, sum: i32) -> i32 {
    2 * factor.times(sum).clamp(-1 << 15, 1 << 15)
}

impl Scale {
    /// Twice the scaled sum, less up to one.
    #[inline(always)]
    fn times(self, sum: i32) -> i32 {
        // Ties of the second rounding go down below zero, which is the same as taking one off after the first.
        let nudge = i64::from(sum >> 31) << 32 | i64::from(sum as u32 & 1 << 31 | 1 << 30);
        let high = ((i64::from(sum) * i64::from(self.mantissa) + nudge) >> 32) as i32;
        high.wrapping_shr(self.shift as u32)
    }

    #[cold]
    #[inline(never)]
    fn times_large(self, sum: i32) -> i32 {
        doubled(Multiplier { mantissa: self.mantissa, exponent: -2 - i32::from(self.shift) }, sum)
    }
}

/// Twice the sum that FULLY_CONNECTED has scaled, less up to one. The top 32 digits bracket the product, and only next
/// to a tie does it take the rest, and software floats.
#[inline(always)]
pub(super) fn times_real(factor: f64, sum: i32) -> i32 {
    #[cold]
    #[inline(never)]
    fn slowly(factor: f64, sum: i32) -> i32 {
        doubled(factor, sum)
    }
    let digits = (factor.to_bits() >> 21) as u32 | 1 << 31;
    let shift = 1021u32.wrapping_sub((factor.to_bits() >> 52) as u32);
    let magnitude = u64::from(sum.unsigned_abs());
    let least = magnitude * u64::from(digits);
    let low = (least >> 32) as u32;
    let high = ((least + 2 * magnitude) >> 32) as u32;
    if shift > 30 || (low ^ high) >> shift != 0 {
        return slowly(factor, sum);
    }
    if sum < 0 { !(low >> shift) as i32 } else { (low >> shift) as i32 }
}

/// What turns a doubled result into a byte. A fused activation is left to [`activate`].
#[derive(Clone, Copy)]
pub(super) struct Rounding(i32);

impl Rounding {
    pub(super) fn to(output: OutputRange) -> Self {
        Self(2 * output.zero_point + 1)
    }

    #[inline(always)]
    pub(super) fn byte(self, doubled: i32) -> i8 {
        ((doubled + self.0) >> 1).clamp(-128, 127) as i8
    }
}

/// Finishes the channels of one pixel.
#[inline(never)]
pub(super) fn one_pixel(operands: &Operands<Scale>, sums: &[i32], results: &mut [i8]) {
    let rounding = Rounding::to(operands.zero_points.output);
    for (((result, &sum), bias), scale) in results.iter_mut().zip(sums).zip(operands.bias).zip(operands.factors) {
        let sum = sum.wrapping_add(bias.get());
        let scale = scale.get();
        *result = rounding.byte(if scale.shift < 0 { scale.times_large(sum) } else { scale.times(sum) });
    }
}

/// Finishes the channels of two pixels.
#[inline(never)]
pub(super) fn two_pixels(operands: &Operands<Scale>, sums: &[[i32; 2]], first: &mut [i8], second: &mut [i8]) {
    let rounding = Rounding::to(operands.zero_points.output);
    let results = first.iter_mut().zip(second);
    for ((((first, second), [a, b]), bias), scale) in results.zip(sums).zip(operands.bias).zip(operands.factors) {
        let a = a.wrapping_add(bias.get());
        let b = b.wrapping_add(bias.get());
        let scale = scale.get();
        let (a, b) = if scale.shift < 0 {
            (scale.times_large(a), scale.times_large(b))
        } else {
            (scale.times(a), scale.times(b))
        };
        (*first, *second) = (rounding.byte(a), rounding.byte(b));
    }
}

/// Converters choose scales at which most activations span all of int8, and then this has nothing to do.
pub(super) fn activate(output: OutputRange, results: &mut [i8]) {
    let min = output.min as i8;
    let max = output.max as i8;
    if (min, max) != (i8::MIN, i8::MAX) {
        results.iter_mut().for_each(|result| *result = (*result).max(min).min(max));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(real: f64, sum: i32) {
        let multiplier = Multiplier::new(real).unwrap();
        let halved = |doubled: i32| ((doubled + 1) >> 1).clamp(-999, 999);
        let scale = Scale::from(multiplier);
        let found = [if scale.shift < 0 { scale.times_large(sum) } else { scale.times(sum) }, times_real(real, sum)];
        assert_eq!(found.map(halved), [doubled(multiplier, sum), doubled(real, sum)].map(halved), "{sum} times {real}");
    }

    #[test]
    fn quick_factors_equal_the_reference_at_ties_and_extremes() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..200_000 {
            let divisor = random.i32(1..1 << 22) >> random.u32(0..22);
            let steps = random.i32(-200..200);
            let reals = [0.5 / f64::from(divisor.max(1)), random.f64() * 2f64.powi(random.i32(-40..4)), 0.0];
            let tie = (2 * steps + 1) * divisor;
            for real in reals {
                for sum in [tie - 1, tie, tie + 1, random.i32(..) >> random.u32(0..32), i32::MIN, i32::MAX] {
                    check(real, sum);
                }
            }
        }
    }
}
