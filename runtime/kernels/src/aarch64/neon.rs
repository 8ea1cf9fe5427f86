//! NEON's lanes, which are the same with any dot products.

use core::arch::aarch64::*;

use bytemuck::cast;

use crate::fast::layout::Layout;
use crate::fast::requantize::{Decoding, Encoding, GENERAL, Multipliers, SIGNED};
use crate::fast::simd::{LANES, LOOKUP, Simd, WIDE};
use crate::{Cpu, Isa};

/// Proof of NEON. `DOT` is the number of bytes in its dot products: none, 4 with `sdot`, or 8 with `smmla` too.
#[derive(Clone, Copy)]
pub(crate) struct Neon<const DOT: usize>(());

pub(crate) type PlainNeon = Neon<0>;
pub(crate) type NeonDot = Neon<4>;
pub(crate) type NeonI8mm = Neon<8>;

impl<const DOT: usize> Neon<DOT> {
    const ISA: Isa = match DOT {
        0 => Isa::Neon,
        4 => Isa::NeonDot,
        _ => Isa::NeonI8mm,
    };

    pub(crate) fn new(cpu: Cpu) -> Option<Self> {
        (cpu.isa() == Self::ISA).then_some(Self(()))
    }

    /// Proves these instructions, also where the CPU has more.
    pub(crate) fn at_least(cpu: Cpu) -> Option<Self> {
        let has_them = match cpu.isa() {
            Isa::Neon => DOT == 0,
            Isa::NeonDot => DOT <= 4,
            Isa::NeonI8mm => true,
            _ => false,
        };
        has_them.then_some(Self(()))
    }
}

pub(super) type Ints = [int32x4_t; 4];
pub(super) type Floats = [float32x4_t; 4];

/// The fraction bits that fit in 16 beside any result that a byte can tell apart.
const SPARE_BITS: i32 = 7;

#[derive(Clone, Copy)]
pub(crate) struct Rescale {
    mantissas: Ints,
    /// The quick modes have none before their product. They keep those of [`Simd::requantize`] here.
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

#[inline(always)]
fn shorts(values: Ints) -> [int16x8_t; 4] {
    cast(values)
}

/// Adds `a * b` to `sums`, lane by lane.
#[inline]
#[target_feature(enable = "neon")]
pub(super) fn multiply_add(sums: Ints, a: [i16; LANES], b: [i16; LANES]) -> Ints {
    let a: [int16x8_t; 2] = cast(a);
    let b: [int16x8_t; 2] = cast(b);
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
    let bytes = veorq_u8(cast(bytes), vdupq_n_u8(decoding.flip));
    let offset = vdupq_n_u8(decoding.offset);
    cast([vsubl_u8(vget_low_u8(bytes), vget_low_u8(offset)), vsubl_high_u8(bytes, offset)])
}

impl<const DOT: usize> Simd for Neon<DOT> {
    const LAYOUT: Layout = Layout::of(Self::ISA);

    type Plain = PlainNeon;
    type Ints = Ints;
    type Floats = Floats;
    type Rescale = Rescale;

