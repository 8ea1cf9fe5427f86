//! 256-bit registers, with or without the dot products of AVX-VNNI.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{ODD, Rescale, align_stack, products_method};
use crate::fast::layout::Layout;
use crate::fast::load;
use crate::fast::simd::{
    DEPTHWISE_PIXELS, Decoding, Encoding, Factors, GENERAL, LANES, LOOKUP, Multipliers, RECTIFIED, SIGNED, Simd, Sums,
    WIDE,
};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Ymm<const VNNI: bool>(());

type Ints = [__m256i; 2];
type Floats = [__m256; 2];

/// Applies an instruction to both registers of its operands.
macro_rules! halves {
    ($instruction:ident($($operand:expr),*)) => {
        [$instruction($($operand[0]),*), $instruction($($operand[1]),*)]
    };
}

/// Hides a sum from the compiler, which would otherwise regroup a tile's additions and run out of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut sums: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { core::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(nomem, nostack, preserves_flags)) };
    sums
}

impl Ymm<false> {
    /// Also where the CPU has more.
    pub(crate) fn at_least(cpu: Cpu) -> Option<Self> {
        matches!(cpu.isa(), Isa::Avx2 | Isa::AvxVnni | Isa::Avx512).then_some(Self(()))
    }
}

impl<const VNNI: bool> Ymm<VNNI> {
    const ISA: Isa = if VNNI { Isa::AvxVnni } else { Isa::Avx2 };

    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Self::ISA).then_some(Self(()))
    }

    register_methods! { self;
        fn add_pair_products(sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            if VNNI { _mm256_dpwssd_avx_epi32(sums, a, b) } else { pin(_mm256_add_epi32(sums, _mm256_madd_epi16(a, b))) }
        }

        fn add_quad_products(sums: __m256i, values: __m256i, weights: __m256i) -> __m256i {
            if VNNI { _mm256_dpbusd_avx_epi32(sums, values, weights) } else { unreachable!() }
        }

        fn pack_strip(values: [Ints; 2], encoding: Encoding) -> [u8; WIDE] {
            let zero_point = _mm256_set1_epi16(encoding.zero_point_above_min());
            let low = _mm256_adds_epi16(_mm256_packs_epi32(values[0][0], values[0][1]), zero_point);
            let high = _mm256_adds_epi16(_mm256_packs_epi32(values[1][0], values[1][1]), zero_point);
            let bytes = _mm256_min_epu8(_mm256_packus_epi16(low, high), _mm256_set1_epi8(encoding.span() as i8));
            cast(_mm256_add_epi8(bytes, _mm256_set1_epi8(encoding.lowest_byte() as i8)))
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

        fn prepare_half<const MODE: u8>(multipliers: &Multipliers, half: usize) -> Rescale<__m256i> {
            let [mantissas, left_shifts, shifts] = cast::<_, [Ints; 3]>(*multipliers);
            let (shifts, one, nudge) =
                (shifts[half], _mm256_set1_epi32(1), _mm256_set1_epi64x(1 << (30 + u32::from(MODE == SIGNED))));
            let even = _mm256_sllv_epi64(nudge, _mm256_blend_epi32::<0xaa>(shifts, _mm256_setzero_si256()));
            let odd = _mm256_sllv_epi64(nudge, _mm256_srli_epi64::<32>(shifts));
            Rescale {
                mantissas: [mantissas[half], _mm256_shuffle_epi32::<ODD>(mantissas[half])],
                nudges: if MODE == GENERAL { [nudge; 2] } else { halves!(_mm256_add_epi64([nudge; 2], [even, odd])) },
                left_shifts: left_shifts[half],
                right_shifts: if MODE == RECTIFIED { _mm256_sub_epi32(shifts, one) } else { shifts },
                halves: _mm256_srli_epi32::<1>(_mm256_sllv_epi32(one, shifts)),
            }
        }

        fn rescale_half<const MODE: u8>(values: __m256i, by: &Rescale<__m256i>) -> __m256i {
            let values = match MODE {
                GENERAL => _mm256_sllv_epi32(values, by.left_shifts),
                SIGNED => _mm256_add_epi32(values, values),
                _ => values,
            };
            let products = halves!(_mm256_mul_epi32([values, _mm256_shuffle_epi32::<ODD>(values)], by.mantissas));
            let [even, odd] = halves!(_mm256_add_epi64(products, by.nudges));
            if MODE != GENERAL {
                let high = _mm256_blend_epi32::<0xaa>(_mm256_shuffle_epi32::<ODD>(even), odd);
                let high = if MODE == SIGNED { _mm256_add_epi32(high, _mm256_srai_epi32::<31>(values)) } else { high };
                return _mm256_srav_epi32(high, by.right_shifts);
            }
            let high = _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd));
            let magnitude = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(high), by.halves), by.right_shifts);
            _mm256_sign_epi32(magnitude, high)
        }
    }
}

