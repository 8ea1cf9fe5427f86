//! The layout of a plan. Fields have fixed widths and hold offsets, so a plan has the same size on every target.
//!
//! In order: the [`Header`], an [`Endpoint`] for each input and output, the [`Fill`]s, the constants, and the steps.
//! A step is a [`StepHeader`], the operands that it reads, those that it writes, and its kernel's parameters.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::error::{Problem, Result};
use crate::{Shape, Step};

/// The version of this layout. Raise it whenever the bytes of a plan come to mean something else: a record here, an
/// operation's fields, the order of an operator's kernels, or the packing of weights.
pub(crate) const VERSION: u8 = 2;

/// Firmware sizes its arena by its plan, so the header may not grow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The limits that only an invocation can reach, and the work that it takes if no loop repeats.
    pub(crate) max_iterations: u64,
    pub(crate) max_work: u64,
    pub(crate) work: u64,
    /// A hash of the whole model.
    pub(crate) model_hash: u32,
    /// The subgraph whose inputs and outputs the plan has.
    pub(crate) main_graph: u32,
    /// The position in `Isa::ALL`.
    pub(crate) isa: u8,
    /// [`VERSION`]. Plans from before there was one have 0 here.
    pub(crate) version: u8,
    /// A hash of the operator set, whose rows the steps name by position.
    pub(crate) operators_hash: u16,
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
    /// From here up to [`BLOCK`](Self::BLOCK) come the kernels for sizes that depend on the data.
    #[cfg(full_host)]
    pub(crate) const FIRST_RAGGED: u8 = 224;
    /// The step runs the steps after it row by row; its parameters are their stages.
    pub(crate) const BLOCK: u8 = 252;
    /// The row is one of the fast kernels that several operators share.
    #[cfg(feature = "fast")]
    pub(crate) const SHARED: u8 = 253;
    /// The row is a custom operator.
    pub(crate) const CUSTOM: u8 = 254;
    /// The step shows its operand to the monitor; its parameter is the tensor's index.
    pub(crate) const OBSERVE: u8 = 255;

    pub(crate) const WORDS: usize = size_of::<Self>() / 4;

    /// The 32-bit words of the step's operands.
    pub(crate) fn operand_words(&self) -> usize {
        (usize::from(self.reads) + usize::from(self.writes)) * size_of::<Operand>() / 4
    }

    pub(crate) fn step(&self) -> Step {
        Step { subgraph: self.subgraph, operator: self.operator }
    }
}

/// The memory that an operand lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Workspace,
    Plan,
    Model,
    /// The offset is a number: that of a value of the graph, or with [`LENT`], of weights that an earlier plan lends.
    Numbered,
}

/// The bit in the number of an operand that names lent weights, which are no value of the graph.
const LENT: u32 = 1 << 31;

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

    /// An operand whose `length` has passed [`Operand::new`] before.
    pub(crate) fn checked_before(space: Space, offset: u32, length: u32) -> Self {
        Self { offset, space_and_length: (space as u32) << Self::LENGTH_BITS | length }
    }

    /// The value numbered `number`, whose `length` has been checked.
    pub(crate) fn numbered(number: u32, length: u32) -> Self {
        Self::checked_before(Space::Numbered, number, length)
    }

    /// The number of the value that it names, if it does.
    pub(crate) fn number(self) -> Option<u32> {
        (self.space() == Space::Numbered && self.offset < LENT).then_some(self.offset)
    }

    /// The lent weights numbered `number`.
    #[cfg(all(host, feature = "fast"))]
    pub(crate) fn lent(number: u32, length: u64) -> Result<Self> {
        Self::new(Space::Numbered, LENT | number, length)
    }

    /// The number that [`Operand::lent`] was given.
    #[cfg(host)]
    pub(super) fn lent_number(self) -> u32 {
        self.offset % LENT
    }

    /// The operand at the same offset in another space.
    pub(crate) fn in_space(self, space: Space) -> Self {
        Self::checked_before(space, self.offset, self.length())
    }

    pub(crate) fn space(self) -> Space {
        [Space::Workspace, Space::Plan, Space::Model, Space::Numbered]
            [(self.space_and_length >> Self::LENGTH_BITS) as usize]
    }

    pub(crate) fn length(self) -> u32 {
        self.space_and_length % (1 << Self::LENGTH_BITS)
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.offset as usize..self.offset.wrapping_add(self.length()) as usize
    }

    /// `length` of its bytes, from `start` on.
    pub(crate) fn part(self, start: u32, length: u32) -> Self {
        Self::checked_before(self.space(), self.offset + start, length)
    }
}

/// Takes `length` bytes at `cursor`, after aligning it.
pub(crate) fn advance(cursor: &mut u32, length: u64, alignment: u32) -> Result<Range<u32>> {
    let start = cursor.next_multiple_of(alignment);
    // The margin lets two such regions be joined and rounded up without overflow, even in 32 bits.
    let end = length.checked_add(start.into()).filter(|&end| end < (1 << 31) - 1024).ok_or(Problem::TooLarge)?;
    *cursor = end as u32;
    Ok(start..*cursor)
}
