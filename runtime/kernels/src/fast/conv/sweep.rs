//! The order in which tiles cover a band: block after block of pixels, and within each, panel after panel.

use super::epilogue::{Destination, Epilogue, Mappings, SPARE_BYTES};
use super::pack::Sections;
use super::tile_shape::TileShape;
use super::tiles::{BLOCK_PIXELS, Pass, PixelBlock};
use super::{Conv, Method};
use crate::fast::layout::Operands;
use crate::fast::micro_kernel::GemmI8;
use crate::fast::pipeline::Pipeline;
use crate::{Cpu, Stop};

/// A depthwise tile uses each value only a few times. Where a pixel has more bytes than this, blocks have only
/// [`SMALL_BLOCK_PIXELS`], so that they are still in the first-level cache when the next panel comes.
const LARGE_PIXEL_BYTES: usize = 128;
const SMALL_BLOCK_PIXELS: usize = 20;

impl Conv {
    /// Computes the `results` of one band.
    pub(super) fn sweep(
        &self,
        cpu: Cpu,
        packed: &Sections,
        band: &[u8],
        mut mappings: Mappings,
        results: &mut [u8],
        mut stop: Stop,
    ) {
        let is_gemm = self.method() == Method::Gemm;
        let operands = self.operands();
        let operand_bytes = self.sizes.operand_bytes as usize;
        let result_bytes = self.numbers.output_bytes();
        let nr = self.sizes.nr as usize;
        let covered = self.covered as usize;
        let pitch = covered * self.groups as usize * result_bytes;
        let has_large_pixels = !is_gemm && covered * operand_bytes > LARGE_PIXEL_BYTES;
        let block_pixels = if has_large_pixels { SMALL_BLOCK_PIXELS } else { BLOCK_PIXELS };
        let panel_work = (block_pixels * nr).saturating_mul(self.depth());
        // A signed byte cannot hold every weight less its zero point, so a packed weight is short of that by a
        // constant. Each accumulator makes up for it with that constant times the sum of its window.
        let shortfall = if operands == Operands::I8 { 128 - i32::from(self.numbers.weights().offset) } else { 0 };
        let mut corrections = [0; BLOCK_PIXELS];
        let mut block = PixelBlock::EMPTY;
        let mut spare = [0; SPARE_BYTES];
        let pipeline = Pipeline::current();

        for (results, origins) in results.chunks_mut(block_pixels * pitch).zip(packed.origins.chunks(block_pixels)) {
            // Only an image's last band can be short, so the others need no division.
            let pixels = if results.len() == origins.len() * pitch { origins.len() } else { results.len() / pitch };
            vectorized!(cpu, block.set(&origins[..pixels]));
            for group in 0..self.groups as usize {
                let band = &band[group * self.sizes.tap_depth as usize * operand_bytes..];
                if shortfall != 0 {
                    let origins = block.origins();
                    choose!(GemmI8, cpu, |simd| {
                        self.sum_windows(simd, packed, band, origins, shortfall, &mut corrections)
                    });
                }
                for index in 0..self.sizes.panels as usize {
                    let panel = self.panel(packed, group, index);
                    let results = &mut results[(group * covered + panel.first) * result_bytes..];
                    let length = nr.min(covered - panel.first) * result_bytes;
                    let destination = Destination::new(results, pitch, length, &mut spare);
                    let mut pass = Pass {
                        band: if is_gemm { band } else { &band[panel.first * operand_bytes..] },
                        block: &block,
                        offsets: packed.offsets,
                        corrections: (shortfall != 0).then_some(&corrections),
                        epilogue: Epilogue { numbers: &self.numbers, mappings, panel, destination },
                        pipeline,
                    };
                    if is_gemm {
                        let nr = nr.min(self.sizes.padded_channels as usize - panel.first);
                        let unroll = self.sizes.unroll as usize;
                        pass.gemm(cpu, operands, TileShape { nr, unroll, pixels });
                    } else {
                        pass.depthwise(cpu, operands);
                    }
                    if stop.is_due_after(panel_work) {
                        return;
                    }
                }
            }
            mappings = mappings.from(pixels);
        }
    }

    /// Sets `sums` to `factor` times the sum of the window at each of `origins`.
    fn sum_windows<S: GemmI8>(
        &self,
        simd: S,
        packed: &Sections,
        band: &[u8],
        origins: &[u32],
        factor: i32,
        sums: &mut [i32],
    ) {
        let segment = self.sizes.segment as usize;
        let offsets_in_segment = (self.sizes.padded_segment / self.sizes.offset_depth) as usize;
        let offsets = packed.offsets.all();
        enabled!(simd, {
            for (sum, &origin) in sums.iter_mut().zip(origins) {
                let window = &band[origin as usize..];
                // A pointwise layer has one segment, and needs no loop over them.
                let total = if offsets.len() <= offsets_in_segment {
                    simd.sum_bytes(window, segment)
                } else {
                    let starts = offsets.iter().step_by(offsets_in_segment).map(|&offset| offset as usize);
                    simd.sum_segments(window, starts, segment)
                };
                *sum = total.wrapping_mul(factor);
            }
        });
    }
}
