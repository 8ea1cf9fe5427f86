//! IF, WHILE and CALL_ONCE, which become jumps around the steps of their subgraphs.

use edgerun_kernels::Unaligned;

use super::movement::copy_whole;
use super::prelude::*;
use crate::plan::Flow;
use crate::planner::Callee;

/// The positions of the kernels.
const COPY: u8 = 0;
const JUMP_UNLESS: u8 = 1;
const JUMP: u8 = 2;

const CHANGING_SHAPE: Problem = Problem::DataDependentSize("an output of a branch or a loop");

fn jump_unless(mut call: Call) -> Outcome {
    let target = *call.parameter();
    Ok(if call.open::<0>().0.bytes(0) == [0] { Flow::Jump(target) } else { Flow::Next })
}

/// Emits a jump forward, and returns what [`Node::land_jump`] needs.
fn emit_jump(node: &mut Node, kernel: u8, reads: &[Operand]) -> Result<u32> {
    node.emit(kernel, &[bytes_of(&0u32)], reads, &[])?;
    Ok(node.next_step())
}

fn copy(node: &mut Node, from: Operand, to: Operand) -> Result<()> {
    node.add_work(to.length().into());
    node.emit(COPY, &[], &[from], &[to])
}

/// Calls subgraph `number` on the tensors `arguments`. It must have `results` outputs.
fn call<'a>(
    node: &mut Node<'_, '_, 'a>,
    number: u32,
    arguments: impl Iterator<Item = Option<u32>> + Clone,
    results: usize,
) -> Result<Callee<'a>> {
    let callee = node.callee(number)?;
    let fits = [callee.subgraph.inputs.len(), callee.subgraph.outputs.len()] == [arguments.clone().count(), results];
    ensure(fits, Problem::Invalid("a subgraph's inputs or outputs differ in number from the operator's"))?;
    for (position, argument) in arguments.enumerate() {
        let argument = argument.ok_or(Problem::Missing { side: "argument", position: position as u32 })?;
        if let Some([from, to]) = node.pass(argument, &callee, position)? {
            copy(node, from, to)?;
        }
    }
    node.call(&callee)?;
    Ok(callee)
}

/// Output `position` of `callee`, which must fit `output`.
fn result_for<'a>(
    node: &mut Node<'_, '_, 'a>,
    callee: &Callee<'a>,
    position: usize,
    output: &Value,
) -> Result<Value<'a>> {
    let result = node.result(callee, position)?.of_type(output.element)?;
    ensure(result.shape == output.shape, CHANGING_SHAPE).and(Ok(result))
}

pub(super) const IF: Implementation = implementation!(
    lower_if; "branch" => copy_whole, "branch" => jump_unless, "branch" => |mut call| Ok(Flow::Jump(*call.parameter()))
);

fn lower_if(node: &mut Node) -> Result<()> {
    node.set_folded(false);
    let options::If { then_subgraph, else_subgraph, .. } = node.operator.options()?;
    let condition = node.input(0)?.of_type(TensorType::Bool)?.scalar()?;
    // A test of shapes is settled at load, and the other branch need not even fit them.
    if let Ok(known) = node.known_bytes(&condition) {
        return lower_branch(node, if known == [0] { else_subgraph } else { then_subgraph }, true);
    }
    let to_else = emit_jump(node, JUMP_UNLESS, &[condition.operand])?;
    lower_branch(node, then_subgraph, true)?;
    let to_end = emit_jump(node, JUMP, &[])?;
    node.land_jump(to_else);
    lower_branch(node, else_subgraph, false)?;
    node.land_jump(to_end);
    Ok(())
}

/// The first branch gives the outputs their shapes.
fn lower_branch(node: &mut Node, number: u32, is_first: bool) -> Result<()> {
    let operator = node.operator;
    let arguments = (1..operator.inputs.len()).map(|position| operator.input(position));
    let callee = call(node, number, arguments, operator.outputs.len())?;
    for position in 0..operator.outputs.len() {
        if is_first {
            let shape = node.result(&callee, position)?.shape;
            node.output(position, shape)?;
        }
        let output = node.own_output(position)?.ok_or(CHANGING_SHAPE)?;
        let result = result_for(node, &callee, position, &output)?;
        copy(node, result.operand, output.operand)?;
    }
    Ok(())
}

