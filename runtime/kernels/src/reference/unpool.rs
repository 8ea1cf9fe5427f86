//! Pooling that notes where each maximum was, and the unpooling that puts values back there.
//!
//! A place is the number of a tap in the window, as a float. Both loops run along channels without a branch, so the fast
//! kernels are these same ones, compiled for each instruction set.

use super::arithmetic::Bounds;
use super::pool::PoolShape;
use crate::{Input, Stop};

/// MediaPipe adds this to a tap's number, so that it survives rounding to a narrower float.
const TAP_MARGIN: f32 = 0.1;

/// Writes each window's maximum, and the first tap that has it.
#[inline(always)]
pub fn maximum_with_taps(
    shape: &PoolShape,
    bounds: Bounds,
    input: Input<f32>,
    outputs: [&mut [f32]; 2],
    stop: &mut Stop,
) {
    let channels = shape.channels as usize;
    let [maxima, taps] = outputs.map(|output| output.chunks_exact_mut(channels));
    for (patch, (maxima, taps)) in shape.window.patches().zip(maxima.zip(taps)) {
        maxima.fill(f32::MIN);
        taps.fill(TAP_MARGIN);
        patch.fold(
            (),
            #[inline(always)]
            |(), tap, pixel| {
                let values = &input[pixel * channels..][..channels];
                for ((maximum, best_tap), value) in maxima.iter_mut().zip(&mut *taps).zip(values) {
                    let is_larger = value.get() > *maximum;
                    *maximum = if is_larger { value.get() } else { *maximum };
                    *best_tap = if is_larger { tap as f32 + TAP_MARGIN } else { *best_tap };
                }
            },
        );
        maxima.iter_mut().for_each(|maximum| *maximum = bounds.clamp(*maximum));
        if stop.is_due_after(patch.count() * channels) {
            return;
        }
    }
}

/// Puts each value at its tap, among zeros. `shape` is the pool that leads from `output` back to the values.
#[inline(always)]
pub fn unpool(shape: &PoolShape, [values, taps]: [Input<f32>; 2], output: &mut [f32]) {
    let channels = shape.channels as usize;
    output.fill(0.0);
    for (patch, (values, taps)) in
        shape.window.patches().zip(values.chunks_exact(channels).zip(taps.chunks_exact(channels)))
    {
        patch.fold(
            (),
            #[inline(always)]
            |(), tap, pixel| {
                let names_this_tap = tap as f32..tap as f32 + 1.0;
                for ((result, value), named) in output[pixel * channels..].iter_mut().zip(values).zip(taps) {
                    *result = if names_this_tap.contains(&named.get()) { value.get() } else { *result };
                }
            },
        );
    }
}
