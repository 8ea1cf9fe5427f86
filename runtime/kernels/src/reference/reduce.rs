//! Sums and products along axes.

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
    /// Panics if it has more steps than the input has elements. A damaged one could read the same place for hours.
    fn assert_fits(&self, length: usize) {
        assert!(self.kept.count().saturating_mul(self.reduced.count()) <= length);
    }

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
        self.assert_fits(input.len());
        let mut next = 0;
        let [stride, _] = self.kept.row_strides();
        self.kept.for_each_row(&mut |[mut origin, _]| {
            for _ in 0..self.kept.row_length() {
                let mut state = start;
                self.reduced.for_each(|[at, _]| state = step(state, input[origin + at].get()));
                output[next] = finish(state);
                next += 1;
                origin = origin.wrapping_add_signed(stride);
            }
        });
    }
}

/// The scales of a quantized MEAN, SUM or REDUCE_PROD.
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

/// SUM or MEAN on float32.
pub fn float_sum(shape: &Reduction, divisor: f32, input: Input<f32>, output: &mut [f32]) {
    shape.fold(input, output, 0.0, |sum, value| sum + value, |sum| sum / divisor);
}

/// A quantized REDUCE_PROD. `scales` has the factor that follows each multiplication.
pub fn scaled_product<T: Quantized>(shape: &Reduction, scales: &ScaledSum, input: Input<T>, output: &mut [T]) {
    let multiply = |product: Option<i32>, value: T| {
        let steps = value.into() - scales.zero_point;
        Some(product.map_or(steps, |product| scales.multiplier.apply_wide(i64::from(product) * i64::from(steps))))
    };
    let finish = |product: Option<i32>| scales.output.store(scales.multiplier.apply_wide(product.unwrap_or(0).into()));
    shape.fold(input, output, None, multiply, finish);
}

/// CUMSUM, along the middle axis of `[outer, length, inner]`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RunningSum {
    /// The length of the axis.
    pub length: u32,
    /// The distance between neighbours along it.
    pub inner: u32,
    /// 1 if a sum leaves out the element in its own place.
    pub exclusive: u32,
    /// 1 if the sums start from the far end.
    pub reverse: u32,
}

impl RunningSum {
    /// Runs it.
    pub fn run<T: Copy + Default>(&self, add: impl Fn(T, T) -> T, input: Input<T>, output: &mut [T]) {
        let (length, inner) = (self.length as usize, self.inner as usize);
        for (values, results) in input.chunks_exact(length * inner).zip(output.chunks_exact_mut(length * inner)) {
            for offset in 0..inner {
                let mut sum = T::default();
                for step in 0..length {
                    let at = if self.reverse == 1 { length - 1 - step } else { step } * inner + offset;
                    let next = add(sum, values[at].get());
                    (results[at], sum) = (if self.exclusive == 1 { sum } else { next }, next);
                }
            }
        }
    }
}
