//! Operators that move elements and compute nothing. Nearly all lower to strided copies, which serve every type.

mod join;
mod pick;
mod reshape;
mod slice;

use edgerun_kernels::Walk;
use edgerun_kernels::reference::movement;

pub(super) use join::{CONCATENATION, PACK, PAD, SPLIT, SPLIT_V, UNPACK};
pub(super) use pick::{GATHER, GATHER_ND, SELECT};
pub(super) use reshape::{EXPAND_DIMS, RESHAPE, SQUEEZE};
pub(super) use slice::{SLICE, STRIDED_SLICE, TRANSPOSE};

use super::prelude::*;

/// An operator whose steps all come from [`emit_copy`].
const fn with_copies(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "copy" => run_copy)
}

/// Emits a copy of elements of `width` bytes, from the first positions of `walk` to its second.
fn emit_copy(node: &mut Node, walk: Walk, width: u32, from: Operand, to: Operand) -> Result<()> {
    node.emit(REFERENCE, &[bytes_of(&walk), bytes_of(&width)], &[from], &[to])
}

fn run_copy(mut call: Call) -> Outcome {
    let (walk, width) = (call.parameter(), *call.parameter::<u32>());
    let (reads, [output]) = call.open();
    movement::copy(walk, width as usize, reads.bytes(0), output);
    DONE
}

pub(super) fn copy_whole(call: Call) -> Outcome {
    let (reads, [output]) = call.open();
    output.copy_from_slice(reads.bytes(0));
    DONE
}

/// The walk over a block of `shape`, which lies in the two tensors from `start` on, with their `strides`.
fn block_walk(shape: &Shape, start: [u32; 2], strides: [&[i32]; 2]) -> Walk {
    Walk::new(start, shape.iter().enumerate().map(|(axis, &size)| (size, strides.map(|strides| strides[axis]))))
}
