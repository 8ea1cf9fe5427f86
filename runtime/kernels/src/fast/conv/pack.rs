//! The packed form of a convolution's constants: a header for each vector of channels, the panels, and the runs' offsets.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::Conv;
use crate::fast::simd::{LANES, Multipliers};
use crate::{Input, Multiplier};

/// What starts and finishes the sums of one vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) bias: [i32; LANES],
    pub(super) multipliers: Multipliers,
}

pub(super) struct Packed<'a> {
    pub(super) headers: &'a [Header],
    pub(super) weights: &'a [u8],
    pub(super) offsets: &'a [u32],
}

/// Copies `run` into every `step`th group of `TOGETHER` slots.
fn spread<V: Copy, const TOGETHER: usize>(run: &[u8], slots: &mut [V], step: usize, convert: impl Fn(u8) -> V) {
    let ((groups, rest), slots) = (run.as_chunks::<TOGETHER>(), slots.as_chunks_mut::<TOGETHER>().0);
    for (index, group) in groups.iter().enumerate() {
        slots[index * step] = group.map(&convert);
    }
    for (offset, &byte) in rest.iter().enumerate() {
        slots[groups.len() * step][offset] = convert(byte);
    }
}

impl Conv {
    /// The bytes of the headers and of the weights.
    fn sections(&self) -> [u64; 2] {
        let room = self.widths().1 as u64;
        [
            room.div_ceil(LANES as u64) * size_of::<Header>() as u64,
            room * self.depth() as u64 * self.value_size() as u64,
        ]
    }

    /// The number of bytes that [`Conv::pack`] writes.
    pub fn packed_length(&self) -> u64 {
        self.sections().iter().sum::<u64>() + 4 * u64::from(self.runs)
    }

    pub(super) fn unpack<'a>(&self, packed: &'a [u8]) -> Packed<'a> {
        let [headers, weights] = self.sections().map(|length| length as usize);
        let (headers, rest) = packed.split_at(headers);
        let (weights, offsets) = rest.split_at(weights);
        Packed { headers: cast_slice(headers), weights, offsets: cast_slice(offsets) }
    }

    /// Writes the constants into `packed`, which must be zeroed and aligned to 4 bytes. `bias` may be empty.
    pub fn pack(&self, filter: &[u8], bias: Input<i32>, multiplier: impl Fn(usize) -> Multiplier, packed: &mut [u8]) {
        let [headers, weights] = self.sections().map(|length| length as usize);
        let (headers, rest) = packed.split_at_mut(headers);
        let (headers, (weights, offsets)) = (cast_slice_mut::<_, Header>(headers), rest.split_at_mut(weights));
        let (width, channel_bytes) = (self.widths().0, self.depth() * self.value_size());

        for header in &mut *headers {
            (0..LANES).for_each(|lane| header.multipliers.set(lane, Multiplier::zeroed()));
        }
        for (first, panel) in (0..).step_by(width).zip(weights.chunks_mut(width * channel_bytes)) {
            for lane in 0..width.min(self.channels as usize - first) {
                let channel = (first + lane) % (self.channels / self.merged) as usize;
                headers[(first + lane) / LANES].multipliers.set(lane % LANES, multiplier(channel));
                let (sum_lane, start) = match self.is_depthwise() {
                    true => (self.pack_depthwise(&filter[channel..], lane, cast_slice_mut(panel)), 0),
                    false => (lane, self.pack_matrix(filter, channel, (lane, panel.len() / channel_bytes), panel)),
                };
                headers[(first + sum_lane) / LANES].bias[sum_lane % LANES] =
                    bias.get(channel).map_or(0, |bias| bias.get()).wrapping_add(start);
            }
        }

        let (taps, columns) = (self.band.window.size(), self.band.window.columns.size as usize);
        let taps_in_run = (self.run_length as usize / self.band.pixel_length()).max(1);
        for (offset, tap) in cast_slice_mut::<_, u32>(offsets).iter_mut().zip((0..taps).step_by(taps_in_run)) {
            *offset = self.band.tap_offset(tap / columns, tap % columns) as u32;
        }
    }

    /// Packs `channel` into one lane of a panel, and returns what its sum must start from.
    fn pack_matrix(&self, filter: &[u8], channel: usize, (lane, width): (usize, usize), panel: &mut [u8]) -> i32 {
        let (layout, decoding) = (self.layout(), self.bytes.around(self.zero_points.weights));
        let length = (self.runs * self.run_length) as usize;
        let filter = &filter[channel * length..][..length];
        let slots = panel.chunks_exact_mut(self.padded_run_length as usize * width * self.value_size());
        for (run, slots) in filter.chunks_exact(self.run_length as usize).zip(slots) {
            let slots = &mut slots[lane * layout.together * self.value_size()..];
            match (layout.multiplies_bytes, layout.together) {
                (true, _) => spread::<u8, 4>(run, slots, width, |byte| byte ^ decoding.flip ^ 0x80),
                (false, 2) => spread::<i16, 2>(run, cast_slice_mut(slots), width, |byte| decoding.apply(byte)),
                (false, _) => spread::<i16, 1>(run, cast_slice_mut(slots), width, |byte| decoding.apply(byte)),
            }
        }
        if !layout.multiplies_bytes {
            return 0;
        }
        // Bytes keep the input's zero point, so its products are taken off here.
        let sum = filter.iter().fold(0i32, |sum, &byte| sum.wrapping_add(decoding.apply(byte).into()));
        sum.wrapping_mul(-i32::from(self.bytes.around(self.zero_points.input).offset))
    }

    /// Packs the channel that `filter` starts at into one lane of a panel, and returns the lane of its sum.
    fn pack_depthwise(&self, filter: &[u8], lane: usize, panel: &mut [i16]) -> usize {
        let (layout, decoding) = (self.layout(), self.bytes.around(self.zero_points.weights));
        for (tap, &byte) in filter.iter().step_by((self.channels / self.merged) as usize).enumerate() {
            panel[tap / 2 * 2 * layout.depthwise_width + layout.depthwise_slot(tap % 2, lane)] = decoding.apply(byte);
        }
        layout.depthwise_lane(lane)
    }
}
