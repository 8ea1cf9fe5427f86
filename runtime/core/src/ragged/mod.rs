//! Values whose sizes depend on the data, such as the boxes that a detector keeps.
//!
//! Such a *ragged* value has *room* for the most that each of its sizes can be, and is laid out as if it had that shape.
//! What lies past its real sizes means nothing. So most operators run their ordinary kernels on the whole room
//! ([`padded`]), and only those that move elements along a ragged axis have lowerings of their own ([`moving`],
//! [`sources`]). Each real size is a number in the workspace, so an invocation still allocates nothing.
//!
//! Models compute sizes with small integer tensors. What those can hold is followed at load ([`tracking`]).

mod build;
mod kernels;
mod moving;
mod padded;
mod quantity;
mod sources;
mod tracking;

use alloc::collections::btree_map::Entry;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use build::{Size, Tensor};
use edgerun_model::{Builtin, OpCode, Subgraph};
pub(crate) use kernels::{KERNELS, Kernel};
use quantity::Quantity;

use crate::error::{Problem, Result};
use crate::lower::{Lowering, NO_ELEMENTS};
use crate::plan::Operand;

/// An operator's ordinary lowering.
type Ordinary<'f> = &'f dyn Fn(&mut Lowering) -> Result<()>;

const UNSUPPORTED_INPUT: Problem = Problem::DataDependentSize("an input");

/// What is known of a graph's values beyond their room. All is by value number.
#[derive(Default)]
pub(crate) struct Knowledge {
    /// The sizes of each ragged value.
    sizes: BTreeMap<u32, Vec<Size>>,
    /// What the elements of a small integer tensor can be.
    elements: BTreeMap<u32, Vec<Quantity>>,
    symbols: u32,
    outputs: BTreeMap<u32, Output>,
    /// The tensors that the main graph hands out, once they are asked for.
    output_tensors: Option<BTreeSet<u32>>,
    /// For each subgraph that has been searched, the tensors for which [`is_spliced`] holds.
    spliced: BTreeMap<u32, BTreeSet<u32>>,
}

/// A ragged output of the main graph, as its caller reads it.
pub(crate) struct Output {
    /// Its real elements, side by side.
    pub(crate) elements: Operand,
    /// Its real sizes, as 32-bit numbers.
    pub(crate) sizes: Operand,
    /// The least and the most that each can be.
    pub(crate) limits: Vec<[u32; 2]>,
}

impl Knowledge {
    pub(crate) fn is_ragged(&self, operand: Operand) -> bool {
        operand.number().is_some_and(|number| self.sizes.contains_key(&number))
    }

    pub(crate) fn output(&self, number: u32) -> Option<&Output> {
        self.outputs.get(&number)
    }
}

/// Lowers an operator: in the `ordinary` way if it can, and otherwise with sizes that are found at run time.
pub(crate) fn lower(op: &mut Lowering, ordinary: Ordinary) -> Result<()> {
    if !op.is_in_session() {
        return ordinary(op);
    }
    let first_node = op.node_ids().end;
    let inputs = op.operator.inputs;
    let has_ragged_input = inputs.iter().flat_map(u32::try_from).any(|index| {
        let number = op.number_of(index);
        op.knowledge().sizes.contains_key(&number)
    });
    if has_ragged_input {
        lower_ragged(op, ordinary).unwrap_or(Err(UNSUPPORTED_INPUT))?;
    } else {
        match ordinary(op) {
            Err(problem @ (Problem::NotKnown { .. } | Problem::DataDependentSize(_) | NO_ELEMENTS)) => {
                // Where nothing bounds the size, the first refusal says more.
                match lower_ragged(op, ordinary) {
                    None | Some(Err(Problem::DataDependentSize(_))) => return Err(problem),
                    Some(outcome) => outcome?,
                }
            }
            outcome => {
                outcome?;
                tracking::follow(op, first_node)?;
            }
        }
    }
    hand_out(op)
}

