//! 128-bit registers, for CPUs without AVX2.

use core::arch::x86_64::*;

use bytemuck::cast;

use super::ODD;
use crate::fast::layout::Layout;
use crate::fast::micro_kernel::{
    Accumulators, DEPTHWISE_MR, DepthwiseF32, DepthwiseI16, GemmF32, GemmI16, NibbleDot, TileInputs,
};
use crate::fast::requantize::{Decoding, Encoding, GENERAL, Multipliers};
use crate::fast::shuffle::zip;
use crate::fast::simd::{LANES, LOOKUP, Simd, WIDE};
use crate::{Cpu, Isa};

/// Proof of SSE4.1.
#[derive(Clone, Copy)]
pub(crate) struct Sse(());

type Ints = [__m128i; 4];
type Floats = [__m128; 4];

/// Lanes cannot shift by different amounts here, so they are multiplied by powers of two.
#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    mantissas: Ints,
    /// `2^left_shift`.
    gains: Ints,
    /// The least and the largest value that the gain has room for.
    limits: [Ints; 2],
    /// `2^(31 - right_shift)`, for [`Sse::high_product`].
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

    /// Adds to each sum the products of its lane's two 16-bit values in `a` and in `b`.
    #[inline(always)]
    fn dot_i16(self, sums: __m128i, a: __m128i, b: __m128i) -> __m128i {
        // SAFETY: `self` proves the instructions, and the assembly is empty.
        unsafe {
            let mut sums = _mm_add_epi32(sums, _mm_madd_epi16(a, b));
            // Hidden from the compiler, which would otherwise regroup a tile's additions and run out of registers.
            core::arch::asm!("/* {0} */", inout(xmm_reg) sums, options(nomem, nostack, preserves_flags));
            sums
        }
    }

    /// `a * b / 2^31`, ties up.
    #[inline(always)]
    fn high_product<const IS_SIGNED: bool>(self, a: __m128i, b: __m128i) -> __m128i {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let of_even_lanes = inlined!(|a, b| {
                let product = if IS_SIGNED { _mm_mul_epi32(a, b) } else { _mm_mul_epu32(a, b) };
                _mm_add_epi64(product, _mm_set1_epi64x(1 << 30))
            });
            let even = of_even_lanes(a, b);
            let odd = of_even_lanes(_mm_shuffle_epi32::<ODD>(a), _mm_shuffle_epi32::<ODD>(b));
            // Bits 31 to 62 move to the lower half of an even lane's product, and to the upper half of an odd one's.
            _mm_blend_epi16::<0xcc>(_mm_srli_epi64::<31>(even), _mm_add_epi64(odd, odd))
        }
    }

    #[inline(always)]
    fn widen_register(self, bytes: [u8; LANES], decoding: Decoding) -> [__m128i; 2] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let bytes = _mm_xor_si128(cast(bytes), _mm_set1_epi8(decoding.flip as i8));
            let offset = _mm_set1_epi16(decoding.offset.into());
            let low = _mm_unpacklo_epi8(bytes, _mm_setzero_si128());
            let high = _mm_unpackhi_epi8(bytes, _mm_setzero_si128());
            [_mm_sub_epi16(low, offset), _mm_sub_epi16(high, offset)]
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

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints = cast(values);
        fn lanes(values: Ints) -> [i32; LANES] = cast(values);
        fn add(a: Ints, b: Ints) -> Ints = quarters!(_mm_add_epi32(a, b));
        fn sub(a: Ints, b: Ints) -> Ints = quarters!(_mm_sub_epi32(a, b));
        fn add_shorts(a: Ints, b: Ints) -> Ints = quarters!(_mm_add_epi16(a, b));
        fn sub_shorts(a: Ints, b: Ints) -> Ints = quarters!(_mm_sub_epi16(a, b));
        fn mul(a: Ints, b: Ints) -> Ints = quarters!(_mm_mullo_epi32(a, b));
        fn min(a: Ints, b: Ints) -> Ints = quarters!(_mm_min_epi32(a, b));
        fn max(a: Ints, b: Ints) -> Ints = quarters!(_mm_max_epi32(a, b));
        fn and(a: Ints, b: Ints) -> Ints = quarters!(_mm_and_si128(a, b));
        fn shift_right(a: Ints, bits: u32) -> Ints = quarters!(_mm_sra_epi32(a, [_mm_cvtsi32_si128(bits as i32); 4]));

        fn floats(values: [f32; LANES]) -> Floats = cast(values);
        fn float_lanes(values: Floats) -> [f32; LANES] = cast(values);
        fn add_floats(a: Floats, b: Floats) -> Floats = quarters!(_mm_add_ps(a, b));
        fn sub_floats(a: Floats, b: Floats) -> Floats = quarters!(_mm_sub_ps(a, b));
        fn mul_floats(a: Floats, b: Floats) -> Floats = quarters!(_mm_mul_ps(a, b));
        fn div_floats(a: Floats, b: Floats) -> Floats = quarters!(_mm_div_ps(a, b));
        fn to_floats(values: Ints) -> Floats = quarters!(_mm_cvtepi32_ps(values));
        fn truncate(values: Floats) -> Ints = quarters!(_mm_cvttps_epi32(values));
    }

    #[inline(always)]
    fn any_below(self, values: Ints, limits: Ints) -> bool {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let [a, b, c, d] = quarters!(_mm_cmpgt_epi32(limits, values));
            _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(a, b), _mm_or_si128(c, d))) != 0
        }
    }

    #[inline(always)]
    fn dot_step(self, sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
        let a: Ints = cast(a);
        let b: Ints = cast(b);
        // SAFETY: `self` proves the instruction.
        self.add(sums, unsafe { quarters!(_mm_madd_epi16(a, b)) })
    }

    #[inline(always)]
    fn mul_add_floats(self, a: Floats, b: Floats, c: Floats) -> Floats {
        self.add_floats(self.mul_floats(a, b), c)
    }

    #[inline(always)]
    fn clamp_floats(self, values: Floats, min: Floats, max: Floats) -> Floats {
        // SAFETY: `self` proves the instructions.
        unsafe {
            // Both give their second operand if either is NaN.
            let raised = quarters!(_mm_max_ps(min, values));
            quarters!(_mm_min_ps(max, raised))
        }
    }

    #[inline(always)]
    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Ints {
        let [low, high] = self.widen_register(bytes, decoding);
        // SAFETY: `self` proves the instructions.
        unsafe {
            let fours = [low, _mm_unpackhi_epi64(low, low), high, _mm_unpackhi_epi64(high, high)];
            quarters!(_mm_cvtepi16_epi32(fours))
        }
    }

    #[inline(always)]
    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
        let [first, second] = cast(bytes);
        cast([self.widen_register(first, decoding), self.widen_register(second, decoding)])
    }

    #[inline(always)]
    fn encode(self, values: Ints, encoding: Encoding) -> [u8; LANES] {
        // SAFETY: `self` proves the instructions.
        unsafe {
            let zero_point = _mm_set1_epi16(encoding.zero_point_above_min());
            let [low, high] =
                each!(|half| _mm_adds_epi16(_mm_packs_epi32(values[2 * half], values[2 * half + 1]), zero_point));
            let bytes = _mm_min_epu8(_mm_packus_epi16(low, high), _mm_set1_epi8(encoding.span() as i8));
            cast(_mm_add_epi8(bytes, _mm_set1_epi8(encoding.lowest_byte() as i8)))
        }
    }

    /// A byte at a time, as shuffles are slow on these CPUs.
    #[inline(always)]
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        bytes.map(|byte| table[usize::from(byte)])
    }

    #[inline(always)]
    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Rescale {
        Rescale {
            mantissas: cast(multipliers.mantissas),
            gains: cast(multipliers.left_shifts.map(|shift| 1u32.wrapping_shl(shift as u32))),
            limits: [i32::MIN, i32::MAX]
                .map(|end| cast(multipliers.left_shifts.map(|shift| end.wrapping_shr(shift as u32)))),
            losses: cast(multipliers.right_shifts.map(|shift| (1u32 << 31).wrapping_shr(shift as u32))),
        }
    }

    #[inline(always)]
    fn rescale<const MODE: u8>(self, values: Ints, by: &Rescale) -> Ints {
        let values = match MODE {
            GENERAL => self.mul(self.min(self.max(values, by.limits[0]), by.limits[1]), by.gains),
            _ => values,
        };
        each!(|quarter| {
            let high = self.high_product::<true>(values[quarter], by.mantissas[quarter]);
            // Rounding the magnitude with ties up sends the value's ties away from zero.
            // SAFETY: `self` proves the instructions.
            unsafe { _mm_sign_epi32(self.high_product::<false>(_mm_abs_epi32(high), by.losses[quarter]), high) }
        })
    }
}

