//! The values that tensors hold.

use bytemuck::{Pod, Zeroable};

use crate::fixed_point::round_f32;

/// A value at any address. Constants are read where they lie in the model, which promises no alignment.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Unaligned<T>(T);

impl<T: Copy> Unaligned<T> {
    /// The value.
    #[inline(always)]
    pub fn get(self) -> T {
        self.0
    }
}

/// A tensor that a kernel reads.
pub type Input<'a, T> = &'a [Unaligned<T>];

/// Views an ordinary slice as an input.
pub fn input<T: Pod>(values: &[T]) -> Input<'_, T> {
    bytemuck::cast_slice(values)
}

/// An integer type that stands for real values.
pub trait Quantized: Pod + Ord + Into<i32> + Send + Sync {
    /// Its smallest value.
    const LOWEST: i32;
    /// Its largest value.
    const HIGHEST: i32;

    /// The nearest value that it can hold.
    fn saturate(value: i32) -> Self;
}

macro_rules! quantized {
    ($($type:ty),*) => {$(
        impl Quantized for $type {
            const LOWEST: i32 = <$type>::MIN as i32;
            const HIGHEST: i32 = <$type>::MAX as i32;

            #[inline(always)]
            fn saturate(value: i32) -> Self {
                value.clamp(Self::LOWEST, Self::HIGHEST) as Self
            }
        }
    )*};
}
quantized!(i8, u8, i16);

/// The mapping `real = scale * (stored - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Affine {
    /// The real value of one step.
    pub scale: f32,
    /// The stored value that stands for zero.
    pub zero_point: i32,
}

impl Affine {
    /// The stored value for `real`, before any clamp. It divides: a reciprocal would round differently.
    #[inline(always)]
    pub fn quantize(self, real: f32) -> i32 {
        round_f32(real / self.scale).saturating_add(self.zero_point)
    }

    /// The real value of `stored`.
    #[inline(always)]
    pub fn dequantize(self, stored: i32) -> f32 {
        (stored - self.zero_point) as f32 * self.scale
    }
}

/// The last step of a quantized operator: add the zero point, then clamp to the fused activation's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct OutputRange {
    /// The output's zero point.
    pub zero_point: i32,
    /// The smallest stored value.
    pub min: i32,
    /// The largest stored value.
    pub max: i32,
}

impl OutputRange {
    /// The whole range of `T`.
    pub fn full<T: Quantized>(zero_point: i32) -> Self {
        Self { zero_point, min: T::LOWEST, max: T::HIGHEST }
    }

    /// The stored value that lies `steps` from zero.
    #[inline(always)]
    pub fn store<T: Quantized>(self, steps: i32) -> T {
        T::saturate(steps.saturating_add(self.zero_point).max(self.min).min(self.max))
    }
}
