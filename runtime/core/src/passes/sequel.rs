//! Makes a step a *sequel* of the fast convolution before it, which then applies it to each band of its results.
//!
//! It is a fusion, but of steps: only once kernels are chosen is it known which products became convolutions.

use edgerun_kernels::Walk;
use edgerun_kernels::reference::elementwise::Add;
use edgerun_model::{Builtin, TensorType};

use super::fuse;
use crate::error::Result;
use crate::graph::{Graph, Node, Storage};
use crate::ops::operations::*;
use crate::plan::Operand;

/// A row of one value for each channel is repeated to at least this many, so that its loop runs in whole vectors.
const REPEATED_VALUES: u32 = 512;

/// A step as a sequel.
struct Follower {
    sequel: Sequel,
    other: Other,
    output: Operand,
}

/// What a sequel reads besides the convolution's results.
#[derive(Clone, Copy)]
enum Other {
    /// A table, a tensor of the results' shape, or nothing.
    AsItIs(Operand),
    /// A constant with a float for each channel, or one for all.
    Row(Operand),
}

/// Has the last step do the work of `step` too, and says whether it can.
pub(super) fn join(graph: &mut Graph, step: &Node) -> Result<bool> {
    let Some((last_id, last, open)) = open_step_before(graph, step) else { return Ok(false) };
    let results = open.output();
    let Some(Follower { sequel, other, output }) = follower(graph, step, results, open.channels()) else {
        return Ok(false);
    };
    let (Other::AsItIs(read) | Other::Row(read)) = other;
    let reads_results_twice = read.number().map(|number| graph.values.holder(number)) == results.number();
    // Only an operator's last step writes a tensor, so no later one at this moment needs the results.
    let is_whole_operator = output.length() == results.length() && graph.tensor(&step.origin, output).is_some();
    let (Some(results_number), Some(output_number)) = (results.number(), output.number()) else { return Ok(false) };
    if reads_results_twice || !is_whole_operator {
        return Ok(false);
    }

    let other = match other {
        Other::AsItIs(operand) => operand,
        Other::Row(row) => repeated(graph, row, results)?,
    };
    let parameters = graph.table(1, move |slot: &mut [Sequel]| slot[0] = sequel)?;
    graph.values[results_number].set_storage(Storage::Fused);
    for number in [output_number, graph.values.holder(output_number)] {
        graph.values[number].first = graph.values[number].first.min(last.origin.moment);
    }
    graph.kept().steps.set(last_id, &open.followed_by(SequelOperands { parameters, other }, output));
    Ok(true)
}

/// The last step, if it is a convolution whose results nothing needs after `step`.
fn open_step_before(graph: &mut Graph, step: &Node) -> Option<(u32, Node, OpenStep)> {
    (graph.has_ample_room() && fuse::is_enabled(graph) && fuse::is_free(step)).then_some(())?;
    let last_id = graph.kept().steps.len().checked_sub(1)?;
    let last = graph.kept().steps.get(last_id);
    let open = OpenStep::of(&last)?;
    let record = &graph.values[open.output().number()?];
    let is_last_reader = matches!(record.storage(), Storage::Activation { .. }) && record.last <= step.origin.moment;
    let is_neighbour = last.origin.step.subgraph == step.origin.step.subgraph && fuse::is_free(&last);
    (is_last_reader && is_neighbour && !graph.is_subgraph_output(&step.origin, open.output()))
        .then_some((last_id, last, open))
}

/// `step` as a sequel, if it is a function of `results`.
fn follower(graph: &Graph, step: &Node, results: Operand, channels: u32) -> Option<Follower> {
    let builtin = graph.builtin(step);
    let element = graph.tensor(&step.origin, results)?.element;
    if let Some(Lookup { input, table, output }) = step.get() {
        return (input == results).then(|| Follower {
            sequel: Sequel::new(Effect::Table),
            other: Other::AsItIs(table),
            output,
        });
    }
    if let Some(Unary::<f32> { input, output, parameters: slope }) = step.get() {
        let effect = match builtin {
            Builtin::LEAKY_RELU => Effect::LeakyRelu,
            Builtin::HARD_SWISH => Effect::HardSwish,
            Builtin::LOGISTIC if slope == Logistic::TIMES_INPUT => Effect::Swish,
            Builtin::LOGISTIC => Effect::Logistic,
            _ => return None,
        };
        let mut sequel = Sequel::new(effect);
        sequel.slope = slope;
        return (input == results).then_some(Follower { sequel, other: Other::AsItIs(Operand::EMPTY), output });
    }
    if let Some(Pairwise::<Add> { left, right, output, parameters: mut add, .. }) = step.get() {
        let mut sequel = Sequel::new(match (builtin, element) {
            (Builtin::ADD, TensorType::Int8) => Effect::AddInt8,
            (Builtin::ADD, TensorType::Uint8) => Effect::AddUint8,
            _ => return None,
        });
        let (side, other) = other_operand([left, right], results)?;
        if side == 0 {
            add.zero_points.reverse();
            add.multipliers.reverse();
        }
        sequel.add = add;
        return (other.length() == results.length()).then_some(Follower {
            sequel,
            other: Other::AsItIs(other),
            output,
        });
    }

    let Pairwise::<Bounds> { left, right, output, walk, parameters: bounds } = step.get()?;
    let (side, other) = other_operand([left, right], results).filter(|_| element == TensorType::Float32)?;
    let mut sequel = Sequel::new(match builtin {
        Builtin::ADD => Effect::Add,
        Builtin::MUL => Effect::Mul,
        // A RELU that was fused into it would have set its bounds.
        Builtin::PRELU if side == 1 && bounds.min == f32::NEG_INFINITY => Effect::Prelu,
        _ => return None,
    });
    sequel.bounds = bounds;
    let other = match other.length() == results.length() {
        true => Other::AsItIs(other),
        false => {
            (graph.values.is_constant(other) && is_row(&walk, side, other, channels)).then_some(Other::Row(other))?
        }
    };
    Some(Follower { sequel, other, output })
}

/// The operand that is not `results`, and its side.
fn other_operand(operands: [Operand; 2], results: Operand) -> Option<(usize, Operand)> {
    let side = 1 - operands.iter().position(|&operand| operand == results)?;
    Some((side, operands[side]))
}

/// Whether `walk` goes through the floats of `operand`, on its `side`, a whole number of times in every `channels`.
fn is_row(walk: &Walk, side: usize, operand: Operand, channels: u32) -> bool {
    let count = operand.length() / size_of::<f32>() as u32;
    let is_innermost = count == 1 || walk.row_length() == count as usize && walk.row_strides()[side] == 1;
    is_innermost && channels.is_multiple_of(count)
}

/// A constant with `row` several times over, but no longer than `results`.
fn repeated(graph: &mut Graph, row: Operand, results: Operand) -> Result<Operand> {
    /// So many rows fill whole vectors, whatever their length.
    const LANES: u32 = 16;
    let count = row.length() / size_of::<f32>() as u32;
    let step = if count.is_multiple_of(LANES) { 1 } else { LANES };
    let rows = REPEATED_VALUES.div_ceil(count).next_multiple_of(step).min(results.length() / row.length());
    graph.constant(u64::from(rows) * u64::from(row.length()), [row, Operand::EMPTY], |[row, _], rows| {
        rows.chunks_exact_mut(row.len()).for_each(|copy| copy.copy_from_slice(row));
    })
}
