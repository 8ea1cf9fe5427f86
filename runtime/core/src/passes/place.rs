//! Gives operators of the main graph to other devices, and finds the *partitions* that those devices take over.
//!
//! Such an operator keeps its reference steps in the plan. A driver reads its arithmetic from them, and the CPU goes
//! through them to name the fault in bad data.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::choose;
use super::serialize::Layout;
use crate::error::Result;
use crate::graph::{Code, Graph, Node, Site, Storage};
use crate::plan::work::Work;
use crate::plan::{Described, Operand};

/// Where the caller wants an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// On the CPU's best kernels.
    Cpu,
    /// On its reference kernels.
    Reference,
    /// On the device of this number.
    Device(u16),
}

/// A reference step, as far as a driver needs to know it to take it or leave it.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    /// The position of its operator in the main graph.
    pub operator: usize,
    /// What it computes, if that is something for a driver.
    pub work: Option<Work>,
    /// Whether all that it reads after its first operand is constant.
    pub has_constant_weights: bool,
}

/// Steps that follow each other and that one device takes over, as a graph of values.
#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// The number of the device.
    pub device: u16,
    /// Its steps' positions among all steps.
    pub steps: Range<usize>,
    /// For each step, the values that it reads. A constant is none.
    pub reads: Vec<Vec<Option<usize>>>,
    /// For each step, the value that it writes.
    pub results: Vec<usize>,
    /// Each value's place in the workspace.
    pub values: Vec<Range<usize>>,
    /// The values that are there before it runs.
    pub inputs: Vec<usize>,
    /// The values that must be there afterwards.
    pub outputs: Vec<usize>,
}

fn is_in_main(graph: &Graph, node: &Node) -> bool {
    node.origin.step.subgraph == graph.model.main() && node.origin.site != Site::Load
}

/// The steps that the main graph would have on the reference kernels.
pub(crate) fn offers(graph: &mut Graph) -> Result<Vec<Offer>> {
    // Kernels are chosen on trial. The constants that this asks for are never computed, as no step is left to need them.
    let value_count = graph.values.added.len();
    let job_count = graph.kept().jobs.len();
    let requested_bytes = graph.requested_bytes;
    for id in graph.nodes.ids().filter(|&id| graph.nodes.code(id) != Code::End).collect::<Vec<_>>() {
        let mut node = graph.nodes.get(id);
        if is_in_main(graph, &node) {
            node.origin.site = Site::Reference;
            choose::kernel(graph, &node)?;
        }
    }
    let steps = core::mem::take(&mut graph.kept().steps);
    let offers = steps.iter().map(|step| offer(graph, &step)).collect();
    graph.values.added.truncate(value_count);
    graph.kept().jobs.truncate(job_count);
    graph.requested_bytes = requested_bytes;
    graph.progress = choose::Progress::default();
    Ok(offers)
}

fn offer(graph: &Graph, step: &Node) -> Offer {
    let fields = step.fields();
    let is_constant = |read: &Operand| graph.values.is_constant(*read);
    // Whether a driver takes a step cannot depend on the values of a constant, which may not be computed yet.
    let first_constant = fields.reads.first().is_some_and(is_constant).then_some(&[][..]);
    let kernel = graph.kernel_of(step).filter(|_| fields.writes.len() == 1);
    Offer {
        operator: step.origin.step.operator as usize,
        work: kernel.and_then(|kernel| (kernel.work)(Described { fields, first_constant })),
        has_constant_weights: fields.reads.iter().skip(1).all(is_constant),
    }
}

/// Sends each operator of the main graph to its entry in `destinations`.
pub(crate) fn assign(graph: &mut Graph, destinations: &[Destination]) {
    for id in graph.nodes.ids() {
        let mut node = graph.nodes.get(id);
        node.origin.site =
            match destinations.get(node.origin.step.operator as usize).filter(|_| is_in_main(graph, &node)) {
                None | Some(Destination::Cpu) => continue,
                Some(Destination::Reference) => Site::Reference,
                Some(&Destination::Device(number)) => Site::Device(number),
            };
        graph.nodes.set(id, &node);
        // The values of a partition never overlap, so none of them may come to lie within another.
        for number in node.operands_mut().iter().filter_map(|operand| operand.number()) {
            let owner = graph.values.owner(number);
            if let Storage::Activation { .. } = graph.values[owner].storage() {
                graph.values[owner].set_storage(Storage::Activation { is_movable: false });
            }
        }
    }
}

/// The partitions of a graph that has been laid out.
pub(crate) fn partitions(graph: &Graph, layout: &Layout) -> Vec<Partition> {
    let steps =
        Vec::from_iter(layout.steps.iter().enumerate().filter(|(_, step)| matches!(step.origin.site, Site::Device(_))));
    let is_next = |(position, step): &(usize, Node), (next_position, next): &(usize, Node)| {
        position + 1 == *next_position && step.origin.site == next.origin.site
    };
    let mut numbers = vec![None; graph.values.count() as usize];
    steps.chunk_by(is_next).map(|run| partition(graph, run, &mut numbers)).collect()
}

/// `numbers` has, for each of the graph's values, the first step of the last partition that it was in, and its number there.
fn partition(graph: &Graph, run: &[(usize, Node)], numbers: &mut [Option<(usize, usize)>]) -> Partition {
    let (first_position, first) = &run[0];
    let last_moment = run[run.len() - 1].1.origin.moment;
    let mut partition = Partition { steps: *first_position..first_position + run.len(), ..Partition::default() };
    if let Site::Device(device) = first.origin.site {
        partition.device = device;
    }
    for (_, step) in run {
        let mut value = |operand: Operand, is_written: bool| {
            let owner = graph.values.owner(operand.number().filter(|_| !graph.values.is_constant(operand))?);
            let known = &mut numbers[owner as usize];
            known.take_if(|(first, _)| first != first_position);
            let (_, number) = known.get_or_insert_with(|| {
                let number = partition.values.len();
                partition.values.push(graph.values.locate(operand).range());
                if !is_written {
                    partition.inputs.push(number);
                } else if graph.values[owner].last > last_moment {
                    partition.outputs.push(number);
                }
                (*first_position, number)
            });
            Some(*number)
        };
        let reads = step.fields().reads.iter().map(|&read| value(read, false)).collect();
        let result = value(step.fields().writes[0], true).expect("a step for a device writes an activation or scratch");
        partition.reads.push(reads);
        partition.results.push(result);
    }
    partition
}
