//! SVDF.

use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::recurrent::Activation;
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
    fn lower(op: &mut Lowering<'_, '_, 'a>, [times, bias, remembered]: [TensorType; 3]) -> Result<Self> {
        let options = op.options::<options::Svdf>()?;
        let input = op.input(0)?;
        let features = op.input(1)?;
        let [batches, inputs] = input.dimensions()?;
        let [filters, depth] = features.dimensions()?;
        let [_, memory] = op.input(2)?.dimensions()?;
        ensure(depth == inputs, features.wrong_shape("rows as long as the input's"))?;
        let rank = u32::try_from(options.rank).ok().filter(|&rank| filters.checked_rem(rank) == Some(0));
        let rank = rank.ok_or(Problem::Option { name: "rank", value: options.rank.into() })?;
        let units = filters / rank;
        let times = constant(op, 2, times, &[filters, memory])?;
        let bias = operand_of(optional(op, 3, bias, &[units])?);
        let state = state(op, 4, remembered, u64::from(batches) * u64::from(times.shape.count()))?;
        let output = op.output_like(0, &input, Shape::new([batches, units])?)?;
        op.macs = u64::from(batches) * u64::from(features.shape.count() + times.shape.count());
        Ok(Self { shape: Svdf { inputs, units, rank, memory }, options, input, features, times, bias, state, output })
    }

    fn inputs(&self) -> Inputs {
        Inputs {
            input: self.input.operand,
            features: self.features.operand,
            times: self.times.operand,
            bias: self.bias,
        }
    }
}

/// What a layer reads.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Inputs {
    input: Operand,
    features: Operand,
    times: Operand,
    bias: Operand,
}

operation! {
    struct FloatSvdf {
        reads { inputs: Inputs }
        writes { state: Operand, output: Operand, quantized: Operand }
        parameters {
            shape: Svdf,
            activation: Activation,
            /// 1 if the input is quantized with a zero point, for int8 weights.
            asymmetric: u32,
            feature_scale: f32,
            time_scale: f32,
        }
    }
}

/// Float values, with float or int8 weights.
pub(in crate::ops) const FLOAT: Implementation = Implementation::new(
    lower_float,
    &[
        Kernel::new("svdf", run_float::<false>),
        #[cfg(feature = "fast")]
        Kernel::new("simd svdf", run_float::<true>),
    ],
);

fn lower_float(op: &mut Lowering) -> Result<()> {
    let element = op.input(1)?.element;
    let layer = Layer::lower(op, [element, TensorType::Float32, TensorType::Float32])?;
    let svdf = FloatSvdf {
        inputs: layer.inputs(),
        feature_scale: weight_scale(Some(layer.features))?,
        time_scale: weight_scale(Some(layer.times))?,
        activation: layer_activation(layer.options.activation)?,
        asymmetric: layer.options.asymmetric_inputs.into(),
        state: layer.state.operand,
        output: layer.output.operand,
        quantized: op.scratch(layer.shape.inputs.into())?,
        shape: layer.shape,
    };
    op.emit(fast_if(true), &svdf)
}

fn run_float<const IS_FAST: bool>(call: Call) -> Outcome {
    let svdf: FloatSvdf = call.operation();
    let Inputs { input, features, times, bias } = svdf.inputs;
    let mut stop = call.stop();
    #[cfg(feature = "fast")]
    let workers = call.workers();
    let (reads, [state, output, quantized]) = call.open([svdf.state, svdf.output, svdf.quantized]);
    let settings = (svdf.activation, svdf.asymmetric == 1);
    let features = weights(&reads, features, svdf.feature_scale);
    let times = weights(&reads, times, svdf.time_scale);
    let constants = (features, times, reads.get(bias));
    let results = [typed(state), typed(output)];
    #[cfg(feature = "fast")]
    if IS_FAST {
        let layer = (&svdf.shape, settings.0, settings.1);
        fast::recurrent::float_svdf(workers, layer, constants, reads.get(input), results, typed(quantized));
        return DONE;
    }
    svdf.shape.float_until(settings, constants, reads.get(input), results, typed(quantized), &mut stop);
    DONE
}

operation! {
    struct Int8Svdf {
        reads { inputs: Inputs }
        writes { state: Operand, output: Operand }
        parameters { shape: Svdf, scales: Scales }
    }
}

pub(in crate::ops) const INT8: Implementation = Implementation::new(
    lower_int8,
    &[
        Kernel::new("svdf", run_int8::<false>),
        #[cfg(feature = "fast")]
        Kernel::new("simd svdf", run_int8::<true>),
    ],
);

/// LiteRT demands the flag for RELU here, and does not apply it. Converters set it, so it is not applied here either.
fn lower_int8(op: &mut Lowering) -> Result<()> {
    let layer = Layer::lower(op, [TensorType::Int16, TensorType::Int32, TensorType::Int16])?;
    let activation = layer.options.activation;
    ensure(activation <= 1, Problem::Option { name: "fused activation", value: activation.into() })?;
    let input = layer.input.affine()?;
    let state_scale = weight_scale(Some(layer.state))?;
    let output = layer.output.affine()?;
    let multiplier = |from: f32, weights, to: f32| {
        let real = f64::from(from) * f64::from(weight_scale(Some(weights))?) / f64::from(to);
        Multiplier::saturating(real).ok_or(BAD_FACTOR)
    };
    let scales = Scales {
        zero_point: input.zero_point,
        to_state: multiplier(input.scale, layer.features, state_scale)?,
        to_output: multiplier(state_scale, layer.times, output.scale)?,
        output: OutputRange::full::<i8>(output.zero_point),
    };
    let svdf = Int8Svdf {
        inputs: layer.inputs(),
        state: layer.state.operand,
        output: layer.output.operand,
        shape: layer.shape,
        scales,
    };
    op.emit(fast_if(true), &svdf)
}

fn run_int8<const IS_FAST: bool>(call: Call) -> Outcome {
    let Int8Svdf { inputs: Inputs { input, features, times, bias }, state, output, shape, scales } = call.operation();
    let mut stop = call.stop();
    #[cfg(feature = "fast")]
    let workers = call.workers();
    let (reads, [state, output]) = call.open([state, output]);
    let constants = (reads.get(features), reads.get(times), reads.get(bias));
    #[cfg(feature = "fast")]
    if IS_FAST {
        fast::recurrent::int8_svdf(
            workers,
            (&shape, &scales),
            constants,
            reads.get(input),
            typed(state),
            typed(output),
        );
        return DONE;
    }
    shape.int8_until(&scales, constants, reads.get(input), typed(state), typed(output), &mut stop);
    DONE
}
