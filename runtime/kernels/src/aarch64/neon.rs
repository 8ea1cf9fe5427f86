use core::arch::aarch64::*;

use bytemuck::cast;

use crate::fast::simd::{Decoding, Encoding, LANES, LOOKUP, Layout, MATRIX_PIXELS, Multipliers, Simd, WIDE, each};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Neon(());

impl Neon {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Neon).then_some(Self(()))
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
        each::<_, 4>(#[inline(always)] |quarter| $instruction $(::<$shift>)? ($($operand[quarter]),*))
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

impl Simd for Neon {
    const LAYOUT: Layout = Layout::of(Isa::Neon);

    type Ints = Ints;
    type Floats = Floats;
    type Rescale = Rescale;
    type MatrixValue = i16;

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints { cast(values) }
        fn lanes(values: Ints) -> [i32; LANES] { cast(values) }
        fn add(a: Ints, b: Ints) -> Ints { quarters!(vaddq_s32(a, b)) }
        fn mul(a: Ints, b: Ints) -> Ints { quarters!(vmulq_s32(a, b)) }
        fn min(a: Ints, b: Ints) -> Ints { quarters!(vminq_s32(a, b)) }
        fn max(a: Ints, b: Ints) -> Ints { quarters!(vmaxq_s32(a, b)) }

        fn floats(values: [f32; LANES]) -> Floats { cast(values) }
        fn float_lanes(values: Floats) -> [f32; LANES] { cast(values) }
        fn add_floats(a: Floats, b: Floats) -> Floats { quarters!(vaddq_f32(a, b)) }
        fn mul_floats(a: Floats, b: Floats) -> Floats { quarters!(vmulq_f32(a, b)) }
        fn div_floats(a: Floats, b: Floats) -> Floats { quarters!(vdivq_f32(a, b)) }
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
            let [low, high] = each(#[inline(always)] |half| {
                let shorts = vqmovn_high_s32(vqmovn_s32(values[2 * half]), values[2 * half + 1]);
                vminq_s16(vmaxq_s16(shorts, vdupq_n_s16(encoding.min)), vdupq_n_s16(encoding.max))
            });
            cast(vaddq_u8(vuzp1q_u8(cast(low), cast(high)), vdupq_n_u8(encoding.zero_point)))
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

        fn prepare<const RECTIFIED: bool>(multipliers: &Multipliers) -> Rescale {
            let [mantissas, left_shifts, shifts] = cast::<_, [Ints; 3]>(*multipliers);
            Rescale { mantissas, left_shifts, right_shifts: quarters!(vnegq_s32(shifts)) }
        }

        fn rescale<const RECTIFIED: bool>(values: Ints, by: &Rescale) -> Ints {
            let values = if RECTIFIED { values } else { quarters!(vshlq_s32(values, by.left_shifts)) };
            let mut high = quarters!(vqrdmulhq_s32(values, by.mantissas));
            if !RECTIFIED {
                // The shift sends ties up, so a negative value that will be shifted first loses one.
                let signs = quarters!(vandq_s32(high, by.right_shifts));
                high = quarters!(vsraq_n_s32::<31>(high, signs));
            }
            quarters!(vrshlq_s32(high, by.right_shifts))
        }

        fn dot_step(sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
            let ([a, next_a], [b, next_b]) = (cast(a), cast(b));
            multiply_add(multiply_add(sums, a, b), next_a, next_b)
        }

        fn depthwise_step<const VECTORS: usize>(
            sums: [Ints; VECTORS],
            taps: [&[[i16; LANES]; VECTORS]; 2],
            weights: &[[[i16; LANES]; VECTORS]; 2]
        ) -> [Ints; VECTORS] {
            [multiply_add(multiply_add(sums[0], taps[0][0], weights[0][0]), taps[1][0], weights[1][0]); VECTORS]
        }
    }

    #[inline(always)]
    unsafe fn matrix_step<const VECTORS: usize, const WIDTH: usize>(
        self,
        sums: &mut [[Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const i16; MATRIX_PIXELS],
        weights: *const i16,
    ) {
        macro_rules! lanes {
            ($values:ident; $($lane:literal)*) => {$(
                for eight in 0..WIDTH / 8 {
                    let weights = vld1q_s16(weights.add(WIDTH * $lane).add(8 * eight));
                    for pixel in 0..MATRIX_PIXELS {
                        let [low, high] = &mut sums[pixel].as_flattened_mut().as_chunks_mut().0[eight];
                        *low = vmlal_lane_s16::<$lane>(*low, vget_low_s16(weights), $values[pixel]);
                        *high = vmlal_high_lane_s16::<$lane>(*high, weights, $values[pixel]);
                    }
                }
            )*};
        }
        // SAFETY: `self` proves NEON, and the caller vouches for four values of each pixel and their weights.
        unsafe {
            let values = values.map(|values| vld1_s16(values));
            lanes!(values; 0 1 2 3);
        }
    }
}
