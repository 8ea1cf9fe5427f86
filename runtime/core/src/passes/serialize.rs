//! Lays out the plan and writes it: the header, the tables, the constants and the steps. Values become addresses here.

use bytemuck::{bytes_of, cast_slice};
use edgerun_kernels::Isa;

use crate::error::Result;
use crate::graph::{Code, Graph, Node, Record, Sink, Storage};
use crate::operator_set::Found;
use crate::plan::{Endpoint, Fill, Header, Operand, Space, StepHeader, VERSION, advance};
use crate::{ALIGNMENT, Error, Limit, Lowered, Sizes};

/// Where the parts of a plan and of its workspace lie.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extents {
    /// The end of the header and its tables, after which the constants come.
    tables_end: u32,
    /// On a device: the constant that goes last, by its turn among all, and where it goes.
    last_constant: LastConstant,
    steps_start: u32,
    steps_length: u32,
    workspace_length: u32,
}

/// Each constant is padded to the next one's alignment, but the steps can start right after the last. So the one with the
/// most padding goes last, and the plan's size does not depend on the order in which the constants are asked for.
#[derive(Clone, Copy, Default)]
struct LastConstant {
    turn: u32,
    length: u32,
    offset: u32,
}

fn padding(length: u32, alignment: u32) -> u32 {
    length.next_multiple_of(alignment) - length
}

impl Extents {
    fn new(tables_end: u32, mut constants_end: u32, steps_length: u32, workspace_end: u32) -> Result<Self> {
        Ok(Self {
            tables_end,
            last_constant: LastConstant::default(),
            steps_start: advance(&mut constants_end, steps_length.into(), 4)?.start,
            steps_length,
            workspace_length: workspace_end.next_multiple_of(ALIGNMENT as u32),
        })
    }

    /// The sizes, if the limit on the arena allows them. `scratch` is the planner's.
    pub(crate) fn sizes(&self, graph: &Graph, scratch: usize) -> Result<Sizes, Error> {
        let plan = ((self.steps_start + self.steps_length) as usize).next_multiple_of(ALIGNMENT);
        let workspace = self.workspace_length as usize;
        graph.settings.limits.check(Limit::ArenaBytes, plan as u64 + workspace as u64).map_err(Error::Graph)?;
        Ok(Sizes { plan, workspace, state: graph.values.state_length as usize, scratch })
    }
}

/// The state that does not start as zeros.
fn fills<'g>(graph: &'g Graph) -> impl Iterator<Item = Fill> + 'g {
    graph.values.tables.records.iter().filter_map(|record: &Record| match record.storage() {
        Storage::State { fill } if fill != 0 => Some(Fill {
            operand: Operand::checked_before(Space::Workspace, record.offset, record.length),
            byte: fill.into(),
        }),
        _ => None,
    })
}

fn tables_end(graph: &Graph) -> Result<u32> {
    let main = graph.model.subgraph(graph.model.main())?;
    let endpoints = (main.inputs.len() + main.outputs.len()) as u64 * size_of::<Endpoint>() as u64;
    let fills = fills(graph).count() as u64 * size_of::<Fill>() as u64;
    Ok(advance(&mut 0, size_of::<Header>() as u64 + endpoints + fills, 1)?.end)
}

/// Hands `put` the inputs and then the outputs, with their values unlocated.
fn endpoints<'a>(graph: &mut Graph<'a>, mut put: impl FnMut(&mut Graph<'a>, Endpoint)) -> Result<()> {
    let main = graph.model.subgraph(graph.model.main())?;
    let base = graph.values.base(graph.model.main());
    for tensor in main.inputs.iter().chain(main.outputs.iter()) {
        let mut operand = graph.values.operand(base + tensor);
        if graph.values.storage(operand) == Some(Storage::File) {
            // Callers read outputs as typed slices, and the model promises no alignment.
            let sources = [operand, Operand::EMPTY];
            operand = graph.constant(operand.length().into(), sources, |[file, _], copy| copy.copy_from_slice(file))?;
        }
        put(graph, Endpoint { tensor, shape: graph.values[base + tensor].shape, operand });
    }
    Ok(())
}

fn write_at(plan: &mut [u8], offset: usize, bytes: &[u8]) {
    plan[offset..][..bytes.len()].copy_from_slice(bytes);
}

fn write_endpoint(graph: &Graph, position: usize, endpoint: Endpoint, plan: &mut [u8]) {
    let located = Endpoint { operand: graph.values.locate(endpoint.operand), ..endpoint };
    write_at(plan, size_of::<Header>() + position * size_of::<Endpoint>(), bytes_of(&located));
}

