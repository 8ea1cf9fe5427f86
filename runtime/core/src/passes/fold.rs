//! Computes at load what depends on constants alone, with the same kernels that would compute it later.
//!
//! This pass starts while operators are lowered, because a later shape can depend on a folded value. Small results are
//! therefore computed at once, as *early values*. Every folded step runs again when the plan is written: on a device as
//! its turn comes, and on a host as a [`Job`], which is left out if nothing needs its result.

#[cfg(host)]
use alloc::{boxed::Box, vec, vec::Vec};

use edgerun_kernels::{Cpu, OneThread};
use edgerun_model::{Builtin, OpCode};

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
type Fill<'f> = dyn FnMut([&[u8]; 2], &mut [u8]) + 'f;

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
    let mut located = *step;
    match &mut graph.sink {
        Sink::Stream(_) => {
            located.operands_mut().iter_mut().for_each(|operand| *operand = locate_in_stream(graph, *operand));
            let model = graph.model.bytes();
            graph.sink.plan().map_or(Ok(()), |plan| call(located.fields(), model, &[], plan, run).map(drop))
        }
        #[cfg(host)]
        Sink::Kept(kept) => {
            kept.jobs.push(Job::Step { step: Box::new(located), run });
            Ok(())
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

/// Work that a host does when it writes the plan.
#[cfg(host)]
pub(crate) enum Job<'a> {
    /// A folded step.
    Step { step: Box<Node>, run: fn(Call) -> Outcome },
    /// A table, or packed weights.
    Fill { sources: [Operand; 2], result: Operand, fill: Box<Fill<'a>> },
}

#[cfg(host)]
impl Job<'_> {
    fn fields(&self) -> Fields<'_> {
        match self {
            Self::Step { step, .. } => step.fields(),
            Self::Fill { sources, result, .. } => {
                Fields { reads: sources, writes: core::slice::from_ref(result), parameters: &[] }
            }
        }
    }
}

/// The jobs that a plan needs, in the order in which they run.
///
/// A constant that only other jobs read, such as float16 weights that are widened and then packed, is *temporary*. It
/// stays out of the plan, is computed just before it is first needed, and shares its room with other temporaries.
#[cfg(host)]
pub(crate) struct Schedule<'a> {
    jobs: Vec<Job<'a>>,
    /// For each value, whether the plan holds it.
    pub(crate) is_in_plan: Vec<bool>,
    pub(crate) temporary_length: u32,
}

#[cfg(host)]
impl<'a> Schedule<'a> {
    /// Takes the jobs of `graph`, given the values that its steps and outputs need, and gives temporaries their offsets.
    pub(crate) fn new(graph: &mut Graph<'a>, mut is_in_plan: Vec<bool>) -> Result<Self> {
        use super::memory::{self, Region};
        use crate::graph::Record;

        let jobs = core::mem::take(&mut graph.kept().jobs);
        let values = &graph.values;
        let owners = |operands: &[Operand]| {
            let numbers = operands.iter().filter_map(|operand| operand.number());
            Vec::from_iter(numbers.map(|number| values.owner(number) as usize))
        };

        // Going backwards, each job learns which is the first job for the plan that needs it.
        let mut first_needed_by = vec![None; is_in_plan.len()];
        let mut needed = Vec::new();
        for (position, job) in jobs.into_iter().enumerate().rev() {
            let writes = owners(job.fields().writes);
            // A kernel writes into one memory, so its results go into the plan together or not at all.
            let is_needed = |&number: &usize| is_in_plan[number] || first_needed_by[number].is_some();
            if writes.len() > 1 && writes.iter().any(is_needed) {
                writes.iter().for_each(|&number| is_in_plan[number] = true);
            }
            let turn_of = |&number: &usize| if is_in_plan[number] { Some(position) } else { first_needed_by[number] };
            let Some(turn) = writes.iter().filter_map(turn_of).min() else { continue };
            for number in owners(job.fields().reads) {
                first_needed_by[number] = Some(first_needed_by[number].map_or(turn, |other: usize| other.min(turn)));
            }
            needed.push(((turn, position), job));
        }
        needed.sort_unstable_by_key(|(order, _)| *order);
        let jobs = Vec::from_iter(needed.into_iter().map(|(_, job)| job));

        // Temporaries are placed as activations are, with a moment for each job.
        let mut temporaries = Vec::<Record>::new();
        let mut numbers = Vec::new();
        let mut position_of = vec![None; is_in_plan.len()];
        for (job, moment) in jobs.iter().zip(0..) {
            for number in [job.fields().reads, job.fields().writes].into_iter().flat_map(owners) {
                let record = &values[number as u32];
                if matches!(record.storage(), Storage::Folded { .. }) && !is_in_plan[number] {
                    let position = *position_of[number].get_or_insert_with(|| {
                        temporaries.push(Record::new(Storage::Scratch, record.shape, record.length, moment));
                        numbers.push(number as u32);
                        temporaries.len() - 1
                    });
                    temporaries[position].last = moment;
                }
            }
        }
        let region = Region { start: 0, alignment: crate::ALIGNMENT as u32 };
        let mut spare = vec![0; memory::WORDS_PER_VALUE * temporaries.len()];
        let temporary_length = memory::place(&mut temporaries, &mut spare, region, &memory::largest_first)?;
        graph.settings.limits.check(crate::Limit::ArenaBytes, temporary_length.into())?;
        for (number, temporary) in numbers.into_iter().zip(temporaries) {
            graph.values[number].offset = temporary.offset;
        }
        Ok(Self { jobs, is_in_plan, temporary_length })
    }

    /// Computes the constants into `plan`, which is zeroed.
    pub(crate) fn run(self, graph: &Graph, plan: &mut [u8]) -> Result<(), crate::Error> {
        let mut words = vec![0u128; (self.temporary_length as usize).div_ceil(size_of::<u128>())];
        let temporaries: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        let values = &graph.values;
        let is_in_plan =
            |operand: Operand| operand.number().map(|number| self.is_in_plan[values.owner(number) as usize]);
        for job in self.jobs {
            // The memory that the job writes stands in for the workspace, and the other one for the plan.
            let writes_plan = job.fields().writes.iter().any(|&written| is_in_plan(written) == Some(true));
            let (written, other) = if writes_plan { (&mut *plan, &*temporaries) } else { (&mut *temporaries, &*plan) };
            let locate = |operand: Operand| match values.locate(operand) {
                located if located.space() == Space::Plan && is_in_plan(operand) == Some(writes_plan) => {
                    located.in_space(Space::Workspace)
                }
                located => located,
            };
            let model = graph.model.bytes();
            match job {
                Job::Step { mut step, run } => {
                    step.operands_mut().iter_mut().for_each(|operand| *operand = locate(*operand));
                    call(step.fields(), model, other, written, run).map_err(|problem| graph.blame(&step, problem))?;
                }
                Job::Fill { sources, result, mut fill } => {
                    let fields = Fields { reads: &sources.map(locate), writes: &[locate(result)], parameters: &[] };
                    if !writes_plan {
                        written[fields.writes[0].range()].fill(0);
                    }
                    call(fields, model, other, written, |call| run_fill(call, &mut fill));
                }
            }
        }
        Ok(())
    }
}
