//! Layers that carry a state from step to step: LSTMs, plain RNNs and SVDF.

pub mod float_lstm;
#[doc(hidden)]
pub mod full_lstm;
pub mod lstm;
#[doc(hidden)]
pub mod rnn;
pub mod svdf;
mod weights;

use bytemuck::{Pod, Zeroable};
pub use weights::{Activation, Weights};

use crate::Stop;

/// The shape of an LSTM layer.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sequences {
    /// The number of sequences.
    pub batches: u32,
    /// The length of each.
    pub steps: u32,
    /// The values in one step's input.
    pub inputs: u32,
    /// The number of cells.
    pub cells: u32,
    /// The values in one step's output, which without a projection is one for each cell.
    pub outputs: u32,
    /// 1 if the step is the outermost axis, 0 if the batch is.
    pub time_major: u32,
}

impl Sequences {
    /// Calls `step` on each sequence in order, with its input, its hidden and cell states, and its output, which then
    /// becomes the hidden state.
    #[inline(always)]
    pub(crate) fn run<I, H: Copy, C>(
        &self,
        input: &[I],
        (hidden, cell): (&mut [H], &mut [C]),
        output: &mut [H],
        stop: &mut Stop,
        mut step: impl FnMut(&[I], &[H], &mut [C], &mut [H]),
    ) {
        let [batches, steps, inputs, cells, outputs] =
            [self.batches, self.steps, self.inputs, self.cells, self.outputs].map(|count| count as usize);
        // Each of the four gates has a row of weights for each cell.
        let step_work = cells.saturating_mul(inputs + outputs).saturating_mul(4);
        for (batch, (hidden, cell)) in hidden.chunks_exact_mut(outputs).zip(cell.chunks_exact_mut(cells)).enumerate() {
            for time in 0..steps {
                let row = if self.time_major == 1 { time * batches + batch } else { batch * steps + time };
                let results = &mut output[row * outputs..][..outputs];
                step(&input[row * inputs..][..inputs], hidden, cell, results);
                hidden.copy_from_slice(results);
                if stop.is_due_after(step_work) {
                    return;
                }
            }
        }
    }
}
