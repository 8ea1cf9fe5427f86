//! The scales of a product's weights.

use edgerun_model::{Quantization, Vector};

use crate::ops::convert::check_channel_scales;
use crate::ops::prelude::*;

/// The checked quantization of weights: one scale, or one for each output channel.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Scales<'a> {
    scales: Vector<'a, f32>,
    pub(super) largest: f32,
    pub(super) zero_point: i32,
}

impl<'a> Scales<'a> {
    pub(super) fn of(weights: &Value<'a>, channel_axis: usize) -> Result<Self> {
        let Quantization { scales, zero_points, axis, has_details } = weights.quantization;
        ensure(!has_details, Problem::Unsupported("blockwise or custom quantization"))?;
        let per_channel = scales.len() == weights.shape[channel_axis] as usize && axis == channel_axis as i32;
        ensure(scales.len() == 1 || per_channel, weights.fault("must have one scale, or one for each output channel"))?;
        ensure(
            zero_points.len() <= 1 || zero_points.len() == scales.len(),
            weights.fault("must have a zero point for each scale"),
        )?;
        check_channel_scales(weights)?;
        let zero_point = weights.zero_point()?;
        ensure(
            zero_points.iter().all(|other| other == zero_point.into()),
            Problem::Unsupported("a zero point for each channel"),
        )?;
        Ok(Self {
            scales,
            largest: f32::from_bits(scales.iter().map(|scale| scale.abs().to_bits()).fold(0, u32::max)),
            zero_point,
        })
    }

    /// Scales that have passed [`Scales::of`], with what it found.
    pub(super) fn checked_before(scales: Vector<'a, f32>, largest: f32, zero_point: i32) -> Self {
        Self { scales, largest, zero_point }
    }

    pub(super) fn count(&self) -> usize {
        self.scales.len()
    }

    pub(super) fn get(&self, channel: usize) -> f32 {
        self.scales.get(channel).unwrap_or(self.largest)
    }

    /// Puts the scales in the plan, for dynamic range.
    pub(super) fn table(self, choice: &mut Choice<'_, 'a>) -> Result<Operand> {
        choice.table(self.count(), move |table: &mut [f32]| {
            table.iter_mut().zip(self.scales.iter()).for_each(|(entry, scale)| *entry = scale);
        })
    }

    pub(super) fn differ(&self) -> bool {
        self.scales.iter().any(|scale| scale != self.largest)
    }
}
