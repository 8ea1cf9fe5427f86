//! UNIDIRECTIONAL_SEQUENCE_LSTM on float32 values, with float32 or int8 weights.

use bytemuck::{Pod, Zeroable};

use super::{Activation, Sequences, Weights};
use crate::reference::arithmetic::Bounds;
use crate::reference::real;
use crate::{Input, Stop};

/// The shape and the settings of a layer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lstm {
    /// Its shape.
    pub shape: Sequences,
    /// The activation of the cell gate and of the cell state.
    pub activation: Activation,
    /// What the cell state is clipped to.
    pub cell_bounds: Bounds,
    /// What a projected output is clipped to.
    pub projection_bounds: Bounds,
    /// 1 if vectors are quantized with a zero point.
    pub asymmetric: u32,
}

/// The constants of one gate. An input gate without weights is coupled to the forget gate.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    /// A row for each cell, to multiply the input.
    pub input_weights: Weights<'a>,
    /// A row for each cell, to multiply the hidden state.
    pub hidden_weights: Weights<'a>,
    /// A value for each cell to multiply its state, or none.
    pub peephole: Weights<'a>,
    /// A value for each cell.
    pub bias: Input<'a, f32>,
    /// A value for each cell, or none if the gate is not normalized.
    pub norm: Input<'a, f32>,
}

/// The constants of a layer.
#[derive(Clone, Copy)]
pub struct Constants<'a> {
    /// The input, forget, cell and output gates.
    pub gates: [Gate<'a>; 4],
    /// A row for each output, or none.
    pub projection: Weights<'a>,
    /// A value for each output, or none.
    pub projection_bias: Input<'a, f32>,
}

/// The costly parts of a step, which the fast kernel does in its own way.
pub(crate) trait Math {
    /// Adds the product of each row of `weights` with `vector` to the next of `sums`.
    fn accumulate(&self, weights: Weights, vector: Input<f32>, asymmetric: bool, scratch: &mut [i8], sums: &mut [f32]);
    fn logistic(&self, values: &mut [f32]);
    fn tanh(&self, values: &mut [f32]);

    fn activate(&self, activation: Activation, values: &mut [f32]) {
        match activation.is_tanh {
            1 => self.tanh(values),
            _ => values.iter_mut().for_each(|value| *value = activation.bounds.clamp(*value)),
        }
    }
}

/// The reference's [`Math`].
pub(crate) struct Exact;

impl Math for Exact {
    fn accumulate(&self, weights: Weights, vector: Input<f32>, asymmetric: bool, scratch: &mut [i8], sums: &mut [f32]) {
        weights.accumulate(vector, asymmetric, scratch, sums);
    }

    fn logistic(&self, values: &mut [f32]) {
        values.iter_mut().for_each(|value| *value = real::logistic(*value));
    }

    fn tanh(&self, values: &mut [f32]) {
        values.iter_mut().for_each(|value| *value = real::tanh(*value));
    }
}

impl Gate<'_> {
    /// The gate's values before its activation.
    fn sum(
        &self,
        math: &impl Math,
        [input, hidden, cell]: [Input<f32>; 3],
        asymmetric: bool,
        scratch: &mut [i8],
        sums: &mut [f32],
    ) {
        sums.iter_mut()
            .zip(self.bias)
            .for_each(|(sum, bias)| *sum = if self.norm.is_empty() { bias.get() } else { 0.0 });
        math.accumulate(self.input_weights, input, asymmetric, scratch, sums);
        math.accumulate(self.hidden_weights, hidden, asymmetric, scratch, sums);
        if !self.peephole.is_empty() {
            sums.iter_mut().enumerate().for_each(|(index, sum)| *sum += self.peephole.at(index) * cell[index].get());
        }
        if !self.norm.is_empty() {
            let mean = sums.iter().sum::<f32>() / sums.len() as f32;
            let variance = sums.iter().map(|sum| (sum - mean) * (sum - mean)).sum::<f32>() / sums.len() as f32;
            let factor = 1.0 / libm::sqrtf(variance + 1e-8);
            for ((sum, norm), bias) in sums.iter_mut().zip(self.norm).zip(self.bias) {
                *sum = (*sum - mean) * factor * norm.get() + bias.get();
            }
        }
    }
}

impl Lstm {
    /// The floats and the bytes of scratch that [`run`](Self::run) needs.
    pub fn scratch_lengths(&self) -> [u64; 2] {
        let Sequences { inputs, cells, outputs, .. } = self.shape;
        [3 * u64::from(cells), inputs.max(cells).max(outputs).into()]
    }

    /// Runs the sequences in `input`, continuing from the hidden and the cell `state`.
    pub fn run(
        &self,
        constants: &Constants,
        input: Input<f32>,
        state: (&mut [f32], &mut [f32]),
        output: &mut [f32],
        scratch: (&mut [f32], &mut [i8]),
    ) {
        self.run_until(constants, input, state, output, scratch, &mut Stop::never());
    }

    /// [`run`](Self::run), which gives up once `stop` is due.
    pub fn run_until(
        &self,
        constants: &Constants,
        input: Input<f32>,
        state: (&mut [f32], &mut [f32]),
        output: &mut [f32],
        scratch: (&mut [f32], &mut [i8]),
        stop: &mut Stop,
    ) {
        self.run_with((&Exact, constants), input, state, output, scratch, stop);
    }

    pub(crate) fn run_with(
        &self,
        (math, constants): (&impl Math, &Constants),
        input: Input<f32>,
        state: (&mut [f32], &mut [f32]),
        output: &mut [f32],
        (sums, quantized): (&mut [f32], &mut [i8]),
        stop: &mut Stop,
    ) {
        let Constants { gates, projection, projection_bias } = constants;
        let asymmetric = self.asymmetric == 1;
        let cells = self.shape.cells as usize;
        let is_coupled = gates[0].input_weights.is_empty();
        self.shape.run(input, state, output, stop, |values, hidden, cell, results| {
            for (gate, sums) in gates.iter().zip(sums.chunks_exact_mut(cells)).skip(is_coupled.into()) {
                gate.sum(math, [values, crate::input(hidden), crate::input(cell)], asymmetric, quantized, sums);
            }
            math.logistic(&mut sums[usize::from(is_coupled) * cells..2 * cells]);
            math.activate(self.activation, &mut sums[2 * cells..3 * cells]);
            for (index, cell) in cell.iter_mut().enumerate() {
                let keep = sums[cells + index];
                let admit = if is_coupled { 1.0 - keep } else { sums[index] };
                *cell = self.cell_bounds.clamp(keep * *cell + admit * sums[2 * cells + index]);
            }

            // The output gate comes last, as its peephole sees the new state.
            let (revealed, activated) = sums[..2 * cells].split_at_mut(cells);
            gates[3].sum(math, [values, crate::input(hidden), crate::input(cell)], asymmetric, quantized, revealed);
            math.logistic(revealed);
            activated.copy_from_slice(cell);
            math.activate(self.activation, activated);
            revealed.iter_mut().zip(&*activated).for_each(|(gate, state)| *gate *= state);
            if projection.is_empty() {
                return results.copy_from_slice(revealed);
            }
            results.fill(0.0);
            results.iter_mut().zip(*projection_bias).for_each(|(result, bias)| *result = bias.get());
            math.accumulate(*projection, crate::input(revealed), asymmetric, quantized, results);
            results.iter_mut().for_each(|result| *result = self.projection_bounds.clamp(*result));
        });
    }
}
