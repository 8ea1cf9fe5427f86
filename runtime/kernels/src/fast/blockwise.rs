//! Products with int4 weights that have a scale for each block of a row, as language models have them.
//!
//! Weights are packed for a vector of channels at a time, and stay nibbles. Each block is a few *steps* and then a
//! *footer*, all of one word for each channel:
//!
//! | Word | Low bits | High bits |
//! | --- | --- | --- |
//! | Step, in each of its bytes | 8 more than one of the first four weights | 8 more than one of the next four |
//! | Footer | The sum of the block's weights, in 16 bits | Its scale, as a bfloat16 |

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};

use super::Workers;
use super::micro_kernel::NibbleDot;
use super::simd::LANES;
use crate::reference::arithmetic::Bounds;
use crate::{Affine, Input};

/// The weights of a channel in one step.
const STEP: usize = 8;
/// What makes a weight unsigned.
const OFFSET: i32 = 8;
/// Up to this many weights, their sum fits 16 bits.
const MAX_BLOCK: u32 = 4096;
/// The weights that make another thread [worthwhile](Workers::split).
const WEIGHTS_PER_THREAD: usize = 256 << 10;

type Words = [i32; LANES];

/// The shape of a matrix of such weights.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Blockwise {
    channels: u32,
    blocks: u32,
    block: u32,
}

/// One row of input, quantized.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// Its values.
    pub values: &'a [i8],
    /// What they mean.
    pub mapping: Affine,
}

impl Blockwise {
    /// For `channels` rows of `depth` weights, if blocks of this size can be packed.
    pub fn new(channels: u32, depth: u32, block: u32) -> Option<Self> {
        let fits =
            (1..=MAX_BLOCK).contains(&block) && (block as usize).is_multiple_of(STEP) && depth.is_multiple_of(block);
        fits.then(|| Self { channels, blocks: depth / block, block })
    }

    /// The blocks of a row.
    pub fn blocks(&self) -> u32 {
        self.blocks
    }

    fn steps(&self) -> usize {
        self.block as usize / STEP
    }

    /// The bytes that [`Blockwise::pack`] writes.
    pub fn packed_length(&self) -> u64 {
        let vectors = u64::from(self.channels.div_ceil(LANES as u32)) * u64::from(self.blocks);
        vectors * ((self.steps() + 1) * size_of::<Words>()) as u64
    }

    /// Packs `weights`, which are two to a byte with the first in the low bits, into zeroed bytes that are aligned to 4.
    /// `scale` gives the bfloat16 of each block, by its number among those of all rows.
    pub fn pack(&self, weights: &[u8], scale: &dyn Fn(usize) -> u16, packed: &mut [u8]) {
        let steps = self.steps();
        let blocks = self.blocks as usize;
        let packed: &mut [Words] = cast_slice_mut(packed);
        for (channel, row) in weights.as_chunks::<4>().0.chunks_exact(blocks * steps).enumerate() {
            let lane = channel % LANES;
            let panel = packed[channel / LANES * blocks * (steps + 1)..].chunks_exact_mut(steps + 1);
            for (number, (words, slots)) in row.chunks_exact(steps).zip(panel).enumerate() {
                let mut sum = -OFFSET * self.block as i32;
                for (&word, slot) in words.iter().zip(&mut *slots) {
                    let unsigned = u32::from_le_bytes(word) ^ 0x8888_8888;
                    let [first, second] = [unsigned & 0xffff, unsigned >> 16].map(spread_nibbles);
                    slot[lane] = (first | second << 4) as i32;
                    // The product gathers the four bytes in its highest.
                    sum += ((first + second).wrapping_mul(0x0101_0101) >> 24) as i32;
                }
                slots[steps][lane] = i32::from(scale(channel * blocks + number)) << 16 | sum & 0xffff;
            }
        }
    }

    /// Multiplies `row` by each channel's weights, adds any `bias`, and clamps. `scratch` has a word for each block.
    pub fn run(
        &self,
        workers: Workers,
        (packed, bias, bounds): (&[u8], Input<f32>, Bounds),
        row: Row,
        scratch: &mut [i32],
        output: &mut [f32],
    ) {
        for (excess, values) in scratch.iter_mut().zip(row.values.chunks_exact(self.block as usize)) {
            *excess = OFFSET * values.iter().map(|&value| i32::from(value)).sum::<i32>();
        }
        let excesses = &*scratch;
        let panel_length = excesses.len() * (self.steps() + 1);
        let packed: &[Words] = cast_slice(packed);
        workers.split(output, LANES, WEIGHTS_PER_THREAD / row.values.len(), &|start, output| {
            for (first, results) in (start..).step_by(LANES).zip(output.chunks_mut(LANES)) {
                let panel = &packed[first / LANES * panel_length..][..panel_length];
                let sums = choose!(NibbleDot, workers.cpu, |simd| self.sum_panel(simd, panel, row, excesses));
                for (channel, (result, sum)) in (first..).zip(results.iter_mut().zip(sums)) {
                    *result = bounds.clamp(sum * row.mapping.scale + bias.get(channel).map_or(0.0, |bias| bias.get()));
                }
            }
        });
    }

    /// Each block's sum is exact, and the blocks are scaled and added in order. `excesses` are what [`OFFSET`] adds to each.
    #[inline(never)]
    fn sum_panel<S: NibbleDot>(&self, simd: S, panel: &[Words], row: Row, excesses: &[i32]) -> [f32; LANES] {
        enabled!(simd, {
            let steps = self.steps();
            let nibbles = simd.splat(0x0f0f_0f0f);
            let zero_point = simd.splat(row.mapping.zero_point);
            let values = row.values.as_chunks::<STEP>().0.chunks_exact(steps);
            let mut totals = simd.splat_float(0.0);
            for ((words, values), &excess) in panel.chunks_exact(steps + 1).zip(values).zip(excesses) {
                let mut low = simd.splat(excess.wrapping_neg());
                let mut high = simd.splat(0);
                for (&word, &values) in words.iter().zip(values) {
                    let word = simd.ints(word);
                    let [first, second]: [i32; 2] = cast(values);
                    low = simd.dot_nibbles(low, simd.and(word, nibbles), first);
                    high = simd.dot_nibbles(high, simd.and(simd.shift_right(word, 4), nibbles), second);
                }
                let footer = simd.ints(words[steps]);
                let weight_sums = simd.shift_right(simd.mul(footer, simd.splat(1 << 16)), 16);
                let scales = simd.floats(cast(simd.lanes(simd.and(footer, simd.splat(-1 << 16)))));
                let sums = simd.sub(simd.add(low, high), simd.mul(weight_sums, zero_point));
                totals = simd.add_floats(totals, simd.mul_floats(simd.to_floats(sums), scales));
            }
            simd.float_lanes(totals)
        })
    }
}

/// Gives each of four nibbles a byte.
fn spread_nibbles(nibbles: u32) -> u32 {
    let pairs = (nibbles | nibbles << 8) & 0x00ff_00ff;
    (pairs | pairs << 4) & 0x0f0f_0f0f
}
