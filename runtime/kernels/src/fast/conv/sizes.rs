//! What follows from a convolution's layout, worked out once so that running it takes no divisions.

use bytemuck::{Pod, Zeroable};

use super::band::Conversion;
use super::{Conv, Method};
use crate::fast::layout::{Layout, Operands, Step};
use crate::fast::simd::LANES;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sizes {
    /// The bytes of a value in the band, and of a packed weight.
    pub(super) value: u32,
    /// The values that one tap gives each output channel.
    pub(super) tap_depth: u32,
    /// The values in a run, and the same with the zero weights that make it a whole number of steps.
    pub(super) run: u32,
    pub(super) padded_run: u32,
    /// The number of offsets that a tile goes through, its steps for each, and one channel's weights for each.
    pub(super) offsets: u32,
    pub(super) burst: u32,
    pub(super) burst_depth: u32,
    /// The channels of a whole panel, and those that all panels of a group have room for.
    pub(super) width: u32,
    pub(super) room: u32,
    /// The panels of a group, and the headers of a panel.
    pub(super) panels: u32,
    pub(super) headers: u32,
    /// The pixels of a full band that tiles are placed at.
    pub(super) origins: u32,
    /// 1 if tiles read the input where it is.
    pub(super) reads_in_place: u32,
    /// The bytes of scratch for each thread.
    pub(super) scratch: u32,
}

impl Sizes {
    pub(super) fn of(conv: &Conv) -> Option<Self> {
        let (Conv { band, numbers, .. }, method, layout) = (conv, conv.method(), conv.layout());
        let (Step { size, depth, burst, .. }, taps) = (layout.step(conv.operands()), band.window.size() as u32);
        let (depth, burst) = (depth as u32, burst as u32);
        let tap_depth = if conv.is_depthwise() { 1 } else { band.input_pixel / band.element / conv.groups };
        let run = conv.taps_in_run.checked_mul(tap_depth)?;
        // A little more padding is cheaper than going round the loop for every step. Not so for floats, where zero
        // times a neighbour's infinity would be NaN.
        let in_bursts = run.checked_next_multiple_of(depth * burst)?;
        let is_worthwhile = in_bursts - run <= run / 16 && conv.operands() != Operands::Floats;
        let padded_run = if is_worthwhile { in_bursts } else { run.next_multiple_of(depth) };
        let burst = if padded_run == in_bursts { burst } else { 1 };
        let (offsets, burst_depth) = match method {
            Method::Matrix => ((taps / conv.taps_in_run).checked_mul(padded_run / (burst * depth))?, burst * depth),
            Method::Depthwise if conv.operands() == Operands::Floats => (taps, 1),
            Method::Depthwise => (taps.next_multiple_of(2), 1),
            Method::Strips => (conv.weight_parts() as u32 * band.window.rows.size * conv.quads() as u32, 4),
        };
        let Layout { width, unit, register, depthwise_width, .. } = *layout;
        let [width, unit] = [[width, unit], [depthwise_width; 2], [register; 2]][method as usize].map(|n| n as u32);
        let room = conv.covered.checked_next_multiple_of(unit)?;
        let is_unchanged = matches!(numbers.conversion(layout), Conversion::Flip { flip: 0, .. });
        let reads_in_place =
            method == Method::Matrix && band.window.is_pointwise() && is_unchanged && run == padded_run;
        let (origins, scratch) = match method {
            Method::Strips => (0, band.length() as u64 + conv.strip_length()),
            _ => {
                let scratch = if reads_in_place { 64 } else { band.length() as u64 };
                (band.rows * (band.window.columns.output / conv.pixels_in_panel()), scratch)
            }
        };
        Some(Self {
            value: size as u32,
            tap_depth,
            run,
            padded_run,
            offsets,
            burst,
            burst_depth,
            width,
            room,
            panels: room.div_ceil(width),
            headers: width.div_ceil(LANES as u32),
            origins,
            reads_in_place: reads_in_place.into(),
            scratch: scratch.try_into().ok()?,
        })
    }
}

impl Conv {
    /// The pixels that depthwise panels cover between them.
    pub(super) fn pixels_in_panel(&self) -> u32 {
        self.covered * self.groups / self.channels
    }
}
