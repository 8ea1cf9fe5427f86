//! FULLY_CONNECTED. A row of input is widened as it meets four rows of weights, so it takes no scratch.

use super::finish::{Rounding, activate, times_real};
use super::{Operands, inner};

/// The channels whose sums are on the stack at once.
const BLOCK: usize = 16;

/// FULLY_CONNECTED, with the results of the [reference](crate::reference::matrix::fully_connected).
pub fn fully_connected(depth: usize, operands: &Operands<f64>, output: &mut [i8]) {
    let channels = operands.bias.len();
    let mut sums = [0; BLOCK];
    for (values, results) in operands.input.chunks_exact(depth).zip(output.chunks_exact_mut(channels)) {
        for (first, results) in (0..).step_by(BLOCK).zip(results.chunks_mut(BLOCK)) {
            let sums = &mut sums[..results.len()];
            sum(values, operands.zero_points.input, &operands.weights[first * depth..], sums);
            finish(operands, first, sums, results);
        }
    }
    activate(operands.zero_points.output, output);
}

#[inline(never)]
fn sum(values: &[i8], zero_point: i32, weights: &[i8], sums: &mut [i32]) {
    let (groups, rest) = values.as_chunks();
    let depth = values.len();
    let mut channel = 0;
    let (fours, singles) = sums.as_chunks_mut();
    for four in fours {
        *four = inner::one_by_four(groups, zero_point, &weights[channel * depth..], depth);
        channel += 4;
    }
    for (single, channel) in singles.iter_mut().zip(channel..) {
        *single = inner::one_by_four(groups, zero_point, &weights[channel * depth..], 0)[0];
    }
    for (&value, mut at) in rest.iter().zip(depth - rest.len()..) {
        for sum in &mut *sums {
            *sum = sum.wrapping_add((i32::from(value) - zero_point) * i32::from(weights[at]));
            at += depth;
        }
    }
}

#[inline(never)]
fn finish(operands: &Operands<f64>, first: usize, sums: &[i32], results: &mut [i8]) {
    let rounding = Rounding::to(operands.zero_points.output);
    let channels = results.iter_mut().zip(sums).zip(&operands.bias[first..]);
    if let [factor] = *operands.factors {
        channels.for_each(|((result, sum), bias)| {
            *result = rounding.byte(times_real(factor.get(), sum.wrapping_add(bias.get())))
        });
    } else {
        for (((result, sum), bias), factor) in channels.zip(&operands.factors[first..]) {
            *result = rounding.byte(times_real(factor.get(), sum.wrapping_add(bias.get())));
        }
    }
}
