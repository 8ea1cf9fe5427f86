//! ARG_MAX, ARG_MIN and TOPK_V2.

use edgerun_kernels::reference::order::{self, Ranked};

use crate::ops::prelude::*;
use crate::shape::{axis, product};

pub(in crate::ops) const fn arg<const LARGEST: bool, T: bytemuck::Pod + PartialOrd>() -> Implementation {
    implementation!(
        |node| lower_arg(node, |_| false);
        if LARGEST { "arg max" } else { "arg min" } => run_arg::<LARGEST, T>
    )
}

pub(in crate::ops) const fn arg_max_bytes<T: Quantized>() -> Implementation {
    implementation!(|node| {
        #[cfg(feature = "fast")]
        let applies =
            |[length, inner]: [u32; 2]| inner == 1 && fast::reduce::ARG_MAX_LENGTHS.contains(&(length as usize));
        #[cfg(not(feature = "fast"))]
        let applies = |_| false;
        lower_arg(node, applies)
    }; "arg max" => run_arg::<true, T> => Form::ArgMax; fast "simd arg max" => run_fast_arg_max::<T>)
}

fn lower_arg(node: &mut Node, fast_applies: fn([u32; 2]) -> bool) -> Result<()> {
    let input = node.input(0)?;
    let axis = axis(node.int(1)?, input.shape.len())?;
    let output = node.output(0, input.shape.without(|other| other == axis)?)?.indices()?;
    node.add_work(input.shape.count().into());
    let shape = [input.shape[axis], product(&input.shape[axis + 1..])];
    node.emit(
        fast_if(node, fast_applies(shape)),
        &[bytes_of(&shape), bytes_of(&output.width())],
        &[input.operand],
        &[output.operand],
    )
}

fn run_arg<const LARGEST: bool, T: bytemuck::Pod + PartialOrd>(mut call: Call) -> Outcome {
    let [length, inner, width] = call.parameter::<[u32; 3]>().map(|size| size as usize);
    let (reads, [output]) = call.open();
    match width {
        4 => order::arg_extreme::<LARGEST, T, i32>(length, inner, reads.get(0), typed(output)),
        _ => order::arg_extreme::<LARGEST, T, i64>(length, inner, reads.get(0), typed(output)),
    }
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_arg_max<T: Quantized>(mut call: Call) -> Outcome {
    let ([length, _, width], workers) = (call.parameter::<[u32; 3]>().map(|size| size as usize), call.workers());
    let (reads, [output]) = call.open();
    match width {
        4 => fast::reduce::arg_max::<i32>(workers, length, ByteType::of::<T>(), reads.bytes(0), typed(output)),
        _ => fast::reduce::arg_max::<i64>(workers, length, ByteType::of::<T>(), reads.bytes(0), typed(output)),
    }
    DONE
}

pub(in crate::ops) const fn top<T: Ranked + bytemuck::Pod>() -> Implementation {
    implementation!(lower_top; "top k" => |mut call| {
        let count = *call.parameter::<u32>() as usize;
        let (reads, [values, indices, scratch]) = call.open();
        order::top::<T>(count, reads.get(0), typed(values), typed(indices), typed(scratch));
        DONE
    })
}

fn lower_top(node: &mut Node) -> Result<()> {
    let (input, wanted) = (node.input(0)?, node.int(1)?);
    let (depth, mut shape) = (input.depth()?, input.shape);
    let count = u32::try_from(wanted)
        .ok()
        .filter(|&count| count <= depth)
        .ok_or(Problem::Option { name: "k", value: wanted })?;
    shape[input.shape.len() - 1] = count;
    let (values, indices) = (node.output_like(0, &input, shape)?, node.output(1, shape)?.of_type(TensorType::Int32)?);
    let scratch = node.scratch(4 * u64::from(depth))?;
    node.add_work(u64::from(input.shape.count()) * u64::from(count.ilog2() + 1));
    node.emit(REFERENCE, &[bytes_of(&count)], &[input.operand], &[values.operand, indices.operand, scratch])
}
