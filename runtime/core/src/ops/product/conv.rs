//! CONV_2D and DEPTHWISE_CONV_2D.

use edgerun_kernels::reference::arithmetic::{Arithmetic, ZeroPoints};
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{ConvShape, Input, Multiplier, Window};

#[cfg(feature = "fast")]
use super::fast::{System, WeightOrder};
use super::{Loop, Product, RowLoop, Rows, Scales, Tensors};
use crate::ops::prelude::*;
use crate::ops::{activation, window};

pub(in crate::ops) struct Convolution<const DEPTHWISE: bool>;
pub(in crate::ops) type Conv = Convolution<false>;
pub(in crate::ops) type Depthwise = Convolution<true>;

fn lower<'a>(op: &mut Lowering<'_, '_, 'a>, depthwise: bool) -> Result<Tensors<'a, ConvShape>> {
    let input = op.input(0)?;
    let weights = op.weights(1)?;
    let bias = op.optional_input(2)?;
    let [filters, height, width, depth] = weights.dimensions()?;
    let (padding, stride, dilation, activation) = if depthwise {
        let options: options::DepthwiseConv2D = op.options()?;
        (
            options.padding,
            [options.stride_h, options.stride_w],
            [options.dilation_h, options.dilation_w],
            options.activation,
        )
    } else {
        let options: options::Conv2D = op.options()?;
        (
            options.padding,
            [options.stride_h, options.stride_w],
            [options.dilation_h, options.dilation_w],
            options.activation,
        )
    };
    let settings = window::Settings { padding, size: [height.into(), width.into()], stride, dilation };
    let (window, input_channels) = settings.over(&input)?;
    let (output_channels, groups, fits) = if depthwise {
        (depth, input_channels, filters == 1)
    } else {
        (filters, input_channels / depth, input_channels % depth == 0)
    };
    ensure(fits && output_channels % groups == 0, weights.wrong_shape("channels that fit the input's"))?;
    let shape = ConvShape { window, input_channels, output_channels, groups };
    let output = op.output(0, window::output_shape(&window, output_channels)?)?;
    op.macs = shape.macs();
    // A large stride skips most of the input, but converting it does not.
    op.add_work(input.shape.count().into());
    Ok(Tensors {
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
    const ACCESS: Access = Access::Window;
    type Shape = ConvShape;
    type Factor = Multiplier;

    fn lower<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<Tensors<'a, ConvShape>> {
        lower(op, DEPTHWISE)
    }

    fn bias_type(op: &Lowering) -> Result<TensorType> {
        Ok(TensorType::from_code(op.options::<options::Conv2D>()?.bias_type))
    }

    fn byte_work(shape: ConvShape, zero_points: ZeroPoints) -> Option<Work> {
        Some(if DEPTHWISE { Work::Depthwise(shape, zero_points) } else { Work::Conv(shape, zero_points) })
    }

    #[cfg(feature = "fast")]
    fn emit_fast<'a>(choice: &mut Choice<'_, 'a>, product: &Product<ConvShape>, system: System<'a>) -> Result<bool> {
        /// From this depth on, a lone pixel goes as dot products, where there is no room to pack its weights.
        const LONG_ROW: u32 = 512;
        let ConvShape { window, input_channels, output_channels, groups } = product.shape;
        // One long pixel uses each weight once, as a classifier's last layer does.
        let is_one_row = !DEPTHWISE && groups == 1 && window.is_pointwise() && window.output_pixels() == 1;
        if is_one_row && input_channels >= LONG_ROW && system.element_bytes() == 1 && !choice.has_ample_room() {
            return system.emit_rows(choice, product, input_channels);
        }
        let depth = (input_channels / groups) as usize;
        let order = match DEPTHWISE {
            true => WeightOrder::Strided { channel: 1, tap: output_channels as usize, depth: 1 },
            false => WeightOrder::Strided { channel: window.size() * depth, tap: depth, depth: 1 },
        };
        system.emit_conv(choice, product, product.shape, order)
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
    fn rows(_: &Choice, product: &Product<ConvShape>, scales: &Scales) -> Result<Rows<ConvShape>> {
        Ok(images(product.shape, DEPTHWISE || product.shape.groups > 1 || scales.differ()))
    }
}

/// A convolution's rows are the images of its batch.
pub(super) fn images(shape: ConvShape, asymmetric: bool) -> Rows<ConvShape> {
    let window = Window { batches: 1, ..shape.window };
    Rows { shape: ConvShape { window, ..shape }, count: shape.window.batches, asymmetric }
}