/// None if the operator has no such lowering.
fn lower_ragged(op: &mut Lowering, ordinary: Ordinary) -> Option<Result<()>> {
    use Builtin as B;
    let OpCode::Builtin(builtin) = op.operator.code else { return None };
    op.never_fold();
    Some(match builtin {
        B::WHERE => sources::lower_where(op),
        B::UNIQUE => sources::lower_unique(op),
        B::RANGE => sources::lower_range(op),
        B::SHAPE => sources::lower_shape(op),
        B::FILL => sources::lower_fill(op),
        B::SLICE => moving::lower_slice(op),
        B::STRIDED_SLICE => moving::lower_strided_slice(op),
        B::RESHAPE => moving::lower_reshape(op),
        B::CONCATENATION | B::PACK => moving::lower_join(op, builtin == B::PACK),
        B::PAD | B::PADV2 => moving::lower_pad(op),
        B::TILE | B::BROADCAST_TO => moving::lower_repeat(op, builtin == B::TILE),
        _ => return padded::lower(op, builtin, ordinary),
    })
}

/// Packs each ragged output of the main graph that this operator has written. An empty one counts as ragged.
fn hand_out(op: &mut Lowering) -> Result<()> {
    if op.step().subgraph != op.model().main() {
        return Ok(());
    }
    let listed = op.subgraph().outputs;
    for (position, index) in op.operator.outputs.iter().enumerate() {
        let number = op.number_of(index);
        let empty = op.empty_output_shape(position);
        let knowledge = op.knowledge();
        let is_ragged = empty.is_some() || knowledge.sizes.contains_key(&number);
        if !is_ragged || !knowledge.output_tensors.get_or_insert_with(|| listed.iter().collect()).contains(&index) {
            continue;
        }
        if let Some(shape) = empty {
            let sizes = Vec::from_iter(shape.iter().copied().map(Size::fixed));
            op.give_room(index, build::room_for(&sizes)?)?;
            op.knowledge().sizes.insert(number, sizes);
        }
        let value = op.lowered_output(position).ok_or(UNSUPPORTED_INPUT)?;
        let tensor = Tensor::of(op, value);
        let output = Output {
            elements: op.lasting(value.operand.length())?,
            sizes: op.lasting(size_of::<[u32; edgerun_kernels::MAX_RANK]>() as u32)?,
            limits: tensor.sizes.iter().map(|size| size.limits()).collect(),
        };
        tensor.pack_into(op, output.elements)?;
        sources::emit_sizes(op, &tensor.sizes, output.sizes, size_of::<u32>() as u32)?;
        op.knowledge().outputs.insert(number, output);
    }
    Ok(())
}

/// Whether this SLICE is the head or the tail of a list that a CONCATENATION joins around a new item. Converters write
/// a Keras loop's results that way, and the pair has a kernel that needs no sizes at run time.
pub(crate) fn is_spliced(op: &mut Lowering) -> Result<bool> {
    let subgraph = *op.subgraph();
    let number = op.step().subgraph;
    let output = op.operator.outputs.get(0);
    let spliced = match op.knowledge().spliced.entry(number) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(spliced_in(&subgraph)?),
    };
    Ok(output.is_some_and(|output| spliced.contains(&output)))
}

fn spliced_in(subgraph: &Subgraph) -> Result<BTreeSet<u32>> {
    // For each SLICE's output, the tensor that it is cut from.
    let mut sources = BTreeMap::new();
    let mut spliced = BTreeSet::new();
    for index in 0..subgraph.operator_count() {
        let operator = subgraph.operator(index)?;
        match operator.code {
            OpCode::Builtin(Builtin::SLICE) => sources.extend(operator.outputs.get(0).zip(operator.input(0))),
            OpCode::Builtin(Builtin::CONCATENATION) if operator.inputs.len() == 3 => {
                let ends = [0, 2].map(|position| operator.input(position));
                let [head, tail] = ends.map(|end| sources.get(&end?));
                spliced.extend(ends.into_iter().flatten().filter(|_| head.is_some() && head == tail));
            }
            _ => {}
        }
    }
    Ok(spliced)
}
