//! FULLY_CONNECTED.

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::Arithmetic;
#[cfg(feature = "fast")]
use edgerun_kernels::reference::arithmetic::{Float, Integer};
use edgerun_kernels::reference::matrix;

use super::{Loop, Product, RowLoop, Rows, emit_bytes, emit_float, lower_bytes, run_float, run_integer};
use crate::ops::activation;
use crate::ops::prelude::*;

pub(in crate::ops) struct FullyConnected;

impl Loop for FullyConnected {
    const NAME: &str = "fully connected";
    /// The length of a row.
    type Shape = u32;
    /// Alone among the operators, it scales in floating point.
    type Factor = f64;

    fn lower<'a>(node: &mut Node<'_, '_, 'a>) -> Result<Product<'a, u32>> {
        let options: options::FullyConnected = node.operator.options()?;
        ensure(
            options.weights_format == 0,
            Problem::Option { name: "weights format", value: options.weights_format.into() },
        )?;
        let (input, weights, bias) = (node.input(0)?, node.weights(1)?, node.optional_input(2)?);
        let [channels, depth] = weights.dimensions()?;
        let rows = input.shape.count() / depth;
        let shape = match input.shape.split_last() {
            Some((&last, outer)) if options.keep_num_dims && last == depth => {
                Shape::new(outer.iter().copied().chain([channels]))?
            }
            _ if !options.keep_num_dims && rows * depth == input.shape.count() => Shape::new([rows, channels])?,
            _ => return Err(input.wrong_shape("rows as long as those of the weights")),
        };
        let output = node.output(0, shape)?;
        node.macs = u64::from(shape.count()) * u64::from(depth);
        Ok(Product {
            shape: depth,
            input,
            weights,
            bias,
            output,
            channel_axis: 0,
            bounds: activation::bounds(options.activation)?,
        })
    }

    fn run<A: Arithmetic>(
        depth: &u32,
        arithmetic: &A,
        input: Input<A::Value>,
        weights: Input<A::Weight>,
        output: &mut [A::Output],
    ) {
        matrix::fully_connected(*depth as usize, arithmetic, input, weights, output);
    }
}

impl RowLoop for FullyConnected {
    fn rows(node: &Node, product: &Product<u32>) -> Result<Rows<u32>> {
        let asymmetric = node.operator.options::<options::FullyConnected>()?.asymmetric_inputs;
        Ok(Rows { shape: product.shape, count: product.input.shape.count() / product.shape, asymmetric })
    }
}

impl FullyConnected {
    pub(in crate::ops) const FLOAT: Implementation =
        implementation!(lower_float; Self::NAME => run_float::<Self>; fast "simd fully connected" => run_fast_float);

    pub(in crate::ops) const fn bytes<T: Quantized + Element>() -> Implementation {
        implementation!(lower::<T>; Self::NAME => run_integer::<Self, T, T, i32>; fast "simd fully connected" => run_fast::<T>)
    }
}

fn lower_float(node: &mut Node) -> Result<()> {
    let product = FullyConnected::lower(node)?;
    emit_float(node, fast_if(node, true), &product)
}

fn lower<T: Quantized + Element>(node: &mut Node) -> Result<()> {
    let (product, quantization) = lower_bytes::<FullyConnected, T>(node)?;
    #[cfg(feature = "fast")]
    if node.fast().is_some() {
        let scratch = node.scratch(2 * fast::dense::scratch_length(product.shape as usize) as u64)?;
        return quantization.emit::<f64, _>(
            node,
            FAST,
            &product,
            TensorType::Int32,
            &[product.output.operand, scratch],
        );
    }
    emit_bytes::<FullyConnected>(node, &product, &quantization)
}

#[cfg(feature = "fast")]
fn run_fast<T: Quantized>(mut call: Call) -> Outcome {
    let (depth, zero_points, cpu) = (*call.parameter::<u32>() as usize, *call.parameter(), call.cpu);
    let (reads, [output, scratch]) = call.open();
    let arithmetic = Integer::new(zero_points, reads.get(2), reads.get(3));
    fast::dense::bytes::<T>(cpu, depth, &arithmetic, [reads.bytes(0), reads.bytes(1)], typed(output), typed(scratch));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_float(mut call: Call) -> Outcome {
    let (depth, bounds, cpu) = (*call.parameter::<u32>() as usize, *call.parameter(), call.cpu);
    let (reads, [output]) = call.open();
    fast::dense::float(cpu, depth, &Float { bias: reads.get(2), bounds }, reads.get(0), reads.get(1), typed(output));
    DONE
}
