//! Forms depth-first blocks for microcontrollers: chains of convolutions, pools and elementwise nodes that run row by row.
//!
//! The first layers of an image model have by far its largest tensors. Within a block those shrink to line buffers of a
//! few rows, and no row is computed twice, so the results are the same bytes. The idea is that of Alwani et al.,
//! *Fused-Layer CNN Accelerators* (2016). [`crate::plan::block`] runs a block.
//!
//! A row at a time costs a few instructions, so the pass finds the lowest peak of memory that blocks can reach, and then
//! the fewest nodes in blocks that reach it.

use alloc::vec;
use alloc::vec::Vec;

use bytemuck::cast_slice;
use edgerun_kernels::{Axis, Walk, Window};

use crate::graph::{Code, Graph, Node, NodeId, Storage};
use crate::plan::block::{MAX_STAGES, MAX_STEP_WORDS, OUTSIDE, Schedule, Stage};
use crate::plan::{Access, Operand, operation};

/// Turning to another row takes a few hundred instructions, which a shorter row would not be worth.
const MIN_ROW_BYTES: u32 = 256;
/// The small convolution takes two pixels at a time. In a row of odd length it does the work for one pixel more, which is
/// over 4% in a shorter one.
const MIN_ODD_WIDTH: u32 = 25;
/// Blocks are formed only if they save this fraction of the memory: one part in so many.
const MIN_SAVING: u64 = 16;
/// The rows of its result after which a block's line buffers are taken to be as full as they get, while blocks are
/// compared. Those that are chosen are then followed to their end.
const TRIAL_ROWS: u32 = 3;

operation! {
    /// The step before those of a block. Their stages are appended to it.
    struct Block {}
}

/// A node that can run row by row.
struct Member {
    id: NodeId,
    moment: u32,
    /// Its stage in a block of its own.
    stage: Stage,
    inputs: [Operand; 2],
    output: u32,
    width: u32,
}

/// Members that could be a block.
struct Candidate<'m> {
    members: &'m [Member],
    /// The bytes that are live while it runs.
    peak: u64,
}

/// Rewrites the values of each block that is worth forming, and returns its step with the node that it goes before.
pub(crate) fn form(graph: &mut Graph) -> Vec<(NodeId, Node)> {
    if !graph.settings.target.is_small || !super::fuse::is_enabled(graph) {
        return Vec::new();
    }
    let chains = chains(graph);
    let usage = Usage::of(graph);
    let mut candidates = Vec::new();
    for chain in &chains {
        for end in 2..=chain.len() {
            for start in end.saturating_sub(MAX_STAGES)..end - 1 {
                candidates.extend(Candidate::new(graph, &usage, &chain[start..end]));
            }
        }
    }
    let without_blocks = (0..usage.moments()).map(|moment| usage.between(moment, moment)).max().unwrap_or(0);
    let (lowest, _) = best_cover(&usage, &candidates, |cost, peak, _| cost.max(peak));
    if lowest > without_blocks - without_blocks / MIN_SAVING {
        return Vec::new();
    }
    let count_members = |cost: u64, peak, members| if peak > lowest { u64::MAX } else { cost.saturating_add(members) };
    let (_, chosen) = best_cover(&usage, &candidates, count_members);
    chosen.iter().rev().map(|candidate| apply(graph, candidate.members)).collect()
}

/// The runs of neighbouring nodes that can go row by row.
fn chains(graph: &Graph) -> Vec<Vec<Member>> {
    let mut chains = vec![Vec::<Member>::new()];
    for id in graph.nodes.ids().filter(|&id| !matches!(graph.nodes.code(id), Code::End | Code::Fused | Code::Removed)) {
        match (Member::new(graph, id), chains.last_mut()) {
            (Some(member), Some(chain)) => chain.push(member),
            (_, Some(chain)) if chain.is_empty() => {}
            _ => chains.push(Vec::new()),
        }
    }
    chains
}

/// Whether every window has a row of the input. One that lies wholly in the padding would hand its kernel no image.
fn meets_input(rows: &Axis) -> bool {
    let last_start = u64::from(rows.output - 1) * u64::from(rows.stride);
    u64::from(rows.padding) < rows.span(1) && last_start < u64::from(rows.padding + rows.input)
}

