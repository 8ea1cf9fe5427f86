//! Strings, and the tables that hold them. Within a graph a string is a number, so it moves like any other element.
//!
//! The model's own strings are numbered here. A session numbers those of its inputs after them.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use edgerun_model::{Tensor, TensorType};

use super::tensors::declared_shape;
use super::{Lowering, Value, Walk};
use crate::error::{Problem, Result, ensure};
use crate::graph::{Record, Storage};
use crate::ops::hashtable::Table;
use crate::ops::indices::Indices;
use crate::plan::Operand;

/// The different strings among a model's constants. Number 0 is the empty one, and is not listed.
#[derive(Default)]
pub(crate) struct Strings<'a> {
    pub(crate) texts: Vec<&'a [u8]>,
    numbers: BTreeMap<&'a [u8], u32>,
    /// The numbers in each constant, by its value number.
    constants: BTreeMap<u32, Vec<u32>>,
    pub(crate) tables: BTreeMap<u32, Table>,
}

/// The strings in `bytes`: their count, where each starts and the last ends, and then their text.
fn split(bytes: &[u8], count: u32) -> Option<Vec<&[u8]>> {
    let (stated, offsets) = bytes.as_chunks::<4>().0.split_first()?;
    let offsets = offsets.get(..=count as usize).filter(|_| u32::from_le_bytes(*stated) == count)?;
    let offset = |word| u32::from_le_bytes(word) as usize;
    offsets.windows(2).map(|ends| bytes.get(offset(ends[0])..offset(ends[1]))).collect()
}

impl<'a> Walk<'_, 'a> {
    /// Gives the constant `tensor`, which is value `number`, the numbers of its strings as its contents.
    pub(super) fn number_strings(&mut self, number: u32, tensor: &Tensor<'a>) -> Result<()> {
        let shape = declared_shape(tensor)?;
        let strings =
            split(tensor.data.bytes, shape.count()).ok_or(Problem::Invalid("a constant's strings are damaged"))?;
        // Many tensors can share one buffer, and each is sorted in.
        self.graph.request(16 * tensor.data.bytes.len() as u64)?;
        let known = &mut self.graph.kept().strings;
        let numbers = Vec::from_iter(strings.into_iter().map(|string| {
            let add = || {
                known.texts.push(string);
                known.texts.len() as u32
            };
            if string.is_empty() { 0 } else { *known.numbers.entry(string).or_insert_with(add) }
        }));
        known.constants.insert(number, numbers.clone());
        let storage = Storage::Folded { early: None, follows_shapes: false };
        self.graph.values[number] = Record::new(storage, shape, size_of_val(&*numbers) as u32, 0);
        let result = self.graph.values.operand(number);
        self.graph
            .fill(result, [Operand::EMPTY; 2], move |_, bytes| bytes.copy_from_slice(bytemuck::cast_slice(&numbers)));
        Ok(())
    }
}

impl Lowering<'_, '_, '_> {
    pub(crate) fn is_in_session(&self) -> bool {
        self.walk.graph.is_in_session()
    }

    /// Makes output 0 name the hash table `id`.
    pub(crate) fn output_table(&mut self, id: u32) -> Result<()> {
        self.output_without_bytes(0, Storage::HashTable { id })
    }

    /// The hash table that input 0 names.
    pub(crate) fn table_id(&self) -> Result<u32> {
        let index = self.input_index(0)?;
        match self.record(index).storage() {
            Storage::HashTable { id } => Ok(id),
            _ => Err(Problem::Tensor { tensor: index, fault: "does not come from a HASHTABLE" }),
        }
    }

    /// The tables that have been filled so far.
    pub(crate) fn hash_tables(&mut self) -> &mut BTreeMap<u32, Table> {
        &mut self.walk.graph.kept().strings.tables
    }

    /// The elements of a constant of integers, or the numbers of its strings.
    pub(crate) fn integers_of(&mut self, value: &Value) -> Result<Vec<i64>> {
        self.walk.graph.request(64 * u64::from(value.shape.count()))?;
        if value.element != TensorType::String {
            let integers = Indices::new(self.known_bytes(value)?, value.width());
            return Ok((0..integers.len()).map(|position| integers.get(position)).collect());
        }
        let owner = self.walk.graph.values.owner(self.scope.number(value.tensor));
        let numbers = self.walk.graph.kept().strings.constants.get(&owner);
        ensure(numbers.is_some(), Problem::Unsupported("a hash table whose keys are computed"))?;
        Ok(numbers.into_iter().flatten().map(|&number| number.into()).collect())
    }
}
