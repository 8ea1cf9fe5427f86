//! Operators where data decides which elements move.

use edgerun_kernels::reference::convert::{dequantize_channels, nibble, widen_half};
use edgerun_kernels::reference::movement::{self, BadIndex, Gather};
use edgerun_kernels::{MAX_RANK, Walk};

use super::{COPY, SECOND, emit_copy};
use crate::ops::binary::{broadcast_shape, broadcast_walk};
use crate::ops::convert::mappings;
use crate::ops::prelude::*;
use crate::ops::product::blocks_of;
use crate::shape::{axis, product};

operation! {
    struct Pick {
        reads { input: Operand, indices: Operand }
        writes { output: Operand }
        parameters { gather: Gather }
    }
}

const GATHER_BY_INT32: Kernel =
    Kernel::new("gather", run_gather::<i32>).with_work(|step| Some(Work::Gather(step.operation::<Pick>().gather)));

const fn gathering(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[GATHER_BY_INT32, Kernel::new("gather", run_gather::<i64>)];
    Implementation::new(lower, KERNELS)
}

/// Emits a gather over `axes` of the input, of which the first `batch_axes` are shared with the indices. `picks` is the
/// rest of the indices' shape.
fn emit_gather(
    op: &mut Lowering,
    [input, indices]: [&Value; 2],
    batch_axes: usize,
    axes: core::ops::Range<usize>,
    picks: &[u32],
) -> Result<()> {
    let kernel = u8::from(indices.indices()?.element == TensorType::Int64);
    let before = &input.shape[..axes.start];
    let after = &input.shape[axes.end..];
    let output = op.output_like(0, input, Shape::new(before.iter().chain(picks).chain(after).copied())?)?;
    let mut gather = Gather {
        outer: product(&before[batch_axes..]),
        count: product(picks),
        rank: axes.len() as u32,
        axes: [0; MAX_RANK],
        slice: product(after) * input.width(),
    };
    gather.axes[..axes.len()].copy_from_slice(&input.shape[axes]);
    op.emit(kernel, &Pick { input: input.operand, indices: indices.operand, output: output.operand, gather })
}

fn run_gather<I: Pod + Into<i64>>(call: Call) -> Outcome {
    let Pick { input, indices, output, gather } = call.operation();
    let (reads, [output]) = call.open([output]);
    movement::gather::<I>(&gather, reads.bytes(input), reads.get(indices), output)?;
    DONE
}

pub(in crate::ops) const GATHER: Implementation = gathering(|op| {
    let options = op.options::<options::Gather>()?;
    if let Some(picks) = op.empty_shape(1) {
        let whole = op.shape_of(0)?;
        let axis = axis(options.axis.into(), whole.len()).ok().filter(|_| options.batch_dims == 0);
        let sizes = axis.map(|axis| Shape::new(whole[..axis].iter().chain(&*picks).chain(&whole[axis + 1..]).copied()));
        return op.empty_output(0, sizes.and_then(Result::ok).unwrap_or(picks));
    }
    let input = op.input(0)?;
    let indices = op.input(1)?;
    let axis = axis(options.axis.into(), input.shape.len())?;
    let batch_axes =
        usize::try_from(options.batch_dims + if options.batch_dims < 0 { indices.shape.len() as i32 } else { 0 }).ok();
    let batch_axes = batch_axes
        .filter(|&count| count <= axis && indices.shape.starts_with(&input.shape[..count]))
        .ok_or(Problem::Option { name: "batch_dims", value: options.batch_dims.into() })?;
    emit_gather(op, [&input, &indices], batch_axes, axis..axis + 1, &indices.shape[batch_axes..])
});

pub(in crate::ops) const GATHER_ND: Implementation = gathering(|op| {
    let input = op.input(0)?;
    let indices = op.input(1)?;
    match indices.shape.split_last() {
        Some((&rank, picks)) if rank as usize <= input.shape.len() => {
            emit_gather(op, [&input, &indices], 0, 0..rank as usize, picks)
        }
        _ => Err(indices.wrong_shape("a last axis no longer than the input's rank")),
    }
});

pub(in crate::ops) const EMBEDDING_LOOKUP: Implementation = Implementation::new(
    lower_lookup,
    &[
        GATHER_BY_INT32,
        Kernel::new("dequantizing gather", |call| run_lookup(call, |table, index| table[index] as i8)),
        Kernel::new("dequantizing gather", |call| run_lookup(call, nibble)),
        Kernel::new("dequantizing gather", run_block_lookup),
    ],
);

/// The positions of its further kernels.
const FROM_INT8: u8 = 1;
const FROM_INT4: u8 = 2;
const FROM_BLOCKS: u8 = 3;

