//! FULLY_CONNECTED. A row of input is widened as it meets four rows of weights, so it takes no scratch.

use super::finish::Finish;
use super::{Operands, inner};

/// The same as the [reference](crate::reference::matrix::fully_connected).
pub fn fully_connected(depth: usize, operands: &Operands<f64>, output: &mut [i8]) {
    let (finish, zero_point) = (Finish::new(operands), operands.zero_points.input);
    let channels = operands.weights.len() / depth;
    for (values, results) in operands.input.chunks_exact(depth).zip(output.chunks_exact_mut(channels)) {
        let ((groups, rest), mut channel) = (values.as_chunks(), 0);
        while channel < channels {
            // The last few channels each take all four places.
            let (count, stride, mut sums) = match channels - channel {
                4.. => (4, depth, finish.start(channel)),
                _ => (1, 0, [finish.start::<1>(channel)[0]; 4]),
            };
            let weights = &operands.weights[channel * depth..];
            sums = inner::one_by_four(sums, groups, zero_point, weights, stride);
            for (&value, at) in rest.iter().zip(depth - rest.len()..) {
                for (row, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.wrapping_add((i32::from(value) - zero_point) * i32::from(weights[row * stride + at]));
                }
            }
            for (result, &sum) in results[channel..][..count].iter_mut().zip(&sums) {
                *result = finish.byte(finish.factor(channel), sum);
                channel += 1;
            }
        }
    }
    finish.activate(output);
}
