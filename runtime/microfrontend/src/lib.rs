//! TensorFlow Lite's micro front end, which turns sound into the features that wake-word models take.
//!
//! Each 30 ms window of 16 kHz sound becomes 40 numbers: the loudness of 40 bands of frequency, above their recent
//! noise, on a logarithmic scale. The settings are those of microWakeWord and of `micro_speech`, and the features equal
//! those of PyPI's `pymicro-features` bit for bit.
//!
//! ```
//! use edgerun_microfrontend::{CHANNELS, Frontend, to_int8};
//!
//! let mut frontend = Frontend::new(160).unwrap();
//! let mut samples = &[0; 800][..];
//! let mut frames = 0;
//! while let Some(features) = frontend.push(&mut samples) {
//!     assert_eq!(features.map(to_int8), [-128; CHANNELS]);
//!     frames += 1;
//! }
//! assert_eq!(frames, 3);
//! ```
//!
//! The stages are `window`, `fft`, `filter_bank`, `noise`, `gain` and `log_scale`, in that order. They use only
//! integers, and the compiler computes their tables. Models were trained on the original's rounding and overflows, so
//! the stages keep both.

#![no_std]
#![forbid(unsafe_code)]

mod const_math;
mod fft;
mod filter_bank;
mod gain;
mod log_scale;
mod noise;
mod window;

/// The samples in one second of the sound.
pub const SAMPLE_RATE: u32 = 16_000;
/// The features of one window.
pub const CHANNELS: usize = 40;
/// The samples in one window, which lasts 30 ms.
pub const WINDOW_SAMPLES: usize = 480;

/// The bits by which the filter bank's amplitudes are too small: the FFT divides by 2^9, and the square root of the
/// filter bank's weights multiplies by 2^6.
const CORRECTION_BITS: u32 = fft::POINTS.ilog2() - filter_bank::WEIGHT_BITS / 2;

/// The state of one stream of sound: the window that is being filled, and the noise in each channel. It takes 1.1 kB.
#[derive(Clone)]
pub struct Frontend {
    samples: [i16; WINDOW_SAMPLES],
    /// How many of `samples` have arrived. Between calls it is below `WINDOW_SAMPLES`.
    filled: usize,
    step_samples: usize,
    noise: noise::Estimates,
}

impl Frontend {
    /// A front end whose windows start `step_samples` apart: 160 for microWakeWord, and 320 for `micro_speech`.
    ///
    /// The result is None unless the step is between 1 and [`WINDOW_SAMPLES`].
    pub fn new(step_samples: usize) -> Option<Self> {
        let frontend = Self { samples: [0; WINDOW_SAMPLES], filled: 0, step_samples, noise: [0; CHANNELS] };
        (1..=WINDOW_SAMPLES).contains(&step_samples).then_some(frontend)
    }

    /// How many more samples it needs for the next features.
    pub fn missing_samples(&self) -> usize {
        WINDOW_SAMPLES - self.filled
    }

    /// Takes samples off the front of `samples` until a window is complete, and returns that window's features.
    ///
    /// If the samples run out first, it keeps them for the next call and returns None.
    pub fn push(&mut self, samples: &mut &[i16]) -> Option<[u16; CHANNELS]> {
        let (taken, rest) = samples.split_at(self.missing_samples().min(samples.len()));
        *samples = rest;
        self.samples[self.filled..][..taken.len()].copy_from_slice(taken);
        self.filled += taken.len();
        if self.filled < WINDOW_SAMPLES {
            return None;
        }
        let features = self.features();
        self.samples.copy_within(self.step_samples.., 0);
        self.filled -= self.step_samples;
        Some(features)
    }

    /// Forgets the samples and the noise that it has heard.
    pub fn reset(&mut self) {
        self.filled = 0;
        self.noise = [0; CHANNELS];
    }

    fn features(&mut self) -> [u16; CHANNELS] {
        let mut frame = [0; fft::POINTS];
        let amplified_bits = window::apply(&self.samples, &mut frame);
        let amplitudes = filter_bank::amplitudes(&fft::Spectrum::of(&frame));
        let mut features = [0; CHANNELS];
        for (channel, estimate) in self.noise.iter_mut().enumerate() {
            let amplitude = amplitudes[channel] >> amplified_bits;
            let above_noise = noise::subtract(channel, amplitude, estimate);
            features[channel] = log_scale::apply(gain::apply(above_noise, *estimate));
        }
        features
    }
}

/// A feature as float models take it, and as `pymicro-features` reports it. Speech lies between 0 and about 26.
pub fn to_real(feature: u16) -> f32 {
    /// The training pipelines divide by 25.6.
    const SCALE: f32 = 10.0 / 256.0;
    f32::from(feature) * SCALE
}

/// A feature as ESPHome and `micro_speech` give it to their int8 models.
pub fn to_int8(feature: u16) -> i8 {
    /// The feature whose real value is 26, the top of the range in which those models were quantized.
    const FULL_SCALE: u32 = 666;
    let level = (u32::from(feature) * 256 + FULL_SCALE / 2) / FULL_SCALE;
    (level.min(255) as i16 - 128) as i8
}
