//! What the lowerings for [ragged](crate::ragged) values need beyond the others.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Lowering, Value};
use crate::Shape;
use crate::error::Result;
use crate::graph::{Code, FOR_EVER, Node, NodeId, Origin, Record, Site, Storage};
use crate::plan::{Operand, Operation};
use crate::ragged::{Kernel, Knowledge};

/// What an ordinary lowering is shown in place of its inputs.
#[derive(Default)]
pub(super) struct Substitutes<'a> {
    values: Vec<(usize, Value<'a>)>,
    /// An input that is a size, and the most that it can be.
    bound: Option<(usize, i64)>,
    /// Whether it writes float32 where its output is float16, and then those two values.
    pub(super) widens_output: bool,
    pub(super) widened_output: Option<[Value<'a>; 2]>,
}

impl<'a> Substitutes<'a> {
    pub(super) fn value(&self, position: usize) -> Option<Value<'a>> {
        self.values.iter().rfind(|(own, _)| *own == position).map(|&(_, value)| value)
    }

    pub(super) fn bound(&self, position: usize) -> Option<i64> {
        self.bound.filter(|&(own, _)| own == position).map(|(_, bound)| bound)
    }
}

impl<'a> Lowering<'_, '_, 'a> {
    pub(crate) fn knowledge(&mut self) -> &mut Knowledge {
        &mut self.walk.graph.kept().ragged
    }

    /// The value number of tensor `index`.
    pub(crate) fn number_of(&self, index: u32) -> u32 {
        self.scope.number(index)
    }

    pub(crate) fn substitute(&mut self, position: usize, value: Value<'a>) {
        self.substitutes.values.push((position, value));
    }

    /// Has [`Lowering::int`] give `bound` for input `position`.
    pub(crate) fn substitute_bound(&mut self, position: usize, bound: u32) {
        self.substitutes.bound = Some((position, bound.into()));
    }

    /// A stand-in for tensor `index`, which has no elements, with scratch for `room`.
    pub(crate) fn stand_in(&mut self, index: u32, room: Shape) -> Result<Value<'a>> {
        let tensor = self.subgraph().tensor(index)?;
        let length = self.walk.activation_length(index, tensor.element, &room)?;
        let operand = self.walk.graph.values.add(Storage::Scratch, length.into(), self.walk.moment)?;
        let (element, quantization) = (tensor.element, tensor.quantization);
        Ok(Value { tensor: index, element, shape: room, quantization, operand, is_constant: false, is_state: false })
    }

    /// Gives tensor `index`, which has no elements, bytes for `room` all the same.
    pub(crate) fn give_room(&mut self, index: u32, room: Shape) -> Result<()> {
        let length = self.walk.activation_length(index, self.subgraph().tensor(index)?.element, &room)?;
        let record = Record::new(Storage::Activation { is_movable: false }, room, length, self.walk.moment);
        self.walk.graph.values[self.scope.number(index)] = record;
        Ok(())
    }

    /// Output `position`, if it has been given bytes.
    pub(crate) fn lowered_output(&mut self, position: usize) -> Option<Value<'a>> {
        self.value(self.operator.outputs.get(position)?).ok()
    }

    /// The shape of output `position`, if that has no elements.
    pub(crate) fn empty_output_shape(&self, position: usize) -> Option<Shape> {
        let record = self.record(self.operator.outputs.get(position)?);
        (record.storage() == Storage::Empty).then_some(record.shape)
    }

    /// Bytes that last from now to the end of the invocation, and beyond.
    pub(crate) fn lasting(&mut self, length: u32) -> Result<Operand> {
        let values = &mut self.walk.graph.values;
        let operand = values.add(Storage::Scratch, length.into(), self.walk.moment)?;
        operand.number().into_iter().for_each(|number| values.keep_until(number, FOR_EVER));
        Ok(operand)
    }

    /// Adds a node that no pass folds or fuses.
    pub(crate) fn emit_ragged<O: Operation>(&mut self, kernel: Kernel, operation: &O) -> Result<()> {
        let origin = Origin { site: Site::Cpu, moment: self.walk.moment, is_shared: true, ..self.origin };
        self.add_work(super::emit::STEP_WORK);
        self.push(&Node::new(origin, Code::Ragged(kernel), operation))
    }

    /// The nodes so far.
    pub(crate) fn node_ids(&self) -> Range<NodeId> {
        self.walk.graph.nodes.ids()
    }

    pub(crate) fn node(&self, id: NodeId) -> Node {
        self.walk.graph.nodes.get(id)
    }
}
