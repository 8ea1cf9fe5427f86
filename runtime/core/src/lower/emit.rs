//! The nodes, constants and scratch that a lowering asks for.

use bytemuck::Pod;

use super::Lowering;
use crate::error::{Problem, Result, ensure};
use crate::graph::{Code, Kernels, Node};
use crate::passes::{choose, fold, serialize};
use crate::plan::{Operand, Operation};

/// What a step costs before it has done anything, in multiply-adds.
pub(super) const STEP_WORK: u64 = 100;

/// A jump forward whose target is not known yet.
pub(crate) struct PendingJump(u32);

/// Goes once more through the pieces of scratch that an operator has added to a list, as there is no room to keep them.
pub(crate) struct ScratchList(Operand);

impl ScratchList {
    /// The next piece, which has `length` bytes.
    pub(crate) fn next(&mut self, length: u32) -> Operand {
        let piece = self.0.part(0, length);
        // On a host each piece is a value, with the next number. On a device it starts where the last one ended.
        self.0 = match piece.number() {
            Some(number) => Operand::numbered(number + 1, 0),
            None => piece.part(length, 0),
        };
        piece
    }
}

impl<'a> Lowering<'_, '_, 'a> {
    /// Starts a list of scratch. The operator must take no other scratch, and no constants, until it is complete.
    pub(crate) fn scratch_list(&mut self) -> ScratchList {
        ScratchList(self.walk.graph.next_scratch(&self.origin))
    }

    /// Adds a piece to the list. It is only copied to and from, so it needs no alignment.
    pub(crate) fn add_to_list(&mut self, length: u32) -> Result<Operand> {
        self.origin.moment = self.walk.moment;
        self.walk.graph.aligned_scratch(&mut self.origin, length.into(), 1)
    }

    /// A constant of `count` entries, which `fill` computes when the plan is written.
    pub(crate) fn table<T: Pod>(&mut self, count: usize, fill: impl FnMut(&mut [T]) + 'a) -> Result<Operand> {
        self.walk.graph.table(count, fill)
    }

    /// A constant that holds a copy of `bytes`.
    #[inline(never)]
    pub(crate) fn copy_to_plan(&mut self, bytes: &[u8]) -> Result<Operand> {
        self.walk.graph.copy_of(bytes)
    }

    /// Bytes that are this operator's while it runs.
    #[inline(never)]
    pub(crate) fn scratch(&mut self, length: u64) -> Result<Operand> {
        self.origin.moment = self.walk.moment;
        self.walk.graph.scratch(&mut self.origin, length)
    }

    /// Adds a node that one of the operator's `kernels` runs.
    pub(crate) fn emit<O: Operation>(&mut self, kernels: impl Into<Kernels>, operation: &O) -> Result<()> {
        self.emit_as(Code::Own(kernels.into()), operation)
    }

    pub(crate) fn emit_as<O: Operation>(&mut self, code: Code, operation: &O) -> Result<()> {
        self.origin.moment = self.walk.moment;
        self.add(&mut Node::new(self.origin, code, operation))
    }

    /// Whether the operator is in a subgraph that may never run, and is lowered for the first time.
    fn is_conditional(&self) -> bool {
        self.walk.nesting > 1 && !self.walk.is_repeating
    }

    /// For an operator that checks indices when it runs. In a branch, a bad one is an error only if the branch is taken.
    pub(crate) fn never_fold_in_branch(&mut self) {
        if self.walk.nesting > 1 {
            self.never_fold();
        }
    }

    #[inline(never)]
    fn add(&mut self, node: &mut Node) -> Result<()> {
        self.check_apart(node)?;
        if self.is_folded() && self.is_conditional() && !fold::is_safe(self.walk.graph, node) {
            self.unfold();
            node.origin = self.origin;
        }
        if !self.is_folded() {
            self.add_work(STEP_WORK);
            return self.push(node);
        }
        // A subgraph that is called again has its constants already.
        if self.walk.is_repeating { Ok(()) } else { choose::kernel(self.walk.graph, node) }
    }

    /// After a fault there will be no plan, and values may be guesses, so nodes are dropped.
    pub(super) fn push(&mut self, node: &Node) -> Result<()> {
        if self.walk.first_fault.is_some() { Ok(()) } else { self.walk.graph.push(node) }
    }

    /// A model can name one state tensor twice, and a kernel must never be handed overlapping slices.
    fn check_apart(&self, node: &Node) -> Result<()> {
        let fields = node.fields();
        let owner = |operand: &Operand| operand.number().map(|number| self.walk.graph.values.owner(number));
        for (position, written) in fields.writes.iter().map(owner).enumerate() {
            let mut others = fields.reads.iter().chain(&fields.writes[..position]).map(owner);
            let is_apart = written.is_none() || others.all(|other| other != written);
            ensure(is_apart, Problem::Invalid("one tensor is used twice, and written"))?;
        }
        Ok(())
    }

    /// The position of the next node, for a jump back to it.
    pub(crate) fn label(&mut self) -> Result<u32> {
        if self.walk.first_fault.is_none() {
            self.walk.graph.flush()?;
        }
        Ok(serialize::position(self.walk.graph))
    }

    /// Adds a node whose first parameter is where it may jump forward to, which [`Lowering::land`] settles.
    pub(crate) fn emit_jump<O: Operation>(&mut self, kernel: u8, operation: &O) -> Result<PendingJump> {
        self.emit_as(Code::Jump(kernel), operation)?;
        self.label()?;
        Ok(PendingJump(serialize::last_jump(self.walk.graph)))
    }

    /// Makes `jump` lead to the next node.
    pub(crate) fn land(&mut self, jump: PendingJump) -> Result<()> {
        let target = self.label()?;
        if self.walk.first_fault.is_none() {
            serialize::set_target(self.walk.graph, jump.0, target);
        }
        Ok(())
    }
}
