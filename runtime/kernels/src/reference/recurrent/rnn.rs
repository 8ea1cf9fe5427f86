//! The plain recurrent layer, on float32 values with float32 or int8 weights.

use bytemuck::{Pod, Zeroable};

use super::{Activation, Sequences, Weights};
use crate::{Input, Stop};

/// The shape and the settings of a layer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Rnn {
    /// Its shape, with a cell for each output.
    pub shape: Sequences,
    /// Its activation.
    pub activation: Activation,
    /// 1 if vectors are quantized with a zero point.
    pub asymmetric: u32,
}

impl Rnn {
    /// Runs the sequences in `input`, continuing from `hidden`. `quantized` has room for the longer of the two vectors.
    pub fn run(
        &self,
        [input_weights, hidden_weights]: [Weights; 2],
        [bias, input]: [Input<f32>; 2],
        [hidden, output]: [&mut [f32]; 2],
        quantized: &mut [i8],
        stop: &mut Stop,
    ) {
        // There is no cell state, and a list of nothing takes no memory.
        let no_cells = &mut [(); usize::MAX][..hidden.len()];
        self.shape.run(input, (hidden, no_cells), output, stop, |values, hidden, _, results| {
            results.iter_mut().zip(bias).for_each(|(result, bias)| *result = bias.get());
            input_weights.accumulate(values, self.asymmetric == 1, quantized, &mut *results);
            hidden_weights.accumulate(crate::input(hidden), self.asymmetric == 1, quantized, &mut *results);
            results.iter_mut().for_each(|result| *result = self.activation.apply(*result));
        });
    }
}
