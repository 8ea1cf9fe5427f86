//! Inputs whose values are needed to plan: axes, sizes and paddings.

use edgerun_model::TensorType;

use super::{Ints, Lowering, Value};
use crate::error::{Problem, Result};
use crate::passes::fold;

impl Lowering<'_, '_, '_> {
    /// The bytes of an input, which must be a constant or follow from constants and shapes.
    pub(crate) fn known_bytes(&self, value: &Value) -> Result<&[u8]> {
        fold::known_bytes(self.walk.graph, value.operand).ok_or(match value.is_constant {
            true => Problem::Unsupported("a size that is computed from a large or quantized constant"),
            false => Problem::NotKnown { tensor: value.tensor },
        })
    }

    /// Element `index` of an int32 or int64 input.
    pub(crate) fn known_int(&self, value: &Value, index: usize) -> Result<i64> {
        let bytes = self.known_bytes(&value.indices()?)?;
        Ok(match value.element {
            TensorType::Int32 => i32::from_le_bytes(bytes.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(bytes.as_chunks().0[index]),
        })
    }

    /// Input `position` as a short list, which may be empty.
    pub(crate) fn ints(&mut self, position: usize) -> Result<Ints> {
        let mut ints = Ints::default();
        if !self.is_empty(position) {
            let value = self.input(position)?;
            (0..value.shape.count() as usize).try_for_each(|index| ints.push(self.known_int(&value, index)?))?;
        }
        Ok(ints)
    }

    /// Input `position` as one number.
    pub(crate) fn int(&mut self, position: usize) -> Result<i64> {
        #[cfg(full_host)]
        if let Some(bound) = self.substitutes.bound(position) {
            return Ok(bound);
        }
        let value = self.input(position)?.scalar()?;
        self.known_int(&value, 0)
    }

    /// Whether input `position` is a constant.
    pub(crate) fn is_constant(&mut self, position: usize) -> Result<bool> {
        Ok(self.is_empty(position) || self.input(position)?.is_constant)
    }
}
