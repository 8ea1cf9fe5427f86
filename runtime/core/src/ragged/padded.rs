//! Operators whose ordinary kernels can run on the whole room of a ragged value.
//!
//! What is left to do is to say where the ragged axes go, and to fill the spare room with something harmless if a
//! kernel could trip over it or mix it in.

use alloc::vec::Vec;

use edgerun_kernels::MAX_RANK;
use edgerun_kernels::reference::movement::BadIndex;
use edgerun_model::{Builtin, options};

use super::build::{Filler, Size, Tensor, lay_out, set_sizes};
use super::kernels::{Calculation, Kernel, size_at};
use super::{Ordinary, UNSUPPORTED_INPUT, tracking};
use crate::error::{Result, ensure};
use crate::lower::Lowering;
use crate::ops::indices::Indices;
use crate::plan::{Call, Flow, Operand, Outcome, operation};
use crate::shape::{axis, axis_set};

/// The first sizes of an operator's outputs. One that is absent is as the ordinary lowering has it.
type Sizes = Vec<Option<Size>>;

/// None if `builtin` is not among these operators.
pub(super) fn lower(op: &mut Lowering, builtin: Builtin, ordinary: Ordinary) -> Option<Result<()>> {
    use Builtin as B;
    let (ragged_inputs, sizes): (&[usize], _) = match builtin {
        B::ABS
        | B::CAST
        | B::CEIL
        | B::COS
        | B::DEQUANTIZE
        | B::ELU
        | B::EXP
        | B::FLOOR
        | B::GELU
        | B::HARD_SWISH
        | B::LEAKY_RELU
        | B::LOG
        | B::LOGICAL_NOT
        | B::LOGISTIC
        | B::NEG
        | B::QUANTIZE
        | B::RELU
        | B::RELU6
        | B::RELU_0_TO_1
        | B::RELU_N1_TO_1
        | B::ROUND
        | B::SIGN
        | B::SIN
        | B::SQUARE
        | B::TANH
        | B::ZEROS_LIKE => (&[0], keeping(op, 0, |_, _| true)),
        B::SQRT | B::RSQRT => (&[0], filled(op, 0, Filler::Zero).map(|input| some(&input.sizes))),
        B::ADD
        | B::SUB
        | B::MUL
        | B::MAXIMUM
        | B::MINIMUM
        | B::SQUARED_DIFFERENCE
        | B::PRELU
        | B::ATAN2
        | B::EQUAL
        | B::NOT_EQUAL
        | B::LESS
        | B::LESS_EQUAL
        | B::GREATER
        | B::GREATER_EQUAL
        | B::LOGICAL_AND
        | B::LOGICAL_OR => (&[0, 1], broadcast(op, 2, None)),
        B::DIV | B::FLOOR_DIV | B::FLOOR_MOD | B::POW => (&[0, 1], broadcast(op, 2, Some(1))),
        B::SELECT | B::SELECT_V2 => (&[0, 1, 2], broadcast(op, 3, None)),
        B::SOFTMAX | B::LOG_SOFTMAX | B::L2_NORMALIZATION | B::FULLY_CONNECTED => {
            (&[0], keeping(op, 0, |axis, rank| axis + 1 < rank))
        }
        B::CONV_2D
        | B::DEPTHWISE_CONV_2D
        | B::AVERAGE_POOL_2D
        | B::MAX_POOL_2D
        | B::RESIZE_BILINEAR
        | B::RESIZE_NEAREST_NEIGHBOR => (&[0], keeping(op, 0, |axis, _| axis == 0)),
        B::SPLIT => (&[1], keeping_all_but(op, 1, 0)),
        B::SPLIT_V => (&[0], keeping_all_but(op, 0, 2)),
        B::REVERSE_V2 | B::CUMSUM => (&[0], keeping_all_but(op, 0, 1)),
        B::SUM | B::REDUCE_ANY => (&[0], reduce(op, Some(Filler::Zero))),
        B::REDUCE_PROD | B::REDUCE_ALL => (&[0], reduce(op, Some(Filler::One))),
        B::REDUCE_MAX | B::ARG_MAX => (&[0], reduce(op, Some(Filler::Lowest))),
        B::REDUCE_MIN | B::ARG_MIN => (&[0], reduce(op, Some(Filler::Highest))),
        B::MEAN => (&[0], reduce(op, None)),
        B::RANK => (&[0], Tensor::input(op, 0).map(|_| Sizes::new())),
        B::SQUEEZE | B::UNPACK | B::EXPAND_DIMS | B::ONE_HOT | B::TRANSPOSE => (&[0], rearranged(op, builtin)),
        B::GATHER | B::GATHER_ND => (&[0, 1], gather(op, builtin == B::GATHER_ND)),
        B::TOPK_V2 => (&[0], top(op)),
        B::NON_MAX_SUPPRESSION_V4 | B::NON_MAX_SUPPRESSION_V5 => (&[0, 1], suppress(op)),
        _ => return None,
    };
    Some(sizes.and_then(|sizes| finish(op, ragged_inputs, &sizes, ordinary)))
}

