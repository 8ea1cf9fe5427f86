//! Arithmetic on two tensors, with broadcasting.

pub(super) mod compare;
pub(super) mod plain;
pub(super) mod quantized;

use edgerun_kernels::Walk;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise;

use super::activation;
use super::prelude::*;

/// The walk that pairs the elements of two tensors which are broadcast to `shape`.
pub(super) fn broadcast_walk(shape: &Shape, operands: [&Shape; 2]) -> Walk {
    let strides = |axis| operands.map(|operand| operand.broadcast_stride(shape.len(), axis));
    Walk::new([0, 0], shape.iter().enumerate().map(|(axis, &size)| (size, strides(axis))))
}

pub(super) fn broadcast_shape(shape: &Shape, other: &Value) -> Result<Shape> {
    shape.broadcast(&other.shape).ok_or(other.wrong_shape("a shape that broadcasts with the other inputs"))
}

operation! {
    /// A function of the pairs of elements that `walk` goes through.
    pub(crate) struct Pairwise<P> {
        reads { left: Operand, right: Operand }
        writes { output: Operand }
        parameters { walk: Walk, parameters: P }
    }
}

/// A kernel that works pair by pair, and has a result for every pair.
const fn pairwise(name: &'static str, run: fn(Call) -> Outcome) -> Kernel {
    Kernel::new(name, run).with_access(Access::Binary)
}

/// A lowered binary operator, before its number system is considered.
struct Pair<'a> {
    inputs: [Value<'a>; 2],
    output: Value<'a>,
    walk: Walk,
    bounds: Bounds,
}

impl<'a> Pair<'a> {
    fn lower(op: &mut Lowering<'_, '_, 'a>, activation: u8) -> Result<Self> {
        let element = op.input(0)?.element;
        Self::with_types(op, [element; 2], activation)
    }

    /// Lowers an operator whose second input and whose output have types of their own.
    #[inline(never)]
    fn with_types(op: &mut Lowering<'_, '_, 'a>, [right, output]: [TensorType; 2], activation: u8) -> Result<Self> {
        let left = op.input(0)?;
        let right = op.input(1)?.of_type(right)?;
        let output = op.output(0, broadcast_shape(&left.shape, &right)?)?.of_type(output)?;
        let walk = broadcast_walk(&output.shape, [&left.shape, &right.shape]);
        Ok(Self { inputs: [left, right], output, walk, bounds: activation::bounds(activation)? })
    }

    fn with<P>(&self, parameters: P) -> Pairwise<P> {
        let [left, right] = self.inputs.map(|input| input.operand);
        Pairwise { left, right, output: self.output.operand, walk: self.walk, parameters }
    }

    /// The inputs' quantization, the output's scale, and its range.
    fn quantization<T: Quantized>(&self) -> Result<([Affine; 2], f32, OutputRange)> {
        let inputs = [self.inputs[0].affine()?, self.inputs[1].affine()?];
        Ok((inputs, self.output.affine()?.scale, activation::range::<T>(self.bounds, &self.output)?))
    }
}

/// The body of a kernel that applies `function` to each pair of a [`Pairwise`], with its parameters.
#[inline(always)]
fn zip<P: Pod, L: Pod, R: Pod, U: Pod>(call: Call, mut function: impl FnMut(&P, L, R) -> U) -> Outcome {
    let Pairwise { left, right, output, walk, parameters } = call.operation();
    let (reads, [output]) = call.open([output]);
    let apply = |left, right| function(&parameters, left, right);
    elementwise::zip(&walk, reads.get(left), reads.get(right), typed(output), apply);
    DONE
}

/// [`zip`], vectorized and on all threads, for elements of `SIZE` bytes. `function` must be a closure that is always
/// inlined: a function's name would be called through a shim, which is not vectorized.
#[cfg(feature = "fast")]
fn fast_zip<const SIZE: usize, P: Pod + Sync, T: Pod>(
    call: Call,
    function: impl Fn(&P, T, T) -> T + Sync + Copy,
) -> Outcome {
    let Pairwise { left, right, output, walk, parameters } = call.operation::<Pairwise<P>>();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::elementwise::zip::<SIZE, T>(
        workers,
        &walk,
        [reads.bytes(left), reads.bytes(right)],
        output,
        #[inline(always)]
        move |left, right| function(&parameters, left, right),
    );
    DONE
}
