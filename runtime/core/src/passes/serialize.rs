//! Lays out the plan and writes it: the header, the tables, the constants and the steps. Values become addresses here.

#[cfg(host)]
mod layout;
mod stream;

use bytemuck::{bytes_of, cast_slice};
use edgerun_kernels::Isa;

#[cfg(host)]
pub(crate) use self::layout::{Layout, move_targets};
pub(crate) use self::stream::Stream;
use crate::error::Result;
use crate::graph::{Code, Graph, Node, Record, Storage};
use crate::operator_set::Found;
use crate::plan::{Endpoint, Fill, Header, Operand, Space, StepHeader, VERSION, advance};
use crate::{ALIGNMENT, Error, Limit, Sizes};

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
/// most padding goes last, and the plan's size does not depend on the order in which the constants are asked for. That
/// keeps it within the size of the first release's plan, which had them in another order.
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
        let arena = plan as u64 + workspace as u64 + graph.borrowed_bytes;
        graph.settings.limits.check(Limit::ArenaBytes, arena).map_err(Error::Graph)?;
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
        #[cfg(full_host)]
        if graph.is_in_session() {
            operand = graph.kept().ragged.output(base + tensor).map_or(operand, |output| output.elements);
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
        #[cfg(full_host)]
        Code::Ragged(kernel) => (row, StepHeader::FIRST_RAGGED + kernel as u8),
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
    stream::add_step(graph, step)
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
