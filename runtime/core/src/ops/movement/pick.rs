//! Operators where data decides which elements move.

use edgerun_kernels::reference::movement::{self, BadIndex, Gather};
use edgerun_kernels::{MAX_RANK, Walk};

use super::{emit_copy, run_copy};
use crate::ops::binary::{broadcast_shape, broadcast_walk};
use crate::ops::prelude::*;
use crate::shape::{axis, product};

const fn gathering(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "gather" => run_gather::<i32>, "gather" => run_gather::<i64>)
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
    let kernel = match indices.element {
        TensorType::Int32 => 0,
        TensorType::Int64 => 1,
        _ => return Err(indices.wrong_type("int32 or int64")),
    };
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
    movement::gather::<I>(gather, reads.bytes(0), reads.get(1), output)
        .map_err(|BadIndex { index, length }| Problem::Index { index, length })?;
    DONE
}

pub(in crate::ops) const GATHER: Implementation = gathering(|node| {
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

/// SELECT_V2: a copy of the values for false, then those for true where the condition holds.
pub(in crate::ops) const SELECT: Implementation = implementation!(|node| {
    let (condition, if_true) = (node.input(0)?.of_type(TensorType::Bool)?, node.input(1)?);
    let if_false = node.input(2)?.of_type(if_true.element)?;
    let shape = broadcast_shape(&broadcast_shape(&condition.shape, &if_true)?, &if_false)?;
    let output = node.output_like(0, &if_true, shape)?;
    emit_copy(node, broadcast_walk(&shape, [&if_false.shape, &shape]), output.width(), if_false.operand, output.operand)?;
    let walk = broadcast_walk(&shape, [&condition.shape, &if_true.shape]);
    node.emit(1, &[bytes_of(&walk), bytes_of(&output.width())], &[condition.operand, if_true.operand], &[output.operand])
}; "copy" => run_copy, "select" => |mut call| {
    let (walk, width) = (call.parameter::<Walk>(), *call.parameter::<u32>());
    let (reads, [output]) = call.open();
    movement::overwrite_where(walk, width as usize, reads.bytes(0), reads.bytes(1), output);
    DONE
});
