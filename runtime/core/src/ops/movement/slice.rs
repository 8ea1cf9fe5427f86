//! Operators whose output is one strided view of the input.

use edgerun_kernels::MAX_RANK;

use super::{block_walk, emit_copy, with_copies};
use crate::ops::prelude::*;
use crate::shape::axis;

/// A block of the input: its shape, its first element, and its strides there.
#[derive(Default)]
struct View {
    shape: Shape,
    start: u32,
    strides: [i32; MAX_RANK],
}

impl View {
    fn add_axis(&mut self, size: u32, stride: i32) -> Result<()> {
        self.shape.push(size)?;
        self.strides[self.shape.len() - 1] = stride;
        Ok(())
    }

    fn emit(&self, node: &mut Node, input: &Value) -> Result<()> {
        let output = node.output_like(0, input, self.shape)?;
        let walk = block_walk(&self.shape, [self.start, 0], [&self.strides, &self.shape.strides()]);
        emit_copy(node, walk, input.width(), input.operand, output.operand)
    }
}

pub(in crate::ops) const TRANSPOSE: Implementation = with_copies(|node| {
    let (input, order) = (node.input(0)?, node.ints(1)?);
    let (mut view, mut seen) = (View::default(), 0u32);
    for &index in &*order {
        let axis = axis(index, input.shape.len())?;
        seen |= 1 << axis;
        view.add_axis(input.shape[axis], input.shape.strides()[axis])?;
    }
    ensure(
        order.len() == input.shape.len() && seen.count_ones() as usize == order.len(),
        Problem::Invalid("the new order must name each axis once"),
    )?;
    view.emit(node, &input)
});

pub(in crate::ops) const SLICE: Implementation = with_copies(|node| {
    let (input, begins, sizes) = (node.input(0)?, node.ints(1)?, node.ints(2)?);
    ensure(
        [begins.len(), sizes.len()] == [input.shape.len(); 2],
        input.wrong_shape("an axis for each beginning and size"),
    )?;
    let mut view = View::default();
    for (axis, stride) in input.shape.strides().into_iter().enumerate().take(input.shape.len()) {
        let (begin, rest) = (begins[axis], i64::from(input.shape[axis]).saturating_sub(begins[axis]));
        let size = if sizes[axis] == -1 { rest } else { sizes[axis] };
        ensure(begin >= 0 && (0..=rest).contains(&size), input.wrong_shape("room for the slice"))?;
        view.start = view.start.saturating_add(begin as u32 * stride as u32);
        view.add_axis(size as u32, stride)?;
    }
    view.emit(node, &input)
});

pub(in crate::ops) const STRIDED_SLICE: Implementation = with_copies(lower_strided_slice);

fn lower_strided_slice(node: &mut Node) -> Result<()> {
    let options: options::StridedSlice = node.operator.options()?;
    let (input, begins, ends, steps) = (node.input(0)?, node.ints(1)?, node.ints(2)?, node.ints(3)?);
    ensure(
        [ends.len(), steps.len()] == [begins.len(); 2],
        Problem::Invalid("beginnings, ends and strides differ in number"),
    )?;
    let entries = (1 << begins.len()) - 1;
    let (ellipsis, new_axes) =
        (options.ellipsis_mask & entries, options.new_axis_mask & !options.ellipsis_mask & entries);
    ensure(ellipsis.count_ones() <= 1, Problem::Invalid("a slice can have only one ellipsis"))?;
    let named = (entries & !ellipsis & !new_axes).count_ones() as usize;
    let unnamed =
        input.shape.len().checked_sub(named).ok_or(input.wrong_shape("an axis for each entry of the slice"))?;

    let mut axes = input.shape.iter().copied().zip(input.shape.strides());
    let mut view = View::default();
    for entry in 0..begins.len() {
        let has = |mask: u32| mask >> entry & 1 == 1;
        if has(ellipsis) {
            axes.by_ref().take(unnamed).try_for_each(|(size, stride)| view.add_axis(size, stride))?;
        } else if has(new_axes) {
            view.add_axis(1, 0)?;
        } else if let Some((size, stride)) = axes.next() {
            let end = if options.offset { begins[entry].saturating_add(ends[entry]) } else { ends[entry] };
            let bounds = [(!has(options.begin_mask)).then_some(begins[entry]), (!has(options.end_mask)).then_some(end)];
            let (first, count) = if has(options.shrink_axis_mask) {
                (
                    axis(bounds[0].unwrap_or(0), size as usize).map_err(|_| input.wrong_shape("room for the slice"))?
                        as u32,
                    None,
                )
            } else {
                range(size, bounds, steps[entry]).map(|(first, count)| (first, Some(count)))?
            };
            view.start += first * stride as u32;
            if let Some(count) = count {
                view.add_axis(count, if count > 1 { steps[entry] as i32 * stride } else { 0 })?;
            }
        }
    }
    axes.try_for_each(|(size, stride)| view.add_axis(size, stride))?;
    view.emit(node, &input)
}

/// The first index and the count of `begin:end:step` on an axis of `size`, as in Python.
fn range(size: u32, [begin, end]: [Option<i64>; 2], step: i64) -> Result<(u32, u32)> {
    ensure(step != 0, Problem::Option { name: "stride", value: 0 })?;
    let size = i64::from(size);
    let (near, far) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let place = |index: i64| (if index < 0 { index + size } else { index }).clamp(near.min(far), near.max(far));
    let (first, end) = (begin.map_or(near, place), end.map_or(far, place));
    let count = (((end - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
    Ok((first.clamp(0, size - 1) as u32, count as u32))
}
