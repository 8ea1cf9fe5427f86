//! Forty triangular filters, evenly spaced on the mel scale, which gather the FFT's bins into channels.
//!
//! 42 edges divide the range into 41 bands. A channel rises over one band and falls over the next, so each bin is
//! shared between two neighbouring channels.

use crate::const_math::{ln, table, to_fixed};
use crate::fft::{self, Spectrum};
use crate::{CHANNELS, SAMPLE_RATE};

/// The range that the models were trained on. Below it is hum, and above it a microphone's anti-aliasing filter cuts in.
const LOWEST_HZ: f32 = 125.0;
const HIGHEST_HZ: f32 = 7500.0;
const BANDS: usize = CHANNELS + 1;

const BIN_HZ: f32 = SAMPLE_RATE as f32 / fft::POINTS as f32;
/// A bin lies on each end of the range. The lower has no weight, and is left out.
const FIRST_BIN: usize = (LOWEST_HZ / BIN_HZ) as usize + 1;
const BINS: usize = (HIGHEST_HZ / BIN_HZ) as usize + 1 - FIRST_BIN;

pub const WEIGHT_BITS: u32 = 12;

/// How one bin is shared.
#[derive(Clone, Copy)]
struct Share {
    band: u8,
    /// The weight for the channel that falls over this band. The channel that rises gets the rest.
    falling: u16,
}

static SHARES: [Share; BINS] = table!(|position| share(FIRST_BIN + position); BINS);

/// The mel scale of HTK, on which equal distances sound like equal steps of pitch.
const fn mel(hz: f32) -> f32 {
    let logarithm = ln(1.0 + (hz / 700.0) as f64) as f32;
    // `pymicro-features` uses glibc's `log1pf`, which is off in the last bit at the top of the range. That moves the
    // edges enough to change two weights.
    1127.0 * if hz == HIGHEST_HZ { logarithm.next_up() } else { logarithm }
}

const fn lower_edge_mel(band: usize) -> f32 {
    let width = (mel(HIGHEST_HZ) - mel(LOWEST_HZ)) / BANDS as f32;
    mel(LOWEST_HZ) + width * band as f32
}

const fn share(bin: usize) -> Share {
    let pitch = mel(bin as f32 * BIN_HZ);
    let mut band = 0;
    while band + 1 < BANDS && pitch > lower_edge_mel(band + 1) {
        band += 1;
    }
    let upper_edge = lower_edge_mel(band + 1);
    let falling = (upper_edge - pitch) / (upper_edge - lower_edge_mel(band));
    Share { band: band as u8, falling: to_fixed(falling, WEIGHT_BITS) }
}

/// The square root of the energy in each channel.
pub fn amplitudes(spectrum: &Spectrum) -> [u32; CHANNELS] {
    // There is a sum for each edge. The outermost two are the peaks of no channel.
    let mut sums = [0u64; BANDS + 1];
    for (bin, share) in (FIRST_BIN..).zip(&SHARES) {
        let energy = u64::from(spectrum.energy(bin));
        let band = usize::from(share.band);
        let rising = (1 << WEIGHT_BITS) - share.falling;
        sums[band] += energy * u64::from(share.falling);
        sums[band + 1] += energy * u64::from(rising);
    }
    core::array::from_fn(|channel| rounded_root(sums[channel + 1]))
}

/// The nearest integer to the square root. A sum has fewer than 64 terms below 2^43, so its root fits.
fn rounded_root(sum: u64) -> u32 {
    let root = sum.isqrt();
    // The original keeps the root of a 32-bit sum in 16 bits.
    let rounds_up = sum - root * root > root && root != u64::from(u16::MAX);
    root as u32 + u32::from(rounds_up)
}

#[cfg(test)]
mod tests {
    use super::rounded_root;

    #[test]
    fn roots_are_rounded_except_at_the_top_of_16_bits() {
        let cases = [(0, 0), (2, 1), (3, 2), (6, 2), (7, 3), ((1 << 32) - 1, 65_535), (1 << 32, 65_536)];
        for (sum, root) in cases {
            assert_eq!(rounded_root(sum), root, "{sum}");
        }
    }
}
