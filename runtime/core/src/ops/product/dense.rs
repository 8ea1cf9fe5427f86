//! FULLY_CONNECTED.

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::{Arithmetic, Bounds, ZeroPoints};
use edgerun_kernels::reference::matrix;

#[cfg(feature = "fast")]
use super::fast::System;
use super::{Loop, Product, RowLoop, Rows, Scales, Tensors};
use crate::ops::activation;
use crate::ops::prelude::*;

pub(in crate::ops) struct FullyConnected;

/// Checks the operator, whose `weights` are given.
pub(super) fn lower_with<'a>(op: &mut Lowering<'_, '_, 'a>, weights: Value<'a>) -> Result<Tensors<'a, u32>> {
    let options: options::FullyConnected = op.options()?;
    ensure(
        options.weights_format == 0,
        Problem::Option { name: "weights format", value: options.weights_format.into() },
    )?;
    let input = op.input(0)?;
    let bias = op.optional_input(2)?;
    let [channels, depth] = weights.dimensions()?;
    let rows = input.shape.count() / depth;
    let shape = match input.shape.split_last() {
        Some((&last, outer)) if options.keep_num_dims && last == depth => {
            Shape::new(outer.iter().copied().chain([channels]))?
        }
        _ if !options.keep_num_dims && rows * depth == input.shape.count() => Shape::new([rows, channels])?,
        _ => return Err(input.wrong_shape("rows as long as those of the weights")),
    };
    let output = op.output(0, shape)?;
    op.macs = u64::from(shape.count()) * u64::from(depth);
    Ok(Tensors {
        shape: depth,
        input,
        weights,
        bias,
        output,
        channel_axis: 0,
        bounds: activation::bounds(options.activation)?,
    })
}

impl Loop for FullyConnected {
    const NAME: &str = "fully connected";
    /// The length of a row.
    type Shape = u32;
    /// Alone among the operators, it scales in floating point.
    type Factor = f64;
    #[cfg(feature = "fast")]
    const SCALING: fast::conv::Scaling = fast::conv::Scaling::Real;

    fn lower<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<Tensors<'a, u32>> {
        let weights = op.weights(1)?;
        lower_with(op, weights)
    }

    fn byte_work(depth: u32, zero_points: ZeroPoints) -> Option<Work> {
        Some(Work::Dense(depth, zero_points))
    }

    fn float_work(depth: u32, bounds: Bounds) -> Option<Work> {
        Some(Work::FloatDense(depth, bounds))
    }

    #[cfg(feature = "fast")]
    fn emit_fast<'a>(choice: &mut Choice<'_, 'a>, product: &Product<u32>, system: System<'a>) -> Result<bool> {
        let depth = product.shape;
        let rows = product.input.length() / system.element_bytes() / depth;
        let is_gemm = match choice.has_ample_room() {
            // One row of floats waits for memory either way, and packing would only double its weights.
            true => rows > 1 || depth <= 512 || !matches!(system, System::Floats),
            // A GEMM pays most from a few rows on, or where rows are too short to be worth adding across.
            false => (rows >= 4 || depth <= 64) && !matches!(system, System::Dynamic { .. }),
        };
        if is_gemm && system.emit_gemm(choice, product, rows, depth)? {
            return Ok(true);
        }
        system.emit_rows(choice, product, depth)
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
    fn rows(choice: &Choice, product: &Product<u32>, _: &Scales) -> Result<Rows<u32>> {
        let asymmetric = choice.options::<options::FullyConnected>()?.asymmetric_inputs;
        let count = product.input.length() / size_of::<f32>() as u32 / product.shape;
        Ok(Rows { shape: product.shape, count, asymmetric })
    }
}
