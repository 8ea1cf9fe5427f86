//! Convolutions and matrix products.

use bytemuck::{Pod, Zeroable};

use super::arithmetic::{Arithmetic, Bounds, Dynamic, Float, quantize_dynamically};
use crate::{Affine, ConvShape, Input, Stop, Walk, Window};

#[inline(always)]
fn dot<A: Arithmetic>(arithmetic: &A, sum: A::Sum, values: Input<A::Value>, weights: Input<A::Weight>) -> A::Sum {
    values.iter().zip(weights).fold(sum, |sum, (value, weight)| arithmetic.accumulate(sum, value.get(), weight.get()))
}

/// CONV_2D. `filter` is output channel, row, column, input channel of the group.
pub fn conv<A: Arithmetic>(
    shape: &ConvShape,
    arithmetic: &A,
    input: Input<A::Value>,
    filter: Input<A::Weight>,
    output: &mut [A::Output],
) {
    conv_until(shape, arithmetic, input, filter, output, &mut Stop::never());
}

/// [`conv`], which gives up once `stop` is due.
pub fn conv_until<A: Arithmetic>(
    shape: &ConvShape,
    arithmetic: &A,
    input: Input<A::Value>,
    filter: Input<A::Weight>,
    output: &mut [A::Output],
    stop: &mut Stop,
) {
    let channels = shape.input_channels as usize;
    let depth = channels / shape.groups as usize;
    let group_outputs = (shape.output_channels / shape.groups) as usize;
    for (patch, results) in shape.window.patches().zip(output.chunks_exact_mut(shape.output_channels as usize)) {
        let filters = filter.chunks_exact(shape.window.size() * depth);
        for (channel, (result, filter)) in results.iter_mut().zip(filters).enumerate() {
            let input = &input[channel / group_outputs * depth..];
            let sum = patch.fold(A::Sum::default(), |sum, tap, pixel| {
                dot(arithmetic, sum, &input[pixel * channels..][..depth], &filter[tap * depth..][..depth])
            });
            *result = arithmetic.finish(sum, channel);
        }
        if stop.is_due_after(filter.len()) {
            return;
        }
    }
}

/// DEPTHWISE_CONV_2D. `filter` is row, column, output channel.
pub fn depthwise<A: Arithmetic>(
    shape: &ConvShape,
    arithmetic: &A,
    input: Input<A::Value>,
    filter: Input<A::Weight>,
    output: &mut [A::Output],
) {
    depthwise_until(shape, arithmetic, input, filter, output, &mut Stop::never());
}

/// [`depthwise`], which gives up once `stop` is due.
pub fn depthwise_until<A: Arithmetic>(
    shape: &ConvShape,
    arithmetic: &A,
    input: Input<A::Value>,
    filter: Input<A::Weight>,
    output: &mut [A::Output],
    stop: &mut Stop,
) {
    let (inputs, outputs) = (shape.input_channels as usize, shape.output_channels as usize);
    let multiplier = outputs / inputs;
    for (patch, results) in shape.window.patches().zip(output.chunks_exact_mut(outputs)) {
        for (channel, result) in results.iter_mut().enumerate() {
            let source = channel / multiplier;
            let sum = patch.fold(A::Sum::default(), |sum, tap, pixel| {
                arithmetic.accumulate(sum, input[pixel * inputs + source].get(), filter[tap * outputs + channel].get())
            });
            *result = arithmetic.finish(sum, channel);
        }
        if stop.is_due_after(filter.len()) {
            return;
        }
    }
}

/// TRANSPOSE_CONV. `filter` is output channel, row, column, input channel, and there is one group.
pub fn transposed_conv<A: Arithmetic>(
    shape: &ConvShape,
    arithmetic: &A,
    input: Input<A::Value>,
    filter: Input<A::Weight>,
    output: &mut [A::Output],
) {
    transposed_conv_until(shape, arithmetic, input, filter, output, &mut Stop::never());
}

/// [`transposed_conv`], which gives up once `stop` is due.
pub fn transposed_conv_until<A: Arithmetic>(
    shape: &ConvShape,
    arithmetic: &A,
    input: Input<A::Value>,
    filter: Input<A::Weight>,
    output: &mut [A::Output],
    stop: &mut Stop,
) {
    let (Window { rows, columns, .. }, depth) = (shape.window, shape.input_channels as usize);
    for (pixel, results) in output.chunks_exact_mut(shape.output_channels as usize).enumerate() {
        let (line, column_taps) = (pixel / columns.output as usize, columns.sources(pixel % columns.output as usize));
        let (batch, row_taps) = (line / rows.output as usize, rows.sources(line % rows.output as usize));
        let filters = filter.chunks_exact(shape.window.size() * depth);
        for (channel, (result, filter)) in results.iter_mut().zip(filters).enumerate() {
            let mut sum = A::Sum::default();
            for (tap_row, row) in row_taps.clone() {
                for (tap_column, column) in column_taps.clone() {
                    let source = (batch * rows.input as usize + row) * columns.input as usize + column;
                    let tap = tap_row * columns.size as usize + tap_column;
                    sum = dot(arithmetic, sum, &input[source * depth..][..depth], &filter[tap * depth..][..depth]);
                }
            }
            *result = arithmetic.finish(sum, channel);
        }
        if stop.is_due_after(filter.len()) {
            return;
        }
    }
}

