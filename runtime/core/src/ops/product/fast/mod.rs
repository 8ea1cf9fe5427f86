//! Products on the fast kernels. Nearly all become a convolution with packed weights.

#[cfg(tuned_host)]
mod regroup;
mod run;
#[cfg(tuned_host)]
pub(crate) mod sequel;
mod transposed;

use edgerun_kernels::fast::conv::{Constants, Conv, Filter, Numbers, Scaling};
use edgerun_kernels::reference::matrix::MatMulShape;
use edgerun_kernels::{Axis, ConvShape, Multiplier, Window};
pub(in crate::ops) use run::*;

use super::{Product, Quantization, Scales};
use crate::ops::prelude::*;
use crate::passes::choose::Packing;

/// Packing each right matrix as its turn comes costs as much as multiplying a few rows by it.
const MIN_ROWS_TO_PACK: u32 = 3;
/// From this many weights on, packing is still quicker than the reference kernel is for one row.
const MIN_WEIGHTS_TO_PACK: u32 = 1024;

fn is_worth_packing(choice: &Choice, rows: u32, weights: u32) -> bool {
    rows >= MIN_ROWS_TO_PACK || weights >= MIN_WEIGHTS_TO_PACK && choice.has_ample_room()
}

/// A product's number system.
#[derive(Clone, Copy)]
pub(in crate::ops) enum System<'a> {
    Floats,
    Integers(Integers<'a>),
    Dynamic { scales: Scales<'a>, asymmetric: bool },
}

#[derive(Clone, Copy)]
pub(in crate::ops) struct Integers<'a> {
    pub(super) scales: Scales<'a>,
    pub(super) element: TensorType,
    pub(super) has_byte_weights: bool,
    pub(super) accumulator: TensorType,
    pub(super) scaling: Scaling,
}

/// Where a product's weights lie in their tensor.
#[derive(Clone, Copy)]
pub(super) enum WeightOrder {
    /// At these distances, in elements, from one output channel, one tap and one input channel to the next.
    Strided { channel: usize, tap: usize, depth: usize },
    /// As those of a transposed convolution of this shape.
    Phases(ConvShape),
}

impl WeightOrder {
    /// Hands `use_filter` the `weights` in this order.
    fn with_filter(self, weights: &[u8], use_filter: impl FnOnce(Filter)) {
        // Depthwise layers locate every single weight, so each order has a closure of its own, with no branch in it.
        let (locate, step): (&dyn Fn(usize, usize) -> Option<usize>, _) = match self {
            Self::Strided { channel: per_channel, tap: per_tap, depth } => {
                (&move |channel, tap| Some(channel * per_channel + tap * per_tap), depth)
            }
            Self::Phases(shape) => (&move |channel, tap| transposed::locate(&shape, channel, tap), 1),
        };
        use_filter(Filter { bytes: weights, locate, step });
    }
}

/// A product of two matrices, as a convolution.
pub(super) fn matrix_shape(rows: u32, depth: u32, columns: u32) -> ConvShape {
    let window = Window { batches: 1, rows: Axis::pointwise(rows), columns: Axis::pointwise(1) };
    ConvShape { window, input_channels: depth, output_channels: columns, groups: 1 }
}

impl<'a> System<'a> {
    /// The bytes of an element of the input and of the output.
    pub(super) fn element_bytes(&self) -> u32 {
        if let Self::Integers(integers) = self { integers.element.bits() as u32 / 8 } else { size_of::<f32>() as u32 }
    }

    fn numbers<S>(&self, product: &Product<S>) -> Option<Numbers> {
        let Integers { element, has_byte_weights, accumulator, scaling, scales } = match *self {
            Self::Floats => return Some(Numbers::floats(product.bounds)),
            Self::Dynamic { .. } => return Some(Numbers::dynamic(product.bounds)),
            Self::Integers(integers) => integers,
        };
        let zero_points = product.quantization.zero_points;
        match element {
            TensorType::Int8 => Some(Numbers::bytes(ByteType::of::<i8>(), zero_points, scaling)),
            TensorType::Uint8 => Some(Numbers::bytes(ByteType::of::<u8>(), zero_points, scaling)),
            _ if has_byte_weights => {
                let largest_factor = product.quantization.real_factor(scales.largest);
                Numbers::shorts(zero_points, scaling, accumulator == TensorType::Int64, largest_factor)
            }
            _ => None,
        }
    }

    /// What the accumulators of `channel` are multiplied by.
    fn factor(&self, quantization: &Quantization, channel: usize) -> f64 {
        match self {
            Self::Floats => 1.0,
            Self::Integers(integers) => quantization.real_factor(integers.scales.get(channel)),
            Self::Dynamic { scales, .. } => scales.get(channel).into(),
        }
    }

