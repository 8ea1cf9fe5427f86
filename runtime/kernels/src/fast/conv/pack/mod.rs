//! The packed form of a convolution's constants: a header for each vector of channels, the panels' weights, the offsets
//! that a tile goes through, where each window starts in a band, and each panel's way of rescaling.

mod depthwise;
mod gemm;
mod headers;

use bytemuck::{cast_slice, cast_slice_mut};
use gemm::GemmPacker;
use headers::Lanes;

use super::finish::Header;
use super::{Conv, Method, Numbers, Sizes};
use crate::Window;
use crate::fast::layout::Operands;
use crate::fast::simd::LANES;

/// The channels of the widest panel.
const MAX_WIDTH: usize = 4 * LANES;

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
    /// The bias in the type that its [`Numbers`](super::Numbers) say, or nothing.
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
/// spans neighbouring pixels: in a first layer of few channels, and where depthwise channels do not fill their vectors.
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
    taps_in_run: u32,
    twins: u32,
    twins_stride: u32,
}

pub(super) struct Sections<'a> {
    headers: &'a [Header],
    weights: &'a [u8],
    pub(super) offsets: &'a [u32],
    pub(super) furthest_offset: usize,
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

impl Conv {
    /// The bytes of one channel's packed weights.
    fn channel_length(&self) -> u64 {
        u64::from(self.sizes.offsets) * u64::from(self.sizes.burst_depth * self.sizes.value)
    }

    /// The bytes of the headers, of the panels and of their modes.
    fn weight_sections(&self) -> [u64; 3] {
        let Sizes { panels, headers, room, .. } = self.sizes;
        let [panels, channels] = [panels, room].map(|count| u64::from(count) * u64::from(self.groups));
        let headers = panels * u64::from(headers) * size_of::<Header>() as u64;
        [headers, channels * self.channel_length(), panels]
    }

    /// The number of bytes that [`Conv::pack_weights`] writes, which is a multiple of 4.
    pub fn weights_length(&self) -> u64 {
        self.weight_sections().iter().sum::<u64>().next_multiple_of(4)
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
            taps_in_run: self.taps_in_run,
            twins: self.twins,
            twins_stride: if self.twins > 1 { columns.stride } else { 0 },
        }
    }

    pub(super) fn unpack<'a>(&self, packed: Packed<'a>) -> Sections<'a> {
        let mut rest = packed.weights;
        let [headers, weights, modes] = self
            .weight_sections()
            .map(|length| rest.split_off(..length as usize).expect("the packed weights are whole"));
        let geometry: &[u32] = cast_slice(&packed.geometry[..self.geometry_length() as usize]);
        let (offsets, origins) = geometry.split_at(self.sizes.offsets as usize);
        let furthest_offset = offsets.iter().fold(0, |furthest, &offset| offset.max(furthest)) as usize;
        Sections { headers: cast_slice(headers), weights, offsets, furthest_offset, origins, modes }
    }

    /// The panel numbered `index` in `group`.
    #[inline]
    pub(super) fn panel<'a>(&self, packed: &Sections<'a>, group: usize, index: usize) -> Panel<'a> {
        let Sizes { width, room, panels, headers, .. } = self.sizes;
        let [width, room, headers, length] =
            [width as usize, room as usize, headers as usize, self.channel_length() as usize];
        let (number, first) = (group * panels as usize + index, index * width);
        Panel {
            first,
            headers: &packed.headers[number * headers..][..headers],
            weights: &packed.weights[(group * room + first) * length..][..width.min(room - first) * length],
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
        self.with_twins(constants, |constants| self.pack_panels(constants, packed));
    }

    fn pack_panels(&self, constants: &Constants, mut packed: &mut [u8]) {
        let [headers, mut weights, modes] = self
            .weight_sections()
            .map(|length| packed.split_off_mut(..length as usize).expect("there is room to pack"));
        let method = self.method();
        let width = self.sizes.width as usize;
        let covered = self.covered as usize;
        let channel_length = self.channel_length() as usize;
        let accumulator_lanes = self.accumulator_lanes();
        // Depthwise tiles put their accumulators into channel order before they rescale them, and strips only after.
        let result_lanes = if method == Method::Strips { accumulator_lanes } else { each!(|channel| channel as u8) };
        let mut gemm = GemmPacker::new(self, constants.filter);
        let mut channels = [0; MAX_WIDTH];
        let mut weight_sums = [0; MAX_WIDTH];

        let mut first = 0;
        let mut next_channel = 0;
        let headers = cast_slice_mut::<_, Header>(headers).chunks_mut(self.sizes.headers as usize);
        for (headers, mode) in headers.zip(modes) {
            let nr = width.min(self.sizes.room as usize - first);
            let panel = weights.split_off_mut(..nr * channel_length).expect("there is room to pack");
            let channels = &mut channels[..width.min(covered - first)];
            // Depthwise panels go round the channels, once for each pixel that they cover.
            for channel in &mut *channels {
                *channel = next_channel;
                next_channel = if next_channel + 1 < self.channels as usize { next_channel + 1 } else { 0 };
            }
            let sums = &mut weight_sums[..channels.len()];
            match (method, self.operands()) {
                (Method::Matrix, _) => gemm.pack(channels, nr, panel, sums),
                (Method::Depthwise, Operands::Floats) => depthwise::floats(self, constants.filter, channels, panel),
                (Method::Depthwise, _) => {
                    depthwise::widened(self, constants.filter, channels, &accumulator_lanes, panel)
                }
                (Method::Strips, _) => {
                    depthwise::strips(self, constants.filter, channels, &accumulator_lanes, panel, sums)
                }
            }
            let lanes = Lanes { channels, accumulators: &accumulator_lanes, results: &result_lanes };
            *mode = headers::pack(self, constants, lanes, sums, headers);
            first = if first + width < covered { first + width } else { 0 };
        }
    }

    /// For each channel of a panel, the lane that its accumulator is in.
    fn accumulator_lanes(&self) -> [u8; MAX_WIDTH] {
        let mut lanes = each!(|channel| channel as u8);
        if self.is_depthwise() && self.operands() != Operands::Floats {
            for (channel, lane) in lanes.iter_mut().enumerate().take(self.sizes.width as usize) {
                *lane = match self.method() {
                    Method::Strips => self.layout().strip_lane(channel),
                    _ => self.layout().depthwise_lane(channel),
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
            self.band.write_origins(self.pixels_in_panel(), origins);
        }
    }

    fn write_offsets(&self, offsets: &mut [u32]) {
        let (window, each) = (self.band.window, self.sizes.burst_depth as usize);
        let (columns, in_run) = (window.columns.size as usize, (self.sizes.padded_run as usize).div_ceil(each));
        let of_tap = |tap: usize| self.band.tap_offset(tap / columns, tap % columns);
        for (index, offset) in offsets.iter_mut().enumerate() {
            *offset = match self.method() {
                Method::Matrix => {
                    of_tap(index / in_run * self.taps_in_run as usize)
                        + index % in_run * each * self.sizes.value as usize
                }
                // An odd tap is paired with any other, whose weights are zeros.
                Method::Depthwise => of_tap(index % window.size()),
                Method::Strips => self.strip_offset(index),
            } as u32;
        }
    }
}
