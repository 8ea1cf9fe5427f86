//! Functions of one value.

pub(super) mod plain;
pub(super) mod quantized;

use edgerun_kernels::reference::elementwise;

use super::prelude::*;

/// Input 0, and output 0 with the same shape and type `output`.
pub(super) fn operands<'a>(node: &mut Node<'_, '_, 'a>, output: TensorType) -> Result<[Value<'a>; 2]> {
    let input = node.input(0)?;
    Ok([input, node.output(0, input.shape)?.of_type(output)?])
}

/// Lowers an operator whose kernel has no parameters.
pub(super) fn lower_plain<U: Element>(node: &mut Node) -> Result<()> {
    let [input, output] = operands(node, U::TYPE)?;
    node.emit(REFERENCE, &[], &[input.operand], &[output.operand])
}

/// The body of a kernel that applies `function` to each element.
#[inline(always)]
pub(super) fn map<T: bytemuck::Pod, U: bytemuck::Pod>(call: Call, function: impl Fn(T) -> U) -> Outcome {
    let (reads, [output]) = call.open();
    elementwise::map(reads.get(0), typed(output), function);
    DONE
}

/// The same, vectorized and on all threads.
#[cfg(feature = "fast")]
pub(super) fn fast_map<T: bytemuck::Pod + Sync, U: bytemuck::Pod + Send>(
    call: Call,
    function: impl Fn(T) -> U + Sync + Copy,
) -> Outcome {
    let workers = call.workers();
    let (reads, [output]) = call.open();
    fast::elementwise::map(workers, reads.get(0), typed(output), function);
    DONE
}
