//! The vector operations on x86-64.

mod avx2;
mod avx512;
mod sse;

use core::arch::x86_64::*;

pub(crate) use avx2::Ymm;
pub(crate) use avx512::Avx512;
pub(crate) use sse::Sse;

use crate::fast::simd::{FETCHED, Factors, Sums};

/// Multiplication takes only the even lanes, so 64-bit constants come in an even and an odd half.
#[derive(Clone, Copy)]
pub(crate) struct Rescale<Register> {
    mantissas: [Register; 2],
    /// What is added to the 64-bit products. In the quicker modes, both roundings are added here.
    nudges: [Register; 2],
    left_shifts: Register,
    right_shifts: Register,
    /// What is added before the right shift.
    halves: Register,
}

/// Makes the calling function align its stack. Otherwise each register that it spills may straddle two cache lines.
#[inline(always)]
fn align_stack<Register>() {
    core::hint::black_box(&mut core::mem::MaybeUninit::<Register>::uninit());
}

/// The shuffle that copies each odd lane over the even one before it.
const ODD: i32 = 0b11_11_01_01;

/// The loop of a matrix tile whose steps take four bytes of each pixel and of each channel. A vector is `N` registers.
///
/// # Safety
/// As for [`Simd::short_products`](crate::fast::simd::Simd::short_products).
#[inline(always)]
unsafe fn products<R: Copy, const N: usize, const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
    sums: &mut Sums<[R; N], P, V>,
    factors: Factors<P>,
    splat: impl Fn(i32) -> R,
    multiply_add: impl Fn(R, R, R) -> R,
) {
    let mut ahead = factors.ahead;
    factors.for_each(
        4 * WIDTH * STEPS,
        #[inline(always)]
        |values, weights| {
            if const { WIDTH * STEPS >= 192 } {
                unrolled!(line < FETCHED / 64 => {
                // SAFETY: every x86-64 CPU has SSE, and a prefetch takes any address.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(64 * line).cast()) }
            }; 0 1);
                ahead = ahead.wrapping_add(FETCHED);
            }
            unrolled!(step < STEPS => { unrolled!(pixel < P => {
            // SAFETY: the caller vouches for four bytes of each pixel and of each channel in each step.
            unsafe {
                let values = values[pixel].cast::<i32>().add(step);
                let weights = weights.add(4 * WIDTH * step).cast::<R>();
                let values = splat(values.read_unaligned());
                unrolled!(register < 4 * WIDTH / size_of::<R>() => {
                    let sum = &mut sums[pixel][register / N][register % N];
                    *sum = multiply_add(*sum, values, weights.add(register).read_unaligned())
                }; 0 1 2 3);
            }
        }); }; 0 1 2 3);
        },
    );
}

/// Defines a method of `Simd` that is [`products`] with `$multiply_add`, on vectors of `$count` registers.
/// `$narrow` takes over for bursts of tiles that are one vector wide.
macro_rules! products_method {
    ($name:ident, $multiply_add:ident, $register:ty, $count:literal $(, $narrow:ident)?) => {
        #[inline(always)]
        unsafe fn $name<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
            self,
            sums: &mut Sums<Self::Ints, P, V>,
            factors: Factors<P>,
        ) {
            let splat = inlined!(|word: i32| cast::<_, [$register; $count]>(self.splat(word))[0]);
            let multiply_add = inlined!(|sums: $register, a: $register, b: $register| self.$multiply_add(sums, a, b));
            $(if const { WIDTH == LANES && STEPS > 1 } {
                // SAFETY: the condition is the caller's.
                return unsafe { self.$narrow::<P, V, STEPS>(sums, factors, multiply_add) };
            })?
            // SAFETY: the condition is the caller's.
            unsafe {
                super::products::<_, $count, P, V, WIDTH, STEPS>(
                    bytemuck::cast_mut(sums),
                    factors,
                    splat,
                    multiply_add
                )
            }
        }
    };
}
use products_method;
