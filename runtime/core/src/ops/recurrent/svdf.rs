//! SVDF.

use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::recurrent::svdf::{Scales, Svdf};

use super::{constant, layer_activation, operand_of, optional, state, weight_scale, weights};
use crate::ops::prelude::*;

struct Layer<'a> {
    shape: Svdf,
    options: options::Svdf,
    input: Value<'a>,
    features: Value<'a>,
    times: Value<'a>,
    bias: Operand,
    state: Value<'a>,
    output: Value<'a>,
}

impl<'a> Layer<'a> {
    /// Lowers a layer with these types of time weights, bias and state.
    fn lower(node: &mut Node<'_, '_, 'a>, [times, bias, remembered]: [TensorType; 3]) -> Result<Self> {
        let (options, input, features) = (node.operator.options::<options::Svdf>()?, node.input(0)?, node.input(1)?);
        let ([batches, inputs], [filters, depth], [_, memory]) =
            (input.dimensions()?, features.dimensions()?, node.input(2)?.dimensions()?);
        ensure(depth == inputs, features.wrong_shape("rows as long as the input's"))?;
        let rank = u32::try_from(options.rank).ok().filter(|&rank| filters.checked_rem(rank) == Some(0));
        let rank = rank.ok_or(Problem::Option { name: "rank", value: options.rank.into() })?;
        let (units, times) = (filters / rank, constant(node, 2, times, &[filters, memory])?);
        let bias = operand_of(optional(node, 3, bias, &[units])?);
        let state = state(node, 4, remembered, u64::from(batches) * u64::from(times.shape.count()))?;
        let output = node.output_like(0, &input, Shape::new([batches, units])?)?;
        node.macs = u64::from(batches) * u64::from(features.shape.count() + times.shape.count());
        Ok(Self { shape: Svdf { inputs, units, rank, memory }, options, input, features, times, bias, state, output })
    }

    fn reads(&self) -> [Operand; 4] {
        [self.input.operand, self.features.operand, self.times.operand, self.bias]
    }
}

/// Float values, with float or int8 weights.
pub(in crate::ops) const FLOAT: Implementation = implementation!(|node| {
    let element = node.input(1)?.element;
    let layer = Layer::lower(node, [element, TensorType::Float32, TensorType::Float32])?;
    let scales = [weight_scale(Some(layer.features))?, weight_scale(Some(layer.times))?];
    let activation = layer_activation(layer.options.activation)?;
    let asymmetric = u32::from(layer.options.asymmetric_inputs);
    let writes = [layer.state.operand, layer.output.operand, node.scratch(layer.shape.inputs.into())?];
    let parameters = [bytes_of(&layer.shape), bytes_of(&activation), bytes_of(&asymmetric), bytes_of(&scales)];
    node.emit(REFERENCE, &parameters, &layer.reads(), &writes)
}; "svdf" => |mut call| {
    let (shape, settings) = (call.parameter::<Svdf>(), (*call.parameter(), *call.parameter::<u32>() == 1));
    let [features, times] = *call.parameter::<[f32; 2]>();
    let mut stop = call.stop();
    let (reads, [state, output, scratch]) = call.open();
    let constants = (weights(&reads, 1, features), weights(&reads, 2, times), reads.get(3));
    shape.float_until(settings, constants, reads.get(0), [typed(state), typed(output)], typed(scratch), &mut stop);
    DONE
});

/// LiteRT demands the flag for RELU here, and does not apply it. Converters set it, so it is not applied here either.
pub(in crate::ops) const INT8: Implementation = implementation!(|node| {
    let layer = Layer::lower(node, [TensorType::Int16, TensorType::Int32, TensorType::Int16])?;
    let activation = layer.options.activation;
    ensure(activation <= 1, Problem::Option { name: "fused activation", value: activation.into() })?;
    let (input, state, output) = (layer.input.affine()?, weight_scale(Some(layer.state))?, layer.output.affine()?);
    let multiplier = |from: f32, weights, to: f32| {
        Multiplier::new(f64::from(from) * f64::from(weight_scale(Some(weights))?) / f64::from(to)).ok_or(SCALES_TOO_FAR_APART)
    };
    let scales = Scales {
        zero_point: input.zero_point,
        to_state: multiplier(input.scale, layer.features, state)?,
        to_output: multiplier(state, layer.times, output.scale)?,
        output: OutputRange::full::<i8>(output.zero_point),
    };
    node.emit(
        REFERENCE, &[bytes_of(&layer.shape), bytes_of(&scales)], &layer.reads(),
        &[layer.state.operand, layer.output.operand],
    )
}; "svdf" => |mut call| {
    let (shape, scales) = (call.parameter::<Svdf>(), call.parameter());
    let mut stop = call.stop();
    let (reads, [state, output]) = call.open();
    let constants = (reads.get(1), reads.get(2), reads.get(3));
    shape.int8_until(scales, constants, reads.get(0), typed(state), typed(output), &mut stop);
    DONE
});
