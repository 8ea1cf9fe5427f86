//! What the planner knows about each tensor, kept in the caller's scratch.

use bytemuck::{Pod, Zeroable};
use edgerun_model::{Model, Tensor, TensorType};

use super::memory;
use crate::error::{Problem, Result};
use crate::plan::{Operand, Space};
use crate::{ALIGNMENT, Error, Shape};

/// The most elements of a constant that is computed early, in case a shape depends on it.
pub(super) const EARLY_ELEMENTS: u32 = 16;
/// Marks a slot whose value is not known early.
pub(super) const NOT_EARLY: u32 = u32::MAX;

/// Where a tensor's bytes are, and so what its slot's `offset` means.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Home(u32);

impl Home {
    pub(super) const UNDEFINED: Self = Self(0);
    /// A constant in the file.
    pub(super) const MODEL: Self = Self(1);
    /// A constant that is computed into the plan.
    pub(super) const FOLDED: Self = Self(2);
    /// In the workspace, for a part of each invocation.
    pub(super) const ACTIVATION: Self = Self(3);
    /// In the workspace, for good.
    pub(super) const STATE: Self = Self(4);
    /// The bytes of the slot numbered `offset`, in another shape.
    pub(super) const ALIAS: Self = Self(5);
    /// No bytes: a name for the variable numbered `offset`.
    pub(super) const HANDLE: Self = Self(6);
    /// No bytes: a list without elements, such as the shape of a scalar.
    pub(super) const EMPTY: Self = Self(7);
    /// No bytes: the result of the SLICE at position `offset`, whose size depends on the data.
    pub(super) const OPEN_SLICE: Self = Self(8);
    /// An activation that lies within the one in the slot numbered `offset`, from its byte `detail` on.
    pub(super) const PART: Self = Self(9);
    /// No bytes: the result of the PAD before a convolution, which pads for itself.
    pub(super) const PADDED: Self = Self(10);
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slot {
    pub(super) shape: Shape,
    pub(super) home: Home,
    pub(super) offset: u32,
    pub(super) length: u32,
    /// The first and the last moment at which an activation is needed. Each operator takes one moment.
    pub(super) first: u32,
    pub(super) last: u32,
    /// For a folded constant, where its early value is. For state, the byte that it starts as. An
    /// activation has [`NOT_EARLY`] only while it is free to become a part of another.
    pub(super) detail: u32,
}

/// A resource variable.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Variable {
    /// Of its name, which finds it in the table. It is 0 in a free entry, and in no other.
    pub(super) hash: u32,
    /// The subgraph and the position of a VAR_HANDLE that names it.
    pub(super) named_by: [u32; 2],
    /// Empty until the variable is first used.
    pub(super) storage: Operand,
    pub(super) shape: Shape,
    pub(super) element: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SubgraphEntry {
    /// The slot of its first tensor.
    pub(super) base: u32,
    /// How often this pass has entered it.
    pub(super) entries: u32,
    /// How many of those calls have not returned.
    pub(super) open_calls: u16,
    /// The operators that call it, once they have been counted.
    pub(super) callers: u16,
    /// Where in the workspace the one-byte flag of its CALL_ONCE ends, or 0 if it has none.
    pub(super) flag_end: u32,
}

/// The counts that the scratch's size follows from.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    subgraphs: u64,
    tensors: u64,
    handles: u64,
    early_bytes: u64,
}

/// The room that `tensor` gets for an early value. Quantized tensors hold no shapes.
pub(super) fn early_room(tensor: &Tensor) -> u32 {
    let count = tensor.shape.iter().fold(1u32, |count, size| count.saturating_mul(size as u32));
    let possible = tensor.data.bytes.is_empty() && tensor.quantization.scales.is_empty() && count <= EARLY_ELEMENTS;
    // A list can be longer than it was declared, when its own length is computed.
    if possible { EARLY_ELEMENTS * tensor.element.bits() as u32 / 8 } else { 0 }
}