    /// `order` is that of the weights, if it is known.
    fn lay_out<S>(
        &self,
        choice: &Choice,
        product: &Product<S>,
        shape: &ConvShape,
        order: Option<WeightOrder>,
    ) -> Option<Conv> {
        let (isa, threads) = choice.fast()?;
        let has_room = choice.has_ample_room();
        let with = |numbers: Numbers| {
            let numbers = match (choice.known_bytes(product.weights), order) {
                (Some(weights), Some(WeightOrder::Strided { channel, depth: 1, .. })) if has_room && channel > 1 => {
                    numbers.for_rows(isa, weights, channel)
                }
                (Some(weights), _) => numbers.for_weights(isa, weights),
                (None, _) => numbers,
            };
            if has_room {
                Conv::quickest(shape, numbers, isa, threads)
            } else {
                Conv::new(shape, numbers, isa, threads)
            }
        };
        let on_bytes =
            (has_room && matches!(self, Self::Dynamic { .. })).then(|| Numbers::dynamic_bytes(product.bounds));
        on_bytes.and_then(with).or_else(|| with(self.numbers(product)?))
    }

    /// The product as a convolution of `shape`, if its weights and its bias are constants that can be packed at load.
    fn lay_out_packed<S>(
        &self,
        choice: &Choice,
        product: &Product<S>,
        mut shape: ConvShape,
        order: WeightOrder,
    ) -> Option<PackedConv> {
        let mut images = 1;
        // Dynamic range quantizes each image on its own.
        if let Self::Dynamic { .. } = self {
            images = core::mem::replace(&mut shape.window.batches, 1);
        }
        (choice.is_constant(product.weights) && choice.is_constant(product.bias)).then_some(())?;
        Some(PackedConv { conv: self.lay_out(choice, product, &shape, Some(order))?, images, mappings: 1 })
    }

    /// Emits FULLY_CONNECTED as a GEMM of `rows` of `depth` values, and says whether it can be one.
    pub(super) fn emit_gemm<S>(
        self,
        choice: &mut Choice<'_, 'a>,
        product: &Product<S>,
        rows: u32,
        depth: u32,
    ) -> Result<bool> {
        let order = WeightOrder::Strided { channel: depth as usize, tap: 0, depth: 1 };
        let shape = matrix_shape(rows, depth, product.channels);
        let Some(conv) = self.lay_out_packed(choice, product, shape, order) else { return Ok(false) };
        self.emit_packed(choice, product, PackedConv { mappings: rows, ..conv }, order).and(Ok(true))
    }

    /// Emits the product as a convolution of `shape`, and says whether it can be one.
    pub(super) fn emit_conv<S>(
        self,
        choice: &mut Choice<'_, 'a>,
        product: &Product<S>,
        shape: ConvShape,
        order: WeightOrder,
    ) -> Result<bool> {
        let Some(conv) = self.lay_out_packed(choice, product, shape, order) else { return Ok(false) };
        self.emit_packed(choice, product, conv, order).and(Ok(true))
    }

    fn emit_packed<S>(
        self,
        choice: &mut Choice<'_, 'a>,
        product: &Product<S>,
        layout: PackedConv,
        order: WeightOrder,
    ) -> Result<()> {
        let conv = layout.conv;
        let quantization = product.quantization;
        let channels = product.channels as usize;
        let pack = move |[weights, bias]: [&[u8]; 2], packed: &mut [u8]| {
            // The test saves a division for each channel.
            let factor =
                |channel| self.factor(&quantization, if channel < channels { channel } else { channel % channels });
            order.with_filter(weights, |filter| conv.pack(&Constants { filter, bias, factor: &factor }, packed));
        };
        match choice.pack(conv, [product.weights, product.bias], pack)? {
            Packing::Together(packed) => self.emit_with(choice, product, layout, packed),
            #[cfg(host)]
            Packing::Apart { weights, geometry } => {
                self.emit_with(choice, product, layout, Borrowed { weights, geometry })
            }
        }
    }

    fn emit_with<S, P: PackedConstants>(
        self,
        choice: &mut Choice,
        product: &Product<S>,
        PackedConv { conv, images, mappings }: PackedConv,
        packed: P,
    ) -> Result<()> {
        let Product { input, output, .. } = *product;
        let scratch = choice.scratch(conv.scratch_length())?;
        let name = if conv.is_depthwise() { "simd depthwise" } else { "simd matrix" };
        let Self::Dynamic { asymmetric, .. } = self else {
            return choice.emit_shared(P::KERNEL, name, &Convolve { input, packed, output, scratch, conv });
        };
        let image_length = u64::from(input.length() / self.element_bytes() / images);
        let step = DynamicConvolve {
            input,
            packed,
            output,
            scratch,
            quantized: choice.scratch(image_length * conv.input_bytes() as u64)?,
            mappings: choice.scratch(u64::from(mappings) * size_of::<Affine>() as u64)?,
            conv,
            asymmetric: asymmetric.into(),
        };
        choice.emit_shared(P::DYNAMIC_KERNEL, name, &step)
    }