impl<const VNNI: bool> Simd for Ymm<VNNI> {
    const LAYOUT: Layout = Layout::of(Self::ISA);

    type Plain = Ymm<false>;
    type Ints = Ints;
    type Floats = Floats;
    type Rescale = [Rescale<__m256i>; 2];

    #[inline(always)]
    fn plain(self) -> Ymm<false> {
        Ymm(())
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            align_stack::<__m256i>();
            body()
        }
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,avxvnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            align_stack::<__m256i>();
            body()
        }
        // SAFETY: `self` proves AVX2, FMA, and AVX-VNNI where it is used.
        unsafe { if VNNI { with_vnni(body) } else { with_avx2(body) } }
    }

    register_methods! { self;
        fn ints(values: [i32; LANES]) -> Ints { cast(values) }
        fn lanes(values: Ints) -> [i32; LANES] { cast(values) }
        fn add(a: Ints, b: Ints) -> Ints { halves!(_mm256_add_epi32(a, b)) }
        fn mul(a: Ints, b: Ints) -> Ints { halves!(_mm256_mullo_epi32(a, b)) }
        fn min(a: Ints, b: Ints) -> Ints { halves!(_mm256_min_epi32(a, b)) }
        fn max(a: Ints, b: Ints) -> Ints { halves!(_mm256_max_epi32(a, b)) }
        fn and(a: Ints, b: Ints) -> Ints { halves!(_mm256_and_si256(a, b)) }
        fn shift_right(values: Ints, bits: u32) -> Ints {
            halves!(_mm256_srav_epi32(values, [_mm256_set1_epi32(bits as i32); 2]))
        }

        fn any_below(values: Ints, limits: Ints) -> bool {
            let [low, high] = halves!(_mm256_cmpgt_epi32(limits, values));
            _mm256_movemask_epi8(_mm256_or_si256(low, high)) != 0
        }

        fn floats(values: [f32; LANES]) -> Floats { cast(values) }
        fn float_lanes(values: Floats) -> [f32; LANES] { cast(values) }
        fn add_floats(a: Floats, b: Floats) -> Floats { halves!(_mm256_add_ps(a, b)) }
        fn mul_floats(a: Floats, b: Floats) -> Floats { halves!(_mm256_mul_ps(a, b)) }
        fn div_floats(a: Floats, b: Floats) -> Floats { halves!(_mm256_div_ps(a, b)) }
        fn mul_add_floats(a: Floats, b: Floats, c: Floats) -> Floats { halves!(_mm256_fmadd_ps(a, b, c)) }
        fn clamp_floats(values: Floats, min: Floats, max: Floats) -> Floats {
            halves!(_mm256_min_ps(max, halves!(_mm256_max_ps(min, values))))
        }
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
            let shorts =
                _mm256_adds_epi16(_mm256_packs_epi32(values[0], values[1]), _mm256_set1_epi16(encoding.zero_point_above_min()));
            let bytes = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256::<1>(shorts));
            let bytes = _mm_min_epu8(_mm_shuffle_epi32::<0b11_01_10_00>(bytes), _mm_set1_epi8(encoding.span() as i8));
            cast(_mm_add_epi8(bytes, _mm_set1_epi8(encoding.lowest_byte() as i8)))
        }
    }

    #[inline(always)]
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        let [low, high] = cast(bytes);
        cast([self.lookup_register(table, low), self.lookup_register(table, high)])
    }

    #[inline(always)]
    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Self::Rescale {
        [self.prepare_half::<MODE>(multipliers, 0), self.prepare_half::<MODE>(multipliers, 1)]
    }

    #[inline(always)]
    fn rescale<const MODE: u8>(self, values: Ints, by: &Self::Rescale) -> Ints {
        [self.rescale_half::<MODE>(values[0], &by[0]), self.rescale_half::<MODE>(values[1], &by[1])]
    }

    #[inline(always)]
    fn dot_step(self, sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
        let (a, b): (Ints, Ints) = (cast(a), cast(b));
        [self.add_pair_products(sums[0], a[0], b[0]), self.add_pair_products(sums[1], a[1], b[1])]
    }

    products_method!(byte_products, add_quad_products, __m256i, 2);
    products_method!(short_products, add_pair_products, __m256i, 2);

    #[inline(always)]
    unsafe fn depthwise_products<const V: usize>(
        self,
        sums: &mut Sums<Self::Ints, DEPTHWISE_PIXELS, V>,
        factors: Factors<DEPTHWISE_PIXELS>,
    ) {
        // SAFETY: `self` proves the instructions, and the caller vouches for a register of each tap and of its weights.
        factors.for_each_pair(
            64,
            #[inline(always)]
            |pixel, taps, weights| unsafe {
                let (first, second) = (_mm256_loadu_si256(taps[0].cast()), _mm256_loadu_si256(taps[1].cast()));
                let pairs = [_mm256_unpacklo_epi16(first, second), _mm256_unpackhi_epi16(first, second)];
                let sums = &mut sums[pixel][0];
                unrolled!(half < 2 => {
                sums[half] =
                    self.add_pair_products(sums[half], pairs[half], _mm256_loadu_si256(weights.add(32 * half).cast()))
            }; 0 1);
            },
        );
    }

    #[inline(always)]
    fn dot_bytes(self, sums: Ints, values: Ints, weights: Ints) -> Ints {
        [self.add_quad_products(sums[0], values[0], weights[0]), self.add_quad_products(sums[1], values[1], weights[1])]
    }

    #[inline(always)]
    fn store_strip<const V: usize>(self, values: [Ints; V], encoding: Encoding, output: &mut [u8]) {
        let bytes = self.pack_strip([values[0], values[V - 1]], encoding);
        match output.first_chunk_mut() {
            Some(whole) => *whole = bytes,
            None => output.copy_from_slice(&bytes[..output.len()]),
        }
    }

    register_methods! { self;
        fn interleave<const V: usize>(taps: [[[u8; LANES]; V]; 4]) -> [Ints; V] {
            let [a, b, c, d] = [cast(taps[0]), cast(taps[1]), cast(taps[2]), cast(taps[3])];
            let low = [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)];
            let high = [_mm256_unpacklo_epi8(c, d), _mm256_unpackhi_epi8(c, d)];
            each!(|half| [_mm256_unpacklo_epi16(low[half], high[half]), _mm256_unpackhi_epi16(low[half], high[half])])
        }

        fn sum_bytes(values: &[u8], count: usize) -> i32 {
            let ((blocks, rest), zero) = (values[..count].as_chunks::<32>(), _mm256_setzero_si256());
            let wanted = _mm256_cmpgt_epi8(_mm256_set1_epi8(rest.len() as i8), cast(each!(32, |at| at as u8)));
            let mut sums =
                _mm256_sad_epu8(_mm256_and_si256(cast(load::<32>(&values[count - rest.len()..])), wanted), zero);
            for block in blocks {
                sums = _mm256_add_epi64(sums, _mm256_sad_epu8(cast(*block), zero));
            }
            cast::<_, [i64; 4]>(sums).iter().sum::<i64>() as i32
        }
    }

    register_methods! { self;
        fn order_depthwise<const VECTORS: usize>(sums: [Ints; VECTORS]) -> [Ints; VECTORS] {
            let [low, high] = sums[0];
            [[_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]; VECTORS]
        }
    }
}
