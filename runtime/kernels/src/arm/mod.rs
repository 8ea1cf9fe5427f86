//! NEON on 32-bit Arm. Stable Rust has neither intrinsics nor register operands for it, so these are whole loops in
//! assembly, over memory. They use only registers that a C function may overwrite.

use crate::fast::micro_kernel::{Accumulators, DEPTHWISE_MR, DepthwiseI16, GemmI16, TileInputs};
use crate::fast::portable::Portable;
use crate::fast::requantize::{Decoding, Encoding, Multipliers};
use crate::fast::simd::{LANES, WIDE};

/// Proof of NEON. Its vectors are the portable arrays, on which this module's functions work.
pub(crate) type Neon32 = Portable<true>;

macro_rules! neon {
    ([$($line:expr),* $(,)?], $($operand:tt)*) => {
        core::arch::asm!(".fpu neon", $($line,)* clobber_abi("C"), options(nostack), $($operand)*)
    };
}

/// The loop of a GEMM on a tile of 4 x 8, around the lines of one `$turn`. That finds the offset in lr, the windows in r4,
/// r5, r8 and r10, and the weights at r3, which it moves on. It may overwrite r12. The accumulators are in q8 to q15, two
/// registers for each row, and come from and go to the first half of each of the four vectors.
macro_rules! gemm_loop {
    ($accumulators:ident, $inputs:ident, [$($turn:expr),* $(,)?]) => {
        neon!(
            [
                "mov r12, r0",
                "vldmia r12, {{d16-d19}}", "add r12, #64",
                "vldmia r12, {{d20-d23}}", "add r12, #64",
                "vldmia r12, {{d24-d27}}", "add r12, #64",
                "vldmia r12, {{d28-d31}}",
                "2:",
                "ldr lr, [r1], #4",
                $($turn,)*
                "subs r2, #1", "bne 2b",
                "vstmia r0, {{d16-d19}}", "add r0, #64",
                "vstmia r0, {{d20-d23}}", "add r0, #64",
                "vstmia r0, {{d24-d27}}", "add r0, #64",
                "vstmia r0, {{d28-d31}}",
            ],
            in("r0") $accumulators.as_mut_ptr(), in("r1") $inputs.offsets.as_ptr(), in("r2") $inputs.offsets.len(),
            in("r3") $inputs.weights, in("r4") $inputs.windows[0], in("r5") $inputs.windows[1],
            in("r8") $inputs.windows[2], in("r10") $inputs.windows[3]
        )
    };
}

// They come after the macros that they use.
mod floats;
pub(crate) mod lanes;

/// Adds value number `$lane` of each of four rows, in d0 to d3, times eight weights in `$low` and `$high`.
#[rustfmt::skip]
macro_rules! products {
    ($low:literal, $high:literal, $lane:literal) => {
        concat!(
            "vmlal.s16 q8, ", $low, ", d0[", $lane, "]\n", "vmlal.s16 q9, ", $high, ", d0[", $lane, "]\n",
            "vmlal.s16 q10, ", $low, ", d1[", $lane, "]\n", "vmlal.s16 q11, ", $high, ", d1[", $lane, "]\n",
            "vmlal.s16 q12, ", $low, ", d2[", $lane, "]\n", "vmlal.s16 q13, ", $high, ", d2[", $lane, "]\n",
            "vmlal.s16 q14, ", $low, ", d3[", $lane, "]\n", "vmlal.s16 q15, ", $high, ", d3[", $lane, "]",
        )
    };
}

impl GemmI16 for Neon32 {
    #[inline(always)]
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<[i32; LANES], MR, V>,
        inputs: TileInputs<MR>,
    ) {
        assert!(MR == 4 && V == 1 && NR == 8 && UNROLL == 1 && !inputs.offsets.is_empty());
        // SAFETY: `self` proves NEON. At each offset it reads four values of each row and 32 weights, which the caller
        // vouches for.
        #[rustfmt::skip]
        unsafe {
            gemm_loop!(accumulators, inputs, [
                "add r12, r4, lr", "vld1.16 {{d0}}, [r12]",
                "add r12, r5, lr", "vld1.16 {{d1}}, [r12]",
                "add r12, r8, lr", "vld1.16 {{d2}}, [r12]",
                "add r12, r10, lr", "vld1.16 {{d3}}, [r12]",
                "vld1.16 {{d4-d7}}, [r3]!", products!("d4", "d5", 0), products!("d6", "d7", 1),
                "vld1.16 {{d4-d7}}, [r3]!", products!("d4", "d5", 2), products!("d6", "d7", 3),
            ]);
        };
    }
}

