//! The vector operations in plain Rust, for CPUs that have no kernels of their own.

use core::array::from_fn;

use super::simd::{Decoding, Encoding, LANES, LOOKUP, Layout, MATRIX_PIXELS, Multipliers, Simd, WIDE};
use crate::Isa;
use crate::fixed_point::{high_product, round_shift};

#[derive(Clone, Copy)]
pub(super) struct Portable;

/// Defines methods that combine two vectors lane by lane.
macro_rules! lane_by_lane {
    ($($name:ident: $type:ident = $function:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, a: Self::$type, b: Self::$type) -> Self::$type {
            from_fn(|lane| $function(a[lane], b[lane]))
        }
    )*};
}

impl Simd for Portable {
    const LAYOUT: Layout = Layout::of(Isa::Portable);

    type Ints = [i32; LANES];
    type Floats = [f32; LANES];
    type Rescale = Multipliers;
    type MatrixValue = i16;

    lane_by_lane! {
        add: Ints = i32::wrapping_add;
        mul: Ints = i32::wrapping_mul;
        min: Ints = i32::min;
        max: Ints = i32::max;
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
        bytes.map(|byte| decoding.apply(byte))
    }

    fn encode(self, values: Self::Ints, Encoding { min, max, zero_point }: Encoding) -> [u8; LANES] {
        values.map(|value| (value.max(min.into()).min(max.into()) as u8).wrapping_add(zero_point))
    }

    fn lookup(self, table: &[u8; 256], bytes: [u8; LOOKUP]) -> [u8; LOOKUP] {
        bytes.map(|byte| table[usize::from(byte)])
    }

    fn prepare<const RECTIFIED: bool>(self, multipliers: &Multipliers) -> Multipliers {
        *multipliers
    }

    fn rescale<const RECTIFIED: bool>(self, values: Self::Ints, by: &Multipliers) -> Self::Ints {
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
    unsafe fn matrix_step<const VECTORS: usize, const WIDTH: usize>(
        self,
        sums: &mut [[Self::Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const i16; MATRIX_PIXELS],
        weights: *const i16,
    ) {
        const DEPTH: usize = Portable::LAYOUT.depth;
        // SAFETY: the caller vouches for this many weights.
        let weights = unsafe { &*weights.cast::<[[i16; WIDTH]; DEPTH]>() };
        for (sums, values) in sums.iter_mut().zip(values) {
            // SAFETY: the caller vouches for this many values.
            for (value, weights) in unsafe { *values.cast::<[i16; DEPTH]>() }.into_iter().zip(weights) {
                multiply_add(sums.as_flattened_mut(), &[value; WIDTH], weights);
            }
        }
    }

    #[inline(always)]
    fn depthwise_step<const VECTORS: usize>(
        self,
        mut sums: [Self::Ints; VECTORS],
        taps: [&[[i16; LANES]; VECTORS]; 2],
        weights: &[[[i16; LANES]; VECTORS]; 2],
    ) -> [Self::Ints; VECTORS] {
        for (tap, weights) in taps.iter().zip(weights) {
            multiply_add(sums.as_flattened_mut(), tap.as_flattened(), weights.as_flattened());
        }
        sums
    }
}

#[inline(always)]
fn multiply_add(sums: &mut [i32], a: &[i16], b: &[i16]) {
    for (sum, (&a, &b)) in sums.iter_mut().zip(a.iter().zip(b)) {
        *sum = sum.wrapping_add(i32::from(a) * i32::from(b));
    }
}
