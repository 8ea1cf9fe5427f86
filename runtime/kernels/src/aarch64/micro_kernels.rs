//! NEON's micro-kernels, but for the [GEMM of bytes](super::gemm_i8). Dot products add nothing to 16 bits or to floats.

use core::arch::aarch64::*;
use core::arch::asm;

use bytemuck::cast;

use super::gemm_i8::sdot;
use super::in_order;
use super::neon::{Floats, Ints, Neon, NeonDot, PlainNeon, multiply_add};
use crate::fast::micro_kernel::{
    Accumulators, DEPTHWISE_MR, DepthwiseF32, DepthwiseI8, DepthwiseI16, GemmF32, GemmI16, HALF, NibbleDot, SlidingI16,
    TileInputs,
};
use crate::fast::pipeline::Pipeline;
use crate::fast::requantize::{Decoding, Encoding};
use crate::fast::shuffle::zip;
use crate::fast::simd::{LANES, Simd};

impl<const DOT: usize> Neon<DOT> {
    /// Adds the products of each row's value number `K` with `NR` weights. The instruction takes `K` as a constant.
    ///
    /// # Safety
    /// `weights` must be readable for `K + 1` rows of `NR`.
    #[inline(always)]
    unsafe fn multiply_lane<const K: i32, const MR: usize, const V: usize, const NR: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        values: &[int16x8_t; MR],
        weights: *const u8,
    ) {
        unroll4!(NR / 8, |register| {
            // SAFETY: the condition is the caller's.
            let weights = unsafe { weights.cast::<int16x8_t>().add(NR / 8 * K as usize + register).read_unaligned() };
            unroll8!(MR, |row| {
                let [low, high] = &mut accumulators[row][0].as_chunks_mut().0[register];
                // SAFETY: `self` proves NEON.
                unsafe {
                    *low = vmlal_laneq_s16::<K>(*low, vget_low_s16(weights), values[row]);
                    *high = vmlal_high_laneq_s16::<K>(*high, weights, values[row]);
                }
            });
        });
    }
}

impl<const DOT: usize> GemmI16 for Neon<DOT> {
    #[inline(always)]
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
            // SAFETY: `self` proves NEON, and the caller vouches for four values of each row in each step, and for a
            // row of weights for each value.
            unsafe {
                let values = each!(|row| match UNROLL {
                    1 => vcombine_s16(values[row].cast::<int16x4_t>().read_unaligned(), vdup_n_s16(0)),
                    _ => values[row].cast::<int16x8_t>().read_unaligned(),
                });
                self.multiply_lane::<0, MR, V, NR>(accumulators, &values, weights);
                self.multiply_lane::<1, MR, V, NR>(accumulators, &values, weights);
                self.multiply_lane::<2, MR, V, NR>(accumulators, &values, weights);
                self.multiply_lane::<3, MR, V, NR>(accumulators, &values, weights);
                if const { UNROLL > 1 } {
                    self.multiply_lane::<4, MR, V, NR>(accumulators, &values, weights);
                    self.multiply_lane::<5, MR, V, NR>(accumulators, &values, weights);
                    self.multiply_lane::<6, MR, V, NR>(accumulators, &values, weights);
                    self.multiply_lane::<7, MR, V, NR>(accumulators, &values, weights);
                }
            }
        });
        inputs.for_each(8 * NR * UNROLL, turn);
    }
}

impl DepthwiseI8 for NeonDot {
    #[inline(always)]
    fn interleave<const V: usize>(self, taps: [[[u8; LANES]; V]; 4], flip: u8) -> [Ints; V] {
        let [ab, cd] = each!(|pair| {
            let zipped = zip::<1>(taps[2 * pair][0], taps[2 * pair + 1][0]);
            // SAFETY: `self` proves NEON.
            each!(2, |half| cast(unsafe { veorq_u8(cast(zipped[half]), vdupq_n_u8(flip)) }))
        });
        [cast([zip::<2>(ab[0], cd[0]), zip::<2>(ab[1], cd[1])]); V]
    }

    #[inline(always)]
    fn dot_bytes(self, accumulators: Ints, values: Ints, weights: Ints) -> Ints {
        // SAFETY: `self` proves the instruction.
        each!(|quarter| unsafe { sdot(accumulators[quarter], cast(values[quarter]), cast(weights[quarter])) })
    }

    /// A register has only 128 bits, so interleaving has kept the lanes in order.
    #[inline(always)]
    fn store_strip<const V: usize>(self, values: [Ints; V], encoding: Encoding, output: &mut [u8]) {
        self.store(values, encoding, output);
    }
}

impl DepthwiseI16 for PlainNeon {
    #[inline(always)]
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<Ints, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        // Taps need no pairs here, so the one that fills the last pair is left out. It has the first tap's offset.
        let offsets = match inputs.offsets {
            [rest @ .., last] if rest.first() == Some(last) => rest,
            all => all,
        };
        let turn = inlined!(|values: [*const u8; DEPTHWISE_MR], weights: *const u8| {
            // SAFETY: `self` proves NEON, and the caller vouches for a vector of values and of weights for each tap.
            unsafe {
                let weights = weights.cast::<[i16; LANES]>().read_unaligned();
                unroll4!(DEPTHWISE_MR, |row| {
                    let values = values[row].cast::<[i16; LANES]>().read_unaligned();
                    accumulators[row][0] = multiply_add(accumulators[row][0], values, weights);
                });
            }
        });
        TileInputs { offsets, ..inputs }.for_each(2 * LANES, turn);
    }
}

