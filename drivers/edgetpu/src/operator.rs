//! The compiled operator, as the engine's planner and executor see it.

use edgerun_core::{CustomCall, CustomNode, CustomTensor, TensorType};

use crate::Tensors;
use crate::chip::Layout;
use crate::package::{MAX_LAYERS, Package, Refusal, ensure};

/// The name that compiled models call their operator by.
pub const OPERATOR_NAME: &str = "edgetpu-custom-op";

/// The body of [`CustomOperator::prepare`](edgerun_core::CustomOperator::prepare) for the operator. It needs no stick.
pub fn prepare(node: &mut CustomNode) -> Result<(), &'static str> {
    plan(node).map_err(|Refusal(reason)| reason)
}

fn plan(node: &mut CustomNode) -> Result<(), Refusal> {
    let package = Package::open(node.options())?;
    package.check()?;
    let layout = Layout::of(&package.main)?;
    ensure(
        (node.input_count(), node.output_count()) == (package.main.inputs().len(), layout.result_count()),
        "the operator and its program have different numbers of tensors",
    )?;

    // Tensors may hold several of what the program takes, which then runs once for each.
    let mut batch = None;
    let mut fits = |tensor: &CustomTensor, element: TensorType, count: usize| {
        let whole = tensor.shape.count() as usize;
        let fits = tensor.element == element && whole > 0 && whole == *batch.get_or_insert(whole / count) * count;
        ensure(fits, "a tensor's type or size differs from what the program was compiled for")
    };
    for (position, layer) in package.main.inputs().enumerate() {
        let layer = layer?;
        fits(
            &node.input(position).ok_or(Refusal("an input is missing"))?,
            layer.element,
            layer.tensor_length / layer.width(),
        )?;
    }
    let mut quantization = [[0f32; 2]; MAX_LAYERS];
    for (position, layer) in package.main.outputs().take(layout.result_count()).enumerate() {
        let (layer, tensor) = (layer?, node.output(position).ok_or(Refusal("an output is missing"))?);
        let element = if layer.narrows_to_bytes() && tensor.element == TensorType::Uint8 {
            tensor.element
        } else {
            layer.element
        };
        fits(&tensor, element, layer.tensor_length / layer.width())?;
        quantization[position] = [
            tensor.quantization.scales.get(0).unwrap_or(1.0),
            tensor.quantization.zero_points.get(0).unwrap_or(0) as f32,
        ];
    }
    ensure(
        batch.is_none_or(|batch| batch == 1) || (layout.state_length == 0 && node.input_count() > 0),
        "tensors that hold several items need a program with inputs and without state",
    )?;
    node.keep(bytemuck::cast_slice(&quantization[..layout.result_count()]));
    node.request_state(layout.state_length);
    node.request_scratch(layout.scratch_length);
    Ok(())
}

/// Hands `run` the package and the tensors of a call that [`prepare`] planned, for [`Chip::invoke`](crate::Chip::invoke).
pub fn with_tensors<R>(call: CustomCall, run: impl FnOnce(&Package, Tensors) -> R) -> Result<R, &'static str> {
    let package = Package::open(call.options).map_err(|Refusal(reason)| reason)?;
    let inputs: heapless::Vec<_, MAX_LAYERS> =
        (0..package.main.inputs().len()).map(|position| call.input(position)).collect();
    let quantization = bytemuck::cast_slice(call.kept);
    Ok(run(
        &package,
        Tensors { inputs: &inputs, outputs: call.outputs, quantization, state: call.state, scratch: call.scratch },
    ))
}
