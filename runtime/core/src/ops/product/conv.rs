//! CONV_2D and DEPTHWISE_CONV_2D.

use edgerun_kernels::reference::arithmetic::Arithmetic;
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{ConvShape, Input, Multiplier, Window};

#[cfg(feature = "fast")]
use super::fast::System;
use super::{Loop, Product, RowLoop, Rows, Scales};
use crate::ops::prelude::*;
use crate::ops::{activation, window};

pub(in crate::ops) struct Convolution<const DEPTHWISE: bool>;
pub(in crate::ops) type Conv = Convolution<false>;
pub(in crate::ops) type Depthwise = Convolution<true>;

fn lower<'a>(node: &mut Node<'_, '_, 'a>, depthwise: bool) -> Result<Product<'a, ConvShape>> {
    let ((input, padded), weights, bias) = (node.input_before_padding()?, node.weights(1)?, node.optional_input(2)?);
    let [filters, height, width, depth] = weights.dimensions()?;
    let (padding, stride, dilation, activation) = if depthwise {
        let options: options::DepthwiseConv2D = node.operator.options()?;
        (
            options.padding,
            [options.stride_h, options.stride_w],
            [options.dilation_h, options.dilation_w],
            options.activation,
        )
    } else {
        let options: options::Conv2D = node.operator.options()?;
        (
            options.padding,
            [options.stride_h, options.stride_w],
            [options.dilation_h, options.dilation_w],
            options.activation,
        )
    };
    let settings = window::Settings { padding, size: [height.into(), width.into()], stride, dilation };
    let (window, input_channels) = settings.over_padded(&input, padded)?;
    let (output_channels, groups, fits) = if depthwise {
        (depth, input_channels, filters == 1)
    } else {
        (filters, input_channels / depth, input_channels % depth == 0)
    };
    ensure(fits && output_channels % groups == 0, weights.wrong_shape("channels that fit the input's"))?;
    let shape = ConvShape { window, input_channels, output_channels, groups };
    let output = node.output(0, window::output_shape(&window, output_channels)?)?;
    node.macs = shape.macs();
    // A large stride skips most of the input, but converting it does not.
    node.add_work(input.shape.count().into());
    Ok(Product {
        shape,
        input,
        weights,
        bias,
        output,
        channel_axis: if depthwise { 3 } else { 0 },
        bounds: activation::bounds(activation)?,
    })
}

impl<const DEPTHWISE: bool> Loop for Convolution<DEPTHWISE> {
    const NAME: &str = if DEPTHWISE { "depthwise" } else { "conv" };
    const FORM: Form = if DEPTHWISE { Form::Depthwise } else { Form::Conv };
    type Shape = ConvShape;
    type Factor = Multiplier;

    fn lower<'a>(node: &mut Node<'_, '_, 'a>) -> Result<Product<'a, ConvShape>> {
        lower(node, DEPTHWISE)
    }

    fn bias_type(node: &Node) -> Result<TensorType> {
        Ok(TensorType::from_code(node.operator.options::<options::Conv2D>()?.bias_type))
    }

    #[cfg(feature = "fast")]
    fn emit_fast(node: &mut Node, product: &Product<ConvShape>, system: &System) -> Result<bool> {
        let ConvShape { window, input_channels, output_channels, groups } = product.shape;
        let (taps, depth) = (window.size(), (input_channels / groups) as usize);
        // One long pixel uses each weight once, as a classifier's last layer does.
        let is_one_row = !DEPTHWISE && groups == 1 && window.is_pointwise() && window.output_pixels() == 1;
        if is_one_row && depth >= 512 && product.input.width() == 1 {
            return system.emit_rows(node, product, input_channels);
        }
        let locate = |channel, tap| {
            Some(if DEPTHWISE { tap * output_channels as usize + channel } else { (channel * taps + tap) * depth })
        };
        system
            .emit_conv(node, product, product.shape, (&locate, 1), |_| Ok(product.output.operand))
            .map(|output| output.is_some())
    }

    fn run<A: Arithmetic>(
        shape: &ConvShape,
        arithmetic: &A,
        input: Input<A::Value>,
        filter: Input<A::Weight>,
        output: &mut [A::Output],
        stop: &mut Stop,
    ) {
        if DEPTHWISE {
            matrix::depthwise_until(shape, arithmetic, input, filter, output, stop);
        } else {
            matrix::conv_until(shape, arithmetic, input, filter, output, stop);
        }
    }
}

impl<const DEPTHWISE: bool> RowLoop for Convolution<DEPTHWISE> {
    fn rows(_: &Node, product: &Product<ConvShape>) -> Result<Rows<ConvShape>> {
        let is_per_channel = Scales::of(&product.weights, product.channel_axis)?.differ();
        Ok(images(product.shape, DEPTHWISE || product.shape.groups > 1 || is_per_channel))
    }
}

/// A convolution's rows are the images of its batch.
pub(super) fn images(shape: ConvShape, asymmetric: bool) -> Rows<ConvShape> {
    let window = Window { batches: 1, ..shape.window };
    Rows { shape: ConvShape { window, ..shape }, count: shape.window.batches, asymmetric }
}
