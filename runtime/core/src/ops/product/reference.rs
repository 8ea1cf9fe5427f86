//! Products in each number system: their lowerings, the choice of their kernels, and the reference kernels.

use edgerun_kernels::reference::arithmetic::{
    Accumulator, Bounds, Dynamic, Float, Integer, ZeroPoints, quantize_dynamically,
};

#[cfg(feature = "fast")]
use super::fast::System;
use super::{Loop, Product, Quantization, RowLoop, Tensors};
use crate::ops::prelude::*;

operation! {
    struct FloatProduct<S> {
        reads { input: Operand, weights: Operand, bias: Operand }
        writes { output: Operand }
        parameters { shape: S, bounds: Bounds }
    }
}

pub(in crate::ops) const fn float<L: Loop>() -> Implementation {
    let kernels = const {
        &[Kernel::new(L::NAME, run_float::<L>).with_access(L::ACCESS).with_work(|step| {
            let FloatProduct { shape, bounds, .. } = step.operation();
            L::float_work(shape, bounds)
        })]
    };
    Implementation::new(lower_float::<L>, kernels).choosing(choose_float::<L>)
}

fn lower_float<L: Loop>(op: &mut Lowering) -> Result<()> {
    let tensors = L::lower(op)?;
    emit_float(op, tensors)
}

pub(in crate::ops) fn emit_float<S: Pod>(op: &mut Lowering, tensors: Tensors<S>) -> Result<()> {
    op.emit(REFERENCE, &tensors.float_product(Quantization::zeroed())?)
}

fn choose_float<L: Loop>(choice: &mut Choice) -> Result<()> {
    let product: Product<L::Shape> = choice.operation();
    #[cfg(feature = "fast")]
    if choice.fast().is_some() && L::emit_fast(choice, &product, System::Floats)? {
        return Ok(());
    }
    let Product { input, weights, bias, output, shape, bounds, .. } = product;
    choice.emit(REFERENCE, &FloatProduct { input, weights, bias, output, shape, bounds })
}

fn run_float<L: Loop>(call: Call) -> Outcome {
    let FloatProduct { input, weights, bias, output, shape, bounds } = call.operation();
    let mut stop = call.stop();
    let (reads, [output]) = call.open([output]);
    let arithmetic = Float { bias: reads.get(bias), bounds };
    L::run(&shape, &arithmetic, reads.get(input), reads.get(weights), typed(output), &mut stop);
    DONE
}

operation! {
    struct IntegerProduct<S> {
        reads {
            input: Operand,
            weights: Operand,
            bias: Operand,
            /// One for all channels, or one for each.
            factors: Operand,
        }
        writes { output: Operand }
        parameters { shape: S, zero_points: ZeroPoints }
    }
}

/// The reference kernel for 8-bit values and weights.
pub(super) const fn byte_kernel<L: Loop, T: Quantized>() -> Kernel {
    Kernel::new(L::NAME, run_integer::<L, T, T, i32>).with_access(L::ACCESS).with_work(|step| {
        let IntegerProduct { shape, zero_points, .. } = step.operation();
        L::byte_work(shape, zero_points)
    })
}

pub(super) fn lower_bytes<L: Loop, T: Quantized + Element>(op: &mut Lowering) -> Result<()> {
    let product = L::lower(op)?.integer_product::<T, L::Factor>(TensorType::Int32)?;
    op.emit(REFERENCE, &product)
}

pub(super) fn choose_bytes<L: Loop, T: Element>(choice: &mut Choice) -> Result<()> {
    choose_integers::<L, T, T>(choice, TensorType::Int32)
}

/// 8-bit values and weights.
pub(in crate::ops) const fn bytes<L: Loop, T: Quantized + Element>() -> Implementation {
    Implementation::new(lower_bytes::<L, T>, const { &[byte_kernel::<L, T>()] }).choosing(choose_bytes::<L, T>)
}

/// The positions of the kernels for int16, by the width of their accumulators.
const WIDE: u8 = 0;
const NARROW: u8 = 1;

/// int16 values with weights `W`. The bias decides the width of the accumulators, and with it the rounding.
pub(in crate::ops) const fn int16<L: Loop, W: Quantized + Element>() -> Implementation {
    let kernels = const {
        &[
            Kernel::new(L::NAME, run_integer::<L, i16, W, i64>).with_access(L::ACCESS),
            Kernel::new(L::NAME, run_integer::<L, i16, W, i32>).with_access(L::ACCESS),
        ]
    };
    let choose = |choice: &mut Choice| choose_integers::<L, i16, W>(choice, accumulator_of(choice.reference()));
    Implementation::new(lower_int16::<L>, kernels).choosing(choose)
}

fn accumulator_of(kernel: u8) -> TensorType {
    if kernel == NARROW { TensorType::Int32 } else { TensorType::Int64 }
}

