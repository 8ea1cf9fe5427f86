//! Blockwise int4 weights on the fast kernel, which has them packed at load.

use edgerun_kernels::fast::blockwise::{Blockwise, Row};
use edgerun_kernels::reference::arithmetic::Bounds;

use super::{BlockProduct, block_scale};
use crate::ops::prelude::*;

/// Its position among the operator's kernels.
const PACKED: u8 = 2;

operation! {
    struct PackedProduct {
        reads { input: Operand, packed: Operand, bias: Operand }
        writes { output: Operand, quantized: Operand, block_sums: Operand }
        parameters { shape: Blockwise, bounds: Bounds }
    }
}

/// Emits the product on packed weights, and says whether it can have them.
pub(super) fn emit(choice: &mut Choice) -> Result<bool> {
    let BlockProduct { input, weights, scales, bias, output, quantized, block, bounds } = choice.operation();
    let depth = quantized.length();
    let may_pack = choice.fast().is_some() && choice.has_ample_room() && choice.is_constant(weights);
    let Some(shape) = Blockwise::new(weights.length() / (depth / 2), depth, block).filter(|_| may_pack) else {
        return Ok(false);
    };
    let packed = choice.constant(shape.packed_length(), [weights, scales], move |[weights, scales], packed| {
        let scales = scales.as_chunks().0;
        shape.pack(weights, &|number| (block_scale(u16::from_le_bytes(scales[number])).to_bits() >> 16) as u16, packed);
    })?;
    let block_sums = choice.scratch(u64::from(shape.blocks()) * size_of::<i32>() as u64)?;
    choice.emit(PACKED, &PackedProduct { input, packed, bias, output, quantized, block_sums, shape, bounds })?;
    Ok(true)
}

pub(super) fn run(call: Call) -> Outcome {
    let PackedProduct { input, packed, bias, output, quantized, block_sums, shape, bounds } = call.operation();
    let workers = call.workers();
    let mut stop = call.stop();
    let (reads, [output, quantized, block_sums]) = call.open([output, quantized, block_sums]);
    let quantized = typed::<i8>(quantized);
    let output = typed::<f32>(output);
    let rows = reads.get::<f32>(input).chunks_exact(quantized.len());
    let channels = output.len() / rows.len();
    for (values, results) in rows.zip(output.chunks_exact_mut(channels)) {
        let mapping = fast::dynamic::to_bytes(workers, values, true, quantized);
        let constants = (reads.bytes(packed), reads.get(bias), bounds);
        shape.run(workers, constants, Row { values: quantized, mapping }, typed(block_sums), results);
        if stop.is_due_after(quantized.len().saturating_mul(channels)) {
            break;
        }
    }
    DONE
}
