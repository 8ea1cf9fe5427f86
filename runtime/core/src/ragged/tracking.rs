//! Follows what the small integer tensors of shape arithmetic can hold.

use alloc::vec::Vec;

use edgerun_model::{Builtin, OpCode, TensorType, options};

use super::Knowledge;
use super::quantity::Quantity;
use crate::error::Result;
use crate::graph::{EARLY_ELEMENTS, NodeId};
use crate::lower::{Lowering, Value};
use crate::ops::operations::{Join, StridedCopy};

fn is_small_integers(value: &Value) -> bool {
    matches!(value.element, TensorType::Int32 | TensorType::Int64) && value.shape.count() <= EARLY_ELEMENTS
}

/// What each element of `value` can be, if it is a small integer tensor.
pub(super) fn elements_of(op: &mut Lowering, value: &Value) -> Option<Vec<Quantity>> {
    let count = is_small_integers(value).then_some(value.shape.count() as usize)?;
    if let Ok(known) = (0..count).map(|index| op.known_int(value, index).map(Quantity::exactly)).collect() {
        return Some(known);
    }
    let knowledge = op.knowledge();
    let tracked = value.operand.number().and_then(|number| knowledge.elements.get(&number));
    let tracked = tracked.filter(|elements| elements.len() == count).cloned();
    Some(tracked.unwrap_or_else(|| (0..count).map(|_| knowledge.unknown()).collect()))
}

fn elements_at(op: &mut Lowering, position: usize) -> Option<Vec<Quantity>> {
    let input = op.input(position).ok()?;
    elements_of(op, &input)
}

pub(super) fn note(op: &mut Lowering, value: &Value, elements: Vec<Quantity>) {
    op.knowledge().elements.extend(value.operand.number().map(|number| (number, elements)));
}

/// Notes what the outputs of an operator can be, whose ordinary nodes start at `first_node`.
pub(super) fn follow(op: &mut Lowering, first_node: NodeId) -> Result<()> {
    let OpCode::Builtin(builtin) = op.operator.code else { return Ok(()) };
    for position in 0..op.operator.outputs.len().min(EARLY_ELEMENTS as usize) {
        if matches!(op.declared_output_type(position)?, TensorType::Int32 | TensorType::Int64)
            && let Some(output) =
                op.lowered_output(position).filter(|output| is_small_integers(output) && !output.is_constant)
            && let Some(elements) = results(op, builtin, &output, first_node)
        {
            note(op, &output, elements);
        }
    }
    Ok(())
}

type Arithmetic = fn(&mut Knowledge, Quantity, Quantity) -> Quantity;

fn results(op: &mut Lowering, builtin: Builtin, output: &Value, first_node: NodeId) -> Option<Vec<Quantity>> {
    use Builtin as B;
    let is_clamped = [
        op.options::<options::Add>().ok()?.activation,
        op.options::<options::Sub>().ok()?.activation,
        op.options::<options::Mul>().ok()?.activation,
    ] != [0; 3];
    match builtin {
        _ if is_clamped => None,
        B::RESHAPE | B::SQUEEZE | B::EXPAND_DIMS | B::CAST => elements_at(op, 0),
        B::PACK | B::UNPACK | B::CONCATENATION | B::SLICE | B::STRIDED_SLICE | B::SPLIT | B::SPLIT_V | B::TRANSPOSE => {
            moved(op, output, first_node)
        }
        B::GATHER if op.input(0).ok()?.shape.len() == 1 => {
            let list = elements_at(op, 0)?;
            elements_at(op, 1)?
                .into_iter()
                .map(|index| list.get(usize::try_from(index.exact()?).ok()?).copied())
                .collect()
        }
        B::ADD => paired(op, 0, output, Knowledge::sum),
        B::SUB => paired(op, 0, output, Knowledge::difference),
        B::MUL => paired(op, 0, output, Knowledge::product),
        B::FLOOR_DIV => paired(op, 0, output, Knowledge::quotient),
        B::MINIMUM => paired(op, 0, output, Knowledge::minimum),
        B::MAXIMUM => paired(op, 0, output, Knowledge::maximum),
        B::SELECT | B::SELECT_V2 => paired(op, 1, output, Knowledge::either),
        B::SUM => reduced(op, output, Knowledge::sum),
        B::REDUCE_PROD => reduced(op, output, Knowledge::product),
        B::REDUCE_MIN => reduced(op, output, Knowledge::minimum),
        B::REDUCE_MAX => reduced(op, output, Knowledge::maximum),
        B::NON_MAX_SUPPRESSION_V4 | B::NON_MAX_SUPPRESSION_V5 if output.shape.is_empty() => {
            let most = op.lowered_output(0)?.shape.count();
            Some([op.knowledge().between(0, most.into())].into())
        }
        _ => None,
    }
}

/// A function of the inputs at `first` and after it. Each has the output's elements, or one.
fn paired(op: &mut Lowering, first: usize, output: &Value, function: Arithmetic) -> Option<Vec<Quantity>> {
    let count = output.shape.count() as usize;
    let [left, right] =
        [first, first + 1].map(|position| elements_at(op, position).filter(|list| [1, count].contains(&list.len())));
    let pairs = left?.into_iter().cycle().zip(right?.into_iter().cycle()).take(count);
    Some(pairs.map(|(a, b)| function(op.knowledge(), a, b)).collect())
}

fn reduced(op: &mut Lowering, output: &Value, function: Arithmetic) -> Option<Vec<Quantity>> {
    let list = elements_at(op, 0).filter(|_| output.shape.count() == 1)?;
    Some([list.into_iter().reduce(|a, b| function(op.knowledge(), a, b))?].into())
}

/// Makes the copies that the operator's nodes make, on quantities in place of elements.
fn moved(op: &mut Lowering, output: &Value, first_node: NodeId) -> Option<Vec<Quantity>> {
    let positions = 0..op.operator.inputs.len().min(EARLY_ELEMENTS as usize);
    let inputs = Vec::from_iter(positions.filter_map(|position| op.input(position).ok()));
    let mut elements = alloc::vec![None; output.shape.count() as usize];
    for id in first_node..op.node_ids().end {
        let node = op.node(id);
        if node.fields().writes != [output.operand] {
            continue;
        }
        let source = elements_of(op, inputs.iter().find(|input| node.fields().reads == [input.operand])?)?;
        if let Some(Join { start, .. }) = node.get() {
            let slots = elements.iter_mut().skip((start / output.width()) as usize);
            slots.zip(source).for_each(|(slot, element)| *slot = Some(element));
        } else {
            let copy = node.get::<StridedCopy>().filter(|copy| copy.width == output.width())?;
            copy.walk.for_each(|[from, to]| elements[to] = Some(source[from]));
        }
    }
    elements.into_iter().collect()
}
