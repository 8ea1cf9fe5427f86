//! Lanes and micro-kernels in plain Rust, for CPUs that have none of their own.

use core::array::from_fn;

use super::layout::Layout;
use super::micro_kernel::{
    Accumulators, DEPTHWISE_MR, DepthwiseF32, DepthwiseI16, GemmF32, GemmI16, NibbleDot, TileInputs,
};
use super::requantize::{Decoding, Encoding, Multipliers};
use super::simd::{LANES, LOOKUP, Simd, WIDE};
use crate::Isa;
use crate::fixed_point::{high_product, round_shift, shift_left_clamped};
use crate::reference::arithmetic::Bounds;

/// With `NEON`, nearly all operations are 32-bit Arm's assembly, and a value proves that the CPU has it.
#[derive(Clone, Copy)]
pub(crate) struct Portable<const NEON: bool>(());

impl Portable<false> {
    pub(super) const PLAIN: Self = Self(());
}

#[cfg(target_arch = "arm")]
impl Portable<true> {
    pub(super) fn new(cpu: crate::Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Neon32).then_some(Self(()))
    }
}

/// Returns what that assembly gives, if it may be used.
macro_rules! prefer_neon {
    ($($function:ident)::+ ($($argument:expr),*)) => {
        #[cfg(target_arch = "arm")]
        if NEON {
            // SAFETY: `self` proves NEON, which is the only condition.
            return unsafe { crate::arm::$($function)::+($($argument),*) };
        }
    };
}

/// Defines methods that combine two vectors lane by lane.
macro_rules! lane_by_lane {
    ($($name:ident: $type:ident = $function:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, a: Self::$type, b: Self::$type) -> Self::$type {
            prefer_neon!(lanes::$name(&a, &b));
            from_fn(|lane| $function(a[lane], b[lane]))
        }
    )*};
}

impl<const NEON: bool> Simd for Portable<NEON> {
    const LAYOUT: Layout = Layout::of(if NEON { Isa::Neon32 } else { Isa::Portable });

    type Plain = Self;
    type Ints = [i32; LANES];
    type Floats = [f32; LANES];
    type Rescale = Multipliers;

    lane_by_lane! {
        add: Ints = i32::wrapping_add;
        sub: Ints = i32::wrapping_sub;
        add_shorts: Ints = |a, b| in_halves(a, b, i16::wrapping_add);
        sub_shorts: Ints = |a, b| in_halves(a, b, i16::wrapping_sub);
        mul: Ints = i32::wrapping_mul;
        min: Ints = i32::min;
        max: Ints = i32::max;
        and: Ints = core::ops::BitAnd::bitand;
        add_floats: Floats = core::ops::Add::add;
        sub_floats: Floats = core::ops::Sub::sub;
        mul_floats: Floats = core::ops::Mul::mul;
    }

