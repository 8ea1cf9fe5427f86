//! BATCH_MATMUL.

use edgerun_kernels::reference::arithmetic::{Arithmetic, Bounds};
use edgerun_kernels::reference::matrix::{self, MatMulShape};
use edgerun_kernels::{Input, Multiplier, Walk};

#[cfg(feature = "fast")]
use super::fast::System;
use super::reference::lower_dynamic;
use super::{Loop, Product, Tensors};
use crate::ops::prelude::*;

pub(in crate::ops) struct BatchMatMul;

/// A stack of matrices: the stack's shape, and the length and stride of the matrices' rows and of their columns.
fn stack(value: &Value, transposed: bool) -> Result<(Shape, [(u32, i32); 2])> {
    let [outer @ .., rows, columns] = &*value.shape else { return Err(value.wrong_shape("at least 2 dimensions")) };
    let down = (*rows, *columns as i32);
    let across = (*columns, 1);
    Ok((Shape::new(outer.iter().copied())?, if transposed { [across, down] } else { [down, across] }))
}

impl Loop for BatchMatMul {
    const NAME: &str = "matmul";
    type Shape = MatMulShape;
    type Factor = Multiplier;

    fn lower<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<Tensors<'a, MatMulShape>> {
        let options: options::BatchMatMul = op.options()?;
        let input = op.input(0)?;
        let weights = op.input(1)?;
        let (left, [(rows, row_stride), (depth, left_step)]) = stack(&input, options.adjoint_x)?;
        let (right, [(right_depth, right_step), (columns, column_stride)]) = stack(&weights, options.adjoint_y)?;
        let outer = left
            .broadcast(&right)
            .filter(|_| depth == right_depth)
            .ok_or(weights.wrong_shape("a shape that fits the first input"))?;
        let output = op.output(0, Shape::new(outer.iter().copied().chain([rows, columns]))?)?;
        let strides = |axis| [&input, &weights].map(|value| value.shape.broadcast_stride(output.shape.len(), axis));
        let shape = MatMulShape {
            batches: Walk::new([0, 0], outer.iter().enumerate().map(|(axis, &size)| (size, strides(axis)))),
            results: Walk::new([0, 0], [(rows, [row_stride, 0]), (columns, [0, column_stride])].into_iter()),
            products: Walk::new([0, 0], [(depth, [left_step, right_step])].into_iter()),
            columns,
        };
        op.macs = u64::from(output.shape.count()) * u64::from(depth);
        let channel_axis = weights.shape.len() - 1 - usize::from(options.adjoint_y);
        Ok(Tensors { shape, input, weights, bias: None, output, channel_axis, bounds: Bounds::NONE })
    }

    #[cfg(feature = "fast")]
    fn emit_fast<'a>(choice: &mut Choice<'_, 'a>, product: &Product<MatMulShape>, system: System<'a>) -> Result<bool> {
        let options: options::BatchMatMul = choice.options()?;
        #[cfg(tuned_host)]
        if choice.has_ample_room() && system.emit_regrouped(choice, product, &options)? {
            return Ok(true);
        }
        if options.adjoint_x { Ok(false) } else { system.emit_matrices(choice, product, options.adjoint_y) }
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

operation! {
    struct DynamicMatMul {
        reads { left: Operand, right: Operand, right_scales: Operand }
        writes { output: Operand, quantized_row: Operand }
        parameters {
            shape: MatMulShape,
            /// 1 if a row is quantized with a zero point.
            asymmetric: u32,
        }
    }
}

impl BatchMatMul {
    pub(in crate::ops) const DYNAMIC: Implementation =
        Implementation::new(lower_dynamic::<Self>, &[Kernel::new("dynamic range", run_dynamic)])
            .choosing(choose_dynamic);
}

fn choose_dynamic(choice: &mut Choice) -> Result<()> {
    let product: Product<MatMulShape> = choice.operation();
    let step = DynamicMatMul {
        left: product.input,
        right: product.weights,
        right_scales: product.quantization.scales(choice)?.table(choice)?,
        output: product.output,
        quantized_row: choice.scratch(product.shape.products.count() as u64)?,
        shape: product.shape,
        asymmetric: choice.options::<options::BatchMatMul>()?.asymmetric_inputs.into(),
    };
    choice.emit(REFERENCE, &step)
}

fn run_dynamic(call: Call) -> Outcome {
    let DynamicMatMul { left, right, right_scales, output, quantized_row, shape, asymmetric } = call.operation();
    let mut stop = call.stop();
    let (reads, [output, row]) = call.open([output, quantized_row]);
    let left = reads.get(left);
    let right = (reads.get(right), reads.get(right_scales));
    matrix::batch_matmul_dynamic_until(&shape, asymmetric == 1, left, right, typed(output), typed(row), &mut stop);
    DONE
}
