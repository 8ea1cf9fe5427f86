//! LSTM and SVDF: the reference's loop, around vectorized products and activations.

mod int8;
mod svdf;

use bytemuck::cast_slice;
pub use int8::int8_lstm;
pub use svdf::{float_svdf, int8_svdf};

use super::curve::{Curve, in_place};
use super::dense::ByteRows;
use super::{ByteType, Workers, dense, dynamic};
use crate::reference::recurrent::Weights;
use crate::reference::recurrent::float_lstm::{Constants, Exact, Lstm, Math};
use crate::{Affine, Cpu, Input};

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
        add_dynamic_products(cpu, (&scratch[..vector.len()], mapping), (matrix, scale), sums);
    }

    fn logistic(&self, values: &mut [f32]) {
        if self.is_dynamic { Exact.logistic(values) } else { in_place(self.workers.cpu, Curve::Logistic, values) }
    }

    fn tanh(&self, values: &mut [f32]) {
        if self.is_dynamic { Exact.tanh(values) } else { in_place(self.workers.cpu, Curve::Tanh, values) }
    }
}

/// Adds the real product of a quantized `vector` with each row of `matrix` to `sums`.
fn add_dynamic_products(
    cpu: Cpu,
    (vector, mapping): (&[i8], Affine),
    (matrix, scale): (Input<i8>, f32),
    sums: &mut [f32],
) {
    let scale = mapping.scale * scale;
    let rows = sums.len().min(matrix.len() / vector.len());
    byte_products(cpu, (vector, mapping.zero_point), matrix, rows, |row, dot| sums[row] += dot as f32 * scale);
}

/// Calls `take` with the number of each of the first `rows` of `matrix`, and its dot product with `vector` less `zero_point`.
#[inline(always)]
fn byte_products(
    cpu: Cpu,
    (vector, zero_point): (&[i8], i32),
    matrix: Input<i8>,
    rows: usize,
    mut take: impl FnMut(usize, i32),
) {
    /// The longest vector that is widened on the stack, and the sums that are made at once.
    const MAX_DEPTH: usize = 1024;
    const BATCH: usize = 64;
    let depth = vector.len();
    let bytes = ByteType::of::<i8>();
    let mut widened = [0; MAX_DEPTH];
    let Some(widened) = widened.get_mut(..dense::padded_depth(depth)) else {
        return vectorized!(cpu, {
            for (row, weights) in matrix.chunks_exact(depth).take(rows).enumerate() {
                take(row, long_dot(vector, zero_point, weights));
            }
        });
    };
    dense::widen(cpu, (bytes, zero_point), cast_slice(vector), widened);
    for first in (0..rows).step_by(BATCH) {
        let count = BATCH.min(rows - first);
        let weights = ByteRows { weights: cast_slice(&matrix[first * depth..]), depth, bytes, zero_point: 0 };
        let mut totals = [0; BATCH];
        dense::sum_rows(cpu, widened, &weights, &mut totals[..count.next_multiple_of(dense::CHANNELS)]);
        for (row, &total) in (first..).zip(&totals[..count]) {
            take(row, total as i32);
        }
    }
}

/// The dot product of `weights` with `values` less their `zero_point`, in a form that the compiler vectorizes.
#[inline(always)]
fn long_dot(values: &[i8], zero_point: i32, weights: Input<i8>) -> i32 {
    let mut dot = 0i32;
    for (weight, &value) in weights.iter().zip(values) {
        // Its magnitude is at most 128 * 255, which fits 16 bits.
        let product = i16::from(weight.get()).wrapping_mul(i16::from(value).wrapping_sub(zero_point as i16));
        dot = dot.wrapping_add(product.into());
    }
    dot
}