    /// Emits the product as dot products, a row of `depth` values at a time, with the weights where they are.
    pub(super) fn emit_rows<S>(self, choice: &mut Choice<'_, 'a>, product: &Product<S>, depth: u32) -> Result<bool> {
        const NAME: &str = "simd rows";
        let Product { input, weights, bias, output, bounds, quantization, .. } = *product;
        let row_bytes = 2 * fast::dense::padded_depth(depth as usize) as u64;
        match self {
            Self::Floats => {
                choice.emit_shared(
                    Shared::FloatRows,
                    NAME,
                    &FloatRows { input, weights, bias, output, depth, bounds },
                )?;
            }
            Self::Dynamic { scales, asymmetric } => {
                let step = DynamicRows {
                    input,
                    weights,
                    bias,
                    weight_scales: scales.table(choice)?,
                    output,
                    widened: choice.scratch(row_bytes)?,
                    depth,
                    bounds,
                    asymmetric: asymmetric.into(),
                };
                choice.emit_shared(Shared::DynamicRows, NAME, &step)?;
            }
            Self::Integers(Integers { element, accumulator, scaling, .. }) => {
                let is_fixed = scaling == Scaling::Fixed;
                let zero_points = quantization.zero_points;
                let kernel = match (element, accumulator) {
                    (TensorType::Int8, _) if is_fixed => Shared::FixedInt8Rows,
                    (TensorType::Uint8, _) if is_fixed => Shared::FixedUint8Rows,
                    (TensorType::Int8, _) => Shared::Int8Rows,
                    (TensorType::Uint8, _) => Shared::Uint8Rows,
                    _ if is_fixed || zero_points.input != 0 => return Ok(false),
                    (_, TensorType::Int32) => Shared::NarrowShortRows,
                    _ => Shared::WideShortRows,
                };
                let widened = choice.scratch(row_bytes)?;
                let factors = match is_fixed {
                    true => quantization.table::<Multiplier, Multiplier>(choice, None)?,
                    false => quantization.table::<f64, f64>(choice, None)?,
                };
                let step = IntegerRows { input, weights, bias, factors, output, widened, depth, zero_points };
                choice.emit_shared(kernel, NAME, &step)?;
            }
        }
        Ok(true)
    }

    /// Emits BATCH_MATMUL, whose left matrices are not transposed.
    pub(super) fn emit_matrices(
        self,
        choice: &mut Choice<'_, 'a>,
        product: &Product<MatMulShape>,
        is_right_transposed: bool,
    ) -> Result<bool> {
        let MatMulShape { batches, results, products, columns } = product.shape;
        let Product { input: left, weights: right, output, .. } = *product;
        let depth = products.count() as u32;
        let rows = results.count() as u32 / columns;
        let width = self.element_bytes();
        let column_step = if is_right_transposed { depth } else { 1 };
        let depth_step = if is_right_transposed { 1 } else { columns };
        // With one right matrix, all the left ones are rows of a single product.
        let has_byte_weights = matches!(self, Self::Integers(Integers { has_byte_weights: true, .. }));
        if right.length() / if has_byte_weights { 1 } else { width } == depth * columns {
            let shape = matrix_shape(left.length() / width / depth, depth, columns);
            let order = WeightOrder::Strided { channel: column_step as usize, tap: 0, depth: depth_step as usize };
            if self.emit_conv(choice, product, shape, order)? {
                return Ok(true);
            }
        }
        let factor = bytemuck::cast(self.factor(&product.quantization, 0));
        let shape = Matrices { batches, rows, depth, columns, column_step, depth_step, factor };
        match self {
            Self::Integers(integers) if integers.scales.count() > 1 => return Ok(false),
            Self::Integers(Integers { element: TensorType::Int16, .. }) => {
                let zero_points = product.quantization.zero_points;
                if has_byte_weights || is_right_transposed || zero_points.input != 0 || zero_points.weights != 0 {
                    return Ok(false);
                }
                let step = ShortMatrices { left, right, output, shape, zero_points };
                choice.emit_shared(Shared::ShortMatrices, "simd columns", &step)?;
            }
            _ => {
                let conv = self.lay_out(choice, product, &matrix_shape(rows, depth, columns), None);
                let Some(conv) = conv.filter(|_| is_worth_packing(choice, rows, depth * columns)) else {
                    return Ok(false);
                };
                self.emit_packing(choice, [left, right, output], shape, conv)?;
            }
        }
        Ok(true)
    }

    /// Emits the step that packs each right matrix as its turn comes.
    fn emit_packing(self, choice: &mut Choice, operands: [Operand; 3], shape: Matrices, conv: Conv) -> Result<()> {
        let [left, right, output] = operands;
        let scratch = choice.scratch(conv.scratch_length())?;
        let packed = choice.scratch(conv.packed_length())?;
        let step = PackingMatrices { left, right, output, scratch, packed, shape, conv, width: self.element_bytes() };
        choice.emit_shared(Shared::Matrices, "simd matrix", &step)
    }
}

/// A convolution whose weights are packed at load, and how often its step runs it.
#[derive(Clone, Copy)]
struct PackedConv {
    conv: Conv,
    images: u32,
    /// In dynamic range, the parts of an image that are quantized on their own.
    mappings: u32,
}
