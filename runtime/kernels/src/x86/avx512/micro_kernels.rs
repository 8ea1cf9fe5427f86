//! Micro-kernels on 512-bit registers.

use core::arch::x86_64::*;

use bytemuck::{cast, cast_mut};

use super::{Avx512, Ints, first_bytes};
use crate::fast::micro_kernel::{
    Accumulators, DEPTHWISE_MR, DepthwiseF32, DepthwiseI8, DepthwiseI16, GemmF32, GemmI8, GemmI16, NibbleDot,
    TileInputs,
};
use crate::fast::requantize::Encoding;
use crate::fast::simd::{LANES, Simd};
use crate::x86;

impl Avx512 {
    /// The GEMM loop for either kind of integers.
    ///
    /// # Safety
    /// Each window plus each offset must be readable for `4 * UNROLL` bytes, and the weights for `NR` times as much for
    /// each offset.
    #[inline(always)]
    unsafe fn gemm<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
        multiply_add: impl Fn(Ints, Ints, Ints) -> Ints,
    ) {
        // SAFETY: the condition is the caller's.
        unsafe {
            if const { NR == LANES && UNROLL > 1 } {
                self.narrow_gemm::<MR, V, UNROLL>(accumulators, inputs, multiply_add);
            } else {
                let broadcast = inlined!(|word| self.splat(word));
                x86::gemm::<_, 1, MR, V, NR, UNROLL>(cast_mut(accumulators), inputs, broadcast, multiply_add);
            }
        }
    }

    /// A core broadcasts one value a cycle but multiplies two registers. So a tile of one register takes two steps with
    /// each broadcast, in neighbouring lanes, and adds those up at the end.
    ///
    /// # Safety
    /// As for [`Avx512::gemm`], with an `NR` of 16.
    #[inline(always)]
    unsafe fn narrow_gemm<const MR: usize, const V: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
        multiply_add: impl Fn(Ints, Ints, Ints) -> Ints,
    ) {
        let mut halves = [[self.splat(0); 2]; MR];
        let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
            unroll4!(UNROLL / 2, |pair| {
                // SAFETY: `self` proves the instructions, and the caller vouches for a register in each step.
                let weights = unsafe {
                    let [first, second] = weights.cast::<[__m512i; 2]>().add(pair).read_unaligned();
                    [_mm512_unpacklo_epi32(first, second), _mm512_unpackhi_epi32(first, second)]
                };
                unroll8!(MR, |row| {
                    // SAFETY: `self` proves the instruction, and the caller vouches for four bytes in each step.
                    let values = unsafe { _mm512_set1_epi64(values[row].cast::<i64>().add(pair).read_unaligned()) };
                    halves[row] = each!(|half| multiply_add(halves[row][half], values, weights[half]));
                });
            });
        });
        inputs.for_each(64 * UNROLL, turn);
        unroll8!(MR, |row| {
            let [low, high] = cast(halves[row]);
            // SAFETY: `self` proves the instruction.
            let [even, odd] =
                unsafe { cast([_mm512_shuffle_ps::<0x88>(low, high), _mm512_shuffle_ps::<0xdd>(low, high)]) };
            accumulators[row][0] = self.add(accumulators[row][0], self.add(even, odd));
        });
    }
}

