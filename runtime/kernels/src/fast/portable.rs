//! The vector operations in plain Rust, for CPUs that have no kernels of their own.

use core::array::from_fn;

use super::simd::{BLOCK, Decoding, Encoding, LANES, MATRIX_PIXELS, Multipliers, Simd, both};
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
    const ISA: Isa = Isa::Portable;

    type Ints = [i32; LANES];
    type Floats = [f32; LANES];
    type Rescale = Multipliers;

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

    fn decode(self, bytes: [u8; BLOCK], decoding: Decoding) -> [Self::Ints; 2] {
        bytemuck::cast(self.widen(bytes, decoding).map(i32::from))
    }

    fn widen(self, bytes: [u8; BLOCK], decoding: Decoding) -> [i16; BLOCK] {
        bytes.map(|byte| decoding.apply(byte))
    }

    fn encode(self, values: [Self::Ints; 2], Encoding { min, max, zero_point }: Encoding) -> [u8; BLOCK] {
        bytemuck::cast::<_, [i32; BLOCK]>(values)
            .map(|value| (value.max(min.into()).min(max.into()) as u8).wrapping_add(zero_point))
    }

    fn lookup(self, table: &[u8; 256], bytes: [u8; 2 * BLOCK]) -> [u8; 2 * BLOCK] {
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
    fn dot_step(self, sums: Self::Ints, a: [i16; BLOCK], b: [i16; BLOCK]) -> Self::Ints {
        let [low, high] = products(a, b);
        self.add(self.add(sums, low), high)
    }

    #[inline(always)]
    unsafe fn matrix_step<const VECTORS: usize>(
        self,
        sums: &mut [[Self::Ints; VECTORS]; MATRIX_PIXELS],
        values: [*const i16; MATRIX_PIXELS],
        weights: *const i16,
    ) {
        const DEPTH: usize = Isa::Portable.matrix_depth();
        // SAFETY: the caller vouches for this many weights.
        let weights = unsafe { &*weights.cast::<[[[i16; LANES]; VECTORS]; DEPTH]>() };
        for (sums, values) in sums.iter_mut().zip(values) {
            // SAFETY: the caller vouches for this many values.
            for (value, weights) in unsafe { *values.cast::<[i16; DEPTH]>() }.into_iter().zip(weights) {
                for (sums, weights) in sums.iter_mut().zip(weights) {
                    *sums = self.add(*sums, weights.map(|weight| i32::from(value) * i32::from(weight)));
                }
            }
        }
    }

    #[inline(always)]
    fn depthwise_step(
        self,
        sums: [Self::Ints; 2],
        taps: [[i16; BLOCK]; 2],
        weights: &[[i16; BLOCK]; 2],
    ) -> [Self::Ints; 2] {
        let [first, second] = both(|tap| products(taps[tap], weights[tap]));
        both(|half| self.add(self.add(sums[half], first[half]), second[half]))
    }
}

#[inline(always)]
fn products(a: [i16; BLOCK], b: [i16; BLOCK]) -> [[i32; LANES]; 2] {
    bytemuck::cast::<[i32; BLOCK], _>(from_fn(|lane| i32::from(a[lane]) * i32::from(b[lane])))
}
