use core::arch::aarch64::*;

use bytemuck::cast;

use super::dot;
use crate::fast::layout::Layout;
use crate::fast::load;
use crate::fast::shuffle::zip;
use crate::fast::simd::{
    DEPTHWISE_PIXELS, Decoding, Encoding, Factors, GENERAL, LANES, LOOKUP, Multipliers, SIGNED, Simd, Sums, WIDE,
};
use crate::{Cpu, Isa};

/// `DOT` is the number of bytes in its dot products: none, 4 with `sdot`, or 8 with `smmla` too.
#[derive(Clone, Copy)]
pub(crate) struct Neon<const DOT: usize>(());

impl<const DOT: usize> Neon<DOT> {
    const ISA: Isa = [Isa::Neon, Isa::NeonDot, Isa::NeonI8mm][DOT / 4];

    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Self::ISA).then_some(Self(()))
    }
}

impl Neon<0> {
    /// For kernels that are the same with any dot products.
    pub(crate) fn at_least(cpu: Cpu) -> Option<Self> {
        matches!(cpu.isa(), Isa::Neon | Isa::NeonDot | Isa::NeonI8mm).then_some(Self(()))
    }
}

type Ints = [int32x4_t; 4];
type Floats = [float32x4_t; 4];

#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    mantissas: Ints,
    left_shifts: Ints,
    /// Negated, which is how a shift to the right is asked for.
    right_shifts: Ints,
}

/// Applies an instruction to all four registers of its operands.
macro_rules! quarters {
    ($instruction:ident $(::<$shift:literal>)? ($($operand:expr),*)) => {
        each!(4, |quarter| $instruction $(::<$shift>)? ($($operand[quarter]),*))
    };
}

#[inline]
#[target_feature(enable = "neon")]
fn multiply_add(sums: Ints, a: [i16; LANES], b: [i16; LANES]) -> Ints {
    let (a, b): ([int16x8_t; 2], [int16x8_t; 2]) = (cast(a), cast(b));
    [
        vmlal_s16(sums[0], vget_low_s16(a[0]), vget_low_s16(b[0])),
        vmlal_high_s16(sums[1], a[0], b[0]),
        vmlal_s16(sums[2], vget_low_s16(a[1]), vget_low_s16(b[1])),
        vmlal_high_s16(sums[3], a[1], b[1]),
    ]
}

#[inline]
#[target_feature(enable = "neon")]
fn widen(bytes: [u8; LANES], decoding: Decoding) -> [int16x8_t; 2] {
    let (bytes, offset) = (veorq_u8(cast(bytes), vdupq_n_u8(decoding.flip)), vdupq_n_u8(decoding.offset));
    cast([vsubl_u8(vget_low_u8(bytes), vget_low_u8(offset)), vsubl_high_u8(bytes, offset)])
}

impl<const DOT: usize> Simd for Neon<DOT> {
    const LAYOUT: Layout = Layout::of(Self::ISA);

    type Plain = Neon<0>;
    type Ints = Ints;
    type Floats = Floats;
    type Rescale = Rescale;

