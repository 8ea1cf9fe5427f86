//! Computes at load what depends on constants alone, with the same kernels that would compute it later.
//!
//! This pass starts while operators are lowered, because a later shape can depend on a folded value. Small results are
//! therefore computed at once, as *early values*. Every folded step runs again when the plan is written: on a device as
//! its turn comes, and on a host as a job, which is left out if nothing needs its result.

#[cfg(host)]
mod jobs;

use edgerun_kernels::{Cpu, OneThread};
use edgerun_model::{Builtin, OpCode};

#[cfg(host)]
pub(crate) use self::jobs::{Job, Schedule};
use crate::error::Result;
use crate::graph::{EARLY_ELEMENTS, Graph, Node, Sink, Storage};
use crate::plan::{Call, Constants, Fields, Lender, Operand, Outcome, Space, builtin_of};

/// The work that folding may take in any model, and the further work for each byte of its file.
const FIXED_BUDGET: u64 = 1 << 24;
const BUDGET_PER_BYTE: u64 = 16;
/// The most elements in an input of a folded operator whose work grows faster than its tensors.
const MAX_QUADRATIC_INPUT: u32 = 4096;

/// Loading cannot be interrupted, so what it computes stays in step with the file. The rest becomes ordinary steps.
pub(crate) fn is_quick(graph: &Graph, code: OpCode, largest_input: u32, folded_work: u64) -> bool {
    use Builtin as B;
    let is_quadratic = matches!(
        builtin_of(code),
        B::CONV_2D
            | B::DEPTHWISE_CONV_2D
            | B::TRANSPOSE_CONV
            | B::FULLY_CONNECTED
            | B::BATCH_MATMUL
            | B::AVERAGE_POOL_2D
            | B::MAX_POOL_2D
            | B::L2_POOL_2D
            | B::CUSTOM
    );
    let budget = FIXED_BUDGET + BUDGET_PER_BYTE * graph.model.bytes().len() as u64;
    let is_affordable = folded_work + u64::from(largest_input) <= budget;
    let is_too_large = is_quadratic && largest_input > MAX_QUADRATIC_INPUT;
    is_affordable && !is_too_large || largest_input <= EARLY_ELEMENTS
}

/// Whether `node` stays folded, though it is in a subgraph that may never run. A fault there must wait until it does.
///
/// A small one is tried now. A large one that can fail is left to run time, but for firmware, which has sized its arena.
pub(crate) fn is_safe(graph: &mut Graph, node: &Node) -> bool {
    use Builtin as B;
    let can_fail = matches!(
        graph.builtin(node),
        B::GATHER
            | B::GATHER_ND
            | B::EMBEDDING_LOOKUP
            | B::DIV
            | B::FLOOR_DIV
            | B::FLOOR_MOD
            | B::POW
            | B::SQRT
            | B::RSQRT
            | B::BROADCAST_ARGS
    );
    let Some(kernel) = graph.kernel_of(node).filter(|_| can_fail) else { return true };
    let fields = node.fields();
    match fields.reads.iter().chain(fields.writes).all(|&operand| locate_early(graph, operand).is_some()) {
        true => compute_early(graph, node, kernel.run).is_ok(),
        false => !graph.is_on_host() || graph.settings.target.is_small,
    }
}

/// On a device, sets room aside in the plan for the folded tensor `number`. A host does that last.
pub(crate) fn make_room(graph: &mut Graph, number: u32) -> Result<()> {
    if !graph.is_on_host() {
        let room = graph.reserve(graph.values[number].length.into())?;
        graph.values[number].offset = room.range().start as u32;
    }
    Ok(())
}

/// Where `operand` is while operators are lowered, if it is at hand then. Early values stand in for the workspace.
fn locate_early(graph: &Graph, operand: Operand) -> Option<Operand> {
    match graph.values.storage(operand) {
        Some(Storage::File) => Some(graph.values.locate(operand)),
        Some(Storage::Folded { early: Some(offset), .. }) => {
            Some(Operand::checked_before(Space::Workspace, offset, operand.length()))
        }
        None if operand.length() == 0 || operand.space() == Space::Model => Some(operand),
        _ => None,
    }
}

