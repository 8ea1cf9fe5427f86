//! CONV_3D and CONV_3D_TRANSPOSE, on float32. Tensors are `[batch, depth, height, width, channel]`.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::{Axis, Input};

use super::float_input;
use crate::ops::prelude::*;
use crate::ops::{activation, window};

/// The ordinary convolution, or with `TRANSPOSED`, its transpose.
pub(super) const fn conv<const TRANSPOSED: bool>() -> Implementation {
    Implementation::new(|op| lower(op, TRANSPOSED), const { &[Kernel::new("conv 3d", run::<TRANSPOSED>)] })
}

operation! {
    /// Both kinds are described as the ordinary convolution, which reads the *fine* tensor and writes the *coarse* one.
    /// The weights are `[depth, height, width, fine channel, coarse channel]` in both.
    struct Conv3d {
        reads { input: Operand, weights: Operand, bias: Operand }
        writes { output: Operand }
        parameters { axes: [Axis; 3], batches: u32, fine_channels: u32, coarse_channels: u32, bounds: Bounds }
    }
}

fn lower(op: &mut Lowering, is_transposed: bool) -> Result<()> {
    op.never_fold();
    let options: options::Conv3D = op.options()?;
    let input = float_input(op, if is_transposed { 2 } else { 0 })?;
    let weights = float_input(op, 1)?;
    let bias = op.optional_input(if is_transposed { 3 } else { 2 })?;
    let fine = if is_transposed { Shape::from_signed(op.ints(0)?.iter().copied())? } else { input.shape };
    let (&[batches, _, _, _, channels], &[_, _, _, fine_channels, coarse_channels]) = (&*fine, &*weights.shape) else {
        return Err(Problem::Invalid("its tensors must have 5 dimensions"));
    };
    ensure(channels == fine_channels, weights.wrong_shape("channels that fit the other tensors"))?;
    let strides = [options.stride_d, options.stride_h, options.stride_w];
    let dilations = [options.dilation_d, options.dilation_h, options.dilation_w];
    let mut axes = [Axis::zeroed(); 3];
    for (number, axis) in axes.iter_mut().enumerate() {
        let size = [weights.shape[number].into(); 2];
        let settings = window::Settings {
            padding: options.padding,
            size,
            stride: [strides[number]; 2],
            dilation: [dilations[number]; 2],
        };
        *axis = settings.axis(0, fine[1 + number])?;
    }
    let coarse = Shape::new([batches, axes[0].output, axes[1].output, axes[2].output, coarse_channels])?;
    ensure(!is_transposed || coarse == input.shape, input.wrong_shape("the shape that the output convolves back to"))?;
    let output = op.output_like(0, &input, if is_transposed { fine } else { coarse })?;
    if let Some(bias) = bias {
        let fits = bias.of_type(TensorType::Float32)?.shape.count() == output.depth()?;
        ensure(fits, bias.wrong_shape("one value for each output channel"))?;
    }
    op.macs = u64::from(coarse.count() / coarse_channels) * u64::from(weights.shape.count());
    let conv = Conv3d {
        input: input.operand,
        weights: weights.operand,
        bias: bias.map_or(Operand::EMPTY, |bias| bias.operand),
        output: output.operand,
        axes,
        batches,
        fine_channels,
        coarse_channels,
        bounds: activation::bounds(options.activation)?,
    };
    op.emit(REFERENCE, &conv)
}

impl Conv3d {
    /// Shows `visit` each tap of the window at the coarse position `voxel`, with the fine position that it covers.
    fn for_each_tap(&self, voxel: usize, mut visit: impl FnMut(usize, usize)) {
        let [planes, rows, columns] = self.axes;
        let column = voxel % columns.output as usize;
        let line = voxel / columns.output as usize;
        let row = line % rows.output as usize;
        let sheet = line / rows.output as usize;
        let batch = sheet / planes.output as usize;
        for (tap_plane, plane) in planes.taps(sheet % planes.output as usize) {
            for (tap_row, row) in rows.taps(row) {
                let tap_line = tap_plane * rows.size as usize + tap_row;
                let fine_line = (batch * planes.input as usize + plane) * rows.input as usize + row;
                for (tap_column, column) in columns.taps(column) {
                    visit(tap_line * columns.size as usize + tap_column, fine_line * columns.input as usize + column);
                }
            }
        }
    }
}

fn run<const TRANSPOSED: bool>(call: Call) -> Outcome {
    let conv: Conv3d = call.operation();
    let mut stop = call.stop();
    let (reads, [output]) = call.open([conv.output]);
    let [input, weights, bias]: [Input<f32>; 3] =
        [conv.input, conv.weights, conv.bias].map(|operand| reads.get(operand));
    let output = typed::<f32>(output);
    let fine = conv.fine_channels as usize;
    let coarse = conv.coarse_channels as usize;
    output.fill(0.0);
    let voxels = if TRANSPOSED { input.len() } else { output.len() } / coarse;
    for voxel in (0..voxels).take_while(|_| !stop.is_due_after(weights.len())) {
        conv.for_each_tap(voxel, |tap, fine_voxel| {
            let matrix = weights[tap * fine * coarse..][..fine * coarse].chunks_exact(coarse);
            for (at, row) in (fine_voxel * fine..).zip(matrix) {
                if TRANSPOSED {
                    let values = &input[voxel * coarse..];
                    output[at] += row.iter().zip(values).map(|(weight, value)| weight.get() * value.get()).sum::<f32>();
                } else {
                    let value = input[at].get();
                    output[voxel * coarse..].iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight.get() * value);
                }
            }
        });
    }
    for results in output.chunks_exact_mut(if TRANSPOSED { fine } else { coarse }) {
        for (channel, result) in results.iter_mut().enumerate() {
            *result = conv.bounds.clamp(*result + bias.get(channel).map_or(0.0, |bias| bias.get()));
        }
    }
    DONE
}