fn finish(op: &mut Lowering, ragged_inputs: &[usize], sizes: &Sizes, ordinary: Ordinary) -> Result<()> {
    for position in (0..op.operator.inputs.len()).filter(|position| !ragged_inputs.contains(position)) {
        let other = op.input(position).map_or(Operand::EMPTY, |other| other.operand);
        ensure(!op.knowledge().is_ragged(other), UNSUPPORTED_INPUT)?;
    }
    let first_node = op.node_ids().end;
    ordinary(op)?;
    for position in 0..op.operator.outputs.len() {
        let output = op.lowered_output(position).ok_or(UNSUPPORTED_INPUT)?;
        // The count that suppression gives beside its lists has no axes.
        if output.shape.is_empty() && position > 0 && !sizes.is_empty() {
            tracking::follow(op, first_node)?;
            continue;
        }
        ensure(sizes.len() <= output.shape.len(), UNSUPPORTED_INPUT)?;
        let own = |(axis, &room): (usize, &u32)| sizes.get(axis).copied().flatten().unwrap_or(Size::fixed(room));
        set_sizes(op, &output, &Vec::from_iter(output.shape.iter().enumerate().map(own)))?;
    }
    Ok(())
}

fn some(sizes: &[Size]) -> Sizes {
    sizes.iter().copied().map(Some).collect()
}

/// Input `position`, which the ordinary lowering then sees with `filler` in its spare room.
fn filled<'a>(op: &mut Lowering<'_, '_, 'a>, position: usize, filler: Filler) -> Result<Tensor<'a>> {
    let input = Tensor::input(op, position)?;
    let value = input.filled_up(op, filler)?;
    op.substitute(position, value);
    Ok(input)
}

/// The outputs keep the ragged axes of input `position`, which must be among those that `may_be_ragged`.
fn keeping(op: &mut Lowering, position: usize, may_be_ragged: impl Fn(usize, usize) -> bool) -> Result<Sizes> {
    let input = Tensor::input(op, position)?;
    let kept = input.sizes.iter().enumerate().map(|(axis, &size)| match size.is_fixed() {
        true => Ok(None),
        false => ensure(may_be_ragged(axis, input.sizes.len()), UNSUPPORTED_INPUT).and(Ok(Some(size))),
    });
    kept.collect()
}

/// [`keeping`] for an operator that works along the axes which input `axes` lists.
fn keeping_all_but(op: &mut Lowering, position: usize, axes: usize) -> Result<Sizes> {
    let is_worked_along = axis_set(&op.ints(axes)?, op.shape_of(position)?.len())?;
    keeping(op, position, |axis, _| !is_worked_along(axis))
}

