//! 256-bit registers, with or without the dot products of AVX-VNNI.

mod micro_kernels;

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{ODD, Rescale, align_stack};
use crate::fast::layout::Layout;
use crate::fast::requantize::{Decoding, Encoding, GENERAL, Multipliers, RECTIFIED, SIGNED};
use crate::fast::simd::{LANES, LOOKUP, Simd, WIDE};
use crate::{Cpu, Isa};

/// Proof of AVX2 and FMA, and with `VNNI` of AVX-VNNI too.
#[derive(Clone, Copy)]
pub(crate) struct Ymm<const VNNI: bool>(());

pub(crate) type Avx2 = Ymm<false>;
pub(crate) type AvxVnni = Ymm<true>;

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

impl Avx2 {
    /// Proves AVX2, also where the CPU has more.
    pub(crate) fn at_least(cpu: Cpu) -> Option<Self> {
        matches!(cpu.isa(), Isa::Avx2 | Isa::AvxVnni | Isa::Avx512).then_some(Self(()))
    }
}

impl<const VNNI: bool> Ymm<VNNI> {
    const ISA: Isa = if VNNI { Isa::AvxVnni } else { Isa::Avx2 };

    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Self::ISA).then_some(Self(()))
    }

    /// Adds to each sum the products of its lane's two 16-bit values in `a` and in `b`.
    #[inline(always)]
    fn dot_i16(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: `self` proves AVX2, and AVX-VNNI where it is used.
        unsafe {
            if VNNI {
                _mm256_dpwssd_avx_epi32(sums, a, b)
            } else {
                pin(_mm256_add_epi32(sums, _mm256_madd_epi16(a, b)))
            }
        }
    }

    /// A shuffle reads a row of 16 entries, and gives zero where its index is negative. Taking 16 off the index after
    /// each row therefore collects every row up to its own. Each row is XORed with the one before, so that all but the
    /// last cancel. The byte's top bit then chooses between the two halves of the table.
    #[inline(always)]
    fn lookup_register(self, table: &[u8; 256], bytes: __m256i) -> __m256i {
        let rows = table.as_chunks::<16>().0;
        // SAFETY: `self` proves the instructions.
        unsafe {
            let mut index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
            let mut entries = [_mm256_setzero_si256(); 2];
            let mut previous = [_mm256_setzero_si256(); 2];
            for step in 0..8 {
                for half in 0..2 {
                    let row = _mm256_broadcastsi128_si256(cast(rows[8 * half + step]));
                    let found = _mm256_shuffle_epi8(_mm256_xor_si256(row, previous[half]), index);
                    entries[half] = _mm256_xor_si256(entries[half], found);
                    previous[half] = row;
                }
                index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
            }
            _mm256_blendv_epi8(entries[0], entries[1], bytes)
        }
    }

    /// The constants are derived in [`requantize`](crate::fast::requantize).
    #[inline(always)]
    fn prepare_half<const MODE: u8>(self, multipliers: &Multipliers, half: usize) -> Rescale<__m256i> {
        let [mantissas, left_shifts, shifts] = cast::<_, [Ints; 3]>(*multipliers);
        let shifts = shifts[half];
        // SAFETY: `self` proves the instructions.
        unsafe {
            let one = _mm256_set1_epi32(1);
            let nudge = _mm256_set1_epi64x(1 << (30 + u32::from(MODE == SIGNED)));
            let even = _mm256_sllv_epi64(nudge, _mm256_blend_epi32::<0xaa>(shifts, _mm256_setzero_si256()));
            let odd = _mm256_sllv_epi64(nudge, _mm256_srli_epi64::<32>(shifts));
            Rescale {
                mantissas: [mantissas[half], _mm256_shuffle_epi32::<ODD>(mantissas[half])],
                nudges: if MODE == GENERAL { [nudge; 2] } else { halves!(_mm256_add_epi64([nudge; 2], [even, odd])) },
                left_shifts: left_shifts[half],
                limits: [
                    _mm256_srav_epi32(_mm256_set1_epi32(i32::MIN), left_shifts[half]),
                    _mm256_srav_epi32(_mm256_set1_epi32(i32::MAX), left_shifts[half]),
                ],
                right_shifts: if MODE == RECTIFIED { _mm256_sub_epi32(shifts, one) } else { shifts },
                halves: _mm256_srli_epi32::<1>(_mm256_sllv_epi32(one, shifts)),
            }
        }
    }

    #[inline(always)]
    fn rescale_half<const MODE: u8>(self, values: __m256i, by: &Rescale<__m256i>) -> __m256i {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let values = match MODE {
                GENERAL => {
                    let clamped = _mm256_min_epi32(_mm256_max_epi32(values, by.limits[0]), by.limits[1]);
                    _mm256_sllv_epi32(clamped, by.left_shifts)
                }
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
            // Bits 31 to 62 move to the lower half of an even lane's product, and to the upper half of an odd one's.
            let high = _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd));
            let magnitude = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(high), by.halves), by.right_shifts);
            _mm256_sign_epi32(magnitude, high)
        }
    }
}

