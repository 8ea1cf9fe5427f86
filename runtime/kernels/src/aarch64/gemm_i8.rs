//! GEMM micro-kernels on signed bytes, one for each level of NEON. The intrinsics for dot products are not stable, so
//! each is one line of assembly.

use core::arch::aarch64::*;
use core::arch::asm;

use bytemuck::{Pod, cast};

use super::in_order;
use super::neon::{Ints, Neon};
use crate::fast::load;
use crate::fast::micro_kernel::{Accumulators, GemmI8, TileInputs};
use crate::fast::pipeline::Pipeline;

impl<const DOT: usize> GemmI8 for Neon<DOT> {
    #[inline(always)]
    unsafe fn gemm_i8<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        // SAFETY: `self` proves the instructions that go with its `DOT`, and the rest is the caller's condition.
        unsafe {
            match DOT {
                0 if const { in_order::suits_smlal(MR, NR) } && inputs.pipeline == Pipeline::CortexA53 => {
                    in_order::gemm_smlal::<MR, V, UNROLL>(accumulators, inputs)
                }
                4 if const { in_order::suits(MR, NR, UNROLL) } && inputs.pipeline == Pipeline::CortexA55 => {
                    in_order::gemm::<_, false, MR, V, NR, UNROLL>(accumulators, inputs)
                }
                0 => gemm_smlal::<MR, V, NR, UNROLL>(accumulators, inputs),
                4 => gemm_sdot::<MR, V, NR, UNROLL>(accumulators, inputs),
                _ => gemm_smmla::<MR, V, NR, UNROLL>(accumulators, inputs),
            }
        }
    }

    #[inline(always)]
    fn sum_bytes(self, values: &[u8], count: usize) -> i32 {
        self.sum_segments(values, core::iter::once(0), count)
    }

    /// Adding across a register is slow, so it is done once for all segments.
    #[inline(always)]
    fn sum_segments(self, values: &[u8], starts: impl Iterator<Item = usize>, count: usize) -> i32 {
        let whole = count - count % 16;
        // SAFETY: `self` proves NEON, and `sdot` where it is used.
        unsafe {
            let ones = vdupq_n_s8(1);
            let is_wanted = vcltq_u8(cast(each!(16, |at| at as u8)), vdupq_n_u8((count - whole) as u8));
            let last_ones = vandq_s8(ones, cast(is_wanted));
            let mut sums = vdupq_n_s32(0);
            for start in starts {
                let (blocks, rest) = values[start..].split_at(whole);
                if whole < count {
                    let block = cast(load::<16>(rest));
                    sums = match DOT {
                        0 => vpadalq_s16(sums, vpaddlq_s8(vandq_s8(block, cast(is_wanted)))),
                        _ => sdot(sums, block, last_ones),
                    };
                }
                for &block in blocks.as_chunks::<16>().0 {
                    sums = match DOT {
                        0 => vpadalq_s16(sums, vpaddlq_s8(cast(block))),
                        _ => sdot(sums, cast(block), ones),
                    };
                }
            }
            vaddvq_s32(sums)
        }
    }
}

/// Reads `length` bytes, which is 4, 8 or 16, into the start of a register.
///
/// # Safety
/// They must be readable.
#[inline(always)]
unsafe fn read(from: *const u8, length: usize) -> int8x16_t {
    // SAFETY: the condition is the caller's, and the functions that call this one have NEON.
    unsafe {
        match length {
            4 => cast(vsetq_lane_f32::<0>(from.cast::<f32>().read_unaligned(), vdupq_n_f32(0.0))),
            8 => vcombine_s8(vld1_s8(from.cast()), vdup_n_s8(0)),
            _ => vld1q_s8(from.cast()),
        }
    }
}

