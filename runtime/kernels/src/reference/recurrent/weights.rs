//! What the float and the dynamic-range layers share.

use bytemuck::{Pod, Zeroable};

use crate::Input;
use crate::reference::arithmetic::{Bounds, quantize_dynamically};
use crate::reference::real;

/// A matrix or a vector of a layer whose values are float32. An absent one is empty.
#[derive(Clone, Copy)]
pub enum Weights<'a> {
    /// Floats.
    Float(Input<'a, f32>),
    /// Integers and their scale. What they multiply is quantized first.
    Quantized(Input<'a, i8>, f32),
}

impl Weights<'_> {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self, Self::Float([]) | Self::Quantized([], _))
    }

    /// The real value at `index`.
    #[inline]
    pub(crate) fn at(&self, index: usize) -> f32 {
        match self {
            Self::Float(values) => values[index].get(),
            Self::Quantized(values, scale) => f32::from(values[index].get()) * scale,
        }
    }

    /// Adds the product of each row with `vector` to the next of `sums`. `scratch` is at least as long as `vector`.
    pub(super) fn accumulate<'s>(
        &self,
        vector: Input<f32>,
        asymmetric: bool,
        scratch: &mut [i8],
        sums: impl IntoIterator<Item = &'s mut f32>,
    ) {
        match *self {
            Self::Float(matrix) => {
                for (row, sum) in matrix.chunks_exact(vector.len()).zip(sums) {
                    *sum += row.iter().zip(vector).fold(0.0, |dot, (weight, value)| dot + weight.get() * value.get());
                }
            }
            Self::Quantized(matrix, scale) => {
                let mapping = quantize_dynamically(vector.iter().map(|value| value.get()), asymmetric, scratch);
                for (row, sum) in matrix.chunks_exact(vector.len()).zip(sums) {
                    let dot = row.iter().zip(&*scratch).fold(0i32, |dot, (weight, &value)| {
                        dot.wrapping_add(i32::from(weight.get()) * (i32::from(value) - mapping.zero_point))
                    });
                    *sum += dot as f32 * (mapping.scale * scale);
                }
            }
        }
    }
}

/// The activation of a layer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Activation {
    /// 1 for the hyperbolic tangent.
    pub is_tanh: u32,
    /// What it clamps to otherwise.
    pub bounds: Bounds,
}

impl Activation {
    pub(crate) fn apply(&self, value: f32) -> f32 {
        if self.is_tanh == 1 { real::tanh(value) } else { self.bounds.clamp(value) }
    }
}
