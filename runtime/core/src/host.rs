//! Planning on a host: each operator is lowered once, and every pass runs over the whole graph.
//!
//! This module is the seam between edgerun's own crates. It is no part of the public interface, and changes freely.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use edgerun_model::Model;

use crate::graph::{Graph, Kept, Sink, Tables};
#[cfg(feature = "fast")]
pub use crate::passes::choose::WeightsKey;
#[cfg(feature = "steps")]
pub use crate::passes::place::{Destination, Offer, Partition};
use crate::passes::{blocks, choose, fuse, memory, serialize};
pub use crate::plan::LentWeights;
use crate::plan::{Operand, check_buffer};
use crate::{Error, Lowered, OperatorError, OperatorSet, Plan, Settings, Shape, Sizes, lower, planner};

/// How often a model is lowered again, each time because a loop's list had been given a wrong shape.
const MAX_LIST_CORRECTIONS: usize = 8;

/// A model whose operators are lowered, and whose constants are folded.
pub struct LoweredModel<'a> {
    graph: Graph<'a>,
    scratch_length: usize,
}

impl<'a> LoweredModel<'a> {
    /// Lowers `model`, with [`Planner::scratch_length`](crate::Planner::scratch_length) bytes of `scratch`. It goes on past
    /// faults, and reports the first and every later operator that is unsupported.
    pub fn new(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        scratch: &'a mut [u8],
        report: &mut dyn FnMut(OperatorError),
    ) -> Result<Self, Error> {
        let (model, counts) = planner::admit(model, &settings)?;
        let mut tables = Tables::carve(&model, counts, scratch)?;
        let mut list_shapes = Vec::new();
        loop {
            let corrections = list_shapes.len();
            let kept = Box::new(Kept { list_shapes, ..Kept::default() });
            let mut graph = Graph::new(model, operators, settings, tables, Sink::Kept(kept));
            let mut faults = Vec::new();
            let outcome = lower::model(&mut graph, Some(&mut |fault| faults.push(fault)));
            list_shapes = core::mem::take(&mut graph.kept().list_shapes);
            if list_shapes.len() == corrections || corrections == MAX_LIST_CORRECTIONS {
                faults.into_iter().for_each(report);
                return outcome.and(Ok(Self { graph, scratch_length: counts.scratch_length()? }));
            }
            tables = graph.values.tables;
            tables.restart();
            tables.records.iter_mut().for_each(|record| record.offset = 0);
        }
    }

    /// The name of each operator of the main graph.
    pub fn operator_names(&self) -> Result<Vec<String>, Error> {
        let main = self.graph.model.subgraph(self.graph.model.main())?;
        (0..main.operator_count()).map(|index| Ok(main.operator(index)?.code.to_string())).collect()
    }

    /// The steps that the main graph would have on the reference kernels, for drivers to take or leave.
    #[cfg(feature = "steps")]
    pub fn offers(&mut self) -> Result<Vec<Offer>, Error> {
        crate::passes::place::offers(&mut self.graph).map_err(Error::Graph)
    }

    /// Sends each operator of the main graph to its entry in `destinations`. A device must take all its offers.
    #[cfg(feature = "steps")]
    pub fn place(&mut self, destinations: &[Destination]) {
        crate::passes::place::assign(&mut self.graph, destinations);
    }

    /// Borrows the weights that earlier plans of this model have packed, where they fit. [`LentWeights`] is then asked for
    /// them by their positions among `keys`, which are sorted.
    #[cfg(feature = "fast")]
    pub fn borrow_weights(&mut self, keys: &'a [WeightsKey]) {
        self.graph.kept().weights.lent = keys;
    }

    /// Leaves out the kernels and fusions that spend memory on speed.
    pub fn save_memory(&mut self) {
        self.graph.kept().saves_memory = true;
    }

    /// Runs the remaining passes, up to the writing of the plan.
    pub fn compile(self) -> Result<CompiledModel<'a>, Error> {
        let mut graph = self.graph;
        if fuse::is_enabled(&graph) {
            for id in graph.nodes.ids() {
                fuse::at(&mut graph, id).map_err(Error::Graph)?;
            }
        }
        let blocks = blocks::form(&mut graph);
        choose::all(&mut graph, &blocks)?;
        let workspace_end = memory::assign_on_host(&mut graph).map_err(Error::Graph)?;
        let layout = serialize::Layout::new(&mut graph, workspace_end).map_err(Error::Graph)?;
        let sizes = layout.extents.sizes(&graph, self.scratch_length)?;
        let kept = core::mem::take(graph.kept());
        Ok(CompiledModel { graph, kept, layout, sizes })
    }
}

