//! The order in which tiles cover a band: groups of pixels, and within each, panel after panel.

use super::finish::Target;
use super::pack::Sections;
use super::tiles::{GROUP, Pass};
use super::{Conv, Method, Sizes};
use crate::fast::layout::Operands;
use crate::fast::simd::Simd;
use crate::{Cpu, Stop};

impl Conv {
    pub(super) fn sweep(
        &self,
        cpu: Cpu,
        packed: &Sections,
        (band, scale): (&[u8], f32),
        results: &mut [u8],
        mut stop: Stop,
    ) {
        let (method, operands, result_size) = (self.method(), self.operands(), self.numbers.sizes()[1]);
        let Sizes { value, width, room, burst, tap_depth, panels, .. } = self.sizes;
        let [size, width, room, burst, covered] = [value, width, room, burst, self.covered].map(|count| count as usize);
        let pitch = covered * self.groups as usize * result_size;
        // A depthwise tile uses each value only a few times, so its groups must be small to stay in the cache.
        let group_size = if method == Method::Depthwise && covered * size > 128 { GROUP / 6 } else { GROUP };
        // Signed bytes cannot hold a weight less its zero point, so that part is a multiple of the window's sum.
        let weight_offset =
            if operands == Operands::Bytes { 128 - i32::from(self.numbers.weights().offset) } else { 0 };
        // What tiles read is taken from the layout, as they do. Safety cannot rest on stored sizes, which anyone can make.
        let (layout, step) = (self.layout(), self.layout().step(operands));
        let tile = match method {
            Method::Matrix => step.size * step.depth * if burst == 1 { 1 } else { step.burst },
            _ => step.size.max(2) * layout.depthwise_width,
        };
        let last_panel =
            if method == Method::Matrix { 0 } else { (panels as usize - 1).saturating_mul(width).saturating_mul(size) };
        let reach = packed.furthest_offset.saturating_add(last_panel).saturating_add(tile);
        let (mut origins, mut starts) = ([0; GROUP], [0; GROUP]);
        let panel_work = (group_size * width).saturating_mul(self.depth());

        for (results, places) in results.chunks_mut(group_size * pitch).zip(packed.origins.chunks(group_size)) {
            let pixels = if results.len() == places.len() * pitch { places.len() } else { results.len() / pitch };
            let furthest = vectorized!(cpu, {
                origins[..pixels].copy_from_slice(&places[..pixels]);
                origins[pixels..].fill(0);
                origins.iter().fold(0, |furthest, &origin| origin.max(furthest)) as usize
            });
            for group in 0..self.groups as usize {
                let band = &band[group * tap_depth as usize * size..];
                assert!(furthest.saturating_add(reach) <= band.len(), "a window lies outside its band");
                if weight_offset != 0 {
                    choose!(cpu, |simd| self.sum_windows(
                        simd,
                        packed,
                        band,
                        &origins[..pixels],
                        weight_offset,
                        &mut starts
                    ));
                }
                for panel in (0..self.sizes.panels as usize).map(|index| self.panel(packed, group, index)) {
                    let (channels, results) = (
                        width.min(covered - panel.first),
                        &mut results[(group * covered + panel.first) * result_size..],
                    );
                    let mut pass = Pass {
                        band: if method == Method::Matrix { band } else { &band[panel.first * size..] },
                        pixels,
                        origins: &origins,
                        starts: (weight_offset != 0).then_some(&starts),
                        offsets: packed.offsets,
                        target: Target {
                            numbers: &self.numbers,
                            scale,
                            panel,
                            pitch,
                            length: channels * result_size,
                            results,
                        },
                    };
                    // SAFETY: the assertion above covers every origin plus every offset, and then a burst of a matrix
                    // tile, or the last depthwise panel's tile.
                    choose!(cpu, |simd| unsafe {
                        match method {
                            Method::Matrix => pass.matrix(simd, operands, width.min(room - panel.first), burst),
                            _ => pass.depthwise(simd, operands),
                        }
                    });
                    if stop.is_due_after(panel_work) {
                        return;
                    }
                }
            }
        }
    }

    fn sum_windows<S: Simd>(
        &self,
        simd: S,
        packed: &Sections,
        band: &[u8],
        origins: &[u32],
        factor: i32,
        starts: &mut [i32],
    ) {
        if const { S::LAYOUT.bytes.is_some() } {
            let length = self.sizes.run as usize;
            let starts = &mut starts[..origins.len()];
            starts.fill(0);
            enabled!(simd, {
                for &offset in packed.offsets.iter().step_by((self.sizes.padded_run / self.sizes.burst_depth) as usize)
                {
                    let band = &band[offset as usize..];
                    for (start, &origin) in starts.iter_mut().zip(origins) {
                        *start =
                            start.wrapping_add(simd.sum_bytes(&band[origin as usize..], length).wrapping_mul(factor));
                    }
                }
            },);
        }
    }
}