impl SlidingI16 for PlainNeon {
    type Shorts = int16x8_t;

    register_methods! {
        fn shorts(values: [i16; HALF]) -> int16x8_t = cast(values);
    }

    #[inline(always)]
    fn widen_half(self, bytes: [u8; HALF], decoding: Decoding) -> int16x8_t {
        // SAFETY: `self` proves NEON.
        cast(unsafe { vsubl_u8(veor_u8(cast(bytes), vdup_n_u8(decoding.flip)), vdup_n_u8(decoding.offset)) })
    }

    #[inline(always)]
    fn multiply_add_half(self, [mut low, mut high, unused @ ..]: Ints, a: int16x8_t, b: int16x8_t) -> Ints {
        // With intrinsics, the compiler keeps the upper half of each operand in a register of its own, and runs out.
        // SAFETY: `self` proves NEON, and it touches only its registers.
        unsafe {
            asm!(
                "smlal {0:v}.4s, {2:v}.4h, {3:v}.4h",
                "smlal2 {1:v}.4s, {2:v}.8h, {3:v}.8h",
                inout(vreg) low, inout(vreg) high, in(vreg) a, in(vreg) b,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        [low, high, unused[0], unused[1]]
    }
}

impl PlainNeon {
    /// Adds the products of each row's float number `K` with `NR` weights. The instruction takes `K` as a constant.
    ///
    /// # Safety
    /// `weights` must be readable for `K + 1` rows of `NR`.
    #[inline(always)]
    unsafe fn multiply_float_lane<const K: i32, const MR: usize, const V: usize, const NR: usize>(
        self,
        accumulators: &mut Accumulators<Floats, MR, V>,
        values: &[float32x4_t; MR],
        weights: *const u8,
    ) {
        unroll4!(NR / 4, |quarter| {
            // SAFETY: the condition is the caller's.
            let weights = unsafe { weights.cast::<float32x4_t>().add(NR / 4 * K as usize + quarter).read_unaligned() };
            unroll8!(MR, |row| {
                let accumulator = &mut accumulators[row][0][quarter];
                // SAFETY: `self` proves NEON.
                *accumulator = unsafe { vfmaq_laneq_f32::<K>(*accumulator, weights, values[row]) };
            });
        });
    }
}

/// One load has a row's values for all steps of a turn, and `fmla` takes each by its lane.
impl GemmF32 for PlainNeon {
    #[inline(always)]
    unsafe fn gemm_f32<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Floats, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        if const { in_order::suits(MR, NR, UNROLL) } {
            // SAFETY: `self` proves NEON, and the rest is the caller's condition.
            unsafe {
                match inputs.pipeline {
                    Pipeline::CortexA53 => return in_order::gemm::<_, true, MR, V, NR, UNROLL>(accumulators, inputs),
                    Pipeline::CortexA55 => return in_order::gemm::<_, false, MR, V, NR, UNROLL>(accumulators, inputs),
                    Pipeline::Other => {}
                }
            }
        }
        let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
            // SAFETY: `self` proves NEON, and the caller vouches for a value of each row and a row of weights in each
            // step.
            unsafe {
                let values = each!(|row| match UNROLL {
                    1 => vdupq_n_f32(values[row].cast::<f32>().read_unaligned()),
                    _ => values[row].cast::<float32x4_t>().read_unaligned(),
                });
                self.multiply_float_lane::<0, MR, V, NR>(accumulators, &values, weights);
                if const { UNROLL == 4 } {
                    self.multiply_float_lane::<1, MR, V, NR>(accumulators, &values, weights);
                    self.multiply_float_lane::<2, MR, V, NR>(accumulators, &values, weights);
                    self.multiply_float_lane::<3, MR, V, NR>(accumulators, &values, weights);
                }
            }
        });
        inputs.for_each(4 * NR * UNROLL, turn);
    }
}

impl DepthwiseF32 for PlainNeon {}

impl<const DOT: usize> NibbleDot for Neon<DOT> {
    #[inline(always)]
    fn dot_nibbles(self, sums: Ints, weights: Ints, values: i32) -> Ints {
        // SAFETY: `self` proves NEON, and `sdot` where it is used.
        each!(|quarter| unsafe {
            let weights: int8x16_t = cast(weights[quarter]);
            let values: int8x16_t = cast(vdupq_n_s32(values));
            if DOT > 0 {
                return sdot(sums[quarter], weights, values);
            }
            let low = vmull_s8(vget_low_s8(weights), vget_low_s8(values));
            vpadalq_s16(sums[quarter], vpaddq_s16(low, vmull_high_s8(weights, values)))
        })
    }
}