impl DepthwiseI16 for Neon32 {
    /// Takes two rows at a time, whose accumulators fill q8 to q15.
    #[inline(always)]
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<[i32; LANES], DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        let TileInputs { windows, offsets, weights, .. } = inputs;
        assert!(V == 1 && !offsets.is_empty());
        for (rows, &[first, second]) in accumulators.as_chunks_mut::<2>().0.iter_mut().zip(windows.as_chunks().0) {
            // SAFETY: `self` proves NEON. At each offset it reads 16 values of both rows and 16 weights, which the
            // caller vouches for. It writes the two vectors of accumulators.
            unsafe {
                neon!(
                    [
                        "vldmia r0, {{d16-d31}}",
                        "2:",
                        "ldr lr, [r1], #4", "vld1.16 {{d4-d7}}, [r3]!",
                        "add r12, r4, lr", "vld1.16 {{d0-d3}}, [r12]",
                        "vmlal.s16 q8, d0, d4", "vmlal.s16 q9, d1, d5",
                        "vmlal.s16 q10, d2, d6", "vmlal.s16 q11, d3, d7",
                        "add r12, r5, lr", "vld1.16 {{d0-d3}}, [r12]",
                        "vmlal.s16 q12, d0, d4", "vmlal.s16 q13, d1, d5",
                        "vmlal.s16 q14, d2, d6", "vmlal.s16 q15, d3, d7",
                        "subs r2, #1", "bne 2b",
                        "vstmia r0, {{d16-d31}}",
                    ],
                    in("r0") rows.as_mut_ptr(), in("r1") offsets.as_ptr(), in("r2") offsets.len(), in("r3") weights,
                    in("r4") first, in("r5") second,
                );
            }
        }
    }
}

/// Rescales `$value`. The shift sends ties up, so a negative value that will be shifted first loses one.
#[rustfmt::skip]
macro_rules! rescale {
    ($value:literal) => {
        concat!(
            "vld1.32 {{q0}}, [r1]!\n vld1.32 {{q1}}, [r2]!\n vld1.32 {{q2}}, [r3]!\n vneg.s32 q2, q2\n",
            "vqshl.s32 ", $value, ", ", $value, ", q1\n", "vqrdmulh.s32 ", $value, ", ", $value, ", q0\n",
            "vand q3, ", $value, ", q2\n", "vsra.s32 ", $value, ", q3, #31\n",
            "vrshl.s32 ", $value, ", ", $value, ", q2",
        )
    };
}

/// [`Simd::rescale`](crate::fast::simd::Simd::rescale).
///
/// # Safety
/// The CPU must have NEON.
#[inline(always)]
pub(crate) unsafe fn rescale(mut values: [i32; LANES], by: &Multipliers) -> [i32; LANES] {
    // SAFETY: it reads the four arrays, and writes the first.
    unsafe {
        neon!(
            [
                "vldmia r0, {{d16-d23}}",
                rescale!("q8"), rescale!("q9"), rescale!("q10"), rescale!("q11"),
                "vstmia r0, {{d16-d23}}",
            ],
            in("r0") values.as_mut_ptr(), in("r1") by.mantissas.as_ptr(), in("r2") by.left_shifts.as_ptr(),
            in("r3") by.right_shifts.as_ptr(),
        );
    }
    values
}

/// [`Simd::encode`](crate::fast::simd::Simd::encode).
///
/// # Safety
/// The CPU must have NEON.
#[inline(always)]
pub(crate) unsafe fn encode(values: &[i32; LANES], encoding: Encoding) -> [u8; LANES] {
    let mut bytes = [0; LANES];
    // SAFETY: it reads `values`, and writes `bytes`.
    unsafe {
        neon!(
            [
                "vldmia r0, {{d16-d23}}", "vdup.16 q2, r2", "vdup.16 q3, r3",
                "vqmovn.s32 d0, q8", "vqmovn.s32 d1, q9", "vqmovn.s32 d2, q10", "vqmovn.s32 d3, q11",
                "vmax.s16 q0, q0, q2", "vmax.s16 q1, q1, q2", "vmin.s16 q0, q0, q3", "vmin.s16 q1, q1, q3",
                "vmovn.i16 d0, q0", "vmovn.i16 d1, q1", "vdup.8 q2, r12", "vadd.i8 q0, q0, q2", "vst1.8 {{q0}}, [r1]",
            ],
            in("r0") values.as_ptr(), in("r1") bytes.as_mut_ptr(), in("r2") i32::from(encoding.min),
            in("r3") i32::from(encoding.max),
            in("r12") u32::from(encoding.zero_point)
        );
    }
    bytes
}

/// [`Simd::widen`](crate::fast::simd::Simd::widen).
///
/// # Safety
/// The CPU must have NEON.
#[inline(always)]
pub(crate) unsafe fn widen(bytes: &[u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
    let mut values = [0; WIDE];
    // SAFETY: it reads `bytes`, and writes `values`.
    unsafe {
        neon!(
            [
                "vld1.8 {{d0-d3}}, [r0]", "vdup.8 q2, r2", "vdup.8 d6, r3", "veor q0, q0, q2", "veor q1, q1, q2",
                "vsubl.u8 q8, d0, d6", "vsubl.u8 q9, d1, d6", "vsubl.u8 q10, d2, d6", "vsubl.u8 q11, d3, d6",
                "vst1.16 {{d16-d19}}, [r1]!", "vst1.16 {{d20-d23}}, [r1]",
            ],
            in("r0") bytes.as_ptr(), in("r1") values.as_mut_ptr(), in("r2") u32::from(decoding.flip),
            in("r3") u32::from(decoding.offset),
        );
    }
    values
}
