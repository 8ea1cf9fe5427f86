//! SVDF: the reference's steps, with vectorized products.

use bytemuck::{cast, cast_slice};

use super::{add_dynamic_products, byte_products};
use crate::fast::bytes::load;
use crate::fast::simd::{LANES, Simd};
use crate::fast::{Workers, dense, dynamic};
use crate::reference::recurrent::svdf::{Scales, Svdf};
use crate::reference::recurrent::{Activation, Weights};
use crate::{Input, Quantized};

/// The filters whose responses are gathered on the stack at once.
const FILTERS: usize = 4 * LANES;

/// Does what [`Svdf::float`] does. It gives up once the threads' [`Stop`](crate::Stop) is due.
pub fn float_svdf(
    workers: Workers,
    (shape, activation, asymmetric): (&Svdf, Activation, bool),
    (features, times, bias): (Weights, Weights, Input<f32>),
    input: Input<f32>,
    [state, output]: [&mut [f32]; 2],
    scratch: &mut [i8],
) {
    let memory = shape.memory as usize;
    let span = shape.rank as usize * memory;
    let mut stop = workers.threads.stop();
    for ((values, state), results) in shape.advance(input, state, output) {
        let mapping =
            matches!(features, Weights::Quantized(..)).then(|| dynamic::to_bytes(workers, values, asymmetric, scratch));
        for (first, remembered) in (0..).step_by(FILTERS).zip(state.chunks_mut(FILTERS * memory)) {
            let mut responses = [0.0; FILTERS];
            let responses = &mut responses[..remembered.len() / memory];
            let start = first * values.len();
            match (features, mapping) {
                (Weights::Float(matrix), _) => dense::add_products(workers.cpu, values, &matrix[start..], responses),
                (Weights::Quantized(matrix, scale), Some(mapping)) => {
                    let vector = (&scratch[..values.len()], mapping);
                    add_dynamic_products(workers.cpu, vector, (&matrix[start..], scale), responses);
                }
                (Weights::Quantized(..), None) => unreachable!("the input of integer weights is quantized above"),
            }
            for (remembered, &response) in remembered.chunks_exact_mut(memory).zip(&*responses) {
                remembered[memory - 1] = response;
            }
        }
        dispatch!(workers.cpu, |simd| {
            for (unit, (result, remembered)) in results.iter_mut().zip(state.chunks_exact(span)).enumerate() {
                *result = weigh(simd, remembered, times, unit * span);
            }
        });
        for (unit, result) in results.iter_mut().enumerate() {
            *result = activation.apply(*result + bias.get(unit).map_or(0.0, |bias| bias.get()));
        }
        if stop.is_due_after(shape.work()) {
            return;
        }
    }
}

/// The dot product of `remembered` with the weights from `start` on.
#[inline(always)]
fn weigh<S: Simd>(simd: S, remembered: &[f32], times: Weights, start: usize) -> f32 {
    let (blocks, rest) = remembered.as_chunks::<LANES>();
    let mut sums = simd.splat_float(0.0);
    for (&block, at) in blocks.iter().zip((start..).step_by(LANES)) {
        let weights = match times {
            Weights::Float(weights) => simd.floats(cast(load::<{ 4 * LANES }>(cast_slice(&weights[at..])))),
            Weights::Quantized(weights, scale) => {
                let stored = load::<LANES>(cast_slice(&weights[at..]));
                let stored = simd.ints(each!(|lane| i32::from(stored[lane] as i8)));
                simd.mul_floats(simd.to_floats(stored), simd.splat_float(scale))
            }
        };
        sums = simd.mul_add_floats(simd.floats(block), weights, sums);
    }
    let rest = rest.iter().zip(start + blocks.len() * LANES..);
    rest.fold(simd.sum_floats(sums), |sum, (value, at)| sum + value * times.at(at))
}

/// Does what [`Svdf::int8`] does. It gives up once the threads' [`Stop`](crate::Stop) is due.
pub fn int8_svdf(
    workers: Workers,
    (shape, scales): (&Svdf, &Scales),
    (features, times, bias): (Input<i8>, Input<i16>, Input<i32>),
    input: Input<i8>,
    state: &mut [i16],
    output: &mut [i8],
) {
    let memory = shape.memory as usize;
    let span = shape.rank as usize * memory;
    let mut stop = workers.threads.stop();
    for ((values, state), results) in shape.advance(input, state, output) {
        byte_products(
            workers.cpu,
            (cast_slice(values), scales.zero_point),
            features,
            state.len() / memory,
            |filter, sum| {
                state[(filter + 1) * memory - 1] = i16::saturate(scales.to_state.apply(sum));
            },
        );
        vectorized!(workers.cpu, {
            let units = state.chunks_exact(span).zip(times.chunks_exact(span));
            for (unit, (result, (remembered, weights))) in results.iter_mut().zip(units).enumerate() {
                let mut sum = bias.get(unit).map_or(0, |bias| bias.get());
                for (&value, weight) in remembered.iter().zip(weights) {
                    sum = sum.wrapping_add(i32::from(value) * i32::from(weight.get()));
                }
                *result = scales.output.store(scales.to_output.apply(sum));
            }
        });
        if stop.is_due_after(shape.work()) {
            return;
        }
    }
}
