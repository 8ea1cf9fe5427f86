//! What follows from a convolution's layout, worked out once so that running it takes no divisions.

use bytemuck::{Pod, Zeroable};

use super::band::Conversion;
use super::{Conv, Method, sliding, winograd};
use crate::fast::layout::{GemmStep, Operands};
use crate::fast::simd::LANES;

/// The scratch of a thread that needs none. [`Workers::share`](crate::fast::Workers::share) counts threads by it.
const TOKEN_SCRATCH: u64 = 64;
/// A segment may grow by one part in this many, so that its loop can be unrolled.
const UNROLLING_WASTE: u32 = 16;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sizes {
    /// The bytes of a value in the band, and of a packed weight.
    pub(super) operand_bytes: u32,
    /// The values that one tap gives each output channel.
    pub(super) tap_depth: u32,
    /// The values in a segment.
    pub(super) segment: u32,
    /// Its weights for each channel, with the zeros that fill the last turn.
    pub(super) padded_segment: u32,
    /// The offsets that a micro-kernel goes through, one in each turn of its loop.
    pub(super) offsets: u32,
    /// The steps of a GEMM at each offset.
    pub(super) unroll: u32,
    /// One channel's weights for each offset.
    pub(super) offset_depth: u32,
    /// The channels of a full panel.
    pub(super) nr: u32,
    /// The channels that all panels of a group have room for.
    pub(super) padded_channels: u32,
    /// The panels of a group.
    pub(super) panels: u32,
    /// The headers of a panel, one for each vector.
    pub(super) headers: u32,
    /// The pixels of a full band that tiles are placed at.
    pub(super) origins: u32,
    /// 1 if tiles read the input where it is, and no band is filled.
    pub(super) reads_in_place: u32,
    /// The bytes of scratch for each thread.
    pub(super) scratch: u32,
}

impl Sizes {
    pub(super) fn of(conv: &Conv) -> Option<Self> {
        let band = &conv.band;
        let method = conv.method();
        let layout = conv.layout();
        let operands = conv.operands();
        let step = layout.step(operands);
        let taps = if method == Method::Winograd { winograd::POSITIONS } else { band.window.size() } as u32;

        let tap_depth = if conv.is_depthwise() { 1 } else { band.input_pixel_bytes / band.element_bytes / conv.groups };
        let segment = conv.segment_taps.checked_mul(tap_depth)?;
        let unroll = unroll_for(segment, step, operands)?;
        let padded_segment = segment.next_multiple_of(unroll * step.depth as u32);
        let offset_depth = match method {
            Method::Gemm | Method::Winograd => unroll * step.depth as u32,
            _ if conv.has_tap_groups() => 4,
            _ => 1,
        };
        let offsets = match method {
            Method::Gemm | Method::Winograd => (taps / conv.segment_taps).checked_mul(padded_segment / offset_depth)?,
            _ if conv.has_tap_groups() => conv.weight_parts() as u32 * band.window.rows.size * conv.tap_groups() as u32,
            _ if operands == Operands::F32 => taps,
            _ => taps.next_multiple_of(2),
        };

        let nr = method.nr(&conv.numbers, layout) as u32;
        // Only a GEMM has narrower tiles for its last channels.
        let nr_step = if conv.is_depthwise() { nr } else { layout.nr_step as u32 };
        let padded_channels = conv.covered.checked_next_multiple_of(nr_step)?;

        // A padded segment would reach past the end of the input.
        let is_unchanged = matches!(conv.numbers.conversion(layout), Conversion::Flip { flip: 0, .. });
        let reads_in_place =
            method == Method::Gemm && band.window.is_pointwise() && is_unchanged && segment == padded_segment;
        let scratch = match method {
            Method::Strips => band.length() as u64 + conv.strip_length(),
            Method::Sliding => sliding::scratch_length((nr * band.element_bytes) as usize) as u64,
            Method::Winograd => {
                (band.length() + winograd::scratch_length(band.pixel_bytes as usize, nr as usize)) as u64
            }
            _ if reads_in_place => TOKEN_SCRATCH,
            _ => band.length() as u64,
        };
        let origins = match method {
            Method::Strips | Method::Sliding | Method::Winograd => 0,
            _ => band.rows * (band.window.columns.output / conv.covered_pixels()),
        };
        Some(Self {
            operand_bytes: step.operand_bytes as u32,
            tap_depth,
            segment,
            padded_segment,
            offsets,
            unroll,
            offset_depth,
            nr,
            padded_channels,
            panels: padded_channels.div_ceil(nr),
            headers: nr.div_ceil(LANES as u32),
            origins,
            reads_in_place: reads_in_place.into(),
            scratch: scratch.try_into().ok()?,
        })
    }
}

/// The steps to take at each offset of a segment, unless padding it would overflow.
///
/// A little more padding is cheaper than going round the loop for every step. Floats get none, as zero times a
/// neighbour's infinity would be NaN.
fn unroll_for(segment: u32, step: GemmStep, operands: Operands) -> Option<u32> {
    let unrolled = segment.checked_next_multiple_of((step.depth * step.unroll) as u32)?;
    let is_free = unrolled == segment.next_multiple_of(step.depth as u32);
    let is_cheap = unrolled - segment <= segment / UNROLLING_WASTE && operands != Operands::F32;
    Some(if is_free || is_cheap { step.unroll as u32 } else { 1 })
}

impl Conv {
    /// The pixels that the panels cover between them. Only depthwise panels cover more than one.
    pub(super) fn covered_pixels(&self) -> u32 {
        self.covered * self.groups / self.channels
    }
}
