//! The order in which tiles cover a band: groups of pixels, and within each, panel after panel.

use core::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::Conv;
use super::pack::Packed;
use super::tiles::{GROUP, Group, Pass};
use crate::fast::band::BandValue;
use crate::fast::simd::{Encoding, LANES, Simd};

/// An image, and the output rows to compute from it.
type Source<'a> = (&'a [u8], Range<usize>);

impl Conv {
    /// Fills the band, then calls `start` for each group and `run` for each panel of it. Every origin of a group leaves
    /// room in the band for any offset and then `reach` values.
    #[inline(always)]
    fn sweep<S: Simd, V: BandValue>(
        &self,
        (simd, packed): (S, &Packed),
        ((image, rows), buffer, results): (Source, &mut [u8], &mut [u8]),
        (group_size, reach): (usize, usize),
        start: impl Fn(&mut Group<V>),
        run: impl Fn(&mut Pass<V>),
    ) {
        let band = cast_slice_mut::<_, V>(buffer);
        self.band.fill(simd, self.bytes.around(self.zero_points.input), image, rows, band);
        let furthest = packed.offsets.iter().max().map_or(0, |&offset| offset as usize);
        let last_origin = band.len().checked_sub(furthest.saturating_add(reach)).expect("a window fits in its band");
        let (channels, width) = (self.channels as usize, self.widths().0);
        let mut next_origin = self.band.origins(self.merged as usize);
        let mut group = Group {
            band,
            pixels: 0,
            origins: [0; GROUP],
            starts: [0; GROUP],
            offsets: packed.offsets,
            run_length: self.padded_run_length as usize,
            channels,
            encoding: Encoding::from(self.zero_points.output),
        };
        for results in results.chunks_mut(group_size * channels) {
            group.pixels = results.len() / channels;
            for origin in &mut group.origins[..group.pixels] {
                *origin = next_origin();
                assert!(*origin <= last_origin, "a window lies outside its band");
            }
            start(&mut group);
            let panels = packed
                .headers
                .chunks(width / LANES)
                .zip(cast_slice::<_, V>(packed.weights).chunks(width * self.depth()));
            for (first, (headers, weights)) in (0..channels).step_by(width).zip(panels) {
                let (results, width) = (&mut results[first..], width.min(channels - first));
                run(&mut Pass { group: &group, first, headers, weights, results, width });
            }
        }
    }

    #[inline(always)]
    pub(super) fn sweep_matrix<S: Simd>(
        &self,
        simd: S,
        packed: &Packed,
        source: Source,
        buffer: &mut [u8],
        results: &mut [u8],
    ) {
        // Signed bytes cannot hold a weight less its zero point, so that part is a multiple of the window's sum.
        let weight_offset = 128 - i32::from(self.bytes.around(self.zero_points.weights).offset);
        self.sweep::<S, S::MatrixValue>(
            (simd, packed),
            (source, buffer, results),
            (GROUP, self.padded_run_length as usize),
            #[inline(always)]
            |group| {
                if S::LAYOUT.multiplies_bytes && weight_offset != 0 {
                    let band = cast_slice::<_, u8>(group.band);
                    for (start, origin) in group.starts.iter_mut().zip(&group.origins[..group.pixels]) {
                        let mut sum = 0i32;
                        for &offset in group.offsets {
                            sum = sum.wrapping_add(
                                simd.sum_bytes(&band[origin + offset as usize..][..self.run_length as usize]),
                            );
                        }
                        *start = sum.wrapping_mul(weight_offset);
                    }
                }
            },
            #[inline(always)]
            // SAFETY: the sweep leaves room for a padded run, which is the group's run length.
            |pass| unsafe {
                match pass.width.next_multiple_of(S::LAYOUT.matrix_unit) {
                    8 if S::LAYOUT.matrix_unit == 8 => pass.matrix::<S, 1, 8>(simd),
                    32 if S::LAYOUT.matrix_width >= 32 => pass.matrix::<S, 2, 32>(simd),
                    48 if S::LAYOUT.matrix_width >= 48 => pass.matrix::<S, 3, 48>(simd),
                    64 if S::LAYOUT.matrix_width >= 64 => pass.matrix::<S, 4, 64>(simd),
                    _ => pass.matrix::<S, 1, 16>(simd),
                }
            },
        );
    }

    #[inline(always)]
    pub(super) fn sweep_depthwise<S: Simd>(
        &self,
        simd: S,
        packed: &Packed,
        source: Source,
        buffer: &mut [u8],
        results: &mut [u8],
    ) {
        self.sweep::<S, i16>(
            (simd, packed),
            (source, buffer, results),
            (
                if self.channels > 64 { GROUP / 3 } else { GROUP },
                (self.channels as usize).next_multiple_of(S::LAYOUT.depthwise_width),
            ),
            |_| {},
            #[inline(always)]
            // SAFETY: the sweep leaves room for all channels, rounded up to a whole tile.
            |pass| unsafe {
                if S::LAYOUT.depthwise_width == LANES {
                    pass.depthwise::<S, 1>(simd)
                } else {
                    pass.depthwise::<S, 2>(simd)
                }
            },
        );
    }
}
