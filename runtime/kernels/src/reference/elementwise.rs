//! Operators that work on one element, or one pair, at a time.

use bytemuck::{Pod, Zeroable};

use super::transcendental::{Fixed, shift_saturating};
use crate::fixed_point::{high_product, round_shift};
use crate::{Affine, Input, Multiplier, OutputRange, Quantized, Walk};

/// Applies `function` to each element.
#[inline(always)]
pub fn map<T: Copy, U>(input: Input<T>, output: &mut [U], function: impl Fn(T) -> U) {
    for (result, value) in output.iter_mut().zip(input) {
        *result = function(value.get());
    }
}

/// Applies `function` to the pairs that `walk` picks, which is how operands are broadcast.
#[inline(always)]
pub fn zip<L: Copy, R: Copy, U>(
    walk: &Walk,
    left: Input<L>,
    right: Input<R>,
    output: &mut [U],
    mut function: impl FnMut(L, R) -> U,
) {
    let [left_step, right_step] = walk.row_strides().map(|step| step as usize);
    let mut result_rows = output.chunks_exact_mut(walk.row_length().max(1));
    walk.for_each_row(&mut |[left_at, right_at]| {
        let Some(results) = result_rows.next() else { return };
        let left = &left[left_at..];
        let right = &right[right_at..];
        if left_step == 1 && right_step == 1 {
            for (result, (left, right)) in results.iter_mut().zip(left.iter().zip(right)) {
                *result = function(left.get(), right.get());
            }
        } else {
            for (at, result) in results.iter_mut().enumerate() {
                *result = function(left[at * left_step].get(), right[at * right_step].get());
            }
        }
    });
}

/// A quantized operator on two values.
pub trait Binary: Pod {
    /// Its result.
    fn apply<T: Quantized>(&self, left: T, right: T) -> T;
}

/// ADD and SUB: both operands are brought to one finer scale, combined, and brought to the output's.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Add {
    /// Of the inputs.
    pub zero_points: [i32; 2],
    /// From each input to the common scale.
    pub multipliers: [Multiplier; 2],
    /// The bits that inputs are first shifted left by.
    pub headroom: u32,
    /// 1 to add, -1 to subtract.
    pub sign: i32,
    /// From the common scale to the output's.
    pub output_multiplier: Multiplier,
    /// The output.
    pub output: OutputRange,
}

impl Add {
    /// `left + right` or `left - right` for values of type `T`, unless a factor is not a number.
    pub fn new<T: Quantized>(
        inputs: [Affine; 2],
        subtract: bool,
        output_scale: f32,
        output: OutputRange,
    ) -> Option<Self> {
        let headroom = if size_of::<T>() == 1 { 20 } else { 15 };
        let real = |common| common / (f64::from(1 << headroom) * f64::from(output_scale));
        Self::with_headroom(inputs, subtract, headroom, real, output)
    }

    /// `to_output` gives the last factor from the scale that the operands are brought to.
    fn with_headroom(
        inputs: [Affine; 2],
        subtract: bool,
        headroom: u32,
        to_output: impl FnOnce(f64) -> f64,
        output: OutputRange,
    ) -> Option<Self> {
        let common = 2.0 * f64::from(inputs[0].scale.max(inputs[1].scale));
        let [left, right] = inputs.map(|input| Multiplier::new(f64::from(input.scale) / common));
        Some(Self {
            zero_points: inputs.map(|input| input.zero_point),
            multipliers: [left?, right?],
            headroom,
            sign: if subtract { -1 } else { 1 },
            output_multiplier: Multiplier::saturating(to_output(common))?,
            output,
        })
    }

    #[inline(always)]
    fn combine<T: Quantized>(&self, left: T, right: T) -> i32 {
        let term = |side: usize, value: T| {
            self.multipliers[side].apply_fraction((value.into() - self.zero_points[side]) << self.headroom)
        };
        term(0, left) + self.sign * term(1, right)
    }
}

