//! Rare operators that only move elements.

use edgerun_kernels::Walk;
use edgerun_kernels::reference::movement::BadIndex;

use crate::ops::indices::Indices;
use crate::ops::movement::{COPY, CopyWhole, FILL, Fill, copy_whole, emit_copy};
use crate::ops::prelude::*;
use crate::shape::{axis, product};

/// The position of the kernel that an operator has beside its copy.
const SECOND: u8 = 1;

/// FlexIdentity, which converters leave around a loop.
pub(super) const IDENTITY: Implementation = Implementation::new(lower_identity, &[Kernel::new("copy", copy_whole)]);

fn lower_identity(op: &mut Lowering) -> Result<()> {
    if op.forward(0)? {
        return Ok(());
    }
    let input = op.input(0)?;
    let output = op.output_like(0, &input, input.shape)?;
    op.emit(REFERENCE, &CopyWhole { input: input.operand, output: output.operand })
}

/// It copies, since a second name for the input could lack the alignment of a wider type.
pub(super) const BITCAST: Implementation = Implementation::new(lower_bitcast, &[Kernel::new("copy", copy_whole)]);

fn lower_bitcast(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let width = op.declared_output_type(0)?.bits() as u32 / 8;
    ensure(input.element.bits() >= 8 && width > 0, input.wrong_type("a number, as must the output"))?;
    let mut shape = input.shape;
    if width < input.width() {
        shape.push(input.width() / width)?;
    } else if width > input.width() {
        ensure(
            input.depth()? == width / input.width(),
            input.wrong_shape("one element of the output along its last axis"),
        )?;
        shape = shape.without(|axis| axis + 1 == input.shape.len())?;
    }
    let output = op.output(0, shape)?;
    op.emit(REFERENCE, &CopyWhole { input: input.operand, output: output.operand })
}

pub(super) const MATRIX_DIAG: Implementation = Implementation::new(lower_diagonal, &[COPY, FILL]);

fn lower_diagonal(op: &mut Lowering) -> Result<()> {
    let diagonals = op.input(0)?;
    let shape = diagonals.shape.with_axis(diagonals.shape.len(), diagonals.depth()?)?;
    let output = op.output_like(0, &diagonals, shape)?;
    // LiteRT writes zeros as they are stored, whatever the zero point.
    op.emit(SECOND, &Fill { value: Operand::EMPTY, output: output.operand, zero: [0; 16], width: output.width() })?;
    emit_diagonals(op, &diagonals, &output)
}

pub(super) const MATRIX_SET_DIAG: Implementation =
    Implementation::new(lower_set_diagonal, &[COPY, Kernel::new("copy", copy_whole)]);

fn lower_set_diagonal(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let diagonals = op.input(1)?.of_type(input.element)?;
    let output = op.output_like(0, &input, input.shape)?;
    op.emit(SECOND, &CopyWhole { input: input.operand, output: output.operand })?;
    emit_diagonals(op, &diagonals, &output)
}

fn emit_diagonals(op: &mut Lowering, diagonals: &Value, matrices: &Value) -> Result<()> {
    let [ref outer @ .., rows, columns] = *matrices.shape else {
        return Err(matrices.wrong_shape("at least 2 dimensions"));
    };
    let length = rows.min(columns);
    ensure(
        diagonals.shape.iter().eq(outer.iter().chain(&[length])),
        diagonals.wrong_shape("a diagonal for each matrix"),
    )?;
    let axes = [(product(outer), [length as i32, (rows * columns) as i32]), (length, [1, columns as i32 + 1])];
    emit_copy(op, Walk::new([0, 0], axes.into_iter()), matrices.width(), diagonals.operand, matrices.operand)
}

pub(super) const REVERSE_SEQUENCE: Implementation =
    Implementation::new(lower_reverse, &[Kernel::new("reverse", run_reverse)]);

operation! {
    /// Works on runs of `run` bytes, which lie within both axes.
    struct ReverseSequences {
        reads { input: Operand, lengths: Operand }
        writes { output: Operand }
        parameters {
            length_width: u32,
            run: u32,
            steps: u32,
            /// In runs.
            step_stride: u32,
            batch_stride: u32,
        }
    }
}

fn lower_reverse(op: &mut Lowering) -> Result<()> {
    op.never_fold_in_branch();
    let options: options::ReverseSequence = op.options()?;
    let input = op.input(0)?;
    let lengths = op.input(1)?.indices()?;
    let step_axis = axis(options.sequence_axis.into(), input.shape.len())?;
    let batch_axis = axis(options.batch_axis.into(), input.shape.len())?;
    ensure(step_axis != batch_axis, Problem::Invalid("the sequences and the batch need an axis each"))?;
    ensure(*lengths.shape == [input.shape[batch_axis]], lengths.wrong_shape("a length for each sequence"))?;
    let [step_stride, batch_stride] = [step_axis, batch_axis].map(|axis| input.shape.strides()[axis] as u32);
    let run = step_stride.min(batch_stride);
    let reverse = ReverseSequences {
        input: input.operand,
        lengths: lengths.operand,
        output: op.output_like(0, &input, input.shape)?.operand,
        length_width: lengths.width(),
        run: run * input.width(),
        steps: input.shape[step_axis],
        step_stride: step_stride / run,
        batch_stride: batch_stride / run,
    };
    op.emit(REFERENCE, &reverse)
}

fn run_reverse(call: Call) -> Outcome {
    let reverse: ReverseSequences = call.operation();
    let (reads, [output]) = call.open([reverse.output]);
    let input = reads.bytes(reverse.input);
    let lengths = Indices::new(reads.bytes(reverse.lengths), reverse.length_width);
    let step_stride = reverse.step_stride as usize;
    for (position, run) in output.chunks_exact_mut(reverse.run as usize).enumerate() {
        let batch = position / reverse.batch_stride as usize % lengths.len();
        let length = BadIndex::check(lengths.get(batch), reverse.steps + 1)?;
        let step = position / step_stride % reverse.steps as usize;
        let source_step = if step < length { length - 1 - step } else { step };
        let source = position - step * step_stride + source_step * step_stride;
        run.copy_from_slice(&input[source * run.len()..][..run.len()]);
    }
    DONE
}
