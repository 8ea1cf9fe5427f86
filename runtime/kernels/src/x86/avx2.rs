//! 256-bit registers, with or without the dot products of AVX-VNNI.

use core::arch::x86_64::*;
use core::marker::PhantomData;

use bytemuck::cast;

use super::{ODD, Rescale};
use crate::fast::band::BandValue;
use crate::fast::simd::{Decoding, Encoding, LANES, LOOKUP, Layout, MATRIX_PIXELS, Multipliers, Simd, WIDE, each};
use crate::{Cpu, Isa};

/// `V` is what matrix tiles multiply: bytes take AVX-VNNI.
#[derive(Clone, Copy)]
pub(crate) struct Ymm<V>(PhantomData<V>);
pub(crate) type Avx2 = Ymm<i16>;
pub(crate) type AvxVnni = Ymm<u8>;

type Ints = [__m256i; 2];
type Floats = [__m256; 2];

/// Applies an instruction to both registers of its operands.
macro_rules! halves {
    ($instruction:ident($($operand:expr),*)) => {
        [$instruction($($operand[0]),*), $instruction($($operand[1]),*)]
    };
}

impl<V> Ymm<V> {
    const HAS_VNNI: bool = size_of::<V>() == 1;
    const ISA: Isa = if Self::HAS_VNNI { Isa::AvxVnni } else { Isa::Avx2 };

    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Self::ISA).then_some(Self(PhantomData))
    }

    register_methods! {
        fn add_pair_products(sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            if Self::HAS_VNNI { _mm256_dpwssd_avx_epi32(sums, a, b) } else { _mm256_add_epi32(sums, _mm256_madd_epi16(a, b)) }
        }

        fn lookup_register(table: &[u8; 256], bytes: __m256i) -> __m256i {
            // A shuffle reads 16 entries and gives zero where the index is negative. Stepping the index down through
            // one half of the table collects every row up to its own, so rows are taken as differences.
            let rows = table.as_chunks::<16>().0;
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
            _mm256_blendv_epi8(halves[0], halves[1], bytes)
        }

        fn prepare_half<const RECTIFIED: bool>(multipliers: &Multipliers, half: usize) -> Rescale<__m256i> {
            let [mantissas, left_shifts, shifts] = cast::<_, [Ints; 3]>(*multipliers);
            let (shifts, one, nudge) = (shifts[half], _mm256_set1_epi32(1), _mm256_set1_epi64x(1 << 30));
            let even = _mm256_sllv_epi64(nudge, _mm256_blend_epi32::<0xaa>(shifts, _mm256_setzero_si256()));
            let odd = _mm256_sllv_epi64(nudge, _mm256_srli_epi64::<32>(shifts));
            Rescale {
                mantissas: [mantissas[half], _mm256_shuffle_epi32::<ODD>(mantissas[half])],
                nudges: if RECTIFIED { halves!(_mm256_add_epi64([nudge; 2], [even, odd])) } else { [nudge; 2] },
                left_shifts: left_shifts[half],
                right_shifts: if RECTIFIED { _mm256_sub_epi32(shifts, one) } else { shifts },
                halves: _mm256_srli_epi32::<1>(_mm256_sllv_epi32(one, shifts)),
            }
        }

        fn rescale_half<const RECTIFIED: bool>(values: __m256i, by: &Rescale<__m256i>) -> __m256i {
            let values = if RECTIFIED { values } else { _mm256_sllv_epi32(values, by.left_shifts) };
            let products = halves!(_mm256_mul_epi32([values, _mm256_shuffle_epi32::<ODD>(values)], by.mantissas));
            let [even, odd] = halves!(_mm256_add_epi64(products, by.nudges));
            if RECTIFIED {
                return _mm256_srav_epi32(_mm256_blend_epi32::<0xaa>(_mm256_shuffle_epi32::<ODD>(even), odd), by.right_shifts);
            }
            let high = _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd));
            let magnitude = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(high), by.halves), by.right_shifts);
            _mm256_sign_epi32(magnitude, high)
        }
    }
}

impl<V: BandValue + Sync> Simd for Ymm<V> {
    const LAYOUT: Layout = Layout::of(Self::ISA);

