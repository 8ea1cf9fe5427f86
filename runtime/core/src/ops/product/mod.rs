//! Operators that sum products. Each is a [`Loop`], and runs in any of three number systems: float, integer and
//! dynamic range.

mod conv;
mod dense;
#[cfg(feature = "fast")]
pub(super) mod fast;
mod matmul;
mod small;
mod transposed;
mod weights;

use bytemuck::Pod;
use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::{
    Accumulator, Arithmetic, Bounds, Dynamic, Factor, Float, Integer, ZeroPoints, quantize_dynamically,
};

pub(super) use conv::{Conv, Depthwise};
pub(super) use dense::FullyConnected;
pub(super) use matmul::BatchMatMul;
pub(super) use small::int8;
pub(super) use transposed::TransposedConv;
use weights::Scales;

use super::activation;
use super::prelude::*;
#[cfg(feature = "fast")]
use fast::System;

/// A lowered product, before its number system is considered.
pub(super) struct Product<'a, S> {
    shape: S,
    input: Value<'a>,
    weights: Value<'a>,
    bias: Option<Value<'a>>,
    output: Value<'a>,
    /// The axis of the weights that output channels run along.
    channel_axis: usize,
    bounds: Bounds,
}

impl<S> Product<'_, S> {
    fn channels(&self) -> u32 {
        self.weights.shape[self.channel_axis]
    }

    fn bias(&self, element: TensorType) -> Result<Operand> {
        let Some(bias) = self.bias else { return Ok(Operand::EMPTY) };
        ensure(bias.shape.count() == self.channels(), bias.wrong_shape("one value for each output channel"))?;
        Ok(bias.of_type(element)?.operand)
    }

    /// The input, the weights and the bias.
    fn reads(&self, bias: TensorType) -> Result<[Operand; 3]> {
        Ok([self.input.operand, self.weights.operand, self.bias(bias)?])
    }
}

pub(super) trait Loop {
    const NAME: &str;
    const FORM: Form = Form::Opaque;
    type Shape: Pod;
    /// How integer sums are scaled.
    type Factor: Factor;

    fn lower<'a>(node: &mut Node<'_, '_, 'a>) -> Result<Product<'a, Self::Shape>>;

    /// The type that the options give a bias, whether or not there is one.
    fn bias_type(_: &Node) -> Result<TensorType> {
        Ok(TensorType::Int64)
    }

    /// Emits the steps of a fast kernel, if there is one for this product.
    #[cfg(feature = "fast")]
    fn emit_fast(node: &mut Node, product: &Product<Self::Shape>, system: &System) -> Result<bool>;

    fn run<A: Arithmetic>(
        shape: &Self::Shape,
        arithmetic: &A,
        input: Input<A::Value>,
        weights: Input<A::Weight>,
        output: &mut [A::Output],
        stop: &mut Stop,
    );
}

/// A loop whose input falls into rows that dynamic range quantizes one by one.
pub(super) trait RowLoop: Loop {
    fn rows(node: &Node, product: &Product<Self::Shape>) -> Result<Rows<Self::Shape>>;
}

pub(super) struct Rows<S> {
    /// The shape for one row.
    shape: S,
    count: u32,
    asymmetric: bool,
}

/// Leaves the lowering if a fast kernel takes the product in this number system.
macro_rules! prefer_fast {
    ($node:ident, $product:ident, $system:expr) => {
        #[cfg(feature = "fast")]
        if $node.fast().is_some() && L::emit_fast($node, &$product, &$system)? {
            return Ok(());
        }
    };
}

pub(super) const fn float<L: Loop>() -> Implementation {
    implementation!(|node| {
        let product = L::lower(node)?;
        let (reads, output) = (product.reads(TensorType::Float32)?, product.output.of_type(TensorType::Float32)?);
        prefer_fast!(node, product, System::Floats);
        node.emit(REFERENCE, &[bytes_of(&product.shape), bytes_of(&product.bounds)], &reads, &[output.operand])
    }; L::NAME => run_float::<L> => L::FORM)
}

fn run_float<L: Loop>(mut call: Call) -> Outcome {
    let (shape, bounds) = (call.parameter(), *call.parameter());
    let mut stop = call.stop();
    let (reads, [output]) = call.open();
    L::run(shape, &Float { bias: reads.get(2), bounds }, reads.get(0), reads.get(1), typed(output), &mut stop);
    DONE
}

/// The quantization arithmetic of an integer product.
pub(super) struct Quantization<'a> {
    zero_points: ZeroPoints,
    weights: Scales<'a>,
    input_scale: f32,
    output_scale: f32,
}

impl<'a> Quantization<'a> {
    fn derive<T: Quantized + Element, F: Factor, S>(product: &Product<'a, S>) -> Result<Self> {
        let (input, output) = (product.input.affine()?, product.output.of_type(T::TYPE)?);
        let weights = Scales::of(&product.weights, product.channel_axis)?;
        let zero_points = ZeroPoints {
            input: input.zero_point,
            weights: weights.zero_point,
            output: activation::range::<T>(product.bounds, &output)?,
        };
        let derived = Self { zero_points, weights, input_scale: input.scale, output_scale: output.affine()?.scale };
        F::from_real(derived.real_factor(weights.largest)).ok_or(SCALES_TOO_FAR_APART)?;
        Ok(derived)
    }

