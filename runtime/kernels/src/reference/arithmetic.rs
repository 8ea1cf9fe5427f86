//! What "multiply, add and finish" means for each kind of model. The loops in [`matrix`](super::matrix) take any of
//! them.

use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::fixed_point::{round_f32, round_f64};
use crate::{Affine, Input, Multiplier, OutputRange, Quantized};

/// The number system of a convolution or a matrix product.
pub trait Arithmetic {
    /// An element of the input.
    type Value: Pod;
    /// An element of the weights.
    type Weight: Pod;
    /// A running sum.
    type Sum: Copy + Default;
    /// An element of the output.
    type Output;

    /// Adds one product.
    fn accumulate(&self, sum: Self::Sum, value: Self::Value, weight: Self::Weight) -> Self::Sum;

    /// Applies the bias, the scale and the activation of `channel`.
    fn finish(&self, sum: Self::Sum, channel: usize) -> Self::Output;
}

/// The bounds of a fused activation on floats.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Bounds {
    /// The smallest result.
    pub min: f32,
    /// The largest result.
    pub max: f32,
}

impl Bounds {
    /// No activation.
    pub const NONE: Self = Self { min: f32::NEG_INFINITY, max: f32::INFINITY };

    /// Clamps `value`. NaN stays NaN.
    #[inline(always)]
    pub fn clamp(self, value: f32) -> f32 {
        let value = if value < self.min { self.min } else { value };
        if value > self.max { self.max } else { value }
    }
}

/// float32 throughout.
#[derive(Clone, Copy)]
pub struct Float<'a> {
    /// One value for each channel, or none.
    pub bias: Input<'a, f32>,
    /// The fused activation.
    pub bounds: Bounds,
}

impl Arithmetic for Float<'_> {
    type Value = f32;
    type Weight = f32;
    type Sum = f32;
    type Output = f32;

    #[inline(always)]
    fn accumulate(&self, sum: f32, value: f32, weight: f32) -> f32 {
        sum + value * weight
    }

    #[inline(always)]
    fn finish(&self, sum: f32, channel: usize) -> f32 {
        self.bounds.clamp(sum + self.bias.get(channel).map_or(0.0, |bias| bias.get()))
    }
}

/// The type of an integer sum and of its bias.
pub trait Accumulator: Pod + Default + From<i32> + Into<i64> {
    /// As much of `sum` as it holds.
    fn wrapped(sum: i64) -> Self;

    /// Adds, wrapping as the hardware does.
    fn plus(self, other: Self) -> Self;

    /// Scales by the rule for this width.
    fn scale(self, multiplier: Multiplier) -> i32;
}

impl Accumulator for i32 {
    #[inline(always)]
    fn wrapped(sum: i64) -> Self {
        sum as Self
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn scale(self, multiplier: Multiplier) -> i32 {
        multiplier.apply(self)
    }
}

impl Accumulator for i64 {
    #[inline(always)]
    fn wrapped(sum: i64) -> Self {
        sum
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn scale(self, multiplier: Multiplier) -> i32 {
        multiplier.apply_wide(self)
    }
}

/// A factor from a sum's scale to the output's: a [`Multiplier`], or the `f64` that FULLY_CONNECTED uses.
pub trait Factor: Pod {
    /// The factor for `real`, if it can be represented.
    fn from_real(real: f64) -> Option<Self>;

    /// The scaled sum, rounded.
    fn times<S: Accumulator>(self, sum: S) -> i32;
}

impl Factor for Multiplier {
    fn from_real(real: f64) -> Option<Self> {
        Self::saturating(real)
    }

    #[inline(always)]
    fn times<S: Accumulator>(self, sum: S) -> i32 {
        sum.scale(self)
    }
}

impl Factor for f64 {
    fn from_real(real: f64) -> Option<Self> {
        (0.0..=f64::MAX).contains(&real).then_some(real)
    }

    #[inline(always)]
    fn times<S: Accumulator>(self, sum: S) -> i32 {
        round_f64(sum.into() as f64 * self)
    }
}

/// The zero points of an integer product, and its output's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ZeroPoints {
    /// The input's.
    pub input: i32,
    /// The weights'.
    pub weights: i32,
    /// The output's.
    pub output: OutputRange,
}

/// Values `T` and weights `W`, summed in `S` and scaled by `F`.
#[derive(Clone, Copy)]
pub struct Integer<'a, T, W, S, F> {
    pub(crate) zero_points: ZeroPoints,
    pub(crate) bias: Input<'a, S>,
    factors: Input<'a, F>,
    types: PhantomData<(T, W)>,
}