fn lower_int16<L: Loop>(op: &mut Lowering) -> Result<()> {
    let tensors = L::lower(op)?;
    let bias_type = tensors.bias.map_or_else(|| L::bias_type(op), |bias| Ok(bias.element))?;
    let kernel = if bias_type == TensorType::Int32 { NARROW } else { WIDE };
    op.emit(kernel, &tensors.integer_product::<i16, L::Factor>(accumulator_of(kernel))?)
}

/// Chooses a kernel for values `T` and weights `W`.
#[cfg_attr(not(feature = "fast"), allow(clippy::extra_unused_type_parameters))]
fn choose_integers<L: Loop, T: Element, W>(choice: &mut Choice, _accumulator: TensorType) -> Result<()> {
    let product: Product<L::Shape> = choice.operation();
    let Product { input, weights, bias, output, shape, quantization, .. } = product;
    #[cfg(feature = "fast")]
    if choice.fast().is_some() {
        let system = System::Integers(super::fast::Integers {
            scales: quantization.scales(choice)?,
            element: T::TYPE,
            has_byte_weights: size_of::<W>() == 1,
            accumulator: _accumulator,
            scaling: L::SCALING,
        });
        if L::emit_fast(choice, &product, system)? {
            return Ok(());
        }
    }
    let factors = quantization.table::<L::Factor, L::Factor>(choice, None)?;
    let zero_points = quantization.zero_points;
    choice.emit(choice.reference(), &IntegerProduct { input, weights, bias, factors, output, shape, zero_points })
}

fn run_integer<L: Loop, T: Quantized, W: Quantized, S: Accumulator>(call: Call) -> Outcome {
    let IntegerProduct { input, weights, bias, factors, output, shape, zero_points } = call.operation();
    let mut stop = call.stop();
    let (reads, [output]) = call.open([output]);
    let arithmetic = Integer::<T, W, S, L::Factor>::new(zero_points, reads.get(bias), reads.get(factors));
    L::run(&shape, &arithmetic, reads.get(input), reads.get(weights), typed(output), &mut stop);
    DONE
}

operation! {
    /// Quantizes each of its `rows` in turn, and multiplies it as integers.
    struct DynamicProduct<S> {
        reads { input: Operand, weights: Operand, bias: Operand, weight_scales: Operand }
        writes { output: Operand, quantized_row: Operand }
        parameters {
            /// That of one row.
            shape: S,
            bounds: Bounds,
            rows: u32,
            /// 1 if a row is quantized with a zero point.
            asymmetric: u32,
        }
    }
}

pub(in crate::ops) const fn dynamic<L: RowLoop>() -> Implementation {
    let kernels = const { &[Kernel::new("dynamic range", run_dynamic::<L>)] };
    Implementation::new(lower_dynamic::<L>, kernels).choosing(choose_dynamic::<L>)
}

pub(super) fn lower_dynamic<L: Loop>(op: &mut Lowering) -> Result<()> {
    let product = L::lower(op)?.dynamic_product()?;
    op.emit(REFERENCE, &product)
}

fn choose_dynamic<L: RowLoop>(choice: &mut Choice) -> Result<()> {
    let product: Product<L::Shape> = choice.operation();
    let scales = product.quantization.scales(choice)?;
    let rows = L::rows(choice, &product, &scales)?;
    #[cfg(feature = "fast")]
    if choice.fast().is_some()
        && L::emit_fast(choice, &product, System::Dynamic { scales, asymmetric: rows.asymmetric })?
    {
        return Ok(());
    }
    let row_length = product.input.length() / size_of::<f32>() as u32 / rows.count;
    let step = DynamicProduct {
        input: product.input,
        weights: product.weights,
        bias: product.bias,
        weight_scales: scales.table(choice)?,
        output: product.output,
        quantized_row: choice.scratch(row_length.into())?,
        shape: rows.shape,
        bounds: product.bounds,
        rows: rows.count,
        asymmetric: rows.asymmetric.into(),
    };
    choice.emit(REFERENCE, &step)
}

fn run_dynamic<L: Loop>(call: Call) -> Outcome {
    let step: DynamicProduct<L::Shape> = call.operation();
    let mut stop = call.stop();
    let (reads, [output, quantized]) = call.open([step.output, step.quantized_row]);
    let output = typed::<f32>(output);
    let quantized = typed::<i8>(quantized);
    let results_in_row = output.len() / step.rows as usize;
    let rows = reads.get::<f32>(step.input).chunks_exact(quantized.len());
    for (values, results) in rows.zip(output.chunks_exact_mut(results_in_row)) {
        let arithmetic = Dynamic {
            input: quantize_dynamically(values.iter().map(|value| value.get()), step.asymmetric == 1, quantized),
            weight_scales: reads.get(step.weight_scales),
            float: Float { bias: reads.get(step.bias), bounds: step.bounds },
        };
        L::run(
            &step.shape,
            &arithmetic,
            edgerun_kernels::input(quantized),
            reads.get(step.weights),
            results,
            &mut stop,
        );
        if stop.is_due_after(values.len()) {
            break;
        }
    }
    DONE
}
