//! Matrix tiles on signed bytes. The intrinsics for dot products are not stable, so each is one line of assembly.

use core::arch::aarch64::*;
use core::arch::asm;

use bytemuck::cast;

use crate::fast::simd::{Factors, Sums};

/// Adds to each lane the products of its four bytes in `a` and in `b`.
#[inline]
#[target_feature(enable = "dotprod")]
pub(super) fn by_vector(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: the function's feature is the instruction's, which touches only its registers.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// The same, with the four bytes of one lane of `b` for all.
#[inline]
#[target_feature(enable = "dotprod")]
fn by_lane<const LANE: usize>(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: as above.
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]", inout(vreg) sums, in(vreg) a, in(vreg) b, const LANE,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// Adds the 2 x 2 products of two rows of eight bytes in `a` with two in `b`.
#[inline]
#[target_feature(enable = "i8mm")]
fn by_matrix(mut sums: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    // SAFETY: as above.
    unsafe {
        asm!(
            "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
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

/// Without dot products: two products share 16 bits, which holds as long as no weight is -128.
///
/// # Safety
/// As for [`Simd::short_products`](crate::fast::simd::Simd::short_products).
#[inline(always)]
pub(super) unsafe fn pair_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
    sums: &mut Sums<[int32x4_t; 4], P, V>,
    factors: Factors<P>,
) {
    // Left to itself, the compiler starts more products than it has registers for. Assembly that is not pure keeps this
    // order, in which each load has the previous pixel's additions to hide behind.
    // SAFETY: the caller vouches for four bytes of each pixel and of each channel in each step.
    factors.for_each(
        4 * WIDTH * STEPS,
        #[inline(always)]
        |mut values, weights| unsafe {
            let mut pairs = spread_pairs(&mut values[0]);
            unrolled!(step < STEPS => {
            let mut registers = [[vdupq_n_s8(0); 2]; 2];
            unrolled!(eight < WIDTH / 8 => {
                registers[eight] = each!(|pair| read(weights.add(2 * WIDTH * (2 * step + pair) + 16 * eight), 16))
            }; 0 1);
            unrolled!(pixel < P => {
                let mut products = [[vdupq_n_s16(0); 2]; 2];
                unrolled!(eight < WIDTH / 8 => products[eight] = multiply_pairs(registers[eight], pairs); 0 1);
                if pixel + 1 < P || step + 1 < STEPS {
                    pairs = spread_pairs(&mut values[(pixel + 1) % P]);
                }
                unrolled!(quarter < WIDTH / 4 => {
                    let (sums, products) = (&mut sums[pixel][0][quarter], products[quarter / 2][quarter % 2]);
                    asm!(
                        "sadalp {0:v}.4s, {1:v}.8h", inout(vreg) *sums, in(vreg) products,
                        options(nomem, nostack, preserves_flags),
                    )
                }; 0 1 2 3)
            })
        }; 0 1 2 3);
        },
    );
}

/// Fills a register with each of the next two pairs of bytes, and moves past them.
///
/// # Safety
/// They must be readable.
#[inline(always)]
unsafe fn spread_pairs(from: &mut *const u8) -> [int8x16_t; 2] {
    let (first, second);
    // SAFETY: the condition is the caller's.
    unsafe {
        asm!(
            "ld2r {{v30.8h, v31.8h}}, [{0}], #4", inout(reg) *from, out("v30") first, out("v31") second,
            options(readonly, nostack, preserves_flags),
        )
    };
    [first, second]
}

/// The sum of the two products in each lane of bytes, for the low lanes and for the high ones.
#[inline(always)]
fn multiply_pairs(a: [int8x16_t; 2], b: [int8x16_t; 2]) -> [int16x8_t; 2] {
    let (low, high);
    // SAFETY: the functions that call this one have NEON, and it touches only its registers.
    unsafe {
        asm!(
            "smull {0:v}.8h, {2:v}.8b, {4:v}.8b", "smull2 {1:v}.8h, {2:v}.16b, {4:v}.16b",
            "smlal {0:v}.8h, {3:v}.8b, {5:v}.8b", "smlal2 {1:v}.8h, {3:v}.16b, {5:v}.16b",
            out(vreg) low, out(vreg) high, in(vreg) a[0], in(vreg) a[1], in(vreg) b[0], in(vreg) b[1],
            options(nomem, nostack, preserves_flags),
        )
    };
    [low, high]
}

/// # Safety
/// The CPU must have `sdot`. The rest is as for [`Simd::short_products`](crate::fast::simd::Simd::short_products).
#[inline(always)]
pub(super) unsafe fn quad_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
    sums: &mut Sums<[int32x4_t; 4], P, V>,
    factors: Factors<P>,
) {
    // SAFETY: the caller vouches for four bytes of each pixel and of each channel in each step.
    factors.for_each(
        4 * WIDTH * STEPS,
        #[inline(always)]
        |values, weights| unsafe {
            let values: [_; P] = each!(|pixel| read(values[pixel], 4 * STEPS));
            macro_rules! steps {
            ($($step:literal)*) => {$(
                unrolled!(quarter < if $step < STEPS { WIDTH / 4 } else { 0 } => {
                    let weights = read(weights.add(4 * WIDTH * $step).add(16 * quarter), 16);
                    unrolled!(pixel < P => {
                        sums[pixel][0][quarter] = by_lane::<$step>(sums[pixel][0][quarter], weights, values[pixel])
                    })
                }; 0 1 2 3);
            )*};
        }
            steps!(0 1 2 3);
        },
    );
}

/// Swaps the second half of `a` with the first of `b`.
#[inline(always)]
fn cross<T: bytemuck::Pod>(a: T, b: T) -> [T; 2] {
    // SAFETY: the functions that call this one have NEON.
    unsafe { [cast(vzip1q_u64(cast(a), cast(b))), cast(vzip2q_u64(cast(a), cast(b)))] }
}

/// # Safety
/// The CPU must have `smmla`. The rest is as for [`Simd::short_products`](crate::fast::simd::Simd::short_products).
#[inline(always)]
pub(super) unsafe fn matrix_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
    sums: &mut Sums<[int32x4_t; 4], P, V>,
    factors: Factors<P>,
) {
    // While the loop runs, each register holds two channels of two pixels.
    let regroup = |sums: &mut Sums<[int32x4_t; 4], P, V>| {
        unrolled!(pair < P / 2 => { unrolled!(quarter < WIDTH / 4 => {
            [sums[2 * pair][0][quarter], sums[2 * pair + 1][0][quarter]] =
                cross(sums[2 * pair][0][quarter], sums[2 * pair + 1][0][quarter])
        }; 0 1 2 3); }; 0 1 2 3);
    };
    regroup(sums);
    // SAFETY: the caller vouches for eight bytes of each pixel and of each channel in each step.
    factors.for_each(
        8 * WIDTH * STEPS,
        #[inline(always)]
        |values, weights| unsafe {
            let mut pairs = [[vdupq_n_s8(0); 2]; 4];
            unrolled!(pair < P / 2 => {
            pairs[pair] = cross(read(values[2 * pair], 8 * STEPS), read(values[2 * pair + 1], 8 * STEPS))
        }; 0 1 2 3);
            unrolled!(step < STEPS => { unrolled!(two < WIDTH / 2 => {
            let weights = read(weights.add(8 * WIDTH * step + 16 * two), 16);
            unrolled!(pair < P / 2 => {
                let sum = &mut sums[2 * pair + two % 2][0][two / 2];
                *sum = by_matrix(*sum, pairs[pair][step], weights)
            }; 0 1 2 3)
        }); }; 0 1);
        },
    );
    regroup(sums);
}
