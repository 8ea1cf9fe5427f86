//! Micro-kernels on 256-bit registers. Only AVX-VNNI has those for bytes, as AVX2's product of bytes saturates.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{Avx2, AvxVnni, Ints, Ymm};
use crate::fast::load;
use crate::fast::micro_kernel::{
    Accumulators, DEPTHWISE_MR, DepthwiseF32, DepthwiseI8, DepthwiseI16, GemmF32, GemmI8, GemmI16, NibbleDot,
    TileInputs,
};
use crate::fast::requantize::Encoding;
use crate::fast::simd::{LANES, Simd, WIDE};
use crate::x86::gemm;

impl AvxVnni {
    /// Adds to each sum the products of its lane's four unsigned values and four signed weights.
    #[inline(always)]
    fn dot_i8(self, sums: __m256i, values: __m256i, weights: __m256i) -> __m256i {
        // SAFETY: `self` proves the instruction.
        unsafe { _mm256_dpbusd_avx_epi32(sums, values, weights) }
    }
}

impl GemmI8 for AvxVnni {
    #[inline(always)]
    unsafe fn gemm_i8<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let broadcast = inlined!(|word| self.splat(word)[0]);
        let multiply_add = inlined!(|sums, values, weights| self.dot_i8(sums, values, weights));
        // SAFETY: a step is four bytes, so the condition is the caller's.
        unsafe { gemm::<_, 2, MR, V, NR, UNROLL>(accumulators, inputs, broadcast, multiply_add) }
    }

    #[inline(always)]
    fn sum_bytes(self, values: &[u8], count: usize) -> i32 {
        let (blocks, rest) = values[..count].as_chunks::<32>();
        let last_block = cast(load::<32>(&values[count - rest.len()..]));
        // SAFETY: `self` proves the instructions.
        unsafe {
            // The sum of absolute differences from zero is the sum.
            let zero = _mm256_setzero_si256();
            let wanted = _mm256_cmpgt_epi8(_mm256_set1_epi8(rest.len() as i8), cast(each!(32, |at| at as u8)));
            let mut sums = _mm256_sad_epu8(_mm256_and_si256(last_block, wanted), zero);
            for block in blocks {
                sums = _mm256_add_epi64(sums, _mm256_sad_epu8(cast(*block), zero));
            }
            cast::<_, [i64; 4]>(sums).iter().sum::<i64>() as i32
        }
    }
}

impl<const VNNI: bool> GemmI16 for Ymm<VNNI> {
    #[inline(always)]
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let broadcast = inlined!(|word| self.splat(word)[0]);
        let multiply_add = inlined!(|sums, values, weights| self.dot_i16(sums, values, weights));
        // SAFETY: a step is four bytes, so the condition is the caller's.
        unsafe { gemm::<_, 2, MR, V, NR, UNROLL>(accumulators, inputs, broadcast, multiply_add) }
    }
}

impl DepthwiseI8 for AvxVnni {
    #[inline(always)]
    fn interleave<const V: usize>(self, taps: [[[u8; LANES]; V]; 4], flip: u8) -> [Ints; V] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let [a, b, c, d] = each!(|tap| _mm256_xor_si256(cast(taps[tap]), _mm256_set1_epi8(flip as i8)));
            let ab = [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)];
            let cd = [_mm256_unpacklo_epi8(c, d), _mm256_unpackhi_epi8(c, d)];
            each!(|half| [_mm256_unpacklo_epi16(ab[half], cd[half]), _mm256_unpackhi_epi16(ab[half], cd[half])])
        }
    }

    #[inline(always)]
    fn dot_bytes(self, accumulators: Ints, values: Ints, weights: Ints) -> Ints {
        [self.dot_i8(accumulators[0], values[0], weights[0]), self.dot_i8(accumulators[1], values[1], weights[1])]
    }

    #[inline(always)]
    fn store_strip<const V: usize>(self, values: [Ints; V], encoding: Encoding, output: &mut [u8]) {
        // Packing works within each 128 bits, and so undoes what interleaving did.
        // SAFETY: `self` proves the instructions.
        let bytes: [u8; WIDE] = unsafe {
            let zero_point = _mm256_set1_epi16(encoding.zero_point_above_min());
            let low = _mm256_adds_epi16(_mm256_packs_epi32(values[0][0], values[0][1]), zero_point);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(values[V - 1][0], values[V - 1][1]), zero_point);
            let bytes = _mm256_min_epu8(_mm256_packus_epi16(low, high), _mm256_set1_epi8(encoding.span() as i8));
            cast(_mm256_add_epi8(bytes, _mm256_set1_epi8(encoding.lowest_byte() as i8)))
        };
        match output.first_chunk_mut() {
            Some(whole) => *whole = bytes,
            None => output.copy_from_slice(&bytes[..output.len()]),
        }
    }
}

impl<const VNNI: bool> DepthwiseI16 for Ymm<VNNI> {
    #[inline(always)]
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<Ints, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        let turn = inlined!(|row: usize, taps: [*const u8; 2], weights: *const u8| {
            let sums = &mut accumulators[row][0];
            // SAFETY: `self` proves the instructions, and the caller vouches for a register of values and of weights
            // for each tap.
            unsafe {
                let first = _mm256_loadu_si256(taps[0].cast());
                let second = _mm256_loadu_si256(taps[1].cast());
                let pairs = [_mm256_unpacklo_epi16(first, second), _mm256_unpackhi_epi16(first, second)];
                unroll4!(2, |half| {
                    let weights = _mm256_loadu_si256(weights.add(32 * half).cast());
                    sums[half] = self.dot_i16(sums[half], pairs[half], weights);
                });
            }
        });
        inputs.for_each_pair(64, turn);
    }

    #[inline(always)]
    fn order_depthwise<const V: usize>(self, row: [Ints; V]) -> [Ints; V] {
        let [low, high] = row[0];
        // SAFETY: `self` proves the instruction.
        unsafe { [[_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]; V] }
    }
}

impl GemmF32 for Avx2 {}
impl DepthwiseF32 for Avx2 {}

impl NibbleDot for Avx2 {
    #[inline(always)]
    fn dot_nibbles(self, sums: Ints, weights: Ints, values: i32) -> Ints {
        // SAFETY: `self` proves the instructions.
        let products = each!(|at| unsafe {
            _mm256_madd_epi16(_mm256_maddubs_epi16(weights[at], _mm256_set1_epi32(values)), _mm256_set1_epi16(1))
        });
        self.add(sums, products)
    }
}
