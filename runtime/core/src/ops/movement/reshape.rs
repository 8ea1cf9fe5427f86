//! Operators that change only the shape. They take no step, as the output shares the input's bytes.

use super::copy_whole;
use crate::ops::prelude::*;
use crate::planner::Ints;
use crate::shape::{axis, axis_set};

const fn reshaping(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "copy" => copy_whole)
}

fn reshape(node: &mut Node, input: &Value, shape: Shape) -> Result<()> {
    ensure(shape.count() == input.shape.count(), input.wrong_shape("as many elements as the new shape"))?;
    if !input.is_state {
        return node.alias_output(input, shape);
    }
    let output = node.output_like(0, input, shape)?;
    node.emit(REFERENCE, &[], &[input.operand], &[output.operand])
}

pub(in crate::ops) const RESHAPE: Implementation = reshaping(|node| {
    let input = node.input(0)?;
    let has_shape_input = node.is_empty(1) || node.optional_input(1)?.is_some_and(|sizes| sizes.shape.len() == 1);
    let sizes = match has_shape_input {
        true => node.ints(1)?,
        false => Ints::new(node.operator.options::<options::Reshape>()?.new_shape.iter().map(i64::from))?,
    };
    // Old converters wrote a scalar's shape as [0].
    let sizes = if *sizes == [0] { &[] } else { &*sizes };
    let unknown = sizes.iter().position(|&size| size == -1);
    let mut shape =
        Shape::from_signed(sizes.iter().enumerate().map(|(axis, &size)| if Some(axis) == unknown { 1 } else { size }))?;
    if let Some(axis) = unknown {
        shape[axis] = input.shape.count() / shape.count().max(1);
    }
    reshape(node, &input, shape)
});

pub(in crate::ops) const SQUEEZE: Implementation = reshaping(|node| {
    let (input, axes) = (node.input(0)?, node.operator.options::<options::Squeeze>()?.axes);
    let is_named = axis_set(&Ints::new(axes.iter().map(i64::from))?, input.shape.len())?;
    let shape = input.shape.without(|axis| if axes.is_empty() { input.shape[axis] == 1 } else { is_named(axis) })?;
    reshape(node, &input, shape)
});

pub(in crate::ops) const EXPAND_DIMS: Implementation = reshaping(|node| {
    let input = node.input(0)?;
    let shape = input.shape.with_axis(axis(node.int(1)?, input.shape.len() + 1)?, 1)?;
    reshape(node, &input, shape)
});
