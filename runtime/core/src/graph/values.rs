//! The values that nodes read and write. Each tensor of each subgraph is one, and on a host so are constants and scratch.

#[cfg(host)]
use alloc::vec::Vec;
use core::ops::{Index, IndexMut};

use bytemuck::{Pod, Zeroable};
use edgerun_model::Model;

use super::{Storage, Tables};
use crate::error::Result;
use crate::plan::{Operand, Space, advance};
use crate::{Error, Shape};

/// The last moment of a value that outlives the invocation.
pub(crate) const FOR_EVER: u32 = u32::MAX;

/// What is known of one value.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Record {
    pub(crate) shape: Shape,
    storage: [u32; 2],
    /// Where its bytes start in the file, the plan or the workspace, once that is settled.
    pub(crate) offset: u32,
    pub(crate) length: u32,
    /// The first and the last moment at which an activation or scratch is needed.
    pub(crate) first: u32,
    pub(crate) last: u32,
}

impl Record {
    /// A value that is needed at `moment` alone, so far.
    pub(crate) fn new(storage: Storage, shape: Shape, length: u32, moment: u32) -> Self {
        Self { shape, storage: storage.encode(), offset: 0, length, first: moment, last: moment }
    }

    /// A value that has no bytes of its own.
    pub(crate) fn without_bytes(storage: Storage, shape: Shape) -> Self {
        Self::new(storage, shape, 0, 0)
    }

    pub(crate) fn storage(&self) -> Storage {
        Storage::decode(self.storage)
    }

    pub(crate) fn set_storage(&mut self, storage: Storage) {
        self.storage = storage.encode();
    }
}

/// The values by their numbers.
pub(crate) struct Values<'a> {
    pub(crate) tables: Tables<'a>,
    /// Those that are no tensors. Their numbers follow the tensors'.
    #[cfg(host)]
    pub(crate) added: Vec<Record>,
    /// The bytes of state, with which the workspace starts.
    pub(crate) state_length: u32,
}

impl<'a> Values<'a> {
    pub(super) fn new(tables: Tables<'a>) -> Self {
        Self {
            tables,
            #[cfg(host)]
            added: Vec::new(),
            state_length: 0,
        }
    }

    /// The number of the first tensor of `subgraph`.
    pub(crate) fn base(&self, subgraph: u32) -> u32 {
        self.tables.subgraphs[subgraph as usize].base
    }

    #[cfg(host)]
    pub(crate) fn count(&self) -> u32 {
        (self.tables.records.len() + self.added.len()) as u32
    }

    #[cfg(host)]
    pub(crate) fn add(&mut self, storage: Storage, length: u64, moment: u32) -> Result<Operand> {
        let operand = Operand::new(Space::Numbered, self.count(), length)?;
        self.added.push(Record::new(storage, Shape::default(), operand.length(), moment));
        Ok(operand)
    }

    /// Takes `length` bytes of state.
    pub(crate) fn add_state(&mut self, length: u64) -> Result<Operand> {
        Operand::new(Space::Workspace, advance(&mut self.state_length, length, 8)?.start, length)
    }

    /// The value that owns the bytes of value `number`.
    pub(crate) fn owner(&self, number: u32) -> u32 {
        match self[number].storage() {
            Storage::Alias { owner } => owner,
            _ => number,
        }
    }

    /// The value within whose bytes those of value `number` lie.
    pub(crate) fn holder(&self, number: u32) -> u32 {
        let owner = self.owner(number);
        match self[owner].storage() {
            Storage::Part { whole } => whole,
            _ => owner,
        }
    }

    /// The storage of the bytes that `operand` stands for, if it names a value.
    pub(crate) fn storage(&self, operand: Operand) -> Option<Storage> {
        Some(self[self.owner(operand.number()?)].storage())
    }

    /// Whether `operand` is known before the model runs. One that is absent is.
    #[cfg(any(host, feature = "fast"))]
    pub(crate) fn is_constant(&self, operand: Operand) -> bool {
        let is_unchanging = operand.length() == 0 || operand.space() != Space::Workspace;
        self.storage(operand).map_or(is_unchanging, Storage::is_constant)
    }

    /// How a node names value `number`.
    pub(crate) fn operand(&self, number: u32) -> Operand {
        Operand::numbered(number, self[self.owner(number)].length)
    }

    /// Where the bytes of `operand` are, once that is settled.
    pub(crate) fn locate(&self, operand: Operand) -> Operand {
        let Some(number) = operand.number() else { return operand };
        let record = &self[self.owner(number)];
        let space = match record.storage() {
            Storage::File => Space::Model,
            Storage::Folded { .. } => Space::Plan,
            _ => Space::Workspace,
        };
        Operand::checked_before(space, record.offset, record.length)
    }

    /// Keeps the bytes of value `number` from being reused until `moment` is over.
    pub(crate) fn keep_until(&mut self, number: u32, moment: u32) {
        let holder = self.holder(number);
        self[holder].last = self[holder].last.max(moment);
    }

    /// How often operators read the tensor that `operand` names, up to 255. To be a subgraph's output counts as once.
    pub(crate) fn readers(&self, operand: Operand) -> Option<u8> {
        self.tables.readers.get(operand.number()? as usize).copied()
    }

    pub(crate) fn count_readers(&mut self, model: &Model) -> Result<(), Error> {
        for (entry, number) in self.tables.subgraphs.iter().zip(0..) {
            let subgraph = model.subgraph(number)?;
            let readers = &mut self.tables.readers[entry.base as usize..];
            let mut count = |index: u32| readers[index as usize] = readers[index as usize].saturating_add(1);
            subgraph.outputs.iter().for_each(&mut count);
            for index in 0..subgraph.operator_count() {
                subgraph.operator(index)?.inputs.iter().flat_map(u32::try_from).for_each(&mut count);
            }
        }
        Ok(())
    }
}

impl Index<u32> for Values<'_> {
    type Output = Record;

    fn index(&self, number: u32) -> &Record {
        #[cfg(host)]
        if let Some(position) = (number as usize).checked_sub(self.tables.records.len()) {
            return &self.added[position];
        }
        &self.tables.records[number as usize]
    }
}

impl IndexMut<u32> for Values<'_> {
    fn index_mut(&mut self, number: u32) -> &mut Record {
        #[cfg(host)]
        if let Some(position) = (number as usize).checked_sub(self.tables.records.len()) {
            return &mut self.added[position];
        }
        &mut self.tables.records[number as usize]
    }
}
