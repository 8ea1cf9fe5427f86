//! What a kernel is handed: its operation, and the memory that its operands lie in.

use core::ops::Range;

use bytemuck::Pod;
use edgerun_kernels::{Cpu, Input, Stop, Threads};

use super::record::{Operand, Space};
use super::{Fields, Lender, Operation};
use crate::error::Result;

/// Where to go after a step.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    Next,
    /// Forward, to this offset among the steps.
    Jump(u32),
    /// Back to `start`, after one turn of a loop that took so much `work`.
    Repeat {
        start: u32,
        work: u64,
    },
}

pub(crate) type Outcome = Result<Flow>;

/// The memory that a step only reads.
#[derive(Clone, Copy)]
pub(crate) struct Constants<'a> {
    pub(crate) model: &'a [u8],
    pub(crate) plan: &'a [u8],
    pub(crate) lender: Lender<'a>,
}

impl<'a> Constants<'a> {
    /// The bytes of `operand`, unless they are in the workspace. An operand that is absent has none.
    pub(crate) fn get(&self, operand: Operand) -> Option<&'a [u8]> {
        match operand.space() {
            _ if operand.length() == 0 => Some(&[]),
            Space::Workspace => None,
            Space::Model => Some(&self.model[operand.range()]),
            Space::Plan => Some(&self.plan[operand.range()]),
            Space::Numbered => Some(self.lender.weights(operand)),
        }
    }
}

pub(crate) struct Call<'a> {
    pub(crate) fields: Fields<'a>,
    pub(crate) constants: &'a Constants<'a>,
    pub(crate) workspace: &'a mut [u8],
    #[cfg_attr(not(feature = "fast"), expect(dead_code))]
    pub(crate) cpu: Cpu,
    pub(crate) threads: &'a dyn Threads,
}

impl<'a> Call<'a> {
    /// The step's operation, which must be an `O`.
    #[inline(always)]
    pub(crate) fn operation<O: Operation>(&self) -> O {
        O::decode(self.fields)
    }

    #[cfg(feature = "fast")]
    pub(crate) fn workers(&self) -> edgerun_kernels::fast::Workers<'a> {
        edgerun_kernels::fast::Workers { cpu: self.cpu, threads: self.threads }
    }

    /// What a long kernel polls. One that gives up just returns, and the plan's loop reports it.
    pub(crate) fn stop(&self) -> Stop<'a> {
        self.threads.stop()
    }

    /// Cuts the operands that the step `writes` out of the workspace, and leaves the gaps between them to be read.
    pub(crate) fn open<const N: usize>(self, writes: [Operand; N]) -> (Reads<'a, N>, [&'a mut [u8]; N]) {
        let mut written: [&mut [u8]; N] = core::array::from_fn(|_| Default::default());
        let mut gaps = [Gap { start: 0, bytes: &[] }; N];
        let tail = cut(self.workspace, &writes, &mut written, &mut gaps);
        (Reads { constants: self.constants, gaps, tail }, written)
    }
}

/// Cuts `writes` out of `workspace` from the lowest on, and returns what is left after the highest. It is not generic, so
/// that firmware has it once.
#[inline(never)]
fn cut<'a>(workspace: &'a mut [u8], writes: &[Operand], written: &mut [&'a mut [u8]], gaps: &mut [Gap<'a>]) -> Gap<'a> {
    let mut start = 0;
    let mut rest = workspace;
    for gap in gaps {
        let mut lowest = None::<(Range<usize>, _)>;
        for (range, slot) in writes.iter().map(|operand| operand.range()).zip(&mut *written) {
            let is_pending = range.start >= start && !range.is_empty();
            if is_pending && lowest.as_ref().is_none_or(|(other, _)| range.start < other.start) {
                lowest = Some((range, slot));
            }
        }
        let Some((range, slot)) = lowest else { break };
        let (before, from_operand) = rest.split_at_mut(range.start - start);
        *gap = Gap { start, bytes: before };
        (*slot, rest) = from_operand.split_at_mut(range.len());
        start = range.end;
    }
    Gap { start, bytes: rest }
}

#[inline(never)]
fn find<'a>(constants: &Constants<'a>, gaps: &[Gap<'a>], tail: &Gap<'a>, operand: Operand) -> &'a [u8] {
    constants.get(operand).unwrap_or_else(|| {
        let range = operand.range();
        let gap = gaps.iter().find(|gap| range.end <= gap.start + gap.bytes.len()).unwrap_or(tail);
        &gap.bytes[range.start - gap.start..range.end - gap.start]
    })
}

/// A stretch of the workspace that a step does not write.
#[derive(Clone, Copy)]
struct Gap<'a> {
    start: usize,
    bytes: &'a [u8],
}

/// All the memory that a step may read.
pub(crate) struct Reads<'a, const N: usize> {
    constants: &'a Constants<'a>,
    gaps: [Gap<'a>; N],
    tail: Gap<'a>,
}

impl<'a, const N: usize> Reads<'a, N> {
    /// The bytes of `operand`; none if it is absent.
    pub(crate) fn bytes(&self, operand: Operand) -> &'a [u8] {
        find(self.constants, &self.gaps, &self.tail, operand)
    }

    /// The elements of `operand`.
    pub(crate) fn get<T: Pod>(&self, operand: Operand) -> Input<'a, T> {
        super::records(self.bytes(operand))
    }
}

/// A written operand's elements.
pub(crate) fn typed<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    bytemuck::try_cast_slice_mut(bytes).unwrap_or_else(|_| super::damaged_plan())
}
