//! Operators where data decides which elements move.

use edgerun_kernels::reference::convert::{dequantize_channels, nibble};
use edgerun_kernels::reference::movement::{self, BadIndex, Gather};
use edgerun_kernels::{MAX_RANK, Walk};

use super::{SECOND, emit_copy, run_copy};
use crate::ops::binary::{broadcast_shape, broadcast_walk};
use crate::ops::convert::mappings;
use crate::ops::prelude::*;
use crate::shape::{axis, product};

const fn gathering(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "gather" => run_gather::<i32> => Form::Gather, "gather" => run_gather::<i64>)
}

/// Emits a gather over `axes` of the input, of which the first `batch_axes` are shared with the indices. `picks` is the
/// rest of the indices' shape.
fn emit_gather(
    node: &mut Node,
    [input, indices]: [&Value; 2],
    batch_axes: usize,
    axes: core::ops::Range<usize>,
    picks: &[u32],
) -> Result<()> {
    let kernel = u8::from(indices.indices()?.element == TensorType::Int64);
    let (before, after) = (&input.shape[..axes.start], &input.shape[axes.end..]);
    let output = node.output_like(0, input, Shape::new(before.iter().chain(picks).chain(after).copied())?)?;
    let mut gather = Gather {
        outer: product(&before[batch_axes..]),
        count: product(picks),
        rank: axes.len() as u32,
        axes: [0; MAX_RANK],
        slice: product(after) * input.width(),
    };
    gather.axes[..axes.len()].copy_from_slice(&input.shape[axes]);
    node.emit(kernel, &[bytes_of(&gather)], &[input.operand, indices.operand], &[output.operand])
}

fn run_gather<I: bytemuck::Pod + Into<i64>>(mut call: Call) -> Outcome {
    let gather = call.parameter();
    let (reads, [output]) = call.open();
    movement::gather::<I>(gather, reads.bytes(0), reads.get(1), output)?;
    DONE
}

pub(in crate::ops) const GATHER: Implementation = gathering(|node| {
    if node.is_empty(1) {
        return node.empty_output(0);
    }
    let (options, input, indices) = (node.operator.options::<options::Gather>()?, node.input(0)?, node.input(1)?);
    let axis = axis(options.axis.into(), input.shape.len())?;
    let batch_axes =
        usize::try_from(options.batch_dims + if options.batch_dims < 0 { indices.shape.len() as i32 } else { 0 }).ok();
    let batch_axes = batch_axes
        .filter(|&count| count <= axis && indices.shape.starts_with(&input.shape[..count]))
        .ok_or(Problem::Option { name: "batch_dims", value: options.batch_dims.into() })?;
    emit_gather(node, [&input, &indices], batch_axes, axis..axis + 1, &indices.shape[batch_axes..])
});

pub(in crate::ops) const GATHER_ND: Implementation = gathering(|node| {
    let (input, indices) = (node.input(0)?, node.input(1)?);
    match indices.shape.split_last() {
        Some((&rank, picks)) if rank as usize <= input.shape.len() => {
            emit_gather(node, [&input, &indices], 0, 0..rank as usize, picks)
        }
        _ => Err(indices.wrong_shape("a last axis no longer than the input's rank")),
    }
});

pub(in crate::ops) const EMBEDDING_LOOKUP: Implementation = implementation!(
    lower_lookup;
    "gather" => run_gather::<i32> => Form::Gather,
    "dequantizing gather" => |call| run_lookup(call, |table, index| table[index] as i8),
    "dequantizing gather" => |call| run_lookup(call, nibble)
);

fn lower_lookup(node: &mut Node) -> Result<()> {
    let (indices, table) = (node.input(0)?.of_type(TensorType::Int32)?, node.packed_input(1)?);
    let ([count], mut shape) = (indices.dimensions()?, table.shape);
    ensure(shape.len() >= 2, table.wrong_shape("at least 2 dimensions"))?;
    let kernel = match (table.element, node.declared_output_type(0)?) {
        (TensorType::Int8, TensorType::Float32) => 1,
        (TensorType::Int4, _) => 2,
        _ => return emit_gather(node, [&table, &indices], 0, 0..1, &[count]),
    };
    let (rows, (mappings, run)) = (core::mem::replace(&mut shape[0], count), mappings(node, &table)?);
    let length = product(&shape[1..]);
    ensure(
        table.quantization.scales.len() == 1 || (table.quantization.axis, run) == (0, length),
        table.fault("must have one scale, or one for each row"),
    )?;
    let output = node.output(0, shape)?.of_type(TensorType::Float32)?;
    node.emit(kernel, &[bytes_of(&[rows, length])], &[table.operand, indices.operand, mappings], &[output.operand])
}

#[inline(always)]
fn run_lookup(mut call: Call, stored: impl Fn(&[u8], usize) -> i8) -> Outcome {
    let [rows, length] = *call.parameter::<[u32; 2]>();
    let (reads, [output]) = call.open();
    let (table, mappings, length) = (reads.bytes(0), reads.get::<Affine>(2), length as usize);
    for (index, results) in reads.get::<i32>(1).iter().zip(typed(output).chunks_exact_mut(length)) {
        let row = BadIndex::check(index.get().into(), rows)?;
        dequantize_channels(
            &mappings[row % mappings.len()..],
            length,
            |at| stored(table, row * length + at).into(),
            results,
        );
    }
    DONE
}

/// A copy of the values for false, then those for true where the condition holds.
const fn selecting(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "copy" => run_copy => Form::Copy, "select" => |mut call| {
        let (walk, width) = (call.parameter::<Walk>(), *call.parameter::<u32>());
        let (reads, [output]) = call.open();
        movement::overwrite_where(walk, width as usize, reads.bytes(0), reads.bytes(1), output);
        DONE
    })
}

fn emit_select(node: &mut Node, condition: Value) -> Result<()> {
    let (condition, if_true) = (condition.of_type(TensorType::Bool)?, node.input(1)?);
    let if_false = node.input(2)?.of_type(if_true.element)?;
    let shape = broadcast_shape(&broadcast_shape(&if_true.shape, &if_false)?, &condition)?;
    let output = node.output_like(0, &if_true, shape)?;
    emit_copy(
        node,
        broadcast_walk(&shape, [&if_false.shape, &shape]),
        output.width(),
        if_false.operand,
        output.operand,
    )?;
    let walk = broadcast_walk(&shape, [&condition.shape, &if_true.shape]);
    node.emit(
        SECOND,
        &[bytes_of(&walk), bytes_of(&output.width())],
        &[condition.operand, if_true.operand],
        &[output.operand],
    )
}

pub(in crate::ops) const SELECT_V2: Implementation = selecting(|node| {
    let condition = node.input(0)?;
    emit_select(node, condition)
});

/// Unlike broadcasting, this runs a condition of one dimension along the first axis.
pub(in crate::ops) const SELECT: Implementation = selecting(|node| {
    let (mut condition, rank) = (node.input(0)?, node.input(1)?.shape.len());
    if condition.shape.len() == 1 {
        (1..rank).try_for_each(|_| condition.shape.push(1))?;
    }
    emit_select(node, condition)
});