    /// 32-bit NEON has no division.
    #[inline(always)]
    fn div_floats(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] / b[lane])
    }

    fn ints(self, values: [i32; LANES]) -> Self::Ints {
        values
    }

    fn lanes(self, values: Self::Ints) -> [i32; LANES] {
        values
    }

    fn shift_right(self, values: Self::Ints, bits: u32) -> Self::Ints {
        prefer_neon!(lanes::shift_left(&values, &[-(bits as i32); LANES]));
        values.map(|value| value >> bits)
    }

    fn any_below(self, values: Self::Ints, limits: Self::Ints) -> bool {
        values.iter().zip(&limits).any(|(value, limit)| value < limit)
    }

    #[inline(always)]
    fn plain(self) -> Self {
        self
    }

    #[inline(always)]
    fn mul_add_floats(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        prefer_neon!(lanes::mul_add_floats(&a, &b, &c));
        from_fn(|lane| a[lane] * b[lane] + c[lane])
    }

    #[inline(always)]
    fn clamp_floats(self, values: Self::Floats, min: Self::Floats, max: Self::Floats) -> Self::Floats {
        prefer_neon!(lanes::clamp_floats(&values, &min, &max));
        each!(|lane| Bounds { min: min[lane], max: max[lane] }.clamp(values[lane]))
    }

    fn floats(self, values: [f32; LANES]) -> Self::Floats {
        values
    }

    fn float_lanes(self, values: Self::Floats) -> [f32; LANES] {
        values
    }

    fn to_floats(self, values: Self::Ints) -> Self::Floats {
        prefer_neon!(lanes::to_floats(&values));
        values.map(|value| value as f32)
    }

    fn truncate(self, values: Self::Floats) -> Self::Ints {
        prefer_neon!(lanes::truncate(&values));
        values.map(|value| value as i32)
    }

    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Self::Ints {
        prefer_neon!(lanes::decode(&bytes, decoding));
        bytes.map(|byte| decoding.apply(byte).into())
    }

    fn widen(self, bytes: [u8; WIDE], decoding: Decoding) -> [i16; WIDE] {
        prefer_neon!(widen(&bytes, decoding));
        bytes.map(|byte| decoding.apply(byte))
    }

    fn encode(self, values: Self::Ints, Encoding { min, max, zero_point }: Encoding) -> [u8; LANES] {
        prefer_neon!(encode(&values, Encoding { min, max, zero_point }));
        values.map(|value| (value.max(min.into()).min(max.into()) as u8).wrapping_add(zero_point))
    }

    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        bytes.map(|byte| table[usize::from(byte)])
    }

    fn prepare<const MODE: u8>(self, multipliers: &Multipliers) -> Multipliers {
        *multipliers
    }

    fn rescale<const MODE: u8>(self, values: Self::Ints, by: &Multipliers) -> Self::Ints {
        prefer_neon!(rescale(values, by));
        from_fn(|lane| {
            let shifted = shift_left_clamped(values[lane], by.left_shifts[lane] as u32);
            round_shift(high_product(shifted, by.mantissas[lane]), by.right_shifts[lane] as u32)
        })
    }

    #[inline(always)]
    fn dot_step(self, mut sums: Self::Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Self::Ints {
        prefer_neon!(lanes::dot_step(&sums, &a, &b));
        for (a, b) in a.chunks_exact(LANES).zip(b.chunks_exact(LANES)) {
            multiply_add(&mut sums, a, b);
        }
        sums
    }
}

impl GemmI16 for Portable<false> {
    #[inline(always)]
    unsafe fn gemm_i16<const MR: usize, const V: usize, const NR: usize, const UNROLL: usize>(
        self,
        accumulators: &mut Accumulators<Self::Ints, MR, V>,
        inputs: TileInputs<MR>,
    ) {
        let depth = UNROLL * Self::LAYOUT.gemm_i16.depth;
        let turn = inlined!(|values: [*const u8; MR], weights: *const u8| {
            for (row, values) in accumulators.iter_mut().zip(values) {
                for k in 0..depth {
                    // SAFETY: the caller vouches for `depth` values.
                    let value = unsafe { values.cast::<i16>().add(k).read_unaligned() };
                    // SAFETY: the caller vouches for a row of weights for each.
                    let weights = unsafe { weights.cast::<[i16; NR]>().add(k).read_unaligned() };
                    multiply_add(row.as_flattened_mut(), &[value; NR], &weights);
                }
            }
        });
        inputs.for_each(2 * NR * depth, turn);
    }
}

impl DepthwiseI16 for Portable<false> {
    #[inline(always)]
    unsafe fn depthwise_i16<const V: usize>(
        self,
        accumulators: &mut Accumulators<Self::Ints, DEPTHWISE_MR, V>,
        inputs: TileInputs<DEPTHWISE_MR>,
    ) {
        inputs.for_each_pair(4 * LANES, |row, taps, weights| {
            for (tap, values) in taps.into_iter().enumerate() {
                // SAFETY: the caller vouches for a vector of values and of weights for each tap.
                let [values, weights] = unsafe {
                    [values, weights.add(2 * LANES * tap)].map(|from| from.cast::<[i16; LANES]>().read_unaligned())
                };
                multiply_add(&mut accumulators[row][0], &values, &weights);
            }
        });
    }
}

impl<const NEON: bool> NibbleDot for Portable<NEON> {}
impl GemmF32 for Portable<false> {}
impl DepthwiseF32 for Portable<false> {}

#[inline(always)]
fn in_halves(a: i32, b: i32, combine: impl Fn(i16, i16) -> i16) -> i32 {
    let [a, b]: [[i16; 2]; 2] = bytemuck::cast([a, b]);
    bytemuck::cast([combine(a[0], b[0]), combine(a[1], b[1])])
}

#[inline(always)]
fn multiply_add(sums: &mut [i32], a: &[i16], b: &[i16]) {
    for (sum, (&a, &b)) in sums.iter_mut().zip(a.iter().zip(b)) {
        *sum = sum.wrapping_add(i32::from(a) * i32::from(b));
    }
}
