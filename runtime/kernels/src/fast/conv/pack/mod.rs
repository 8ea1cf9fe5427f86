//! The packed form of a convolution's constants.
//!
//! | Part | Section | Holds |
//! | --- | --- | --- |
//! | Weights | Headers | The biases and factors of each vector of channels |
//! | | Panels | The weights, in the order in which the micro-kernel reads them |
//! | | Modes | How each panel is [rescaled](crate::fast::requantize) |
//! | Geometry | Offsets | Where the values of each turn lie in a window |
//! | | Origins | Where each window starts in a band |

mod depthwise;
mod gemm;
mod headers;
mod winograd;

use bytemuck::{cast_slice, cast_slice_mut};
use gemm::GemmPacker;
use headers::Lanes;

use super::header::Header;
use super::tiles::Offsets;
use super::{Conv, Method, Numbers};
use crate::Window;
use crate::fast::layout::Operands;
use crate::fast::simd::LANES;

/// The channels of the widest panel.
const MAX_NR: usize = 4 * LANES;

/// Weights in any order. Positions count elements.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    /// All of them.
    pub bytes: &'a [u8],
    /// Where an output channel's weights for a tap start. None stands for zeros.
    pub locate: &'a dyn Fn(usize, usize) -> Option<usize>,
    /// From one input channel's weight to the next.
    pub step: usize,
}

/// What a convolution is packed from. Output channels go round the bias and the factors, if there are more of them.
#[derive(Clone, Copy)]
pub struct Constants<'a> {
    /// The weights.
    pub filter: Filter<'a>,
    /// The bias in the type that its [`Numbers`] say, or nothing.
    pub bias: &'a [u8],
    /// The factor from a channel's sums to the output's scale; in dynamic range, its weights' scale.
    pub factor: &'a dyn Fn(usize) -> f64,
}

/// What a convolution runs on, besides its input.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    /// What [`Conv::pack_weights`] wrote, for any convolution of the same [`WeightLayout`].
    pub weights: &'a [u8],
    /// What [`Conv::write_geometry`] wrote, for this very convolution.
    pub geometry: &'a [u8],
}

/// The form of a convolution's packed weights. Convolutions with equal layouts pack the same [`Constants`] to the same
/// bytes, and so can share them.
///
/// It does not depend on the thread count, the batch or the image's height. It depends on the width only where a panel
/// spans neighbouring pixels: in a layer of few output channels, and where depthwise channels do not fill their vectors.
/// With [`Conv::quickest`], a 3 x 3 convolution also has one layout for small images and one for large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WeightLayout {
    numbers: [u32; size_of::<Numbers>() / 4],
    isa: u32,
    method: u32,
    channels: u32,
    groups: u32,
    covered: u32,
    window_rows: u32,
    window_columns: u32,
    tap_depth: u32,
    segment_taps: u32,
    merged_pixels: u32,
    merged_stride: u32,
}

/// Packed constants, cut into their sections.
pub(super) struct Sections<'a> {
    headers: &'a [Header],
    weights: &'a [u8],
    pub(super) offsets: Offsets<'a>,
    pub(super) origins: &'a [u32],
    modes: &'a [u8],
}

/// The constants of a few neighbouring channels.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    /// Its first channel in its group.
    pub(super) first: usize,
    pub(super) headers: &'a [Header],
    pub(super) weights: &'a [u8],
    pub(super) mode: u8,
}

/// The bytes of each section of the packed weights.
struct WeightSections {
    headers: u64,
    panels: u64,
    modes: u64,
}

impl Conv {
    /// The bytes of one channel's packed weights.
    fn channel_length(&self) -> u64 {
        u64::from(self.sizes.offsets) * u64::from(self.sizes.offset_depth * self.sizes.operand_bytes)
    }

    fn weight_sections(&self) -> WeightSections {
        let groups = u64::from(self.groups);
        let panels = groups * u64::from(self.sizes.panels);
        WeightSections {
            headers: panels * u64::from(self.sizes.headers) * size_of::<Header>() as u64,
            panels: groups * u64::from(self.sizes.padded_channels) * self.channel_length(),
            modes: panels,
        }
    }