/// The GEMM without dot products. Two products are added in 16 bits, which holds unless both weights are -128: then
/// their sum is at most `128 * 128 + 128 * 127`, which is below 2^15.
///
/// Left to itself, the compiler starts more products than it has registers for. Assembly that is not pure keeps this
/// order, in which each load has the previous row's additions to hide behind.
///
/// # Safety
/// As for [`GemmI8::gemm_i8`], with steps of four bytes.
#[inline(always)]
unsafe fn gemm_smlal<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
    accumulators: &mut Accumulators<Ints, MR, V>,
    inputs: TileInputs<MR>,
) {
    let turn = inlined!(|mut values: [*const u8; MR], weights: *const u8| {
        // SAFETY: the caller vouches for four bytes of each row and of each channel in each step.
        unsafe {
            let mut pairs = broadcast_pairs(&mut values[0]);
            unroll4!(UNROLL, |step| {
                // A register has one pair of weights for each of eight channels.
                let mut registers = [[vdupq_n_s8(0); 2]; 2];
                unroll4!(NR / 8, |half| {
                    registers[half] = each!(|pair| read(weights.add(2 * NR * (2 * step + pair) + 16 * half), 16));
                });
                unroll8!(MR, |row| {
                    let mut products = [[vdupq_n_s16(0); 2]; 2];
                    unroll4!(NR / 8, |half| products[half] = multiply_pairs(registers[half], pairs));
                    if row + 1 < MR || step + 1 < UNROLL {
                        pairs = broadcast_pairs(&mut values[(row + 1) % MR]);
                    }
                    unroll4!(NR / 4, |quarter| {
                        add_neighbours(&mut accumulators[row][0][quarter], products[quarter / 2][quarter % 2]);
                    });
                });
            });
        }
    });
    inputs.for_each(4 * NR * UNROLL, turn);
}

/// Fills a register with each of the next two pairs of bytes, and moves past them.
///
/// # Safety
/// They must be readable.
#[inline(always)]
pub(super) unsafe fn broadcast_pairs(from: &mut *const u8) -> [int8x16_t; 2] {
    let first;
    let second;
    // SAFETY: the condition is the caller's.
    unsafe {
        asm!(
            "ld2r {{v30.8h, v31.8h}}, [{0}], #4", inout(reg) *from, out("v30") first, out("v31") second,
            options(readonly, nostack, preserves_flags),
        )
    };
    [first, second]
}

/// `a[0] * b[0] + a[1] * b[1]` in 16 bits, for the low lanes and for the high ones.
#[inline(always)]
pub(super) fn multiply_pairs(a: [int8x16_t; 2], b: [int8x16_t; 2]) -> [int16x8_t; 2] {
    let low;
    let high;
    // SAFETY: the functions that call this one have NEON, and it touches only its registers.
    unsafe {
        asm!(
            "smull {0:v}.8h, {2:v}.8b, {4:v}.8b",
            "smull2 {1:v}.8h, {2:v}.16b, {4:v}.16b",
            "smlal {0:v}.8h, {3:v}.8b, {5:v}.8b",
            "smlal2 {1:v}.8h, {3:v}.16b, {5:v}.16b",
            out(vreg) low, out(vreg) high, in(vreg) a[0], in(vreg) a[1], in(vreg) b[0], in(vreg) b[1],
            options(nomem, nostack, preserves_flags),
        )
    };
    [low, high]
}

/// Adds two neighbouring products to each sum.
#[inline(always)]
pub(super) fn add_neighbours(sums: &mut int32x4_t, products: int16x8_t) {
    // SAFETY: the functions that call this one have NEON, and it touches only its registers.
    unsafe {
        asm!(
            "sadalp {0:v}.4s, {1:v}.8h", inout(vreg) *sums, in(vreg) products,
            options(nomem, nostack, preserves_flags),
        )
    };
}

/// The GEMM with dot products. One load has a row's values for all steps of a turn.
///
/// # Safety
/// The CPU must have `sdot`. The rest is as for [`GemmI8::gemm_i8`], with steps of four bytes.
#[inline(always)]
unsafe fn gemm_sdot<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
    accumulators: &mut Accumulators<Ints, MR, V>,
    inputs: TileInputs<MR>,
) {
    let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
        // SAFETY: the caller vouches for `sdot`, and for four bytes of each row and of each channel in each step.
        unsafe {
            let values = each!(|row| read(values[row], 4 * UNROLL));
            sdot_step::<0, MR, V, NR>(accumulators, &values, weights);
            if const { UNROLL == 4 } {
                sdot_step::<1, MR, V, NR>(accumulators, &values, weights);
                sdot_step::<2, MR, V, NR>(accumulators, &values, weights);
                sdot_step::<3, MR, V, NR>(accumulators, &values, weights);
            }
        }
    });
    inputs.for_each(4 * NR * UNROLL, turn);
}

