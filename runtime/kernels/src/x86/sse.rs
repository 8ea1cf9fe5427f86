//! 128-bit registers, for CPUs without AVX2.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::{ODD, products_method};
use crate::fast::layout::Layout;
use crate::fast::shuffle::zip;
use crate::fast::simd::{
    DEPTHWISE_PIXELS, Decoding, Encoding, Factors, GENERAL, LANES, LOOKUP, Multipliers, Simd, Sums, WIDE,
};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Sse(());

type Ints = [__m128i; 4];
type Floats = [__m128; 4];

/// Lanes cannot shift by different amounts here, so they are multiplied by powers of two.
#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    mantissas: Ints,
    gains: Ints,
    /// Times 2^-31.
    losses: Ints,
}

/// Applies an instruction to all four registers of its operands.
macro_rules! quarters {
    ($instruction:ident($($operand:expr),*)) => {
        each!(4, |quarter| $instruction($($operand[quarter]),*))
    };
}

impl Sse {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Sse41).then_some(Self(()))
    }

    register_methods! { self;
        fn add_pair_products(sums: __m128i, a: __m128i, b: __m128i) -> __m128i {
            let mut sums = _mm_add_epi32(sums, _mm_madd_epi16(a, b));
            // Hidden from the compiler, which would otherwise regroup a tile's additions and run out of registers.
            core::arch::asm!("/* {0} */", inout(xmm_reg) sums, options(nomem, nostack, preserves_flags));
            sums
        }

        // `a * b / 2^31`, ties up.
        fn high_product<const IS_SIGNED: bool>(a: __m128i, b: __m128i) -> __m128i {
            let [even, odd] = each!(|parity| {
                let (a, b) =
                    if parity == 0 { (a, b) } else { (_mm_shuffle_epi32::<ODD>(a), _mm_shuffle_epi32::<ODD>(b)) };
                _mm_add_epi64(if IS_SIGNED { _mm_mul_epi32(a, b) } else { _mm_mul_epu32(a, b) }, _mm_set1_epi64x(1 << 30))
            });
            _mm_blend_epi16::<0xcc>(_mm_srli_epi64::<31>(even), _mm_add_epi64(odd, odd))
        }

        fn widen_register(bytes: [u8; LANES], decoding: Decoding) -> [__m128i; 2] {
            let (bytes, zero) = (_mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8)), _mm_setzero_si128());
            let offset = _mm_set1_epi16(decoding.offset.into());
            [_mm_sub_epi16(_mm_unpacklo_epi8(bytes, zero), offset), _mm_sub_epi16(_mm_unpackhi_epi8(bytes, zero), offset)]
        }
    }
}

impl Simd for Sse {
    const LAYOUT: Layout = Layout::of(Isa::Sse41);

    type Plain = Self;
    type Ints = Ints;
    type Floats = Floats;
    type Rescale = Rescale;

