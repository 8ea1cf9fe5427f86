//! The hash tables in which text models keep their vocabulary.
//!
//! A table is filled once, from constants, so that happens at load: its keys are sorted, and a lookup is a binary search.
//! A key is an integer, or the number that stands for a string.

use super::indices::Indices;
use super::movement::{FILL, Fill};
use super::on_hosts::TABLE_ON_DEVICE;
use super::prelude::*;

/// The contents of a table.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    keys: Operand,
    values: Operand,
    /// The positions of the keys, in the order of their values. Of equal keys, the first comes first.
    order: Operand,
    /// Those of the keys and of the values.
    types: [TensorType; 2],
    /// The number of different keys.
    size: u32,
}

pub(super) const HASHTABLE: Implementation = Implementation::new(
    |op| {
        ensure(op.is_in_session(), TABLE_ON_DEVICE)?;
        let id = op.options::<options::Hashtable>()?.table_id;
        op.output_table(id)
    },
    &[],
);

pub(super) const HASHTABLE_IMPORT: Implementation = Implementation::new(lower_import, &[]);

fn lower_import(op: &mut Lowering) -> Result<()> {
    let id = op.table_id()?;
    let keys = op.input(1)?;
    let values = op.input(2)?;
    ensure(keys.is_constant && values.is_constant, Problem::Unsupported("a hash table that is filled from the data"))?;
    ensure(keys.shape == values.shape, values.wrong_shape("a value for each key"))?;
    ensure(matches!(keys.element, TensorType::String | TensorType::Int64), keys.wrong_type("string or int64"))?;
    // As in LiteRT, only the first import counts.
    if op.hash_tables().contains_key(&id) {
        return Ok(());
    }
    let sorted = op
        .integers_of(&keys)?
        .into_iter()
        .zip(0..keys.shape.count())
        .rev()
        .collect::<alloc::collections::BTreeMap<_, _>>();
    let order = alloc::vec::Vec::from_iter(sorted.into_values());
    let table = Table {
        keys: keys.operand,
        values: values.operand,
        order: op.copy_to_plan(bytemuck::cast_slice(&order))?,
        types: [keys.element, values.element],
        size: order.len() as u32,
    };
    op.hash_tables().insert(id, table);
    Ok(())
}

fn table_of(op: &mut Lowering) -> Result<Table> {
    let id = op.table_id()?;
    op.hash_tables().get(&id).copied().ok_or(Problem::Invalid("the hash table is used before it is filled"))
}

pub(super) const HASHTABLE_SIZE: Implementation = Implementation::new(
    |op| {
        let size = table_of(op)?.size;
        let output = op.output(0, Shape::new([1])?)?.of_type(TensorType::Int64)?;
        let zero = u128::from(size).to_le_bytes();
        op.emit(REFERENCE, &Fill { value: Operand::EMPTY, output: output.operand, zero, width: output.width() })
    },
    &[FILL],
);

pub(super) const HASHTABLE_FIND: Implementation = Implementation::new(lower_find, &[Kernel::new("lookup", run_find)]);

operation! {
    struct Find {
        reads { wanted: Operand, default: Operand, keys: Operand, values: Operand, order: Operand }
        writes { output: Operand }
        parameters { key_width: u32, value_width: u32 }
    }
}

fn lower_find(op: &mut Lowering) -> Result<()> {
    let Table { keys, values, order, types, .. } = table_of(op)?;
    let wanted = op.input(1)?.of_type(types[0])?;
    let default = op.input(2)?.of_type(types[1])?;
    let find = Find {
        wanted: wanted.operand,
        default: default.operand,
        keys,
        values,
        order,
        output: op.output_like(0, &default, wanted.shape)?.operand,
        key_width: wanted.width(),
        value_width: default.width(),
    };
    op.emit(REFERENCE, &find)
}

fn run_find(call: Call) -> Outcome {
    let Find { wanted, default, keys, values, order, output, key_width, value_width } = call.operation();
    let (reads, [output]) = call.open([output]);
    let [wanted, keys] = [wanted, keys].map(|operand| Indices::new(reads.bytes(operand), key_width));
    let order = reads.get::<u32>(order);
    for (position, result) in output.chunks_exact_mut(value_width as usize).enumerate() {
        let value = match order.binary_search_by_key(&wanted.get(position), |at| keys.get(at.get() as usize)) {
            Ok(rank) => &reads.bytes(values)[order[rank].get() as usize * result.len()..],
            Err(_) => reads.bytes(default),
        };
        result.copy_from_slice(&value[..result.len()]);
    }
    DONE
}