/// Writes the header, without its hashes, and the table of fills.
fn write_header(graph: &Graph, extents: &Extents, plan: &mut [u8]) -> Result<()> {
    let main = graph.model.subgraph(graph.model.main())?;
    let fills_start = size_of::<Header>() + (main.inputs.len() + main.outputs.len()) * size_of::<Endpoint>();
    let mut fill_count = 0;
    for fill in fills(graph) {
        write_at(plan, fills_start + fill_count * size_of::<Fill>(), bytes_of(&fill));
        fill_count += 1;
    }
    let header = Header {
        max_iterations: graph.settings.limits.get(Limit::LoopIterations),
        max_work: graph.settings.limits.get(Limit::MultiplyAdds),
        work: graph.work,
        model_hash: 0,
        main_graph: graph.model.main(),
        isa: graph.settings.target.isa.unwrap_or(Isa::Portable) as u8,
        version: VERSION,
        operators_hash: 0,
        inputs: main.inputs.len() as u32,
        outputs: main.outputs.len() as u32,
        fills: fill_count as u32,
        state_length: graph.values.state_length,
        workspace_length: extents.workspace_length,
        steps_start: extents.steps_start,
        steps_length: extents.steps_length,
    };
    write_at(plan, 0, bytes_of(&header));
    Ok(())
}

/// Writes `step` at the start of `bytes`, if there are any, and returns its length.
fn write_step(graph: &Graph, step: &Node, mut bytes: Option<&mut [u8]>) -> Result<u32> {
    let fields = step.fields();
    let (Found::Builtin(row) | Found::Custom(row)) = step.origin.found;
    let (row, kernel) = match step.code {
        Code::Own(kernels) => (row, kernels.reference),
        Code::Jump(kernel) => (row, kernel),
        #[cfg(feature = "fast")]
        Code::Shared(shared, _) => (shared as u16, StepHeader::SHARED),
        Code::Custom => (row, StepHeader::CUSTOM),
        Code::Observe => (0, StepHeader::OBSERVE),
        #[cfg(host)]
        Code::Block => (0, StepHeader::BLOCK),
        Code::Fused | Code::Removed | Code::End => return Ok(0),
    };
    let mut length = size_of::<StepHeader>();
    let mut put = |field: &[u8]| {
        if let Some(bytes) = &mut bytes {
            write_at(bytes, length, field);
        }
        length += field.len();
    };
    let mut counts = [0; 2];
    graph.visit_operands(step, &mut |operand, is_written| {
        put(bytes_of(&graph.values.locate(operand)));
        counts[usize::from(is_written)] += 1;
    })?;
    put(cast_slice(fields.parameters));
    let header = StepHeader {
        subgraph: step.origin.step.subgraph,
        operator: step.origin.step.operator,
        row,
        kernel,
        reads: counts[0],
        writes: counts[1] as u8,
        parameter_length: fields.parameters.len() as u16,
    };
    if let Some(bytes) = bytes {
        write_at(bytes, 0, bytes_of(&header));
    }
    Ok(length as u32)
}

/// Appends `step`: on a device to the plan, and on a host to the list of steps.
pub(crate) fn add_step(graph: &mut Graph, step: &Node) -> Result<()> {
    #[cfg(host)]
    if graph.is_on_host() {
        graph.kept().steps.push(step);
        return Ok(());
    }
    let stream = graph.sink.stream();
    let offset = (stream.extents.steps_start + stream.steps_length) as usize;
    let mut plan = stream.plan.take();
    let length = write_step(graph, step, plan.as_mut().map(|plan| &mut plan[offset..]));
    let stream = graph.sink.stream();
    stream.plan = plan;
    stream.last_parameters = offset + length? as usize - step.fields().parameters.len();
    advance(&mut stream.steps_length, length?.into(), 1).map(drop)
}

/// The position that jumps to the next node name: on a device its step's offset, and on a host its number.
pub(crate) fn position(graph: &mut Graph) -> u32 {
    if graph.is_on_host() { graph.nodes.ids().end } else { graph.sink.stream().steps_length }
}

/// What [`set_target`] knows the jump by that has just been added.
pub(crate) fn last_jump(graph: &mut Graph) -> u32 {
    if graph.is_on_host() {
        graph.nodes.ids().end.saturating_sub(1)
    } else {
        graph.sink.stream().last_parameters as u32
    }
}

/// Makes `jump` lead to the position `target`.
pub(crate) fn set_target(graph: &mut Graph, jump: u32, target: u32) {
    #[cfg(host)]
    if graph.is_on_host() {
        let mut node = graph.nodes.get(jump);
        *node.first_parameter_mut() = target;
        return graph.nodes.set(jump, &node);
    }
    if let Some(plan) = graph.sink.plan() {
        write_at(plan, jump as usize, bytes_of(&target));
    }
}