    fn real_factor(&self, weight_scale: f32) -> f64 {
        f64::from(self.input_scale) * f64::from(weight_scale) / f64::from(self.output_scale)
    }

    /// The factor of `channel`. None is larger than the one that `derive` checked.
    fn factor<F: Factor>(&self, channel: usize) -> F {
        F::from_real(self.real_factor(self.weights.get(channel))).unwrap_or(F::zeroed())
    }

    fn table<F: Factor>(&self, node: &mut Node) -> Result<Operand> {
        node.table(self.weights.count(), |factors: &mut [F]| {
            factors.iter_mut().enumerate().for_each(|(channel, factor)| *factor = self.factor(channel));
        })
    }
}

/// Lowers a product of integers `T` whose sums and bias have the type `sum`, for which the reference is `kernel`.
fn lower_integer<L: Loop, T: Quantized + Element>(
    node: &mut Node,
    product: Product<L::Shape>,
    (kernel, sum): (u8, TensorType),
) -> Result<()> {
    let (quantization, [input, weights, bias]) =
        (Quantization::derive::<T, L::Factor, _>(&product)?, product.reads(sum)?);
    prefer_fast!(node, product, System::integers::<T, L::Factor>(&quantization, sum));
    let reads = [input, weights, bias, quantization.table::<L::Factor>(node)?];
    node.emit(
        kernel,
        &[bytes_of(&product.shape), bytes_of(&quantization.zero_points)],
        &reads,
        &[product.output.operand],
    )
}

/// 8-bit values and weights.
pub(super) const fn bytes<L: Loop, T: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let product = L::lower(node)?;
        lower_integer::<L, T>(node, product, (REFERENCE, TensorType::Int32))
    }; L::NAME => run_integer::<L, T, T, i32> => L::FORM)
}

/// int16 values with weights `W`. The bias decides the width of the sums, and with it the rounding.
pub(super) const fn int16<L: Loop, W: Quantized>() -> Implementation {
    implementation!(|node| {
        let product = L::lower(node)?;
        let narrow = product.bias.map_or_else(|| L::bias_type(node), |bias| Ok(bias.element))? == TensorType::Int32;
        lower_integer::<L, i16>(node, product, if narrow { (1, TensorType::Int32) } else { (0, TensorType::Int64) })
    }; L::NAME => run_integer::<L, i16, W, i64>, L::NAME => run_integer::<L, i16, W, i32>)
}

fn run_integer<L: Loop, T: Quantized, W: Quantized, S: Accumulator>(mut call: Call) -> Outcome {
    let (shape, zero_points) = (call.parameter(), *call.parameter());
    let mut stop = call.stop();
    let (reads, [output]) = call.open();
    let arithmetic = Integer::<T, W, S, L::Factor>::new(zero_points, reads.get(2), reads.get(3));
    L::run(shape, &arithmetic, reads.get(0), reads.get(1), typed(output), &mut stop);
    DONE
}

pub(super) const fn dynamic<L: RowLoop>() -> Implementation {
    implementation!(lower_dynamic::<L>; "dynamic range" => run_dynamic::<L>)
}

fn lower_dynamic<L: RowLoop>(node: &mut Node) -> Result<()> {
    let product = L::lower(node)?;
    let (rows, scales) = (L::rows(node, &product)?, Scales::of(&product.weights, product.channel_axis)?);
    let [input, weights, bias] = product.reads(TensorType::Float32)?;
    let (table, output) = (scales.table(node, &product.weights)?, product.output.of_type(TensorType::Float32)?);
    prefer_fast!(node, product, System::Dynamic { scales, table, asymmetric: rows.asymmetric });
    let writes = [output.operand, node.scratch((product.input.shape.count() / rows.count).into())?];
    let parameters =
        [bytes_of(&rows.shape), bytes_of(&product.bounds), bytes_of(&rows.count), &[rows.asymmetric.into(), 0, 0, 0]];
    node.emit(REFERENCE, &parameters, &[input, weights, bias, table], &writes)
}

fn run_dynamic<L: Loop>(mut call: Call) -> Outcome {
    let (shape, bounds, [count, asymmetric]) = (call.parameter(), *call.parameter(), *call.parameter::<[u32; 2]>());
    let mut stop = call.stop();
    let (reads, [output, scratch]) = call.open();
    let (output, quantized) = (typed::<f32>(output), typed::<i8>(scratch));
    let row_length = output.len() / count as usize;
    for (values, results) in reads.get::<f32>(0).chunks_exact(quantized.len()).zip(output.chunks_exact_mut(row_length))
    {
        let input = quantize_dynamically(values.iter().map(|value| value.get()), asymmetric == 1, quantized);
        let arithmetic = Dynamic { input, weight_scales: reads.get(3), float: Float { bias: reads.get(2), bounds } };
        L::run(shape, &arithmetic, edgerun_kernels::input(quantized), reads.get(1), results, &mut stop);
        if stop.is_due_after(values.len()) {
            break;
        }
    }
    DONE
}
