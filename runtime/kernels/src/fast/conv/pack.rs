//! The packed form of a convolution's constants: a header for each vector of channels, the panels' weights, the offsets
//! that a tile goes through, where each window starts in a band, and each panel's way of rescaling.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::finish::{FixedHeader, Header, RealHeader, WideHeader};
use super::numbers::Kind;
use super::{Conv, Method, Numbers, Sizes};
use crate::fast::layout::{Layout, Operands, Step};
use crate::fast::simd::{GENERAL, LANES};
use crate::{Multiplier, Window};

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
        let [headers, weights, modes] = self
            .weight_sections()
            .map(|length| packed.split_off_mut(..length as usize).expect("there is room to pack"));
        let [width, room, panels] = [self.sizes.width, self.sizes.room, self.sizes.panels].map(|count| count as usize);
        let (length, packer) = (self.channel_length() as usize, Packer::new(self, constants));
        let weights = weights.chunks_mut(room * length).flat_map(|group| group.chunks_mut(width * length));
        let headers = cast_slice_mut::<_, Header>(headers).chunks_mut(self.sizes.headers as usize);
        for (number, ((weights, headers), mode)) in weights.zip(headers).zip(modes).enumerate() {
            let (group, first) = (number / panels, number % panels * width);
            let channels = (first..(first + width).min(self.covered as usize))
                .map(|at| (group * self.covered as usize + at) % self.channels as usize);
            *mode = packer.panel(channels, headers, weights, weights.len() / length);
        }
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

/// A convolution, with what packing asks about it worked out once.
struct Packer<'a> {
    conv: &'a Conv,
    constants: &'a Constants<'a>,
    layout: &'a Layout,
    step: Step,
}

impl<'a> Packer<'a> {
    fn new(conv: &'a Conv, constants: &'a Constants<'a>) -> Self {
        Self { conv, constants, layout: conv.layout(), step: conv.layout().step(conv.operands()) }
    }

    /// Packs a panel that has `room` for more than its `channels`, perhaps, and returns its mode.
    fn panel(
        &self,
        channels: impl Iterator<Item = usize>,
        headers: &mut [Header],
        weights: &mut [u8],
        room: usize,
    ) -> u8 {
        let Self { conv, layout, .. } = *self;
        let (numbers, method) = (&conv.numbers, conv.method());
        let is_fixed = matches!(numbers.kind(), Kind::Bytes | Kind::Shorts) && !numbers.is_real();
        if is_fixed {
            let mut unused = FixedHeader::zeroed();
            (0..LANES).for_each(|lane| unused.multipliers.set(lane, Multiplier::zeroed()));
            headers.fill(bytemuck::cast(unused));
        }
        let mut largest_bias = 0;
        for (lane, channel) in channels.enumerate() {
            // Sums can be in an order of their own, until they are rescaled or even until they are stored.
            let (sum, [bias_lane, factor_lane]) = match (method, conv.operands()) {
                (Method::Matrix, _) => (self.matrix_channel(channel, [lane, room], weights), [lane; 2]),
                (Method::Depthwise, Operands::Floats) => {
                    (self.matrix_channel(channel, [lane, room], weights), [lane; 2])
                }
                (Method::Depthwise, _) => (
                    self.depthwise_channel(channel, lane, cast_slice_mut(weights)),
                    [layout.depthwise_lane(lane), lane],
                ),
                (Method::Strips, _) => {
                    (self.strip_channel(channel, layout.strip_lane(lane), weights), [layout.strip_lane(lane); 2])
                }
            };
            let (header, at) = (&mut headers[factor_lane / LANES], factor_lane % LANES);
            let factor = || (self.constants.factor)(channel);
            let multiplier = || Multiplier::new(factor()).unwrap_or(Multiplier::zeroed());
            match numbers.kind() {
                Kind::Floats => header[0][at] = self.bias(channel),
                Kind::Dynamic => (header[1][at], header[2][at]) = (self.bias(channel), bytemuck::cast(factor() as f32)),
                Kind::WideShorts => {
                    let wide = bytemuck::cast_mut::<_, WideHeader>(header);
                    wide.bias[at] = self.bias(channel);
                    wide.factors[at] =
                        if numbers.is_real() { bytemuck::cast(factor()) } else { WideHeader::split(multiplier()) };
                }
                Kind::Bytes | Kind::Shorts => {
                    match is_fixed {
                        true => bytemuck::cast_mut::<_, FixedHeader>(header).multipliers.set(at, multiplier()),
                        false => bytemuck::cast_mut::<_, RealHeader>(header).factors[at] = bytemuck::cast(factor()),
                    }
                    let bias: i32 = self.bias(channel);
                    largest_bias = largest_bias.max(bias.unsigned_abs());
                    headers[bias_lane / LANES][0][bias_lane % LANES] =
                        bias.wrapping_sub(sum.wrapping_mul(numbers.band_zero(layout)));
                }
            }
        }
        if !is_fixed || numbers.kind() != Kind::Bytes {
            return GENERAL;
        }
        let is_small = u64::from(largest_bias)
            + 255 * 255 * ((conv.band.window.size() * conv.sizes.tap_depth as usize) as u64)
            < 1 << 30;
        let modes = headers.iter().map(|header| {
            bytemuck::cast_ref::<_, FixedHeader>(header).multipliers.mode(numbers.zero_points.output.into(), is_small)
        });
        modes.reduce(|a, b| if a == b { a } else { GENERAL }).unwrap_or(GENERAL)
    }

