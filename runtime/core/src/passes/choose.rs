//! Chooses each node's kernel, and asks for the constants and scratch that it needs. The nodes that come out are *steps*.
//!
//! What there is to choose from is the operator's own business, in its [`Implementation`](crate::operator_set::Implementation).

#[cfg(all(host, feature = "fast"))]
use alloc::vec::Vec;

use bytemuck::Pod;
use edgerun_kernels::Isa;
#[cfg(feature = "fast")]
use edgerun_kernels::fast::conv::Conv;
use edgerun_model::Tensor;

use super::{fold, serialize};
use crate::Lowered;
use crate::error::Result;
use crate::graph::{Code, Graph, Kernels, Node, Origin, Site, Storage};
use crate::lower::End;
use crate::operator_set::Found;
use crate::plan::{Observe, Operand, Operation};

/// What the pass remembers from one node to the next.
#[derive(Default)]
pub(crate) struct Progress {
    /// The operator of the last step, and its kernel or `fused`.
    kernel: Option<(crate::Step, &'static str)>,
    /// The steps that the current block still has to come.
    steps_in_block: usize,
}

/// Turns every node of a host's graph into steps. Each of `blocks` goes before the node with its number.
#[cfg(host)]
pub(crate) fn all(graph: &mut Graph, blocks: &[(crate::graph::NodeId, Node)]) -> Result<(), crate::Error> {
    let mut blocks = blocks.iter().peekable();
    let mut first_steps = alloc::vec::Vec::new();
    for id in graph.nodes.ids() {
        first_steps.push(graph.kept().steps.len());
        if let Some((_, block)) = blocks.next_if(|(first, _)| *first == id) {
            graph.progress.steps_in_block = crate::plan::block::stages(block.fields()).len();
            graph.kept().steps.push(block);
        }
        let node = graph.nodes.get(id);
        kernel(graph, &node).map_err(|problem| graph.blame(&node, problem))?;
    }
    let steps = &mut graph.kept().steps;
    first_steps.push(steps.len());
    serialize::move_targets(steps, &first_steps);
    Ok(())
}

/// Turns `node` into steps.
pub(crate) fn kernel(graph: &mut Graph, node: &Node) -> Result<()> {
    match (node.code, node.origin.found) {
        (Code::End, _) => end_operator(graph, node),
        (Code::Removed, _) => Ok(()),
        (Code::Fused, _) => {
            graph.progress.kernel = Some((node.origin.step, "fused"));
            Ok(())
        }
        (Code::Own(_), Found::Builtin(row)) => {
            let choose = graph.operators.builtin[usize::from(row)].implementation.choose;
            choose(&mut Choice { graph, node, origin: node.origin })
        }
        _ => add_step(graph, node),
    }
}

fn add_step(graph: &mut Graph, step: &Node) -> Result<()> {
    let own = graph.kernel_of(step);
    if let Some(kernel) = own.filter(|_| step.origin.site == Site::Load) {
        return fold::step(graph, step, kernel.run);
    }
    #[cfg(tuned_host)]
    if super::sequel::join(graph, step)? {
        graph.progress.kernel = Some((step.origin.step, "fused"));
        return Ok(());
    }
    let name = match step.code {
        #[cfg(feature = "fast")]
        Code::Shared(_, name) => name,
        #[cfg(full_host)]
        Code::Ragged(_) => {
            graph.progress.kernel.filter(|(of, _)| *of == step.origin.step).map_or("sized by data", |(_, name)| name)
        }
        _ => own.map_or("custom", |kernel| kernel.name),
    };
    graph.progress.kernel = Some((step.origin.step, name));
    graph.progress.steps_in_block = graph.progress.steps_in_block.saturating_sub(1);
    serialize::add_step(graph, step)
}

fn end_operator(graph: &mut Graph, end: &Node) -> Result<()> {
    let Origin { step, found, site, .. } = end.origin;
    let operator = graph.model.subgraph(step.subgraph)?.operator(step.operator)?;
    // Within a block no tensor is whole.
    if graph.settings.target.is_observable && step.subgraph == graph.model.main() && graph.progress.steps_in_block == 0
    {
        for tensor in operator.outputs.iter() {
            let value = graph.values.operand(graph.values.base(step.subgraph) + tensor);
            // Most of such a value's bytes mean nothing.
            #[cfg(full_host)]
            if graph.is_in_session() && graph.kept().ragged.is_ragged(value) {
                continue;
            }
            if value.length() > 0 && graph.values.storage(value) != Some(Storage::Fused) {
                serialize::add_step(graph, &Node::new(end.origin, Code::Observe, &Observe { value, tensor }))?;
            }
        }
    }
    let kernel = graph.progress.kernel.take().filter(|(of, _)| *of == step).map(|(_, name)| name);
    graph.report(Lowered {
        subgraph: step.subgraph,
        index: step.operator,
        code: operator.code,
        operator: match found {
            Found::Builtin(row) => Some(graph.operators.builtin[usize::from(row)]),
            Found::Custom(_) => None,
        },
        kernel: kernel.unwrap_or(if site == Site::Load { "folded" } else { "none" }),
        macs: End::decode(end.fields()).macs.get(),
        has_work: kernel.is_some(),
    });
    Ok(())
}

/// One node whose kernel is being chosen.
pub(crate) struct Choice<'c, 'a> {
    graph: &'c mut Graph<'a>,
    node: &'c Node,
    origin: Origin,
}

impl<'a> Choice<'_, 'a> {
    /// The node's operation, which must be an `O`.
    pub(crate) fn operation<O: Operation>(&self) -> O {
        O::decode(self.node.fields())
    }

