//! The layout of a plan. Fields have fixed widths and hold offsets, so a plan has the same size on every target.
//!
//! In order: the [`Header`], an [`Endpoint`] for each input and output, the [`Fill`]s, the constants, and the steps.
//! A step is a [`StepHeader`], the operands that it reads, those that it writes, and its kernel's parameters.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::Shape;
use crate::error::{Problem, Result};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The limits that only an invocation can reach, and the work that it takes if no loop repeats.
    pub(crate) max_iterations: u64,
    pub(crate) max_work: u64,
    pub(crate) work: u64,
    pub(crate) model_length: u32,
    /// The lengths of the operator set's two lists.
    pub(crate) operator_counts: [u16; 2],
    /// The position in `Isa::ALL`.
    pub(crate) isa: u32,
    pub(crate) inputs: u32,
    pub(crate) outputs: u32,
    pub(crate) fills: u32,
    /// The state starts the workspace.
    pub(crate) state_length: u32,
    pub(crate) workspace_length: u32,
    pub(crate) steps_start: u32,
    pub(crate) steps_length: u32,
}

/// An input or an output of a plan.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Endpoint {
    /// Its index in the main graph, where its name, type and quantization are.
    pub tensor: u32,
    /// Its inferred shape.
    pub shape: Shape,
    pub(crate) operand: Operand,
}

/// A part of the state that starts as something other than zeros.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Fill {
    pub(crate) operand: Operand,
    pub(crate) byte: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StepHeader {
    pub(crate) operator: u32,
    pub(crate) subgraph: u32,
    /// The position in the operator set.
    pub(crate) row: u16,
    /// The position among the row's kernels, or one of the values below.
    pub(crate) kernel: u8,
    pub(crate) writes: u8,
    pub(crate) reads: u16,
    pub(crate) parameter_length: u16,
}

impl StepHeader {
    /// The row is one of the fast kernels that several operators share.
    #[cfg(feature = "fast")]
    pub(crate) const SHARED: u8 = 253;
    /// The row is a custom operator.
    pub(crate) const CUSTOM: u8 = 254;
    /// The step shows its operand to the monitor; its parameter is the tensor's index.
    pub(crate) const OBSERVE: u8 = 255;
}

/// The memory that an operand lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Workspace,
    Plan,
    Model,
    /// Not laid out yet.
    Unknown,
}

/// A run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Operand {
    offset: u32,
    /// The space is in the top two bits.
    space_and_length: u32,
}

impl Operand {
    /// Stands for an absent operand.
    pub(crate) const EMPTY: Self = Self { offset: 0, space_and_length: 0 };
    const LENGTH_BITS: u32 = 30;

    pub(crate) fn new(space: Space, offset: u32, length: u64) -> Result<Self> {
        if length >> Self::LENGTH_BITS != 0 || offset.checked_add(length as u32).is_none() {
            return Err(Problem::TooLarge);
        }
        Ok(Self { offset, space_and_length: (space as u32) << Self::LENGTH_BITS | length as u32 })
    }

    pub(crate) fn in_model(offset: u32, length: u64) -> Result<Self> {
        Self::new(Space::Model, offset, length)
    }

    pub(crate) fn space(self) -> Space {
        [Space::Workspace, Space::Plan, Space::Model, Space::Unknown]
            [(self.space_and_length >> Self::LENGTH_BITS) as usize]
    }

    pub(crate) fn length(self) -> u32 {
        self.space_and_length % (1 << Self::LENGTH_BITS)
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.offset as usize..(self.offset + self.length()) as usize
    }

    /// `length` of its bytes, from `start` on.
    pub(crate) fn part(self, start: u32, length: u32) -> Result<Self> {
        Self::new(self.space(), self.offset + start, length.into())
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        let (a, b) = (self.range(), other.range());
        self.space() == other.space() && a.start.max(b.start) < a.end.min(b.end)
    }
}
