//! Convolutions and fully connected layers. XLA has integer convolutions only on some devices, so they are written as products
//! of matrices, or for depthwise ones as sums over the taps.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::{Axis, ConvShape};
use edgerun_session::driver::{Factors, Node, Product};

use super::Builder;
use super::arithmetic::{rescale_by, rescale_real, split_real, store};
use super::spatial::padded;
use crate::graph::{Tensor, Type};

impl<'g> Builder<'g, '_> {
    pub(super) fn product(&mut self, node: &Node, product: &Product) -> Tensor<'g> {
        let ConvShape { window, input_channels, groups, .. } = product.shape;
        let values = self.read(node.reads[0], Type::I8);
        let image = padded(
            if node.is_signed { values } else { values.xor(-128) },
            &window,
            input_channels,
            product.padding.into(),
        );
        let along = |axis: Axis, tap: u32| [tap * axis.dilation, axis.output, axis.stride].map(|count| count as usize);
        let taps = (0..window.rows.size).flat_map(|row| (0..window.columns.size).map(move |column| (row, column)));
        let taps = Vec::from_iter(taps.map(|(row, column)| {
            let tap = image.slice(1, along(window.rows, row)).slice(2, along(window.columns, column));
            tap.reshape(&[window.output_pixels(), input_channels as usize])
        }));
        let sums = if groups == input_channels && groups > 1 {
            self.depthwise(product, &taps)
        } else {
            self.matrices(product, &taps)
        };
        let sums = sums.plus(self.constant(Type::I32, product.bias.iter().copied()).along(1, sums));
        let steps = match &product.factors {
            Factors::Fixed(multipliers) => {
                let left = self.constant(Type::I32, multipliers.iter().map(|multiplier| multiplier.left_shift()));
                let mantissa =
                    self.constant(Type::I64, multipliers.iter().map(|multiplier| i64::from(multiplier.mantissa)));
                let right =
                    self.constant(Type::I64, multipliers.iter().map(|multiplier| i64::from(multiplier.right_shift())));
                rescale_by(sums, left.along(1, sums), mantissa.along(1, sums), right.along(1, sums))
            }
            Factors::Real(factors) => {
                let parts = [0, 1, 2]
                    .map(|part| self.constant(Type::I64, factors.iter().map(|&factor| split_real(factor)[part])));
                rescale_real(sums, parts.map(|part| part.along(1, sums)))
            }
        };
        store(steps, product.output)
    }

    /// Not as a product of matrices, which GPUs and TPUs would compute with fewer digits. The order of the sum is XLA's.
    pub(super) fn float_dense(&mut self, node: &Node, depth: usize, bounds: Bounds) -> Tensor<'g> {
        let [values, weights] = [0, 1].map(|position| {
            let matrix = self.read(node.reads[position], Type::I32).bit_cast(Type::F32);
            matrix.reshape(&[matrix.count() / depth, depth])
        });
        let shape = [values.shape()[0], weights.shape()[0], depth];
        let sums = values.broadcast(&shape, &[0, 2]).times(weights.broadcast(&shape, &[1, 2])).reduce("add", 2);
        let [min, max] = [bounds.min, bounds.max]
            .map(|bound| self.constant(Type::F32, [bound]).reshape(&[]).broadcast(&shape[..2], &[]));
        let sums = match self.partition.length(node.reads[2]) {
            0 => sums,
            _ => sums.plus(self.read(node.reads[2], Type::I32).bit_cast(Type::F32).along(1, sums)),
        };
        sums.at_least(min).at_most(max).bit_cast(Type::I32)
    }

    fn matrices(&mut self, product: &Product, taps: &[Tensor<'g>]) -> Tensor<'g> {
        let groups = product.shape.groups as usize;
        let [depth, channels] =
            [product.shape.input_channels, product.shape.output_channels].map(|count| count as usize / groups);
        let length = taps.len() * depth;
        let sums = Vec::from_iter(product.weights.chunks(length * channels).enumerate().map(|(group, weights)| {
            let patches = Vec::from_iter(taps.iter().map(|tap| tap.slice(1, [group * depth, depth, 1])));
            let patches = if let [only] = patches[..] { only } else { self.graph.concatenate(&patches, 1) };
            let weights = (0..weights.len()).map(|at| weights[at % channels * length + at / channels]);
            let sums = patches.dot(self.constant(Type::I8, weights).reshape(&[length, channels]));
            match product.weight_zero {
                0 => sums,
                zero => sums.minus(patches.convert(Type::I32).reduce("add", 1).times(zero).along(0, sums)),
            }
        }));
        if let [only] = sums[..] { only } else { self.graph.concatenate(&sums, 1) }
    }

    fn depthwise(&mut self, product: &Product, taps: &[Tensor<'g>]) -> Tensor<'g> {
        let (channels, [pixels, inputs]) =
            (product.shape.output_channels as usize, [0, 1].map(|axis| taps[0].shape()[axis]));
        let weight =
            |at: usize| i32::from(product.weights[at % channels * taps.len() + at / channels]) - product.weight_zero;
        let weights = self.constant(Type::I32, (0..product.weights.len()).map(weight));
        let terms = taps.iter().enumerate().map(|(number, tap)| {
            let values = match channels / inputs {
                1 => *tap,
                repeats => tap.broadcast(&[pixels, inputs, repeats], &[0, 1]).reshape(&[pixels, channels]),
            };
            values.convert(Type::I32).times(weights.slice(0, [number * channels, channels, 1]).along(1, values))
        });
        terms.reduce(Tensor::plus).expect("a window has a tap")
    }
}
