//! The Hann window, which fades a frame in and out so that its edges do not sound as clicks.

use core::f32::consts::TAU;

use crate::const_math::{cos, table, to_fixed};
use crate::{WINDOW_SAMPLES, fft};

const COEFFICIENT_BITS: u32 = 12;

/// Half of it would not do: rounding in `f32` leaves it not quite symmetric.
static COEFFICIENTS: [u16; WINDOW_SAMPLES] = table!(|position| coefficient(position); WINDOW_SAMPLES);

/// The window's height in the middle of the sample at `position`.
const fn coefficient(position: usize) -> u16 {
    let radians = TAU / WINDOW_SAMPLES as f32 * (position as f32 + 0.5);
    to_fixed(0.5 - 0.5 * cos(radians as f64) as f32, COEFFICIENT_BITS)
}

/// Writes the faded `samples` to the start of `frame`, and returns the bits by which it has amplified them.
///
/// The FFT loses 9 of its 16 bits, so a quiet frame is first made as loud as it can be.
pub fn apply(samples: &[i16; WINDOW_SAMPLES], frame: &mut [i16; fft::POINTS]) -> u32 {
    let mut peak = 0;
    for ((faded, &sample), &coefficient) in frame.iter_mut().zip(samples).zip(&COEFFICIENTS) {
        *faded = ((i32::from(sample) * i32::from(coefficient)) >> COEFFICIENT_BITS) as i16;
        // As in the original, -32768 stays negative and so never counts as the peak.
        peak = faded.wrapping_abs().max(peak);
    }
    let headroom_bits = peak.leading_zeros() - 1;
    for faded in frame {
        *faded <<= headroom_bits;
    }
    headroom_bits
}
