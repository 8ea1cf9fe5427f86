//! What starts and finishes one vector of accumulators: its channels' biases and factors. Every number system has a
//! form of its own, and all have the size of a [`Header`].
//!
//! 64-bit numbers are kept as two words, so that packed weights need only be aligned to 4 bytes.

use bytemuck::{Pod, Zeroable};

use crate::Multiplier;
use crate::fast::requantize::Multipliers;
use crate::fast::simd::LANES;

/// A header of any form.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// What accumulators of 32 bits start from: the bias, as an `i32` or as the bits of an `f32`.
    pub(super) start: [i32; LANES],
    rest: [[i32; LANES]; 3],
}

/// For 32-bit sums that are scaled in fixed point.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FixedHeader {
    start: [i32; LANES],
    pub(super) multipliers: Multipliers,
}

/// For 32-bit sums that are scaled in `f64`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RealHeader {
    start: [i32; LANES],
    pub(super) factors: [[i32; 2]; LANES],
    unused: [i32; LANES],
}

/// For dynamic range. The bias is added after the accumulators are scaled.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DynamicHeader {
    start: [i32; LANES],
    pub(super) bias: [f32; LANES],
    pub(super) scales: [f32; LANES],
    /// What a zero point of 1 adds to each accumulator. Zeros, if the values come without their zero point.
    pub(super) weight_sums: [i32; LANES],
}

/// For 64-bit sums.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct WideHeader {
    pub(super) bias: [[i32; 2]; LANES],
    /// Each an `f64`, or what [`WideHeader::split`] gives.
    pub(super) factors: [[i32; 2]; LANES],
}

impl WideHeader {
    /// The mantissa and the shift of [`Multiplier::apply_wide`], for a factor below 2^14.
    pub(super) fn split(multiplier: Multiplier) -> [i32; 2] {
        [multiplier.short_mantissa(), (15 - multiplier.exponent).max(1)]
    }
}
