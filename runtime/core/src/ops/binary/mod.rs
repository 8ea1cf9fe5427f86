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

/// A lowered binary operator, before its number system is considered.
struct Pair<'a> {
    inputs: [Value<'a>; 2],
    output: Value<'a>,
    walk: Walk,
    bounds: Bounds,
}

impl<'a> Pair<'a> {
    fn lower(node: &mut Node<'_, '_, 'a>, activation: u8) -> Result<Self> {
        let element = node.input(0)?.element;
        Self::with_types(node, [element; 2], activation)
    }

    /// The same, where the second input and the output have types of their own.
    fn with_types(node: &mut Node<'_, '_, 'a>, [right, output]: [TensorType; 2], activation: u8) -> Result<Self> {
        let (left, right) = (node.input(0)?, node.input(1)?.of_type(right)?);
        let output = node.output(0, broadcast_shape(&left.shape, &right)?)?.of_type(output)?;
        let walk = broadcast_walk(&output.shape, [&left.shape, &right.shape]);
        Ok(Self { inputs: [left, right], output, walk, bounds: activation::bounds(activation)? })
    }

    fn emit(&self, node: &mut Node, kernel: u8, parameters: &[u8]) -> Result<()> {
        node.emit(
            kernel,
            &[bytes_of(&self.walk), parameters],
            &self.inputs.map(|input| input.operand),
            &[self.output.operand],
        )
    }

    /// The inputs' quantization, the output's scale, and its range.
    fn quantization<T: Quantized>(&self) -> Result<([Affine; 2], f32, OutputRange)> {
        let inputs = [self.inputs[0].affine()?, self.inputs[1].affine()?];
        Ok((inputs, self.output.affine()?.scale, activation::range::<T>(self.bounds, &self.output)?))
    }
}

/// The body of a kernel that applies `function` to each pair, given the parameters that follow the walk.
#[inline(always)]
fn zip<P: bytemuck::Pod, L: bytemuck::Pod, R: bytemuck::Pod, U: bytemuck::Pod>(
    mut call: Call,
    mut function: impl FnMut(&P, L, R) -> U,
) -> Outcome {
    let (walk, parameters) = (call.parameter(), *call.parameter::<P>());
    let (reads, [output]) = call.open();
    elementwise::zip(walk, reads.get(0), reads.get(1), typed(output), |left, right| function(&parameters, left, right));
    DONE
}

/// The same, vectorized and on all threads, for elements of `SIZE` bytes.
#[cfg(feature = "fast")]
fn fast_zip<const SIZE: usize, P: bytemuck::Pod + Sync, T: bytemuck::Pod>(
    mut call: Call,
    function: impl Fn(&P, T, T) -> T + Sync + Copy,
) -> Outcome {
    let (walk, parameters, workers) = (call.parameter(), *call.parameter::<P>(), call.workers());
    let (reads, [output]) = call.open();
    fast::elementwise::zip::<SIZE, T>(
        workers,
        walk,
        [reads.bytes(0), reads.bytes(1)],
        output,
        #[inline(always)]
        move |left, right| function(&parameters, left, right),
    );
    DONE
}
