//! Planning on the device, with no allocator.
//!
//! There is no room for the graph, so nodes go through the passes as they are lowered. That happens twice: once to
//! find sizes and lifetimes, from which memory is assigned, and once to write the plan.

use edgerun_model::{Model, OpCode};

use crate::graph::{Counts, Graph, Sink, Storage, Tables};
use crate::lower::{self, FaultListener};
use crate::passes::memory;
use crate::passes::serialize::{Extents, Stream};
use crate::plan::{check_buffer, seal};
use crate::{Error, Operator, OperatorError, OperatorSet, Settings, Shape};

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
    /// The kernel of its last step; `folded` if it was computed at load, `fused` if another operator does its work, and
    /// `none` if there is none.
    pub kernel: &'static str,
    /// The multiply-adds that it takes, if it is a convolution or a matrix product.
    pub macs: u64,
    /// Whether it takes any work when the model runs, be it in a step of its own or in another operator's.
    pub has_work: bool,
}

/// A model that has been checked and measured, and is ready to be written as a [`Plan`](crate::Plan).
pub struct Planner<'a> {
    model: Model<'a>,
    operators: OperatorSet<'a>,
    settings: Settings<'a>,
    tables: Tables<'a>,
    extents: Extents,
    /// Where the activations end, and the scratch starts.
    scratch_start: u32,
    sizes: Sizes,
}

/// The model with the signature that `settings` names, and its counts, if the limits admit it.
pub(crate) fn admit<'a>(model: Model<'a>, settings: &Settings) -> Result<(Model<'a>, Counts), Error> {
    let model = settings.signature.map_or(Ok(model), |name| model.with_signature(name))?;
    settings.limits.admit(&model)?;
    Ok((model, Counts::of(&model)?))
}

/// The inferred shape of a tensor of the main graph, if the graph uses it.
pub(crate) fn shape_in(tables: &Tables, model: &Model, tensor: u32) -> Option<Shape> {
    let records = &tables.records[tables.subgraphs[model.main() as usize].base as usize..];
    records.get(tensor as usize).filter(|record| record.storage() != Storage::Undefined).map(|record| record.shape)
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
        Self::measure(model, operators, settings.into(), scratch, None)
    }

    /// Checks and measures `model`. It goes on past faults, and reports the first and every later operator that is
    /// unsupported.
    pub fn diagnose(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        scratch: &'a mut [u8],
        report: &mut dyn FnMut(OperatorError),
    ) -> Result<Self, Error> {
        Self::measure(model, operators, settings, scratch, Some(report))
    }

    fn measure(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        scratch: &'a mut [u8],
        listener: Option<FaultListener>,
    ) -> Result<Self, Error> {
        let (model, counts) = admit(model, &settings)?;
        let mut tables = Tables::carve(&model, counts, scratch)?;
        let stream = Stream::counting(settings.target.alignment(), None);
        let (extents, scratch_start, sizes) = {
            let mut graph = Graph::new(model, operators, settings, tables.restart(), Sink::Stream(stream));
            lower::model(&mut graph, listener)?;
            let activations_end = memory::assign_on_device(&mut graph).map_err(Error::Graph)?;
            let extents = Extents::of_stream(&mut graph, activations_end).map_err(Error::Graph)?;
            let scratch_start = activations_end.next_multiple_of(settings.target.alignment());
            (extents, scratch_start, extents.sizes(&graph, counts.scratch_length()?)?)
        };
        Ok(Self { model, operators, settings, tables, extents, scratch_start, sizes })
    }

    /// The memory that the model needs.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// The inferred shape of a tensor of the main graph, if the graph uses it.
    pub fn shape(&self, tensor: u32) -> Option<Shape> {
        shape_in(&self.tables, &self.model, tensor)
    }

    /// Reports what becomes of each operator.
    pub fn describe(&mut self, report: &mut dyn FnMut(Lowered)) -> Result<(), Error> {
        let stream = Stream::counting(self.settings.target.alignment(), Some(report));
        let mut graph =
            Graph::new(self.model, self.operators, self.settings, self.tables.restart(), Sink::Stream(stream));
        lower::model(&mut graph, None)
    }

    /// Writes the plan into `plan`, which needs [`Sizes::plan`] bytes. This packs weights and folds constants.
    pub fn write(&mut self, plan: &mut [u8]) -> Result<(), Error> {
        self.write_unsealed(plan)?;
        seal(plan, self.model.bytes(), &self.operators);
        Ok(())
    }

    /// Writes the plan without the model's hash, for a caller that goes on to run it.
    pub(crate) fn write_unsealed(&mut self, plan: &mut [u8]) -> Result<(), Error> {
        check_buffer(plan, self.sizes.plan)?;
        let plan = &mut plan[..self.sizes.plan];
        let stream = Stream::writing(self.settings.target.alignment(), plan, self.extents, self.scratch_start);
        let mut graph =
            Graph::new(self.model, self.operators, self.settings, self.tables.restart(), Sink::Stream(stream));
        lower::model(&mut graph, None)?;
        self.extents.finish_stream(&mut graph).map_err(Error::Graph)
    }
}
