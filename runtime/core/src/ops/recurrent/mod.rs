//! Layers whose state lies in variable tensors.

pub(super) mod bidirectional;
pub(super) mod lstm;
pub(super) mod rnn;
pub(super) mod svdf;

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::recurrent::{Activation, Sequences, Weights};

use super::activation;
use super::prelude::*;
use crate::plan::Reads;

const TANH: u8 = 4;

/// A checked layer that runs through its sequences from the first step to the last.
trait Direction {
    /// The values in one step's output.
    fn outputs(&self) -> u32;

    fn emit(&self, op: &mut Lowering, input: Operand, output: Operand) -> Result<()>;
}

/// The sequences in `input`. With two dimensions, it is one step of each.
fn sequences(input: &Value, time_major: bool, [cells, outputs]: [u32; 2]) -> Result<Sequences> {
    let [batches, steps, inputs] = match *input.shape {
        [batches, inputs] => [batches, 1, inputs],
        [steps, batches, inputs] if time_major => [batches, steps, inputs],
        _ => input.dimensions()?,
    };
    Ok(Sequences { batches, steps, inputs, cells, outputs, time_major: time_major.into() })
}

/// Output `position`, with `outputs` values for each step of `input`.
fn output_for<'a>(op: &mut Lowering<'_, '_, 'a>, position: usize, input: &Value, outputs: u32) -> Result<Value<'a>> {
    let mut shape = input.shape;
    shape[input.shape.len() - 1] = outputs;
    op.output_like(position, input, shape)
}

fn layer_activation(code: u8) -> Result<Activation> {
    let bounds = if code == TANH { Bounds::NONE } else { activation::bounds(code)? };
    Ok(Activation { is_tanh: (code == TANH).into(), bounds })
}

fn state<'a>(op: &mut Lowering<'_, '_, 'a>, position: usize, element: TensorType, count: u64) -> Result<Value<'a>> {
    let state = op.input(position)?.of_type(element)?;
    ensure(state.is_state, state.fault("must be a variable"))?;
    ensure(u64::from(state.shape.count()) == count, state.wrong_shape("the size of the layer's state")).and(Ok(state))
}

/// Input `position`, which must have this type and shape.
fn constant<'a>(
    op: &mut Lowering<'_, '_, 'a>,
    position: usize,
    element: TensorType,
    shape: &[u32],
) -> Result<Value<'a>> {
    let value = op.input(position)?.of_type(element)?;
    ensure(*value.shape == *shape, value.wrong_shape("a shape that fits the layer")).and(Ok(value))
}

/// Input `position`, which must have this type and shape unless it is absent.
fn optional<'a>(
    op: &mut Lowering<'_, '_, 'a>,
    position: usize,
    element: TensorType,
    shape: &[u32],
) -> Result<Option<Value<'a>>> {
    op.operator.input(position).map(|_| constant(op, position, element, shape)).transpose()
}

fn operand_of(value: Option<Value>) -> Operand {
    value.map_or(Operand::EMPTY, |value| value.operand)
}

/// The scale of integer weights, which have no zero point. Others get 0, which is how [`weights`] tells them apart.
fn weight_scale(weights: Option<Value>) -> Result<f32> {
    let Some(weights) = weights.filter(|weights| weights.element != TensorType::Float32) else { return Ok(0.0) };
    let Affine { scale, zero_point } = weights.affine()?;
    ensure(zero_point == 0, weights.fault("must have a zero point of 0")).and(Ok(scale))
}

fn weights<'a, const N: usize>(reads: &Reads<'a, N>, operand: Operand, scale: f32) -> Weights<'a> {
    if scale == 0.0 { Weights::Float(reads.get(operand)) } else { Weights::Quantized(reads.get(operand), scale) }
}
