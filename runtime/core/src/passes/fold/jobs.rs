//! The constants that a host computes when it writes the plan.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use super::{Fill, call, run_fill};
use crate::error::Result;
use crate::graph::{Graph, Node, Record, Storage};
use crate::passes::memory::{self, Region};
use crate::plan::{Call, Fields, Operand, Outcome, Space};

/// Work that a host does when it writes the plan.
pub(crate) enum Job<'a> {
    /// A folded step.
    Step { step: Box<Node>, run: fn(Call) -> Outcome },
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

impl<'a> Schedule<'a> {
    /// Takes the jobs of `graph`, given the values that its steps and outputs need, and gives temporaries their offsets.
    pub(crate) fn new(graph: &mut Graph<'a>, mut is_in_plan: Vec<bool>) -> Result<Self> {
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