    /// The node's operation, if that is an `O`.
    pub(crate) fn get<O: Operation>(&self) -> Option<O> {
        self.node.get()
    }

    /// The position of the reference kernel that the lowering named.
    pub(crate) fn reference(&self) -> u8 {
        if let Code::Own(kernels) = self.node.code { kernels.reference } else { 0 }
    }

    /// The operator's options in the file.
    pub(crate) fn options<O: edgerun_model::options::Options<'a>>(&self) -> Result<O> {
        let step = self.origin.step;
        Ok(self.graph.model.subgraph(step.subgraph)?.operator(step.operator)?.options()?)
    }

    /// The instruction set and the thread count, if the node may use a fast kernel.
    pub(crate) fn fast(&self) -> Option<(Isa, u32)> {
        let target = &self.graph.settings.target;
        target.isa.filter(|_| cfg!(feature = "fast") && self.origin.site == Site::Cpu).map(|isa| (isa, target.threads))
    }

    /// Whether the node may use a kernel for microcontrollers.
    pub(crate) fn is_small(&self) -> bool {
        self.graph.settings.target.is_small && self.origin.site != Site::Load
    }

    /// Tensor `index` of the node's subgraph, as the file has it.
    pub(crate) fn tensor(&self, index: u32) -> Result<Tensor<'a>> {
        Ok(self.graph.model.subgraph(self.origin.step.subgraph)?.tensor(index)?)
    }

    /// A constant of `count` entries, which `fill` computes when the plan is written.
    pub(crate) fn table<T: Pod>(&mut self, count: usize, fill: impl FnMut(&mut [T]) + 'a) -> Result<Operand> {
        self.graph.table(count, fill)
    }

    /// Bytes that are the operator's while it runs.
    pub(crate) fn scratch(&mut self, length: u64) -> Result<Operand> {
        self.graph.scratch(&mut self.origin, length)
    }

    /// Adds a step that one of the operator's `kernels` runs: a fast one if there is one and the node may use it.
    pub(crate) fn emit<O: Operation>(&mut self, kernels: impl Into<Kernels>, operation: &O) -> Result<()> {
        self.add(Node::new(self.origin, Code::Own(kernels.into()), operation))
    }

    /// Makes the node a step as it is.
    pub(crate) fn keep(&mut self) -> Result<()> {
        self.add(*self.node)
    }

    #[inline(never)]
    fn add(&mut self, mut step: Node) -> Result<()> {
        if let (Code::Own(kernels), Some(_)) = (step.code, self.fast()) {
            step.code = Code::Own(kernels.fast.unwrap_or(kernels.reference).into());
            #[cfg(feature = "fast")]
            if let Some((shared, name)) = crate::ops::Shared::for_node(&step) {
                step.code = Code::Shared(shared, name);
            }
        }
        add_step(self.graph, &step)
    }
}