/// FULLY_CONNECTED, on rows of `depth` values. `weights` has one such row for each output channel.
pub fn fully_connected<A: Arithmetic>(
    depth: usize,
    arithmetic: &A,
    input: Input<A::Value>,
    weights: Input<A::Weight>,
    output: &mut [A::Output],
) {
    fully_connected_until(depth, arithmetic, input, weights, output, &mut Stop::never());
}

/// [`fully_connected`], which gives up once `stop` is due.
pub fn fully_connected_until<A: Arithmetic>(
    depth: usize,
    arithmetic: &A,
    input: Input<A::Value>,
    weights: Input<A::Weight>,
    output: &mut [A::Output],
    stop: &mut Stop,
) {
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(weights.len() / depth)) {
        for (channel, (result, weights)) in results.iter_mut().zip(weights.chunks_exact(depth)).enumerate() {
            *result = arithmetic.finish(dot(arithmetic, A::Sum::default(), values, weights), channel);
        }
        if stop.is_due_after(weights.len()) {
            return;
        }
    }
}

/// The shape of a BATCH_MATMUL.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct MatMulShape {
    /// Where each pair of matrices starts.
    pub batches: Walk,
    /// Where, within a pair, the row and the column of each result start.
    pub results: Walk,
    /// Along a row and a column.
    pub products: Walk,
    /// The columns of a result matrix, which count as channels.
    pub columns: u32,
}

impl MatMulShape {
    /// Whether a pair of matrices has any result. It panics if a row is longer than the left tensor's `length`. Either
    /// way, a damaged shape could otherwise loop for hours without a poll.
    fn has_results(&self, length: usize) -> bool {
        let has_results = self.results.count() > 0 && self.batches.count() > 0;
        assert!(!has_results || self.products.count() <= length);
        has_results
    }
}

/// BATCH_MATMUL.
pub fn batch_matmul<A: Arithmetic>(
    shape: &MatMulShape,
    arithmetic: &A,
    left: Input<A::Value>,
    right: Input<A::Weight>,
    output: &mut [A::Output],
) {
    batch_matmul_until(shape, arithmetic, left, right, output, &mut Stop::never());
}

/// [`batch_matmul`], which gives up once `stop` is due.
pub fn batch_matmul_until<A: Arithmetic>(
    shape: &MatMulShape,
    arithmetic: &A,
    left: Input<A::Value>,
    right: Input<A::Weight>,
    output: &mut [A::Output],
    stop: &mut Stop,
) {
    let (depth, [left_step, right_step]) =
        (shape.products.count(), shape.products.row_strides().map(|step| step as usize));
    if !shape.has_results(left.len()) {
        return;
    }
    let mut next = 0;
    shape.batches.until(|pair| {
        shape.results.until(|start| {
            let (left, right) = (&left[pair[0] + start[0]..], &right[pair[1] + start[1]..]);
            let sum = (0..depth).fold(A::Sum::default(), |sum, at| {
                arithmetic.accumulate(sum, left[at * left_step].get(), right[at * right_step].get())
            });
            output[next] = arithmetic.finish(sum, next % shape.columns as usize);
            next += 1;
            stop.is_due_after(depth)
        })
    });
}

/// BATCH_MATMUL with dynamic range: each row of `left` is quantized into `scratch` as its turn comes.
pub fn batch_matmul_dynamic(
    shape: &MatMulShape,
    asymmetric: bool,
    left: Input<f32>,
    right: (Input<i8>, Input<f32>),
    output: &mut [f32],
    scratch: &mut [i8],
) {
    batch_matmul_dynamic_until(shape, asymmetric, left, right, output, scratch, &mut Stop::never());
}

/// [`batch_matmul_dynamic`], which gives up once `stop` is due.
pub fn batch_matmul_dynamic_until(
    shape: &MatMulShape,
    asymmetric: bool,
    left: Input<f32>,
    (right, weight_scales): (Input<i8>, Input<f32>),
    output: &mut [f32],
    scratch: &mut [i8],
    stop: &mut Stop,
) {
    let [left_step, right_step] = shape.products.row_strides().map(|step| step as usize);
    let mut arithmetic =
        Dynamic { input: Affine::zeroed(), weight_scales, float: Float { bias: &[], bounds: Bounds::NONE } };
    if !shape.has_results(left.len()) {
        return;
    }
    let mut next = 0;
    shape.batches.until(|pair| {
        shape.results.until(|start| {
            let column = next % shape.columns as usize;
            if column == 0 {
                let row = left[pair[0] + start[0]..].iter().step_by(left_step).take(scratch.len());
                arithmetic.input = quantize_dynamically(row.map(|value| value.get()), asymmetric, scratch);
            }
            let products = scratch.iter().zip(right[pair[1] + start[1]..].iter().step_by(right_step));
            let sum = products.fold(0, |sum, (&value, weight)| arithmetic.accumulate(sum, value, weight.get()));
            output[next] = arithmetic.finish(sum, column);
            next += 1;
            stop.is_due_after(scratch.len())
        })
    });
}
