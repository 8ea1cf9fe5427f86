//! Operators that take axes away.

use bytemuck::{Pod, Zeroable};

use crate::{Input, Multiplier, OutputRange, Quantized, Walk};

/// Which elements make up each result. Only the walks' first positions are used.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Reduction {
    /// Over the axes that stay.
    pub kept: Walk,
    /// Over the axes that go.
    pub reduced: Walk,
}

impl Reduction {
    /// Folds each result's elements in index order.
    #[inline(always)]
    pub fn fold<T: Copy, S: Copy, U>(
        &self,
        input: Input<T>,
        output: &mut [U],
        start: S,
        step: impl Fn(S, T) -> S,
        finish: impl Fn(S) -> U,
    ) {
        let mut next = 0;
        self.kept.for_each(|[origin, _]| {
            let mut state = start;
            self.reduced.for_each(|[at, _]| state = step(state, input[origin + at].get()));
            output[next] = finish(state);
            next += 1;
        });
    }
}

/// The scales of a quantized MEAN or SUM.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ScaledSum {
    /// The input's zero point.
    pub zero_point: i32,
    /// From the sum to the output; for a mean, it includes the division.
    pub multiplier: Multiplier,
    /// The output's range.
    pub output: OutputRange,
}

/// A quantized MEAN or SUM.
pub fn scaled_sum<T: Quantized>(shape: &Reduction, scales: &ScaledSum, input: Input<T>, output: &mut [T]) {
    let add = |sum: i32, value: T| sum.wrapping_add(value.into() - scales.zero_point);
    shape.fold(input, output, 0, add, |sum| scales.output.store(scales.multiplier.apply(sum)));
}

/// MEAN on float32.
pub fn mean_float(shape: &Reduction, input: Input<f32>, output: &mut [f32]) {
    let count = shape.reduced.count() as f32;
    shape.fold(input, output, 0.0, |sum, value| sum + value, |sum| sum / count);
}

/// ARG_MAX over the middle axis of `[outer, length, inner]`. Among equals, the first wins.
pub fn arg_max<T: Copy + PartialOrd, I: From<i32>>(length: usize, inner: usize, input: Input<T>, output: &mut [I]) {
    for (block, results) in input.chunks_exact(length * inner).zip(output.chunks_exact_mut(inner)) {
        for (offset, result) in results.iter_mut().enumerate() {
            let values = block[offset..].iter().step_by(inner).map(|value| value.get()).zip(0..);
            let best = values.reduce(|best, next| if next.0 > best.0 { next } else { best });
            *result = best.map_or(0, |(_, index)| index).into();
        }
    }
}