/// The name of some state that all signatures of a model share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateName<'a> {
    /// A resource variable.
    Variable {
        /// The container that its VAR_HANDLE names.
        container: &'a [u8],
        /// Its name there.
        name: &'a [u8],
    },
    /// The flag that says that CALL_ONCE has run an initializer.
    Initialized {
        /// The initializer.
        subgraph: u32,
    },
}

/// A plan that only remains to be written.
pub struct CompiledModel<'a> {
    graph: Graph<'a>,
    kept: Kept<'a>,
    layout: serialize::Layout<'a>,
    sizes: Sizes,
}

impl<'a> CompiledModel<'a> {
    /// The memory that the model needs.
    pub fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// The inferred shape of a tensor of the main graph, if the graph uses it.
    pub fn shape(&self, tensor: u32) -> Option<Shape> {
        planner::shape_in(&self.graph.values.tables, &self.graph.model, tensor)
    }

    /// What became of each operator.
    pub fn operators(&self) -> &[Lowered<'a>] {
        &self.kept.operators
    }

    /// What other devices take over.
    #[cfg(feature = "steps")]
    pub fn partitions(&self) -> Vec<Partition> {
        crate::passes::place::partitions(&self.graph, &self.layout)
    }

    /// The packed weights that this plan can lend, each with its place in the plan.
    #[cfg(feature = "fast")]
    pub fn packed_weights(&self) -> impl Iterator<Item = (WeightsKey, Range<usize>)> {
        self.kept.weights.own.iter().map(|&(key, constant, length)| {
            let start = self.graph.values.locate(constant).range().start;
            (key, start..start + length)
        })
    }

    /// The state that signatures share, each with its place in a workspace.
    pub fn shared_state(&self) -> Vec<(StateName<'a>, Range<usize>)> {
        let used = self.graph.values.tables.variables.iter().filter(|variable| variable.storage != Operand::EMPTY);
        let variables = used.filter_map(|variable| {
            let (container, name) = self.graph.variable_name(variable.subgraph, variable.operator).ok()?;
            Some((StateName::Variable { container, name }, variable.storage.range()))
        });
        let flags = self.kept.initializers.iter();
        variables.chain(flags.map(|&(subgraph, flag)| (StateName::Initialized { subgraph }, flag.range()))).collect()
    }

    /// For output `position`, if the data decides its shape: the least and the most of each size, and where in a workspace its real ones
    /// are after an invocation, as 32-bit numbers. Its elements lie side by side, from its start on.
    pub fn open_sizes(&self, _position: usize) -> Option<(Vec<[u32; 2]>, Range<usize>)> {
        #[cfg(full_host)]
        {
            let main = self.graph.model.main();
            let tensor = self.graph.model.subgraph(main).ok()?.outputs.get(_position)?;
            let output = self.kept.ragged.output(self.graph.values.base(main) + tensor)?;
            Some((output.limits.clone(), self.graph.values.locate(output.sizes).range()))
        }
        #[cfg(not(full_host))]
        None
    }

    /// The different strings among the model's constants, which are numbered from 1 on. The empty string is 0.
    pub fn strings(&self) -> Vec<&'a [u8]> {
        #[cfg(full_host)]
        return self.kept.strings.texts.clone();
        #[cfg(not(full_host))]
        Vec::new()
    }

    /// Writes the plan into [`Sizes::plan`] zeroed bytes. This packs weights and folds constants.
    pub fn write(self, plan: &mut [u8]) -> Result<(), Error> {
        check_buffer(plan, self.sizes.plan)?;
        self.layout.write(&self.graph, plan)
    }
}

/// Ties `plan` to its model and its operators, so that [`Plan::open`] takes it.
pub fn seal(plan: &mut [u8], model: &[u8], operators: OperatorSet) {
    crate::plan::seal(plan, model, &operators);
}

/// Views a plan that the caller has had written for this `model` and these `operators`, and so takes no time to check that.
pub fn open<'a>(
    model: &'a [u8],
    operators: OperatorSet<'a>,
    bytes: &'a [u8],
    lent: &'a dyn LentWeights,
) -> Result<Plan<'a>, Error> {
    let mut plan = Plan::open_own(model, operators, bytes)?;
    plan.constants.lender.weights = Some(lent);
    Ok(plan)
}
