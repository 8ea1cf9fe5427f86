//! Operators that put tensors side by side, or take them apart.

use edgerun_kernels::reference::table;

use super::window::{lower_splice, run_splice};
use super::{SECOND, block_walk, emit_copy, run_copy, with_copies};
use crate::ops::prelude::*;
use crate::ops::unary::quantized::run_table;
use crate::shape::axis;

/// Emits the copy of `part`, of `shape`, to or from `whole`, where it starts at index `at` of `axis`.
fn emit_part(
    node: &mut Node,
    (part, shape): (Operand, &Shape),
    whole: &Value,
    (axis, at): (usize, u32),
    joins: bool,
) -> Result<()> {
    let (own, outer) = (shape.strides(), whole.shape.strides());
    let start = at * outer[axis] as u32;
    match joins {
        true => emit_copy(node, block_walk(shape, [0, start], [&own, &outer]), whole.width(), part, whole.operand),
        false => emit_copy(node, block_walk(shape, [start, 0], [&outer, &own]), whole.width(), whole.operand, part),
    }
}

pub(in crate::ops) const CONCATENATION: Implementation = implementation!(lower_concatenation; "copy" => run_copy => Form::Copy, "table" => run_table => Form::Table, "splice" => run_splice);

fn lower_concatenation(node: &mut Node) -> Result<()> {
    let options: options::Concatenation = node.operator.options()?;
    ensure(options.activation == 0, Problem::Option { name: "fused activation", value: options.activation.into() })?;
    if let Some(head) = node.open_slice(0)? {
        return lower_splice(node, 2, head, options.axis);
    }
    let positions = 0..node.operator.inputs.len();
    let Some(first) = positions.clone().find(|&position| !node.is_empty(position)) else { return node.empty_output(0) };
    let first = node.input(first)?;
    let (axis, mut shape) = (axis(options.axis.into(), first.shape.len())?, first.shape);
    shape[axis] = 0;
    for position in positions.clone() {
        if node.is_empty(position) {
            continue;
        }
        let input = node.input(position)?.of_type(first.element)?;
        let fits = input.shape.len() == shape.len()
            && (0..shape.len()).all(|other| other == axis || input.shape[other] == shape[other]);
        ensure(fits, input.wrong_shape("the first input's, but for the joined axis"))?;
        shape[axis] = shape[axis].saturating_add(input.shape[axis]);
    }
    let (output, mut at) = (node.output_like(0, &first, shape)?, 0);
    for position in positions {
        if node.is_empty(position) {
            continue;
        }
        let input = node.input(position)?;
        let rescaled = in_scale_of(node, &input, &output)?;
        let part = rescaled.unwrap_or(input.operand);
        if shape[..axis].iter().any(|&size| size > 1) {
            emit_part(node, (part, &input.shape), &output, (axis, at), true)?;
        } else {
            // The input is one stretch of the output, and whatever computes it may write it there.
            let start = at * shape.strides()[axis] as u32 * output.width();
            if rescaled.is_some() || !node.place_within_output(&input, start)? {
                let whole = block_walk(&Shape::new([part.length()])?, [0, 0], [&[1], &[1]]);
                emit_copy(node, whole, 1, part, output.operand.part(start, part.length())?)?;
            }
        }
        at += input.shape[axis];
    }
    Ok(())
}

/// The bytes of `input` after requantizing, if it is 8-bit and quantized otherwise than `output`.
fn in_scale_of(node: &mut Node, input: &Value, output: &Value) -> Result<Option<Operand>> {
    if input.width() != 1 {
        return Ok(None);
    }
    let Some((from, to)) = input.optional_affine()?.zip(output.optional_affine()?) else { return Ok(None) };
    let table = match input.element {
        TensorType::Uint8 if from != to => table::tabulate_concatenation::<u8>(from, to),
        TensorType::Int8 if from != to => table::tabulate_concatenation::<i8>(from, to),
        _ => return Ok(None),
    };
    let (table, scratch) = (node.copy_to_plan(&table)?, node.scratch(input.operand.length().into())?);
    node.emit(SECOND, &[], &[input.operand, table], &[scratch])?;
    Ok(Some(scratch))
}

pub(in crate::ops) const PACK: Implementation = with_copies(|node| {
    let (first, count) = (node.input(0)?, node.operator.inputs.len());
    let axis = axis(node.operator.options::<options::Pack>()?.axis.into(), first.shape.len() + 1)?;
    let (output, part) =
        (node.output_like(0, &first, first.shape.with_axis(axis, count as u32)?)?, first.shape.with_axis(axis, 1)?);
    for position in 0..count {
        let input = node.input(position)?.of_type(first.element)?.quantized_as(&output)?;
        ensure(input.shape == first.shape, input.wrong_shape("the first input's"))?;
        emit_part(node, (input.operand, &part), &output, (axis, position as u32), true)?;
    }
    Ok(())
});

pub(in crate::ops) const UNPACK: Implementation = with_copies(|node| {
    let input = node.input(0)?;
    let axis = axis(node.operator.options::<options::Unpack>()?.axis.into(), input.shape.len())?;
    ensure(
        input.shape[axis] as usize == node.operator.outputs.len(),
        input.wrong_shape("one entry on the axis for each output"),
    )?;
    let shape = input.shape.without(|other| other == axis)?;
    for at in 0..input.shape[axis] {
        let output = node.output_like(at as usize, &input, shape)?.quantized_as(&input)?;
        emit_part(node, (output.operand, &shape.with_axis(axis, 1)?), &input, (axis, at), false)?;
    }
    Ok(())
});

/// Cuts `input` along `axis` into the operator's outputs, whose lengths `size` gives.
fn split(node: &mut Node, input: &Value, axis: usize, size: impl Fn(&Node, usize) -> Result<i64>) -> Result<()> {
    let (mut shape, mut at) = (input.shape, 0);
    let uneven = input.wrong_shape("an axis as long as the parts together");
    for position in 0..node.operator.outputs.len() {
        shape[axis] =
            u32::try_from(size(node, position)?).ok().filter(|&size| size <= input.shape[axis] - at).ok_or(uneven)?;
        if shape[axis] == 0 {
            node.empty_output(position)?;
            continue;
        }
        let output = node.output_like(position, input, shape)?;
        emit_part(node, (output.operand, &shape), input, (axis, at), false)?;
        at += shape[axis];
    }
    ensure(at == input.shape[axis], uneven)
}

pub(in crate::ops) const SPLIT: Implementation = with_copies(|node| {
    let input = node.input(1)?;
    let axis = axis(node.int(0)?, input.shape.len())?;
    split(node, &input, axis, |node, _| Ok(i64::from(input.shape[axis]) / node.operator.outputs.len() as i64))
});

pub(in crate::ops) const SPLIT_V: Implementation = with_copies(|node| {
    let (input, sizes) = (node.input(0)?, node.input(1)?);
    let axis = axis(node.int(2)?, input.shape.len())?;
    ensure(sizes.shape.count() as usize == node.operator.outputs.len(), sizes.wrong_shape("one size for each output"))?;
    // A size of -1 takes what the others leave.
    let mut rest = i64::from(input.shape[axis]);
    for position in 0..node.operator.outputs.len() {
        rest = rest.saturating_sub(node.known_int(&sizes, position)?.max(0));
    }
    split(node, &input, axis, |node, position| {
        node.known_int(&sizes, position).map(|size| if size == -1 { rest } else { size })
    })
});
