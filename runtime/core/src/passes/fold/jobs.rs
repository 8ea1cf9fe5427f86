//! The constants that a host computes when it writes the plan.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use bytemuck::Zeroable;

use super::{Fill, call, run_fill};
use crate::error::Result;
use crate::graph::{BoxedNode, Graph, Record, Storage, Values};
use crate::passes::memory::{self, Region};
use crate::plan::{Call, Fields, Operand, Outcome, Space};

/// Work that a host does when it writes the plan.
pub(crate) enum Job<'a> {
    /// A folded step.
    Step { step: BoxedNode, run: fn(Call) -> Outcome },
    /// A table, or packed weights.
    Fill { sources: [Operand; 2], result: Operand, fill: Box<Fill<'a>> },
}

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
pub(crate) struct Schedule<'a> {
    jobs: Vec<Job<'a>>,
    /// For each value, whether the plan holds it.
    pub(crate) is_in_plan: Vec<bool>,
    pub(crate) temporary_length: u32,
}

/// The values whose bytes `operands` stand for.
fn owners(values: &Values, operands: &[Operand]) -> Vec<usize> {
    operands.iter().filter_map(|operand| operand.number()).map(|number| values.owner(number) as usize).collect()
}

/// The jobs that lead to a value which `is_in_plan`, each just before the first such job that needs it.
fn needed_in_order<'a>(values: &Values, jobs: Vec<Job<'a>>, is_in_plan: &mut [bool]) -> Vec<Job<'a>> {
    // Going backwards, each job learns which is the first job for the plan that needs it. That is its turn.
    let mut first_needed_by = vec![None; is_in_plan.len()];
    let mut turns = vec![None; jobs.len()];
    for (position, job) in jobs.iter().enumerate().rev() {
        let writes = owners(values, job.fields().writes);
        // A kernel writes into one memory, so its results go into the plan together or not at all.
        let is_needed = |&number: &usize| is_in_plan[number] || first_needed_by[number].is_some();
        if writes.len() > 1 && writes.iter().any(is_needed) {
            writes.iter().for_each(|&number| is_in_plan[number] = true);
        }
        let turn_of = |&number: &usize| if is_in_plan[number] { Some(position) } else { first_needed_by[number] };
        let Some(turn) = writes.iter().filter_map(turn_of).min() else { continue };
        for number in owners(values, job.fields().reads) {
            first_needed_by[number] = Some(first_needed_by[number].map_or(turn, |other: usize| other.min(turn)));
        }
        turns[position] = Some(turn as u32);
    }
    let mut order = Vec::from_iter((0..jobs.len() as u32).filter(|&position| turns[position as usize].is_some()));
    memory::sort(&mut order, &|position| (turns[position as usize].unwrap_or(0), 0));
    let mut jobs = Vec::from_iter(jobs.into_iter().map(Some));
    order.into_iter().filter_map(|position| jobs[position as usize].take()).collect()
}

/// Places the temporaries as activations are placed, with a moment for each job, and returns where they end.
fn place_temporaries(values: &mut Values, jobs: &[Job], is_in_plan: &[bool]) -> Result<u32> {
    let mut temporaries = vec![Record::zeroed(); is_in_plan.len()];
    for (job, moment) in jobs.iter().zip(0..) {
        let Fields { reads, writes, .. } = job.fields();
        for number in [reads, writes].into_iter().flat_map(|operands| owners(values, operands)) {
            let record = &values[number as u32];
            if matches!(record.storage(), Storage::Folded { .. }) && !is_in_plan[number] {
                let temporary = &mut temporaries[number];
                if temporary.storage() == Storage::Undefined {
                    *temporary = Record::new(Storage::Scratch, record.shape, record.length, moment);
                }
                temporary.last = moment;
            }
        }
    }
    let region = Region { start: 0, alignment: crate::ALIGNMENT as u32 };
    let mut spare = vec![0; memory::WORDS_PER_VALUE * temporaries.len()];
    let end = memory::place(&mut temporaries, &mut spare, region, &memory::largest_first)?;
    for (temporary, number) in temporaries.iter().zip(0..).filter(|(record, _)| record.storage() == Storage::Scratch) {
        values[number].offset = temporary.offset;
    }
    Ok(end)
}

impl<'a> Schedule<'a> {
    /// Takes the jobs of `graph`, given the values that its steps and outputs need, and gives temporaries their offsets.
    pub(crate) fn new(graph: &mut Graph<'a>, mut is_in_plan: Vec<bool>) -> Result<Self> {
        let jobs = core::mem::take(&mut graph.kept().jobs);
        let jobs = needed_in_order(&graph.values, jobs, &mut is_in_plan);
        let temporary_length = place_temporaries(&mut graph.values, &jobs, &is_in_plan)?;
        graph.settings.limits.check(crate::Limit::ArenaBytes, temporary_length.into())?;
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
                Job::Step { step, run } => {
                    let mut step = step.to_node();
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