operation! {
    /// Dequantizes the rows of `table` that `indices` name. `mappings` has one for all rows, one for each, or a
    /// float16 scale for each block.
    struct Embed {
        reads { table: Operand, indices: Operand, mappings: Operand }
        writes { output: Operand }
        parameters { rows: u32, length: u32 }
    }
}

fn lower_lookup(op: &mut Lowering) -> Result<()> {
    let indices = op.input(0)?.of_type(TensorType::Int32)?;
    let table = op.packed_input(1)?;
    let [count] = indices.dimensions()?;
    let mut shape = table.shape;
    ensure(shape.len() >= 2, table.wrong_shape("at least 2 dimensions"))?;
    let kernel = match (table.element, op.declared_output_type(0)?) {
        // The first converters labelled int8 weights as uint8.
        (TensorType::Int8 | TensorType::Uint8, TensorType::Float32) => FROM_INT8,
        (TensorType::Int4, _) => FROM_INT4,
        _ => return emit_gather(op, [&table, &indices], 0, 0..1, &[count]),
    };
    let rows = core::mem::replace(&mut shape[0], count);
    let length = product(&shape[1..]);
    let (kernel, (mappings, run)) = match blocks_of(op, &table)? {
        Some(blocks) => (FROM_BLOCKS, blocks),
        None => (kernel, mappings(op, &table)?),
    };
    ensure(
        kernel == FROM_BLOCKS || table.quantization.scales.len() == 1 || (table.quantization.axis, run) == (0, length),
        table.fault("must have one scale, or one for each row"),
    )?;
    let output = op.output(0, shape)?.of_type(TensorType::Float32)?;
    op.emit(
        kernel,
        &Embed { table: table.operand, indices: indices.operand, mappings, output: output.operand, rows, length },
    )
}

#[inline(always)]
fn run_lookup(call: Call, stored: impl Fn(&[u8], usize) -> i8) -> Outcome {
    let Embed { table, indices, mappings, output, rows, length } = call.operation();
    let (reads, [output]) = call.open([output]);
    let table = reads.bytes(table);
    let mappings = reads.get::<Affine>(mappings);
    let length = length as usize;
    for (index, results) in reads.get::<i32>(indices).iter().zip(typed(output).chunks_exact_mut(length)) {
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

fn run_block_lookup(call: Call) -> Outcome {
    let Embed { table, indices, mappings, output, rows, length } = call.operation();
    let (reads, [output]) = call.open([output]);
    let table = reads.bytes(table);
    let scales = reads.get::<u16>(mappings);
    let length = length as usize;
    let block = rows as usize * length / scales.len();
    for (index, results) in reads.get::<i32>(indices).iter().zip(typed::<f32>(output).chunks_exact_mut(length)) {
        let start = BadIndex::check(index.get().into(), rows)? * length;
        for (at, result) in (start..).zip(results) {
            *result = f32::from(nibble(table, at)) * widen_half(scales[at / block].get());
        }
    }
    DONE
}

/// A copy of the values for false, then those for true where the condition holds.
const fn selecting(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[COPY, Kernel::new("select", run_select)];
    Implementation::new(lower, KERNELS)
}

operation! {
    /// Overwrites the output with `values` where `condition` holds.
    struct Select {
        reads { condition: Operand, values: Operand }
        writes { output: Operand }
        parameters { walk: Walk, width: u32 }
    }
}

fn run_select(call: Call) -> Outcome {
    let Select { condition, values, output, walk, width } = call.operation();
    let (reads, [output]) = call.open([output]);
    movement::overwrite_where(&walk, width as usize, reads.bytes(condition), reads.bytes(values), output);
    DONE
}

fn emit_select(op: &mut Lowering, condition: Value) -> Result<()> {
    let condition = condition.of_type(TensorType::Bool)?;
    let if_true = op.input(1)?;
    let if_false = op.input(2)?.of_type(if_true.element)?;
    let shape = broadcast_shape(&broadcast_shape(&if_true.shape, &if_false)?, &condition)?;
    let output = op.output_like(0, &if_true, shape)?;
    emit_copy(op, broadcast_walk(&shape, [&if_false.shape, &shape]), output.width(), if_false.operand, output.operand)?;
    let walk = broadcast_walk(&shape, [&condition.shape, &if_true.shape]);
    let width = output.width();
    op.emit(
        SECOND,
        &Select { condition: condition.operand, values: if_true.operand, output: output.operand, walk, width },
    )
}

pub(in crate::ops) const SELECT_V2: Implementation = selecting(|op| {
    let condition = op.input(0)?;
    emit_select(op, condition)
});

/// Unlike broadcasting, this runs a condition of one dimension along the first axis.
pub(in crate::ops) const SELECT: Implementation = selecting(|op| {
    let mut condition = op.input(0)?;
    let rank = op.input(1)?.shape.len();
    if condition.shape.len() == 1 {
        (1..rank).try_for_each(|_| condition.shape.push(1))?;
    }
    emit_select(op, condition)
});
