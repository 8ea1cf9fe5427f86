//! Operators that call subgraphs. They become jumps around the steps of those.

use edgerun_kernels::Unaligned;

use super::movement::{CopyWhole, Zero, copy_whole, zero_whole};
use super::prelude::*;
use crate::graph::Code;
use crate::lower::{Callee, PendingJump};
use crate::plan::Flow;

/// The positions of the kernels of IF, CASE and WHILE. Only WHILE has the last.
const COPY: u8 = 0;
const JUMP_UNLESS: u8 = 1;
const JUMP: u8 = 2;
const ZERO: u8 = 3;

const CHANGING_SHAPE: Problem = Problem::DataDependentSize("an output of a branch or a loop");

operation! {
    /// Jumps forward, or not, by the one byte of `condition`.
    struct Branch {
        reads { condition: Operand }
        parameters { target: u32 }
    }
}

operation! {
    struct Jump {
        parameters { target: u32 }
    }
}

operation! {
    /// The jump back at the end of a loop.
    struct Repeat {
        parameters {
            start: u32,
            /// What one turn takes, in multiply-adds.
            work: Unaligned<u64>,
        }
    }
}

/// Runs a [`Branch`] that jumps if its condition is `WHEN`.
fn branch<const WHEN: bool>(call: Call) -> Outcome {
    let Branch { condition, target } = call.operation();
    let (reads, []) = call.open([]);
    let holds = reads.bytes(condition) != [0];
    Ok(if holds == WHEN { Flow::Jump(target) } else { Flow::Next })
}

fn jump(call: Call) -> Outcome {
    Ok(Flow::Jump(call.operation::<Jump>().target))
}

fn repeat(call: Call) -> Outcome {
    let Repeat { start, work } = call.operation();
    Ok(Flow::Repeat { start, work: work.get() })
}

fn emit_jump_unless(op: &mut Lowering, condition: &Value) -> Result<PendingJump> {
    op.emit_jump(JUMP_UNLESS, &Branch { condition: condition.operand, target: 0 })
}

fn copy(op: &mut Lowering, input: Operand, output: Operand) -> Result<()> {
    op.add_work(output.length().into());
    op.emit(COPY, &CopyWhole { input, output })
}

/// Calls subgraph `number` on the tensors `arguments`. It must have `results` outputs.
fn call<'a>(
    op: &mut Lowering<'_, '_, 'a>,
    number: u32,
    arguments: impl Iterator<Item = Option<u32>> + Clone,
    results: usize,
) -> Result<Callee<'a>> {
    let callee = op.callee(number)?;
    let fits =
        [callee.subgraph().inputs.len(), callee.subgraph().outputs.len()] == [arguments.clone().count(), results];
    ensure(fits, Problem::Invalid("a subgraph's inputs or outputs differ in number from the operator's"))?;
    for (position, argument) in arguments.enumerate() {
        let argument = argument.ok_or(Problem::Missing { side: "argument", position: position as u32 })?;
        if let Some(CopyWhole { input, output }) = op.pass(argument, &callee, position)? {
            copy(op, input, output)?;
        }
    }
    op.call(&callee)?;
    Ok(callee)
}

/// Output `position` of `callee`, which must fit `output`.
fn result_for<'a>(
    op: &mut Lowering<'_, '_, 'a>,
    callee: &Callee<'a>,
    position: usize,
    output: &Value,
) -> Result<Value<'a>> {
    let result = op.result(callee, position)?.of_type(output.element)?;
    ensure(result.shape == output.shape, CHANGING_SHAPE).and(Ok(result))
}

pub(super) const IF: Implementation = Implementation::new(
    lower_if,
    &[Kernel::new("branch", copy_whole), Kernel::new("branch", branch::<false>), Kernel::new("branch", jump)],
);

fn lower_if(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let options::If { then_subgraph, else_subgraph, .. } = op.options()?;
    let condition = op.input(0)?.of_type(TensorType::Bool)?.scalar()?;
    // A test of shapes is settled at load, and the other branch need not even fit them.
    if let Ok(known) = op.known_bytes(&condition) {
        return lower_branch(op, if known == [0] { else_subgraph } else { then_subgraph }, 1, true);
    }
    let to_else = emit_jump_unless(op, &condition)?;
    lower_branch(op, then_subgraph, 1, true)?;
    let to_end = op.emit_jump(JUMP, &Jump { target: 0 })?;
    op.land(to_else)?;
    lower_branch(op, else_subgraph, 1, false)?;
    op.land(to_end)
}

