//! Operators that work on one element, or one pair, at a time.

use bytemuck::{Pod, Zeroable};

use crate::fixed_point::round_shift;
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
pub fn zip<T: Copy, U>(
    walk: &Walk,
    left: Input<T>,
    right: Input<T>,
    output: &mut [U],
    mut function: impl FnMut(T, T) -> U,
) {
    let [left_step, right_step] = walk.row_strides().map(|step| step as usize);
    for ([left_at, right_at], results) in walk.rows().zip(output.chunks_exact_mut(walk.row_length().max(1))) {
        let (left, right) = (&left[left_at..], &right[right_at..]);
        if (left_step, right_step) == (1, 1) {
            for (result, (left, right)) in results.iter_mut().zip(left.iter().zip(right)) {
                *result = function(left.get(), right.get());
            }
        } else {
            for (at, result) in results.iter_mut().enumerate() {
                *result = function(left[at * left_step].get(), right[at * right_step].get());
            }
        }
    }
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
    pub(crate) zero_points: [i32; 2],
    pub(crate) multipliers: [Multiplier; 2],
    pub(crate) headroom: u32,
    /// 1 to add, -1 to subtract.
    pub(crate) sign: i32,
    pub(crate) output_multiplier: Multiplier,
    pub(crate) output: OutputRange,
}

impl Add {
    /// `left + right` or `left - right` for values of type `T`, unless the scales are too far apart.
    pub fn new<T: Quantized>(
        inputs: [Affine; 2],
        subtract: bool,
        output_scale: f32,
        output: OutputRange,
    ) -> Option<Self> {
        let headroom = if size_of::<T>() == 1 { 20 } else { 15 };
        let common = 2.0 * f64::from(inputs[0].scale.max(inputs[1].scale));
        let [left, right] = inputs.map(|input| Multiplier::new(f64::from(input.scale) / common));
        Some(Self {
            zero_points: inputs.map(|input| input.zero_point),
            multipliers: [left?, right?],
            headroom,
            sign: if subtract { -1 } else { 1 },
            output_multiplier: Multiplier::new(common / (f64::from(1 << headroom) * f64::from(output_scale)))?,
            output,
        })
    }
}

impl Binary for Add {
    #[inline(always)]
    fn apply<T: Quantized>(&self, left: T, right: T) -> T {
        let term = |side: usize, value: T| {
            self.multipliers[side].apply((value.into() - self.zero_points[side]) << self.headroom)
        };
        self.output.store(self.output_multiplier.apply(term(0, left) + self.sign * term(1, right)))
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
    pub(crate) zero_points: [i32; 2],
    pub(crate) multiplier: Multiplier,
    pub(crate) output: OutputRange,
}

impl Mul {
    /// `left * right`, unless the scales are too far apart.
    pub fn new([left, right]: [Affine; 2], output_scale: f32, output: OutputRange) -> Option<Self> {
        let multiplier = Multiplier::new(f64::from(left.scale) * f64::from(right.scale) / f64::from(output_scale))?;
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

/// A change of scale and zero point: QUANTIZE between integers, and with a narrower range, RELU.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Requantize {
    zero_point: i32,
    multiplier: Multiplier,
    output: OutputRange,
}

impl Requantize {
    /// From `input` to `output_scale`, unless the scales are too far apart.
    pub fn new(input: Affine, output_scale: f32, output: OutputRange) -> Option<Self> {
        let multiplier = Multiplier::new(f64::from(input.scale) / f64::from(output_scale))?;
        Some(Self { zero_point: input.zero_point, multiplier, output })
    }

    /// Its result.
    #[inline(always)]
    pub fn apply<T: Quantized, U: Quantized>(&self, value: T) -> U {
        self.output.store(self.multiplier.apply(value.into() - self.zero_point))
    }
}

/// The float32 with the value of the float16 `bits`.
#[inline]
pub fn widen_half(bits: u16) -> f32 {
    let magnitude = u32::from(bits & 0x7fff) << 13;
    // Scaling by 2^112 moves the exponent's bias, and normalizes small values on the way.
    let value = if bits & 0x7c00 == 0x7c00 {
        magnitude | 0x7f80_0000
    } else {
        (f32::from_bits(magnitude) * f32::from_bits(239 << 23)).to_bits()
    };
    f32::from_bits(value | u32::from(bits & 0x8000) << 16)
}

/// `left / right`, rounded down, unless `right` is zero.
#[inline]
pub fn floor_div(left: i32, right: i32) -> Option<i32> {
    (right != 0)
        .then(|| left.wrapping_div(right) - i32::from(left.wrapping_rem(right) != 0 && (left < 0) != (right < 0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_normal_subnormal_and_infinite_halves() {
        let values = [0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00].map(widen_half);
        assert_eq!(values, [1.0, -2.5, 5.960_464_5e-8, 65504.0, f32::NEG_INFINITY]);
        assert!(widen_half(0x7e00).is_nan());
    }

    #[test]
    fn floor_division_rounds_down_and_never_traps() {
        let results = [(7, 2), (-7, 2), (7, -2), (-8, 2), (i32::MIN, -1), (1, 0)].map(|(a, b)| floor_div(a, b));
        assert_eq!(results, [Some(3), Some(-4), Some(-4), Some(-4), Some(i32::MIN), None]);
    }
}
