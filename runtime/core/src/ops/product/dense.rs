//! FULLY_CONNECTED.

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::Arithmetic;
use edgerun_kernels::reference::matrix;

#[cfg(feature = "fast")]
use super::fast::{System, matrix_shape};
use super::{Loop, Product, RowLoop, Rows};
use crate::ops::activation;
use crate::ops::prelude::*;

pub(in crate::ops) struct FullyConnected;

impl Loop for FullyConnected {
    const NAME: &str = "fully connected";
    const FORM: Form = Form::Dense;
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

    #[cfg(feature = "fast")]
    fn emit_fast(node: &mut Node, product: &Product<u32>, system: &System) -> Result<bool> {
        let (depth, channels) = (product.shape, product.channels());
        let rows = product.input.shape.count() / depth;
        // Tiles pay off from a few rows on, or where rows are too short for their sums to be worth adding across.
        let is_tiled = (rows >= 4 || depth <= 64) && !matches!(system, System::Dynamic { .. });
        let locate = |channel, _| Some(channel * depth as usize);
        if is_tiled
            && system
                .emit_conv(node, product, matrix_shape(rows, depth, channels), (&locate, 1), |_| {
                    Ok(product.output.operand)
                })?
                .is_some()
        {
            return Ok(true);
        }
        system.emit_rows(node, product, depth)
    }

    fn run<A: Arithmetic>(
        depth: &u32,
        arithmetic: &A,
        input: Input<A::Value>,
        weights: Input<A::Weight>,
        output: &mut [A::Output],
        stop: &mut Stop,
    ) {
        matrix::fully_connected_until(*depth as usize, arithmetic, input, weights, output, stop);
    }
}

impl RowLoop for FullyConnected {
    fn rows(node: &Node, product: &Product<u32>) -> Result<Rows<u32>> {
        let asymmetric = node.operator.options::<options::FullyConnected>()?.asymmetric_inputs;
        Ok(Rows { shape: product.shape, count: product.input.shape.count() / product.shape, asymmetric })
    }
}
