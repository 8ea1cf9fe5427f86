//! Operators that sum products. Each is a [`Loop`], and runs in any of three number systems: float, integer and
//! dynamic range.
//!
//! All lower to one [`Product`]. The kernels want its constants in different forms, so those are made only once the kernel
//! is chosen.

mod blockwise;
mod conv;
mod dense;
#[cfg(feature = "fast")]
pub(super) mod fast;
mod matmul;
mod reference;
mod small;
mod transposed;
mod weights;

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::{Arithmetic, Bounds, Factor, ZeroPoints};

pub(super) use blockwise::{DYNAMIC_INT4, blocks_of};
pub(super) use conv::{Conv, Depthwise};
pub(super) use dense::FullyConnected;
pub(super) use matmul::BatchMatMul;
pub(super) use reference::{bytes, dynamic, emit_float, float, int16};
pub(super) use small::int8;
pub(super) use transposed::TransposedConv;
use weights::Scales;

use super::activation;
use super::prelude::*;

operation! {
    /// A convolution or a matrix product, whose kernel is not chosen yet.
    pub(crate) struct Product<S> {
        reads { input: Operand, weights: Operand, bias: Operand }
        writes { output: Operand }
        parameters {
            shape: S,
            channels: u32,
            /// Those of its fused activation.
            bounds: Bounds,
            quantization: Quantization,
        }
    }
}

/// The quantization arithmetic of a product. It is zeros where its number system has none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Quantization {
    zero_points: ZeroPoints,
    input_scale: f32,
    output_scale: f32,
    /// The tensor that has the weights' scales, and the largest of those.
    weight_tensor: u32,
    largest_weight_scale: f32,
}

impl Quantization {
    fn real_factor(&self, weight_scale: f32) -> f64 {
        f64::from(self.input_scale) * f64::from(weight_scale) / f64::from(self.output_scale)
    }

    /// The scales of the weights, which the lowering has checked.
    fn scales<'a>(&self, choice: &Choice<'_, 'a>) -> Result<Scales<'a>> {
        let scales = choice.tensor(self.weight_tensor)?.quantization.scales;
        Ok(Scales::checked_before(scales, self.largest_weight_scale, self.zero_points.weights))
    }

    /// Puts the factors of the first `count` channels in the plan, each as a `T`.
    fn table<F: Factor, T: Pod + From<F>>(self, choice: &mut Choice, count: Option<usize>) -> Result<Operand> {
        let scales = self.scales(choice)?;
        choice.table(count.unwrap_or(scales.count()), move |factors: &mut [T]| {
            for (channel, factor) in factors.iter_mut().enumerate() {
                // None is larger than the one that the lowering checked.
                *factor = F::from_real(self.real_factor(scales.get(channel))).unwrap_or(F::zeroed()).into();
            }
        })
    }
}

/// The checked tensors of a product, before its number system is considered.
pub(super) struct Tensors<'a, S> {
    pub(super) shape: S,
    pub(super) input: Value<'a>,
    pub(super) weights: Value<'a>,
    pub(super) bias: Option<Value<'a>>,
    pub(super) output: Value<'a>,
    /// The axis of the weights that output channels run along.
    pub(super) channel_axis: usize,
    pub(super) bounds: Bounds,
}

impl<S: Copy> Tensors<'_, S> {
    /// The product, if its bias has the type `bias_type`.
    fn product(&self, bias_type: TensorType, quantization: Quantization) -> Result<Product<S>> {
        let channels = self.weights.shape[self.channel_axis];
        let mut bias = Operand::EMPTY;
        if let Some(value) = self.bias {
            ensure(value.shape.count() == channels, value.wrong_shape("one value for each output channel"))?;
            bias = value.of_type(bias_type)?.operand;
        }
        Ok(Product {
            input: self.input.operand,
            weights: self.weights.operand,
            bias,
            output: self.output.operand,
            shape: self.shape,
            channels,
            bounds: self.bounds,
            quantization,
        })
    }

    fn float_product(&self, quantization: Quantization) -> Result<Product<S>> {
        let product = self.product(TensorType::Float32, quantization)?;
        self.output.of_type(TensorType::Float32).and(Ok(product))
    }

    /// The product of float values and int8 weights. The first converters labelled those as uint8.
    fn dynamic_product(&self) -> Result<Product<S>> {
        let scales = Scales::of(&self.weights, self.channel_axis)?;
        ensure(scales.zero_point == 0, self.weights.fault("must have a zero point of 0"))?;
        let weight_tensor = self.weights.tensor;
        self.float_product(Quantization {
            weight_tensor,
            largest_weight_scale: scales.largest,
            ..Quantization::zeroed()
        })
    }

    /// The product of integers `T`, whose accumulators and bias have the type `accumulator` and are scaled by `F`.
    fn integer_product<T: Quantized + Element, F: Factor>(&self, accumulator: TensorType) -> Result<Product<S>> {
        let input = self.input.affine()?;
        let output = self.output.of_type(T::TYPE)?;
        let scales = Scales::of(&self.weights, self.channel_axis)?;
        let zero_points = ZeroPoints {
            input: input.zero_point,
            weights: scales.zero_point,
            output: activation::range::<T>(self.bounds, &output)?,
        };
        let quantization = Quantization {
            zero_points,
            input_scale: input.scale,
            output_scale: output.affine()?.scale,
            weight_tensor: self.weights.tensor,
            largest_weight_scale: scales.largest,
        };
        F::from_real(quantization.real_factor(scales.largest)).ok_or(BAD_FACTOR)?;
        self.product(accumulator, quantization)
    }
}

/// What one kind of product does in every number system.
pub(super) trait Loop: 'static {
    const NAME: &str;
    /// How it reads its input, unless it is in dynamic range.
    const ACCESS: Access = Access::Any;
    type Shape: Pod;
    /// How integer accumulators are requantized.
    type Factor: Factor;
    /// That factor, as the fast kernels know it.
    #[cfg(feature = "fast")]
    const SCALING: edgerun_kernels::fast::conv::Scaling = edgerun_kernels::fast::conv::Scaling::Fixed;

    fn lower<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<Tensors<'a, Self::Shape>>;

    /// The type that the options give a bias, whether or not there is one.
    fn bias_type(_: &Lowering) -> Result<TensorType> {
        Ok(TensorType::Int64)
    }

    /// What drivers know it as on bytes, if they do.
    fn byte_work(_: Self::Shape, _: ZeroPoints) -> Option<Work> {
        None
    }

    /// What drivers know it as on floats, if they do.
    fn float_work(_: Self::Shape, _: Bounds) -> Option<Work> {
        None
    }

    /// Emits the steps of a fast kernel, and says whether there is one for this product.
    #[cfg(feature = "fast")]
    fn emit_fast<'a>(
        choice: &mut Choice<'_, 'a>,
        product: &Product<Self::Shape>,
        system: fast::System<'a>,
    ) -> Result<bool>;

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
    fn rows(choice: &Choice, product: &Product<Self::Shape>, scales: &Scales) -> Result<Rows<Self::Shape>>;
}

pub(super) struct Rows<S> {
    /// The shape for one row.
    shape: S,
    count: u32,
    asymmetric: bool,
}
