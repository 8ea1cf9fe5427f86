//! BATCH_MATMUL.

use edgerun_kernels::reference::arithmetic::{Arithmetic, Bounds};
use edgerun_kernels::reference::matrix::{self, MatMulShape};
use edgerun_kernels::{Input, Multiplier, Walk};

#[cfg(feature = "fast")]
use super::fast::System;
use super::{Loop, Product, Scales};
use crate::ops::prelude::*;

pub(in crate::ops) struct BatchMatMul;

/// A stack of matrices: the stack's shape, and the length and stride of the matrices' rows and of their columns.
fn stack(value: &Value, transposed: bool) -> Result<(Shape, [(u32, i32); 2])> {
    let [outer @ .., rows, columns] = &*value.shape else { return Err(value.wrong_shape("at least 2 dimensions")) };
    let (down, across) = ((*rows, *columns as i32), (*columns, 1));
    Ok((Shape::new(outer.iter().copied())?, if transposed { [across, down] } else { [down, across] }))
}

impl Loop for BatchMatMul {
    const NAME: &str = "matmul";
    type Shape = MatMulShape;
    type Factor = Multiplier;

    fn lower<'a>(node: &mut Node<'_, '_, 'a>) -> Result<Product<'a, MatMulShape>> {
        let options: options::BatchMatMul = node.operator.options()?;
        let (input, weights) = (node.input(0)?, node.input(1)?);
        let (left, [(rows, row_stride), (depth, left_step)]) = stack(&input, options.adjoint_x)?;
        let (right, [(right_depth, right_step), (columns, column_stride)]) = stack(&weights, options.adjoint_y)?;
        let outer = left
            .broadcast(&right)
            .filter(|_| depth == right_depth)
            .ok_or(weights.wrong_shape("a shape that fits the first input"))?;
        let output = node.output(0, Shape::new(outer.iter().copied().chain([rows, columns]))?)?;
        let strides = |axis| [&input, &weights].map(|value| value.shape.broadcast_stride(output.shape.len(), axis));
        let shape = MatMulShape {
            batches: Walk::new([0, 0], outer.iter().enumerate().map(|(axis, &size)| (size, strides(axis)))),
            results: Walk::new([0, 0], [(rows, [row_stride, 0]), (columns, [0, column_stride])].into_iter()),
            products: Walk::new([0, 0], [(depth, [left_step, right_step])].into_iter()),
            columns,
        };
        node.macs = u64::from(output.shape.count()) * u64::from(depth);
        let channel_axis = weights.shape.len() - 1 - usize::from(options.adjoint_y);
        Ok(Product { shape, input, weights, bias: None, output, channel_axis, bounds: Bounds::NONE })
    }

    #[cfg(feature = "fast")]
    fn emit_fast(node: &mut Node, product: &Product<MatMulShape>, system: &System) -> Result<bool> {
        let options: options::BatchMatMul = node.operator.options()?;
        if options.adjoint_x { Ok(false) } else { system.emit_matrices(node, product, options.adjoint_y) }
    }

    fn run<A: Arithmetic>(
        shape: &MatMulShape,
        arithmetic: &A,
        left: Input<A::Value>,
        right: Input<A::Weight>,
        output: &mut [A::Output],
        stop: &mut Stop,
    ) {
        matrix::batch_matmul_until(shape, arithmetic, left, right, output, stop);
    }
}

impl BatchMatMul {
    pub(in crate::ops) const DYNAMIC: Implementation = implementation!(|node| {
        let Product { shape, input, weights, output, channel_axis, .. } = Self::lower(node)?;
        let scales = Scales::of(&weights, channel_axis)?.table(node, &weights)?;
        let asymmetric = u32::from(node.operator.options::<options::BatchMatMul>()?.asymmetric_inputs);
        let writes = [output.of_type(TensorType::Float32)?.operand, node.scratch(shape.products.count() as u64)?];
        node.emit(
            REFERENCE, &[bytes_of(&shape), bytes_of(&asymmetric)], &[input.operand, weights.operand, scales], &writes,
        )
    }; "dynamic range" => |mut call| {
        let (shape, asymmetric) = (call.parameter(), *call.parameter::<u32>() == 1);
        let mut stop = call.stop();
        let (reads, [output, scratch]) = call.open();
        let right = (reads.get(1), reads.get(2));
        matrix::batch_matmul_dynamic_until(shape, asymmetric, reads.get(0), right, typed(output), typed(scratch), &mut stop);
        DONE
    });
}
