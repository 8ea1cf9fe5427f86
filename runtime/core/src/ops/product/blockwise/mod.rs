//! int4 weights in blocks, each with a float16 scale, as language models have them.

#[cfg(feature = "fast")]
mod packed;

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::{Bounds, quantize_dynamically};
use edgerun_kernels::reference::convert::widen_half;
use edgerun_model::compressed::Blocks;

use super::reference::{dynamic, lower_dynamic};
use super::{FullyConnected, dense};
use crate::ops::cast::narrow_to_brain_float;
use crate::ops::prelude::*;

const BLOCKWISE: u8 = 1;
const PER_CHANNEL: Implementation = dynamic::<FullyConnected>();
const KERNELS: &[Kernel] = &[
    PER_CHANNEL.kernels[0],
    Kernel::new("blockwise", run),
    #[cfg(feature = "fast")]
    Kernel::new("simd blockwise", packed::run),
];

/// FULLY_CONNECTED on floats with int4 weights, whose scales are for blocks or else for channels.
pub(in crate::ops) const DYNAMIC_INT4: Implementation = Implementation::new(lower, KERNELS).choosing(choose);

/// The scales and the block size of `weights`, if they are quantized in blocks.
pub(in crate::ops) fn blocks_of(op: &mut Lowering, weights: &Value) -> Result<Option<(Operand, u32)>> {
    let Some(Blocks { scales, size }) = Blocks::of(&op.subgraph().tensor(weights.tensor)?)? else { return Ok(None) };
    let [rows, depth] = weights.of_type(TensorType::Int4)?.dimensions()?;
    ensure(size > 0 && size % 2 == 0 && depth % size == 0, Problem::Option { name: "block size", value: size.into() })?;
    let scales = op.constant(scales)?.of_type(TensorType::Float16)?;
    ensure(scales.shape.count() == rows * (depth / size), scales.wrong_shape("a scale for each block"))?;
    Ok(Some((scales.operand, size)))
}

operation! {
    struct BlockProduct {
        reads { input: Operand, weights: Operand, scales: Operand, bias: Operand }
        writes { output: Operand, quantized: Operand }
        parameters { block: u32, bounds: Bounds }
    }
}

fn lower(op: &mut Lowering) -> Result<()> {
    let weights = op.packed_input(1)?;
    let Some((scales, block)) = blocks_of(op, &weights)? else { return lower_dynamic::<FullyConnected>(op) };
    let tensors = dense::lower_with(op, weights)?;
    let product = tensors.float_product(Zeroable::zeroed())?;
    let operation = BlockProduct {
        input: product.input,
        weights: product.weights,
        scales,
        bias: product.bias,
        output: product.output,
        quantized: op.scratch(product.shape.into())?,
        block,
        bounds: product.bounds,
    };
    op.emit(BLOCKWISE, &operation)
}

fn choose(choice: &mut Choice) -> Result<()> {
    if choice.reference() != BLOCKWISE {
        return (PER_CHANNEL.choose)(choice);
    }
    #[cfg(feature = "fast")]
    if packed::emit(choice)? {
        return Ok(());
    }
    choice.keep()
}

/// LiteRT's reference kernels refuse such weights, and XNNPACK, which then runs them, rounds each scale to bfloat16.
fn block_scale(bits: u16) -> f32 {
    f32::from_bits(narrow_to_brain_float(widen_half(bits)) << 16)
}

/// The sum over one row of weights, in steps of the input.
fn dot(values: &[i8], zero_point: i32, weights: &[u8], scales: Input<u16>, block: usize) -> f32 {
    let blocks = values.chunks_exact(block).zip(weights.chunks_exact(block / 2));
    let block_sums = blocks.map(|(values, weights)| {
        let products = values.as_chunks::<2>().0.iter().zip(weights).map(|(&[even, odd], &byte)| {
            let low = i32::from((byte << 4) as i8 >> 4);
            let high = i32::from(byte as i8 >> 4);
            (i32::from(even) - zero_point) * low + (i32::from(odd) - zero_point) * high
        });
        products.fold(0, i32::wrapping_add)
    });
    block_sums.zip(scales).map(|(sum, scale)| sum as f32 * block_scale(scale.get())).sum()
}

fn run(call: Call) -> Outcome {
    let BlockProduct { input, weights, scales, bias, output, quantized, block, bounds } = call.operation();
    let mut stop = call.stop();
    let (reads, [output, quantized]) = call.open([output, quantized]);
    let quantized = typed::<i8>(quantized);
    let depth = quantized.len();
    let bias = reads.get::<f32>(bias);
    let rows =
        reads.bytes(weights).chunks_exact(depth / 2).zip(reads.get::<u16>(scales).chunks_exact(depth / block as usize));
    let inputs = reads.get::<f32>(input).chunks_exact(depth);
    for (values, results) in inputs.zip(typed::<f32>(output).chunks_exact_mut(rows.len())) {
        // LiteRT gives these rows a zero point, whatever the options say.
        let mapping = quantize_dynamically(values.iter().map(|value| value.get()), true, quantized);
        for (channel, (result, (weights, scales))) in results.iter_mut().zip(rows.clone()).enumerate() {
            let sum = dot(quantized, mapping.zero_point, weights, scales, block as usize);
            *result = bounds.clamp(sum * mapping.scale + bias.get(channel).map_or(0.0, |bias| bias.get()));
        }
        if stop.is_due_after(depth * results.len()) {
            break;
        }
    }
    DONE
}