/// A plan that a device writes as nodes arrive. Without a buffer, it only counts.
pub(crate) struct Stream<'a> {
    plan: Option<&'a mut [u8]>,
    /// What counting found, once there is a plan to write.
    extents: Extents,
    alignment: u32,
    constants_end: u32,
    constant_count: u32,
    steps_length: u32,
    /// Where in the plan the parameters of the last step are.
    last_parameters: usize,
    pub(crate) scratch_start: u32,
    /// The most scratch that any operator has taken.
    pub(crate) scratch_length: u32,
    listener: Option<&'a mut dyn FnMut(Lowered)>,
}

impl<'a> Stream<'a> {
    pub(crate) fn counting(alignment: u32, listener: Option<&'a mut dyn FnMut(Lowered)>) -> Self {
        Self {
            plan: None,
            extents: Extents::default(),
            alignment,
            constants_end: 0,
            constant_count: 0,
            steps_length: 0,
            last_parameters: 0,
            scratch_start: 0,
            scratch_length: 0,
            listener,
        }
    }

    pub(crate) fn writing(alignment: u32, plan: &'a mut [u8], extents: Extents, scratch_start: u32) -> Self {
        let constants_end = extents.tables_end;
        Self { plan: Some(plan), extents, constants_end, scratch_start, ..Self::counting(alignment, None) }
    }

    pub(crate) fn reserve(&mut self, length: u64) -> Result<Operand> {
        self.constant_count += 1;
        let last = &mut self.extents.last_constant;
        if self.plan.is_some() && self.constant_count == last.turn {
            return Operand::new(Space::Plan, last.offset, length);
        }
        let range = advance(&mut self.constants_end, length, self.alignment)?;
        let length = length as u32;
        if self.plan.is_none()
            && (last.turn == 0 || padding(length, self.alignment) > padding(last.length, self.alignment))
        {
            *last = LastConstant { turn: self.constant_count, length, offset: 0 };
        }
        Operand::new(Space::Plan, range.start, length.into())
    }

    pub(crate) fn report(&mut self, lowered: Lowered) {
        if let Some(listener) = &mut self.listener {
            listener(lowered);
        }
    }
}

impl<'a> Sink<'a> {
    fn stream(&mut self) -> &mut Stream<'a> {
        match self {
            Self::Stream(stream) => stream,
            #[cfg(host)]
            Self::Kept(_) => unreachable!("only a device streams"),
        }
    }

    /// The plan that a device is writing, if it is.
    pub(crate) fn plan(&mut self) -> Option<&mut [u8]> {
        self.stream().plan.as_deref_mut()
    }
}

impl Extents {
    /// The extents of what a device has counted.
    pub(crate) fn of_stream(graph: &mut Graph, activations_end: u32) -> Result<Self> {
        endpoints(graph, |_, _| ())?;
        let tables_end = tables_end(graph)?;
        let stream = graph.sink.stream();
        // Counting starts constants and scratch at 0, as what comes before them is not known yet.
        let after = |mut start: u32, length: u32| match length {
            0 => Ok(start),
            _ => advance(&mut start, length.into(), stream.alignment).map(|range| range.end),
        };
        let last = stream.extents.last_constant;
        let padded_length = stream.constants_end.next_multiple_of(stream.alignment);
        let constants_end = after(tables_end, padded_length - padding(last.length, stream.alignment))?;
        let workspace_end = after(activations_end, stream.scratch_length)?;
        let extents = Self::new(tables_end, constants_end, stream.steps_length, workspace_end)?;
        Ok(Self { last_constant: LastConstant { offset: constants_end - last.length, ..last }, ..extents })
    }

    /// Writes the header and the tables of the plan whose steps a device has written.
    pub(crate) fn finish_stream(&self, graph: &mut Graph) -> Result<()> {
        let mut position = 0;
        endpoints(graph, |graph, endpoint| {
            let mut plan = graph.sink.stream().plan.take();
            write_endpoint(graph, position, endpoint, plan.as_deref_mut().unwrap_or_default());
            graph.sink.stream().plan = plan;
            position += 1;
        })?;
        let plan = graph.sink.stream().plan.take();
        write_header(graph, self, plan.unwrap_or_default())
    }
}

#[cfg(host)]
pub(crate) use kept::{Layout, move_targets};

#[cfg(host)]
mod kept {
    use alloc::vec;
    use alloc::vec::Vec;

    use super::*;
    use crate::graph::List;
    use crate::passes::fold::Schedule;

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
}
