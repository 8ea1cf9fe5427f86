//! Resource variables, and CALL_ONCE, which gives them their first values.

use super::movement::copy_whole;
use super::prelude::*;
use crate::plan::Flow;

pub(super) const VAR_HANDLE: Implementation = implementation!(|node| node.output_handle(););

pub(super) const READ_VARIABLE: Implementation = implementation!(|node| {
    let shape = node.variable_shape()?.map_or_else(|| node.declared_output_shape(0), Ok)?;
    let output = node.output(0, shape)?;
    let variable = node.variable_storage(output.tensor, output.element, shape)?;
    node.emit(REFERENCE, &[], &[variable], &[output.operand])
}; "copy" => copy_whole);

pub(super) const ASSIGN_VARIABLE: Implementation = implementation!(|node| {
    let input = node.input(1)?;
    let variable = node.variable_storage(input.tensor, input.element, input.shape)?;
    node.emit(REFERENCE, &[], &[input.operand], &[variable])
}; "copy" => copy_whole);

pub(super) const CALL_ONCE: Implementation = implementation!(|node| {
    ensure(node.operator.inputs.is_empty(), Problem::Invalid("CALL_ONCE takes no inputs"))?;
    let done = node.private_state(1)?;
    node.emit(REFERENCE, &[bytes_of(&0u32)], &[], &[done])?;
    let jump = node.next_step();
    node.inline_subgraph(node.operator.options::<options::CallOnce>()?.subgraph)?;
    node.land_jump(jump);
    Ok(())
}; "call once" => |mut call| {
    let past_subgraph = *call.parameter();
    let (_, [done]) = call.open();
    Ok(if core::mem::replace(&mut done[0], 1) == 1 { Flow::Jump(past_subgraph) } else { Flow::Next })
});