    #[inline(always)]
    fn plain(self) -> PlainNeon {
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

    register_methods! {
        fn ints(values: [i32; LANES]) -> Ints = cast(values);
        fn lanes(values: Ints) -> [i32; LANES] = cast(values);
        fn add(a: Ints, b: Ints) -> Ints = quarters!(vaddq_s32(a, b));
        fn sub(a: Ints, b: Ints) -> Ints = quarters!(vsubq_s32(a, b));
        fn add_shorts(a: Ints, b: Ints) -> Ints = cast(quarters!(vaddq_s16(shorts(a), shorts(b))));
        fn sub_shorts(a: Ints, b: Ints) -> Ints = cast(quarters!(vsubq_s16(shorts(a), shorts(b))));
        fn mul(a: Ints, b: Ints) -> Ints = quarters!(vmulq_s32(a, b));
        fn min(a: Ints, b: Ints) -> Ints = quarters!(vminq_s32(a, b));
        fn max(a: Ints, b: Ints) -> Ints = quarters!(vmaxq_s32(a, b));
        fn and(a: Ints, b: Ints) -> Ints = quarters!(vandq_s32(a, b));
        fn shift_right(a: Ints, bits: u32) -> Ints = quarters!(vshlq_s32(a, [vdupq_n_s32(-(bits as i32)); 4]));

        fn floats(values: [f32; LANES]) -> Floats = cast(values);
        fn float_lanes(values: Floats) -> [f32; LANES] = cast(values);
        fn add_floats(a: Floats, b: Floats) -> Floats = quarters!(vaddq_f32(a, b));
        fn sub_floats(a: Floats, b: Floats) -> Floats = quarters!(vsubq_f32(a, b));
        fn mul_floats(a: Floats, b: Floats) -> Floats = quarters!(vmulq_f32(a, b));
        fn div_floats(a: Floats, b: Floats) -> Floats = quarters!(vdivq_f32(a, b));
        fn mul_add_floats(a: Floats, b: Floats, c: Floats) -> Floats = quarters!(vfmaq_f32(c, a, b));
        fn to_floats(values: Ints) -> Floats = quarters!(vcvtq_f32_s32(values));
        fn truncate(values: Floats) -> Ints = quarters!(vcvtq_s32_f32(values));
    }

    #[inline(always)]
    fn any_below(self, values: Ints, limits: Ints) -> bool {
        // SAFETY: `self` proves NEON.
        unsafe {
            let [a, b, c, d] = quarters!(vcltq_s32(values, limits));
            vmaxvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d))) != 0
        }
    }

    #[inline(always)]
    fn dot_step(self, sums: Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Ints {
        let [a, next_a] = cast(a);
        let [b, next_b] = cast(b);
        // SAFETY: `self` proves NEON.
        unsafe { multiply_add(multiply_add(sums, a, b), next_a, next_b) }
    }

    #[inline(always)]
    fn clamp_floats(self, values: Floats, min: Floats, max: Floats) -> Floats {
        // SAFETY: `self` proves NEON.
        each!(|quarter| unsafe { vminq_f32(vmaxq_f32(values[quarter], min[quarter]), max[quarter]) })
    }

    #[inline(always)]
    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Ints {
        // SAFETY: `self` proves NEON.
        unsafe {
            let [low, high] = widen(bytes, decoding);
            [vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)]
        }
    }

    #[inline(always)]
    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
        let [first, second] = cast(bytes);
        // SAFETY: `self` proves NEON.
        cast(unsafe { [widen(first, decoding), widen(second, decoding)] })
    }

    #[inline(always)]
    fn encode(self, values: Ints, encoding: Encoding) -> [u8; LANES] {
        // SAFETY: `self` proves NEON.
        unsafe {
            let zero_point = vdupq_n_s16(encoding.zero_point_above_min());
            let [low, high] = each!(|half| {
                let shorts = vqmovn_high_s32(vqmovn_s32(values[2 * half]), values[2 * half + 1]);
                vqaddq_s16(shorts, zero_point)
            });
            let bytes = vminq_u8(vqmovun_high_s16(vqmovun_s16(low), high), vdupq_n_u8(encoding.span()));
            cast(vaddq_u8(bytes, vdupq_n_u8(encoding.lowest_byte())))
        }
    }

    /// Each instruction reads 64 entries, and gives 0 for the others. `tbl` and `orr` are no slower than `tbx` on any core.
    #[inline(always)]
    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        let mut indices: [uint8x16_t; 4] = cast(bytes);
        let mut found: [uint8x16_t; 4] = cast([0u8; LOOKUP]);
        for entries in table.as_chunks::<64>().0 {
            let [a, b, c, d] = cast::<_, [uint8x16_t; 4]>(*entries);
            // SAFETY: `self` proves NEON.
            unsafe {
                let entries = quarters!(vqtbl4q_u8([uint8x16x4_t(a, b, c, d); 4], indices));
                found = quarters!(vorrq_u8(found, entries));
                indices = quarters!(vsubq_u8(indices, [vdupq_n_u8(64); 4]));
            }
        }
        cast(found)
    }

    #[inline(always)]
    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Rescale {
        let [mantissas, left_shifts, shifts] = cast::<_, [Ints; 3]>(*multipliers);
        // SAFETY: `self` proves NEON.
        let right_shifts = unsafe { quarters!(vnegq_s32(shifts)) };
        let left_shifts = if MODE == GENERAL { left_shifts } else { self.sub(self.splat(16 + SPARE_BITS), shifts) };
        Rescale { mantissas, left_shifts, right_shifts }
    }

    /// The quick modes shift each result into the upper half of its lane, with [`SPARE_BITS`] below it, and round only when
    /// they narrow it to a byte. That takes 2 instructions less than narrowing twice, and 4 less of the one pipe that shifts.
    #[inline(always)]
    fn requantize<const MODE: u8>(self, values: Ints, by: &Rescale, encoding: Encoding) -> [u8; LANES] {
        if MODE == GENERAL {
            return self.encode(self.rescale::<MODE>(values, by), encoding);
        }
        // SAFETY: `self` proves NEON.
        unsafe {
            let mut high = quarters!(vqrdmulhq_s32(values, by.mantissas));
            if MODE == SIGNED {
                high = quarters!(vsraq_n_s32::<31>(high, high));
            }
            let shifted = shorts(quarters!(vqshlq_s32(high, by.left_shifts)));
            let zero_point = vdupq_n_s16(encoding.zero_point_above_min() << SPARE_BITS);
            let [low, high] =
                each!(|half| vqaddq_s16(vuzp2q_s16(shifted[2 * half], shifted[2 * half + 1]), zero_point));
            let bytes = vqrshrun_high_n_s16::<SPARE_BITS>(vqrshrun_n_s16::<SPARE_BITS>(low), high);
            cast(vaddq_u8(vminq_u8(bytes, vdupq_n_u8(encoding.span())), vdupq_n_u8(encoding.lowest_byte())))
        }
    }

    /// NEON has an instruction for each of the two roundings. The second sends ties up, so a negative value that will
    /// be shifted first loses one.
    #[inline(always)]
    fn rescale<const MODE: u8>(self, values: Ints, by: &Rescale) -> Ints {
        // SAFETY: `self` proves NEON.
        unsafe {
            let values = if MODE == GENERAL { quarters!(vqshlq_s32(values, by.left_shifts)) } else { values };
            let mut high = quarters!(vqrdmulhq_s32(values, by.mantissas));
            if MODE == GENERAL || MODE == SIGNED {
                // A negated shift has its sign bit set unless it is zero.
                let signs = if MODE == GENERAL { quarters!(vandq_s32(high, by.right_shifts)) } else { high };
                high = quarters!(vsraq_n_s32::<31>(high, signs));
            }
            quarters!(vrshlq_s32(high, by.right_shifts))
        }
    }
}