    /// The number of bytes that [`Conv::pack_weights`] writes, which is a multiple of 4.
    pub fn weights_length(&self) -> u64 {
        let WeightSections { headers, panels, modes } = self.weight_sections();
        (headers + panels + modes).next_multiple_of(4)
    }

    /// The number of bytes that [`Conv::write_geometry`] writes, which is a multiple of 4.
    pub fn geometry_length(&self) -> u64 {
        4 * (u64::from(self.sizes.offsets) + u64::from(self.sizes.origins))
    }

    /// The number of bytes that [`Conv::pack`] needs: the weights, then the geometry, rounded up to 64.
    pub fn packed_length(&self) -> u64 {
        (self.weights_length() + self.geometry_length()).next_multiple_of(64)
    }

    /// All that [`Conv::pack_weights`] depends on besides its constants.
    pub fn weight_layout(&self) -> WeightLayout {
        let Window { rows, columns, .. } = self.band.window;
        WeightLayout {
            numbers: bytemuck::cast(self.numbers),
            isa: self.isa,
            method: self.method,
            channels: self.channels,
            groups: self.groups,
            covered: self.covered,
            window_rows: rows.size,
            window_columns: columns.size,
            tap_depth: self.sizes.tap_depth,
            segment_taps: self.segment_taps,
            merged_pixels: self.merged_pixels,
            merged_stride: if self.merged_pixels > 1 { columns.stride } else { 0 },
        }
    }

