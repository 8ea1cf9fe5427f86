//! MediaPipe's three custom operators. Their options are the bytes of TensorFlow Lite's C structs.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::pool::PoolShape;
use edgerun_kernels::reference::unpool;
use edgerun_kernels::{Axis, ConvShape, Window};

use super::{float_input, output_of, positive};
use crate::ops::prelude::*;
use crate::ops::product::{self, TransposedConv};
use crate::ops::{activation, window};

/// The first `N` fields of the options, and the schema's number for the padding, which is the first of them.
fn fields<const N: usize>(op: &Lowering) -> Result<([i32; N], u8)> {
    let words = op.operator.custom_options.bytes.as_chunks().0;
    let fields = words.first_chunk::<N>().ok_or(Problem::Invalid("its options are too short"))?.map(i32::from_le_bytes);
    match fields[0] {
        1 => Ok((fields, 0)),
        2 => Ok((fields, 1)),
        other => Err(Problem::Option { name: "padding", value: other.into() }),
    }
}

/// TRANSPOSE_CONV with a bias, from before that had one. It takes the same kernels.
pub(super) const TRANSPOSED_CONV_BIAS: Implementation =
    Implementation { lower: lower_transposed, ..product::float::<TransposedConv>() };

fn lower_transposed(op: &mut Lowering) -> Result<()> {
    let ([_, stride_w, stride_h], padding) = fields(op)?;
    let input = op.input(0)?;
    let weights = op.input(1)?;
    let bias = op.optional_input(2)?;
    let [batches, height, width, input_channels] = input.dimensions()?;
    let [output_channels, rows, columns, depth] = weights.dimensions()?;
    ensure(depth == input_channels, weights.wrong_shape("channels that fit the input's"))?;
    let axis = |input: u32, size: u32, stride: i32| -> Result<Axis> {
        let stride = positive("stride", stride.into())?;
        // MediaPipe's own rule for SAME. It gives `input * stride` only if the stride divides the input.
        let cropped = if padding == 0 { size.saturating_sub((input - 1) % stride + 1) } else { 0 };
        let whole = u64::from(input - 1) * u64::from(stride) + u64::from(size);
        let output = i32::try_from(whole).map_err(|_| Problem::TooLarge)? as u32 - cropped;
        Ok(Axis { input, output, size, stride, dilation: 1, padding: cropped / 2 })
    };
    let window = Window { batches, rows: axis(height, rows, stride_h)?, columns: axis(width, columns, stride_w)? };
    let output = op.output(0, window::output_shape(&window, output_channels)?)?;
    op.macs = u64::from(input.shape.count() / depth) * u64::from(weights.shape.count());
    let shape = ConvShape { window, input_channels, output_channels, groups: 1 };
    product::emit_float(
        op,
        product::Tensors { shape, input, weights, bias, output, channel_axis: 0, bounds: Bounds::NONE },
    )
}

/// The window and the activation in the options of a pool.
fn pool_options(op: &Lowering) -> Result<(window::Settings, Bounds)> {
    let ([_, stride_w, stride_h, width, height, activation], padding) = fields(op)?;
    let size = [height.into(), width.into()];
    let bounds = activation::bounds(activation.try_into().unwrap_or(u8::MAX))?;
    Ok((window::Settings { padding, size, stride: [stride_h, stride_w], dilation: [1, 1] }, bounds))
}

pub(super) const MAX_POOL_WITH_ARGMAX: Implementation = Implementation::new(
    lower_pool,
    &[
        Kernel::new("max pool", run_pool),
        #[cfg(feature = "fast")]
        Kernel::new("simd pool", run_fast_pool),
    ],
);

operation! {
    struct PoolWithTaps {
        reads { input: Operand }
        writes { output: Operand, taps: Operand }
        parameters { shape: PoolShape, bounds: Bounds }
    }
}

fn lower_pool(op: &mut Lowering) -> Result<()> {
    let (settings, bounds) = pool_options(op)?;
    let input = float_input(op, 0)?;
    let (window, channels) = settings.over(&input)?;
    let sizes = window::output_shape(&window, channels)?;
    let output = output_of(op, 0, TensorType::Float32, &sizes)?;
    let taps = output_of(op, 1, TensorType::Float32, &sizes)?;
    op.add_work(u64::from(sizes.count()) * window.size() as u64);
    op.emit(
        fast_if(true),
        &PoolWithTaps { input: input.operand, output, taps, shape: PoolShape { window, channels }, bounds },
    )
}

fn run_pool(call: Call) -> Outcome {
    let PoolWithTaps { input, output, taps, shape, bounds } = call.operation();
    let mut stop = call.stop();
    let (reads, [output, taps]) = call.open([output, taps]);
    unpool::maximum_with_taps(&shape, bounds, reads.get(input), [typed(output), typed(taps)], &mut stop);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_pool(call: Call) -> Outcome {
    let PoolWithTaps { input, output, taps, shape, bounds } = call.operation();
    let workers = call.workers();
    let (reads, [output, taps]) = call.open([output, taps]);
    fast::pool::maximum_with_taps(workers, &shape, bounds, reads.get(input), [typed(output), typed(taps)]);
    DONE
}

pub(super) const MAX_UNPOOL: Implementation = Implementation::new(
    lower_unpool,
    &[
        Kernel::new("unpool", run_unpool),
        #[cfg(feature = "fast")]
        Kernel::new("simd unpool", run_fast_unpool),
    ],
);

operation! {
    struct Unpool {
        reads { input: Operand, taps: Operand }
        writes { output: Operand }
        parameters {
            /// That of the pool which leads from the output back to the input.
            shape: PoolShape,
        }
    }
}

fn lower_unpool(op: &mut Lowering) -> Result<()> {
    let (settings, _) = pool_options(op)?;
    let input = float_input(op, 0)?;
    let taps = float_input(op, 1)?;
    ensure(taps.shape == input.shape, taps.wrong_shape("the first input's"))?;
    let [batches, height, width, channels] = input.dimensions()?;
    let [rows, columns] = settings.size.map(|size| positive("window size", size));
    let sizes = [batches, height.saturating_mul(rows?), width.saturating_mul(columns?), channels];
    let output = op.output_like(0, &input, Shape::new(sizes)?)?;
    let (window, _) = settings.over(&output)?;
    let leads_back = window::output_shape(&window, channels)? == input.shape;
    ensure(leads_back, Problem::Unsupported("unpooling whose stride differs from its window"))?;
    let shape = PoolShape { window, channels };
    op.emit(fast_if(true), &Unpool { input: input.operand, taps: taps.operand, output: output.operand, shape })
}

fn run_unpool(call: Call) -> Outcome {
    let Unpool { input, taps, output, shape } = call.operation();
    let (reads, [output]) = call.open([output]);
    unpool::unpool(&shape, [reads.get(input), reads.get(taps)], typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_unpool(call: Call) -> Outcome {
    let Unpool { input, taps, output, shape } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::pool::unpool(workers, &shape, [reads.get(input), reads.get(taps)], typed(output));
    DONE
}
