//! SOFTMAX and LOG_SOFTMAX.

use edgerun_kernels::reference::softmax::{self, Exponential};

use super::prelude::*;
use super::unary::operands;

/// The input and the output, the length of a row, and beta.
fn lower<'a>(node: &mut Node<'_, '_, 'a>, output: TensorType) -> Result<([Value<'a>; 2], u32, f32)> {
    let [input, output] = operands(node, output)?;
    Ok(([input, output], input.depth()?, node.operator.options::<options::Softmax>()?.beta))
}

/// The kernels write probabilities at a fixed scale, whatever the model says.
fn check_output(output: &Value, steps: f32, zero_point: i32) -> Result<()> {
    let affine = output.affine()?;
    let fits = affine.zero_point == zero_point && (affine.scale * steps - 1.0).abs() < 0.01;
    ensure(fits, output.fault("must be quantized so that its type spans the probabilities from 0 to 1"))
}

pub(super) const FLOAT: Implementation = implementation!(|node| {
    let ([input, output], depth, beta) = lower(node, TensorType::Float32)?;
    node.emit(fast_if(node, true), &[bytes_of(&depth), bytes_of(&beta)], &[input.operand], &[output.operand])
}; "softmax" => |mut call| {
    let (depth, beta) = (*call.parameter::<u32>(), *call.parameter());
    let (reads, [output]) = call.open();
    softmax::float(depth as usize, beta, reads.get(0), typed(output));
    DONE
}; fast "simd softmax" => |mut call| {
    let (depth, beta, workers) = (*call.parameter::<u32>(), *call.parameter(), call.workers());
    let (reads, [output]) = call.open();
    fast::softmax::float(workers, depth as usize, beta, reads.get(0), typed(output));
    DONE
});

pub(super) const fn bytes<T: Quantized, U: Quantized + Element>() -> Implementation {
    implementation!(lower_bytes::<U>; "softmax" => |mut call| {
        let (depth, exponential) = (*call.parameter::<u32>(), call.parameter::<Exponential>());
        let (reads, [output]) = call.open();
        softmax::bytes::<T, U>(depth as usize, |distance| exponential.at(distance), reads.get(0), typed(output));
        DONE
    } => Form::Softmax; fast "simd softmax" => |mut call| {
        let (depth, workers) = (*call.parameter::<u32>() as usize, call.workers());
        let (reads, [output]) = call.open();
        let table: &[i32; 256] = bytemuck::from_bytes(reads.bytes(1));
        match size_of::<U>() {
            1 => fast::softmax::bytes::<T>(workers, depth, table, reads.get(0), typed(output)),
            _ => softmax::bytes::<T, U>(depth, |distance| table[usize::from(distance)], reads.get(0), typed(output)),
        }
        DONE
    })
}

fn exponential(beta: f32, input: &Value) -> Result<Exponential> {
    Exponential::new(beta, input.affine()?.scale).ok_or(Problem::Invalid("beta times the input's scale is too small"))
}

fn lower_bytes<U: Quantized + Element>(node: &mut Node) -> Result<()> {
    let ([input, output], depth, beta) = lower(node, U::TYPE)?;
    check_output(&output, (U::HIGHEST - U::LOWEST + 1) as f32, U::LOWEST)?;
    let exponential = exponential(beta, &input)?;
    #[cfg(feature = "fast")]
    if node.fast().is_some() {
        let table = node.table(256, |table: &mut [i32]| {
            table.iter_mut().zip(0..=255).for_each(|(entry, distance)| *entry = exponential.at(distance))
        })?;
        return node.emit(FAST, &[bytes_of(&depth)], &[input.operand, table], &[output.operand]);
    }
    node.emit(REFERENCE, &[bytes_of(&depth), bytes_of(&exponential)], &[input.operand], &[output.operand])
}

pub(super) const INT16: Implementation = implementation!(|node| {
    let ([input, output], depth, beta) = lower(node, TensorType::Int16)?;
    check_output(&output, 32768.0, 0)?;
    let multiplier = softmax::int16_multiplier(beta, input.affine()?.scale).ok_or(SCALES_TOO_FAR_APART)?;
    let tables = node.table(softmax::INT16_TABLE_LENGTH, softmax::tabulate_int16)?;
    node.emit(REFERENCE, &[bytes_of(&depth), bytes_of(&multiplier)], &[input.operand, tables], &[output.operand])
}; "softmax" => |mut call| {
    let (depth, multiplier) = (*call.parameter::<u32>(), *call.parameter());
    let (reads, [output]) = call.open();
    softmax::int16(depth as usize, multiplier, reads.get(1), reads.get(0), typed(output));
    DONE
});

pub(super) const LOG_FLOAT: Implementation = implementation!(|node| {
    let ([input, output], depth, _) = lower(node, TensorType::Float32)?;
    node.emit(REFERENCE, &[bytes_of(&depth)], &[input.operand], &[output.operand])
}; "log softmax" => |mut call| {
    let depth = *call.parameter::<u32>();
    let (reads, [output]) = call.open();
    softmax::log_float(depth as usize, reads.get(0), typed(output));
    DONE
});

pub(super) const fn log_bytes<T: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let ([input, output], depth, _) = lower(node, T::TYPE)?;
        let fits = output.affine()? == Affine { scale: 1.0 / 16.0, zero_point: T::HIGHEST };
        ensure(fits, output.fault("must have a scale of 1/16, and its largest value as the zero point"))?;
        node.emit(
            REFERENCE, &[bytes_of(&depth), bytes_of(&exponential(1.0, &input)?)], &[input.operand], &[output.operand],
        )
    }; "log softmax" => |mut call| {
        let (depth, exponential) = (*call.parameter::<u32>(), call.parameter());
        let (reads, [output]) = call.open();
        softmax::log_bytes::<T>(depth as usize, exponential, reads.get(0), typed(output));
        DONE
    })
}
