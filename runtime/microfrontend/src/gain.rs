//! Per-channel amplitude normalization (PCAN): a channel is divided by nearly its noise, so that near and far voices look alike.
//!
//! The gain is `(noise + OFFSET)` to the power of `-STRENGTH`. A parabola stands in for it over each octave of noise.

use crate::CORRECTION_BITS;
use crate::const_math::{exp, ln, table, to_fixed};
use crate::noise::ESTIMATE_BITS;

/// At 1 the level of the sound would cancel out. A little of it is left for the model.
const STRENGTH: f32 = 0.95;
/// Bounds the gain in silence.
const OFFSET: f32 = 80.0;
/// The most fraction bits with which the gain in silence, 32,636, fits an `i16`.
const GAIN_BITS: u32 = 21;

/// The fraction bits of the position within an octave, of the ratio of signal to noise, and of the result.
const POSITION_BITS: u32 = 10;
const RATIO_BITS: u32 = 12;
const OUTPUT_BITS: u32 = 6;

/// `start + linear * t + quadratic * t * t`, where `t` goes from 0 to 1 over an octave.
#[derive(Clone, Copy)]
struct Parabola {
    start: i16,
    linear: i16,
    quadratic: i16,
}

/// By the number of significant bits in the estimate of the noise.
static OCTAVES: [Parabola; 33] = table!(|bits| parabola(bits); 33);

const fn exact_gain(estimate: u64) -> i32 {
    let noise = estimate as f32 / (1 << (ESTIMATE_BITS - CORRECTION_BITS)) as f32;
    let gain = 1.0 / exp(STRENGTH as f64 * ln((noise + OFFSET) as f64));
    to_fixed(gain as f32, GAIN_BITS) as i32
}

/// The parabola through the gains at the start, the middle and the end of an octave.
const fn parabola(significant_bits: usize) -> Parabola {
    let lowest = (1 << significant_bits) / 2;
    let start = exact_gain(lowest);
    let to_middle = exact_gain(lowest + lowest / 2) - start;
    let to_end = exact_gain(2 * lowest) - start;
    let linear = 4 * to_middle - to_end;
    Parabola { start: start as i16, linear: linear as i16, quadratic: (to_end - linear) as i16 }
}

fn gain(estimate: u32) -> i32 {
    /// Of the position's 10 bits, these survive the first multiplication.
    const GUARD_BITS: u32 = 5;
    const SHIFT: u32 = POSITION_BITS + GUARD_BITS;
    let zeros = estimate.leading_zeros();
    let parabola = OCTAVES[(u32::BITS - zeros) as usize];
    let after_leading_one = estimate.unbounded_shl(zeros + 1);
    let position = (after_leading_one >> (u32::BITS - POSITION_BITS)) as i32;
    let bend = (i32::from(parabola.quadratic) * position) >> (POSITION_BITS - GUARD_BITS);
    let slope = (i32::from(parabola.linear) << GUARD_BITS) + bend;
    i32::from(parabola.start) + ((slope * position + (1 << (SHIFT - 1))) >> SHIFT)
}

/// The ratio of `amplitude` to the noise `estimate`, with ratios near the noise pushed towards 0.
pub fn apply(amplitude: u32, estimate: u32) -> u32 {
    let amplified = u64::from(amplitude) * u64::from(gain(estimate).cast_unsigned());
    let ratio = (amplified >> (GAIN_BITS - CORRECTION_BITS - RATIO_BITS)) as u32;
    // The parabola `ratio * ratio / 4` joins the line `ratio - 1` smoothly at a ratio of 2.
    if ratio < 2 << RATIO_BITS {
        (ratio * ratio / 4) >> (2 * RATIO_BITS - OUTPUT_BITS)
    } else {
        (ratio >> (RATIO_BITS - OUTPUT_BITS)) - (1 << OUTPUT_BITS)
    }
}