impl GemmI8 for Avx512 {
    #[inline(always)]
    unsafe fn gemm_i8<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let multiply_add = inlined!(|sums, values, weights| self.dot_i8(sums, values, weights));
        // SAFETY: a step is four bytes, so the condition is the caller's.
        unsafe { self.gemm::<MR, V, NR, UNROLL>(accumulators, inputs, multiply_add) }
    }

    #[inline(always)]
    fn sum_bytes(self, values: &[u8], count: usize) -> i32 {
        let bytes = &values[..count];
        // The sum of absolute differences from zero is the sum.
        // SAFETY: `self` proves the instructions, and the masks admit only `bytes`.
        unsafe {
            if count <= 16 {
                let block = _mm_maskz_loadu_epi8(first_bytes(count) as u16, bytes.as_ptr().cast());
                let sums = _mm_sad_epu8(block, _mm_setzero_si128());
                return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums)));
            }
            let (blocks, rest) = bytes.as_chunks::<64>();
            let zero = _mm512_setzero_si512();
            let last_block = _mm512_maskz_loadu_epi8(first_bytes(rest.len()), rest.as_ptr().cast());
            let mut sums = _mm512_sad_epu8(last_block, zero);
            for block in blocks {
                sums = _mm512_add_epi64(sums, _mm512_sad_epu8(cast(*block), zero));
            }
            _mm512_reduce_add_epi64(sums) as i32
        }
    }
}

impl GemmI16 for Avx512 {
    #[inline(always)]
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let multiply_add = inlined!(|sums, values, weights| self.dot_i16(sums, values, weights));
        // SAFETY: a step is four bytes, so the condition is the caller's.
        unsafe { self.gemm::<MR, V, NR, UNROLL>(accumulators, inputs, multiply_add) }
    }
}

impl DepthwiseI8 for Avx512 {
    #[inline(always)]
    fn interleave<const V: usize>(self, taps: [[[u8; LANES]; V]; 4], flip: u8) -> [Ints; V] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let [a, b, c, d] = each!(|tap| _mm512_xor_si512(cast(taps[tap]), _mm512_set1_epi8(flip as i8)));
            let ab = [_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)];
            let cd = [_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d)];
            each!(|quarter| match quarter % 2 {
                0 => _mm512_unpacklo_epi16(ab[quarter / 2], cd[quarter / 2]),
                _ => _mm512_unpackhi_epi16(ab[quarter / 2], cd[quarter / 2]),
            })
        }
    }

    #[inline(always)]
    fn dot_bytes(self, accumulators: Ints, values: Ints, weights: Ints) -> Ints {
        self.dot_i8(accumulators, values, weights)
    }

    #[inline(always)]
    fn store_strip<const V: usize>(self, values: [Ints; V], encoding: Encoding, output: &mut [u8]) {
        self.store_bytes::<V>(self.pack::<V, false>(values, encoding), output);
    }
}

impl DepthwiseI16 for Avx512 {
    #[inline(always)]
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<Ints, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        let turn = inlined!(|row: usize, taps: [*const u8; 2], weights: *const u8| {
            let sums = &mut accumulators[row];
            // SAFETY: `self` proves the instructions, and the caller vouches for a register of values and of weights
            // for each tap.
            unsafe {
                let first = _mm512_loadu_si512(taps[0].cast());
                let second = _mm512_loadu_si512(taps[1].cast());
                let pairs = [_mm512_unpacklo_epi16(first, second), _mm512_unpackhi_epi16(first, second)];
                unroll4!(V, |half| {
                    let weights = _mm512_loadu_si512(weights.add(64 * half).cast());
                    sums[half] = self.dot_i16(sums[half], pairs[half], weights);
                });
            }
        });
        inputs.for_each_pair(128, turn);
    }

    /// Takes 128 bits from each of the two registers in turn.
    #[inline(always)]
    fn order_depthwise<const V: usize>(self, row: [Ints; V]) -> [Ints; V] {
        let orders: [__m512i; 2] = cast([0i64, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]);
        // SAFETY: `self` proves the instruction.
        each!(|half| unsafe { _mm512_permutex2var_epi64(row[0], orders[half], row[V - 1]) })
    }
}

impl GemmF32 for Avx512 {}
impl DepthwiseF32 for Avx512 {}

impl NibbleDot for Avx512 {
    #[inline(always)]
    fn dot_nibbles(self, sums: Ints, weights: Ints, values: i32) -> Ints {
        self.dot_i8(sums, weights, self.splat(values))
    }
}