/// The bytes of `operand`, if it is a constant in the file or an early value.
pub(crate) fn known_bytes<'g>(graph: &'g Graph, operand: Operand) -> Option<&'g [u8]> {
    let located = locate_early(graph, operand)?;
    let memory = match located.space() {
        Space::Model => graph.model.bytes(),
        _ => &*graph.values.tables.early_values,
    };
    Some(&memory[located.range()])
}

/// Calls `run` on operands that lie in `model`, in `constants`, which stands for the plan, and in `workspace`.
fn call<R>(fields: Fields, model: &[u8], constants: &[u8], workspace: &mut [u8], run: impl FnOnce(Call) -> R) -> R {
    let constants = &Constants { model, plan: constants, lender: Lender::NONE };
    run(Call { fields, constants, workspace, cpu: Cpu::PORTABLE, threads: &OneThread })
}

/// What computes a constant from up to two others.
pub(crate) type Fill<'f> = dyn FnMut([&[u8]; 2], &mut [u8]) + 'f;

fn run_fill(call: Call, fill: &mut Fill) {
    let Fields { reads: sources, writes, .. } = call.fields;
    let (reads, [result]) = call.open([writes[0]]);
    fill([reads.bytes(sources[0]), reads.bytes(sources[1])], result);
}

/// Where `operand` is while a device writes the plan, which then stands in for the workspace.
fn locate_in_stream(graph: &Graph, operand: Operand) -> Operand {
    let located = graph.values.locate(operand);
    if located.space() == Space::Plan { located.in_space(Space::Workspace) } else { located }
}

/// On a device that is writing the plan, has `fill` compute the constant `result` from the constants `sources`.
pub(crate) fn fill_now(graph: &mut Graph, sources: [Operand; 2], result: Operand, fill: &mut Fill) {
    let reads = &sources.map(|source| locate_in_stream(graph, source));
    let model = graph.model.bytes();
    if let Some(plan) = graph.sink.plan() {
        plan[result.range()].fill(0);
        call(Fields { reads, writes: &[result], parameters: &[] }, model, &[], plan, |call| run_fill(call, fill));
    }
}

/// Folds `step`, which `run` computes.
pub(crate) fn step(graph: &mut Graph, step: &Node, run: fn(Call) -> Outcome) -> Result<()> {
    compute_early(graph, step, run)?;
    match &mut graph.sink {
        Sink::Stream(_) => {
            let mut located = *step;
            located.operands_mut().iter_mut().for_each(|operand| *operand = locate_in_stream(graph, *operand));
            let model = graph.model.bytes();
            graph.sink.plan().map_or(Ok(()), |plan| call(located.fields(), model, &[], plan, run).map(drop))
        }
        #[cfg(host)]
        Sink::Kept(kept) => {
            kept.jobs.push(Job::Step { step: crate::graph::BoxedNode::new(step), run });
            // It is held twice while the jobs are put in order.
            graph.request(2 * step.size() as u64)
        }
    }
}

/// Runs `step` among the early values if all its operands are at hand. Otherwise its results are not early either.
fn compute_early(graph: &mut Graph, step: &Node, run: fn(Call) -> Outcome) -> Result<()> {
    let mut early = *step;
    let locate = |operand: &mut Operand| locate_early(graph, *operand).map(|located| *operand = located);
    if early.operands_mut().iter_mut().try_for_each(locate).is_some() {
        return call(early.fields(), graph.model.bytes(), &[], graph.values.tables.early_values, run).map(drop);
    }
    for number in step.fields().writes.iter().filter_map(|written| written.number()) {
        if let Storage::Folded { follows_shapes, .. } = graph.values[number].storage() {
            graph.values[number].set_storage(Storage::Folded { early: None, follows_shapes });
        }
    }
    Ok(())
}
