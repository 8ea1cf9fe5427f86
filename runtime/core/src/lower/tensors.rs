//! Turns the tensors of a model's file into values.

use edgerun_model::{Subgraph, Tensor, TensorType};

use super::value::stored_bits;
use super::{Value, Walk};
use crate::Shape;
use crate::error::{Problem, Result, ensure};
use crate::graph::{Record, Storage};
use crate::plan::{Operand, Space};

pub(crate) const NO_ELEMENTS: Problem = Problem::Unsupported("a tensor without elements");

/// A subgraph, and how its tensors are numbered as values.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) index: u32,
    pub(super) subgraph: Subgraph<'a>,
    base: u32,
}

impl Scope<'_> {
    /// The value number of tensor `index`.
    pub(super) fn number(&self, index: u32) -> u32 {
        self.base + index
    }

    /// Whether value `number` is one of its tensors.
    pub(super) fn contains(&self, number: u32) -> bool {
        (self.base..self.base + self.subgraph.tensor_count()).contains(&number)
    }
}

/// The bytes of a tensor, which must not be empty.
pub(super) fn byte_length(index: u32, element: TensorType, shape: &Shape) -> Result<u32> {
    ensure(element.bits() >= 8, too_narrow(index, element))?;
    packed_length(element, shape)
}

/// The bytes of a constant or a variable. A constant may be packed two elements to a byte.
pub(super) fn stored_length(index: u32, tensor: &Tensor, shape: &Shape) -> Result<u32> {
    match tensor.element {
        TensorType::Int4 if !tensor.is_variable => packed_length(tensor.element, shape),
        element => byte_length(index, element, shape),
    }
}

fn too_narrow(tensor: u32, found: TensorType) -> Problem {
    Problem::Type { tensor, found, needed: "a number of 8 bits or more" }
}

fn packed_length(element: TensorType, shape: &Shape) -> Result<u32> {
    let count = u64::from(shape.count());
    ensure(count > 0, NO_ELEMENTS)?;
    let length = (count * u64::from(stored_bits(element))).div_ceil(8);
    // An int4 tensor must still fit an operand when it is unpacked.
    Operand::new(Space::Workspace, 0, length.max(count))?;
    Ok(length as u32)
}

