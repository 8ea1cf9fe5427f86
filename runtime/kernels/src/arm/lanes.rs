//! [`Simd`](crate::fast::simd::Simd)'s arithmetic on vectors in memory. Each function loads its operands, takes four
//! instructions and stores the result, which is still a quarter of what 16 scalar operations take.
//!
//! This NEON treats subnormal floats as zero.
//!
//! # Safety
//! Every function needs NEON, and nothing else.

use crate::fast::requantize::Decoding;
use crate::fast::simd::{LANES, WIDE};

/// Applies `$instruction` to q8 to q11, with q12 to q15 as its other operands.
#[rustfmt::skip]
macro_rules! with_second {
    ($instruction:literal) => {
        concat!(
            $instruction, " q8, q8, q12\n", $instruction, " q9, q9, q13\n",
            $instruction, " q10, q10, q14\n", $instruction, " q11, q11, q15",
        )
    };
}

/// Defines functions of two vectors that are one instruction on each register.
macro_rules! binary {
    ($($name:ident: $lane:ty = $instruction:literal;)*) => {$(
        #[inline(always)]
        pub(crate) unsafe fn $name(a: &[$lane; LANES], b: &[$lane; LANES]) -> [$lane; LANES] {
            // SAFETY: it reads both operands, and writes all of the result.
            unsafe {
                written(|result| neon!(
                    ["vldmia r1, {{d16-d23}}", "vldmia r2, {{d24-d31}}", with_second!($instruction), "vstmia r0, {{d16-d23}}"],
                    in("r0") result, in("r1") a.as_ptr(), in("r2") b.as_ptr(),
                ))
            }
        }
    )*};
}

/// Defines functions that convert each lane.
macro_rules! conversions {
    ($($name:ident: $from:ty => $to:ty = $instruction:literal;)*) => {$(
        #[inline(always)]
        pub(crate) unsafe fn $name(values: &[$from; LANES]) -> [$to; LANES] {
            // SAFETY: it reads the values, and writes all of the result.
            unsafe {
                written(|result| neon!(
                    [
                        "vldmia r1, {{d16-d23}}",
                        concat!($instruction, " q8, q8"), concat!($instruction, " q9, q9"),
                        concat!($instruction, " q10, q10"), concat!($instruction, " q11, q11"),
                        "vstmia r0, {{d16-d23}}",
                    ],
                    in("r0") result, in("r1") values.as_ptr(),
                ))
            }
        }
    )*};
}

/// The vector that `write` makes, which must set all its lanes.
#[inline(always)]
unsafe fn written<T>(write: impl FnOnce(*mut [T; LANES])) -> [T; LANES] {
    let mut result = core::mem::MaybeUninit::uninit();
    write(result.as_mut_ptr());
    // SAFETY: the condition is the caller's.
    unsafe { result.assume_init() }
}

binary! {
    add: i32 = "vadd.i32";
    sub: i32 = "vsub.i32";
    mul: i32 = "vmul.i32";
    min: i32 = "vmin.s32";
    max: i32 = "vmax.s32";
    and: i32 = "vand";
    shift_left: i32 = "vshl.s32";
    add_shorts: i32 = "vadd.i16";
    sub_shorts: i32 = "vsub.i16";
    add_floats: f32 = "vadd.f32";
    sub_floats: f32 = "vsub.f32";
    mul_floats: f32 = "vmul.f32";
}

conversions! {
    to_floats: i32 => f32 = "vcvt.f32.s32";
    truncate: f32 => i32 = "vcvt.s32.f32";
}

/// Defines functions of three vectors that are two instructions on each register.
macro_rules! ternary {
    ($($name:ident = $first:literal, $second:literal;)*) => {$(
        #[inline(always)]
        pub(crate) unsafe fn $name(a: &[f32; LANES], b: &[f32; LANES], c: &[f32; LANES]) -> [f32; LANES] {
            // SAFETY: it reads the three operands, and writes all of the result.
            unsafe {
                written(|result| neon!(
                    [
                        "vldmia r1, {{d16-d23}}", "vldmia r2, {{d24-d31}}", with_second!($first),
                        "vldmia r3, {{d24-d31}}", with_second!($second), "vstmia r0, {{d16-d23}}",
                    ],
                    in("r0") result, in("r1") a.as_ptr(), in("r2") b.as_ptr(), in("r3") c.as_ptr(),
                ))
            }
        }
    )*};
}

ternary! {
    mul_add_floats = "vmul.f32", "vadd.f32";
    clamp_floats = "vmax.f32", "vmin.f32";
}

#[inline(always)]
pub(crate) unsafe fn decode(bytes: &[u8; LANES], decoding: Decoding) -> [i32; LANES] {
    // SAFETY: it reads `bytes`, and writes all of the result.
    unsafe {
        written(|result| {
            neon!(
                [
                    "vld1.8 {{q0}}, [r1]", "vdup.8 q2, r2", "vdup.8 d6, r3", "veor q0, q0, q2",
                    "vsubl.u8 q1, d1, d6", "vsubl.u8 q0, d0, d6",
                    "vmovl.s16 q8, d0", "vmovl.s16 q9, d1", "vmovl.s16 q10, d2", "vmovl.s16 q11, d3",
                    "vstmia r0, {{d16-d23}}",
                ],
                in("r0") result, in("r1") bytes.as_ptr(), in("r2") u32::from(decoding.flip), in("r3") u32::from(decoding.offset),
            )
        })
    }
}

#[inline(always)]
pub(crate) unsafe fn dot_step(sums: &[i32; LANES], a: &[i16; WIDE], b: &[i16; WIDE]) -> [i32; LANES] {
    #[rustfmt::skip]
    macro_rules! half {
        () => {
            concat!(
                "vld1.16 {{d0-d3}}, [r2]!\n", "vld1.16 {{d4-d7}}, [r3]!\n",
                "vmlal.s16 q8, d0, d4\n", "vmlal.s16 q9, d1, d5\n", "vmlal.s16 q10, d2, d6\n", "vmlal.s16 q11, d3, d7",
            )
        };
    }
    // SAFETY: it reads the three operands, and writes all of the result.
    unsafe {
        written(|result| {
            neon!(
                ["vldmia r1, {{d16-d23}}", half!(), half!(), "vstmia r0, {{d16-d23}}"],
                in("r0") result, in("r1") sums.as_ptr(), in("r2") a.as_ptr(), in("r3") b.as_ptr(),
            )
        })
    }
}
