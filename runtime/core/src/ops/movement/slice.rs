//! Operators whose output is one strided view of the input.

use edgerun_kernels::{MAX_RANK, Walk};

use super::window::{MovingCopy, Shift, shifts_within};
use super::{COPY, block_walk, emit_copy, with_copies};
use crate::lower::Ints;
use crate::ops::prelude::*;
use crate::shape::{axis, axis_set};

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

    fn walk(&self) -> Walk {
        block_walk(&self.shape, [self.start, 0], [&self.strides, &self.shape.strides()])
    }

    fn emit(&self, op: &mut Lowering, input: &Value) -> Result<()> {
        if self.shape.count() == 0 {
            return op.empty_output(0, self.shape);
        }
        let output = op.output_like(0, input, self.shape)?;
        emit_copy(op, self.walk(), input.width(), input.operand, output.operand)
    }

    /// Emits the copy of a block that the operator's input 1 moves when it runs.
    fn emit_moving(&self, op: &mut Lowering, input: &Value, shifts: [Shift; MAX_RANK]) -> Result<()> {
        let indices = op.input(1)?;
        let output = op.output_like(0, input, self.shape)?;
        MovingCopy::emit(op, self.walk(), shifts, [input, &indices, &output])
    }
}

pub(in crate::ops) const TRANSPOSE: Implementation = with_copies(|op| {
    let input = op.input(0)?;
    let order = op.ints(1)?;
    let mut view = View::default();
    let mut seen = 0u32;
    for &index in &*order {
        let axis = axis(index, input.shape.len())?;
        seen |= 1 << axis;
        view.add_axis(input.shape[axis], input.shape.strides()[axis])?;
    }
    ensure(
        order.len() == input.shape.len() && seen.count_ones() as usize == order.len(),
        Problem::Invalid("the new order must name each axis once"),
    )?;
    view.emit(op, &input)
});

pub(in crate::ops) const REVERSE: Implementation = with_copies(|op| {
    let input = op.input(0)?;
    let reversed = axis_set(&op.ints(1)?, input.shape.len())?;
    let mut view = View::default();
    for (axis, (&size, stride)) in input.shape.iter().zip(input.shape.strides()).enumerate() {
        view.start += if reversed(axis) { (size - 1) * stride as u32 } else { 0 };
        view.add_axis(size, if reversed(axis) { -stride } else { stride })?;
    }
    view.emit(op, &input)
});

pub(in crate::ops) const SLICE: Implementation =
    Implementation::new(lower_slice, &[COPY, Kernel::new("slice", MovingCopy::read::<false>)]);

fn lower_slice(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let is_fixed = op.is_constant(1)?;
    if !op.is_constant(2)? || !is_fixed && op.ints(2)?.contains(&-1) {
        return op.open_output();
    }
    let sizes = op.ints(2)?;
    if !is_fixed {
        let view = View { shape: Shape::from_signed(sizes.iter().copied())?, start: 0, strides: input.shape.strides() };
        let shifts = shifts_within(&input, &view.shape, &op.input(1)?)?;
        return view.emit_moving(op, &input, shifts);
    }
    let begins = op.ints(1)?;
    ensure(
        [begins.len(), sizes.len()] == [input.shape.len(); 2],
        input.wrong_shape("an axis for each beginning and size"),
    )?;
    let mut view = View::default();
    for (axis, stride) in input.shape.strides().into_iter().enumerate().take(input.shape.len()) {
        let begin = begins[axis];
        let rest = i64::from(input.shape[axis]).saturating_sub(begins[axis]);
        let size = if sizes[axis] == -1 { rest } else { sizes[axis] };
        ensure(begin >= 0 && (0..=rest).contains(&size), input.wrong_shape("room for the slice"))?;
        view.start = view.start.saturating_add(begin as u32 * stride as u32);
        view.add_axis(size as u32, stride)?;
    }
    view.emit(op, &input)
}

