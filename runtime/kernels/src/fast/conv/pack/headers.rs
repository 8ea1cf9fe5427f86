//! Packs what the epilogue needs of each channel: its bias and its factor.

use bytemuck::{Pod, Zeroable, cast, cast_mut, cast_ref, cast_slice_mut, pod_read_unaligned};

use super::Constants;
use crate::Multiplier;
use crate::fast::conv::header::{DynamicHeader, FixedHeader, Header, RealHeader, WideHeader};
use crate::fast::conv::numbers::Kind;
use crate::fast::conv::{Conv, Numbers};
use crate::fast::requantize::GENERAL;
use crate::fast::simd::LANES;

/// The channels of one panel, and where each goes in its headers.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a> {
    pub(super) channels: &'a [usize],
    /// The lane of each channel's accumulator.
    pub(super) accumulators: &'a [u8],
    /// The lane that each channel is in when it is rescaled.
    pub(super) results: &'a [u8],
}

/// Writes the headers of a panel, and returns its mode of rescaling. `weight_sums` matter only if operands are bytes.
pub(super) fn pack(
    conv: &Conv,
    constants: &Constants,
    lanes: Lanes,
    weight_sums: &[i32],
    headers: &mut [Header],
) -> u8 {
    let numbers = &conv.numbers;
    let kind = numbers.kind();
    let is_fixed = matches!(kind, Kind::Bytes | Kind::Shorts) && !numbers.is_real();
    if is_fixed {
        pack_multipliers(constants, lanes, headers);
    } else {
        pack_other_factors(numbers, constants, lanes, headers);
    }
    // The sum of `(value - zero) * weight` is that of `value * weight`, less `zero` times the sum of the weights.
    let zero = numbers.band_zero(conv.layout());
    if kind == Kind::DynamicBytes {
        for (lane, &weight_sum) in weight_sums.iter().enumerate() {
            let header = &mut headers[lane / LANES];
            header.start[lane % LANES] = weight_sum.wrapping_mul(-zero);
            cast_mut::<_, DynamicHeader>(header).weight_sums[lane % LANES] = weight_sum;
        }
    }
    if !matches!(kind, Kind::Bytes | Kind::Shorts) {
        return GENERAL;
    }

    let mut largest_bias = 0;
    for ((&channel, &lane), &weight_sum) in lanes.channels.iter().zip(lanes.accumulators).zip(weight_sums) {
        let bias: i32 = bias(constants, channel);
        largest_bias = largest_bias.max(bias.unsigned_abs());
        let lane = usize::from(lane);
        headers[lane / LANES].start[lane % LANES] = bias.wrapping_sub(weight_sum.wrapping_mul(zero));
    }
    if is_fixed && kind == Kind::Bytes { cheapest_mode(conv, largest_bias, headers) } else { GENERAL }
}

#[inline(always)]
fn multiplier(factor: f64) -> Multiplier {
    Multiplier::saturating(factor).unwrap_or(Multiplier::zeroed())
}

fn pack_multipliers(constants: &Constants, lanes: Lanes, headers: &mut [Header]) {
    let headers: &mut [FixedHeader] = cast_slice_mut(headers);
    for header in &mut *headers {
        (0..LANES).for_each(|lane| header.multipliers.set(lane, Multiplier::zeroed()));
    }
    for (&channel, &lane) in lanes.channels.iter().zip(lanes.results) {
        let lane = usize::from(lane);
        headers[lane / LANES].multipliers.set(lane % LANES, multiplier((constants.factor)(channel)));
    }
}

/// Packs factors that are no [`Multiplier`], and biases that are no `i32`.
fn pack_other_factors(numbers: &Numbers, constants: &Constants, lanes: Lanes, headers: &mut [Header]) {
    let kind = numbers.kind();
    for (&channel, &lane) in lanes.channels.iter().zip(lanes.results) {
        let header = &mut headers[usize::from(lane) / LANES];
        let lane = usize::from(lane) % LANES;
        let factor = || (constants.factor)(channel);
        match kind {
            Kind::Floats => header.start[lane] = bias(constants, channel),
            Kind::Dynamic | Kind::DynamicBytes => {
                let header = cast_mut::<_, DynamicHeader>(header);
                header.bias[lane] = bias(constants, channel);
                header.scales[lane] = factor() as f32;
            }
            Kind::WideShorts => {
                let header = cast_mut::<_, WideHeader>(header);
                let factor = factor();
                header.bias[lane] = bias(constants, channel);
                header.factors[lane] =
                    if numbers.is_real() { cast(factor) } else { WideHeader::split(multiplier(factor)) };
            }
            Kind::Bytes | Kind::Shorts => cast_mut::<_, RealHeader>(header).factors[lane] = cast(factor()),
        }
    }
}

/// The cheapest mode of rescaling that suits all of a panel's `headers`.
fn cheapest_mode(conv: &Conv, largest_bias: u32, headers: &[Header]) -> u8 {
    // A value and a weight each lie within 255 of their zero point.
    let depth = conv.band.window.size() as u64 * u64::from(conv.sizes.tap_depth);
    let is_small = u64::from(largest_bias) + 255 * 255 * depth < 1 << 30;
    let encoding = conv.numbers.zero_points.output.into();
    let modes = headers.iter().map(|header| cast_ref::<_, FixedHeader>(header).multipliers.mode(encoding, is_small));
    modes.reduce(|a, b| if a == b { a } else { GENERAL }).unwrap_or(GENERAL)
}

#[inline(always)]
fn bias<T: Pod>(constants: &Constants, channel: usize) -> T {
    let mut start = channel * size_of::<T>();
    if start >= constants.bias.len() {
        let Some(wrapped) = start.checked_rem(constants.bias.len()) else { return T::zeroed() };
        start = wrapped;
    }
    pod_read_unaligned(&constants.bias[start..][..size_of::<T>()])
}
