//! From sums to bytes, with the reference's results in fewer instructions.

use super::Operands;
use crate::reference::arithmetic::Factor;
use crate::{Input, Multiplier, OutputRange};

/// A factor that a small CPU can apply quickly.
pub(super) trait Quick: Factor {
    /// [`Factor::times`], within 2^30 either way.
    fn quickly(self, sum: i32) -> i32;
}

#[cold]
#[inline(never)]
fn slowly(factor: impl Factor, sum: i32) -> i32 {
    factor.times(sum).clamp(-1 << 30, 1 << 30)
}

impl Quick for Multiplier {
    #[inline(always)]
    fn quickly(self, sum: i32) -> i32 {
        if self.exponent > -2 {
            return slowly(self, sum);
        }
        // Ties of the second rounding go down below zero, which is the same as taking one off after the first.
        let nudge = i64::from(sum >> 31) << 32 | i64::from(sum as u32 & 1 << 31 | 1 << 30);
        let high = ((i64::from(sum) * i64::from(self.mantissa) + nudge) >> 32) as i32;
        (high.wrapping_shr((-2 - self.exponent) as u32) + 1) >> 1
    }
}

impl Quick for f64 {
    /// The top 32 digits bracket the product. Only next to a tie does it take the rest, and software floats.
    #[inline(always)]
    fn quickly(self, sum: i32) -> i32 {
        let (digits, shift) = ((self.to_bits() >> 21) as u32 | 1 << 31, 1054 - (self.to_bits() >> 52) as i32);
        if !(33..64).contains(&shift) {
            return slowly(self, sum);
        }
        let (magnitude, shift) = (u64::from(sum.unsigned_abs()), shift as u32 - 32);
        let least = magnitude * u64::from(digits);
        let [low, high] = [least, least + 2 * magnitude].map(|product| (product >> 32) as u32 >> (shift - 1));
        if low != high {
            return slowly(self, sum);
        }
        let steps = ((low + 1) >> 1) as i32;
        if sum < 0 { -steps } else { steps }
    }
}

/// What each channel's sum starts from and ends with.
pub(super) struct Finish<'a, F> {
    bias: Input<'a, i32>,
    factors: Input<'a, F>,
    first_factor: F,
    output: OutputRange,
}

impl<'a, F: Quick> Finish<'a, F> {
    #[inline(always)]
    pub(super) fn new(&Operands { bias, factors, zero_points, .. }: &Operands<'a, F>) -> Self {
        Self { bias, factors, first_factor: factors[0].get(), output: zero_points.output }
    }

    /// The bias of `N` channels.
    #[inline(always)]
    pub(super) fn start<const N: usize>(&self, first: usize) -> [i32; N] {
        match self.bias.get(first..).and_then(<[_]>::first_chunk::<N>) {
            Some(bias) => bytemuck::pod_read_unaligned(bytemuck::cast_slice(bias)),
            None => [0; N],
        }
    }

    #[inline(always)]
    pub(super) fn factor(&self, channel: usize) -> F {
        self.factors.get(channel).map_or(self.first_factor, |factor| factor.get())
    }

    /// The result, but for a fused activation, which [`Finish::activate`] applies afterwards.
    #[inline(always)]
    pub(super) fn byte(&self, factor: F, sum: i32) -> i8 {
        (factor.quickly(sum) + self.output.zero_point).clamp(-128, 127) as i8
    }

    /// Converters choose scales at which most activations span all of int8, and then this has nothing to do.
    pub(super) fn activate(&self, results: &mut [i8]) {
        let (min, max) = (self.output.min as i8, self.output.max as i8);
        if (min, max) != (i8::MIN, i8::MAX) {
            results.iter_mut().for_each(|result| *result = (*result).max(min).min(max));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<F: Quick + core::fmt::Debug>(real: f64, sum: i32) {
        let factor = F::from_real(real).unwrap();
        assert_eq!(factor.quickly(sum), slowly(factor, sum), "{sum} times {factor:?}");
    }

    #[test]
    fn quick_factors_equal_the_reference_at_ties_and_extremes() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..200_000 {
            let (divisor, steps) = (random.i32(1..1 << 22) >> random.u32(0..22), random.i32(-200..200));
            let reals = [0.5 / f64::from(divisor.max(1)), random.f64() * 2f64.powi(random.i32(-40..4)), 0.0];
            let tie = (2 * steps + 1) * divisor;
            for real in reals {
                for sum in [tie - 1, tie, tie + 1, random.i32(..) >> random.u32(0..32), i32::MIN, i32::MAX] {
                    check::<Multiplier>(real, sum);
                    check::<f64>(real, sum);
                }
            }
        }
    }
}