impl<const VNNI: bool> Simd for Ymm<VNNI> {
    const LAYOUT: Layout = Layout::of(Self::ISA);

    type Plain = Avx2;
    type Ints = Ints;
    type Floats = Floats;
    type Rescale = [Rescale<__m256i>; 2];

    #[inline(always)]
    fn plain(self) -> Avx2 {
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

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints = cast(values);
        fn lanes(values: Ints) -> [i32; LANES] = cast(values);
        fn add(a: Ints, b: Ints) -> Ints = halves!(_mm256_add_epi32(a, b));
        fn sub(a: Ints, b: Ints) -> Ints = halves!(_mm256_sub_epi32(a, b));
        fn add_shorts(a: Ints, b: Ints) -> Ints = halves!(_mm256_add_epi16(a, b));
        fn sub_shorts(a: Ints, b: Ints) -> Ints = halves!(_mm256_sub_epi16(a, b));
        fn mul(a: Ints, b: Ints) -> Ints = halves!(_mm256_mullo_epi32(a, b));
        fn min(a: Ints, b: Ints) -> Ints = halves!(_mm256_min_epi32(a, b));
        fn max(a: Ints, b: Ints) -> Ints = halves!(_mm256_max_epi32(a, b));
        fn and(a: Ints, b: Ints) -> Ints = halves!(_mm256_and_si256(a, b));
        fn shift_right(a: Ints, bits: u32) -> Ints = halves!(_mm256_srav_epi32(a, [_mm256_set1_epi32(bits as i32); 2]));

        fn floats(values: [f32; LANES]) -> Floats = cast(values);
        fn float_lanes(values: Floats) -> [f32; LANES] = cast(values);
        fn add_floats(a: Floats, b: Floats) -> Floats = halves!(_mm256_add_ps(a, b));
        fn sub_floats(a: Floats, b: Floats) -> Floats = halves!(_mm256_sub_ps(a, b));
        fn mul_floats(a: Floats, b: Floats) -> Floats = halves!(_mm256_mul_ps(a, b));
        fn div_floats(a: Floats, b: Floats) -> Floats = halves!(_mm256_div_ps(a, b));
        fn mul_add_floats(a: Floats, b: Floats, c: Floats) -> Floats = halves!(_mm256_fmadd_ps(a, b, c));
        fn to_floats(values: Ints) -> Floats = halves!(_mm256_cvtepi32_ps(values));
        fn truncate(values: Floats) -> Ints = halves!(_mm256_cvttps_epi32(values));
    }

    #[inline(always)]
    fn any_below(self, values: Ints, limits: Ints) -> bool {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let [low, high] = halves!(_mm256_cmpgt_epi32(limits, values));
            _mm256_movemask_epi8(_mm256_or_si256(low, high)) != 0
        }
    }

    #[inline(always)]
    fn dot_step(self, sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
        let a: Ints = cast(a);
        let b: Ints = cast(b);
        [self.dot_i16(sums[0], a[0], b[0]), self.dot_i16(sums[1], a[1], b[1])]
    }

    #[inline(always)]
    fn clamp_floats(self, values: Floats, min: Floats, max: Floats) -> Floats {
        // SAFETY: `self` proves the instructions.
        unsafe {
            // Both give their second operand if either is NaN.
            let raised = halves!(_mm256_max_ps(min, values));
            halves!(_mm256_min_ps(max, raised))
        }
    }

    #[inline(always)]
    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Ints {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let bytes = _mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8));
            let values = halves!(_mm256_cvtepu8_epi32([bytes, _mm_unpackhi_epi64(bytes, bytes)]));
            halves!(_mm256_sub_epi32(values, [_mm256_set1_epi32(decoding.offset.into()); 2]))
        }
    }

    #[inline(always)]
    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
        let bytes: [__m128i; 2] = cast(bytes);
        // SAFETY: `self` proves the instructions.
        unsafe {
            let bytes = halves!(_mm_xor_si128(bytes, [_mm_set1_epi8(decoding.flip as i8); 2]));
            let values = halves!(_mm256_cvtepu8_epi16(bytes));
            cast(halves!(_mm256_sub_epi16(values, [_mm256_set1_epi16(decoding.offset.into()); 2])))
        }
    }

    #[inline(always)]
    fn encode(self, values: Ints, encoding: Encoding) -> [u8; LANES] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let zero_point = _mm256_set1_epi16(encoding.zero_point_above_min());
            let shorts = _mm256_adds_epi16(_mm256_packs_epi32(values[0], values[1]), zero_point);
            let bytes = _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256::<1>(shorts));
            // Packing works within each 128 bits, which swaps the middle two groups of four.
            let bytes = _mm_shuffle_epi32::<0b11_01_10_00>(bytes);
            let bytes = _mm_min_epu8(bytes, _mm_set1_epi8(encoding.span() as i8));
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
}
