//! SOFTMAX and LOG_SOFTMAX, over rows of the last axis.

use bytemuck::{Pod, Zeroable};

use super::table::{CURVE_POINTS, read_curve, tabulate_curve};
use super::transcendental::{Fixed, LOG_OF_TWO, logarithm};
use crate::fixed_point::{high_product, round_shift};
use crate::{Input, Multiplier, OutputRange, Quantized};

/// On float32.
pub fn float(depth: usize, beta: f32, input: Input<f32>, output: &mut [f32]) {
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let largest = values.iter().fold(f32::MIN, |largest, value| largest.max(value.get()));
        let mut sum = 0.0;
        for (result, value) in results.iter_mut().zip(values) {
            *result = libm::expf((value.get() - largest) * beta);
            sum += *result;
        }
        results.iter_mut().for_each(|result| *result /= sum);
    }
}

/// The exponential that 8-bit SOFTMAX takes of each value's distance below the largest.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Exponential {
    multiplier: Multiplier,
}

impl Exponential {
    /// For inputs of `scale`, unless `beta * scale` is not positive or is below 2^-27.
    pub fn new(beta: f32, scale: f32) -> Option<Self> {
        let real = f64::from(beta) * f64::from(scale) * f64::from(1 << 26);
        let multiplier = Multiplier::new(real.min(i32::MAX.into())).filter(|_| real >= 0.5)?;
        Some(Self { multiplier })
    }

    /// Its argument `distance` steps below the largest, with 26 fraction bits, unless that is too far to count.
    fn argument(&self, distance: u8) -> Option<i32> {
        let shift = self.multiplier.left_shift();
        (i32::from(distance) <= (31 << 26) >> shift)
            .then(|| high_product(-i32::from(distance) << shift, self.multiplier.mantissa))
    }

    /// Its value `distance` steps below the largest, with 31 fraction bits.
    pub fn at(&self, distance: u8) -> i32 {
        self.argument(distance).map_or(0, |argument| Fixed::<31>::exp_of_negative(argument, 5))
    }
}

/// LOG_SOFTMAX on float32.
pub fn log_float(depth: usize, input: Input<f32>, output: &mut [f32]) {
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let largest = values.iter().fold(f32::MIN, |largest, value| largest.max(value.get()));
        let log_sum = libm::logf(values.iter().fold(0.0, |sum, value| sum + libm::expf(value.get() - largest)));
        results.iter_mut().zip(values).for_each(|(result, value)| *result = value.get() - largest - log_sum);
    }
}

/// LOG_SOFTMAX on 8-bit values. The output's scale is 1/16, and zero is the largest value of its type.
pub fn log_bytes<T: Quantized>(depth: usize, exponential: &Exponential, input: Input<T>, output: &mut [T]) {
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let largest = values.iter().fold(T::LOWEST, |largest, value| largest.max(value.get().into()));
        let distances = values.iter().map(|value| (largest - value.get().into()) as u8);
        let sum: u64 = distances.clone().map(|distance| round_shift(exponential.at(distance), 12) as u64).sum();
        // A long, flat row's sum passes 31 bits, and is then cut by whole powers of two.
        let excess = (sum >> 31).checked_ilog2().map_or(0, |bits| bits + 1);
        let log_sum = i64::from(logarithm((sum >> excess) as i32)) + i64::from(excess) * i64::from(LOG_OF_TWO >> 5);
        for (result, distance) in results.iter_mut().zip(distances) {
            let below_zero =
                exponential.argument(distance).map(|argument| (log_sum - i64::from(argument) + (1 << 21)) >> 22);
            *result = T::saturate(below_zero.map_or(T::LOWEST, |steps| T::HIGHEST - steps as i32));
        }
    }
}

/// What turns the exponentials of a row into its probabilities.
#[derive(Clone, Copy, Default)]
pub(crate) struct Normalizer {
    pub(crate) reciprocal: i32,
    pub(crate) shift: u32,
}

impl Normalizer {
    /// For a `sum` with 19 fraction bits, and outputs of type `U`.
    #[inline(always)]
    pub(crate) fn new<U>(sum: u64) -> Self {
        let zeros = sum.max(1).leading_zeros();
        let reciprocal = Fixed::<31>::one_over_one_plus((sum << zeros >> 32) as i32 & i32::MAX);
        Self { reciprocal, shift: 75 - zeros - 8 * size_of::<U>() as u32 }
    }
}

/// On 8-bit values. `exponential` is [`Exponential::at`], or a table of it.
#[inline(always)]
pub fn bytes<T: Quantized, U: Quantized>(
    depth: usize,
    exponential: impl Fn(u8) -> i32,
    input: Input<T>,
    output: &mut [U],
) {
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let largest = values.iter().fold(T::LOWEST, |largest, value| largest.max(value.get().into()));
        let power = |value: T| exponential((largest - value.into()) as u8);
        // The sum is 64-bit, so that a long, flat row gives small values where LiteRT aborts.
        let sum: u64 = values.iter().map(|value| round_shift(power(value.get()), 12) as u64).sum();
        let Normalizer { reciprocal, shift } = Normalizer::new::<U>(sum);
        for (result, value) in results.iter_mut().zip(values) {
            *result = OutputRange::full::<U>(U::LOWEST)
                .store(round_shift(high_product(reciprocal, power(value.get())), shift));
        }
    }
}

/// The number of entries that [`tabulate_int16`] writes.
pub const INT16_TABLE_LENGTH: usize = 2 * CURVE_POINTS;

/// Writes the tables of `exp` and `1/(1+x)` for [`int16`].
pub fn tabulate_int16(tables: &mut [i16]) {
    let (exp, reciprocal) = tables.split_at_mut(CURVE_POINTS);
    let step = 10.0f32 / 65535.0;
    tabulate_curve(-65535.0 * f64::from(step), step, libm::exp, exp);
    tabulate_curve(0.0, 1.0 / 65535.0, |value| 1.0 / (1.0 + value), reciprocal);
}

/// The multiplier for [`int16`].
pub fn int16_multiplier(beta: f32, scale: f32) -> Option<Multiplier> {
    Multiplier::saturating(f64::from(beta) * f64::from(scale) / (10.0 / 65535.0))
}

/// On int16 values.
pub fn int16(depth: usize, multiplier: Multiplier, tables: Input<i16>, input: Input<i16>, output: &mut [i16]) {
    let (exp, reciprocal) = tables.split_at(CURVE_POINTS);
    for (values, results) in input.chunks_exact(depth).zip(output.chunks_exact_mut(depth)) {
        let largest = values.iter().fold(i16::MIN, |largest, value| largest.max(value.get()));
        let mut sum = 0u64;
        for (result, value) in results.iter_mut().zip(values) {
            let scaled = multiplier.apply(i32::from(value.get()) - i32::from(largest));
            *result = read_curve(exp, i16::saturate(scaled.saturating_add(32767))) as i16;
            sum += *result as u64;
        }
        let zeros = sum.max(1).leading_zeros();
        let normalized = ((sum << (zeros - 1) >> 32) + (1 << 13)) >> 14;
        let reciprocal = i64::from(read_curve(reciprocal, i16::saturate(normalized as i32 - 98304)));
        let shift = 63 - zeros;
        for result in results {
            *result = ((i64::from(*result) * reciprocal + ((1 << shift) >> 1)) >> shift).clamp(0, 32767) as i16;
        }
    }
}