impl Binary for Add {
    #[inline(always)]
    fn apply<T: Quantized>(&self, left: T, right: T) -> T {
        self.output.store(self.output_multiplier.apply(self.combine(left, right)))
    }
}

/// int16 ADD and SUB where every scale is a power of two.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ShiftAdd {
    /// By how many bits each operand is finer than the output.
    pub shifts: [u32; 2],
    /// 1 to add, -1 to subtract.
    pub sign: i32,
    /// The output's range.
    pub output: OutputRange,
}

impl Binary for ShiftAdd {
    #[inline(always)]
    fn apply<T: Quantized>(&self, left: T, right: T) -> T {
        self.output
            .store(round_shift(left.into(), self.shifts[0]) + self.sign * round_shift(right.into(), self.shifts[1]))
    }
}

/// MUL.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Mul {
    /// Of the inputs.
    pub zero_points: [i32; 2],
    /// From the product to the output's scale.
    pub multiplier: Multiplier,
    /// The output.
    pub output: OutputRange,
}

impl Mul {
    /// `left * right`, unless a factor is not a number.
    pub fn new([left, right]: [Affine; 2], output_scale: f32, output: OutputRange) -> Option<Self> {
        let multiplier =
            Multiplier::saturating(f64::from(left.scale) * f64::from(right.scale) / f64::from(output_scale))?;
        Some(Self { zero_points: [left.zero_point, right.zero_point], multiplier, output })
    }
}

impl Binary for Mul {
    #[inline(always)]
    fn apply<T: Quantized>(&self, left: T, right: T) -> T {
        let product = (left.into() - self.zero_points[0]).wrapping_mul(right.into() - self.zero_points[1]);
        self.output.store(self.multiplier.apply(product))
    }
}

/// DIV, by a fixed-point reciprocal.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Div {
    zero_points: [i32; 2],
    multiplier: Multiplier,
    output: OutputRange,
}

impl Div {
    /// `left / right`, unless a factor is not a number.
    pub fn new([left, right]: [Affine; 2], output_scale: f32, output: OutputRange) -> Option<Self> {
        let real = f64::from(left.scale) / (f64::from(right.scale) * f64::from(output_scale));
        // At this factor the smallest quotient, 1 / 65,535, saturates already.
        let multiplier = Multiplier::new(real.clamp(0.0, i32::MAX.into()))?;
        Some(Self { zero_points: [left.zero_point, right.zero_point], multiplier, output })
    }

    /// Whether it can divide by `right`. If it cannot, the result is zero.
    pub fn accepts<T: Quantized>(&self, right: T) -> bool {
        right.into() != self.zero_points[1]
    }
}

impl Binary for Div {
    #[inline(always)]
    fn apply<T: Quantized>(&self, left: T, right: T) -> T {
        let divisor = right.into() - self.zero_points[1];
        let (dividend, divisor) = ((left.into() - self.zero_points[0]) * divisor.signum(), divisor.abs().max(1));
        let (zeros, headroom) = (divisor.leading_zeros(), (dividend ^ (dividend >> 31)).leading_zeros() - 1);
        let reciprocal = Fixed::<31>::one_over_one_plus((divisor << zeros) & i32::MAX);
        let quotient = high_product(high_product(dividend << headroom, reciprocal), self.multiplier.mantissa);
        self.output.store(match (31 - zeros + headroom) as i32 - self.multiplier.exponent {
            shift @ 0.. => round_shift(quotient, shift as u32),
            shift => shift_saturating(quotient, shift.unsigned_abs()),
        })
    }
}

/// SQUARED_DIFFERENCE on 8-bit values.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SquaredDifference(Add);

impl SquaredDifference {
    /// `(left - right)^2`, unless a factor is not a number.
    pub fn new(inputs: [Affine; 2], output_scale: f32, output: OutputRange) -> Option<Self> {
        let real = |common| common * common / (f64::from(1 << 14) * f64::from(output_scale));
        Add::with_headroom(inputs, true, 7, real, output).map(Self)
    }
}

