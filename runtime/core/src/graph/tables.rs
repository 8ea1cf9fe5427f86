//! The planner's tables, which lie in scratch that the caller lends.
//!
//! Firmware sizes its arena by this scratch, so no record here may grow.

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use edgerun_model::{Model, Tensor, TensorType};

use super::Record;
use crate::passes::memory;
use crate::plan::{Operand, advance, check_buffer};
use crate::{ALIGNMENT, Error, Shape};

/// The most elements of a constant that is computed early, in case a shape depends on it.
pub(crate) const EARLY_ELEMENTS: u32 = 16;

/// A resource variable.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Variable {
    /// The hash of its name, which finds it in the table. It is 0 in a free entry, and in no other.
    pub(crate) hash: u32,
    /// The subgraph and the position of a VAR_HANDLE that names it.
    pub(crate) subgraph: u32,
    pub(crate) operator: u32,
    /// Empty until the variable is first used.
    pub(crate) storage: Operand,
    pub(crate) shape: Shape,
    pub(crate) element: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SubgraphEntry {
    /// The value number of its first tensor.
    pub(crate) base: u32,
    /// How often lowering has entered it, and how often left it.
    pub(crate) entries: u32,
    pub(crate) exits: u32,
    /// The operators that call it, once they have been counted.
    pub(crate) callers: u32,
}

/// The counts that the scratch's size follows from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    subgraphs: u64,
    tensors: u64,
    handles: u64,
    early_bytes: u64,
}

/// The room that `tensor` gets for an early value. Quantized tensors hold no shapes.
pub(crate) fn early_room(tensor: &Tensor) -> u32 {
    if !tensor.data.bytes.is_empty() || !tensor.quantization.scales.is_empty() {
        return 0;
    }
    let count = tensor.shape.iter().fold(1u32, |count, size| count.saturating_mul(size as u32));
    // A list can be longer than it was declared, when its own length is computed.
    if count <= EARLY_ELEMENTS { EARLY_ELEMENTS * tensor.element.bits() as u32 / 8 } else { 0 }
}

impl Counts {
    pub(crate) fn of(model: &Model) -> Result<Self, Error> {
        let mut counts = Self { subgraphs: model.subgraph_count().into(), ..Self::default() };
        for index in 0..model.subgraph_count() {
            let subgraph = model.subgraph(index)?;
            for index in 0..subgraph.tensor_count() {
                let tensor = subgraph.tensor(index)?;
                counts.tensors += 1;
                counts.handles += u64::from(tensor.element == TensorType::Resource);
                counts.early_bytes += u64::from(early_room(&tensor));
            }
        }
        Ok(counts)
    }

    /// The bytes of each of the [`Tables`], in the order of their fields.
    fn sections(&self) -> [u64; 6] {
        [
            self.early_bytes,
            self.subgraphs * size_of::<SubgraphEntry>() as u64,
            self.tensors * size_of::<Record>() as u64,
            self.handles * size_of::<Variable>() as u64,
            self.tensors * 4 * memory::WORDS_PER_VALUE as u64,
            self.tensors,
        ]
    }

    pub(crate) fn scratch_length(&self) -> Result<usize, Error> {
        let length = self.sections().iter().sum::<u64>().next_multiple_of(ALIGNMENT as u64);
        Ok(advance(&mut 0, length, 1).map_err(Error::Graph)?.end as usize)
    }
}

pub(crate) struct Tables<'a> {
    pub(crate) early_values: &'a mut [u8],
    pub(crate) subgraphs: &'a mut [SubgraphEntry],
    /// One for each tensor of each subgraph.
    pub(crate) records: &'a mut [Record],
    pub(crate) variables: &'a mut [Variable],
    /// For the pass that assigns memory.
    pub(crate) spare: &'a mut [u32],
    /// How often each tensor is read, up to 255, once they have been counted.
    pub(crate) readers: &'a mut [u8],
}

impl<'a> Tables<'a> {
    /// Divides `scratch` into empty tables for `model`.
    pub(crate) fn carve(model: &Model, counts: Counts, mut scratch: &'a mut [u8]) -> Result<Self, Error> {
        let at_least = counts.scratch_length()?;
        if scratch.len() < at_least {
            return Err(Error::ArenaTooSmallToPlan { at_least, available: scratch.len() });
        }
        check_buffer(scratch, at_least)?;
        scratch[..at_least].fill(0);
        let [early_values, subgraphs, records, variables, spare, readers] =
            counts.sections().map(|length| scratch.split_off_mut(..length as usize).unwrap_or_default());
        let subgraphs: &mut [SubgraphEntry] = cast_slice_mut(subgraphs);
        let mut base = 0;
        for (entry, index) in subgraphs.iter_mut().zip(0..) {
            entry.base = base;
            base += model.subgraph(index)?.tensor_count();
        }
        Ok(Self {
            early_values,
            subgraphs,
            records: cast_slice_mut(records),
            variables: cast_slice_mut(variables),
            spare: cast_slice_mut(spare),
            readers,
        })
    }

    /// The tables, for lowering the model once more. They forget all but the offsets that values have been given.
    pub(crate) fn restart(&mut self) -> Tables<'_> {
        for entry in &mut *self.subgraphs {
            *entry = SubgraphEntry { base: entry.base, ..SubgraphEntry::zeroed() };
        }
        for record in &mut *self.records {
            record.set_storage(super::Storage::Undefined);
        }
        self.variables.fill(Variable::zeroed());
        self.readers.fill(0);
        Tables {
            early_values: self.early_values,
            subgraphs: self.subgraphs,
            records: self.records,
            variables: self.variables,
            spare: self.spare,
            readers: self.readers,
        }
    }
}