    type Ints = Ints;
    type Floats = Floats;
    type Rescale = [Rescale<__m256i>; 2];
    type MatrixValue = V;

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[inline(never)]
        #[target_feature(enable = "avx2,avxvnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves AVX2, and AVX-VNNI if it multiplies bytes.
        unsafe { if Self::HAS_VNNI { with_vnni(body) } else { with_avx2(body) } }
    }

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints { cast(values) }
        fn lanes(values: Ints) -> [i32; LANES] { cast(values) }
        fn add(a: Ints, b: Ints) -> Ints { halves!(_mm256_add_epi32(a, b)) }
        fn mul(a: Ints, b: Ints) -> Ints { halves!(_mm256_mullo_epi32(a, b)) }
        fn min(a: Ints, b: Ints) -> Ints { halves!(_mm256_min_epi32(a, b)) }
        fn max(a: Ints, b: Ints) -> Ints { halves!(_mm256_max_epi32(a, b)) }

        fn floats(values: [f32; LANES]) -> Floats { cast(values) }
        fn float_lanes(values: Floats) -> [f32; LANES] { cast(values) }
        fn add_floats(a: Floats, b: Floats) -> Floats { halves!(_mm256_add_ps(a, b)) }
        fn mul_floats(a: Floats, b: Floats) -> Floats { halves!(_mm256_mul_ps(a, b)) }
        fn div_floats(a: Floats, b: Floats) -> Floats { halves!(_mm256_div_ps(a, b)) }
        fn to_floats(values: Ints) -> Floats { halves!(_mm256_cvtepi32_ps(values)) }
        fn truncate(values: Floats) -> Ints { halves!(_mm256_cvttps_epi32(values)) }

        fn decode(bytes: [u8; LANES], decoding: Decoding) -> Ints {
            let bytes = _mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8));
            let values = halves!(_mm256_cvtepu8_epi32([bytes, _mm_unpackhi_epi64(bytes, bytes)]));
            halves!(_mm256_sub_epi32(values, [_mm256_set1_epi32(decoding.offset.into()); 2]))
        }

        fn widen(bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
            let bytes = halves!(_mm_xor_si128(cast::<_, [__m128i; 2]>(bytes), [_mm_set1_epi8(decoding.flip as i8); 2]));
            let values = halves!(_mm256_cvtepu8_epi16(bytes));
            cast(halves!(_mm256_sub_epi16(values, [_mm256_set1_epi16(decoding.offset.into()); 2])))
        }

        fn encode(values: Ints, encoding: Encoding) -> [u8; LANES] {
            let shorts = _mm256_max_epi16(_mm256_packs_epi32(values[0], values[1]), _mm256_set1_epi16(encoding.min));
            let shorts = _mm256_min_epi16(shorts, _mm256_set1_epi16(encoding.max));
            let low_bytes = _mm256_shuffle_epi8(shorts, _mm256_set1_epi64x(0x0e0c_0a08_0604_0200));
            let ordered = _mm_unpacklo_epi32(_mm256_castsi256_si128(low_bytes), _mm256_extracti128_si256::<1>(low_bytes));
            cast(_mm_add_epi8(ordered, _mm_set1_epi8(encoding.zero_point as i8)))
        }
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        let [low, high] = cast(bytes);
        cast([self.lookup_register(table, low), self.lookup_register(table, high)])
    }

    #[inline(always)]
    fn prepare<const RECTIFIED: bool>(self, multipliers: &Multipliers) -> Self::Rescale {
        [self.prepare_half::<RECTIFIED>(multipliers, 0), self.prepare_half::<RECTIFIED>(multipliers, 1)]
    }

    #[inline(always)]
    fn rescale<const RECTIFIED: bool>(self, values: Ints, by: &Self::Rescale) -> Ints {
        [self.rescale_half::<RECTIFIED>(values[0], &by[0]), self.rescale_half::<RECTIFIED>(values[1], &by[1])]
    }

    #[inline(always)]
    fn dot_step(self, sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
        let (a, b): (Ints, Ints) = (cast(a), cast(b));
        [self.add_pair_products(sums[0], a[0], b[0]), self.add_pair_products(sums[1], a[1], b[1])]
    }

    #[inline(always)]
    unsafe fn matrix_step<const VECTORS: usize, const WIDTH: usize>(
        self,
        sums: &mut [[Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const V; MATRIX_PIXELS],
        weights: *const V,
    ) {
        for (sums, values) in sums.iter_mut().zip(values) {
            for (register, sum) in sums.as_flattened_mut().iter_mut().enumerate().take(WIDTH / 8) {
                // SAFETY: `self` proves the instructions. A step is four bytes of each pixel and of each channel, which
                // the caller vouches for.
                unsafe {
                    let (values, weights) = (
                        _mm256_set1_epi32(values.cast::<i32>().read_unaligned()),
                        weights.cast::<__m256i>().add(register).read_unaligned(),
                    );
                    *sum = if Self::HAS_VNNI {
                        _mm256_dpbusd_avx_epi32(*sum, values, weights)
                    } else {
                        self.add_pair_products(*sum, values, weights)
                    };
                }
            }
        }
    }

    #[inline(always)]
    fn depthwise_step<const VECTORS: usize>(
        self,
        sums: [Ints; VECTORS],
        taps: [&[[i16; LANES]; VECTORS]; 2],
        weights: &[[[i16; LANES]; VECTORS]; 2],
    ) -> [Ints; VECTORS] {
        let (first, second) = (cast(taps[0][0]), cast(taps[1][0]));
        // SAFETY: `self` proves AVX2.
        let pairs = unsafe { [_mm256_unpacklo_epi16(first, second), _mm256_unpackhi_epi16(first, second)] };
        [each(
            #[inline(always)]
            |half| self.add_pair_products(sums[0][half], pairs[half], cast(weights[half][0])),
        ); VECTORS]
    }

    register_methods! {
        fn order_depthwise<const VECTORS: usize>(sums: [Ints; VECTORS]) -> [Ints; VECTORS] {
            let [low, high] = sums[0];
            [[_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]; VECTORS]
        }
    }
}
