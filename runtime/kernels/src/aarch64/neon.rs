use core::arch::aarch64::*;

use bytemuck::cast;

use crate::fast::simd::{BLOCK, Decoding, Encoding, LANES, MATRIX_PIXELS, Multipliers, Simd};
use crate::{Cpu, Isa};

#[derive(Clone, Copy)]
pub(crate) struct Neon(());

impl Neon {
    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Neon).then_some(Self(()))
    }
}

/// Eight lanes take two registers.
type Ints = [int32x4_t; 2];
type Floats = [float32x4_t; 2];

#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    mantissas: Ints,
    left_shifts: Ints,
    /// Negated, which is how a shift to the right is asked for.
    right_shifts: Ints,
}

/// Applies an instruction to both registers of its operands.
macro_rules! halves {
    ($instruction:ident($($operand:expr),*)) => {
        [$instruction($($operand[0]),*), $instruction($($operand[1]),*)]
    };
}

/// Adds the products of eight pairs of 16-bit values.
#[inline]
#[target_feature(enable = "neon")]
fn multiply_add(sums: Ints, a: int16x8_t, b: int16x8_t) -> Ints {
    [vmlal_s16(sums[0], vget_low_s16(a), vget_low_s16(b)), vmlal_high_s16(sums[1], a, b)]
}

#[inline]
#[target_feature(enable = "neon")]
fn widen(bytes: [u8; BLOCK], decoding: Decoding) -> [int16x8_t; 2] {
    // The offset is a zero point counted from the type's lowest value, so it fits in a byte.
    let (bytes, offset) = (veorq_u8(cast(bytes), vdupq_n_u8(decoding.flip)), vdupq_n_u8(decoding.offset as u8));
    cast([vsubl_u8(vget_low_u8(bytes), vget_low_u8(offset)), vsubl_high_u8(bytes, offset)])
}

impl Simd for Neon {
    const ISA: Isa = Isa::Neon;

    type Ints = Ints;
    type Floats = Floats;
    type Rescale = Rescale;

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints { cast(values) }
        fn lanes(values: Ints) -> [i32; LANES] { cast(values) }
        fn add(a: Ints, b: Ints) -> Ints { halves!(vaddq_s32(a, b)) }
        fn mul(a: Ints, b: Ints) -> Ints { halves!(vmulq_s32(a, b)) }
        fn min(a: Ints, b: Ints) -> Ints { halves!(vminq_s32(a, b)) }
        fn max(a: Ints, b: Ints) -> Ints { halves!(vmaxq_s32(a, b)) }

        fn floats(values: [f32; LANES]) -> Floats { cast(values) }
        fn float_lanes(values: Floats) -> [f32; LANES] { cast(values) }
        fn add_floats(a: Floats, b: Floats) -> Floats { halves!(vaddq_f32(a, b)) }
        fn mul_floats(a: Floats, b: Floats) -> Floats { halves!(vmulq_f32(a, b)) }
        fn div_floats(a: Floats, b: Floats) -> Floats { halves!(vdivq_f32(a, b)) }
        fn to_floats(values: Ints) -> Floats { halves!(vcvtq_f32_s32(values)) }
        fn truncate(values: Floats) -> Ints { halves!(vcvtq_s32_f32(values)) }

        fn decode(bytes: [u8; BLOCK], decoding: Decoding) -> [Ints; 2] {
            let [low, high] = widen(bytes, decoding);
            [[vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low)], [vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)]]
        }

        fn widen(bytes: [u8; BLOCK], decoding: Decoding) -> [i16; BLOCK] { cast(widen(bytes, decoding)) }

        fn encode(values: [Ints; 2], encoding: Encoding) -> [u8; BLOCK] {
            let [low, high] = values;
            let shorts = [vqmovn_high_s32(vqmovn_s32(low[0]), low[1]), vqmovn_high_s32(vqmovn_s32(high[0]), high[1])];
            let shorts = halves!(vmaxq_s16(shorts, [vdupq_n_s16(encoding.min); 2]));
            let shorts = halves!(vminq_s16(shorts, [vdupq_n_s16(encoding.max); 2]));
            cast(vaddq_u8(vuzp1q_u8(cast(shorts[0]), cast(shorts[1])), vdupq_n_u8(encoding.zero_point)))
        }

        fn lookup(table: &[u8; 256], bytes: [u8; 2 * BLOCK]) -> [u8; 2 * BLOCK] {
            let mut indices: [uint8x16_t; 2] = cast(bytes);
            let mut found = indices;
            // Each instruction reads a quarter of the table, and leaves the lanes of other quarters as they are.
            for quarter in table.as_chunks::<64>().0 {
                let [a, b, c, d] = cast::<_, [uint8x16_t; 4]>(*quarter);
                found = halves!(vqtbx4q_u8(found, [uint8x16x4_t(a, b, c, d); 2], indices));
                indices = halves!(vsubq_u8(indices, [vdupq_n_u8(64); 2]));
            }
            cast(found)
        }

        fn prepare<const RECTIFIED: bool>(multipliers: &Multipliers) -> Rescale {
            let shifts: Ints = cast(multipliers.right_shifts);
            Rescale {
                mantissas: cast(multipliers.mantissas),
                left_shifts: cast(multipliers.left_shifts),
                right_shifts: halves!(vnegq_s32(shifts)),
            }
        }

        fn rescale<const RECTIFIED: bool>(values: Ints, by: &Rescale) -> Ints {
            let values = if RECTIFIED { values } else { halves!(vshlq_s32(values, by.left_shifts)) };
            let mut high = halves!(vqrdmulhq_s32(values, by.mantissas));
            if !RECTIFIED {
                // The shift sends ties up, so a negative value that will be shifted first loses one.
                let signs = halves!(vandq_s32(high, by.right_shifts));
                high = [vsraq_n_s32::<31>(high[0], signs[0]), vsraq_n_s32::<31>(high[1], signs[1])];
            }
            halves!(vrshlq_s32(high, by.right_shifts))
        }

        fn dot_step(sums: Ints, a: [i16; BLOCK], b: [i16; BLOCK]) -> Ints {
            let (a, b): ([int16x8_t; 2], [int16x8_t; 2]) = (cast(a), cast(b));
            multiply_add(multiply_add(sums, a[0], b[0]), a[1], b[1])
        }

        fn depthwise_step(sums: [Ints; 2], taps: [[i16; BLOCK]; 2], weights: &[[i16; BLOCK]; 2]) -> [Ints; 2] {
            let (taps, weights): ([[int16x8_t; 2]; 2], [[int16x8_t; 2]; 2]) = (cast(taps), cast(*weights));
            let sums = halves!(multiply_add(sums, taps[0], weights[0]));
            halves!(multiply_add(sums, taps[1], weights[1]))
        }
    }

    #[inline(always)]
    unsafe fn matrix_step<const VECTORS: usize>(
        self,
        sums: &mut [[Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const i16; MATRIX_PIXELS],
        weights: *const i16,
    ) {
        macro_rules! lanes {
            ($values:ident; $($lane:literal)*) => {$(
                for vector in 0..VECTORS {
                    let weights = vld1q_s16(weights.add(($lane * VECTORS + vector) * LANES));
                    for pixel in 0..MATRIX_PIXELS {
                        let [low, high] = &mut sums[pixel][vector];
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
