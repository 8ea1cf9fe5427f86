//! L2_NORMALIZATION.

use edgerun_kernels::reference::normalize;

use super::prelude::*;
use super::unary::{Ends, Unary};

/// The input and the output, and the length of a row.
fn lower<'a>(op: &mut Lowering<'_, '_, 'a>, element: TensorType) -> Result<(Ends<'a>, u32)> {
    let activation = op.options::<options::L2Norm>()?.activation;
    ensure(activation == 0, Problem::Option { name: "fused activation", value: activation.into() })?;
    let ends = Ends::lower(op, element)?;
    Ok((ends, ends.input.depth()?))
}

pub(super) const FLOAT: Implementation = Implementation::new(lower_float, &[Kernel::new("normalize", run_float)]);

fn lower_float(op: &mut Lowering) -> Result<()> {
    let (ends, depth) = lower(op, TensorType::Float32)?;
    op.emit(REFERENCE, &ends.with(depth))
}

fn run_float(call: Call) -> Outcome {
    let Unary { input, output, parameters: depth } = call.operation::<Unary<u32>>();
    let (reads, [output]) = call.open([output]);
    normalize::float(depth as usize, reads.get(input), typed(output));
    DONE
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Rows {
    depth: u32,
    zero_point: i32,
}

pub(super) const fn bytes<T: Quantized + Element>() -> Implementation {
    Implementation::new(lower_bytes::<T>, const { &[Kernel::new("normalize", run_bytes::<T>)] })
}

fn lower_bytes<T: Quantized + Element>(op: &mut Lowering) -> Result<()> {
    let (ends, depth) = lower(op, T::TYPE)?;
    let fits = ends.output.affine()? == Affine { scale: 1.0 / 128.0, zero_point: T::LOWEST + 128 };
    ensure(fits, ends.output.fault("must have a scale of 1/128, and zero in the middle of its type"))?;
    op.emit(REFERENCE, &ends.with(Rows { depth, zero_point: ends.input.affine()?.zero_point }))
}

fn run_bytes<T: Quantized>(call: Call) -> Outcome {
    let Unary { input, output, parameters: Rows { depth, zero_point } } = call.operation();
    let (reads, [output]) = call.open([output]);
    normalize::bytes::<T>(depth as usize, zero_point, reads.get(input), typed(output));
    DONE
}
