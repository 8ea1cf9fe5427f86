//! Micro-kernels on floats. They multiply and then add, as a Cortex-A8 or A9 has no fused instruction.

use super::Neon32;
use crate::fast::micro_kernel::{Accumulators, DEPTHWISE_MR, DepthwiseF32, GemmF32, TileInputs};
use crate::fast::simd::LANES;

/// Loads eight weights, and adds their products with value number `$lane` of each of four rows, in d0 to d3.
#[rustfmt::skip]
macro_rules! step {
    ($lane:literal) => {
        concat!(
            "vld1.32 {{d4-d7}}, [r3]!\n",
            "vmla.f32 q8, q2, d0[", $lane, "]\n", "vmla.f32 q10, q2, d1[", $lane, "]\n",
            "vmla.f32 q12, q2, d2[", $lane, "]\n", "vmla.f32 q14, q2, d3[", $lane, "]\n",
            "vmla.f32 q9, q3, d0[", $lane, "]\n", "vmla.f32 q11, q3, d1[", $lane, "]\n",
            "vmla.f32 q13, q3, d2[", $lane, "]\n", "vmla.f32 q15, q3, d3[", $lane, "]",
        )
    };
}

/// Loads the values at the offset in lr into d0 to d3: two of each row, or with `"[0]"`, one.
#[rustfmt::skip]
macro_rules! values {
    ($part:literal) => {
        concat!(
            "add r12, r4, lr\n", "vld1.32 {{d0", $part, "}}, [r12]\n", "add r12, r5, lr\n", "vld1.32 {{d1", $part, "}}, [r12]\n",
            "add r12, r8, lr\n", "vld1.32 {{d2", $part, "}}, [r12]\n", "add r12, r10, lr\n", "vld1.32 {{d3", $part, "}}, [r12]",
        )
    };
}

impl GemmF32 for Neon32 {
    #[inline(always)]
    unsafe fn gemm_f32<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<[f32; LANES], MR, V>,
        inputs: TileInputs<MR>,
    ) {
        assert!(MR == 4 && V == 1 && NR == 8 && matches!(UNROLL, 1 | 4) && !inputs.offsets.is_empty());
        // SAFETY: `self` proves NEON. At each offset it reads `UNROLL` values of each row and eight weights for each,
        // which the caller vouches for.
        unsafe {
            if UNROLL == 1 {
                gemm_loop!(accumulators, inputs, [values!("[0]"), step!(0)]);
            } else {
                gemm_loop!(
                    accumulators,
                    inputs,
                    [values!(""), step!(0), step!(1), "add lr, #8", values!(""), step!(0), step!(1)]
                );
            }
        }
    }
}

/// Adds the products of eight channels of both rows, whose accumulators are given in that order.
#[rustfmt::skip]
macro_rules! eight_channels {
    ($a:literal, $b:literal, $c:literal, $d:literal) => {
        concat!(
            "vld1.32 {{d4-d7}}, [r3]!\n",
            "add r12, r4, lr\n", "vld1.32 {{d0-d3}}, [r12]\n", "vmla.f32 ", $a, ", q0, q2\n", "vmla.f32 ", $b, ", q1, q3\n",
            "add r12, r5, lr\n", "vld1.32 {{d0-d3}}, [r12]\n", "vmla.f32 ", $c, ", q0, q2\n", "vmla.f32 ", $d, ", q1, q3",
        )
    };
}

impl DepthwiseF32 for Neon32 {
    /// Takes two rows at a time, whose accumulators fill q8 to q15.
    #[inline(always)]
    unsafe fn depthwise_f32<const V: usize>(
        self,
        accumulators: &mut Accumulators<[f32; LANES], DEPTHWISE_MR, V>,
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
                        "ldr lr, [r1], #4", eight_channels!("q8", "q9", "q12", "q13"),
                        "add lr, #32", eight_channels!("q10", "q11", "q14", "q15"),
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
