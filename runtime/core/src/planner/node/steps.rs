//! The steps, constants and scratch that a lowering asks for.

use bytemuck::{Pod, bytes_of, cast_slice};
use edgerun_kernels::{Cpu, OneThread};

use super::Node;
use crate::error::{Problem, Result, ensure};
use crate::operator_set::Found;
use crate::plan::{Call, Operand, Space, StepHeader};
use crate::planner::Sources;
use crate::planner::tensors::{Home, NOT_EARLY, advance};
use crate::{Limit, Settings};

/// What a step costs before it has done anything, in multiply-adds.
const STEP_WORK: u64 = 100;
/// The most bytes of parameters that a folded step can have.
const MAX_PARAMETERS: usize = 448;

impl Node<'_, '_, '_> {
    /// The instruction set and the thread count, if this operator may use a fast kernel.
    pub(crate) fn fast(&self) -> Option<(edgerun_kernels::Isa, u32)> {
        let (Settings { target, plain_operators, .. }, [subgraph, index]) = (&self.graph.settings, self.position);
        let is_plain = subgraph == self.graph.model.main() && plain_operators.get(index as usize) == Some(&true);
        target.isa.filter(|_| !self.is_folded && !is_plain).map(|isa| (isa, target.threads))
    }

    /// Whether this operator may use a kernel for microcontrollers.
    pub(crate) fn is_small(&self) -> bool {
        self.graph.settings.target.is_small && !self.is_folded
    }

    /// Adds `length` bytes to the plan. `fill` runs only when the plan is written, on zeroed bytes.
    pub(crate) fn constant(&mut self, length: u64, mut fill: impl FnMut(&Sources, &mut [u8])) -> Result<Operand> {
        // Checking a long table takes time in every pass, so the limit cannot wait for the plan's final size.
        self.graph.constant_bytes = self.graph.constant_bytes.saturating_add(length);
        self.graph.settings.limits.check(Limit::ArenaBytes, self.graph.constant_bytes)?;
        match &mut self.graph.writer {
            Some(writer) => writer.constant(length, &mut fill),
            None => Operand::new(Space::Unknown, 0, length),
        }
    }

    /// Adds `count` values to the plan. `fill` runs only when the plan is written.
    pub(crate) fn table<T: Pod>(&mut self, count: usize, mut fill: impl FnMut(&mut [T])) -> Result<Operand> {
        self.constant(count as u64 * size_of::<T>() as u64, |_, bytes| fill(bytemuck::cast_slice_mut(bytes)))
    }

    pub(crate) fn copy_to_plan(&mut self, bytes: &[u8]) -> Result<Operand> {
        self.table(bytes.len(), |copy| copy.copy_from_slice(bytes))
    }

    /// Bytes that are this operator's while it runs.
    pub(crate) fn scratch(&mut self, length: u64) -> Result<Operand> {
        match &mut self.graph.writer {
            None => Operand::new(Space::Unknown, 0, length),
            Some(writer) if self.is_folded => writer.reserve(length),
            Some(_) => {
                let range = advance(&mut self.scratch_end, length, self.graph.settings.target.alignment())?;
                self.graph.workspace_length = self.graph.workspace_length.max(range.end);
                Operand::new(Space::Workspace, range.start, length)
            }
        }
    }

    /// Adds a step that runs the operator's kernel numbered `kernel`, which takes `parameters` in this order.
    pub(crate) fn emit(
        &mut self,
        kernel: u8,
        parameters: &[&[u8]],
        reads: &[Operand],
        writes: &[Operand],
    ) -> Result<()> {
        let Found::Builtin(row) = self.found else { return Err(Problem::UnknownOperator) };
        let code = self.graph.operators.builtin[row].implementation.kernels[usize::from(kernel)];
        self.kernel = code.name;
        if !self.is_folded {
            self.begin_step([row, kernel.into()], reads.len(), writes, parameters)?;
            reads.iter().try_for_each(|&read| self.append_read(read, writes))?;
            return self.end_step(writes, parameters);
        }
        let memory = match &mut self.graph.writer {
            Some(writer) => writer.plan.as_deref_mut(),
            None if reads.iter().chain(writes).all(|operand| operand.space() != Space::Unknown) => {
                Some(&mut *self.graph.tensors.early_values)
            }
            None => {
                self.forget_early_outputs();
                None
            }
        };
        let Some(memory) = memory else { return Ok(()) };
        let mut words = [0u32; MAX_PARAMETERS / 4];
        let joined: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        joined.iter_mut().zip(parameters.iter().copied().flatten()).for_each(|(slot, &byte)| *slot = byte);
        let model = self.graph.model.bytes();
        (code.run)(Call {
            parameters: joined,
            reads,
            writes,
            model,
            plan: None,
            memory,
            cpu: Cpu::PORTABLE,
            threads: &OneThread,
        })
        .map(drop)
    }

    /// Adds a step of a kernel that operators share, and that the operator is then said to use under `name`. The operator
    /// must be one that may use [fast](Self::fast) kernels.
    #[cfg(feature = "fast")]
    pub(crate) fn emit_shared(
        &mut self,
        (kernel, name): (crate::ops::Shared, &'static str),
        parameters: &[&[u8]],
        reads: &[Operand],
        writes: &[Operand],
    ) -> Result<()> {
        self.kernel = name;
        self.begin_step([kernel as usize, StepHeader::SHARED.into()], reads.len(), writes, parameters)?;
        reads.iter().try_for_each(|&read| self.append_read(read, writes))?;
        self.end_step(writes, parameters)
    }

    fn forget_early_outputs(&mut self) {
        for index in self.operator.outputs.iter() {
            if self.slot(index).home == Home::FOLDED {
                self.slot(index).detail = NOT_EARLY;
            }
        }
    }

    /// Adds a custom operator's step, which reads `first` and then every input.
    pub(crate) fn emit_with_all_inputs(&mut self, first: &[Operand], writes: &[Operand]) -> Result<()> {
        self.kernel = "custom";
        let (Found::Builtin(row) | Found::Custom(row)) = self.found;
        self.begin_step([row, StepHeader::CUSTOM.into()], first.len() + self.operator.inputs.len(), writes, &[])?;
        first.iter().try_for_each(|&read| self.append_read(read, writes))?;
        for position in 0..self.operator.inputs.len() {
            let read = self.optional_input(position)?.map_or(Operand::EMPTY, |input| input.operand);
            self.append_read(read, writes)?;
        }
        self.end_step(writes, &[])
    }

    /// Adds the step that shows an output to the monitor, if the plan is observable.
    pub(super) fn observe(&mut self, index: u32) -> Result<()> {
        if !self.graph.settings.target.is_observable || self.position[0] != self.graph.model.main() {
            return Ok(());
        }
        let operand = self.graph.packed_value(&self.subgraph, self.base, index)?.operand;
        self.begin_step([0, StepHeader::OBSERVE.into()], 1, &[], &[bytes_of(&index)])?;
        self.append_read(operand, &[])?;
        self.end_step(&[], &[bytes_of(&index)])
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.graph.writer.as_mut().map_or(Ok(()), |writer| writer.append_to_steps(bytes))
    }

    fn begin_step(
        &mut self,
        [row, kernel]: [usize; 2],
        reads: usize,
        writes: &[Operand],
        parameters: &[&[u8]],
    ) -> Result<()> {
        self.add_work(STEP_WORK);
        let parameter_length: usize = parameters.iter().map(|part| part.len()).sum();
        debug_assert!(parameter_length.is_multiple_of(4) && parameter_length <= MAX_PARAMETERS);
        self.append(bytes_of(&StepHeader {
            subgraph: self.position[0],
            operator: self.position[1],
            row: row as u16,
            kernel: kernel as u8,
            reads: reads.try_into().map_err(|_| Problem::Unsupported("an operator with 65,534 inputs or more"))?,
            writes: writes.len() as u8,
            parameter_length: parameter_length as u16,
        }))
    }

    fn append_read(&mut self, read: Operand, writes: &[Operand]) -> Result<()> {
        self.check_apart(read, writes)?;
        self.append(bytes_of(&read))
    }

    fn end_step(&mut self, writes: &[Operand], parameters: &[&[u8]]) -> Result<()> {
        (1..writes.len()).try_for_each(|position| self.check_apart(writes[position], &writes[..position]))?;
        self.append(cast_slice(writes))?;
        parameters.iter().try_for_each(|part| self.append(part))
    }

    /// A model can name one state tensor twice, and a kernel must never be handed overlapping slices.
    fn check_apart(&self, operand: Operand, writes: &[Operand]) -> Result<()> {
        let apart = self.is_inferring() || !writes.iter().any(|write| write.overlaps(operand));
        ensure(apart, Problem::Invalid("one tensor is used twice, and written"))
    }

    /// The offset that the next step will have.
    pub(crate) fn next_step(&self) -> u32 {
        self.graph.writer.as_ref().map_or(0, |writer| writer.steps_length)
    }

    /// Makes the step that ends at `step_end`, whose last parameter is an offset to jump to, lead to the next step.
    pub(crate) fn land_jump(&mut self, step_end: u32) {
        let target = self.next_step();
        if let Some(writer) = &mut self.graph.writer {
            writer.overwrite_steps(step_end - 4, bytes_of(&target));
        }
    }
}
