use core::arch::x86_64::*;

use bytemuck::cast;

use crate::fast::simd::{BLOCK, Decoding, Encoding, LANES, MATRIX_PIXELS, Multipliers, Simd};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Avx2).then_some(Self(()))
    }
}

/// Multiplication takes only the even lanes, so 64-bit constants come in an even and an odd half.
#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    mantissas: [__m256i; 2],
    /// What is added to the 64-bit products.
    nudges: [__m256i; 2],
    left_shifts: __m256i,
    right_shifts: __m256i,
    /// What is added before the right shift.
    halves: __m256i,
}

/// Copies each odd lane over the even one before it.
const ODD: i32 = 0b11_11_01_01;

impl Simd for Avx2 {
    const ISA: Isa = Isa::Avx2;

    type Ints = __m256i;
    type Floats = __m256;
    type Rescale = Rescale;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves AVX2.
        unsafe { with_avx2(body) }
    }

    register_methods! {
        fn ints(values: [i32; LANES]) -> __m256i { cast(values) }
        fn lanes(values: __m256i) -> [i32; LANES] { cast(values) }
        fn add(a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi32(a, b) }
        fn mul(a: __m256i, b: __m256i) -> __m256i { _mm256_mullo_epi32(a, b) }
        fn min(a: __m256i, b: __m256i) -> __m256i { _mm256_min_epi32(a, b) }
        fn max(a: __m256i, b: __m256i) -> __m256i { _mm256_max_epi32(a, b) }

        fn floats(values: [f32; LANES]) -> __m256 { cast(values) }
        fn float_lanes(values: __m256) -> [f32; LANES] { cast(values) }
        fn add_floats(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn mul_floats(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div_floats(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn to_floats(values: __m256i) -> __m256 { _mm256_cvtepi32_ps(values) }
        fn truncate(values: __m256) -> __m256i { _mm256_cvttps_epi32(values) }

        fn decode(bytes: [u8; BLOCK], decoding: Decoding) -> [__m256i; 2] {
            let bytes = _mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8));
            let offset = _mm256_set1_epi32(decoding.offset.into());
            let (low, high) = (_mm256_cvtepu8_epi32(bytes), _mm256_cvtepu8_epi32(_mm_unpackhi_epi64(bytes, bytes)));
            [_mm256_sub_epi32(low, offset), _mm256_sub_epi32(high, offset)]
        }

        fn widen(bytes: [u8; BLOCK], decoding: Decoding) -> [i16; BLOCK] {
            let values = _mm256_cvtepu8_epi16(_mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8)));
            cast(_mm256_sub_epi16(values, _mm256_set1_epi16(decoding.offset)))
        }

        fn encode(values: [__m256i; 2], encoding: Encoding) -> [u8; BLOCK] {
            let shorts = _mm256_max_epi16(_mm256_packs_epi32(values[0], values[1]), _mm256_set1_epi16(encoding.min));
            let shorts = _mm256_min_epi16(shorts, _mm256_set1_epi16(encoding.max));
            let low_bytes = _mm256_shuffle_epi8(shorts, _mm256_set1_epi64x(0x0e0c_0a08_0604_0200));
            let ordered = _mm_unpacklo_epi32(_mm256_castsi256_si128(low_bytes), _mm256_extracti128_si256::<1>(low_bytes));
            cast(_mm_add_epi8(ordered, _mm_set1_epi8(encoding.zero_point as i8)))
        }

        fn lookup(table: &[u8; 256], bytes: [u8; 2 * BLOCK]) -> [u8; 2 * BLOCK] {
            // A shuffle reads 16 entries and gives zero where the index is negative. Stepping the index down through
            // one half of the table collects every row up to its own, so rows are taken as differences.
            let (rows, bytes) = (table.as_chunks::<16>().0, cast(bytes));
            let mut index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
            let (mut halves, mut previous) = ([_mm256_setzero_si256(); 2], [_mm256_setzero_si256(); 2]);
            for step in 0..8 {
                for half in 0..2 {
                    let row = _mm256_broadcastsi128_si256(cast(rows[8 * half + step]));
                    let found = _mm256_shuffle_epi8(_mm256_xor_si256(row, previous[half]), index);
                    (halves[half], previous[half]) = (_mm256_xor_si256(halves[half], found), row);
                }
                index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
            }
            cast(_mm256_blendv_epi8(halves[0], halves[1], bytes))
        }

        fn prepare<const RECTIFIED: bool>(multipliers: &Multipliers) -> Rescale {
            let (mantissas, shifts) = (cast(multipliers.mantissas), cast(multipliers.right_shifts));
            let (one, nudge) = (_mm256_set1_epi32(1), _mm256_set1_epi64x(1 << 30));
            // Without negative results both roundings go up, and the second can be added in with the first.
            let even = _mm256_sllv_epi64(nudge, _mm256_blend_epi32::<0xaa>(shifts, _mm256_setzero_si256()));
            let odd = _mm256_sllv_epi64(nudge, _mm256_srli_epi64::<32>(shifts));
            Rescale {
                mantissas: [mantissas, _mm256_shuffle_epi32::<ODD>(mantissas)],
                nudges: if RECTIFIED { [_mm256_add_epi64(nudge, even), _mm256_add_epi64(nudge, odd)] } else { [nudge; 2] },
                left_shifts: cast(multipliers.left_shifts),
                right_shifts: if RECTIFIED { _mm256_sub_epi32(shifts, one) } else { shifts },
                halves: _mm256_srli_epi32::<1>(_mm256_sllv_epi32(one, shifts)),
            }
        }

        fn rescale<const RECTIFIED: bool>(values: __m256i, by: &Rescale) -> __m256i {
            let values = if RECTIFIED { values } else { _mm256_sllv_epi32(values, by.left_shifts) };
            let even = _mm256_add_epi64(_mm256_mul_epi32(values, by.mantissas[0]), by.nudges[0]);
            let odd = _mm256_add_epi64(_mm256_mul_epi32(_mm256_shuffle_epi32::<ODD>(values), by.mantissas[1]), by.nudges[1]);
            if RECTIFIED {
                _mm256_srav_epi32(_mm256_blend_epi32::<0xaa>(_mm256_shuffle_epi32::<ODD>(even), odd), by.right_shifts)
            } else {
                let high = _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd));
                let magnitude = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(high), by.halves), by.right_shifts);
                _mm256_sign_epi32(magnitude, high)
            }
        }

        fn dot_step(sums: __m256i, a: [i16; BLOCK], b: [i16; BLOCK]) -> __m256i {
            _mm256_add_epi32(sums, _mm256_madd_epi16(cast(a), cast(b)))
        }

        fn depthwise_step(sums: [__m256i; 2], taps: [[i16; BLOCK]; 2], weights: &[[i16; BLOCK]; 2]) -> [__m256i; 2] {
            let (first, second) = (cast(taps[0]), cast(taps[1]));
            let low = _mm256_madd_epi16(_mm256_unpacklo_epi16(first, second), cast(weights[0]));
            let high = _mm256_madd_epi16(_mm256_unpackhi_epi16(first, second), cast(weights[1]));
            [_mm256_add_epi32(sums[0], low), _mm256_add_epi32(sums[1], high)]
        }

        fn depthwise_order(sums: [__m256i; 2]) -> [__m256i; 2] {
            [_mm256_permute2x128_si256::<0x20>(sums[0], sums[1]), _mm256_permute2x128_si256::<0x31>(sums[0], sums[1])]
        }
    }

    #[inline(always)]
    unsafe fn matrix_step<const VECTORS: usize>(
        self,
        sums: &mut [[__m256i; VECTORS]; MATRIX_PIXELS],
        values: [*const i16; MATRIX_PIXELS],
        weights: *const i16,
    ) {
        // SAFETY: `self` proves AVX2, and the caller vouches for two values of each pixel and their weights.
        unsafe {
            let weights = weights.cast::<[__m256i; VECTORS]>().read_unaligned();
            for pixel in 0..MATRIX_PIXELS {
                let pair = _mm256_set1_epi32(values[pixel].cast::<i32>().read_unaligned());
                for vector in 0..VECTORS {
                    sums[pixel][vector] =
                        _mm256_add_epi32(sums[pixel][vector], _mm256_madd_epi16(pair, weights[vector]));
                }
            }
        }
    }
}
