//! Operators that put tensors side by side, or take them apart.

use edgerun_kernels::reference::{movement, table};

use super::{block_walk, emit_copy, run_copy, with_copies};
use crate::ops::prelude::*;
use crate::ops::unary::run_table;
use crate::shape::axis;

/// The position of the kernel that prepares for a copy.
const PREPARE: u8 = 1;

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

pub(in crate::ops) const CONCATENATION: Implementation =
    implementation!(lower_concatenation; "copy" => run_copy, "table" => run_table);

fn lower_concatenation(node: &mut Node) -> Result<()> {
    let options: options::Concatenation = node.operator.options()?;
    ensure(options.activation == 0, Problem::Option { name: "fused activation", value: options.activation.into() })?;
    let first = node.input(0)?;
    let (axis, mut shape) = (axis(options.axis.into(), first.shape.len())?, first.shape);
    for position in 1..node.operator.inputs.len() {
        let input = node.input(position)?.of_type(first.element)?;
        let fits = input.shape.len() == shape.len()
            && (0..shape.len()).all(|other| other == axis || input.shape[other] == shape[other]);
        ensure(fits, input.wrong_shape("the first input's, but for the joined axis"))?;
        shape[axis] = shape[axis].saturating_add(input.shape[axis]);
    }
    let (output, mut at) = (node.output_like(0, &first, shape)?, 0);
    for position in 0..node.operator.inputs.len() {
        let input = node.input(position)?;
        let part = in_scale_of(node, &input, &output)?;
        emit_part(node, (part, &input.shape), &output, (axis, at), true)?;
        at += input.shape[axis];
    }
    Ok(())
}

/// The bytes of `input`, requantized first if it is 8-bit and quantized otherwise than `output`.
fn in_scale_of(node: &mut Node, input: &Value, output: &Value) -> Result<Operand> {
    let (Ok(from), Ok(to)) = (input.affine(), output.affine()) else { return Ok(input.operand) };
    let table = match input.element {
        TensorType::Uint8 if from != to => table::tabulate_concatenation::<u8>(from, to),
        TensorType::Int8 if from != to => table::tabulate_concatenation::<i8>(from, to),
        _ => return Ok(input.operand),
    };
    let (table, scratch) = (node.copy_to_plan(&table)?, node.scratch(input.operand.length().into())?);
    node.emit(PREPARE, &[], &[input.operand, table], &[scratch])?;
    Ok(scratch)
}

pub(in crate::ops) const PACK: Implementation = with_copies(|node| {
    let (first, count) = (node.input(0)?, node.operator.inputs.len());
    let axis = axis(node.operator.options::<options::Pack>()?.axis.into(), first.shape.len() + 1)?;
    let (output, part) =
        (node.output_like(0, &first, first.shape.with_axis(axis, count as u32)?)?, first.shape.with_axis(axis, 1)?);
    for position in 0..count {
        let input = node.input(position)?.of_type(first.element)?;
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
        let output = node.output_like(at as usize, &input, shape)?;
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
    let rest =
        node.known_ints(&sizes)?.fold(input.shape[axis].into(), |rest: i64, size| rest.saturating_sub(size.max(0)));
    split(node, &input, axis, |node, position| {
        Ok(node.known_ints(&sizes)?.nth(position).filter(|&size| size != -1).unwrap_or(rest))
    })
});

pub(in crate::ops) const PAD: Implementation = implementation!(lower_pad; "copy" => run_copy, "fill" => |call| {
    let (reads, [output]) = call.open();
    movement::fill(reads.bytes(0), output);
    DONE
});

/// PAD, and PADV2, whose third input is the value to pad with.
fn lower_pad(node: &mut Node) -> Result<()> {
    let (input, margins) = (node.input(0)?, node.ints(1)?);
    ensure(margins.len() == 2 * input.shape.len(), input.wrong_shape("an axis for each pair of paddings"))?;
    let margins = margins.as_chunks().0;
    if let Some(&value) = margins.as_flattened().iter().find(|margin| !(0..1 << 30).contains(*margin)) {
        return Err(Problem::Option { name: "padding", value });
    }
    let shape = Shape::from_signed(
        margins.iter().zip(&*input.shape).map(|([before, after], &size)| before + after + i64::from(size)),
    )?;
    let output = node.output_like(0, &input, shape)?;
    let filler = match node.optional_input(2)? {
        Some(value) => {
            ensure(value.shape.count() == 1, value.wrong_shape("one element"))
                .and(value.of_type(input.element))?
                .operand
        }
        None => node.copy_to_plan(&i128::from(output.zero_point()?).to_le_bytes()[..input.width() as usize])?,
    };
    node.emit(PREPARE, &[], &[filler], &[output.operand])?;
    let start = margins.iter().zip(shape.strides()).map(|([before, _], stride)| *before as u32 * stride as u32).sum();
    emit_copy(
        node,
        block_walk(&input.shape, [0, start], [&input.shape.strides(), &shape.strides()]),
        input.width(),
        input.operand,
        output.operand,
    )
}
