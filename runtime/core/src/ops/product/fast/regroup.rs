//! BATCH_MATMUL whose matrices do not suit a GEMM as they lie.
//!
//! A batch axis along which only the left matrix changes is more rows of one product. One along which only the right
//! matrix changes is more columns. Copies put the operands into that order, with the depth innermost, and deal the
//! results out again. Springer and Bientinesi call this *transpose-transpose-GEMM-transpose*, in *Design of a
//! high-performance GEMM-like tensor-tensor multiplication* (2018).

use alloc::vec::Vec;

use edgerun_kernels::Walk;
use edgerun_kernels::reference::matrix::MatMulShape;

use super::{Matrices, Product, System, is_worth_packing, matrix_shape};
use crate::ops::movement::StridedCopy;
use crate::ops::prelude::*;

/// A matrix with fewer rows or columns than this leaves much of a tile idle.
const NARROW: u32 = 16;

const LEFT: usize = 0;
const RIGHT: usize = 1;
const OUTPUT: usize = 2;

/// An axis of the product, with its stride in each of the three tensors. That is 0 in one that lacks the axis.
#[derive(Clone, Copy)]
struct Index {
    size: u32,
    strides: [i32; 3],
}

/// The axes of a product by their role, each list outermost first.
struct Contraction {
    batches: Vec<Index>,
    rows: Vec<Index>,
    columns: Vec<Index>,
    depth: Index,
}

fn count(indices: &[Index]) -> u32 {
    indices.iter().map(|index| index.size).product()
}

impl Contraction {
    fn of(shape: &MatMulShape, options: &options::BatchMatMul) -> Self {
        let depth = shape.products.count() as u32;
        let columns = shape.columns;
        let rows = shape.results.count() as u32 / columns;
        let [row_stride, left_step] = if options.adjoint_x { [1, rows] } else { [depth, 1] };
        let [column_stride, right_step] = if options.adjoint_y { [depth, 1] } else { [1, columns] };
        let index = |size, strides: [u32; 3]| Index { size, strides: strides.map(u32::cast_signed) };
        let mut contraction = Self {
            batches: Vec::new(),
            rows: [index(rows, [row_stride, 0, columns])].into(),
            columns: [index(columns, [0, column_stride, 1])].into(),
            depth: index(depth, [left_step, right_step, 0]),
        };
        // A walk lists its axes innermost first.
        let mut output_stride = rows * columns;
        for (size, [left, right]) in shape.batches.sizes.into_iter().zip(shape.batches.strides) {
            let role = match (left, right) {
                _ if size == 1 => continue,
                (_, 0) => &mut contraction.rows,
                (0, _) => &mut contraction.columns,
                _ => &mut contraction.batches,
            };
            role.insert(0, Index { size, strides: [left, right, output_stride as i32] });
            output_stride *= size;
        }
        contraction
    }

    /// Whether a batch axis would widen a narrow matrix.
    fn widens(&self) -> bool {
        [&self.rows, &self.columns].iter().any(|indices| matches!(indices[..], [_, .., own] if own.size < NARROW))
    }

    /// The walk from `tensor` to its copy in the order of the GEMM, or for the output, back. None if it has that order.
    fn reordering(&self, tensor: usize) -> Option<Walk> {
        let depth = [self.depth];
        let [outer, inner] = match tensor {
            LEFT => [&self.rows[..], &depth],
            RIGHT => [&self.columns[..], &depth],
            _ => [&self.rows[..], &self.columns],
        };
        let order = [&self.batches[..], outer, inner].concat();
        let axes = order.iter().enumerate().map(|(position, index)| {
            let own = index.strides[tensor];
            let dense = count(&order[position + 1..]) as i32;
            (index.size, if tensor == OUTPUT { [dense, own] } else { [own, dense] })
        });
        let mut axes = Vec::from_iter(axes);
        // The copy's kernel wants to write side by side.
        axes.sort_by_key(|&(_, [_, written])| core::cmp::Reverse(written));
        let walk = Walk::new([0, 0], axes.into_iter());
        (walk.row_length() < walk.count() || walk.row_strides() != [1, 1]).then_some(walk)
    }
}

impl<'a> System<'a> {
    /// Emits BATCH_MATMUL with copies around it, and says whether that was possible and worthwhile.
    pub(in crate::ops::product) fn emit_regrouped(
        self,
        choice: &mut Choice<'_, 'a>,
        product: &Product<MatMulShape>,
        options: &options::BatchMatMul,
    ) -> Result<bool> {
        const NAME: &str = "simd matrix";
        let contraction = Contraction::of(&product.shape, options);
        let [batches, rows, columns] =
            [&contraction.batches, &contraction.rows, &contraction.columns].map(|indices| count(indices));
        let depth = contraction.depth.size;

        let has_one_right_matrix = batches == 1 && contraction.columns.len() == 1;
        let is_packed_at_load = has_one_right_matrix && choice.is_constant(product.weights);
        // Packing reads a column of integers that does not lie together one element at a time.
        let packs_slowly = !options.adjoint_y && depth.min(columns) >= NARROW && !matches!(self, Self::Floats);
        let gains = options.adjoint_x || !is_packed_at_load && (packs_slowly || contraction.widens());
        let is_possible = match self {
            Self::Integers(integers) => integers.scales.count() <= 1 && integers.element != TensorType::Int16,
            _ => true,
        };
        if !gains || !is_possible || !is_worth_packing(choice, rows, depth * columns) {
            return Ok(false);
        }
        let Some(conv) = self.lay_out(choice, product, &matrix_shape(rows, depth, columns), None) else {
            return Ok(false);
        };

        let width = self.element_bytes();
        let mut operands = [product.input, product.weights, product.output];
        for tensor in [LEFT, RIGHT] {
            if let Some(walk) = contraction.reordering(tensor) {
                let input = operands[tensor];
                let output = choice.scratch(input.length().into())?;
                choice.emit_shared(Shared::Copy, NAME, &StridedCopy { input, output, walk, width })?;
                operands[tensor] = output;
            }
        }
        let dealing = contraction.reordering(OUTPUT);
        if dealing.is_some() {
            operands[OUTPUT] = choice.scratch(product.output.length().into())?;
        }
        let matrix_strides = [rows * depth, columns * depth].map(u32::cast_signed);
        let shape = Matrices {
            batches: Walk::new([0, 0], [(batches, matrix_strides)].into_iter()),
            rows,
            depth,
            columns,
            column_step: depth,
            depth_step: 1,
            factor: bytemuck::cast(self.factor(&product.quantization, 0)),
        };
        self.emit_packing(choice, operands, shape, conv)?;
        if let Some(walk) = dealing {
            let copy = StridedCopy { input: operands[OUTPUT], output: product.output, walk, width };
            choice.emit_shared(Shared::Copy, NAME, &copy)?;
        }
        Ok(true)
    }
}