/// What says that two plans of one model pack some weights to the same bytes.
#[cfg(all(host, feature = "fast"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WeightsKey {
    subgraph: u32,
    operator: u32,
    /// That of the weights' tensor, which a RESHAPE can make depend on an input's.
    shape: [u32; edgerun_kernels::MAX_RANK],
    layout: edgerun_kernels::fast::conv::WeightLayout,
}

/// The packed weights that a host's plan may borrow, and those that it has itself.
#[cfg(all(host, feature = "fast"))]
#[derive(Default)]
pub(crate) struct Catalogue<'a> {
    /// Sorted. Their lender knows each by its position.
    pub(crate) lent: &'a [WeightsKey],
    /// Each with the constant that starts with it, and its length.
    pub(crate) own: Vec<(WeightsKey, Operand, usize)>,
}

/// The constants of a fast convolution.
#[cfg(feature = "fast")]
pub(crate) enum Packing {
    /// The weights and then the geometry, in this plan.
    Together(Operand),
    /// The weights in an earlier plan, and the geometry in this one.
    #[cfg(host)]
    Apart { weights: Operand, geometry: Operand },
}

#[cfg(feature = "fast")]
impl<'a> Choice<'_, 'a> {
    pub(crate) fn is_constant(&self, operand: Operand) -> bool {
        self.graph.values.is_constant(operand)
    }

    /// See [`Graph::has_ample_room`].
    pub(crate) fn has_ample_room(&self) -> bool {
        self.graph.has_ample_room()
    }

    /// The bytes of `operand`, if they are known before the plan is written.
    pub(crate) fn known_bytes(&self, operand: Operand) -> Option<&[u8]> {
        fold::known_bytes(self.graph, operand)
    }

    /// A constant of `length` bytes, which `fill` computes from the constants `sources` when the plan is written.
    pub(crate) fn constant(
        &mut self,
        length: u64,
        sources: [Operand; 2],
        fill: impl FnMut([&[u8]; 2], &mut [u8]) + 'a,
    ) -> Result<Operand> {
        self.graph.constant(length, sources, fill)
    }

    /// Adds a step of a kernel that operators share. The operator is then said to use `name`.
    pub(crate) fn emit_shared<O: Operation>(
        &mut self,
        kernel: crate::ops::Shared,
        name: &'static str,
        operation: &O,
    ) -> Result<()> {
        add_step(self.graph, &Node::new(self.origin, Code::Shared(kernel, name), operation))
    }

    /// The constants of `conv`. Unless an earlier plan lends the weights, `pack` makes them from the constants `sources`.
    pub(crate) fn pack(
        &mut self,
        conv: Conv,
        sources: [Operand; 2],
        pack: impl FnMut([&[u8]; 2], &mut [u8]) + 'a,
    ) -> Result<Packing> {
        #[cfg(host)]
        if let Some(key) = self.weights_key(&conv, sources) {
            if let Ok(position) = self.graph.kept().weights.lent.binary_search(&key) {
                self.graph.borrowed_bytes += conv.weights_length();
                let weights = Operand::lent(position as u32, conv.weights_length())?;
                let write = move |_: [&[u8]; 2], geometry: &mut [u8]| conv.write_geometry(geometry);
                let geometry = self.graph.constant(conv.geometry_length(), [Operand::EMPTY; 2], write)?;
                return Ok(Packing::Apart { weights, geometry });
            }
            let packed = self.graph.constant(conv.packed_length(), sources, pack)?;
            self.graph.kept().weights.own.push((key, packed, conv.weights_length() as usize));
            return Ok(Packing::Together(packed));
        }
        self.graph.constant(conv.packed_length(), sources, pack).map(Packing::Together)
    }

    /// The key of the weights that `conv` packs from `sources`, if plans for other shapes can share them.
    #[cfg(host)]
    fn weights_key(&self, conv: &Conv, sources: [Operand; 2]) -> Option<WeightsKey> {
        let values = &self.graph.values;
        let follows_shapes =
            |source| matches!(values.storage(source), Some(Storage::Folded { follows_shapes: true, .. }));
        let crate::Step { subgraph, operator } = self.origin.step;
        let can_be_shared = self.graph.is_on_host() && !sources.into_iter().any(follows_shapes);
        let sizes = values[sources[0].number()?].shape;
        let shape = core::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(0));
        can_be_shared.then(|| WeightsKey { subgraph, operator, shape, layout: conv.weight_layout() })
    }
}
