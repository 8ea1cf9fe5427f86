//! AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D. Padding takes no part, and integers are pooled as they are stored.

use bytemuck::{Pod, Zeroable};

use super::arithmetic::Bounds;
use crate::window::Patch;
use crate::{Input, OutputRange, Quantized, Stop, Window};

/// The shape of a pool.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct PoolShape {
    /// Its window.
    pub window: Window,
    /// The channels of the input and of the output.
    pub channels: u32,
}

impl PoolShape {
    #[inline(always)]
    fn pool<T: Copy, S: Copy>(
        &self,
        input: Input<T>,
        output: &mut [T],
        stop: &mut Stop,
        start: S,
        step: impl Fn(S, T) -> S,
        finish: impl Fn(S, Patch) -> T,
    ) {
        let channels = self.channels as usize;
        for (patch, results) in self.window.patches().zip(output.chunks_exact_mut(channels)) {
            for (channel, result) in results.iter_mut().enumerate() {
                *result = finish(
                    patch.fold(start, |state, _, pixel| step(state, input[pixel * channels + channel].get())),
                    patch,
                );
            }
            if stop.is_due_after(patch.count() * channels) {
                return;
            }
        }
    }
}

/// The mean of each window, ties away from zero. `range` has no zero point to add.
pub fn average<T: Quantized>(shape: &PoolShape, range: OutputRange, input: Input<T>, output: &mut [T]) {
    average_until(shape, range, input, output, &mut Stop::never());
}

/// [`average`], which gives up once `stop` is due.
pub fn average_until<T: Quantized>(
    shape: &PoolShape,
    range: OutputRange,
    input: Input<T>,
    output: &mut [T],
    stop: &mut Stop,
) {
    shape.pool(
        input,
        output,
        stop,
        0i64,
        |sum, value| sum + i64::from(value.into()),
        |sum, patch| {
            let count = patch.count().max(1) as i64;
            range.store(((sum + sum.signum() * (count / 2)) / count) as i32)
        },
    );
}

/// The largest value of each window. `range` has no zero point to add.
pub fn maximum<T: Quantized>(shape: &PoolShape, range: OutputRange, input: Input<T>, output: &mut [T]) {
    maximum_until(shape, range, input, output, &mut Stop::never());
}

/// [`maximum`], which gives up once `stop` is due.
pub fn maximum_until<T: Quantized>(
    shape: &PoolShape,
    range: OutputRange,
    input: Input<T>,
    output: &mut [T],
    stop: &mut Stop,
) {
    shape.pool(
        input,
        output,
        stop,
        T::LOWEST,
        |largest, value| largest.max(value.into()),
        |largest, _| range.store(largest),
    );
}

/// The mean of each window.
pub fn average_float(shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32]) {
    average_float_until(shape, bounds, input, output, &mut Stop::never());
}

/// [`average_float`], which gives up once `stop` is due.
pub fn average_float_until(shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32], stop: &mut Stop) {
    shape.pool(
        input,
        output,
        stop,
        0.0,
        |sum, value| sum + value,
        |sum, patch| bounds.clamp(sum / patch.count() as f32),
    );
}

/// The largest value of each window.
pub fn maximum_float(shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32]) {
    maximum_float_until(shape, bounds, input, output, &mut Stop::never());
}

/// [`maximum_float`], which gives up once `stop` is due.
pub fn maximum_float_until(shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32], stop: &mut Stop) {
    shape.pool(input, output, stop, f32::MIN, f32::max, |largest, _| bounds.clamp(largest));
}

/// The root of the mean square of each window.
pub fn root_mean_square(shape: &PoolShape, bounds: Bounds, input: Input<f32>, output: &mut [f32]) {
    root_mean_square_until(shape, bounds, input, output, &mut Stop::never());
}

/// [`root_mean_square`], which gives up once `stop` is due.
pub fn root_mean_square_until(
    shape: &PoolShape,
    bounds: Bounds,
    input: Input<f32>,
    output: &mut [f32],
    stop: &mut Stop,
) {
    let finish = |sum: f32, patch: Patch| bounds.clamp(libm::sqrtf(sum / patch.count() as f32));
    shape.pool(input, output, stop, 0.0, |sum, value| sum + value * value, finish);
}