/// Brings `count` inputs to one shape. The spare room of a `divisor` gets ones.
fn broadcast(op: &mut Lowering, count: usize, divisor: Option<usize>) -> Result<Sizes> {
    let mut inputs = (0..count).map(|position| Tensor::input(op, position)).collect::<Result<Vec<_>>>()?;
    let rank = inputs.iter().map(|input| input.sizes.len()).fold(0, usize::max);
    // SELECT runs a condition of one dimension along the first axis.
    if op.operator.code == edgerun_model::OpCode::Builtin(Builtin::SELECT) && inputs[0].sizes.len() == 1 {
        inputs[0] = (1..rank).try_fold(inputs[0].clone(), Tensor::with_axis)?;
    }
    let inputs = inputs.into_iter().map(|input| input.with_rank(rank)).collect::<Result<Vec<_>>>()?;
    let mut sizes = alloc::vec![Size::fixed(1); rank];
    for input in &inputs {
        for (size, &own) in sizes.iter_mut().zip(&input.sizes) {
            *size = size.with(op, Calculation::Broadcast, own)?;
        }
    }
    for (position, input) in inputs.iter().enumerate() {
        let fits = input.sizes.iter().zip(&sizes).all(|(own, size)| own.is(1) || own.quantity == size.quantity);
        if !fits || divisor == Some(position) && input.is_ragged() {
            let spread = input.spread(op, &sizes, Filler::One)?;
            op.substitute(position, spread.value);
        }
    }
    Ok(some(&sizes))
}

/// A reduction can run along a ragged axis if there is a `neutral` element.
fn reduce(op: &mut Lowering, neutral: Option<Filler>) -> Result<Sizes> {
    let input = Tensor::input(op, 0)?;
    let is_reduced = axis_set(&op.ints(1)?, input.sizes.len())?;
    let sizes = input.sizes.iter().copied().enumerate();
    if sizes.clone().any(|(axis, size)| is_reduced(axis) && !size.is_fixed()) {
        let is_scaled_product = matches!(neutral, Some(Filler::One)) && !input.value.quantization.scales.is_empty();
        let value = input.filled_up(op, neutral.filter(|_| !is_scaled_product).ok_or(UNSUPPORTED_INPUT)?)?;
        op.substitute(0, value);
    }
    let keeps_axes = op.options::<options::Reducer>()?.keep_dims;
    let kept = sizes.filter(|&(axis, _)| keeps_axes || !is_reduced(axis));
    Ok(kept.map(|(axis, size)| (!is_reduced(axis)).then_some(size)).collect())
}

/// Operators that drop, add or reorder axes.
fn rearranged(op: &mut Lowering, builtin: Builtin) -> Result<Sizes> {
    let mut sizes = some(&Tensor::input(op, 0)?.sizes);
    let rank = sizes.len();
    let dropped = match builtin {
        Builtin::TRANSPOSE => return op.ints(1)?.iter().map(|&index| Ok(sizes[axis(index, rank)?])).collect(),
        Builtin::EXPAND_DIMS | Builtin::ONE_HOT => {
            let index =
                if builtin == Builtin::ONE_HOT { op.options::<options::OneHot>()?.axis.into() } else { op.int(1)? };
            sizes.insert(axis(index, rank + 1)?, None);
            return Ok(sizes);
        }
        Builtin::UNPACK => alloc::vec![op.options::<options::Unpack>()?.axis.into()],
        _ => Vec::from_iter(op.options::<options::Squeeze>()?.axes.iter().take(MAX_RANK).map(i64::from)),
    };
    // Without a list of axes, the data would decide the rank.
    let is_dropped = axis_set(&dropped, rank)?;
    let drops_fixed = (0..rank).all(|axis| !is_dropped(axis) || sizes[axis].is_some_and(Size::is_fixed));
    ensure(drops_fixed && !dropped.is_empty(), UNSUPPORTED_INPUT)?;
    Ok((0..rank).filter(|&axis| !is_dropped(axis)).map(|axis| sizes[axis]).collect())
}

operation! {
    /// Fails if an index is past the real size of its axis. The indices run over `count` axes in turn.
    struct CheckIndices {
        reads { indices: Operand, places: [Operand; MAX_RANK] }
        parameters { fixed: [u32; MAX_RANK], count: u32, width: u32 }
    }
}

