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
pub(crate) use expand::CopyWithin;
pub(crate) use expand::Pad;
pub(super) use expand::{BROADCAST_TO, MIRROR_PAD, PAD, TILE};
pub(crate) use join::Join;
pub(super) use join::{CONCATENATION, PACK, SPLIT, SPLIT_V, UNPACK};
pub(super) use pick::{EMBEDDING_LOOKUP, GATHER, GATHER_ND, SELECT, SELECT_V2};
pub(super) use reshape::{EXPAND_DIMS, RESHAPE, SQUEEZE};
#[cfg(full_host)]
pub(crate) use slice::range as slice_range;
pub(super) use slice::{REVERSE, SLICE, STRIDED_SLICE, TRANSPOSE};
pub(super) use window::DYNAMIC_UPDATE_SLICE;

use super::prelude::*;

/// The position of the kernel that an operator has beside the copy.
const SECOND: u8 = 1;

operation! {
    /// A copy of elements of `width` bytes, from the first positions of `walk` to its second.
    pub(crate) struct StridedCopy {
        reads { input: Operand }
        writes { output: Operand }
        parameters { walk: Walk, width: u32 }
    }
}

pub(super) const COPY: Kernel = Kernel::new("copy", run_copy).with_work(|step| {
    let StridedCopy { walk, width, .. } = step.operation();
    Some(Work::Copy(walk, width))
});

/// An operator whose nodes all come from [`emit_copy`].
const fn with_copies(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    Implementation::new(lower, &[COPY])
}

/// Emits a [`StridedCopy`], for an operator whose first kernel is [`COPY`].
pub(super) fn emit_copy(op: &mut Lowering, walk: Walk, width: u32, input: Operand, output: Operand) -> Result<()> {
    op.emit(REFERENCE, &StridedCopy { input, output, walk, width })
}

fn run_copy(call: Call) -> Outcome {
    let StridedCopy { input, output, walk, width } = call.operation();
    let (reads, [output]) = call.open([output]);
    movement::copy(&walk, width as usize, reads.bytes(input), output);
    DONE
}

operation! {
    /// A copy of all bytes.
    pub(crate) struct CopyWhole {
        reads { input: Operand }
        writes { output: Operand }
    }
}

pub(super) fn copy_whole(call: Call) -> Outcome {
    let CopyWhole { input, output } = call.operation();
    let (reads, [output]) = call.open([output]);
    output.copy_from_slice(reads.bytes(input));
    DONE
}

operation! {
    pub(super) struct Zero {
        writes { output: Operand }
    }
}

pub(super) fn zero_whole(call: Call) -> Outcome {
    let Zero { output } = call.operation();
    let (_, [output]) = call.open([output]);
    output.fill(0);
    DONE
}

operation! {
    /// Fills with the one element of `value`, or if that is absent, with `zero`.
    pub(crate) struct Fill {
        reads { value: Operand }
        writes { output: Operand }
        parameters {
            /// As a parameter, unlike a constant in the plan, it is at hand while shapes are computed.
            zero: [u8; 16],
            width: u32,
        }
    }
}

impl Fill {
    /// Fills `output` with `value`, or else with what stands for zero in `like`.
    pub(crate) fn new(value: Option<Value>, like: &Value, output: Operand) -> Result<Self> {
        let value = value.map_or(Operand::EMPTY, |value| value.operand);
        Ok(Self { value, output, zero: i128::from(like.zero_point()?).to_le_bytes(), width: like.width() })
    }
}

pub(crate) const FILL: Kernel = Kernel::new("fill", run_fill).with_work(|step| {
    let Fill { zero: mut value, width, .. } = step.operation();
    let given = step.first_constant?;
    value.get_mut(..given.len())?.copy_from_slice(given);
    Some(Work::Fill(u128::from_le_bytes(value) as u64, width))
});

fn run_fill(call: Call) -> Outcome {
    let Fill { value, output, zero, width } = call.operation();
    let (reads, [output]) = call.open([output]);
    let given = reads.bytes(value);
    movement::fill(if given.is_empty() { &zero[..width as usize] } else { given }, output);
    DONE
}

/// The walk over a block of `shape`, which lies in the two tensors from `start` on, with their `strides`.
fn block_walk(shape: &Shape, start: [u32; 2], strides: [&[i32]; 2]) -> Walk {
    Walk::new(start, shape.iter().enumerate().map(|(axis, &size)| (size, strides.map(|strides| strides[axis]))))
}