    fn bias<T: Pod>(&self, channel: usize) -> T {
        let Some(at) = (channel * size_of::<T>()).checked_rem(self.constants.bias.len()) else { return T::zeroed() };
        pod_read_unaligned(&self.constants.bias[at..][..size_of::<T>()])
    }

    /// Packs `channel` into one lane of a panel that has `room`. For bytes, it returns the sum of the weights.
    fn matrix_channel(&self, channel: usize, place: [usize; 2], panel: &mut [u8]) -> i32 {
        let decoding = self.conv.numbers.weights();
        let (byte, short) = (|byte: u8| byte ^ decoding.flip ^ 0x80, |byte| decoding.apply(byte));
        let (zero, mut sum) = (decoding.offset ^ decoding.flip, 0i32);
        // A piece is short enough for its sum to fit 16 bits.
        let add = |piece: &[u8]| {
            let total: u16 = piece.iter().map(|&byte| u16::from(byte ^ 0x80)).sum();
            sum = sum.wrapping_add(i32::from(total) - i32::from(decoding.offset) * piece.len() as i32);
        };
        match (self.step.size, self.step.together) {
            (1, 8) => self.spread::<_, _, 8>(channel, place, panel, (zero, byte), add),
            (1, 4) => self.spread::<_, _, 4>(channel, place, panel, (zero, byte), add),
            (1, _) => self.spread::<_, _, 2>(channel, place, panel, (zero, byte), add),
            (2, 2) => self.spread::<_, _, 2>(channel, place, cast_slice_mut(panel), (zero, short), |_| ()),
            (2, _) => self.spread::<_, _, 1>(channel, place, cast_slice_mut(panel), (zero, short), |_| ()),
            _ => self.spread::<_, [u8; 4], 1>(channel, place, cast_slice_mut(panel), ([0; 4], |float| float), |_| ()),
        }
        sum
    }

    /// Converts weights a piece at a time, which the compiler vectorizes, shows each piece to `inspect`, and deals it out.
    #[inline(always)]
    fn spread<F: Pod, T: Pod, const TOGETHER: usize>(
        &self,
        channel: usize,
        [lane, room]: [usize; 2],
        panel: &mut [T],
        (zero, convert): (F, impl Fn(F) -> T),
        mut inspect: impl FnMut(&[T]),
    ) {
        const PIECE: usize = 256;
        let (Filter { bytes, locate, step }, Sizes { tap_depth, run, padded_run, .. }) =
            (self.constants.filter, self.conv.sizes);
        let (filter, slots) = (cast_slice::<_, F>(bytes), panel.as_chunks_mut::<TOGETHER>().0);
        let (mut piece, mut slot, mut tap, mut within) = ([T::zeroed(); PIECE], lane, 0, 0);
        let (depth, run, padded_run) = (tap_depth as usize, run as usize, padded_run as usize);
        while slot < slots.len() {
            for start in (0..padded_run).step_by(PIECE) {
                let piece = &mut piece[..PIECE.min(padded_run - start)];
                let (weights, padding) = piece.split_at_mut(piece.len().min(run.saturating_sub(start)));
                let mut rest = &mut *weights;
                while !rest.is_empty() {
                    let of_tap = rest.split_off_mut(..rest.len().min(depth - within)).unwrap_or_default();
                    match locate(channel, tap).map(|source| &filter[source + within * step..]) {
                        Some(from) if step == 1 => {
                            of_tap.iter_mut().zip(from).for_each(|(to, &weight)| *to = convert(weight))
                        }
                        Some(from) => of_tap.iter_mut().zip(0..).for_each(|(to, at)| *to = convert(from[at * step])),
                        None => of_tap.fill(convert(zero)),
                    }
                    (tap, within) =
                        if within + of_tap.len() == depth { (tap + 1, 0) } else { (tap, within + of_tap.len()) };
                }
                inspect(weights);
                padding.fill(T::zeroed());
                for &together in piece.as_chunks().0 {
                    (slots[slot], slot) = (together, slot + room);
                }
            }
        }
    }

    /// The integer weights of a depthwise `channel`, less their zero point.
    fn taps(&self, channel: usize) -> impl Iterator<Item = i16> {
        let (Filter { bytes, locate, .. }, decoding) = (self.constants.filter, self.conv.numbers.weights());
        (0..self.conv.band.window.size()).map(move |tap| locate(channel, tap).map_or(0, |at| decoding.apply(bytes[at])))
    }

    fn depthwise_channel(&self, channel: usize, lane: usize, panel: &mut [i16]) -> i32 {
        for (tap, weight) in self.taps(channel).enumerate() {
            panel[tap / 2 * 2 * self.layout.depthwise_width + self.layout.depthwise_slot(tap % 2, lane)] = weight;
        }
        0
    }

    fn strip_channel(&self, channel: usize, lane: usize, panel: &mut [u8]) -> i32 {
        let (window, quads, mut sum) = (self.conv.band.window, self.conv.quads(), 0);
        let (mut taps, part_length) =
            (self.taps(channel), window.rows.size as usize * quads * 4 * self.layout.register);
        for row in 0..window.rows.size as usize {
            for (column, mut weight) in taps.by_ref().take(window.columns.size as usize).enumerate() {
                sum += i32::from(weight);
                let mut at = 4 * ((row * quads + column / 4) * self.layout.register + lane) + column % 4;
                while weight != 0 {
                    let part = weight.clamp(-128, 127);
                    (panel[at], weight, at) = (part as u8, weight - part, at + part_length);
                }
            }
        }
        sum
    }
}
