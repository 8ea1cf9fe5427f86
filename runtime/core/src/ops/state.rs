//! Resource variables.

use super::movement::{CopyWhole, copy_whole};
use super::prelude::*;

pub(super) const VAR_HANDLE: Implementation = Implementation::new(|op| op.output_handle(), &[]);
pub(super) const READ_VARIABLE: Implementation = Implementation::new(lower_read, &[Kernel::new("copy", copy_whole)]);
pub(super) const ASSIGN_VARIABLE: Implementation =
    Implementation::new(lower_assign, &[Kernel::new("copy", copy_whole)]);

fn lower_read(op: &mut Lowering) -> Result<()> {
    let shape = op.variable_shape()?.map_or_else(|| op.declared_output_shape(0), Ok)?;
    let output = op.output(0, shape)?;
    let variable = op.variable_storage(output.tensor, output.element, shape)?;
    op.emit(REFERENCE, &CopyWhole { input: variable, output: output.operand })
}

fn lower_assign(op: &mut Lowering) -> Result<()> {
    let input = op.input(1)?;
    let variable = op.variable_storage(input.tensor, input.element, input.shape)?;
    op.emit(REFERENCE, &CopyWhole { input: input.operand, output: variable })
}