impl<'a, T, W, S, F: Copy> Integer<'a, T, W, S, F> {
    /// `bias` has a value for each channel, or none; `factors` has one for each channel, or one for all.
    pub fn new(zero_points: ZeroPoints, bias: Input<'a, S>, factors: Input<'a, F>) -> Self {
        Self { zero_points, bias, factors, types: PhantomData }
    }
}

#[inline(always)]
fn of_channel<T: Copy>(values: Input<T>, channel: usize) -> T {
    values[if values.len() == 1 { 0 } else { channel }].get()
}

impl<T: Quantized, W: Quantized, S: Accumulator, F: Factor> Arithmetic for Integer<'_, T, W, S, F> {
    type Value = T;
    type Weight = W;
    type Sum = S;
    type Output = T;

    #[inline(always)]
    fn accumulate(&self, sum: S, value: T, weight: W) -> S {
        let (value, weight) =
            (value.into().wrapping_sub(self.zero_points.input), weight.into().wrapping_sub(self.zero_points.weights));
        sum.plus(value.wrapping_mul(weight).into())
    }

    #[inline(always)]
    fn finish(&self, sum: S, channel: usize) -> T {
        let sum = self.bias.get(channel).map_or(sum, |bias| sum.plus(bias.get()));
        self.zero_points.output.store(of_channel(self.factors, channel).times(sum))
    }
}

/// Dynamic range: int8 weights, and a float input that is quantized as it comes.
#[derive(Clone, Copy)]
pub struct Dynamic<'a> {
    /// What [`quantize_dynamically`] chose.
    pub input: Affine,
    /// One for each channel, or one for all.
    pub weight_scales: Input<'a, f32>,
    /// The bias and the activation.
    pub float: Float<'a>,
}

impl Arithmetic for Dynamic<'_> {
    type Value = i8;
    type Weight = i8;
    type Sum = i32;
    type Output = f32;

    #[inline(always)]
    fn accumulate(&self, sum: i32, value: i8, weight: i8) -> i32 {
        sum.wrapping_add(i32::from(value).wrapping_sub(self.input.zero_point).wrapping_mul(weight.into()))
    }

    #[inline(always)]
    fn finish(&self, sum: i32, channel: usize) -> f32 {
        self.float.finish(sum as f32 * (self.input.scale * of_channel(self.weight_scales, channel)), channel)
    }
}

/// How a row of a dynamic-range product is quantized.
#[derive(Clone, Copy)]
pub(crate) struct DynamicMapping {
    pub(crate) affine: Affine,
    /// What a value is multiplied by.
    pub(crate) inverse: f32,
    /// The least value that is stored.
    pub(crate) lowest: i32,
}

impl DynamicMapping {
    /// For values from `low` to `high`, between which zero lies.
    #[inline(always)]
    pub(crate) fn over(low: f32, high: f32, asymmetric: bool) -> Self {
        if low == high {
            Self { affine: Affine { scale: 1.0, zero_point: 0 }, inverse: 0.0, lowest: 0 }
        } else if asymmetric {
            let scale = (f64::from(high) - f64::from(low)) / 255.0;
            let zero_point = round_f64(-128.0 - f64::from(low) / scale).clamp(-128, 127);
            Self { affine: Affine { scale: scale as f32, zero_point }, inverse: 1.0 / scale as f32, lowest: -128 }
        } else {
            let range = high.max(-low);
            Self { affine: Affine { scale: range / 127.0, zero_point: 0 }, inverse: 127.0 / range, lowest: -127 }
        }
    }
}

/// Quantizes `values` over their own range, and returns the mapping that it chose.
pub fn quantize_dynamically(values: impl Iterator<Item = f32> + Clone, asymmetric: bool, output: &mut [i8]) -> Affine {
    let (low, high) = values.clone().fold((0f32, 0f32), |(low, high), value| (low.min(value), high.max(value)));
    let DynamicMapping { affine, inverse, lowest } = DynamicMapping::over(low, high, asymmetric);
    for (stored, value) in output.iter_mut().zip(values) {
        *stored = round_f32(value * inverse).saturating_add(affine.zero_point).clamp(lowest, 127) as i8;
    }
    affine
}