impl Counts {
    pub(super) fn of(model: &Model) -> Result<Self, Error> {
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

    fn sections(&self) -> [u64; 6] {
        [
            self.early_bytes,
            self.subgraphs * size_of::<SubgraphEntry>() as u64,
            self.tensors * size_of::<Slot>() as u64,
            self.handles * size_of::<Variable>() as u64,
            self.tensors * 4 * memory::WORDS_PER_TENSOR as u64,
            self.tensors,
        ]
    }

    pub(super) fn scratch_length(&self) -> Result<usize, Error> {
        advance(&mut 0, self.sections().iter().sum::<u64>().next_multiple_of(ALIGNMENT as u64), 1)
            .map(|range| range.end as usize)
            .map_err(Error::Graph)
    }
}

/// Takes `length` bytes at `cursor`, after aligning it.
pub(super) fn advance(cursor: &mut u32, length: u64, alignment: u32) -> Result<core::ops::Range<u32>> {
    let start = cursor.next_multiple_of(alignment);
    // The margin lets two such regions be joined and rounded up without overflow, even in 32 bits.
    let end = length.checked_add(start.into()).filter(|&end| end < (1 << 31) - 1024).ok_or(Problem::TooLarge)?;
    *cursor = end as u32;
    Ok(start..*cursor)
}

pub(super) struct Tensors<'a> {
    pub(super) subgraphs: &'a mut [SubgraphEntry],
    pub(super) slots: &'a mut [Slot],
    pub(super) variables: &'a mut [Variable],
    pub(super) has_counted_callers: bool,
    /// How often each tensor is read, up to 255. They are counted only for a target that fuses.
    pub(super) readers: &'a mut [u8],
    pub(super) early_values: &'a mut [u8],
    pub(super) early_length: u32,
    /// The workspace holds, in order: the state of tensors, that of operators, the activations, and scratch.
    pub(super) tensor_state_length: u32,
    pub(super) state_length: u32,
    pub(super) activations_end: u32,
}

impl<'a> Tensors<'a> {
    /// Divides `scratch`, and returns the part that is left for laying out memory.
    pub(super) fn carve(
        model: &Model,
        counts: Counts,
        mut scratch: &'a mut [u8],
    ) -> Result<(Self, &'a mut [u32]), Error> {
        let [early_values, subgraphs, slots, variables, spare, readers] = counts.sections().map(|length| {
            let section = scratch.split_off_mut(..length as usize).unwrap_or_default();
            section.fill(0);
            section
        });
        let subgraphs: &mut [SubgraphEntry] = bytemuck::cast_slice_mut(subgraphs);
        let mut base = 0;
        for (entry, index) in subgraphs.iter_mut().zip(0..) {
            entry.base = base;
            base += model.subgraph(index)?.tensor_count();
        }
        let tensors = Self {
            subgraphs,
            slots: bytemuck::cast_slice_mut(slots),
            variables: bytemuck::cast_slice_mut(variables),
            has_counted_callers: false,
            readers,
            early_values,
            early_length: 0,
            tensor_state_length: 0,
            state_length: 0,
            activations_end: 0,
        };
        Ok((tensors, bytemuck::cast_slice_mut(spare)))
    }

    pub(super) fn count_readers(&mut self, model: &Model) -> Result<(), Error> {
        for (entry, number) in self.subgraphs.iter().zip(0..) {
            let (subgraph, readers) = (model.subgraph(number)?, &mut self.readers[entry.base as usize..]);
            let mut count = |index: u32| readers[index as usize] = readers[index as usize].saturating_add(1);
            subgraph.outputs.iter().for_each(&mut count);
            for index in 0..subgraph.operator_count() {
                subgraph.operator(index)?.inputs.iter().flat_map(u32::try_from).for_each(&mut count);
            }
        }
        Ok(())
    }

    /// The number of the slot that owns the bytes of slot `number`.
    pub(super) fn owner(&self, number: usize) -> usize {
        let slot = &self.slots[number];
        if slot.home == Home::ALIAS { slot.offset as usize } else { number }
    }

    pub(super) fn keep_until(&mut self, number: usize, moment: u32) {
        let owner = self.owner(number);
        let slot = &mut self.slots
            [if self.slots[owner].home == Home::PART { self.slots[owner].offset as usize } else { owner }];
        slot.last = slot.last.max(moment);
    }

    /// Where the bytes of slot `number` are. Before memory is `laid_out`, early values stand in for the workspace.
    pub(super) fn operand(&self, number: usize, laid_out: bool) -> Result<Operand> {
        let Slot { home, offset, length, detail, .. } = self.slots[self.owner(number)];
        let (space, offset) = match (home, laid_out) {
            (Home::MODEL, _) => (Space::Model, offset),
            (Home::FOLDED, true) => (Space::Plan, offset),
            (Home::FOLDED, false) if detail != NOT_EARLY => (Space::Workspace, detail),
            (Home::PART, true) => (Space::Workspace, self.slots[offset as usize].offset + detail),
            (_, true) => (Space::Workspace, offset),
            (_, false) => (Space::Unknown, 0),
        };
        Operand::new(space, offset, length.into())
    }

    /// The state that does not start as zeros.
    pub(super) fn filled_state(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.home == Home::STATE && slot.detail != 0)
    }
}