impl GemmI16 for Sse {
    #[inline(always)]
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let broadcast = inlined!(|word| self.splat(word)[0]);
        let multiply_add = inlined!(|sums, values, weights| self.dot_i16(sums, values, weights));
        // SAFETY: a step is four bytes, so the condition is the caller's.
        unsafe { super::gemm::<_, 4, MR, V, NR, UNROLL>(accumulators, inputs, broadcast, multiply_add) }
    }
}

impl DepthwiseI16 for Sse {
    #[inline(always)]
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<Ints, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        let TileInputs { windows, offsets, weights, prefetch, pipeline } = inputs;
        // A row at a time, as the accumulators of all would take every register.
        unroll4!(DEPTHWISE_MR, |row| {
            let sums = &mut accumulators[row][0];
            let turn = inlined!(|_, taps: [*const u8; 2], weights: *const u8| {
                unroll4!(4, |quarter| {
                    // SAFETY: the caller vouches for two registers of each tap, and for four of their weights.
                    unsafe {
                        let [first, second] = [0, 1].map(|tap| taps[tap].cast::<[u8; 16]>().add(quarter / 2).read());
                        let pairs = cast(zip::<2>(first, second)[quarter % 2]);
                        let weights = _mm_loadu_si128(weights.add(16 * quarter).cast());
                        sums[quarter] = self.dot_i16(sums[quarter], pairs, weights);
                    }
                });
            });
            TileInputs { windows: [windows[row]], offsets, weights, prefetch, pipeline }.for_each_pair(64, turn);
        });
    }
}

impl GemmF32 for Sse {}
impl DepthwiseF32 for Sse {}

impl NibbleDot for Sse {
    #[inline(always)]
    fn dot_nibbles(self, sums: Ints, weights: Ints, values: i32) -> Ints {
        // SAFETY: `self` proves the instructions.
        let products = each!(|at| unsafe {
            _mm_madd_epi16(_mm_maddubs_epi16(weights[at], _mm_set1_epi32(values)), _mm_set1_epi16(1))
        });
        self.add(sums, products)
    }
}