pub(super) fn declared_shape(tensor: &Tensor) -> Result<Shape> {
    Shape::from_signed(tensor.shape.iter().map(i64::from))
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn scope(&self, index: u32) -> Result<Scope<'a>, edgerun_model::Error> {
        let subgraph = self.graph.model.subgraph(index)?;
        Ok(Scope { index, subgraph, base: self.graph.values.base(index) })
    }

    /// The bytes of an activation, which may also be a list, or in a session, strings.
    pub(super) fn activation_length(&self, index: u32, element: TensorType, shape: &Shape) -> Result<u32> {
        match element {
            TensorType::Variant => packed_length(element, shape),
            TensorType::String if self.graph.is_in_session() => packed_length(element, shape),
            _ => byte_length(index, element, shape),
        }
    }

    /// Gives value `number` its record. It keeps its offset, which a device knows from when it measured the model.
    fn set(&mut self, number: u32, record: Record) {
        let old = &mut self.graph.values[number];
        let offset = old.offset;
        *old = record;
        old.offset = offset;
    }

    /// Makes a tensor an activation, of its declared shape unless `shape` is given, from now until at least `last`.
    pub(super) fn declare_activation(
        &mut self,
        scope: &Scope,
        index: u32,
        shape: Option<Shape>,
        last: u32,
    ) -> Result<()> {
        let tensor = scope.subgraph.tensor(index)?;
        let shape = shape.map_or_else(|| declared_shape(&tensor), Ok)?;
        let length = self.activation_length(index, tensor.element, &shape)?;
        let mut record = Record::new(Storage::Activation { is_movable: false }, shape, length, self.moment);
        record.last = last;
        self.set(scope.number(index), record);
        Ok(())
    }

    /// Checks that a tensor can be read now. Constants and variables get their record when they are first met.
    pub(super) fn resolve(&mut self, scope: &Scope<'a>, index: u32) -> Result<Tensor<'a>> {
        let tensor = scope.subgraph.tensor(index)?;
        let fault = |fault| Problem::Tensor { tensor: index, fault };
        match self.graph.values[scope.number(index)].storage() {
            Storage::Undefined => {}
            Storage::Empty => return Err(NO_ELEMENTS),
            Storage::OpenSlice { .. } => return Err(Problem::DataDependentSize("a SLICE's output")),
            Storage::Handle { .. } => return Err(fault("names a variable, and has no values")),
            Storage::HashTable { .. } => return Err(fault("names a hash table, and has no values")),
            Storage::NewList { .. } => return Err(Problem::Unsupported("reading a list before an item is set")),
            _ => return Ok(tensor),
        }
        #[cfg(full_host)]
        if tensor.element == TensorType::String && self.graph.is_in_session() {
            return self.number_strings(scope.number(index), &tensor).and(Ok(tensor));
        }
        if tensor.is_sparse || tensor.is_external {
            return Err(Problem::Unsupported("a constant in another file, or a sparse one that no operator reads,"));
        }
        let shape = declared_shape(&tensor)?;
        let length = stored_length(index, &tensor, &shape)?;
        let mut record = Record::new(Storage::File, shape, length, 0);
        if tensor.is_variable {
            let zero_point = tensor.quantization.zero_points.get(0).filter(|_| tensor.element == TensorType::Int8);
            record.set_storage(Storage::State { fill: zero_point.unwrap_or(0) as u8 });
            record.offset = self.graph.values.add_state(length.into())?.range().start as u32;
        } else if tensor.data.bytes.len() >= length as usize {
            record.offset = tensor.data.offset;
        } else if tensor.data.bytes.is_empty() {
            return Err(fault("is read before anything writes it"));
        } else {
            return Err(fault("has fewer bytes than its shape needs"));
        }
        self.graph.values[scope.number(index)] = record;
        Ok(tensor)
    }

    /// A tensor that can be read now, and may be packed two elements to a byte.
    pub(super) fn packed_value(&mut self, scope: &Scope<'a>, index: u32) -> Result<Value<'a>> {
        let tensor = self.resolve(scope, index)?;
        let values = &self.graph.values;
        let number = scope.number(index);
        let storage = values[values.owner(number)].storage();
        Ok(Value {
            tensor: index,
            element: tensor.element,
            shape: values[number].shape,
            quantization: tensor.quantization,
            operand: values.operand(number),
            is_constant: storage.is_constant(),
            is_state: matches!(storage, Storage::State { .. }),
        })
    }

    /// A tensor that can be read now, and whose elements are whole bytes.
    pub(super) fn value(&mut self, scope: &Scope<'a>, index: u32) -> Result<Value<'a>> {
        let value = self.packed_value(scope, index)?;
        ensure(value.width() > 0, too_narrow(index, value.element))?;
        Ok(value)
    }

    /// Gives a tensor its record. In a subgraph that `is_repeating`, it must come to the same as it did the first time.
    pub(super) fn define(&mut self, scope: &Scope, index: u32, record: Record, is_repeating: bool) -> Result<()> {
        let old = self.graph.values[scope.number(index)];
        if is_repeating {
            let is_same = match (old.storage(), record.storage()) {
                (Storage::Handle { variable }, Storage::Handle { variable: other }) => variable == other,
                (old @ (Storage::NewList { .. } | Storage::HashTable { .. }), new) => old == new,
                (old, new) => core::mem::discriminant(&old) == core::mem::discriminant(&new),
            };
            let problem = Problem::Unsupported("a subgraph that is called with different shapes or variables");
            return ensure(is_same && old.shape == record.shape, problem);
        }
        if old.storage() != Storage::Undefined || scope.subgraph.tensor(index)?.is_variable {
            return Err(Problem::Tensor { tensor: index, fault: "is written, and already has a value" });
        }
        self.set(scope.number(index), record);
        Ok(())
    }
}
