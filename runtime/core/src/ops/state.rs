//! Resource variables.

use super::movement::copy_whole;
use super::prelude::*;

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
