//! What a kernel is handed: its parameters, and its operands as slices.

use bytemuck::Pod;
use edgerun_kernels::{Cpu, Input, Stop, Threads};

use super::record::{Operand, Space};
use crate::error::Result;

/// Where to go after a step.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    Next,
    /// To this offset among the steps.
    Jump(u32),
    /// Back to this offset, after one turn of a loop that took so much work.
    Repeat(u32, u64),
}

pub(crate) type Outcome = Result<Flow>;

/// The code of a step.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) run: fn(Call) -> Outcome,
    #[cfg(feature = "steps")]
    pub(crate) form: Form,
}

impl Kernel {
    pub(crate) const fn new(name: &'static str, run: fn(Call) -> Outcome) -> Self {
        Self {
            name,
            run,
            #[cfg(feature = "steps")]
            form: Form::Opaque,
        }
    }

    pub(crate) const fn in_form(self, _form: Form) -> Self {
        Self {
            #[cfg(feature = "steps")]
            form: _form,
            ..self
        }
    }
}

/// Which kind of `Work` a kernel's parameters are read as. The types are those of its row in the table.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Opaque,
    Conv,
    Depthwise,
    Dense,
    Add,
    Mul,
    Plain,
    Average,
    Maximum,
    Softmax,
    Bilinear,
    Nearest,
    Sum,
    ArgMax,
    Table,
    Copy,
    Fill,
    Gather,
}

pub(crate) struct Call<'a> {
    pub(crate) parameters: &'a [u8],
    pub(crate) reads: &'a [Operand],
    pub(crate) writes: &'a [Operand],
    pub(crate) model: &'a [u8],
    /// None while constants are folded: the plan is then the memory that is being written.
    pub(crate) plan: Option<&'a [u8]>,
    pub(crate) memory: &'a mut [u8],
    #[cfg_attr(not(feature = "fast"), expect(dead_code))]
    pub(crate) cpu: Cpu,
    pub(crate) threads: &'a dyn Threads,
}

impl<'a> Call<'a> {
    /// The next of the step's parameters.
    pub(crate) fn parameter<P: Pod>(&mut self) -> &'a P {
        let (first, rest) = self.parameters.split_at(size_of::<P>());
        self.parameters = rest;
        bytemuck::from_bytes(first)
    }

    #[cfg(feature = "fast")]
    pub(crate) fn workers(&self) -> edgerun_kernels::fast::Workers<'a> {
        edgerun_kernels::fast::Workers { cpu: self.cpu, threads: self.threads }
    }

    /// What a long kernel polls. One that gives up just returns, and the plan's loop reports it.
    pub(crate) fn stop(&self) -> Stop<'a> {
        self.threads.stop()
    }

    pub(crate) fn write_count(&self) -> usize {
        self.writes.len()
    }

    /// Cuts the written operands out of the memory, and leaves the gaps between them to be read.
    pub(crate) fn open<const N: usize>(self) -> (Reads<'a, N>, [&'a mut [u8]; N]) {
        let mut written: [&mut [u8]; N] = core::array::from_fn(|_| Default::default());
        let mut gaps = [(0, &[][..]); N];
        let (mut start, mut rest) = (0, self.memory);
        for gap in &mut gaps {
            let ranges = self.writes.iter().map(|operand| operand.range()).enumerate();
            let pending = ranges.filter(|(_, range)| range.start >= start && !range.is_empty());
            let Some((position, range)) = pending.min_by_key(|(_, range)| range.start) else { break };
            let (before, from_operand) = rest.split_at_mut(range.start - start);
            *gap = (start, before);
            (written[position], rest) = from_operand.split_at_mut(range.len());
            start = range.end;
        }
        (Reads { operands: self.reads, model: self.model, plan: self.plan, gaps, tail: (start, rest) }, written)
    }
}

/// The operands that a step reads.
pub(crate) struct Reads<'a, const N: usize> {
    operands: &'a [Operand],
    model: &'a [u8],
    plan: Option<&'a [u8]>,
    /// Each with the offset at which it starts.
    gaps: [(usize, &'a [u8]); N],
    tail: (usize, &'a [u8]),
}

impl<'a, const N: usize> Reads<'a, N> {
    /// Operand `position`; empty if it is absent.
    pub(crate) fn bytes(&self, position: usize) -> &'a [u8] {
        let Some(operand) = self.operands.get(position).filter(|operand| operand.length() > 0) else { return &[] };
        let range = operand.range();
        match (operand.space(), self.plan) {
            (Space::Model, _) => &self.model[range],
            (Space::Plan, Some(plan)) => &plan[range],
            _ => {
                let (start, gap) =
                    *self.gaps.iter().find(|(start, gap)| range.end <= start + gap.len()).unwrap_or(&self.tail);
                &gap[range.start - start..range.end - start]
            }
        }
    }

    pub(crate) fn get<T: Pod>(&self, position: usize) -> Input<'a, T> {
        bytemuck::cast_slice(self.bytes(position))
    }
}

/// A written operand's elements.
pub(crate) fn typed<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    bytemuck::cast_slice_mut(bytes)
}