pub(in crate::ops) const STRIDED_SLICE: Implementation =
    Implementation::new(lower_strided_slice, &[COPY, Kernel::new("slice", MovingCopy::read::<true>)]);

fn lower_strided_slice(op: &mut Lowering) -> Result<()> {
    let options: options::StridedSlice = op.options()?;
    let input = op.input(0)?;
    let steps = op.ints(3)?;
    // Bounds may come from the data where they only pick one index, or are masked out.
    let mut bounds = |position: usize| {
        let known = op.is_constant(position)?.then(|| op.ints(position)).transpose()?;
        let count =
            known.map_or_else(|| op.input(position).map(|list| list.shape.count() as usize), |list| Ok(list.len()))?;
        ensure(count == steps.len(), Problem::Invalid("beginnings, ends and strides differ in number")).and(Ok(known))
    };
    let begins = bounds(1)?;
    let ends = bounds(2)?;
    let entries = (1 << steps.len()) - 1;
    let mut shifts = [Shift::default(); MAX_RANK];
    let ellipsis = options.ellipsis_mask & entries;
    let new_axes = options.new_axis_mask & !options.ellipsis_mask & entries;
    ensure(ellipsis.count_ones() <= 1, Problem::Invalid("a slice can have only one ellipsis"))?;
    let named = (entries & !ellipsis & !new_axes).count_ones() as usize;
    let unnamed =
        input.shape.len().checked_sub(named).ok_or(input.wrong_shape("an axis for each entry of the slice"))?;

    let mut axes = input.shape.iter().copied().zip(input.shape.strides());
    let mut view = View::default();
    for entry in 0..steps.len() {
        let has = |mask: u32| mask >> entry & 1 == 1;
        if has(ellipsis) {
            axes.by_ref().take(unnamed).try_for_each(|(size, stride)| view.add_axis(size, stride))?;
        } else if has(new_axes) {
            view.add_axis(1, 0)?;
        } else if let Some((size, stride)) = axes.next() {
            let known =
                |list: Option<Ints>| list.map(|list| list[entry]).ok_or(Problem::DataDependentSize("its output"));
            let begin = (!has(options.begin_mask)).then(|| known(begins)).transpose();
            if !has(options.shrink_axis_mask) {
                let end = (!has(options.end_mask)).then(|| known(ends)).transpose()?;
                let (first, count) = range(size, [begin?, end], steps[entry], options.offset)?;
                view.start += first * stride as u32;
                view.add_axis(count, if count > 1 { steps[entry] as i32 * stride } else { 0 })?;
            } else if let (Err(_), Some(shift)) = (begin, shifts.get_mut(entry)) {
                *shift = Shift { places: size, stride: stride as u32 };
            } else {
                let first =
                    axis(begin?.unwrap_or(0), size as usize).map_err(|_| input.wrong_shape("room for the slice"))?;
                view.start += first as u32 * stride as u32;
            }
        }
    }
    axes.try_for_each(|(size, stride)| view.add_axis(size, stride))?;
    if begins.is_some() { view.emit(op, &input) } else { view.emit_moving(op, &input, shifts) }
}

/// The first index and the count of `begin:end:step` on an axis of `size`, as in Python. If `is_relative`, the end
/// counts from the first index.
pub(crate) fn range(size: u32, [begin, end]: [Option<i64>; 2], step: i64, is_relative: bool) -> Result<(u32, u32)> {
    ensure(step != 0, Problem::Option { name: "stride", value: 0 })?;
    let size = i64::from(size);
    let (near, far) = if step > 0 { (0, size) } else { (size - 1, -1) };
    let place = |index: i64| (if index < 0 { index + size } else { index }).clamp(near.min(far), near.max(far));
    let first = begin.map_or(near, place);
    let end = end.map_or(far, |end| place(if is_relative { first.saturating_add(end) } else { end }));
    let count = (((end - first) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
    Ok((first.min(size - 1).max(0) as u32, count as u32))
}
