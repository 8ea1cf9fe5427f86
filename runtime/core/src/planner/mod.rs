//! From a model to a plan, in passes that each lower every operator anew, so that nothing needs storing in between.
//!
//! 1. *Infer* checks the operators, finds shapes and lifetimes, and computes the small constants that shapes depend on.
//! 2. [`memory`] gives each activation its offset.
//! 3. *Emit* lays out constants and steps: once to count bytes, and once to write them.

#[cfg(feature = "fast")]
mod chain;
mod graph;
mod memory;
mod node;
mod passes;
mod shared_state;
mod tensors;
mod value;
mod writer;

use edgerun_model::{Model, OpCode};

use graph::{Graph, Listener};
pub(crate) use node::{Callee, Node};
pub use shared_state::{SharedState, StateName};
use tensors::{Counts, Home, Tensors};
pub(crate) use value::{Ints, Value};
pub(crate) use writer::Sources;
use writer::Writer;

use crate::plan::check_buffer;
use crate::{Error, Limit, Operator, OperatorError, OperatorSet, Settings, Shape};

/// The memory that a model needs, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sizes {
    /// For the plan.
    pub plan: usize,
    /// For each workspace.
    pub workspace: usize,
    /// The part of a workspace that lasts from one invocation to the next.
    pub state: usize,
    /// For the planner, until the plan is written.
    pub scratch: usize,
}

impl Sizes {
    /// For an [`Interpreter`](crate::Interpreter), which plans in what then becomes its workspace.
    pub fn arena(&self) -> usize {
        self.plan + self.workspace.max(self.scratch)
    }
}

/// What became of one operator.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Lowered<'a> {
    /// The number of its subgraph.
    pub subgraph: u32,
    /// The operator's position in it.
    pub index: u32,
    /// What it computes.
    pub code: OpCode<'a>,
    /// The entry of the operator set that it uses, unless it is the caller's own.
    pub operator: Option<Operator>,
    /// The kernel of its last step; `folded` if it was computed at load, `fused` if a later operator does its work, and
    /// `none` if there is none.
    pub kernel: &'static str,
    /// The multiply-adds that it takes, if it is a convolution or a matrix product.
    pub macs: u64,
}

/// A model that has been checked and measured, and is ready to be written as a [`Plan`](crate::Plan).
pub struct Planner<'a> {
    model: Model<'a>,
    operators: OperatorSet<'a>,
    settings: Settings<'a>,
    tensors: Tensors<'a>,
    steps_start: u32,
    sizes: Sizes,
}

impl<'a> Planner<'a> {
    /// The scratch that planning `model` takes, which follows from its counts of tensors.
    pub fn scratch_length(model: &Model) -> Result<usize, Error> {
        Counts::of(model)?.scratch_length()
    }

    /// Checks and measures `model`, and stops at the first fault.
    pub fn new(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: impl Into<Settings<'a>>,
        scratch: &'a mut [u8],
    ) -> Result<Self, Error> {
        Self::plan(model, operators, settings.into(), scratch, Listener::None)
    }

    /// The same, but it goes on past faults, and reports the first and every later operator that is unsupported.
    pub fn diagnose(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        scratch: &'a mut [u8],
        report: &mut dyn FnMut(OperatorError),
    ) -> Result<Self, Error> {
        Self::plan(model, operators, settings, scratch, Listener::Faults(report))
    }

    fn plan(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        scratch: &'a mut [u8],
        listener: Listener,
    ) -> Result<Self, Error> {
        let model = settings.signature.map_or(Ok(model), |name| model.with_signature(name))?;
        settings.limits.admit(&model)?;
        let counts = Counts::of(&model)?;
        let at_least = counts.scratch_length()?;
        if scratch.len() < at_least {
            return Err(Error::ArenaTooSmallToPlan { at_least, available: scratch.len() });
        }
        check_buffer(scratch, at_least)?;
        let (mut tensors, spare) = Tensors::carve(&model, counts, scratch)?;
        if settings.fuses() {
            tensors.count_readers(&model)?;
        }
        let sizes = Sizes { plan: 0, workspace: 0, state: 0, scratch: at_least };
        let mut planner = Self { model, operators, settings, tensors, steps_start: 0, sizes };
        planner.graph(None, listener.shorten()).infer()?;
        memory::assign_offsets(&mut planner.tensors, spare, settings.target.alignment()).map_err(Error::Graph)?;
        let header = planner.emit(None, Listener::None)?;
        planner.steps_start = header.steps_start;
        planner.sizes.plan = ((header.steps_start + header.steps_length) as usize).next_multiple_of(crate::ALIGNMENT);
        planner.sizes.workspace = header.workspace_length as usize;
        planner.sizes.state = header.state_length as usize;
        let arena = planner.sizes.plan as u64 + planner.sizes.workspace as u64;
        settings.limits.check(Limit::ArenaBytes, arena).map_err(Error::Graph)?;
        Ok(planner)
    }

    fn graph<'g>(&'g mut self, writer: Option<Writer<'g>>, listener: Listener<'g>) -> Graph<'g, 'a> {
        Graph::new(self.model, self.operators, self.settings, &mut self.tensors, writer, listener)
    }

    fn emit(&mut self, plan: Option<&mut [u8]>, listener: Listener) -> Result<crate::plan::Header, Error> {
        let writer = Writer::new(self.model.bytes(), plan, self.steps_start, self.settings.target.alignment());
        self.graph(Some(writer), listener.shorten()).emit()
    }

    /// The memory that the model needs.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// The inferred shape of a tensor of the main graph, if the graph uses it.
    pub fn shape(&self, tensor: u32) -> Option<Shape> {
        let slots = &self.tensors.slots[self.tensors.subgraphs[self.model.main() as usize].base as usize..];
        slots.get(tensor as usize).filter(|slot| slot.home != Home::UNDEFINED).map(|slot| slot.shape)
    }

    /// Reports what becomes of each operator.
    pub fn describe(&mut self, report: &mut dyn FnMut(Lowered)) -> Result<(), Error> {
        self.emit(None, Listener::Operators(report)).map(drop)
    }

    /// Writes the plan into `plan`, which needs [`Sizes::plan`] bytes. This packs weights and folds constants.
    pub fn write(&mut self, plan: &mut [u8]) -> Result<(), Error> {
        check_buffer(plan, self.sizes.plan)?;
        self.emit(Some(&mut plan[..self.sizes.plan]), Listener::None).map(drop)
    }
}
