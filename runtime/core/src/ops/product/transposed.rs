//! TRANSPOSE_CONV.

use edgerun_kernels::reference::arithmetic::Arithmetic;
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{ConvShape, Input, Multiplier, Window};

use super::conv::images;
#[cfg(feature = "fast")]
use super::fast::System;
use super::{Loop, Product, RowLoop, Rows, Scales, Tensors};
use crate::ops::prelude::*;
use crate::ops::{activation, window};

pub(in crate::ops) struct TransposedConv;

impl Loop for TransposedConv {
    const NAME: &str = "transposed conv";
    type Shape = ConvShape;
    type Factor = Multiplier;

    fn lower<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<Tensors<'a, ConvShape>> {
        let options: options::TransposeConv = op.options()?;
        let weights = op.input(1)?;
        let input = op.input(2)?;
        let bias = op.optional_input(3)?;
        let [batches, height, width, input_channels] = input.dimensions()?;
        let [output_channels, rows, columns, depth] = weights.dimensions()?;
        ensure(depth == input_channels, weights.wrong_shape("channels that fit the input's"))?;
        let shape = Shape::from_signed(op.ints(0)?.iter().copied())?;
        let output = op.output(0, shape)?;
        let [output_batches, output_height, output_width, channels] = output.dimensions()?;
        ensure(
            (output_batches, channels) == (batches, output_channels),
            output.wrong_shape("the input's batch, and a channel for each filter"),
        )?;
        let settings = window::Settings {
            padding: options.padding,
            size: [rows.into(), columns.into()],
            stride: [options.stride_h, options.stride_w],
            dilation: [1, 1],
        };
        let window = Window {
            batches,
            rows: settings.transposed_axis(0, height, output_height)?,
            columns: settings.transposed_axis(1, width, output_width)?,
        };
        op.macs = u64::from(input.shape.count() / depth) * u64::from(weights.shape.count());
        Ok(Tensors {
            shape: ConvShape { window, input_channels, output_channels, groups: 1 },
            input,
            weights,
            bias,
            output,
            channel_axis: 0,
            bounds: activation::bounds(options.activation)?,
        })
    }

    fn bias_type(op: &Lowering) -> Result<TensorType> {
        Ok(TensorType::from_code(op.options::<options::TransposeConv>()?.bias_type))
    }

    #[cfg(feature = "fast")]
    fn emit_fast<'a>(choice: &mut Choice<'_, 'a>, product: &Product<ConvShape>, system: System<'a>) -> Result<bool> {
        system.emit_transposed(choice, product)
    }

    fn run<A: Arithmetic>(
        shape: &ConvShape,
        arithmetic: &A,
        input: Input<A::Value>,
        filter: Input<A::Weight>,
        output: &mut [A::Output],
        stop: &mut Stop,
    ) {
        matrix::transposed_conv_until(shape, arithmetic, input, filter, output, stop);
    }
}

impl RowLoop for TransposedConv {
    fn rows(_: &Choice, product: &Product<ConvShape>, _: &Scales) -> Result<Rows<ConvShape>> {
        Ok(images(product.shape, true))
    }
}