/// One step of [`gemm_sdot`]. The instruction takes its number as a constant.
///
/// # Safety
/// The CPU must have `sdot`, and `weights` must be readable for `STEP + 1` steps.
#[inline(always)]
unsafe fn sdot_step<const STEP: usize, const MR: usize, const V: usize, const NR: usize>(
    accumulators: &mut Accumulators<Ints, MR, V>,
    values: &[int8x16_t; MR],
    weights: *const u8,
) {
    unroll4!(NR / 4, |quarter| {
        // SAFETY: the conditions are the caller's.
        unsafe {
            let weights = read(weights.add(4 * NR * STEP + 16 * quarter), 16);
            unroll8!(MR, |row| {
                let accumulator = &mut accumulators[row][0][quarter];
                *accumulator = sdot_by_lane::<STEP>(*accumulator, weights, values[row]);
            });
        }
    });
}

/// Adds to each lane the products of its four bytes in `a` and in `b`.
#[inline]
#[target_feature(enable = "dotprod")]
pub(super) fn sdot(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function's feature is the instruction's, which touches only its registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// Adds to each lane the products of its four bytes in `a` with the four in lane `LANE` of `b`.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot_by_lane<const LANE: usize>(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function's feature is the instruction's, which touches only its registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]", inout(vreg) sums, in(vreg) a, in(vreg) b, const LANE,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// The GEMM with matrix products. While it runs, each register holds two channels of two rows.
///
/// # Safety
/// The CPU must have `smmla`. The rest is as for [`GemmI8::gemm_i8`], with steps of eight bytes.
#[inline(always)]
unsafe fn gemm_smmla<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
    accumulators: &mut Accumulators<Ints, MR, V>,
    inputs: TileInputs<MR>,
) {
    cross_rows::<MR, V, NR>(accumulators);
    let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
        // SAFETY: the caller vouches for `smmla`, and for eight bytes of each row and of each channel in each step.
        unsafe {
            let mut row_pairs = [[vdupq_n_s8(0); 2]; 4];
            unroll4!(MR / 2, |pair| {
                row_pairs[pair] = cross(read(values[2 * pair], 8 * UNROLL), read(values[2 * pair + 1], 8 * UNROLL));
            });
            unroll4!(UNROLL, |step| {
                unroll8!(NR / 2, |channel_pair| {
                    let weights = read(weights.add(8 * NR * step + 16 * channel_pair), 16);
                    unroll4!(MR / 2, |pair| {
                        let accumulator = &mut accumulators[2 * pair + channel_pair % 2][0][channel_pair / 2];
                        *accumulator = smmla(*accumulator, row_pairs[pair][step], weights);
                    });
                });
            });
        }
    });
    inputs.for_each(8 * NR * UNROLL, turn);
    cross_rows::<MR, V, NR>(accumulators);
}

/// Turns registers of four channels of one row into registers of two channels of two rows, or back.
#[inline(always)]
fn cross_rows<const MR: usize, const V: usize, const NR: usize>(accumulators: &mut Accumulators<Ints, MR, V>) {
    unroll4!(MR / 2, |pair| {
        let [first, second] = &mut accumulators.as_chunks_mut().0[pair];
        unroll4!(NR / 4, |quarter| {
            [first[0][quarter], second[0][quarter]] = cross(first[0][quarter], second[0][quarter]);
        });
    });
}

/// Swaps the second half of `a` with the first of `b`.
#[inline(always)]
fn cross<T: Pod>(a: T, b: T) -> [T; 2] {
    // SAFETY: the functions that call this one have NEON.
    unsafe { [cast(vzip1q_u64(cast(a), cast(b))), cast(vzip2q_u64(cast(a), cast(b)))] }
}

/// Adds the 2 x 2 products of two rows of eight bytes in `a` with two in `b`.
#[inline]
#[target_feature(enable = "i8mm")]
fn smmla(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function's feature is the instruction's, which touches only its registers.
    unsafe {
        asm!(
            "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}