/// STABLEHLO_COMPOSITE names a layer that some accelerators know, and has a subgraph that computes it for all others.
pub(super) const COMPOSITE: Implementation = Implementation::new(
    |op| {
        op.never_fold();
        let subgraph = op.options::<options::StablehloComposite>()?.decomposition_subgraph;
        lower_branch(op, subgraph, 0, true)
    },
    &[Kernel::new("composite", copy_whole)],
);

pub(super) const CASE: Implementation = Implementation::new(
    |op| {
        op.never_fold();
        let subgraphs = op.options::<options::StablehloCase>()?.branch_subgraphs;
        ensure(subgraphs.len() <= MAX_CASES, Problem::Unsupported("a CASE of more than 20 branches"))?;
        lower_cases(op, subgraphs)
    },
    &[Kernel::new("branch", copy_whole), Kernel::new("branch", skip_case), Kernel::new("branch", jump)],
);

/// LiteRT's limit.
pub(crate) const MAX_CASES: usize = 20;

operation! {
    /// Jumps forward unless the int32 `index` is `case`.
    struct SkipCase {
        reads { index: Operand }
        parameters { target: u32, case: u32 }
    }
}

fn skip_case(call: Call) -> Outcome {
    let SkipCase { index, target, case } = call.operation();
    let (reads, []) = call.open([]);
    Ok(if reads.bytes(index) == case.to_le_bytes() { Flow::Next } else { Flow::Jump(target) })
}

/// The last branch also takes every index that is out of range.
fn lower_cases(op: &mut Lowering, subgraphs: edgerun_model::Vector<u32>) -> Result<()> {
    let index = op.input(0)?.scalar()?.operand;
    let mut to_end = [const { None }; MAX_CASES];
    for (case, subgraph) in subgraphs.iter().enumerate() {
        if case + 1 == subgraphs.len() {
            lower_branch(op, subgraph, 1, case == 0)?;
            break;
        }
        let to_next = op.emit_jump(JUMP_UNLESS, &SkipCase { index, target: 0, case: case as u32 })?;
        lower_branch(op, subgraph, 1, case == 0)?;
        to_end[case] = Some(op.emit_jump(JUMP, &Jump { target: 0 })?);
        op.land(to_next)?;
    }
    to_end.into_iter().flatten().try_for_each(|jump| op.land(jump))
}

/// Calls subgraph `number` on the inputs from `first_argument` on. The first branch gives the outputs their shapes.
fn lower_branch(op: &mut Lowering, number: u32, first_argument: usize, is_first: bool) -> Result<()> {
    let operator = op.operator;
    let arguments = (first_argument..operator.inputs.len()).map(|position| operator.input(position));
    let callee = call(op, number, arguments, operator.outputs.len())?;
    for position in 0..operator.outputs.len() {
        if is_first {
            let shape = op.result(&callee, position)?.shape;
            op.output(position, shape)?;
        }
        let output = op.own_output(position)?.ok_or(CHANGING_SHAPE)?;
        let result = result_for(op, &callee, position, &output)?;
        copy(op, result.operand, output.operand)?;
    }
    Ok(())
}

pub(super) const WHILE: Implementation = Implementation::new(
    lower_while,
    &[
        Kernel::new("loop", copy_whole),
        Kernel::new("loop", branch::<false>),
        Kernel::new("loop", repeat),
        Kernel::new("loop", zero_whole),
    ],
);

