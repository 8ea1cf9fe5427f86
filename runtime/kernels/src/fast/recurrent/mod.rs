//! LSTM: the reference's loop, around vectorized products and activations.

mod int8;

pub use int8::int8_lstm;

use super::curve::{Curve, in_place};
use super::{Workers, dense, dynamic};
use crate::Input;
use crate::reference::recurrent::Weights;
use crate::reference::recurrent::float_lstm::{Constants, Exact, Lstm, Math};

/// Does what [`Lstm::run`] does. It gives up once the threads' [`Stop`](crate::Stop) is due.
pub fn lstm(
    workers: Workers,
    (layer, constants): (&Lstm, &Constants),
    input: Input<f32>,
    state: (&mut [f32], &mut [f32]),
    output: &mut [f32],
    scratch: (&mut [f32], &mut [i8]),
) {
    let is_dynamic = matches!(constants.gates[3].input_weights, Weights::Quantized(..));
    let math = Vectorized { workers, is_dynamic };
    layer.run_with((&math, constants), input, state, output, scratch, &mut workers.threads.stop());
}

struct Vectorized<'a> {
    workers: Workers<'a>,
    /// A last bit could then change what the state is quantized to, so the activations are the reference's.
    is_dynamic: bool,
}

impl Math for Vectorized<'_> {
    fn accumulate(&self, weights: Weights, vector: Input<f32>, asymmetric: bool, scratch: &mut [i8], sums: &mut [f32]) {
        let cpu = self.workers.cpu;
        let (matrix, scale) = match weights {
            Weights::Float(matrix) => return dense::add_products(cpu, vector, matrix, sums),
            Weights::Quantized(matrix, scale) => (matrix, scale),
        };
        let mapping = dynamic::to_bytes(self.workers, vector, asymmetric, scratch);
        vectorized!(cpu, {
            let zero_point = mapping.zero_point as i16;
            for (row, sum) in matrix.chunks_exact(vector.len()).zip(sums) {
                let mut dot = 0i32;
                for (weight, &value) in row.iter().zip(&*scratch) {
                    // Its magnitude is at most 128 * 255, which fits 16 bits.
                    let product = i16::from(weight.get()).wrapping_mul(i16::from(value).wrapping_sub(zero_point));
                    dot = dot.wrapping_add(product.into());
                }
                *sum += dot as f32 * (mapping.scale * scale);
            }
        })
    }

    fn logistic(&self, values: &mut [f32]) {
        if self.is_dynamic { Exact.logistic(values) } else { in_place(self.workers.cpu, Curve::Logistic, values) }
    }

    fn tanh(&self, values: &mut [f32]) {
        if self.is_dynamic { Exact.tanh(values) } else { in_place(self.workers.cpu, Curve::Tanh, values) }
    }
}
