//! The packed form of a convolution's constants: each panel's header, all the panels' weights, and the runs' offsets.

use bytemuck::{Pod, Zeroable};

use super::Conv;
use crate::fast::simd::{BLOCK, LANES, Multipliers};
use crate::{Input, Isa, Multiplier};

/// What finishes the sums of one panel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) bias: [[i32; LANES]; 2],
    pub(super) multipliers: [Multipliers; 2],
}

pub(super) struct Packed<'a> {
    pub(super) headers: &'a [Header],
    pub(super) weights: &'a [i16],
    pub(super) offsets: &'a [u32],
}

impl Conv {
    /// The bytes of the headers and of the weights.
    fn sections(&self) -> [u64; 2] {
        let panels = (self.channels as usize).div_ceil(BLOCK);
        let last = (panels - 1) * BLOCK;
        [panels as u64 * size_of::<Header>() as u64, (last + self.panel_width(last)) as u64 * self.depth() as u64 * 2]
    }

    /// The number of bytes that [`Conv::pack`] writes.
    pub fn packed_length(&self) -> u64 {
        self.sections().iter().sum::<u64>() + 4 * u64::from(self.runs)
    }

    pub(super) fn unpack<'a>(&self, packed: &'a [u8]) -> Packed<'a> {
        let [headers, weights] = self.sections().map(|length| length as usize);
        let (headers, rest) = packed.split_at(headers);
        let (weights, offsets) = rest.split_at(weights);
        Packed {
            headers: bytemuck::cast_slice(headers),
            weights: bytemuck::cast_slice(weights),
            offsets: bytemuck::cast_slice(offsets),
        }
    }

    /// Writes the constants into `packed`, which must be zeroed and aligned to 4 bytes. `bias` may be empty.
    pub fn pack(&self, filter: &[u8], bias: Input<i32>, multiplier: impl Fn(usize) -> Multiplier, packed: &mut [u8]) {
        let [headers, weights] = self.sections().map(|length| length as usize);
        let (headers, rest) = packed.split_at_mut(headers);
        let (weights, offsets) = rest.split_at_mut(weights);
        let isa = Isa::ALL[self.isa as usize];

        let panels = bytemuck::cast_slice_mut(weights).chunks_mut(BLOCK * self.depth());
        for (index, (header, panel)) in
            bytemuck::cast_slice_mut::<_, Header>(headers).iter_mut().zip(panels).enumerate()
        {
            for lane in 0..BLOCK {
                let channel = index * BLOCK + lane;
                let present = channel < self.channels as usize;
                header.bias[lane / LANES][lane % LANES] = bias.get(channel).map_or(0, |bias| bias.get());
                header.multipliers[lane / LANES]
                    .set(lane % LANES, if present { multiplier(channel) } else { Multiplier::zeroed() });
                match (present, self.is_depthwise()) {
                    (true, true) => self.pack_depthwise_channel(isa, filter, channel, panel),
                    (true, false) => self.pack_matrix_channel(isa, filter, channel, panel),
                    (false, _) => {}
                }
            }
        }

        let (taps, width) = (self.band.window.size(), self.band.window.columns.size as usize);
        let taps_in_run = (self.run_length as usize / self.band.pixel_length()).max(1);
        for (offset, tap) in bytemuck::cast_slice_mut::<_, u32>(offsets).iter_mut().zip((0..taps).step_by(taps_in_run))
        {
            *offset = self.band.tap_offset(tap / width, tap % width) as u32;
        }
    }

    fn pack_matrix_channel(&self, isa: Isa, filter: &[u8], channel: usize, panel: &mut [i16]) {
        let decoding = self.bytes.around(self.zero_points.weights);
        let (run_length, together) = (self.run_length as usize, isa.matrix_interleave());
        let step = self.panel_width(channel - channel % BLOCK) * together;
        let runs = filter[channel * self.runs as usize * run_length..].chunks_exact(run_length);
        for (run, slots) in runs.zip(panel.chunks_exact_mut(self.padded_run_length as usize / together * step)) {
            for offset in 0..together.min(run_length) {
                let slots = slots[channel % BLOCK * together + offset..].iter_mut().step_by(step);
                slots
                    .zip(run[offset..].iter().step_by(together))
                    .for_each(|(slot, &byte)| *slot = decoding.apply(byte));
            }
        }
    }

    fn pack_depthwise_channel(&self, isa: Isa, filter: &[u8], channel: usize, panel: &mut [i16]) {
        let decoding = self.bytes.around(self.zero_points.weights);
        for (tap, &byte) in filter[channel..].iter().step_by(self.channels as usize).enumerate() {
            panel[tap / 2 * 2 * BLOCK + isa.depthwise_slot(tap % 2, channel % BLOCK)] = decoding.apply(byte);
        }
    }
}