    #[inline(always)]
    fn plain(self) -> Self {
        self
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "sse4.1")]
        fn with_sse<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves SSE4.1.
        unsafe { with_sse(body) }
    }

    register_methods! { self;
        fn ints(values: [i32; LANES]) -> Ints { cast(values) }
        fn lanes(values: Ints) -> [i32; LANES] { cast(values) }
        fn add(a: Ints, b: Ints) -> Ints { quarters!(_mm_add_epi32(a, b)) }
        fn mul(a: Ints, b: Ints) -> Ints { quarters!(_mm_mullo_epi32(a, b)) }
        fn min(a: Ints, b: Ints) -> Ints { quarters!(_mm_min_epi32(a, b)) }
        fn max(a: Ints, b: Ints) -> Ints { quarters!(_mm_max_epi32(a, b)) }
        fn and(a: Ints, b: Ints) -> Ints { quarters!(_mm_and_si128(a, b)) }
        fn shift_right(values: Ints, bits: u32) -> Ints {
            quarters!(_mm_sra_epi32(values, [_mm_cvtsi32_si128(bits as i32); 4]))
        }

        fn any_below(values: Ints, limits: Ints) -> bool {
            let [a, b, c, d] = quarters!(_mm_cmpgt_epi32(limits, values));
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) != 0
        }

        fn floats(values: [f32; LANES]) -> Floats { cast(values) }
        fn float_lanes(values: Floats) -> [f32; LANES] { cast(values) }
        fn add_floats(a: Floats, b: Floats) -> Floats { quarters!(_mm_add_ps(a, b)) }
        fn mul_floats(a: Floats, b: Floats) -> Floats { quarters!(_mm_mul_ps(a, b)) }
        fn div_floats(a: Floats, b: Floats) -> Floats { quarters!(_mm_div_ps(a, b)) }
        fn mul_add_floats(a: Floats, b: Floats, c: Floats) -> Floats { self.add_floats(self.mul_floats(a, b), c) }
        fn to_floats(values: Ints) -> Floats { quarters!(_mm_cvtepi32_ps(values)) }
        fn truncate(values: Floats) -> Ints { quarters!(_mm_cvttps_epi32(values)) }

        fn clamp_floats(values: Floats, min: Floats, max: Floats) -> Floats {
            let raised = quarters!(_mm_max_ps(min, values));
            quarters!(_mm_min_ps(max, raised))
        }

        fn decode(bytes: [u8; LANES], decoding: Decoding) -> Ints {
            let [low, high] = self.widen_register(bytes, decoding);
            quarters!(_mm_cvtepi16_epi32([low, _mm_unpackhi_epi64(low, low), high, _mm_unpackhi_epi64(high, high)]))
        }

        fn widen(bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
            let [first, second] = cast(bytes);
            cast([self.widen_register(first, decoding), self.widen_register(second, decoding)])
        }

        fn encode(values: Ints, encoding: Encoding) -> [u8; LANES] {
            let zero_point = _mm_set1_epi16(encoding.zero_point_above_min());
            let [low, high] =
                each!(|half| _mm_adds_epi16(_mm_packs_epi32(values[2 * half], values[2 * half + 1]), zero_point));
            let bytes = _mm_min_epu8(_mm_packus_epi16(low, high), _mm_set1_epi8(encoding.span() as i8));
            cast(_mm_add_epi8(bytes, _mm_set1_epi8(encoding.lowest_byte() as i8)))
        }

        // Shuffles are slow on these CPUs.
        fn lookup(table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] { bytes.map(|byte| table[usize::from(byte)]) }

        fn prepare<const MODE: u8>(multipliers: &Multipliers) -> Rescale {
            Rescale {
                mantissas: cast(multipliers.mantissas),
                gains: cast(multipliers.left_shifts.map(|shift| 1u32.wrapping_shl(shift as u32))),
                losses: cast(multipliers.right_shifts.map(|shift| (1u32 << 31).wrapping_shr(shift as u32))),
            }
        }

        fn rescale<const MODE: u8>(values: Ints, by: &Rescale) -> Ints {
            let values = if MODE == GENERAL { self.mul(values, by.gains) } else { values };
            each!(|quarter| {
                let high = self.high_product::<true>(values[quarter], by.mantissas[quarter]);
                _mm_sign_epi32(self.high_product::<false>(_mm_abs_epi32(high), by.losses[quarter]), high)
            })
        }

        fn dot_step(sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
            let (a, b): (Ints, Ints) = (cast(a), cast(b));
            self.add(sums, quarters!(_mm_madd_epi16(a, b)))
        }
    }

    products_method!(short_products, add_pair_products, __m128i, 4);

    #[inline(always)]
    unsafe fn depthwise_products<const V: usize>(
        self,
        sums: &mut Sums<Self::Ints, DEPTHWISE_PIXELS, V>,
        factors: Factors<DEPTHWISE_PIXELS>,
    ) {
        // A pixel at a time, as the sums of all would take every register.
        unrolled!(pixel < DEPTHWISE_PIXELS => {
            let sums = &mut sums[pixel][0];
            let one =
                Factors { windows: [factors.windows[pixel]], offsets: factors.offsets, weights: factors.weights, ahead: factors.ahead };
            // SAFETY: `self` proves the instructions, and the caller vouches for two registers of each tap and of its weights.
            one.for_each_pair(64, #[inline(always)] |_, taps, weights| unsafe {
                unrolled!(quarter < 4 => {
                    let [first, second] = [0, 1].map(|tap| taps[tap].cast::<[u8; 16]>().add(quarter / 2).read());
                    let pairs = cast(zip::<2>(first, second)[quarter % 2]);
                    sums[quarter] =
                        self.add_pair_products(sums[quarter], pairs, _mm_loadu_si128(weights.add(16 * quarter).cast()))
                }; 0 1 2 3);
            })
        }; 0 1 2 3);
    }
}