impl Binary for SquaredDifference {
    #[inline(always)]
    fn apply<T: Quantized>(&self, left: T, right: T) -> T {
        let difference = self.0.combine(left, right);
        self.0.output.store(self.0.output_multiplier.apply(difference.wrapping_mul(difference)))
    }
}

/// A function that is linear on each side of zero: ABS, LEAKY_RELU and PRELU.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Hinge {
    above: Requantize,
    below: Multiplier,
}

impl Hinge {
    /// One whose slope is 1 above zero, and a multiple of `unit` below, unless a factor is not a number.
    pub fn new(input: Affine, unit: f32, output_scale: f32, output: OutputRange) -> Option<Self> {
        let real = f64::from(input.scale) * f64::from(unit) / f64::from(output_scale);
        let below = Multiplier::signed(real.clamp(-Multiplier::LARGEST, Multiplier::LARGEST))?;
        Some(Self { above: Requantize::new(input, output_scale, output)?, below })
    }

    /// Its result where the slope below zero is `units`.
    #[inline(always)]
    pub fn apply<T: Quantized>(&self, value: T, units: i32) -> T {
        match value.into() - self.above.zero_point {
            0.. => self.above.apply(value),
            steps => self.above.output.store(self.below.apply(steps.wrapping_mul(units))),
        }
    }
}

/// A change of scale and zero point: QUANTIZE between integers, and with a narrower range, RELU.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Requantize {
    zero_point: i32,
    multiplier: Multiplier,
    output: OutputRange,
}

impl Requantize {
    /// From `input` to `output_scale`, unless a factor is not a number.
    pub fn new(input: Affine, output_scale: f32, output: OutputRange) -> Option<Self> {
        let multiplier = Multiplier::saturating(f64::from(input.scale) / f64::from(output_scale))?;
        Some(Self { zero_point: input.zero_point, multiplier, output })
    }

    /// Its result.
    #[inline(always)]
    pub fn apply<T: Quantized, U: Quantized>(&self, value: T) -> U {
        self.output.store(self.multiplier.apply(value.into() - self.zero_point))
    }
}

/// A quantized SQRT, which cuts off where other operators round.
#[inline(always)]
pub fn square_root<T: Quantized>(value: T, input: Affine, output: Affine) -> T {
    OutputRange::full::<T>(output.zero_point).store((libm::sqrtf(input.dequantize(value.into())) / output.scale) as i32)
}

/// `left / right` rounded down, and the remainder that goes with it, unless `right` is zero.
#[inline]
pub fn floor_divide(left: i64, right: i64) -> Option<(i64, i64)> {
    let (quotient, rest) = (right != 0).then(|| (left.wrapping_div(right), left.wrapping_rem(right)))?;
    Some(if rest != 0 && (left < 0) != (right < 0) { (quotient - 1, rest + right) } else { (quotient, rest) })
}

/// `base` to a power that is not negative. It wraps.
#[inline]
pub fn power(base: i32, exponent: i32) -> Option<i32> {
    exponent.try_into().ok().map(|exponent| base.wrapping_pow(exponent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floor_division_rounds_down_and_never_traps() {
        let results = [(7, 2), (-7, 2), (7, -2), (-8, 2), (i64::MIN, -1), (1, 0)].map(|(a, b)| floor_divide(a, b));
        assert_eq!(results, [Some((3, 1)), Some((-4, 1)), Some((-4, -1)), Some((-4, 0)), Some((i64::MIN, 0)), None]);
    }

    /// LiteRT shifts by 32 bits or more here, and returns rubbish.
    #[test]
    fn quantized_division_is_right_near_zero() {
        let unit = Affine { scale: 1.0, zero_point: 0 };
        let divide = Div::new([unit; 2], 0.25, OutputRange::full::<i8>(0)).unwrap();
        let quotients =
            [(0, 7), (1, 100), (1, 2), (-1, 4), (2, -1), (127, 1)].map(|(a, b): (i8, i8)| divide.apply(a, b));
        assert_eq!(quotients, [0, 0, 2, -1, -8, 127]);
    }
}