    #[inline(always)]
    fn plain(self) -> Neon<0> {
        Neon(())
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "dotprod")]
        fn with_dot<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[inline(never)]
        #[target_feature(enable = "dotprod,i8mm")]
        fn with_i8mm<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves the features that go with its `DOT`.
        unsafe {
            match DOT {
                0 => body(),
                4 => with_dot(body),
                _ => with_i8mm(body),
            }
        }
    }

    register_methods! { self;
        fn ints(values: [i32; LANES]) -> Ints { cast(values) }
        fn lanes(values: Ints) -> [i32; LANES] { cast(values) }
        fn add(a: Ints, b: Ints) -> Ints { quarters!(vaddq_s32(a, b)) }
        fn mul(a: Ints, b: Ints) -> Ints { quarters!(vmulq_s32(a, b)) }
        fn min(a: Ints, b: Ints) -> Ints { quarters!(vminq_s32(a, b)) }
        fn max(a: Ints, b: Ints) -> Ints { quarters!(vmaxq_s32(a, b)) }
        fn and(a: Ints, b: Ints) -> Ints { quarters!(vandq_s32(a, b)) }
        fn shift_right(values: Ints, bits: u32) -> Ints {
            quarters!(vshlq_s32(values, [vdupq_n_s32(-(bits as i32)); 4]))
        }

        fn any_below(values: Ints, limits: Ints) -> bool {
            let [a, b, c, d] = quarters!(vcltq_s32(values, limits));
            vmaxvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d))) != 0
        }

        fn floats(values: [f32; LANES]) -> Floats { cast(values) }
        fn float_lanes(values: Floats) -> [f32; LANES] { cast(values) }
        fn add_floats(a: Floats, b: Floats) -> Floats { quarters!(vaddq_f32(a, b)) }
        fn mul_floats(a: Floats, b: Floats) -> Floats { quarters!(vmulq_f32(a, b)) }
        fn div_floats(a: Floats, b: Floats) -> Floats { quarters!(vdivq_f32(a, b)) }
        fn mul_add_floats(a: Floats, b: Floats, c: Floats) -> Floats { quarters!(vfmaq_f32(c, a, b)) }
        fn clamp_floats(values: Floats, min: Floats, max: Floats) -> Floats {
            each!(|at| vminq_f32(vmaxq_f32(values[at], min[at]), max[at]))
        }
        fn to_floats(values: Ints) -> Floats { quarters!(vcvtq_f32_s32(values)) }
        fn truncate(values: Floats) -> Ints { quarters!(vcvtq_s32_f32(values)) }

        fn decode(bytes: [u8; LANES], decoding: Decoding) -> Ints {
            let [low, high] = widen(bytes, decoding);
            [vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)]
        }

        fn widen(bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
            let [first, second] = cast(bytes);
            cast([widen(first, decoding), widen(second, decoding)])
        }

        fn encode(values: Ints, encoding: Encoding) -> [u8; LANES] {
            let zero_point = vdupq_n_s16(encoding.zero_point_above_min());
            let [low, high] =
                each!(|half| vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[2 * half]), values[2 * half + 1]), zero_point));
            let bytes = vminq_u8(vqmovun_high_s16(vqmovun_s16(low), high), vdupq_n_u8(encoding.span()));
            cast(vaddq_u8(bytes, vdupq_n_u8(encoding.lowest_byte())))
        }

        fn lookup(table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
            let mut indices: [uint8x16_t; 4] = cast(bytes);
            let mut found = indices;
            // Each instruction reads 64 entries, and leaves the lanes of other entries as they are.
            for entries in table.as_chunks::<64>().0 {
                let [a, b, c, d] = cast::<_, [uint8x16_t; 4]>(*entries);
                found = quarters!(vqtbx4q_u8(found, [uint8x16x4_t(a, b, c, d); 4], indices));
                indices = quarters!(vsubq_u8(indices, [vdupq_n_u8(64); 4]));
            }
            cast(found)
        }

        fn prepare<const MODE: u8>(multipliers: &Multipliers) -> Rescale {
            let [mantissas, left_shifts, shifts] = cast::<_, [Ints; 3]>(*multipliers);
            Rescale { mantissas, left_shifts, right_shifts: quarters!(vnegq_s32(shifts)) }
        }

        fn rescale<const MODE: u8>(values: Ints, by: &Rescale) -> Ints {
            let values = if MODE == GENERAL { quarters!(vshlq_s32(values, by.left_shifts)) } else { values };
            let mut high = quarters!(vqrdmulhq_s32(values, by.mantissas));
            if MODE == GENERAL || MODE == SIGNED {
                // The shift sends ties up, so a negative value that will be shifted first loses one.
                let signs = if MODE == GENERAL { quarters!(vandq_s32(high, by.right_shifts)) } else { high };
                high = quarters!(vsraq_n_s32::<31>(high, signs));
            }
            quarters!(vrshlq_s32(high, by.right_shifts))
        }

        fn dot_step(sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
            let ([a, next_a], [b, next_b]) = (cast(a), cast(b));
            multiply_add(multiply_add(sums, a, b), next_a, next_b)
        }

        fn dot_bytes(sums: Ints, values: Ints, weights: Ints) -> Ints {
            assert!(DOT > 0);
            each!(|quarter| dot::by_vector(sums[quarter], cast(values[quarter]), cast(weights[quarter])))
        }

        fn interleave<const V: usize>(taps: [[[u8; LANES]; V]; 4]) -> [Ints; V] {
            let (low, high) = (zip::<1>(taps[0][0], taps[1][0]), zip::<1>(taps[2][0], taps[3][0]));
            [cast([zip::<2>(low[0], high[0]), zip::<2>(low[1], high[1])]); V]
        }

        fn sum_bytes(values: &[u8], count: usize) -> i32 {
            let ((blocks, rest), mut sums) = (values[..count].as_chunks::<16>(), vdupq_n_s32(0));
            if !rest.is_empty() {
                let wanted = vcltq_u8(cast(each!(16, |at| at as u8)), vdupq_n_u8(rest.len() as u8));
                sums = vpaddlq_s16(vpaddlq_s8(vandq_s8(cast(load::<16>(&values[count - rest.len()..])), cast(wanted))));
            }
            for &block in blocks {
                sums =
                    if DOT > 0 { dot::by_vector(sums, cast(block), vdupq_n_s8(1)) } else { vpadalq_s16(sums, vpaddlq_s8(cast(block))) };
            }
            vaddvq_s32(sums)
        }
    }

    #[inline(always)]
    unsafe fn byte_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        self,
        sums: &mut Sums<Self::Ints, P, V>,
        factors: Factors<P>,
    ) {
        // SAFETY: `self` proves the instructions that go with its `DOT`, and the rest is the caller's condition.
        unsafe {
            match DOT {
                0 => dot::pair_products::<P, V, WIDTH, STEPS>(sums, factors),
                4 => dot::quad_products::<P, V, WIDTH, STEPS>(sums, factors),
                _ => dot::matrix_products::<P, V, WIDTH, STEPS>(sums, factors),
            }
        }
    }

    #[inline(always)]
    unsafe fn short_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        self,
        sums: &mut Sums<Self::Ints, P, V>,
        factors: Factors<P>,
    ) {
        // SAFETY: `self` proves NEON, and the caller vouches for four values of each pixel in each step, and their weights.
        factors.for_each(
            8 * WIDTH * STEPS,
            #[inline(always)]
            |values, weights| unsafe {
                let values: [_; P] = each!(|pixel| match STEPS {
                    1 => vcombine_s16(values[pixel].cast::<int16x4_t>().read_unaligned(), vdup_n_s16(0)),
                    _ => values[pixel].cast::<int16x8_t>().read_unaligned(),
                },);
                macro_rules! lanes {
                ($($lane:literal)*) => {$(
                    unrolled!(eight < if $lane < 4 * STEPS { WIDTH / 8 } else { 0 } => {
                        let weights = weights.cast::<int16x8_t>().add(WIDTH / 8 * $lane).add(eight).read_unaligned();
                        unrolled!(pixel < P => {
                            let [low, high] = &mut sums[pixel][0].as_chunks_mut().0[eight];
                            *low = vmlal_laneq_s16::<$lane>(*low, vget_low_s16(weights), values[pixel]);
                            *high = vmlal_high_laneq_s16::<$lane>(*high, weights, values[pixel])
                        })
                    }; 0 1);
                )*};
            }
                lanes!(0 1 2 3 4 5 6 7);
            },
        );
    }

    #[inline(always)]
    unsafe fn depthwise_products<const V: usize>(
        self,
        sums: &mut Sums<Self::Ints, DEPTHWISE_PIXELS, V>,
        factors: Factors<DEPTHWISE_PIXELS>,
    ) {
        // The taps need no pairs here, so the one that fills the last pair is left out if its offset is the first's.
        let offsets = match factors.offsets {
            [rest @ .., last] if rest.first() == Some(last) => rest,
            all => all,
        };
        // SAFETY: `self` proves NEON, and the caller vouches for a vector of each tap and of its weights.
        Factors { offsets, ..factors }.for_each(
            2 * LANES,
            #[inline(always)]
            |values, weights| unsafe {
                let weights = weights.cast::<[i16; LANES]>().read_unaligned();
                unrolled!(pixel < DEPTHWISE_PIXELS => {
                sums[pixel][0] =
                    multiply_add(sums[pixel][0], values[pixel].cast::<[i16; LANES]>().read_unaligned(), weights)
            }; 0 1 2 3);
            },
        );
    }
}