pub(super) fn run_check(call: Call) -> Outcome {
    let CheckIndices { indices, places, fixed, count, width } = call.operation();
    let (reads, []) = call.open([]);
    let indices = Indices::new(reads.bytes(indices), width);
    for (position, axis) in (0..indices.len()).zip((0..count as usize).cycle()) {
        let index = indices.get(position);
        // The spare room is negative. A real index that is, fails in the gather itself.
        if index >= 0 {
            BadIndex::check(index, size_at(&reads, places[axis], fixed[axis]))?;
        }
    }
    Ok(Flow::Next)
}

/// GATHER, or with indices that run over several axes, GATHER_ND.
fn gather(op: &mut Lowering, is_nd: bool) -> Result<Sizes> {
    let options: options::Gather = op.options()?;
    let input = Tensor::input(op, 0)?.sizes;
    let indices = filled(op, 1, Filler::Zero)?;
    let (axes, picks) = match indices.sizes.split_last() {
        Some((depth, picks)) if is_nd => {
            ensure(depth.is_fixed() && depth.room() as usize <= input.len(), UNSUPPORTED_INPUT)?;
            (0..depth.room() as usize, picks)
        }
        _ => {
            let along = axis(options.axis.into(), input.len())?;
            let shared =
                usize::try_from(options.batch_dims).ok().filter(|&shared| shared <= along.min(indices.sizes.len()));
            let (batches, picks) = indices.sizes.split_at(shared.ok_or(UNSUPPORTED_INPUT)?);
            ensure(batches.iter().zip(&input).all(|(a, b)| a.quantity == b.quantity), UNSUPPORTED_INPUT)?;
            (along..along + 1, picks)
        }
    };
    if !input[axes.clone()].iter().all(|size| size.is_fixed()) {
        let marked = indices.filled_up(op, Filler::Lowest)?.indices()?;
        let (places, fixed) = lay_out(&input[axes.clone()], 0);
        let check =
            CheckIndices { indices: marked.operand, places, fixed, count: axes.len() as u32, width: marked.width() };
        op.emit_ragged(Kernel::CheckIndices, &check)?;
    }
    Ok(some(&[&input[..axes.start], picks, &input[axes.end..]].concat()))
}

/// TOPK_V2. The spare room loses every tie, as it comes last.
fn top(op: &mut Lowering) -> Result<Sizes> {
    let mut sizes = filled(op, 0, Filler::Lowest)?.sizes;
    let depth = sizes.pop().ok_or(UNSUPPORTED_INPUT)?;
    let wanted = op.input(1)?.scalar()?;
    let count = Size::take(op, &wanted, 0, Some(depth.room()))?.with(op, Calculation::AtMost, depth)?;
    op.substitute_bound(1, count.room());
    sizes.push(count);
    Ok(some(&sizes))
}

/// NON_MAX_SUPPRESSION. Its lists are as long as its third input says, however many boxes it keeps.
fn suppress(op: &mut Lowering) -> Result<Sizes> {
    let boxes = Tensor::input(op, 0)?;
    let scores = Tensor::input(op, 1)?;
    let ([box_count, corners], [score_count]) = (&boxes.sizes[..], &scores.sizes[..]) else {
        return Err(boxes.value.wrong_shape("4 values for each score"));
    };
    ensure(corners.is_fixed(), UNSUPPORTED_INPUT)?;
    let count = box_count.with(op, Calculation::Equal, *score_count)?;
    let boxes = boxes.spread(op, &[count, *corners], Filler::Zero)?;
    let scores = scores.spread(op, &[count], Filler::Lowest)?;
    op.substitute(0, boxes.value);
    op.substitute(1, scores.value);
    let wanted = op.input(2)?.scalar()?;
    let rows = Size::take(op, &wanted, 0, None)?;
    op.substitute_bound(2, rows.room());
    Ok(some(&[rows]))
}
