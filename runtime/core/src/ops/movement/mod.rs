//! Operators that move elements and compute nothing. Nearly all lower to strided copies, which serve every type.

mod block;
mod expand;
mod join;
mod pick;
mod reshape;
mod slice;
mod window;

pub(super) use block::{BATCH_TO_SPACE, DEPTH_TO_SPACE, SPACE_TO_BATCH, SPACE_TO_DEPTH};
use edgerun_kernels::Walk;
use edgerun_kernels::reference::movement;
pub(super) use expand::{BROADCAST_TO, MIRROR_PAD, PAD, TILE};
pub(super) use join::{CONCATENATION, PACK, SPLIT, SPLIT_V, UNPACK};
pub(super) use pick::{EMBEDDING_LOOKUP, GATHER, GATHER_ND, SELECT, SELECT_V2};
pub(super) use reshape::{EXPAND_DIMS, RESHAPE, SQUEEZE};
pub(super) use slice::{REVERSE, SLICE, STRIDED_SLICE, TRANSPOSE};
pub(super) use window::DYNAMIC_UPDATE_SLICE;

use super::prelude::*;

/// The position of the kernel that an operator has beside the copy.
const SECOND: u8 = 1;

/// An operator whose steps all come from [`emit_copy`].
const fn with_copies(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "copy" => run_copy => Form::Copy)
}

/// Emits a copy of elements of `width` bytes, from the first positions of `walk` to its second.
pub(super) fn emit_copy(node: &mut Node, walk: Walk, width: u32, from: Operand, to: Operand) -> Result<()> {
    #[cfg(feature = "fast")]
    if node.fast().is_some() {
        return node.emit_shared((Shared::Copy, "copy"), &[bytes_of(&walk), bytes_of(&width)], &[from], &[to]);
    }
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

/// Emits the step that fills `to` with the one element of `value`, or else with what stands for zero in `like`.
pub(super) fn emit_fill(node: &mut Node, kernel: u8, value: Option<Value>, like: &Value, to: Operand) -> Result<()> {
    // As a parameter, unlike a constant in the plan, the zero is at hand while shapes are computed.
    let zero = i128::from(like.zero_point()?).to_le_bytes();
    node.emit(kernel, &[&zero, bytes_of(&like.width())], &[value.map_or(Operand::EMPTY, |value| value.operand)], &[to])
}

pub(super) fn run_fill(mut call: Call) -> Outcome {
    let (zero, width) = (call.parameter::<[u8; 16]>(), *call.parameter::<u32>() as usize);
    let (reads, [output]) = call.open();
    movement::fill(Some(reads.bytes(0)).filter(|value| !value.is_empty()).unwrap_or(&zero[..width]), output);
    DONE
}

/// The walk over a block of `shape`, which lies in the two tensors from `start` on, with their `strides`.
fn block_walk(shape: &Shape, start: [u32; 2], strides: [&[i32]; 2]) -> Walk {
    Walk::new(start, shape.iter().enumerate().map(|(axis, &size)| (size, strides.map(|strides| strides[axis]))))
}
