//! Products on the fast kernels. Nearly all become a convolution with packed weights.

mod run;

use edgerun_kernels::fast::conv::{Constants, Conv, Filter, Numbers, Scaling};
use edgerun_kernels::reference::matrix::MatMulShape;
use edgerun_kernels::{Axis, ConvShape, Multiplier, Window};
pub(in crate::ops) use run::*;

use super::{Product, Quantization, Scales};
use crate::ops::prelude::*;

/// A product's number system.
pub(in crate::ops) enum System<'q, 'a> {
    Floats,
    Integers { quantization: &'q Quantization<'a>, element: TensorType, sum: TensorType, scaling: Scaling },
    Dynamic { scales: Scales<'a>, table: Operand, asymmetric: bool },
}

/// [`Filter::locate`] and [`Filter::step`].
type Order<'a> = (&'a dyn Fn(usize, usize) -> Option<usize>, usize);

/// A product of two matrices, as a convolution.
pub(super) fn matrix_shape(rows: u32, depth: u32, columns: u32) -> ConvShape {
    let window = Window { batches: 1, rows: Axis::pointwise(rows), columns: Axis::pointwise(1) };
    ConvShape { window, input_channels: depth, output_channels: columns, groups: 1 }
}

impl<'q, 'a> System<'q, 'a> {
    pub(super) fn integers<T: Element, F: 'static>(quantization: &'q Quantization<'a>, sum: TensorType) -> Self {
        let is_real = core::any::TypeId::of::<F>() == core::any::TypeId::of::<f64>();
        Self::Integers {
            quantization,
            element: T::TYPE,
            sum,
            scaling: if is_real { Scaling::Real } else { Scaling::Fixed },
        }
    }

    fn numbers<S>(&self, product: &Product<S>) -> Option<Numbers> {
        match *self {
            Self::Floats => Some(Numbers::floats(product.bounds)),
            Self::Dynamic { .. } => Some(Numbers::dynamic(product.bounds)),
            Self::Integers { quantization, element, sum, scaling } => match element {
                TensorType::Int8 => Some(Numbers::bytes(ByteType::of::<i8>(), quantization.zero_points, scaling)),
                TensorType::Uint8 => Some(Numbers::bytes(ByteType::of::<u8>(), quantization.zero_points, scaling)),
                _ => {
                    let largest = quantization.real_factor(quantization.weights.largest);
                    Numbers::shorts(quantization.zero_points, scaling, sum == TensorType::Int64, largest)
                        .filter(|_| product.weights.width() == 1)
                }
            },
        }
    }

    fn factor(&self, channel: usize) -> f64 {
        match self {
            Self::Floats => 1.0,
            Self::Integers { quantization, .. } => quantization.real_factor(quantization.weights.get(channel)),
            Self::Dynamic { scales, .. } => scales.get(channel).into(),
        }
    }

    fn lay_out<S>(&self, node: &Node, product: &Product<S>, shape: &ConvShape) -> Option<Conv> {
        let (isa, threads) = node.fast()?;
        let numbers = self.numbers(product)?;
        let numbers = node.known_bytes(&product.weights).map_or(numbers, |weights| numbers.for_weights(isa, weights));
        Conv::new(shape, numbers, isa, threads)
    }

    /// Emits the product as a convolution of `shape` into what `output` gives, and returns that. It does nothing if the
    /// weights or the bias are not constants, or have no layout.
    pub(super) fn emit_conv<S>(
        &self,
        node: &mut Node,
        product: &Product<S>,
        mut shape: ConvShape,
        (locate, step): Order,
        output: impl FnOnce(&mut Node) -> Result<Operand>,
    ) -> Result<Option<Operand>> {
        // Dynamic range quantizes each image on its own.
        let images =
            if matches!(self, Self::Dynamic { .. }) { core::mem::replace(&mut shape.window.batches, 1) } else { 1 };
        let is_constant = product.weights.is_constant && product.bias.is_none_or(|bias| bias.is_constant);
        let Some(conv) = self.lay_out(node, product, &shape).filter(|_| is_constant) else { return Ok(None) };
        let (bias, channels) = (product.bias.map_or(Operand::EMPTY, |bias| bias.operand), product.channels() as usize);
        let packed = node.constant(conv.packed_length(), |sources, packed| {
            let filter = Filter { bytes: sources.bytes(product.weights.operand), locate, step };
            let factor = |channel| self.factor(if channel < channels { channel } else { channel % channels });
            conv.pack(&Constants { filter, bias: sources.bytes(bias), factor: &factor }, packed);
        })?;
        let (reads, output, scratch) =
            ([product.input.operand, packed], output(node)?, node.scratch(conv.scratch_length())?);
        let name = if conv.is_depthwise() { "simd depthwise" } else { "simd matrix" };
        if let Self::Dynamic { asymmetric, .. } = *self {
            let length = u64::from(product.input.shape.count() / images);
            let writes = [output, scratch, node.scratch(length)?, node.scratch(2 * length)?];
            node.emit_shared(
                (Shared::DynamicConv, name),
                &[bytes_of(&conv), bytes_of(&u32::from(asymmetric))],
                &reads,
                &writes,
            )?;
        } else {
            node.emit_shared((Shared::Conv, name), &[bytes_of(&conv)], &reads, &[output, scratch])?;
        }
        Ok(Some(output))
    }

    /// Emits the product a row of `depth` values at a time, with the weights where they are.
    pub(super) fn emit_rows<S>(&self, node: &mut Node, product: &Product<S>, depth: u32) -> Result<bool> {
        let output = product.output.operand;
        let mut reads = [
            product.input.operand,
            product.weights.operand,
            product.bias.map_or(Operand::EMPTY, |bias| bias.operand),
            Operand::EMPTY,
        ];
        let mut row = || node.scratch(2 * fast::dense::padded_depth(depth as usize) as u64);
        match *self {
            Self::Floats => node.emit_shared(
                (Shared::FloatRows, "simd rows"),
                &[bytes_of(&depth), bytes_of(&product.bounds)],
                &reads,
                &[output],
            )?,
            Self::Dynamic { table, asymmetric, .. } => {
                reads[3] = table;
                let (writes, asymmetric) = ([output, row()?, node.scratch(depth.into())?], u32::from(asymmetric));
                node.emit_shared(
                    (Shared::DynamicRows, "simd rows"),
                    &[bytes_of(&depth), bytes_of(&product.bounds), bytes_of(&asymmetric)],
                    &reads,
                    &writes,
                )?;
            }
            Self::Integers { quantization, element, sum, scaling } => {
                let is_fixed = scaling == Scaling::Fixed;
                let kernel = match (element, sum) {
                    (TensorType::Int8, _) if is_fixed => Shared::FixedInt8Rows,
                    (TensorType::Uint8, _) if is_fixed => Shared::FixedUint8Rows,
                    (TensorType::Int8, _) => Shared::Int8Rows,
                    (TensorType::Uint8, _) => Shared::Uint8Rows,
                    _ if is_fixed || quantization.zero_points.input != 0 => return Ok(false),
                    (_, TensorType::Int32) => Shared::NarrowShortRows,
                    _ => Shared::WideShortRows,
                };
                let writes = [output, row()?];
                reads[3] =
                    if is_fixed { quantization.table::<Multiplier>(node) } else { quantization.table::<f64>(node) }?;
                node.emit_shared(
                    (kernel, "simd rows"),
                    &[bytes_of(&depth), bytes_of(&quantization.zero_points)],
                    &reads,
                    &writes,
                )?;
            }
        }
        Ok(true)
    }

    /// Emits BATCH_MATMUL, whose left matrices are not transposed.
    pub(super) fn emit_matrices(
        &self,
        node: &mut Node,
        product: &Product<MatMulShape>,
        is_right_transposed: bool,
    ) -> Result<bool> {
        let MatMulShape { batches, results, products, columns } = product.shape;
        let (depth, rows) = (products.count() as u32, results.count() as u32 / columns);
        let (reads, output) = ([product.input.operand, product.weights.operand], product.output.operand);
        let [column_step, step] = if is_right_transposed { [depth, 1] } else { [1, columns] };
        if product.weights.shape.count() == depth * columns {
            let (shape, locate) = (matrix_shape(product.input.shape.count() / depth, depth, columns), |column, _| {
                Some(column * column_step as usize)
            });
            if self.emit_conv(node, product, shape, (&locate, step as usize), |_| Ok(output))?.is_some() {
                return Ok(true);
            }
        }
        let matrices =
            Matrices { batches, rows, depth, columns, column_step, step, factor: bytemuck::cast(self.factor(0)) };
        match *self {
            Self::Integers { quantization, .. } if quantization.weights.count() > 1 => return Ok(false),
            Self::Integers { quantization: Quantization { zero_points, .. }, element: TensorType::Int16, .. } => {
                if is_right_transposed || [zero_points.input, zero_points.weights] != [0; 2] {
                    return Ok(false);
                }
                node.emit_shared(
                    (Shared::ShortMatrices, "simd columns"),
                    &[bytes_of(&matrices), bytes_of(zero_points)],
                    &reads,
                    &[output],
                )?;
            }
            _ => {
                // Packing each right matrix as its turn comes costs as much as a few rows do.
                let Some(conv) = self.lay_out(node, product, &matrix_shape(rows, depth, columns)).filter(|_| rows >= 3)
                else {
                    return Ok(false);
                };
                let writes = [output, node.scratch(conv.scratch_length())?, node.scratch(conv.packed_length())?];
                node.emit_shared(
                    (Shared::Matrices, "simd matrix"),
                    &[bytes_of(&matrices), bytes_of(&conv), bytes_of(&product.input.width())],
                    &reads,
                    &writes,
                )?;
            }
        }
        Ok(true)
    }
}