/// Whether `stage`, whose rows have `width` pixels, takes hardly more instructions row by row than whole.
fn is_efficient(stage: &Stage, width: u32) -> bool {
    let wastes_a_pixel = stage.has_window == 1 && width % 2 == 1 && width < MIN_ODD_WIDTH;
    stage.input_row_bytes.max(stage.output_row_bytes) >= MIN_ROW_BYTES && !wastes_a_pixel
}

impl Member {
    fn new(graph: &Graph, id: NodeId) -> Option<Self> {
        let mut node = graph.nodes.get(id);
        let access = graph.kernel_of(&node).filter(|_| super::fuse::is_free(&node))?.access;
        let input_count = match access {
            Access::Any => return None,
            Access::Unary | Access::Window => 1,
            Access::Binary => 2,
        };
        let window = (access == Access::Window).then(|| *node.first_parameter_mut::<Window>());
        let fields = node.fields();
        let (inputs, constants) = fields.reads.split_at(input_count);
        let output = fields.writes[0].number()?;
        let [1, height, width, _] = *graph.values[output].shape else { return None };
        let rows = window.map_or(Axis::pointwise(height), |window| window.rows);
        let stage = Stage {
            rows,
            input_row_bytes: inputs[0].length() / rows.input,
            output_row_bytes: fields.writes[0].length() / height,
            producers: [OUTSIDE; 2],
            inputs: input_count as u8,
            has_window: window.is_some().into(),
        };

        let is_not_broadcast = |input: &Operand| {
            let has_same_shape =
                input.number().is_some_and(|number| graph.values[number].shape == graph.values[output].shape);
            has_same_shape && input.length() == inputs[0].length()
        };
        let has_rows = window.is_some() || inputs.iter().all(is_not_broadcast);
        let fits_copy = 2 * (fields.reads.len() + fields.writes.len()) + fields.parameters.len() / 4 <= MAX_STEP_WORDS;
        let has_constant_rest = constants.iter().all(|&constant| graph.values.is_constant(constant));
        let can_go_by_rows = has_rows && meets_input(&rows) && fits_copy && has_constant_rest;
        (can_go_by_rows && is_efficient(&stage, width)).then(|| Self {
            id,
            moment: node.origin.moment,
            stage,
            inputs: [inputs[0], inputs.get(1).copied().unwrap_or(Operand::EMPTY)],
            output,
            width,
        })
    }
}

/// The stages of `members` as one block, if only they read the results of all but the last.
fn stages(graph: &Graph, members: &[Member]) -> Option<Vec<Stage>> {
    let mut reads = [0; MAX_STAGES];
    let mut stages = Vec::new();
    for member in members {
        let mut stage = member.stage;
        for (producer, input) in stage.producers.iter_mut().zip(member.inputs) {
            if let Some(position) = members.iter().position(|other| Some(other.output) == input.number()) {
                *producer = position as u8;
                reads[position] += 1;
            }
        }
        stages.push(stage);
    }
    let is_private = |(member, reads): (&Member, u8)| {
        reads > 0 && graph.values.readers(graph.values.operand(member.output)) == Some(reads)
    };
    members[..members.len() - 1].iter().zip(reads).all(is_private).then_some(stages)
}

/// The bytes of each stage's line buffer, up to where the last stage has computed `rows`.
fn line_buffers(stages: &[Stage], rows: u32) -> Vec<u32> {
    let last = stages.len() - 1;
    let mut buffers = vec![0; last];
    let mut schedule = Schedule::new(stages);
    while let Some(index) = schedule.next_stage().filter(|_| schedule.done[last] < rows) {
        if let Some(buffer) = buffers.get_mut(index) {
            let held = schedule.done[index] + 1 - schedule.oldest_needed(index);
            *buffer = (held * stages[index].output_row_bytes).max(*buffer);
        }
        schedule.done[index] += 1;
    }
    buffers
}

impl<'m> Candidate<'m> {
    fn new(graph: &Graph, usage: &Usage, members: &'m [Member]) -> Option<Self> {
        let (last, earlier) = members.split_last()?;
        let buffers: u64 = line_buffers(&stages(graph, members)?, TRIAL_ROWS).into_iter().map(u64::from).sum();
        let whole: u64 = earlier.iter().map(|member| u64::from(graph.values[member.output].length)).sum();
        Some(Self { members, peak: usage.between(members[0].moment, last.moment) - whole + buffers })
    }