    pub(super) fn unpack<'a>(&self, packed: Packed<'a>) -> Sections<'a> {
        let lengths = self.weight_sections();
        let (headers, rest) = packed.weights.split_at(lengths.headers as usize);
        let (weights, rest) = rest.split_at(lengths.panels as usize);
        let modes = &rest[..lengths.modes as usize];
        let geometry: &[u32] = cast_slice(&packed.geometry[..self.geometry_length() as usize]);
        let (offsets, origins) = geometry.split_at(self.sizes.offsets as usize);
        Sections { headers: cast_slice(headers), weights, offsets: Offsets::new(offsets), origins, modes }
    }

    /// The panel numbered `index` in `group`.
    #[inline]
    pub(super) fn panel<'a>(&self, packed: &Sections<'a>, group: usize, index: usize) -> Panel<'a> {
        let nr = self.sizes.nr as usize;
        let channels = self.sizes.padded_channels as usize;
        let headers = self.sizes.headers as usize;
        let length = self.channel_length() as usize;
        let number = group * self.sizes.panels as usize + index;
        let first = index * nr;
        Panel {
            first,
            headers: &packed.headers[number * headers..][..headers],
            weights: &packed.weights[(group * channels + first) * length..][..nr.min(channels - first) * length],
            mode: packed.modes[number],
        }
    }

    /// Writes the weights and then the geometry into `packed`, which must be zeroed and aligned to 4 bytes.
    pub fn pack(&self, constants: &Constants, packed: &mut [u8]) {
        let (weights, geometry) = packed.split_at_mut(self.weights_length() as usize);
        self.pack_weights(constants, weights);
        self.write_geometry(geometry);
    }

    /// Writes the headers, the panels and their ways of rescaling into `packed`, which must be zeroed and aligned to
    /// 4 bytes. The result serves every convolution of the same [`Conv::weight_layout`].
    pub fn pack_weights(&self, constants: &Constants, packed: &mut [u8]) {
        self.with_merged_constants(constants, |constants| self.pack_panels(constants, packed));
    }

    fn pack_panels(&self, constants: &Constants, packed: &mut [u8]) {
        let lengths = self.weight_sections();
        let (headers, rest) = packed.split_at_mut(lengths.headers as usize);
        let (mut weights, rest) = rest.split_at_mut(lengths.panels as usize);
        let modes = &mut rest[..lengths.modes as usize];

        let method = self.method();
        let full_nr = self.sizes.nr as usize;
        let covered = self.covered as usize;
        let channel_length = self.channel_length() as usize;
        let accumulator_lanes = self.accumulator_lanes();
        // Depthwise tiles put their accumulators into channel order before they rescale them, and strips only after.
        let result_lanes = if self.has_tap_groups() { accumulator_lanes } else { each!(|channel| channel as u8) };
        let mut gemm = GemmPacker::new(self, constants.filter);
        let mut channels = [0; MAX_NR];
        let mut weight_sums = [0; MAX_NR];

        let mut first = 0;
        let mut next_channel = 0;
        let headers = cast_slice_mut::<_, Header>(headers).chunks_mut(self.sizes.headers as usize);
        for (headers, mode) in headers.zip(modes) {
            let nr = full_nr.min(self.sizes.padded_channels as usize - first);
            let panel = weights.split_off_mut(..nr * channel_length).expect("there is room to pack");
            let channels = &mut channels[..full_nr.min(covered - first)];
            // Depthwise panels go round the channels, once for each pixel that they cover.
            for channel in &mut *channels {
                *channel = next_channel;
                next_channel = if next_channel + 1 < self.channels as usize { next_channel + 1 } else { 0 };
            }
            let sums = &mut weight_sums[..channels.len()];
            match (method, self.operands()) {
                (Method::Gemm, _) => gemm.pack(channels, nr, panel, sums),
                (Method::Winograd, _) if crate::fast::IS_TUNED => {
                    winograd::pack(self, constants.filter, channels, nr, panel)
                }
                (_, Operands::F32) => depthwise::floats(self, constants.filter, channels, panel),
                (_, Operands::I16) => depthwise::widened(self, constants.filter, channels, &accumulator_lanes, panel),
                (_, Operands::I8) => {
                    depthwise::strips(self, constants.filter, channels, &accumulator_lanes, panel, sums)
                }
            }
            let lanes = Lanes { channels, accumulators: &accumulator_lanes, results: &result_lanes };
            *mode = headers::pack(self, constants, lanes, sums, headers);
            first = if first + full_nr < covered { first + full_nr } else { 0 };
        }
    }

    /// For each channel of a panel, the lane that its accumulator is in.
    fn accumulator_lanes(&self) -> [u8; MAX_NR] {
        let mut lanes = each!(|channel| channel as u8);
        if self.is_depthwise() && self.operands() != Operands::F32 {
            for (channel, lane) in lanes.iter_mut().enumerate().take(self.sizes.nr as usize) {
                *lane = match self.has_tap_groups() {
                    true => self.layout().strip_lane(channel),
                    false => self.layout().depthwise_lane(channel),
                } as u8;
            }
        }
        lanes
    }

    /// Writes where the windows and their taps lie into `geometry`, which must be aligned to 4 bytes.
    pub fn write_geometry(&self, geometry: &mut [u8]) {
        let geometry: &mut [u32] = cast_slice_mut(&mut geometry[..self.geometry_length() as usize]);
        let (offsets, origins) = geometry.split_at_mut(self.sizes.offsets as usize);
        self.write_offsets(offsets);
        if !origins.is_empty() {
            self.band.write_origins(self.covered_pixels(), origins);
        }
    }

    fn write_offsets(&self, offsets: &mut [u32]) {
        let window = self.band.window;
        let columns = window.columns.size as usize;
        let turn_bytes = self.sizes.offset_depth as usize * self.sizes.operand_bytes as usize;
        let turns_in_segment = self.sizes.padded_segment.div_ceil(self.sizes.offset_depth) as usize;
        let of_tap = |tap: usize| self.band.tap_offset(tap / columns, tap % columns);
        for (turn, offset) in offsets.iter_mut().enumerate() {
            *offset = match self.method() {
                Method::Gemm => {
                    let segment = turn / turns_in_segment;
                    of_tap(segment * self.segment_taps as usize) + turn % turns_in_segment * turn_bytes
                }
                // An odd last tap is paired with the first again, whose weights there are zeros.
                Method::Depthwise => of_tap(turn % window.size()),
                Method::Strips => self.strip_offset(turn),
                Method::Sliding => 0,
                Method::Winograd => turn % turns_in_segment * turn_bytes,
            } as u32;
        }
    }
}
