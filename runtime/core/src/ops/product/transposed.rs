//! TRANSPOSE_CONV.

use edgerun_kernels::reference::arithmetic::Arithmetic;
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{ConvShape, Input, Multiplier, Window};

use super::conv::images;
use super::{Loop, Product, RowLoop, Rows};
use crate::ops::prelude::*;
use crate::ops::{activation, window};

pub(in crate::ops) struct TransposedConv;

impl Loop for TransposedConv {
    const NAME: &str = "transposed conv";
    type Shape = ConvShape;
    type Factor = Multiplier;

    fn lower<'a>(node: &mut Node<'_, '_, 'a>) -> Result<Product<'a, ConvShape>> {
        let options: options::TransposeConv = node.operator.options()?;
        let (weights, input, bias) = (node.input(1)?, node.input(2)?, node.optional_input(3)?);
        let ([batches, height, width, input_channels], [output_channels, rows, columns, depth]) =
            (input.dimensions()?, weights.dimensions()?);
        ensure(depth == input_channels, weights.wrong_shape("channels that fit the input's"))?;
        let shape = Shape::from_signed(node.ints(0)?.iter().copied())?;
        let output = node.output(0, shape)?;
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
        node.macs = u64::from(input.shape.count() / depth) * u64::from(weights.shape.count());
        Ok(Product {
            shape: ConvShape { window, input_channels, output_channels, groups: 1 },
            input,
            weights,
            bias,
            output,
            channel_axis: 0,
            bounds: activation::bounds(options.activation)?,
        })
    }

    fn bias_type(node: &Node) -> Result<TensorType> {
        Ok(TensorType::from_code(node.operator.options::<options::TransposeConv>()?.bias_type))
    }

    fn run<A: Arithmetic>(
        shape: &ConvShape,
        arithmetic: &A,
        input: Input<A::Value>,
        filter: Input<A::Weight>,
        output: &mut [A::Output],
    ) {
        matrix::transposed_conv(shape, arithmetic, input, filter, output);
    }
}

impl RowLoop for TransposedConv {
    fn rows(_: &Node, product: &Product<ConvShape>) -> Result<Rows<ConvShape>> {
        Ok(images(product.shape, true))
    }
}
