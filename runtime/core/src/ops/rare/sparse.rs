//! Sparse constants, which become dense at load.
//!
//! DENSIFY's lowering does that for every operator that reads one, so a program without DENSIFY links none of this.

use edgerun_kernels::MAX_RANK;
use edgerun_kernels::reference::convert::nibble;
use edgerun_model::compressed::{Level, Sparsity};

use crate::ops::prelude::*;

/// A tensor's axes, and as many for its blocks.
const MAX_LEVELS: usize = 2 * MAX_RANK;

const BAD_AXES: Problem = Problem::Invalid("a sparse tensor's order or blocks do not fit its shape");
const BAD_INDICES: Problem = Problem::Invalid("a sparse tensor's indices do not fit its shape or its values");

pub(super) const DENSIFY: Implementation = Implementation::new(lower, &[]);

fn lower(op: &mut Lowering) -> Result<()> {
    // This call comes before the operator's own lowering, whichever that is.
    if core::mem::take(&mut op.has_sparse_inputs) {
        return (0..op.operator.inputs.len()).try_for_each(|position| densify(op, position));
    }
    let dense = op.input(0)?;
    ensure(dense.is_constant, dense.fault("must be a sparse constant"))?;
    op.alias_output(&dense, dense.shape)
}

fn densify(op: &mut Lowering, position: usize) -> Result<()> {
    let Some(tensor) = op.sparse_input(position)? else { return Ok(()) };
    let shape = Shape::from_signed(tensor.shape.iter().map(i64::from))?;
    // This comes first, as it checks the size, which bounds the time that the tree can take.
    op.reserve_constant_input(position)?;
    let tree = Tree::new(&Sparsity::of(&tensor)?.ok_or(BAD_AXES)?, &shape)?;
    let values = tensor.data.bytes;
    let bits = tensor.element.bits();
    let stored = values.len() as u64 * 8 / bits as u64;
    tree.visit(0, 0, 0, &mut |from, _| ensure((from as u64) < stored, BAD_INDICES))?;

    op.fill_constant_input(position, move |dense| {
        let width = bits / 8;
        let mut copy = |from: usize, to: usize| {
            match width {
                0 => dense[to / 2] |= (nibble(values, from) as u8 & 15) << (to % 2 * 4),
                _ => dense[to * width..][..width].copy_from_slice(&values[from * width..][..width]),
            }
            Ok(())
        };
        // It has passed the same walk above.
        let _ = tree.visit(0, 0, 0, &mut copy);
    })
}

/// One level of a [`Tree`], and the axis of the dense tensor that it runs along.
#[derive(Clone, Copy)]
struct Axis<'a> {
    level: Level<'a>,
    size: u32,
    stride: u32,
}

/// The stored elements of a sparse tensor are the leaves of a tree. Nodes are numbered from 0 on each level.
struct Tree<'a> {
    axes: [Option<Axis<'a>>; MAX_LEVELS],
}

impl<'a> Tree<'a> {
    fn new(sparsity: &Sparsity<'a>, shape: &Shape) -> Result<Self> {
        let Sparsity { traversal_order, block_map, .. } = *sparsity;
        let rank = shape.len();
        let count = rank + block_map.len();
        ensure(traversal_order.len() == count && count <= MAX_LEVELS, BAD_AXES)?;
        let depth_of = |axis: usize| traversal_order.iter().position(|other| other as usize == axis).ok_or(BAD_AXES);

        // A block splits an axis in two: which block, and where in it.
        let mut sizes = [0; MAX_LEVELS];
        let mut strides = [0; MAX_LEVELS];
        for (axis, (&size, stride)) in shape.iter().zip(shape.strides()).enumerate() {
            sizes[axis] = size;
            strides[axis] = stride as u32;
        }
        for (inner, outer) in (rank..).zip(block_map.iter().map(|axis| axis as usize)) {
            let Level::Dense { size } = sparsity.level(depth_of(inner)? as u32)? else { return Err(BAD_AXES) };
            ensure(outer < rank && size > 0 && sizes[outer].is_multiple_of(size), BAD_AXES)?;
            sizes[inner] = size;
            strides[inner] = strides[outer];
            sizes[outer] /= size;
            strides[outer] *= size;
        }

        let mut axes = [None; MAX_LEVELS];
        for axis in 0..count {
            let depth = depth_of(axis)?;
            let level = sparsity.level(depth as u32)?;
            ensure(!matches!(level, Level::Dense { size } if size != sizes[axis]), BAD_AXES)?;
            axes[depth] = Some(Axis { level, size: sizes[axis], stride: strides[axis] });
        }
        Ok(Self { axes })
    }

    /// Shows `leaf` each element below `node` of the level at `depth`, which starts at `offset` in the dense tensor: its
    /// position among the stored values, and among the dense ones.
    fn visit(
        &self,
        depth: usize,
        node: u32,
        offset: u32,
        leaf: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        let Some(Some(Axis { level, size, stride })) = self.axes.get(depth).copied() else {
            return leaf(node as usize, offset as usize);
        };
        match level {
            Level::Dense { .. } => {
                let end = node.checked_add(1).and_then(|next| next.checked_mul(size)).ok_or(BAD_INDICES)?;
                for (index, child) in (0..).zip(end - size..end) {
                    self.visit(depth + 1, child, offset + index * stride, leaf)?;
                }
            }
            Level::Compressed { segments, indices } => {
                let start = segments.get(node).ok_or(BAD_INDICES)?;
                let end = segments.get(node + 1).ok_or(BAD_INDICES)?;
                ensure(start <= end && end - start <= size, BAD_INDICES)?;
                for child in start..end {
                    let index = indices.get(child).filter(|&index| index < size).ok_or(BAD_INDICES)?;
                    self.visit(depth + 1, child, offset + index * stride, leaf)?;
                }
            }
        }
        Ok(())
    }
}
