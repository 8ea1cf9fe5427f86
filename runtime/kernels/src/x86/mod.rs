//! Lanes and micro-kernels on x86-64.

mod avx2;
mod avx512;
mod sse;

use core::arch::x86_64::*;

pub(crate) use avx2::{Avx2, AvxVnni};
pub(crate) use avx512::Avx512;
pub(crate) use sse::Sse;

use crate::fast::micro_kernel::{Accumulators, PREFETCH_BYTES, TileInputs};

/// One register's worth of multipliers. A multiplication to 64 bits takes only the even lanes, so its constants come
/// as a pair: for the even lanes, and for the odd ones.
#[derive(Clone, Copy)]
pub(crate) struct Rescale<Register> {
    mantissas: [Register; 2],
    /// What is added to the 64-bit products. In the [quick modes](crate::fast::requantize) it holds both roundings.
    nudges: [Register; 2],
    left_shifts: Register,
    /// The least and the largest value that the left shift has room for.
    limits: [Register; 2],
    right_shifts: Register,
    /// What the general mode adds before the right shift.
    halves: Register,
}

/// Makes the calling function align its stack. Otherwise each register that it spills may straddle two cache lines.
#[inline(always)]
fn align_stack<Register>() {
    core::hint::black_box(&mut core::mem::MaybeUninit::<Register>::uninit());
}

/// The shuffle that copies each odd lane over the even one before it.
const ODD: i32 = 0b11_11_01_01;

/// The bytes of weights in one turn from which a GEMM prefetches. Only the wide, unrolled tiles of AVX-512 reach it,
/// and their turns are long enough to hide two more instructions.
const PREFETCH_FROM: usize = 768;

/// The GEMM loop of every x86 instruction set. A step broadcasts four bytes of each row, and `multiply_add` adds their
/// dot product with four bytes of each channel. A vector is `N` registers.
///
/// # Safety
/// Each window plus each offset must be readable for `4 * UNROLL` bytes, and the weights for `NR` times as much for
/// each offset.
#[inline(always)]
unsafe fn gemm<R: Copy, const N: usize, const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
    accumulators: &mut Accumulators<[R; N], MR, V>,
    inputs: TileInputs<MR>,
    broadcast: impl Fn(i32) -> R,
    multiply_add: impl Fn(R, R, R) -> R,
) {
    let mut prefetch = inputs.prefetch;
    let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
        if const { 4 * NR * UNROLL >= PREFETCH_FROM } {
            unroll4!(PREFETCH_BYTES / 64, |line| {
                // SAFETY: every x86-64 CPU has SSE, and a prefetch takes any address.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(prefetch.wrapping_add(64 * line).cast()) }
            });
            prefetch = prefetch.wrapping_add(PREFETCH_BYTES);
        }
        unroll4!(UNROLL, |step| {
            unroll8!(MR, |row| {
                // SAFETY: the caller vouches for four bytes of each row in each step.
                let value = broadcast(unsafe { values[row].cast::<i32>().add(step).read_unaligned() });
                unroll4!(4 * NR / size_of::<R>(), |register| {
                    // SAFETY: the caller vouches for four bytes of each channel in each step.
                    let weights = unsafe { weights.add(4 * NR * step).cast::<R>().add(register).read_unaligned() };
                    let accumulator = &mut accumulators[row][register / N][register % N];
                    *accumulator = multiply_add(*accumulator, value, weights);
                });
            });
        });
    });
    inputs.for_each(4 * NR * UNROLL, turn);
}