pub(super) const WHILE: Implementation = implementation!(lower_while; "loop" => copy_whole, "loop" => jump_unless, "loop" => |mut call| {
    Ok(Flow::Repeat(*call.parameter(), call.parameter::<Unaligned<u64>>().get()))
});

/// The loop's values live in the operator's outputs. Those that the body hands through untouched are not copied at all.
fn lower_while(node: &mut Node) -> Result<()> {
    node.set_folded(false);
    let (options, outputs) = (node.operator.options::<options::While>()?, node.operator.outputs);
    ensure(outputs.len() == node.operator.inputs.len(), Problem::Invalid("WHILE needs an output for each input"))?;
    let body = node.callee(options.body_subgraph)?.subgraph;
    for position in 0..outputs.len() {
        if body.inputs.get(position) != body.outputs.get(position) || !node.forward(position)? {
            let input = node.input(position)?;
            let output = node.output_like(position, &input, input.shape)?;
            copy(node, input.operand, output.operand)?;
        }
    }
    let (start, work_before) = (node.next_step(), node.work());
    let test = call(node, options.condition_subgraph, outputs.iter().map(Some), 1)?;
    let condition = node.result(&test, 0)?.of_type(TensorType::Bool)?.scalar()?;
    let to_end = emit_jump(node, JUMP_UNLESS, &[condition.operand])?;
    let body = call(node, options.body_subgraph, outputs.iter().map(Some), outputs.len())?;
    carry_over(node, &body)?;
    node.emit(JUMP, &[bytes_of(&start), bytes_of(&(node.work() - work_before))], &[], &[])?;
    node.land_jump(to_end);
    Ok(())
}

/// Copies the body's results to the loop's values. A result that is itself one of those, as when two are swapped, is
/// first set aside.
fn carry_over<'a>(node: &mut Node<'_, '_, 'a>, body: &Callee<'a>) -> Result<()> {
    type Visit<'v> = &'v mut dyn FnMut(&mut Node, [Operand; 2], bool) -> Result<()>;
    let mut each_result = |visit: Visit| {
        for position in 0..node.operator.outputs.len() {
            if let Some(output) = node.own_output(position)? {
                let result = result_for(node, body, position, &output)?;
                let is_borrowed = node.is_borrowed(body, &result);
                visit(node, [result.operand, output.operand], is_borrowed)?;
            }
        }
        Ok::<_, Problem>(())
    };
    let mut length = 0;
    each_result(&mut |_, [result, _], is_borrowed| {
        length += u64::from(is_borrowed) * u64::from(result.length());
        Ok(())
    })?;
    let mut aside = None;
    for is_setting_aside in [true, false] {
        let mut start = 0;
        each_result(&mut |node, [result, output], is_borrowed| {
            if !is_borrowed {
                return if is_setting_aside { Ok(()) } else { copy(node, result, output) };
            }
            let scratch = aside.map_or_else(|| node.scratch(length), Ok)?;
            let part = aside.insert(scratch).part(start, result.length())?;
            start += result.length();
            if is_setting_aside { copy(node, result, part) } else { copy(node, part, output) }
        })?;
    }
    Ok(())
}

pub(super) const CALL_ONCE: Implementation = implementation!(|node| {
    ensure(node.operator.inputs.is_empty(), Problem::Invalid("CALL_ONCE takes no inputs"))?;
    let number = node.operator.options::<options::CallOnce>()?.subgraph;
    ensure(!node.callee(number)?.is_repeating, Problem::Unsupported("a CALL_ONCE of a subgraph that has been called"))?;
    let done = node.initialized_flag(number)?;
    let past_subgraph = emit_jump(node, REFERENCE, &[done])?;
    call(node, number, core::iter::empty(), 0)?;
    // Only now, so that an invocation that is stopped half-way leaves it to the next.
    node.emit(1, &[], &[], &[done])?;
    node.land_jump(past_subgraph);
    Ok(())
}; "call once" => |mut call| {
    let past_subgraph = *call.parameter();
    Ok(if call.open::<0>().0.bytes(0) == [0] { Flow::Next } else { Flow::Jump(past_subgraph) })
}, "call once" => |call| {
    let (_, [done]) = call.open();
    done.fill(1);
    DONE
});
