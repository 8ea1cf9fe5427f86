//! 512-bit registers, with dot products of bytes and masked stores.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{ODD, Rescale};
use crate::fast::simd::{Decoding, Encoding, LANES, LOOKUP, Layout, MATRIX_PIXELS, Multipliers, Simd, WIDE, each};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Avx512).then_some(Self(()))
    }
}

/// The mask of the first `count` bytes of a register.
#[inline(always)]
fn first_bytes(count: usize) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

/// Where the low byte of each channel is, once four vectors have been packed in pairs to 16 bits.
const PACKED_ORDER: [u8; 64] = {
    let (mut order, mut channel) = ([0; 64], 0);
    while channel < 64 {
        order[channel] = (channel / 32 * 64 + channel % 16 / 4 * 16 + channel / 16 % 2 * 8 + channel % 4 * 2) as u8;
        channel += 1;
    }
    order
};

impl Simd for Avx512 {
    const LAYOUT: Layout = Layout::of(Isa::Avx512);

    type Ints = __m512i;
    type Floats = __m512;
    type Rescale = Rescale<__m512i>;
    type MatrixValue = u8;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vbmi,avx512vnni")]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves these features.
        unsafe { with_avx512(body) }
    }

    register_methods! {
        fn ints(values: [i32; LANES]) -> __m512i { cast(values) }
        fn lanes(values: __m512i) -> [i32; LANES] { cast(values) }
        fn add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn mul(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn min(a: __m512i, b: __m512i) -> __m512i { _mm512_min_epi32(a, b) }
        fn max(a: __m512i, b: __m512i) -> __m512i { _mm512_max_epi32(a, b) }

        fn floats(values: [f32; LANES]) -> __m512 { cast(values) }
        fn float_lanes(values: __m512) -> [f32; LANES] { cast(values) }
        fn add_floats(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn mul_floats(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div_floats(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn to_floats(values: __m512i) -> __m512 { _mm512_cvtepi32_ps(values) }
        fn truncate(values: __m512) -> __m512i { _mm512_cvttps_epi32(values) }

        fn decode(bytes: [u8; LANES], decoding: Decoding) -> __m512i {
            let values = _mm512_cvtepu8_epi32(_mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8)));
            _mm512_sub_epi32(values, _mm512_set1_epi32(decoding.offset.into()))
        }

        fn widen(bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
            let values = _mm512_cvtepu8_epi16(_mm256_xor_si256(cast(bytes), _mm256_set1_epi8(decoding.flip as i8)));
            cast(_mm512_sub_epi16(values, _mm512_set1_epi16(decoding.offset.into())))
        }

        fn encode(values: __m512i, encoding: Encoding) -> [u8; LANES] {
            let values = _mm512_max_epi32(values, _mm512_set1_epi32(encoding.min.into()));
            let values = _mm512_min_epi32(values, _mm512_set1_epi32(encoding.max.into()));
            cast(_mm_add_epi8(_mm512_cvtepi32_epi8(values), _mm_set1_epi8(encoding.zero_point as i8)))
        }

        fn lookup(table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
            let ([a, b, c, d], bytes) = (cast(*table), cast(bytes));
            let (low, high) = (_mm512_permutex2var_epi8(a, bytes, b), _mm512_permutex2var_epi8(c, bytes, d));
            cast(_mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high))
        }

        fn prepare<const RECTIFIED: bool>(multipliers: &Multipliers) -> Self::Rescale {
            let [mantissas, left_shifts, shifts] = cast(*multipliers);
            let (one, nudge) = (_mm512_set1_epi32(1), _mm512_set1_epi64(1 << 30));
            let even = _mm512_sllv_epi64(nudge, _mm512_maskz_mov_epi32(0x5555, shifts));
            let odd = _mm512_sllv_epi64(nudge, _mm512_srli_epi64::<32>(shifts));
            Rescale {
                mantissas: [mantissas, _mm512_shuffle_epi32::<ODD>(mantissas)],
                nudges: if RECTIFIED { [_mm512_add_epi64(nudge, even), _mm512_add_epi64(nudge, odd)] } else { [nudge; 2] },
                left_shifts,
                right_shifts: if RECTIFIED { _mm512_sub_epi32(shifts, one) } else { shifts },
                halves: _mm512_srli_epi32::<1>(_mm512_sllv_epi32(one, shifts)),
            }
        }

        fn rescale<const RECTIFIED: bool>(values: __m512i, by: &Self::Rescale) -> __m512i {
            let values = if RECTIFIED { values } else { _mm512_sllv_epi32(values, by.left_shifts) };
            let even = _mm512_add_epi64(_mm512_mul_epi32(values, by.mantissas[0]), by.nudges[0]);
            let odd = _mm512_add_epi64(_mm512_mul_epi32(_mm512_shuffle_epi32::<ODD>(values), by.mantissas[1]), by.nudges[1]);
            if RECTIFIED {
                return _mm512_srav_epi32(_mm512_mask_shuffle_epi32::<ODD>(odd, 0x5555, even), by.right_shifts);
            }
            let high = _mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd));
            let magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(high), by.halves), by.right_shifts);
            let zero = _mm512_setzero_si512();
            _mm512_mask_sub_epi32(magnitude, _mm512_cmplt_epi32_mask(high, zero), zero, magnitude)
        }

        fn dot_step(sums: __m512i, a: [i16; WIDE], b: [i16; WIDE]) -> __m512i { _mm512_dpwssd_epi32(sums, cast(a), cast(b)) }

        fn depthwise_step<const VECTORS: usize>(
            sums: [__m512i; VECTORS],
            taps: [&[[i16; LANES]; VECTORS]; 2],
            weights: &[[[i16; LANES]; VECTORS]; 2]
        ) -> [__m512i; VECTORS] {
            let (first, second) = (cast(*taps[0]), cast(*taps[1]));
            let pairs = [_mm512_unpacklo_epi16(first, second), _mm512_unpackhi_epi16(first, second)];
            each(#[inline(always)] |half| _mm512_dpwssd_epi32(sums[half], pairs[half], cast(weights[half])))
        }

        fn order_depthwise<const VECTORS: usize>(sums: [__m512i; VECTORS]) -> [__m512i; VECTORS] {
            let orders: [__m512i; 2] = cast([0i64, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]);
            each(#[inline(always)] |half| _mm512_permutex2var_epi64(sums[0], orders[half], sums[VECTORS - 1]))
        }
    }

    #[inline(always)]
    fn store<const VECTORS: usize>(self, values: [__m512i; VECTORS], encoding: Encoding, output: &mut [u8]) {
        let (mask, to) = (first_bytes(output.len().min(VECTORS * LANES)), output.as_mut_ptr().cast());
        // SAFETY: `self` proves the instructions, and the mask admits only bytes of `output`.
        unsafe {
            if VECTORS == 1 {
                return _mm_mask_storeu_epi8(to, mask as u16, cast(self.encode(values[0], encoding)));
            }
            let [low, high] = each(
                #[inline(always)]
                |pair| {
                    let shorts = _mm512_packs_epi32(
                        values[(2 * pair).min(VECTORS - 1)],
                        values[(2 * pair + 1).min(VECTORS - 1)],
                    );
                    _mm512_min_epi16(
                        _mm512_max_epi16(shorts, _mm512_set1_epi16(encoding.min)),
                        _mm512_set1_epi16(encoding.max),
                    )
                },
            );
            let zero_point = _mm512_set1_epi8(encoding.zero_point as i8);
            if VECTORS == 2 {
                let bytes = _mm512_add_epi8(_mm512_permutexvar_epi8(cast(PACKED_ORDER), low), zero_point);
                _mm256_mask_storeu_epi8(to, mask as u32, _mm512_castsi512_si256(bytes));
            } else {
                _mm512_mask_storeu_epi8(
                    to,
                    mask,
                    _mm512_add_epi8(_mm512_permutex2var_epi8(low, cast(PACKED_ORDER), high), zero_point),
                );
            }
        }
    }

    #[inline(always)]
    fn sum_bytes(self, bytes: &[u8]) -> i32 {
        // SAFETY: `self` proves the instructions, and the masks admit only `bytes`.
        unsafe {
            if bytes.len() <= 16 {
                let sums = _mm_sad_epu8(
                    _mm_maskz_loadu_epi8(first_bytes(bytes.len()) as u16, bytes.as_ptr().cast()),
                    _mm_setzero_si128(),
                );
                return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_unpackhi_epi64(sums, sums)));
            }
            let mut sums = _mm512_setzero_si512();
            for block in bytes.chunks(64) {
                let block = _mm512_maskz_loadu_epi8(first_bytes(block.len()), block.as_ptr().cast());
                sums = _mm512_add_epi64(sums, _mm512_sad_epu8(block, _mm512_setzero_si512()));
            }
            _mm512_reduce_add_epi64(sums) as i32
        }
    }

    #[inline(always)]
    unsafe fn matrix_step<const VECTORS: usize, const WIDTH: usize>(
        self,
        sums: &mut [[__m512i; VECTORS]; MATRIX_PIXELS],
        values: [*const u8; MATRIX_PIXELS],
        weights: *const u8,
    ) {
        assert!(WIDTH == VECTORS * LANES);
        // SAFETY: `self` proves the instructions. A step is four bytes of each pixel and of each channel, which the
        // caller vouches for.
        unsafe {
            let weights = weights.cast::<[__m512i; VECTORS]>().read_unaligned();
            for pixel in 0..MATRIX_PIXELS {
                let values = _mm512_set1_epi32(values[pixel].cast::<i32>().read_unaligned());
                for vector in 0..VECTORS {
                    sums[pixel][vector] = _mm512_dpbusd_epi32(sums[pixel][vector], values, weights[vector]);
                }
            }
        }
    }
}
