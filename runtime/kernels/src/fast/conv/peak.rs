//! The most that a core can multiply and add, as a yardstick for profiles.

use core::hint::black_box;

use super::tile_shape::{TileJob, TileShape, with_tile_shape};
use crate::Cpu;
use crate::fast::layout::{Layout, Operands};
use crate::fast::micro_kernel::{Accumulators, GemmF32, GemmI8, GemmI16, TileInputs};
use crate::fast::pipeline::Pipeline;
use crate::fast::simd::{LANES, Simd};

/// The turns of one call of a micro-kernel. Their weights fit the first-level cache.
const TURNS: usize = 16;
/// The most that any micro-kernel reads of each row and of each channel in a turn.
const TURN_BYTES: usize = 16;

#[repr(align(64))]
struct Zeros([u8; TURNS * TURN_BYTES * 4 * LANES]);

/// What is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// 8-bit integers.
    Bytes,
    /// 16-bit integers.
    Shorts,
    /// float32.
    Floats,
}

/// Runs the bare micro-kernel of the widest GEMM tile, `rounds` times over, and returns its multiply-adds.
pub fn spin(cpu: Cpu, precision: Precision, rounds: u32) -> u64 {
    let mut in_round = 0;
    match precision {
        Precision::Bytes if Layout::ALL[cpu.isa() as usize].gemm_i8.is_some() => {
            choose!(GemmI8, cpu, |simd| in_round = on_full_tile(simd, Bytes { rounds }))
        }
        Precision::Floats => choose!(GemmI16, cpu, |simd| in_round = on_full_tile(simd, Floats { rounds })),
        _ => choose!(GemmI16, cpu, |simd| in_round = on_full_tile(simd, Shorts { rounds })),
    }
    u64::from(rounds) * in_round as u64
}

/// Runs `job`, and returns the multiply-adds of one of its rounds.
fn on_full_tile<S: Simd, J: TileJob<S>>(simd: S, job: J) -> usize {
    let step = S::LAYOUT.step(J::OPERANDS);
    with_tile_shape(simd, TileShape { nr: S::LAYOUT.nr, unroll: step.unroll, pixels: S::LAYOUT.mr }, job);
    TURNS * step.unroll * step.depth * S::LAYOUT.mr * S::LAYOUT.nr
}

/// Whether [`on_full_tile`] runs this shape. The others need not be compiled.
const fn is_full_tile<S: Simd, J: TileJob<S>>(nr: usize, unroll: usize) -> bool {
    nr == S::LAYOUT.nr && unroll == S::LAYOUT.step(J::OPERANDS).unroll
}

/// Calls `micro_kernel` for each round, with inputs that are readable for any tile.
#[inline(always)]
fn repeat<S: Simd, T: Copy, const MR: usize, const V: usize>(
    simd: S,
    rounds: u32,
    zero: impl Fn() -> T,
    micro_kernel: impl Fn(&mut Accumulators<T, MR, V>, TileInputs<MR>),
) {
    let zeros = Zeros([0; _]);
    let start = zeros.0.as_ptr();
    let pipeline = Pipeline::current();
    let inputs =
        black_box(TileInputs { windows: [start; MR], offsets: &[0; TURNS], weights: start, prefetch: start, pipeline });
    enabled!(simd, {
        let mut accumulators = [[zero(); V]; MR];
        for _ in 0..rounds {
            micro_kernel(&mut accumulators, inputs);
        }
        black_box(accumulators);
    });
}

struct Bytes {
    rounds: u32,
}

impl<S: GemmI8> TileJob<S> for Bytes {
    const OPERANDS: Operands = Operands::I8;

    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let micro_kernel = inlined!(|accumulators: &mut _, inputs: TileInputs<MR>| {
            // SAFETY: `repeat` gives inputs that are readable for any tile.
            unsafe { simd.gemm_i8::<MR, V, NR, UNROLL>(accumulators, inputs) }
        });
        if const { is_full_tile::<S, Self>(NR, UNROLL) } {
            repeat(simd, self.rounds, inlined!(|| simd.splat(0)), micro_kernel);
        }
    }
}

struct Shorts {
    rounds: u32,
}

impl<S: GemmI16> TileJob<S> for Shorts {
    const OPERANDS: Operands = Operands::I16;

    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let micro_kernel = inlined!(|accumulators: &mut _, inputs: TileInputs<MR>| {
            // SAFETY: `repeat` gives inputs that are readable for any tile.
            unsafe { simd.gemm_i16::<MR, V, NR, UNROLL>(accumulators, inputs) }
        });
        if const { is_full_tile::<S, Self>(NR, UNROLL) } {
            repeat(simd, self.rounds, inlined!(|| simd.splat(0)), micro_kernel);
        }
    }
}

struct Floats {
    rounds: u32,
}

impl<S: Simd<Plain: GemmF32>> TileJob<S> for Floats {
    const OPERANDS: Operands = Operands::F32;

    fn run<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(self, simd: S) {
        let simd = simd.plain();
        let micro_kernel = inlined!(|accumulators: &mut _, inputs: TileInputs<MR>| {
            // SAFETY: `repeat` gives inputs that are readable for any tile.
            unsafe { simd.gemm_f32::<MR, V, NR, UNROLL>(accumulators, inputs) }
        });
        if const { is_full_tile::<S, Self>(NR, UNROLL) } {
            repeat(simd, self.rounds, inlined!(|| simd.floats([0.0; LANES])), micro_kernel);
        }
    }
}

#[cfg(test)]
#[test]
fn every_precision_spins_on_every_instruction_set() {
    for cpu in Cpu::available() {
        for precision in [Precision::Bytes, Precision::Shorts, Precision::Floats] {
            let in_round = spin(cpu, precision, 1);
            assert!(in_round >= (TURNS * 4 * 8) as u64 && spin(cpu, precision, 3) == 3 * in_round);
        }
    }
}
