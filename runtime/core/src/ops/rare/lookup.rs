//! HASHTABLE_LOOKUP, which finds rows by their sorted keys.

use super::output_of;
use crate::ops::prelude::*;

pub(super) const HASHTABLE_LOOKUP: Implementation = Implementation::new(lower, &[Kernel::new("lookup", run)]);

operation! {
    /// A key that is not found gets zeros, and 0 among the `hits`.
    struct Lookup {
        reads { wanted: Operand, keys: Operand, rows: Operand }
        writes { output: Operand, hits: Operand }
    }
}

fn lower(op: &mut Lowering) -> Result<()> {
    let wanted = op.input(0)?.of_type(TensorType::Int32)?;
    let keys = op.input(1)?.of_type(TensorType::Int32)?;
    let rows = op.input(2)?;
    let [count] = wanted.dimensions()?;
    ensure(rows.shape.starts_with(&keys.dimensions::<1>()?), rows.wrong_shape("a row for each key"))?;
    let mut shape = rows.shape;
    shape[0] = count;
    let output = op.output_like(0, &rows, shape)?.operand;
    let hits = output_of(op, 1, TensorType::Uint8, &[count])?;
    op.emit(REFERENCE, &Lookup { wanted: wanted.operand, keys: keys.operand, rows: rows.operand, output, hits })
}

fn run(call: Call) -> Outcome {
    let Lookup { wanted, keys, rows, output, hits } = call.operation();
    let (reads, [output, hits]) = call.open([output, hits]);
    let keys = reads.get::<i32>(keys);
    let rows = reads.bytes(rows);
    let results = output.chunks_exact_mut(rows.len() / keys.len());
    for ((wanted, result), hit) in reads.get::<i32>(wanted).iter().zip(results).zip(hits) {
        let found = keys.binary_search_by_key(&wanted.get(), |key| key.get());
        *hit = found.is_ok().into();
        match found {
            Ok(row) => result.copy_from_slice(&rows[row * result.len()..][..result.len()]),
            Err(_) => result.fill(0),
        }
    }
    DONE
}
