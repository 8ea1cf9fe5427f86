//! RNN and UNIDIRECTIONAL_SEQUENCE_RNN, on float32 values with float32 or int8 weights.

use edgerun_kernels::reference::recurrent::rnn::Rnn;
use edgerun_model::TensorType::{Float32, Int8};

use super::{Direction, constant, layer_activation, output_for, sequences, state, weight_scale, weights};
use crate::ops::prelude::*;

pub(super) const KERNEL: Kernel = Kernel::new("rnn", run);

operation! {
    pub(super) struct Layer {
        reads { input: Operand, input_weights: Operand, hidden_weights: Operand, bias: Operand }
        writes { hidden: Operand, output: Operand, quantized: Operand }
        parameters { settings: Rnn, scales: [f32; 2] }
    }
}

/// What the options of all three operators hold.
pub(super) struct Settings {
    pub(super) activation: u8,
    pub(super) time_major: bool,
    pub(super) asymmetric_inputs: bool,
}

impl Layer {
    /// The layer whose two matrices, bias and state are the operator's inputs from `first` on.
    pub(super) fn lower(op: &mut Lowering, input: &Value, first: usize, settings: &Settings) -> Result<Self> {
        let matrix = op.input(first)?;
        ensure(matches!(matrix.element, Float32 | Int8), matrix.wrong_type("float32 or int8"))?;
        let [units, _] = matrix.dimensions()?;
        let shape = sequences(&input.of_type(Float32)?, settings.time_major, [units, units])?;
        let input_weights = constant(op, first, matrix.element, &[units, shape.inputs])?;
        let hidden_weights = constant(op, first + 1, matrix.element, &[units, units])?;
        op.macs += u64::from(shape.batches * shape.steps)
            * u64::from(input_weights.shape.count() + hidden_weights.shape.count());
        Ok(Self {
            input: Operand::EMPTY,
            input_weights: input_weights.operand,
            hidden_weights: hidden_weights.operand,
            bias: constant(op, first + 2, Float32, &[units])?.operand,
            hidden: state(op, first + 3, Float32, u64::from(shape.batches) * u64::from(units))?.operand,
            output: Operand::EMPTY,
            quantized: op.scratch(shape.inputs.max(units).into())?,
            settings: Rnn {
                shape,
                activation: layer_activation(settings.activation)?,
                asymmetric: settings.asymmetric_inputs.into(),
            },
            scales: [weight_scale(Some(input_weights))?, weight_scale(Some(hidden_weights))?],
        })
    }
}

impl Direction for Layer {
    fn outputs(&self) -> u32 {
        self.settings.shape.outputs
    }

    fn emit(&self, op: &mut Lowering, input: Operand, output: Operand) -> Result<()> {
        op.emit(REFERENCE, &Self { input, output, ..*self })
    }
}

pub(in crate::ops) const STEP: Implementation = Implementation::new(
    |op| {
        let options::Rnn { activation, asymmetric_inputs, .. } = op.options()?;
        lower(op, &Settings { activation, time_major: false, asymmetric_inputs })
    },
    &[KERNEL],
);

pub(in crate::ops) const SEQUENCE: Implementation = Implementation::new(
    |op| {
        let options::SequenceRnn { activation, time_major, asymmetric_inputs, .. } = op.options()?;
        lower(op, &Settings { activation, time_major, asymmetric_inputs })
    },
    &[KERNEL],
);

fn lower(op: &mut Lowering, settings: &Settings) -> Result<()> {
    let input = op.input(0)?;
    let layer = Layer::lower(op, &input, 1, settings)?;
    let output = output_for(op, 0, &input, layer.outputs())?;
    layer.emit(op, input.operand, output.operand)
}

fn run(call: Call) -> Outcome {
    let layer: Layer = call.operation();
    let mut stop = call.stop();
    let (reads, [hidden, output, quantized]) = call.open([layer.hidden, layer.output, layer.quantized]);
    let matrices =
        [weights(&reads, layer.input_weights, layer.scales[0]), weights(&reads, layer.hidden_weights, layer.scales[1])];
    let vectors = [reads.get(layer.bias), reads.get(layer.input)];
    layer.settings.run(matrices, vectors, [typed(hidden), typed(output)], typed(quantized), &mut stop);
    DONE
}
