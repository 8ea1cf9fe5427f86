//! MEAN and ARG_MAX.

use edgerun_kernels::reference::reduce::{self, Reduction, ScaledSum};
use edgerun_kernels::{Multiplier, Walk};

use super::prelude::*;
use crate::shape::{axis, product};

fn lower_reduction<'a>(node: &mut Node<'_, '_, 'a>) -> Result<(Reduction, [Value<'a>; 2])> {
    let input = node.input(0)?;
    let mask = node
        .ints(1)?
        .iter()
        .try_fold(0u32, |mask, &index| axis(index, input.shape.len()).map(|axis| mask | 1 << axis))?;
    let goes = |axis: usize| mask >> axis & 1 == 1;
    let shape = match node.operator.options::<options::Reducer>()?.keep_dims {
        true => Shape::new(input.shape.iter().enumerate().map(|(axis, &size)| if goes(axis) { 1 } else { size }))?,
        false => input.shape.without(goes)?,
    };
    let strides = input.shape.strides();
    let [kept, reduced] = [false, true].map(|going| {
        Walk::new(
            [0, 0],
            (0..input.shape.len())
                .filter(|&axis| goes(axis) == going)
                .map(|axis| (input.shape[axis], [strides[axis]; 2])),
        )
    });
    Ok((Reduction { kept, reduced }, [input, node.output_like(0, &input, shape)?]))
}

pub(super) const MEAN_FLOAT: Implementation = implementation!(|node| {
    let (reduction, [input, output]) = lower_reduction(node)?;
    node.emit(REFERENCE, &[bytes_of(&reduction)], &[input.operand], &[output.operand])
}; "mean" => |mut call| {
    let reduction = call.parameter();
    let (reads, [output]) = call.open();
    reduce::mean_float(reduction, reads.get(0), typed(output));
    DONE
});

pub(super) const fn mean<T: Quantized>() -> Implementation {
    implementation!(lower_mean::<T>; "mean" => run_sum::<T>; fast "simd mean" => run_fast_sum::<T>)
}

fn lower_mean<T: Quantized>(node: &mut Node) -> Result<()> {
    let (reduction, [input, output]) = lower_reduction(node)?;
    let (from, to, count) = (input.affine()?, output.affine()?, reduction.reduced.count());
    let multiplier =
        Multiplier::new(f64::from(from.scale) / f64::from(to.scale)).ok_or(SCALES_TOO_FAR_APART)?.over(count as u32);
    let scales = ScaledSum { zero_point: from.zero_point, multiplier, output: OutputRange::full::<T>(to.zero_point) };
    // The fast kernel takes one run of neighbouring axes, with enough channels behind it to fill vectors.
    let applies =
        size_of::<T>() == 1 && reduction.reduced.row_length() == count && reduction.reduced.row_strides()[0] >= 4;
    node.emit(fast_if(node, applies), &[bytes_of(&reduction), bytes_of(&scales)], &[input.operand], &[output.operand])
}

fn run_sum<T: Quantized>(mut call: Call) -> Outcome {
    let (reduction, scales) = (call.parameter(), call.parameter());
    let (reads, [output]) = call.open();
    reduce::scaled_sum::<T>(reduction, scales, reads.get(0), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_sum<T: Quantized>(mut call: Call) -> Outcome {
    let (Reduction { reduced, .. }, scales, cpu) = (call.parameter(), call.parameter(), call.cpu);
    let (reads, [output]) = call.open();
    let shape = [reduced.row_length(), reduced.row_strides()[0] as usize];
    fast::pool::scaled_sum(cpu, shape, ByteType::of::<T>(), scales, reads.bytes(0), output);
    DONE
}

pub(super) const fn arg_max<T: bytemuck::Pod + PartialOrd>() -> Implementation {
    implementation!(|node| lower_arg_max(node, |_| false); "arg max" => run_arg_max::<T>)
}

pub(super) const fn arg_max_bytes<T: Quantized>() -> Implementation {
    implementation!(|node| {
        #[cfg(feature = "fast")]
        let applies = |[length, inner]: [u32; 2]| inner == 1 && fast::pool::ARG_MAX_LENGTHS.contains(&(length as usize));
        #[cfg(not(feature = "fast"))]
        let applies = |_| false;
        lower_arg_max(node, applies)
    }; "arg max" => run_arg_max::<T>; fast "simd arg max" => run_fast_arg_max::<T>)
}

fn lower_arg_max(node: &mut Node, fast_applies: fn([u32; 2]) -> bool) -> Result<()> {
    let input = node.input(0)?;
    let axis = axis(node.int(1)?, input.shape.len())?;
    let output = node.output(0, input.shape.without(|other| other == axis)?)?;
    ensure(matches!(output.element, TensorType::Int32 | TensorType::Int64), output.wrong_type("int32 or int64"))?;
    let shape = [input.shape[axis], product(&input.shape[axis + 1..])];
    node.emit(
        fast_if(node, fast_applies(shape)),
        &[bytes_of(&shape), bytes_of(&output.width())],
        &[input.operand],
        &[output.operand],
    )
}

fn run_arg_max<T: bytemuck::Pod + PartialOrd>(mut call: Call) -> Outcome {
    let [length, inner, width] = call.parameter::<[u32; 3]>().map(|size| size as usize);
    let (reads, [output]) = call.open();
    match width {
        4 => reduce::arg_max::<T, i32>(length, inner, reads.get(0), typed(output)),
        _ => reduce::arg_max::<T, i64>(length, inner, reads.get(0), typed(output)),
    }
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_arg_max<T: Quantized>(mut call: Call) -> Outcome {
    let ([length, _, width], cpu) = (call.parameter::<[u32; 3]>().map(|size| size as usize), call.cpu);
    let (reads, [output]) = call.open();
    match width {
        4 => fast::pool::arg_max::<i32>(cpu, length, ByteType::of::<T>(), reads.bytes(0), typed(output)),
        _ => fast::pool::arg_max::<i64>(cpu, length, ByteType::of::<T>(), reads.bytes(0), typed(output)),
    }
    DONE
}
