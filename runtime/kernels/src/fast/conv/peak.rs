//! The most that a core can multiply and add, as a yardstick for profiles.

use core::hint::black_box;

use super::tiles::{with_burst, with_tile};
use crate::Cpu;
use crate::fast::layout::{Layout, Operands, Step};
use crate::fast::simd::{Factors, LANES, Simd};

/// Enough for any burst of any tile, and few enough for the first-level cache.
const BURSTS: usize = 16;
const BURST_BYTES: usize = 16 * 4 * LANES;

#[repr(align(64))]
struct Zeros([u8; BURSTS * BURST_BYTES]);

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

/// Runs the bare loop of the widest matrix tile, `rounds` times over, and returns its multiply-adds.
pub fn spin(cpu: Cpu, precision: Precision, rounds: u32) -> u64 {
    choose!(cpu, |simd| Spinner { rounds, precision }.widest(simd))
}

struct Spinner {
    rounds: u32,
    precision: Precision,
}

impl Spinner {
    fn widest<S: Simd>(&self, simd: S) -> u64 {
        let operands = [Operands::Bytes, Operands::Shorts, Operands::Floats][self.precision as usize];
        let Step { depth, burst, .. } = S::LAYOUT.step(operands);
        macro_rules! run {
            ($pixels:literal, $vectors:literal, $lanes:literal) => {
                if const { $lanes == S::LAYOUT.width } {
                    match operands {
                        Operands::Floats => {
                            with_burst!(Layout::FLOATS, burst, self.spin::<S, $pixels, $vectors, $lanes, 2>(simd))
                        }
                        Operands::Shorts => {
                            with_burst!(S::LAYOUT.shorts, burst, self.spin::<S, $pixels, $vectors, $lanes, 1>(simd))
                        }
                        Operands::Bytes => with_burst!(
                            S::LAYOUT.step(Operands::Bytes),
                            burst,
                            self.spin::<S, $pixels, $vectors, $lanes, 0>(simd)
                        ),
                    }
                }
            };
        }
        with_tile!(S::LAYOUT, S::LAYOUT.width, run);
        u64::from(self.rounds) * (BURSTS * burst * depth * S::LAYOUT.width * S::LAYOUT.pixels[0]) as u64
    }

    fn spin<S: Simd, const P: usize, const V: usize, const WIDTH: usize, const OPERANDS: u8, const STEPS: usize>(
        &self,
        simd: S,
    ) {
        let zeros = Zeros([0; _]);
        let factors = black_box(Factors {
            windows: [zeros.0.as_ptr(); P],
            offsets: &[0; BURSTS],
            weights: zeros.0.as_ptr(),
            ahead: zeros.0.as_ptr(),
        });
        enabled!(simd, {
            let (mut ints, mut floats) = ([[simd.splat(0); V]; P], [[simd.floats([0.0; LANES]); V]; P]);
            for _ in 0..self.rounds {
                // SAFETY: a burst takes at most 16 bytes of each window, and of each of at most 64 channels' weights.
                unsafe {
                    if const { OPERANDS == Operands::Floats as u8 } {
                        simd.float_products::<P, V, WIDTH, STEPS>(&mut floats, factors);
                    } else if const { OPERANDS == Operands::Bytes as u8 && S::LAYOUT.bytes.is_some() } {
                        simd.byte_products::<P, V, WIDTH, STEPS>(&mut ints, factors);
                    } else {
                        simd.short_products::<P, V, WIDTH, STEPS>(&mut ints, factors);
                    }
                }
            }
            black_box((ints, floats));
        },);
    }
}
