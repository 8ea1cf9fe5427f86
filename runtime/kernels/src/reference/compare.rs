//! EQUAL, LESS and their like.

use core::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use crate::{Affine, Multiplier, Quantized};

/// The outcomes of a comparison for which an operator is true, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Relation(u32);

impl Relation {
    /// `<`
    pub const LESS: Self = Self(0b0001);
    /// `==`
    pub const EQUAL: Self = Self(0b0010);
    /// `>`
    pub const GREATER: Self = Self(0b0100);
    /// `<=`
    pub const LESS_EQUAL: Self = Self(0b0011);
    /// `>=`
    pub const GREATER_EQUAL: Self = Self(0b0110);
    /// `!=`, which alone holds for NaN.
    pub const NOT_EQUAL: Self = Self(0b1101);

    /// Whether it holds between two values in this order.
    #[inline(always)]
    pub fn holds(self, order: Option<Ordering>) -> bool {
        self.0 >> order.map_or(3, |order| order as i32 + 1) & 1 == 1
    }
}

/// Compares quantized values after rounding each to 8 fraction bits.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Rounded {
    zero_points: [i32; 2],
    multipliers: [Multiplier; 2],
}

impl Rounded {
    /// For these operands, unless a scale is so large that the rounding would overflow.
    pub fn new<T: Quantized>(inputs: [Affine; 2]) -> Option<Self> {
        let room = 23 - 8 * size_of::<T>() as i32;
        let [left, right] = inputs.map(|input| Multiplier::new(input.scale.into()).filter(|m| m.exponent <= room));
        Some(Self { zero_points: inputs.map(|input| input.zero_point), multipliers: [left?, right?] })
    }

    /// Their order.
    #[inline(always)]
    pub fn order<T: Quantized>(&self, left: T, right: T) -> Ordering {
        let rounded =
            |side: usize, value: T| self.multipliers[side].apply((value.into() - self.zero_points[side]) << 8);
        rounded(0, left).cmp(&rounded(1, right))
    }
}

/// The order of the real values, without rounding.
#[inline(always)]
pub fn exact_order<T: Quantized>(inputs: &[Affine; 2], left: T, right: T) -> Option<Ordering> {
    let real = |input: Affine, value: T| f64::from(value.into() - input.zero_point) * f64::from(input.scale);
    real(inputs[0], left).partial_cmp(&real(inputs[1], right))
}
