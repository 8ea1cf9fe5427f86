//! The typed graph between a model and its plan: [`Node`]s that read and write numbered [`Values`].
//!
//! A host keeps the whole graph, and runs each pass over all of it. A device has no room for that. It keeps only the
//! newest few nodes, and sends each older one through the passes that need no more, straight into the plan.

mod node;
mod nodes;
mod storage;
mod tables;
mod values;

#[cfg(host)]
use alloc::boxed::Box;
#[cfg(host)]
use alloc::vec::Vec;

use bytemuck::Pod;
use edgerun_model::{Builtin, Model};

#[cfg(host)]
pub(crate) use node::BoxedNode;
pub(crate) use node::{Code, Kernels, Node, Origin, Site};
#[cfg(host)]
pub(crate) use nodes::List;
pub(crate) use nodes::{NodeId, Nodes};
pub(crate) use storage::Storage;
pub(crate) use tables::{Counts, EARLY_ELEMENTS, Tables, Variable, early_room};
pub(crate) use values::{FOR_EVER, Record, Values};

use crate::error::Result;
use crate::operator_set::Found;
use crate::passes::choose::Progress;
use crate::passes::serialize::Stream;
use crate::passes::{self, fold};
use crate::plan::{Kernel, Operand, Space, advance};
use crate::{Limit, Lowered, OperatorSet, Settings};

/// The bytes that a graph may ask for before each request is checked against the limit on the arena. Some of them never
/// reach the arena, so below this only the arena's final size counts.
const UNCHECKED_BYTES: u64 = 1 << 26;

/// A model in the course of becoming a plan.
pub(crate) struct Graph<'a> {
    pub(crate) model: Model<'a>,
    pub(crate) operators: OperatorSet<'a>,
    pub(crate) settings: Settings<'a>,
    pub(crate) values: Values<'a>,
    pub(crate) nodes: Nodes,
    pub(crate) sink: Sink<'a>,
    pub(crate) progress: Progress,
    /// The work of an invocation in which no loop repeats, in multiply-adds.
    pub(crate) work: u64,
    pub(crate) requested_bytes: u64,
    /// The bytes of the weights that earlier plans lend. They count against the limit on the arena too.
    pub(crate) borrowed_bytes: u64,
}

/// Where steps and constants go once their kernels are chosen.
pub(crate) enum Sink<'a> {
    /// Straight into the plan.
    Stream(Stream<'a>),
    /// Into lists, for the passes that remain.
    #[cfg(host)]
    Kept(Box<Kept<'a>>),
}

/// What a host holds back until it writes the plan.
#[cfg(host)]
#[derive(Default)]
pub(crate) struct Kept<'a> {
    /// Whether the plan is to take no more memory than the first release's did.
    pub(crate) saves_memory: bool,
    /// Nodes whose kernels are chosen, in the order in which they run.
    pub(crate) steps: List,
    /// What computes the constants.
    pub(crate) jobs: Vec<fold::Job<'a>>,
    /// What became of each operator.
    pub(crate) operators: Vec<Lowered<'a>>,
    /// The subgraphs that CALL_ONCE runs, each with the flag that says that it has.
    pub(crate) initializers: Vec<(u32, Operand)>,
    #[cfg(feature = "fast")]
    pub(crate) weights: passes::choose::Catalogue<'a>,
    /// The shapes that loops' lists have turned out to need, by value number.
    pub(crate) list_shapes: Vec<(u32, crate::Shape)>,
    #[cfg(full_host)]
    pub(crate) strings: crate::lower::Strings<'a>,
    #[cfg(full_host)]
    pub(crate) ragged: crate::ragged::Knowledge,
}

impl<'a> Graph<'a> {
    pub(crate) fn new(
        model: Model<'a>,
        operators: OperatorSet<'a>,
        settings: Settings<'a>,
        tables: Tables<'a>,
        sink: Sink<'a>,
    ) -> Self {
        let nodes = match sink {
            Sink::Stream(_) => Nodes::window(),
            #[cfg(host)]
            Sink::Kept(_) => Nodes::all(),
        };
        Self {
            model,
            operators,
            settings,
            values: Values::new(tables),
            nodes,
            sink,
            progress: Progress::default(),
            work: 0,
            requested_bytes: 0,
            borrowed_bytes: 0,
        }
    }

