//! Strided copies as slices, paddings and transpositions, and gathers.

use std::cmp::Reverse;

use edgerun_kernels::Walk;
use edgerun_kernels::reference::movement::Gather;
use edgerun_session::driver::{Node, Source};

use super::Builder;
use crate::graph::{Other, Tensor, Type};

/// Positions in a flat tensor.
pub(super) struct Strided {
    pub(super) start: i64,
    /// The size and the stride of each axis, outermost first.
    pub(super) axes: Vec<(usize, i64)>,
}

/// The positions on one side of `walk`.
pub(super) fn side(walk: &Walk, side: usize) -> Strided {
    let axes = walk.sizes.iter().zip(walk.strides).rev().filter(|(size, _)| **size > 1);
    Strided {
        start: walk.start[side].into(),
        axes: axes.map(|(&size, strides)| (size as usize, strides[side].into())).collect(),
    }
}

/// Whether on both sides each axis fits within one stride of the next larger, as those of a tensor do.
pub(super) fn is_nested(walk: &Walk) -> bool {
    [side(walk, 0), side(walk, 1)].iter().all(|strided| {
        let mut inner_first = strided.by_stride().into_iter().rev().map(|axis| strided.step(axis));
        inner_first
            .try_fold(1, |extent, (size, stride)| (extent <= stride).then(|| (size - 1) * stride + extent))
            .is_some()
    })
}

impl Strided {
    /// The axes that move, largest stride first.
    fn by_stride(&self) -> Vec<usize> {
        let mut axes = Vec::from_iter((0..self.axes.len()).filter(|&axis| self.axes[axis].1 != 0));
        axes.sort_by_key(|&axis| Reverse(self.step(axis).1));
        axes
    }

    fn step(&self, axis: usize) -> (usize, usize) {
        (self.axes[axis].0, self.axes[axis].1.unsigned_abs() as usize)
    }

    fn lowest(&self) -> usize {
        (self.start + self.axes.iter().map(|&(size, stride)| (size as i64 - 1) * stride.min(0)).sum::<i64>()) as usize
    }

    fn backward_axes(&self) -> Vec<usize> {
        (0..self.axes.len()).filter(|&axis| self.axes[axis].1 < 0).collect()
    }

    /// The elements of `flat` at these positions.
    pub(super) fn read<'g>(&self, flat: Tensor<'g>) -> Tensor<'g> {
        let (mut order, mut shape) = (self.by_stride(), Vec::new());
        let mut tensor = flat.slice(0, [self.lowest(), flat.count() - self.lowest(), 1]);
        for (size, stride) in order.iter().map(|&axis| self.step(axis)) {
            tensor = tensor.fit(shape.len(), [0, size * stride], 0).reshape(&[&shape[..], &[size, stride]].concat());
            shape.push(size);
        }
        let mut places = Vec::from_iter(0..order.len());
        places.sort_by_key(|&place| order[place]);
        order.sort_unstable();
        let sizes = Vec::from_iter(self.axes.iter().map(|&(size, _)| size));
        tensor
            .slice(shape.len(), [0, 1, 1])
            .reshape(&shape)
            .transpose(&places)
            .broadcast(&sizes, &order)
            .reverse(&self.backward_axes())
    }

    /// `count` elements, with `values` at these positions and zeros at the others.
    fn write<'g>(&self, values: Tensor<'g>, count: usize) -> Tensor<'g> {
        let order = self.by_stride();
        let mut tensor = values.reverse(&self.backward_axes()).transpose(&order);
        let mut shape = tensor.shape();
        tensor = tensor.reshape(&[&shape[..], &[1]].concat());
        for (size, stride) in order.iter().rev().map(|&axis| self.step(axis)) {
            shape.pop();
            tensor = tensor.fit(shape.len() + 1, [0, stride], 0).reshape(&[&shape[..], &[size * stride]].concat());
        }
        tensor.fit(0, [self.lowest(), count], 0)
    }
}

impl<'g> Builder<'g, '_> {
    pub(super) fn copy(&mut self, node: &Node, walk: &Walk, element: Type) -> Tensor<'g> {
        let (values, to) = (side(walk, 0).read(self.read(node.reads[0], element)), side(walk, 1));
        let count = self.partition.values[node.result].len() / element.width();
        let written = to.write(values, count);
        match self.values[node.result] {
            Some(_) => to
                .write(1.like(values), count)
                .equals(1)
                .select(written, self.read(Source::Value(node.result), element)),
            None => written,
        }
    }

    pub(super) fn gather(&mut self, node: &Node, gather: &Gather) -> Tensor<'g> {
        let [outer, count, rank, slice] =
            [gather.outer, gather.count, gather.rank, gather.slice].map(|size| size as usize);
        let (data, indices) = (self.read(node.reads[0], Type::I8), self.read(node.reads[1], Type::I32));
        let batches = indices.count() / (count * rank);
        let (indices, shape) = (indices.reshape(&[batches, count, rank]), [batches, outer, count]);
        let mut positions = self.graph.iota(&shape, 0).times(gather.outer).plus(self.graph.iota(&shape, 1));
        for (axis, &length) in gather.axes[..rank].iter().enumerate() {
            let index = indices.slice(2, [axis, 1, 1]).reshape(&[batches, count]);
            self.fail_if(index.is_below(0));
            self.fail_if((length - 1).like(index).is_below(index));
            positions = positions.times(length).plus(index.broadcast(&shape, &[0, 2]));
        }
        data.reshape(&[data.count() / slice, slice]).take(0, positions)
    }
}
