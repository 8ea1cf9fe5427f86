//! Operators that fill a tensor, and then combine slices into the places that indices name: SCATTER_ND, SPARSE_TO_DENSE
//! and the segment reductions.

use edgerun_kernels::reference::movement::BadIndex;

use super::combine::{Combine, Function};
use super::positive;
use crate::ops::indices::Indices;
use crate::ops::movement::{FILL, Fill};
use crate::ops::prelude::*;
use crate::shape::product;

const SCATTER: u8 = 1;

const fn scattering(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    const KERNELS: &[Kernel] = &[FILL, Kernel::new("scatter", run)];
    Implementation::new(lower, KERNELS)
}

operation! {
    struct Scatter {
        reads { indices: Operand, slices: Operand }
        writes { output: Operand }
        parameters {
            /// The axes of the output that one index runs over.
            axes: Shape,
            index_width: u32,
            combine: Combine,
            /// 1 if a negative index drops its slice, and is no error.
            drops_negative: u32,
        }
    }
}

impl Scatter {
    /// Scatters along the first `rank` axes of `output`. There is a slice for each index, or one for all.
    fn new(function: Function, [indices, slices, output]: [&Value; 3], rank: usize) -> Result<Self> {
        Ok(Self {
            indices: indices.indices()?.operand,
            slices: slices.operand,
            output: output.operand,
            axes: Shape::new(output.shape[..rank].iter().copied())?,
            index_width: indices.width(),
            combine: Combine::new(function, output)?,
            drops_negative: 0,
        })
    }
}

fn run(call: Call) -> Outcome {
    let Scatter { indices, slices, output, axes, index_width, combine, drops_negative } = call.operation();
    let (reads, [output]) = call.open([output]);
    let indices = Indices::new(reads.bytes(indices), index_width);
    let length = output.len() / axes.count() as usize;
    let slices = reads.bytes(slices).chunks_exact(length).cycle();
    for (first, slice) in (0..indices.len()).step_by(axes.len()).zip(slices) {
        if drops_negative == 1 && indices.get(first) < 0 {
            continue;
        }
        let mut position = 0;
        for (axis, &size) in axes.iter().enumerate() {
            position = position * size as usize + BadIndex::check(indices.get(first + axis), size)?;
        }
        combine.apply(&mut output[position * length..][..length], slice);
    }
    DONE
}

/// Fills `output` with an element whose bytes are `element`.
fn emit_fill(op: &mut Lowering, output: &Value, element: u64) -> Result<()> {
    let zero = u128::from(element).to_le_bytes();
    op.emit(REFERENCE, &Fill { value: Operand::EMPTY, output: output.operand, zero, width: output.width() })
}

pub(super) const SCATTER_ND: Implementation = scattering(|op| {
    op.never_fold_in_branch();
    let indices = op.input(0)?;
    let updates = op.input(1)?;
    let shape = Shape::from_signed(op.ints(2)?.iter().copied())?;
    let output = op.output_like(0, &updates, shape)?;
    let rank = indices.depth()? as usize;
    ensure(rank <= shape.len(), indices.wrong_shape("a last axis no longer than the output's rank"))?;
    let expected = indices.shape[..indices.shape.len() - 1].iter().chain(&shape[rank..]);
    ensure(updates.shape.iter().eq(expected), updates.wrong_shape("a slice of the output for each index"))?;
    emit_fill(op, &output, 0)?;
    op.emit(SCATTER, &Scatter::new(Function::Add, [&indices, &updates, &output], rank)?)
});

pub(super) const SPARSE_TO_DENSE: Implementation = scattering(|op| {
    op.never_fold_in_branch();
    let indices = op.input(0)?;
    let shape = Shape::from_signed(op.ints(1)?.iter().copied())?;
    let values = op.input(2)?;
    let default = op.input(3)?.of_type(values.element)?.scalar()?;
    let output = op.output_like(0, &values, shape)?;
    let rank = if let [_, rank] = *indices.shape { rank } else { 1 };
    ensure(indices.shape.len() <= 2 && rank as usize == shape.len(), indices.wrong_shape("an index for each axis"))?;
    let fits = values.shape.is_empty() || *values.shape == [indices.shape.count() / rank];
    ensure(fits, values.wrong_shape("one value, or one for each index"))?;
    op.emit(REFERENCE, &Fill::new(Some(default), &output, output.operand)?)?;
    op.emit(SCATTER, &Scatter::new(Function::Replace, [&indices, &values, &output], shape.len())?)
});

/// Its output has a row for each segment up to the last, so the segments must be known at load.
pub(super) const SEGMENT_SUM: Implementation = scattering(|op| {
    let segments = op.input(1)?;
    let last = op.known_int(&segments, segments.shape.count() as usize - 1)?;
    emit_segments(op, Function::Add, last.saturating_add(1))
});

pub(super) const UNSORTED_SEGMENT_SUM: Implementation = scattering(|op| lower_unsorted(op, Function::Add));
pub(super) const UNSORTED_SEGMENT_PROD: Implementation = scattering(|op| lower_unsorted(op, Function::Multiply));
pub(super) const UNSORTED_SEGMENT_MIN: Implementation = scattering(|op| lower_unsorted(op, Function::Minimum));
pub(super) const UNSORTED_SEGMENT_MAX: Implementation = scattering(|op| lower_unsorted(op, Function::Maximum));

fn lower_unsorted(op: &mut Lowering, function: Function) -> Result<()> {
    let count = op.int(2)?;
    emit_segments(op, function, count)
}

/// Reduces float32 or int32 rows into `count` segments.
fn emit_segments(op: &mut Lowering, function: Function, count: i64) -> Result<()> {
    op.never_fold_in_branch();
    let data = op.input(0)?;
    let segments = op.input(1)?;
    let row = data.shape.strip_prefix(&*segments.shape).ok_or(segments.wrong_shape("the first axes of the data"))?;
    let shape = Shape::new([positive("number of segments", count)?].iter().chain(row).copied())?;
    let output = op.output_like(0, &data, shape)?;
    op.add_work(u64::from(segments.shape.count()) * u64::from(product(row)));
    let (float, integer) = match function {
        Function::Multiply => (1.0, 1),
        Function::Minimum => (f32::MAX, i32::MAX),
        Function::Maximum => (f32::MIN, i32::MIN),
        _ => (0.0, 0),
    };
    let neutral = if data.element == TensorType::Float32 { float.to_bits() } else { integer as u32 };
    emit_fill(op, &output, neutral.into())?;
    op.emit(SCATTER, &Scatter { drops_negative: 1, ..Scatter::new(function, [&segments, &data, &output], 1)? })
}
