//! Constants that are not simply an operator's input as the file has it.

use edgerun_model::Tensor;

use super::tensors::{declared_shape, stored_length};
use super::{Lowering, Value};
use crate::error::{Result, ensure};
use crate::graph::{Record, Storage};
use crate::passes::fold;
use crate::plan::Operand;

impl<'a> Lowering<'_, '_, 'a> {
    /// Tensor `index`, which must be a constant, though it is none of the inputs.
    pub(crate) fn constant(&mut self, index: u32) -> Result<Value<'a>> {
        let value = self.value(index)?;
        ensure(value.is_constant, value.fault("must be a constant")).and(Ok(value))
    }

    /// Input `position`, if it is sparse and has not been made dense yet.
    pub(crate) fn sparse_input(&self, position: usize) -> Result<Option<Tensor<'a>>> {
        let pending = self.operator.input(position).filter(|&index| self.record(index).storage() == Storage::Undefined);
        Ok(pending.map(|index| self.subgraph().tensor(index)).transpose()?.filter(|tensor| tensor.is_sparse))
    }

    /// Makes input `position` a constant of its declared shape that is computed at load.
    pub(crate) fn reserve_constant_input(&mut self, position: usize) -> Result<()> {
        let index = self.input_index(position)?;
        let tensor = self.subgraph().tensor(index)?;
        let shape = declared_shape(&tensor)?;
        let length = stored_length(index, &tensor, &shape)?;
        self.walk.graph.request(length.into())?;
        let number = self.scope.number(index);
        let storage = Storage::Folded { early: None, follows_shapes: false };
        self.walk.graph.values[number] = Record::new(storage, shape, length, 0);
        fold::make_room(self.walk.graph, number)
    }

    /// Has `fill` compute that constant, into zeroed bytes.
    pub(crate) fn fill_constant_input(&mut self, position: usize, mut fill: impl FnMut(&mut [u8]) + 'a) -> Result<()> {
        let result = self.walk.graph.values.operand(self.scope.number(self.input_index(position)?));
        self.walk.graph.fill(result, [Operand::EMPTY; 2], move |_, bytes| fill(bytes));
        Ok(())
    }
}
