//! ARG_MAX, ARG_MIN and TOPK_V2.

use edgerun_kernels::reference::order::{self, Ranked};

use crate::ops::prelude::*;
use crate::shape::{axis, product};

operation! {
    /// Finds the extreme along the middle axis of `[outer, length, inner]`.
    struct Arg {
        reads { input: Operand }
        writes { output: Operand }
        parameters { length: u32, inner: u32, index_width: u32 }
    }
}

pub(in crate::ops) const fn arg<const LARGEST: bool, T: Pod + PartialOrd>() -> Implementation {
    let kernels = const { &[Kernel::new(if LARGEST { "arg max" } else { "arg min" }, run_arg::<LARGEST, T>)] };
    Implementation::new(|op| lower_arg(op, |_| false), kernels)
}

pub(in crate::ops) const fn arg_max_bytes<T: Quantized>() -> Implementation {
    let kernels = const {
        &[
            Kernel::new("arg max", run_arg::<true, T>).with_work(|step| {
                let Arg { length, inner, index_width, .. } = step.operation();
                Some(Work::ArgMax([length, inner, index_width]))
            }),
            #[cfg(feature = "fast")]
            Kernel::new("simd arg max", run_fast_arg_max::<T>),
        ]
    };
    Implementation::new(|op| lower_arg(op, has_fast_arg_max), kernels)
}

fn has_fast_arg_max(_arg: &Arg) -> bool {
    #[cfg(feature = "fast")]
    return _arg.inner == 1 && fast::reduce::ARG_MAX_LENGTHS.contains(&(_arg.length as usize));
    #[cfg(not(feature = "fast"))]
    false
}

fn lower_arg(op: &mut Lowering, has_fast: fn(&Arg) -> bool) -> Result<()> {
    let input = op.input(0)?;
    let axis = axis(op.int(1)?, input.shape.len())?;
    let output = op.output(0, input.shape.without(|other| other == axis)?)?.indices()?;
    op.add_work(input.shape.count().into());
    let arg = Arg {
        input: input.operand,
        output: output.operand,
        length: input.shape[axis],
        inner: product(&input.shape[axis + 1..]),
        index_width: output.width(),
    };
    op.emit(fast_if(has_fast(&arg)), &arg)
}

fn run_arg<const LARGEST: bool, T: Pod + PartialOrd>(call: Call) -> Outcome {
    let Arg { input, output, length, inner, index_width } = call.operation();
    let (reads, [output]) = call.open([output]);
    let input = reads.get(input);
    match index_width {
        4 => order::arg_extreme::<LARGEST, T, i32>(length as usize, inner as usize, input, typed(output)),
        _ => order::arg_extreme::<LARGEST, T, i64>(length as usize, inner as usize, input, typed(output)),
    }
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_arg_max<T: Quantized>(call: Call) -> Outcome {
    let Arg { input, output, length, index_width, .. } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    let input = reads.bytes(input);
    match index_width {
        4 => fast::reduce::arg_max::<i32>(workers, length as usize, ByteType::of::<T>(), input, typed(output)),
        _ => fast::reduce::arg_max::<i64>(workers, length as usize, ByteType::of::<T>(), input, typed(output)),
    }
    DONE
}

operation! {
    /// Finds the `count` largest values of each row.
    struct Top {
        reads { input: Operand }
        writes { values: Operand, indices: Operand, scratch: Operand }
        parameters { count: u32 }
    }
}

pub(in crate::ops) const fn top<T: Ranked + Pod>() -> Implementation {
    Implementation::new(lower_top, const { &[Kernel::new("top k", run_top::<T>)] })
}

fn run_top<T: Ranked + Pod>(call: Call) -> Outcome {
    let Top { input, values, indices, scratch, count } = call.operation();
    let (reads, [values, indices, scratch]) = call.open([values, indices, scratch]);
    order::top::<T>(count as usize, reads.get(input), typed(values), typed(indices), typed(scratch));
    DONE
}

fn lower_top(op: &mut Lowering) -> Result<()> {
    let input = op.input(0)?;
    let wanted = op.int(1)?;
    let depth = input.depth()?;
    let mut shape = input.shape;
    let count = u32::try_from(wanted)
        .ok()
        .filter(|&count| count <= depth)
        .ok_or(Problem::Option { name: "k", value: wanted })?;
    shape[input.shape.len() - 1] = count;
    let values = op.output_like(0, &input, shape)?;
    let indices = op.output(1, shape)?.of_type(TensorType::Int32)?;
    let scratch = op.scratch(4 * u64::from(depth))?;
    op.add_work(u64::from(input.shape.count()) * u64::from(count.ilog2() + 1));
    op.emit(REFERENCE, &Top { input: input.operand, values: values.operand, indices: indices.operand, scratch, count })
}