    fn last_moment(&self) -> u32 {
        self.members[self.members.len() - 1].moment
    }
}

/// How many bytes of activations are needed when, as running sums over the moments.
struct Usage {
    /// Of those that start before each moment, and of those that end before it.
    started: Vec<u64>,
    ended: Vec<u64>,
}

impl Usage {
    fn of(graph: &Graph) -> Self {
        let last_node = graph.nodes.ids().last();
        let last_moment = last_node.map_or(0, |id| graph.nodes.get(id).origin.moment) as usize;
        let records = graph.values.tables.records.iter();
        let records = records.filter(|record| matches!(record.storage(), Storage::Activation { .. }));
        let moments = records.clone().map(|record| record.first as usize).fold(last_moment, usize::max) + 1;
        let mut usage = Self { started: vec![0; moments + 1], ended: vec![0; moments + 1] };
        for record in records {
            usage.started[record.first as usize + 1] += u64::from(record.length);
            usage.ended[(record.last as usize).min(moments - 1) + 1] += u64::from(record.length);
        }
        for moment in 0..moments {
            usage.started[moment + 1] += usage.started[moment];
            usage.ended[moment + 1] += usage.ended[moment];
        }
        usage
    }

    fn moments(&self) -> u32 {
        self.started.len() as u32 - 1
    }

    /// The bytes that are needed at any moment from `first` to `last`.
    fn between(&self, first: u32, last: u32) -> u64 {
        self.started[last as usize + 1] - self.ended[first as usize]
    }
}

/// The cheapest way to cover all moments with candidates and single moments, by dynamic programming, with its candidates
/// from the last to the first. `extend` adds to a cost one more piece, given its peak and its number of members.
fn best_cover<'c, 'm>(
    usage: &Usage,
    candidates: &'c [Candidate<'m>],
    extend: impl Fn(u64, u64, u64) -> u64,
) -> (u64, Vec<&'c Candidate<'m>>) {
    // For all moments before each: the lowest cost, and the candidate with which that cover ends.
    let mut best = vec![(0, None)];
    let mut candidates = candidates.iter().peekable();
    for moment in 0..usage.moments() {
        let mut choice = (extend(best[moment as usize].0, usage.between(moment, moment), 0), None);
        while let Some(candidate) = candidates.next_if(|candidate| candidate.last_moment() == moment) {
            let before = best[candidate.members[0].moment as usize].0;
            let cost = extend(before, candidate.peak, candidate.members.len() as u64);
            if cost < choice.0 {
                choice = (cost, Some(candidate));
            }
        }
        best.push(choice);
    }
    let mut chosen = Vec::new();
    let mut end = best.len() - 1;
    while end > 0 {
        chosen.extend(best[end].1);
        end = best[end].1.map_or(end - 1, |candidate| candidate.members[0].moment as usize);
    }
    (best[best.len() - 1].0, chosen)
}

/// Makes `members` a block, and returns its step with the node that it goes before.
fn apply(graph: &mut Graph, members: &[Member]) -> (NodeId, Node) {
    let stages = stages(graph, members).expect("the members were a candidate");
    for (member, length) in members.iter().zip(line_buffers(&stages, u32::MAX)) {
        graph.values[member.output].length = length;
    }
    let first = &members[0];
    let last = &members[members.len() - 1];
    for member in members {
        // The members take turns, so all that they touch is needed throughout.
        for number in member.inputs.iter().filter_map(|input| input.number()).chain([member.output]) {
            graph.values.keep_until(number, last.moment);
        }
        let output = &mut graph.values[member.output];
        output.first = output.first.min(first.moment);
        if member.stage.inputs == 2 {
            let row_elements = member.width * output.shape[3];
            let mut node = graph.nodes.get(member.id);
            *node.first_parameter_mut() = Walk::new([0, 0], [(row_elements, [1, 1])].into_iter());
            graph.nodes.set(member.id, &node);
        }
    }
    let mut block = Node::new(graph.nodes.get(first.id).origin, Code::Block, &Block {});
    block.append(cast_slice(&stages));
    (first.id, block)
}
