//! TRANSPOSE_CONV.

use edgerun_kernels::reference::arithmetic::Arithmetic;
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{ConvShape, Input, Multiplier, Window};

use super::conv::images;
#[cfg(feature = "fast")]
use super::fast::System;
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

    /// Each remainder of an output position by the stride has its own taps. One ordinary convolution computes all of them
    /// as channels, and copies then deal those out to their pixels.
    #[cfg(feature = "fast")]
    fn emit_fast(node: &mut Node, product: &Product<ConvShape>, system: &System) -> Result<bool> {
        use edgerun_kernels::{Axis, Walk};
        let ConvShape {
            window: Window { batches, rows, columns },
            input_channels: depth,
            output_channels: channels,
            ..
        } = product.shape;
        let [down, across] = [rows, columns].map(|axis| {
            let size = axis.size.div_ceil(axis.stride);
            Axis {
                output: (axis.output - 1 + axis.padding) / axis.stride + 1,
                size,
                padding: size - 1,
                ..Axis::pointwise(axis.input)
            }
        });
        let dealt = Shape::new([batches, down.output, across.output, rows.stride, columns.stride, channels])?;
        if rows.stride.max(columns.stride) > 8 || dealt.count() >= 1 << 26 {
            return Ok(false);
        }
        let locate = |channel: usize, tap: usize| {
            let (phase, channel, tap) = (channel as u32 / channels, channel as u32 % channels, tap as u32);
            let row = phase / columns.stride + rows.stride * (down.size - 1 - tap / across.size);
            let column = phase % columns.stride + columns.stride * (across.size - 1 - tap % across.size);
            (row < rows.size && column < columns.size)
                .then(|| (((channel * rows.size + row) * columns.size + column) * depth) as usize)
        };
        let window = Window { batches, rows: down, columns: across };
        let shape = ConvShape { window, output_channels: channels * rows.stride * columns.stride, ..product.shape };
        let (output, width) = (product.output, product.output.width());
        let scratch = |node: &mut Node| node.scratch(u64::from(dealt.count() * width));
        let Some(phases) = system.emit_conv(node, product, shape, (&locate, 1), scratch)? else { return Ok(false) };
        let (from, to) = (dealt.strides(), output.shape.strides());
        for (row, column) in (0..rows.stride.min(rows.output))
            .flat_map(|row| (0..columns.stride.min(columns.output)).map(move |column| (row, column)))
        {
            let [y, x] = [row + rows.padding, column + columns.padding];
            let source = [y / rows.stride, x / columns.stride, y % rows.stride, x % columns.stride]
                .iter()
                .zip(&from[1..])
                .map(|(at, &stride)| at * stride as u32)
                .sum();
            let along = |axis: Axis, first: u32, index: usize| {
                ((axis.output - first).div_ceil(axis.stride), [from[index], to[index] * axis.stride as i32])
            };
            let axes =
                [(batches, [from[0], to[0]]), along(rows, row, 1), along(columns, column, 2), (channels, [1, 1])];
            let walk = Walk::new([source, row * to[1] as u32 + column * to[2] as u32], axes.into_iter());
            node.emit_shared(
                (Shared::Copy, "simd transposed conv"),
                &[bytes_of(&walk), bytes_of(&width)],
                &[phases],
                &[output.operand],
            )?;
        }
        Ok(true)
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
    fn rows(_: &Node, product: &Product<ConvShape>) -> Result<Rows<ConvShape>> {
        Ok(images(product.shape, true))
    }
}