    /// The lists of a host's graph.
    #[cfg(host)]
    pub(crate) fn kept(&mut self) -> &mut Kept<'a> {
        let Sink::Kept(kept) = &mut self.sink else { unreachable!("only a host runs this pass") };
        kept
    }

    /// Whether the whole graph is kept.
    pub(crate) fn is_on_host(&self) -> bool {
        !matches!(self.sink, Sink::Stream(_))
    }

    /// Whether a session will run the plan. Only that can hand strings in and out, and report sizes that the data decides.
    pub(crate) fn is_in_session(&self) -> bool {
        cfg!(full_host) && self.is_on_host() && !self.settings.target.is_small
    }

    /// Whether the plan may take more memory than the release's did, to be quicker. Users have sized all others' arenas.
    pub(crate) fn has_ample_room(&self) -> bool {
        match &self.sink {
            #[cfg(tuned_host)]
            Sink::Kept(kept) => !kept.saves_memory && !self.settings.target.is_small,
            _ => false,
        }
    }

    /// Appends `node`. On a device, that sends the oldest node on into the plan.
    pub(crate) fn push(&mut self, node: &Node) -> Result<()> {
        if self.is_on_host() {
            // It is held twice: as it was lowered, and as a step.
            self.request(2 * node.size() as u64)?;
        } else if !passes::fuse::is_enabled(self) {
            return passes::choose::kernel(self, node);
        } else if self.nodes.is_full() {
            self.send_oldest()?;
        }
        self.nodes.push(node);
        Ok(())
    }

    /// On a device, sends every node that is left on into the plan.
    pub(crate) fn flush(&mut self) -> Result<()> {
        while !self.is_on_host() && passes::fuse::is_enabled(self) && !self.nodes.ids().is_empty() {
            self.send_oldest()?;
        }
        Ok(())
    }

    fn send_oldest(&mut self) -> Result<()> {
        passes::fuse::at(self, self.nodes.ids().start)?;
        let node = self.nodes.pop_oldest();
        passes::choose::kernel(self, &node)
    }

    /// Tells whoever listens what became of an operator.
    pub(crate) fn report(&mut self, lowered: Lowered<'a>) {
        match &mut self.sink {
            Sink::Stream(stream) => stream.report(lowered),
            #[cfg(host)]
            Sink::Kept(kept) => kept.operators.push(lowered),
        }
    }

    /// The kernel of `node`, if that is one of its operator's own. Before kernels are chosen, it is the reference.
    pub(crate) fn kernel_of(&self, node: &Node) -> Option<&'static Kernel> {
        let (Code::Own(Kernels { reference: kernel, .. }) | Code::Jump(kernel)) = node.code else { return None };
        let Found::Builtin(row) = node.origin.found else { return None };
        self.operators.builtin[usize::from(row)].implementation.kernels.get(usize::from(kernel))
    }

    /// Shows `visit` what `node` reads and then what it writes, and says whether it is written.
    pub(crate) fn visit_operands(&self, node: &Node, visit: &mut dyn FnMut(Operand, bool)) -> Result<()> {
        // A custom operator can have any number of inputs and outputs, so its node does not list them.
        let step = node.origin.step;
        let custom = match node.code {
            Code::Custom => Some(self.model.subgraph(step.subgraph)?.operator(step.operator)?),
            _ => None,
        };
        let value = |index: u32| self.values.operand(self.values.base(step.subgraph) + index);
        node.fields().reads.iter().for_each(|&read| visit(read, false));
        for input in custom.iter().flat_map(|operator| operator.inputs.iter()) {
            visit(u32::try_from(input).map_or(Operand::EMPTY, value), false);
        }
        node.fields().writes.iter().for_each(|&written| visit(written, true));
        for output in custom.iter().flat_map(|operator| operator.outputs.iter()) {
            visit(value(output), true);
        }
        Ok(())
    }

    /// The operator that `node` came from.
    pub(crate) fn builtin(&self, node: &Node) -> Builtin {
        match node.origin.found {
            Found::Builtin(row) => crate::plan::builtin_of(self.operators.builtin[usize::from(row)].code),
            Found::Custom(_) => Builtin::CUSTOM,
        }
    }

    /// `problem`, as the fault of the operator that `node` came from.
    #[cfg(host)]
    pub(crate) fn blame(&self, node: &Node, problem: crate::Problem) -> crate::Error {
        let builtin = self.builtin(node);
        let crate::Step { subgraph, operator: index } = node.origin.step;
        crate::OperatorError { subgraph, index, builtin, problem }.into()
    }

    /// The file's record of the tensor that `operand` names, if it is one in the subgraph of `origin`.
    #[cfg_attr(not(feature = "fast"), allow(dead_code, reason = "it is there for any fusion"))]
    pub(crate) fn tensor(&self, origin: &Origin, operand: Operand) -> Option<edgerun_model::Tensor<'a>> {
        let index = operand.number()?.checked_sub(self.values.base(origin.step.subgraph))?;
        self.model.subgraph(origin.step.subgraph).ok()?.tensor(index).ok()
    }

    /// Counts `length` more bytes, so that a model which asks for too many is refused before it has them.
    pub(crate) fn request(&mut self, length: u64) -> Result<()> {
        self.requested_bytes = self.requested_bytes.saturating_add(length);
        if self.requested_bytes <= UNCHECKED_BYTES {
            return Ok(());
        }
        self.settings.limits.check(Limit::ArenaBytes, self.requested_bytes)
    }

    /// Room among the plan's constants, for a folded node to write.
    pub(crate) fn reserve(&mut self, length: u64) -> Result<Operand> {
        if length == 0 {
            return Ok(Operand::EMPTY);
        }
        match &mut self.sink {
            Sink::Stream(stream) => stream.reserve(length),
            #[cfg(host)]
            Sink::Kept(_) => self.values.add(Storage::Folded { early: None, follows_shapes: false }, length, 0),
        }
    }

    /// A constant of `length` bytes. Only when the plan is written does `fill` compute it from the constants `sources`,
    /// into zeroed bytes.
    pub(crate) fn constant(
        &mut self,
        length: u64,
        sources: [Operand; 2],
        mut fill: impl FnMut([&[u8]; 2], &mut [u8]) + 'a,
    ) -> Result<Operand> {
        #[cfg(host)]
        if self.is_on_host() {
            return self.constant_for_later(length, sources, Box::new(fill));
        }
        self.constant_now(length, sources, &mut fill)
    }

    #[cfg(host)]
    #[inline(never)]
    fn constant_for_later(&mut self, length: u64, sources: [Operand; 2], fill: Box<fold::Fill<'a>>) -> Result<Operand> {
        self.request(length)?;
        let result = self.reserve(length)?;
        self.kept().jobs.push(fold::Job::Fill { sources, result, fill });
        Ok(result)
    }

    #[inline(never)]
    fn constant_now(&mut self, length: u64, sources: [Operand; 2], fill: &mut fold::Fill) -> Result<Operand> {
        self.request(length)?;
        let result = self.reserve(length)?;
        fold::fill_now(self, sources, result, fill);
        Ok(result)
    }

    /// Has `fill` compute the folded value `result` from the constants `sources`, into zeroed bytes.
    pub(crate) fn fill(
        &mut self,
        result: Operand,
        sources: [Operand; 2],
        mut fill: impl FnMut([&[u8]; 2], &mut [u8]) + 'a,
    ) {
        #[cfg(host)]
        if self.is_on_host() {
            return self.kept().jobs.push(fold::Job::Fill { sources, result, fill: Box::new(fill) });
        }
        fold::fill_now(self, sources, self.values.locate(result), &mut fill);
    }

    /// A constant of `count` entries, which `fill` computes when the plan is written.
    pub(crate) fn table<T: Pod>(&mut self, count: usize, mut fill: impl FnMut(&mut [T]) + 'a) -> Result<Operand> {
        let length = count as u64 * size_of::<T>() as u64;
        if length == 0 {
            return Ok(Operand::EMPTY);
        }
        self.constant(length, [Operand::EMPTY; 2], move |_, bytes| fill(bytemuck::cast_slice_mut(bytes)))
    }

    /// A constant that holds a copy of `bytes`.
    pub(crate) fn copy_of(&mut self, bytes: &[u8]) -> Result<Operand> {
        #[cfg(host)]
        if self.is_on_host() {
            let bytes = bytes.to_vec();
            return self.table(bytes.len(), move |copy| copy.copy_from_slice(&bytes));
        }
        self.constant_now(bytes.len() as u64, [Operand::EMPTY; 2], &mut |_, copy| copy.copy_from_slice(bytes))
    }

    /// Bytes that belong to the operator of `origin` while it runs.
    pub(crate) fn scratch(&mut self, origin: &mut Origin, length: u64) -> Result<Operand> {
        self.aligned_scratch(origin, length, self.settings.target.alignment())
    }

    /// Where the next scratch of the operator of `origin` will be, if it needs no alignment.
    pub(crate) fn next_scratch(&self, origin: &Origin) -> Operand {
        match &self.sink {
            Sink::Stream(stream) => {
                Operand::checked_before(Space::Workspace, stream.scratch_start + origin.scratch_length, 0)
            }
            #[cfg(host)]
            Sink::Kept(_) => Operand::numbered(self.values.count(), 0),
        }
    }

    /// Scratch that starts at a multiple of `alignment`, at the least.
    pub(crate) fn aligned_scratch(&mut self, origin: &mut Origin, length: u64, alignment: u32) -> Result<Operand> {
        if length == 0 || origin.site == Site::Load {
            return self.reserve(length);
        }
        match &mut self.sink {
            // A device has no record to spare for it, so all operators share one place above the activations.
            Sink::Stream(stream) => {
                let range = advance(&mut origin.scratch_length, length, alignment)?;
                stream.scratch_length = stream.scratch_length.max(range.end);
                Operand::new(Space::Workspace, stream.scratch_start + range.start, length)
            }
            #[cfg(host)]
            Sink::Kept(_) => self.values.add(Storage::Scratch, length, origin.moment),
        }
    }
}
