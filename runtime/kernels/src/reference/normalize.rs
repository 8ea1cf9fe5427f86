//! L2_NORMALIZATION, over rows of the last axis.

use super::transcendental::inverse_square_root;
use crate::{Input, OutputRange, Quantized};

/// On float32.
pub fn float(depth: usize, input: Input<f32>, output: &mut [f32]) {
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let norm = libm::sqrtf(values.iter().fold(0.0, |sum, value| sum + value.get() * value.get()));
        let norm = if norm < 1e-6 { 1e-6 } else { norm };
        results.iter_mut().zip(values).for_each(|(result, value)| *result = value.get() / norm);
    }
}

/// On 8-bit values. The output's scale is 1/128, and zero is in the middle of its type.
pub fn bytes<T: Quantized>(depth: usize, zero_point: i32, input: Input<T>, output: &mut [T]) {
    let range = OutputRange::full::<T>(T::LOWEST + 128);
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let steps = values.iter().map(|value| value.get().into() - zero_point);
        let sum: u64 = steps.clone().map(|steps| (steps * steps) as u64).sum();
        // A long row's sum passes 31 bits, and is then cut by whole powers of four.
        let excess = (sum >> 31).checked_ilog2().map_or(0, |bits| bits / 2 + 1);
        let factor = inverse_square_root((sum >> (2 * excess)) as i32).shifted(-(excess as i32));
        for (result, steps) in results.iter_mut().zip(steps) {
            *result =
                range.store(if T::LOWEST < 0 { factor.shifted(7).apply(steps) } else { factor.apply(128 * steps) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;

    #[test]
    fn a_row_whose_squares_pass_31_bits_is_still_normalized() {
        let mut output = vec![0i8; 40_000];
        bytes(40_000, -128, crate::input(&vec![127i8; 40_000]), &mut output);
        // 128 / sqrt(40,000) is 0.64.
        assert!(output.iter().all(|&value| value == 1));
    }
}
