//! Operators that change only the shape. They take no step, as the output shares the input's bytes.

use super::{CopyWhole, copy_whole};
use crate::lower::Ints;
use crate::ops::prelude::*;
use crate::shape::{axis, axis_set};

const fn reshaping(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[Kernel::new("copy", copy_whole)];
    Implementation::new(lower, KERNELS)
}

fn reshape(op: &mut Lowering, input: &Value, shape: Shape) -> Result<()> {
    ensure(shape.count() == input.shape.count(), input.wrong_shape("as many elements as the new shape"))?;
    if !input.is_state {
        return op.alias_output(input, shape);
    }
    let output = op.output_like(0, input, shape)?;
    op.emit(REFERENCE, &CopyWhole { input: input.operand, output: output.operand })
}

pub(in crate::ops) const RESHAPE: Implementation = reshaping(|op| {
    let input = op.input(0)?;
    let has_shape_input = op.is_empty(1) || op.optional_input(1)?.is_some_and(|sizes| sizes.shape.len() == 1);
    let sizes = match has_shape_input {
        true => op.ints(1)?,
        false => Ints::new(op.options::<options::Reshape>()?.new_shape.iter().map(i64::from))?,
    };
    // Old converters wrote a scalar's shape as [0].
    let sizes = if *sizes == [0] { &[] } else { &*sizes };
    let unknown = sizes.iter().position(|&size| size == -1);
    let mut shape =
        Shape::from_signed(sizes.iter().enumerate().map(|(axis, &size)| if Some(axis) == unknown { 1 } else { size }))?;
    if let Some(axis) = unknown {
        shape[axis] = input.shape.count() / shape.count().max(1);
    }
    reshape(op, &input, shape)
});

pub(in crate::ops) const SQUEEZE: Implementation = reshaping(|op| {
    let input = op.input(0)?;
    let axes = op.options::<options::Squeeze>()?.axes;
    let is_named = axis_set(&Ints::new(axes.iter().map(i64::from))?, input.shape.len())?;
    let shape = input.shape.without(|axis| if axes.is_empty() { input.shape[axis] == 1 } else { is_named(axis) })?;
    reshape(op, &input, shape)
});

pub(in crate::ops) const EXPAND_DIMS: Implementation = reshaping(|op| {
    let input = op.input(0)?;
    let shape = input.shape.with_axis(axis(op.int(1)?, input.shape.len() + 1)?, 1)?;
    reshape(op, &input, shape)
});
