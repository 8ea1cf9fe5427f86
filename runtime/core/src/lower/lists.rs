//! Tensor lists that have no items yet, and how a loop takes one in.

use edgerun_model::{OpCode, Subgraph, TensorType};

use super::tensors::declared_shape;
use super::{Lowering, Value};
use crate::error::{Problem, Result};
use crate::graph::Storage;
use crate::{Limit, Shape};

impl Value<'_> {
    /// The shape of a list of `length` items like this one, or without a length, of a list of its rows.
    pub(crate) fn list_shape(&self, length: Option<u32>) -> Result<Shape> {
        Shape::new(length.into_iter().chain(self.shape.iter().copied()).chain([self.width()]))
    }
}

impl<'a> Lowering<'_, '_, 'a> {
    /// Makes output 0 a list of `length` items, whose shape is still open.
    pub(crate) fn output_new_list(&mut self, length: u32) -> Result<()> {
        self.output_without_bytes(0, Storage::NewList { length })
    }

    /// The length of input `position`, if that is such a list.
    pub(crate) fn new_list_length(&self, position: usize) -> Option<u32> {
        match self.record(self.operator.input(position)?).storage() {
            Storage::NewList { length } => Some(length),
            _ => None,
        }
    }

    /// The shape of the new list of `length` that this loop takes at `position`.
    ///
    /// It is needed before `body` is lowered. A recurrent layer's item is also its next state, whose shape the loop
    /// keeps. Any other item is taken to have its declared shape. If that proves wrong, a host lowers the model again.
    pub(crate) fn list_shape_in_loop(&mut self, body: &Subgraph<'a>, position: usize, length: u32) -> Result<Shape> {
        #[cfg(host)]
        if self.walk.graph.is_on_host() {
            let number = self.scope.number(self.output_index(position)?);
            if let Some(&(_, shape)) = self.walk.graph.kept().list_shapes.iter().find(|(own, _)| *own == number) {
                return Ok(shape);
            }
        }
        self.walk.repeated_tensors += u64::from(body.operator_count()) + body.outputs.len() as u64;
        self.walk.graph.settings.limits.check(Limit::Tensors, self.walk.repeated_tensors)?;
        let item = (0..body.operator_count())
            .filter_map(|index| body.operator(index).ok())
            .filter(|operator| operator.code == OpCode::Custom("FlexTensorListSetItem"))
            .find_map(|operator| operator.input(2).filter(|_| operator.input(0) == body.inputs.get(position)))
            .ok_or(Problem::Unsupported("a list that gets its first item in an inner loop or a branch"))?;
        let tensor = body.tensor(item)?;
        let shape = match body.outputs.iter().position(|output| output == item) {
            Some(state) => self.input(state)?.shape,
            None => declared_shape(&tensor)?,
        };
        Shape::new([length].iter().chain(&*shape).chain(&[tensor.element.bits() as u32 / 8]).copied())
    }

    /// Notes that `_list` should have had `_shape`, unless an earlier fault may have misled that.
    pub(crate) fn correct_list_shape(&mut self, _list: &Value, _shape: Shape) {
        #[cfg(host)]
        if self.walk.graph.is_on_host() && self.walk.first_fault.is_none() {
            let owner = self.walk.graph.values.owner(self.scope.number(_list.tensor));
            let known = &mut self.walk.graph.kept().list_shapes;
            known.extend(known.iter().all(|(own, _)| *own != owner).then_some((owner, _shape)));
        }
    }

    /// Says that the subgraph which is called next is a loop's body.
    pub(crate) fn expect_loop_body(&mut self, subgraph: u32) {
        self.walk.loop_body = Some(subgraph);
    }

    /// Whether `list` is one of the enclosing loop's own values, and nothing else reads it in this turn.
    pub(crate) fn is_sole_use_of_loop_value(&self, list: &Value) -> bool {
        let is_loop_value = self.walk.loop_body == Some(self.scope.index)
            && self.subgraph().inputs.iter().any(|input| input == list.tensor);
        list.element == TensorType::Variant && is_loop_value && self.walk.graph.values.readers(list.operand) == Some(1)
    }
}
