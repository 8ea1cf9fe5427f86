//! Noise reduction: each channel's running average is taken to be noise, and is subtracted.

use crate::CHANNELS;

/// The noise in each channel, with `ESTIMATE_BITS` bits of fraction.
pub type Estimates = [u32; CHANNELS];

/// Without a fraction, an average that moves by 2.5% could not follow a quiet channel.
pub const ESTIMATE_BITS: u32 = 10;

/// The fraction bits of the three factors below, which are rounded down.
const FACTOR_BITS: u32 = 14;
const ONE: u64 = 1 << FACTOR_BITS;

/// How much of the average each frame replaces. Neighbouring channels differ, so that a model hears the sound
/// against both the last 40 frames and the last 17.
const EVEN_SMOOTHING: u64 = ONE * 25 / 1000;
const ODD_SMOOTHING: u64 = ONE * 60 / 1000;
/// The part of the signal that always remains, so that a steady sound does not become silence.
const LEAST_REMAINDER: u64 = ONE * 50 / 1000;

/// Moves the channel's `estimate` towards `amplitude`, and returns what of the amplitude lies above the estimate.
pub fn subtract(channel: usize, amplitude: u32, estimate: &mut u32) -> u32 {
    let smoothing = if channel.is_multiple_of(2) { EVEN_SMOOTHING } else { ODD_SMOOTHING };
    let signal = amplitude << ESTIMATE_BITS;
    let average = u64::from(signal) * smoothing + u64::from(*estimate) * (ONE - smoothing);
    *estimate = (average >> FACTOR_BITS) as u32;
    let above_noise = signal.saturating_sub(*estimate) >> ESTIMATE_BITS;
    let least = (u64::from(amplitude) * LEAST_REMAINDER) >> FACTOR_BITS;
    above_noise.max(least as u32)
}
