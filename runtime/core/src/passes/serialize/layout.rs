//! A plan that a host lays out whole before it writes it.

use alloc::vec;
use alloc::vec::Vec;

use super::{Extents, endpoints, padding, tables_end, write_endpoint, write_header, write_step};
use crate::Error;
use crate::error::Result;
use crate::graph::{Code, Graph, List, Storage};
use crate::passes::fold::Schedule;
use crate::plan::{Endpoint, Operand, advance};

/// Replaces the position that each jump among `steps` leads to by its entry in `new_positions`.
pub(crate) fn move_targets(steps: &mut List, new_positions: &[u32]) {
    for id in 0..steps.len() {
        if matches!(steps.code(id), Code::Jump(_)) {
            let mut jump = steps.get(id);
            let target: &mut u32 = jump.first_parameter_mut();
            *target = new_positions[*target as usize];
            steps.set(id, &jump);
        }
    }
}

/// A host's plan, in which everything has its place.
pub(crate) struct Layout<'a> {
    pub(crate) extents: Extents,
    pub(crate) steps: List,
    /// The offset of each step, and then the end of the last.
    pub(crate) step_offsets: Vec<u32>,
    endpoints: Vec<Endpoint>,
    schedule: Schedule<'a>,
}

impl<'a> Layout<'a> {
    /// Lays out the steps of `graph`, and just the constants that they need.
    pub(crate) fn new(graph: &mut Graph<'a>, workspace_end: u32) -> Result<Self> {
        let mut listed = Vec::new();
        endpoints(graph, |_, endpoint| listed.push(endpoint))?;
        let mut steps = core::mem::take(&mut graph.kept().steps);

        let mut is_needed = vec![false; graph.values.count() as usize];
        let mut need = |operand: Operand| {
            if let Some(number) = operand.number() {
                is_needed[graph.values.owner(number) as usize] = true;
            }
        };
        listed.iter().for_each(|endpoint| need(endpoint.operand));
        let mut step_offsets = vec![0];
        let mut steps_length = 0;
        for step in steps.iter() {
            graph.visit_operands(&step, &mut |operand, _| need(operand))?;
            step_offsets.push(advance(&mut steps_length, write_step(graph, &step, None)?.into(), 1)?.end);
        }
        move_targets(&mut steps, &step_offsets);

        let schedule = Schedule::new(graph, is_needed)?;
        let tables_end = tables_end(graph)?;
        let mut constants_end = tables_end;
        let alignment = graph.settings.target.alignment();
        let is_constant = |&number: &u32| {
            schedule.is_in_plan[number as usize] && matches!(graph.values[number].storage(), Storage::Folded { .. })
        };
        let mut constants = Vec::from_iter((0..graph.values.count()).filter(is_constant));
        // See `LastConstant`.
        let padding_at = |&position: &usize| padding(graph.values[constants[position]].length, alignment);
        if let Some(position) = (0..constants.len()).max_by_key(padding_at) {
            constants[position..].rotate_left(1);
        }
        for number in constants {
            let record = &mut graph.values[number];
            record.offset = advance(&mut constants_end, record.length.into(), alignment)?.start;
        }
        let extents = Extents::new(tables_end, constants_end, steps_length, workspace_end)?;
        Ok(Self { extents, steps, step_offsets, endpoints: listed, schedule })
    }

    /// Writes the plan into zeroed bytes.
    pub(crate) fn write(self, graph: &Graph, plan: &mut [u8]) -> Result<(), Error> {
        write_header(graph, &self.extents, plan).map_err(Error::Graph)?;
        for (position, &endpoint) in self.endpoints.iter().enumerate() {
            write_endpoint(graph, position, endpoint, plan);
        }
        for (step, offset) in self.steps.iter().zip(self.step_offsets) {
            let bytes = &mut plan[(self.extents.steps_start + offset) as usize..];
            write_step(graph, &step, Some(bytes)).map_err(Error::Graph)?;
        }
        self.schedule.run(graph, plan)
    }
}
