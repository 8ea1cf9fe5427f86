//! CONV_2D and DEPTHWISE_CONV_2D.

use edgerun_kernels::reference::arithmetic::Arithmetic;
use edgerun_kernels::reference::matrix;
use edgerun_kernels::{ConvShape, Input, Multiplier, Window};

use super::{Loop, Product, RowLoop, Rows, Scales, emit_bytes, lower_bytes, run_integer};
use crate::ops::prelude::*;
use crate::ops::{activation, window};

pub(in crate::ops) struct Convolution<const DEPTHWISE: bool>;
pub(in crate::ops) type Conv = Convolution<false>;
pub(in crate::ops) type Depthwise = Convolution<true>;

fn lower<'a>(node: &mut Node<'_, '_, 'a>, depthwise: bool) -> Result<Product<'a, ConvShape>> {
    let (input, weights, bias) = (node.input(0)?, node.weights(1)?, node.optional_input(2)?);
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
    let (window, input_channels) =
        window::Settings { padding, size: [height.into(), width.into()], stride, dilation }.over(&input)?;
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
    type Shape = ConvShape;
    type Factor = Multiplier;

    fn lower<'a>(node: &mut Node<'_, '_, 'a>) -> Result<Product<'a, ConvShape>> {
        lower(node, DEPTHWISE)
    }

    fn bias_type(node: &Node) -> Result<TensorType> {
        Ok(TensorType::from_code(node.operator.options::<options::Conv2D>()?.bias_type))
    }

    fn run<A: Arithmetic>(
        shape: &ConvShape,
        arithmetic: &A,
        input: Input<A::Value>,
        filter: Input<A::Weight>,
        output: &mut [A::Output],
    ) {
        if DEPTHWISE {
            matrix::depthwise(shape, arithmetic, input, filter, output);
        } else {
            matrix::conv(shape, arithmetic, input, filter, output);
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

impl<const DEPTHWISE: bool> Convolution<DEPTHWISE> {
    pub(in crate::ops) const fn bytes<T: Quantized + Element>() -> Implementation {
        implementation!(
            Self::lower_bytes::<T>;
            Self::NAME => run_integer::<Self, T, T, i32>;
            fast if DEPTHWISE { "simd depthwise" } else { "simd conv" } => run_fast
        )
    }

    fn lower_bytes<T: Quantized + Element>(node: &mut Node) -> Result<()> {
        let (product, quantization) = lower_bytes::<Self, T>(node)?;
        #[cfg(feature = "fast")]
        if let Some((isa, threads)) = node.fast()
            && product.weights.is_constant
            && product.bias.is_none_or(|bias| bias.is_constant)
            && let Some(conv) = fast::conv::Conv::new(
                &product.shape,
                DEPTHWISE,
                ByteType::of::<T>(),
                quantization.zero_points,
                isa,
                threads,
            )
        {
            let [input, weights, bias] = product.reads(TensorType::Int32)?;
            let packed = node.constant(conv.packed_length(), |sources, packed| {
                conv.pack(sources.bytes(weights), sources.get(bias), |channel| quantization.factor(channel), packed);
            })?;
            let scratch = node.scratch(conv.scratch_length())?;
            return node.emit(FAST, &[bytes_of(&conv)], &[input, packed], &[product.output.operand, scratch]);
        }
        emit_bytes::<Self>(node, &product, &quantization)
    }
}

#[cfg(feature = "fast")]
fn run_fast(mut call: Call) -> Outcome {
    let (conv, workers) =
        (call.parameter::<fast::conv::Conv>(), fast::Workers { cpu: call.cpu, threads: call.threads });
    let (reads, [output, scratch]) = call.open();
    conv.run(workers, reads.bytes(1), reads.bytes(0), output, scratch);
    DONE
}
