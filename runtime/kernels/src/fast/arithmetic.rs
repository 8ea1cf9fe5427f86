//! ADD and MUL on floats, which are written on lanes because no compiler vectorizes for 32-bit NEON.

use bytemuck::{cast, cast_slice, cast_slice_mut};

use super::Workers;
use super::broadcast::in_stretches;
use super::bytes::load;
use super::simd::{LANES, Simd};
use crate::reference::arithmetic::Bounds;
use crate::{Cpu, Input, Walk};

/// The elements that make another thread [worthwhile](Workers::split).
const ELEMENTS_PER_THREAD: usize = 12 << 10;
const VECTOR_BYTES: usize = 4 * LANES;

/// A function of two floats, and what its results are clamped to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Arithmetic {
    /// The sum.
    Add(Bounds),
    /// The product.
    Mul(Bounds),
}

impl Arithmetic {
    /// Applies it to the pairs that `walk` picks from the bytes of two tensors.
    pub fn zip(self, workers: Workers, walk: &Walk, inputs: [&[u8]; 2], output: &mut [u8]) {
        in_stretches::<4>(workers, walk, inputs, output, ELEMENTS_PER_THREAD, &|[left, right], output| {
            dispatch!(workers.cpu, |simd| self.combine(simd, Some(left), right, output))
        });
    }

    /// Replaces each of `values` by its result with the next of `others`.
    pub fn update(self, cpu: Cpu, values: &mut [f32], others: Input<f32>) {
        dispatch!(cpu, |simd| self.combine(simd, None, cast_slice(others), cast_slice_mut(values)))
    }

    /// Without a `left` operand, the output is that too.
    #[inline(always)]
    fn combine<S: Simd>(self, simd: S, left: Option<&[u8]>, right: &[u8], output: &mut [u8]) {
        let (Self::Add(bounds) | Self::Mul(bounds)) = self;
        let min = simd.splat_float(bounds.min);
        let max = simd.splat_float(bounds.max);
        let apply = inlined!(|left: [u8; VECTOR_BYTES], right: [u8; VECTOR_BYTES]| {
            let left = simd.floats(cast(left));
            let right = simd.floats(cast(right));
            let result = match self {
                Self::Add(_) => simd.add_floats(left, right),
                Self::Mul(_) => simd.mul_floats(left, right),
            };
            simd.clamp_floats(result, min, max)
        });
        let (blocks, rest) = output.as_chunks_mut::<VECTOR_BYTES>();
        let count = blocks.len();
        let left_blocks = left.map(|left| &left.as_chunks().0[..count]);
        for (index, (results, &right)) in blocks.iter_mut().zip(&right.as_chunks().0[..count]).enumerate() {
            *results = cast(simd.float_lanes(apply(left_blocks.map_or(*results, |left| left[index]), right)));
        }
        if !rest.is_empty() {
            let done = count * VECTOR_BYTES;
            let result = apply(load(left.map_or(&*rest, |left| &left[done..])), load(&right[done..]));
            simd.store_floats(result, rest);
        }
    }
}