/// The loop's values live in the operator's outputs. Those that the body hands through untouched are not copied at all.
fn lower_while(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let options = op.options::<options::While>()?;
    let outputs = op.operator.outputs;
    ensure(outputs.len() == op.operator.inputs.len(), Problem::Invalid("WHILE needs an output for each input"))?;
    let body = *op.callee(options.body_subgraph)?.subgraph();
    for position in 0..outputs.len() {
        if body.inputs.get(position) == body.outputs.get(position) && op.forward(position)? {
            continue;
        }
        if let Some(length) = op.new_list_length(position) {
            let shape = op.list_shape_in_loop(&body, position, length)?;
            let output = op.output(position, shape)?.of_type(TensorType::Variant)?.operand;
            op.emit(ZERO, &Zero { output })?;
        } else {
            let input = op.input(position)?;
            let output = op.output_like(position, &input, input.shape)?;
            copy(op, input.operand, output.operand)?;
        }
    }
    let start = op.label()?;
    let work_before = op.work();
    let test = call(op, options.condition_subgraph, outputs.iter().map(Some), 1)?;
    let condition = op.result(&test, 0)?.of_type(TensorType::Bool)?.scalar()?;
    let to_end = emit_jump_unless(op, &condition)?;
    op.expect_loop_body(options.body_subgraph);
    let body = call(op, options.body_subgraph, outputs.iter().map(Some), outputs.len())?;
    carry_over(op, &body)?;
    op.emit_as(Code::Jump(JUMP), &Repeat { start, work: bytemuck::cast(op.work() - work_before) })?;
    op.land(to_end)
}

/// A value of a loop, and the body's result that it becomes after each turn.
struct Carried {
    result: Operand,
    value: Operand,
    /// The result is itself one of the loop's values, as when two are swapped.
    is_borrowed: bool,
}

/// The loop's value at `position`, unless the body hands it through, or changes it in place.
fn carried<'a>(op: &mut Lowering<'_, '_, 'a>, body: &Callee<'a>, position: usize) -> Result<Option<Carried>> {
    let Some(output) = op.own_output(position)? else { return Ok(None) };
    let result = result_for(op, body, position, &output)?;
    if op.is_same_value(&result, &output) {
        return Ok(None);
    }
    Ok(Some(Carried { result: result.operand, value: output.operand, is_borrowed: op.is_borrowed(body, &result) }))
}

/// Copies the body's results to the loop's values. Borrowed ones are first set aside in scratch.
fn carry_over<'a>(op: &mut Lowering<'_, '_, 'a>, body: &Callee<'a>) -> Result<()> {
    let positions = 0..op.operator.outputs.len();
    let mut scratch = op.scratch_list();
    for position in positions.clone() {
        if let Some(Carried { result, is_borrowed: true, .. }) = carried(op, body, position)? {
            let aside = op.add_to_list(result.length())?;
            copy(op, result, aside)?;
        }
    }
    for position in positions {
        match carried(op, body, position)? {
            Some(Carried { value, is_borrowed: true, .. }) => copy(op, scratch.next(value.length()), value)?,
            Some(Carried { result, value, .. }) => copy(op, result, value)?,
            None => {}
        }
    }
    Ok(())
}

pub(super) const CALL_ONCE: Implementation = Implementation::new(
    lower_call_once,
    &[Kernel::new("call once", branch::<true>), Kernel::new("call once", mark_done)],
);

/// The positions of its kernels.
const JUMP_IF_DONE: u8 = 0;
const MARK_DONE: u8 = 1;

operation! {
    struct MarkDone {
        writes { done: Operand }
    }
}

fn lower_call_once(op: &mut Lowering) -> Result<()> {
    ensure(op.operator.inputs.is_empty(), Problem::Invalid("CALL_ONCE takes no inputs"))?;
    let number = op.options::<options::CallOnce>()?.subgraph;
    ensure(!op.callee(number)?.is_repeating, Problem::Unsupported("a CALL_ONCE of a subgraph that has been called"))?;
    let done = op.initializer_flag(number)?;
    let past_subgraph = op.emit_jump(JUMP_IF_DONE, &Branch { condition: done, target: 0 })?;
    call(op, number, core::iter::empty(), 0)?;
    // Only now, so that an invocation that is stopped half-way leaves it to the next.
    op.emit(MARK_DONE, &MarkDone { done })?;
    op.land(past_subgraph)
}

fn mark_done(call: Call) -> Outcome {
    let MarkDone { done } = call.operation();
    let (_, [done]) = call.open([done]);
    done.fill(1);
    DONE
}
