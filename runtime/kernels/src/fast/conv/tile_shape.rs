//! Turns a panel's width, which is known when it runs, into the constants that a GEMM micro-kernel is compiled for.

use crate::fast::layout::Operands;
use crate::fast::simd::{LANES, Simd};

/// Work that is compiled for each shape of tile that `S` has.
pub(super) trait TileJob<S> {
    /// What it multiplies, which decides how far its loop is unrolled.
    const OPERANDS: Operands;

    /// Does the work. The parameters are those of a [micro-kernel](crate::fast::micro_kernel).
    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S);
}

/// What a tile is chosen by.
#[derive(Clone, Copy)]
pub(super) struct TileShape {
    /// The panel's channels.
    pub(super) nr: usize,
    /// The steps at each offset. It is 1, or else stands for the layout's own.
    pub(super) unroll: usize,
    /// The block's pixels.
    pub(super) pixels: usize,
}

/// Up to this many pixels go in short tiles, as they would leave most rows of a full one idle.
const FEW_PIXELS: usize = 2;

/// Runs `job` on the tile that suits `shape`.
#[inline(always)]
pub(super) fn with_tile_shape<S: Simd, J: TileJob<S>>(simd: S, shape: TileShape, job: J) {
    let TileShape { nr, unroll, pixels } = shape;
    // The constant condition keeps shapes that `S` lacks from being compiled.
    macro_rules! tile {
        (mr = $mr:literal, nr = $nr:literal) => {
            if const { S::LAYOUT.has_tile($mr, $nr) } {
                if nr == $nr && ($mr > FEW_PIXELS || pixels <= FEW_PIXELS) {
                    return with_unroll::<S, J, $mr, { usize::div_ceil($nr, LANES) }, $nr>(simd, unroll, job);
                }
            }
        };
    }
    // Every shape of any layout, the short ones first.
    tile!(mr = 1, nr = 64);
    tile!(mr = 1, nr = 16);
    tile!(mr = 2, nr = 16);
    tile!(mr = 5, nr = 64);
    tile!(mr = 8, nr = 48);
    tile!(mr = 8, nr = 32);
    tile!(mr = 8, nr = 16);
    tile!(mr = 5, nr = 16);
    tile!(mr = 4, nr = 16);
    tile!(mr = 8, nr = 8);
    tile!(mr = 5, nr = 8);
    tile!(mr = 4, nr = 8);
    panic!("no tile has the panel's width")
}

#[inline(always)]
fn with_unroll<S: Simd, J: TileJob<S>, const MR: usize, const V: usize, const NR: usize>(
    simd: S,
    unroll: usize,
    job: J,
) {
    const { assert!(matches!(S::LAYOUT.step(J::OPERANDS).unroll, 1 | 2 | 4)) };
    if const { S::LAYOUT.step(J::OPERANDS).unroll == 4 } && unroll > 1 {
        job.run::<MR, V, NR, 4>(simd);
    } else if const { S::LAYOUT.step(J::OPERANDS).unroll == 2 } && unroll > 1 {
        job.run::<MR, V, NR, 2>(simd);
    } else {
        job.run::<MR, V, NR, 1>(simd);
    }
}
