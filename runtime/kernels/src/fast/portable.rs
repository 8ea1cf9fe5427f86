//! The vector operations in plain Rust, for CPUs that have no kernels of their own.

use core::array::from_fn;

use super::layout::Layout;
use super::simd::{DEPTHWISE_PIXELS, Decoding, Encoding, Factors, LANES, LOOKUP, Multipliers, Simd, Sums, WIDE};
use crate::Isa;
use crate::fixed_point::{high_product, round_shift};

/// With `NEON`, the hottest operations are 32-bit Arm's assembly, and a value proves that the CPU has it.
#[derive(Clone, Copy)]
pub(super) struct Portable<const NEON: bool>(());

impl Portable<false> {
    pub(super) const PLAIN: Self = Self(());
}

#[cfg(target_arch = "arm")]
impl Portable<true> {
    pub(super) fn neon(cpu: crate::Cpu) -> Option<Self> {
        (cpu.isa() == Isa::Neon32).then_some(Self(()))
    }
}

/// Returns what that assembly gives, if it may be used.
macro_rules! prefer_neon {
    ($function:ident $arguments:tt) => {
        #[cfg(target_arch = "arm")]
        if NEON {
            // SAFETY: `self` proves NEON. Any other condition is the same as that of the method that calls this.
            return unsafe { crate::arm::$function $arguments };
        }
    };
}

/// Defines methods that combine two vectors lane by lane.
macro_rules! lane_by_lane {
    ($($name:ident: $type:ident = $function:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, a: Self::$type, b: Self::$type) -> Self::$type {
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
        mul: Ints = i32::wrapping_mul;
        min: Ints = i32::min;
        max: Ints = i32::max;
        and: Ints = core::ops::BitAnd::bitand;
        add_floats: Floats = core::ops::Add::add;
        mul_floats: Floats = core::ops::Mul::mul;
        div_floats: Floats = core::ops::Div::div;
    }

    fn ints(self, values: [i32; LANES]) -> Self::Ints {
        values
    }

    fn lanes(self, values: Self::Ints) -> [i32; LANES] {
        values
    }

    fn shift_right(self, values: Self::Ints, bits: u32) -> Self::Ints {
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
        from_fn(|lane| a[lane] * b[lane] + c[lane])
    }

    fn clamp_floats(self, values: Self::Floats, min: Self::Floats, max: Self::Floats) -> Self::Floats {
        from_fn(|lane| crate::reference::arithmetic::Bounds { min: min[lane], max: max[lane] }.clamp(values[lane]))
    }

    fn floats(self, values: [f32; LANES]) -> Self::Floats {
        values
    }

    fn float_lanes(self, values: Self::Floats) -> [f32; LANES] {
        values
    }

    fn to_floats(self, values: Self::Ints) -> Self::Floats {
        values.map(|value| value as f32)
    }

    fn truncate(self, values: Self::Floats) -> Self::Ints {
        values.map(|value| value as i32)
    }

    fn decode(self, bytes: [u8; LANES], decoding: Decoding) -> Self::Ints {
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
            let shifted = values[lane].wrapping_shl(by.left_shifts[lane] as u32);
            round_shift(high_product(shifted, by.mantissas[lane]), by.right_shifts[lane] as u32)
        })
    }

    #[inline(always)]
    fn dot_step(self, mut sums: Self::Ints, a: [i16; WIDE], b: [i16; WIDE]) -> Self::Ints {
        for (a, b) in a.chunks_exact(LANES).zip(b.chunks_exact(LANES)) {
            multiply_add(&mut sums, a, b);
        }
        sums
    }

    #[inline(always)]
    unsafe fn short_products<const P: usize, const V: usize, const WIDTH: usize, const STEPS: usize>(
        self,
        sums: &mut Sums<Self::Ints, P, V>,
        factors: Factors<P>,
    ) {
        prefer_neon!(matrix(sums.as_flattened_mut(), &factors.windows, factors.offsets, factors.weights));
        let depth = STEPS * Self::LAYOUT.shorts.depth;
        factors.for_each(2 * WIDTH * depth, |values, weights| {
            for (sums, values) in sums.iter_mut().zip(values) {
                for at in 0..depth {
                    // SAFETY: the caller vouches for this many values, and for a row of weights for each.
                    let (value, weights) = unsafe {
                        (
                            values.cast::<i16>().add(at).read_unaligned(),
                            weights.cast::<[i16; WIDTH]>().add(at).read_unaligned(),
                        )
                    };
                    multiply_add(sums.as_flattened_mut(), &[value; WIDTH], &weights);
                }
            }
        });
    }

    #[inline(always)]
    unsafe fn depthwise_products<const V: usize>(
        self,
        sums: &mut Sums<Self::Ints, DEPTHWISE_PIXELS, V>,
        factors: Factors<DEPTHWISE_PIXELS>,
    ) {
        prefer_neon!(depthwise(sums.as_flattened_mut(), &factors.windows, factors.offsets, factors.weights));
        factors.for_each_pair(4 * LANES, |pixel, taps, weights| {
            for (tap, values) in taps.into_iter().enumerate() {
                // SAFETY: the caller vouches for a vector of values and of weights for each tap.
                let [values, weights] = unsafe {
                    [values, weights.add(2 * LANES * tap)].map(|from| from.cast::<[i16; LANES]>().read_unaligned())
                };
                multiply_add(&mut sums[pixel][0], &values, &weights);
            }
        });
    }
}

#[inline(always)]
fn multiply_add(sums: &mut [i32], a: &[i16], b: &[i16]) {
    for (sum, (&a, &b)) in sums.iter_mut().zip(a.iter().zip(b)) {
        *sum = sum.wrapping_add(i32::from(a) * i32::from(b));
    }
}
