//! Sound as the input of a model that takes samples, or their features.

mod decoder;
mod features;
mod listener;
mod microphone;
mod recording;
mod resampler;
mod windows;

use edgerun_microfrontend::{CHANNELS, Frontend, SAMPLE_RATE, WINDOW_SAMPLES};
use edgerun_model::Audio;
use edgerun_session::{TensorInfo, TensorType};
use features::Features;
pub(crate) use features::streams_features;
pub(super) use microphone::Microphone;
pub use microphone::{RawSound, SampleEncoding};
pub(super) use recording::Recording;

use super::{Input, InputOptions, Origin, Series, clamping_warning};
use crate::values::{Quantizer, is_float};
use crate::{Error, TaskKind};

const DEFAULT_RATE: u32 = 16_000;
const RATES: std::ops::RangeInclusive<u32> = 1000..=768_000;
const MAX_CHANNELS: usize = 64;
/// A shorter list without metadata is more likely features than samples.
const SHORTEST_UNDECLARED_WINDOW: usize = 4000;
/// Of a hop, and of a sound that is held whole: after resampling, over all channels.
const MAX_SAMPLES: usize = 1 << 28;

/// The rate, channels and windows of an input that takes sound. Its *values* are samples over all channels, or features.
#[derive(Clone, Debug)]
pub(super) struct SoundFormat {
    tensor: TensorInfo,
    rate: u32,
    rate_origin: &'static str,
    channels: usize,
    features: Option<Features>,
    /// In values, as the window is the tensor's element count.
    hop: usize,
}

impl SoundFormat {
    pub(super) fn new(tensor: &TensorInfo, declared: Option<Audio>, options: &InputOptions) -> Result<Self, Error> {
        let features = Features::of(tensor, options.feature_step_seconds, options.task == Some(TaskKind::WakeWord));
        if let Some(features) =
            features.filter(|_| declared.is_none() && options.sample_rate.is_none_or(|rate| rate == SAMPLE_RATE))
        {
            // A list of floats could be samples too, and a rate says that it is.
            if tensor.quantization.is_some() || options.sample_rate.is_none() {
                return Self::of_features(tensor, features, options);
            }
        }
        let (rate, rate_origin) = match (options.sample_rate, declared.map(|audio| audio.sample_rate)) {
            (Some(rate), _) => (rate, "as given"),
            (None, Some(rate @ 1..)) => (rate, "from the model's metadata"),
            _ => (DEFAULT_RATE, "a guess, which --sample-rate corrects"),
        };
        let (channels, length) = (declared.map_or(1, |audio| audio.channels.max(1) as usize), tensor.element_count());
        let axes = Vec::from_iter(tensor.shape.iter().copied().filter(|&size| size != 1));
        let is_list = (axes == [length] || axes == [length / channels, channels]) && length.is_multiple_of(channels);
        let is_meant = declared.is_some() || options.sample_rate.is_some() || length >= SHORTEST_UNDECLARED_WINDOW;
        let holds_samples =
            is_float(tensor.element) || tensor.quantization.is_some() || tensor.element == TensorType::Int16;
        if !(is_list && length > 0 && is_meant && holds_samples && RATES.contains(&rate) && channels <= MAX_CHANNELS) {
            return Err(Error::NotASoundInput(tensor.clone()));
        }
        let frames =
            |seconds: f64| (seconds * f64::from(rate)).round().clamp(1.0, (MAX_SAMPLES / channels) as f64) as usize;
        let hop = options.hop_seconds.map_or(length, |seconds| frames(seconds) * channels);
        Ok(Self { tensor: tensor.clone(), rate, rate_origin, channels, features: None, hop })
    }

    fn of_features(tensor: &TensorInfo, features: Features, options: &InputOptions) -> Result<Self, Error> {
        Frontend::new(features.step)
            .ok_or_else(|| Error::Manifest("the step of the features is not from 1 to 30 ms".into()))?;
        let rows = |seconds: f64| (seconds * f64::from(SAMPLE_RATE) / features.step as f64).round() as usize;
        let hop = CHANNELS * options.hop_seconds.map_or(features.hop_rows, rows).clamp(1, MAX_SAMPLES / CHANNELS);
        let rate_origin = "which the micro front end takes";
        Ok(Self { tensor: tensor.clone(), rate: SAMPLE_RATE, rate_origin, channels: 1, features: Some(features), hop })
    }

    pub(super) fn takes_features(&self) -> bool {
        self.features.is_some()
    }

    fn window(&self) -> usize {
        self.tensor.element_count()
    }

    /// The time from a value to the one that is so many `values` later.
    fn seconds(&self, values: u64) -> f64 {
        let frames = match self.features {
            Some(features) => values as f64 / CHANNELS as f64 * features.step as f64,
            None => values as f64 / self.channels as f64,
        };
        frames / f64::from(self.rate)
    }

    /// How many values so many `frames` at the model's rate give.
    fn values_in(&self, frames: u64) -> u64 {
        match self.features {
            Some(Features { step, .. }) => {
                frames.checked_sub(WINDOW_SAMPLES as u64).map_or(0, |rest| (rest / step as u64 + 1) * CHANNELS as u64)
            }
            None => frames * self.channels as u64,
        }
    }

    /// How many windows it takes to hear so many `samples`, or other values. One that would start behind them is not needed.
    fn window_count(&self, samples: u64) -> u64 {
        let hop = self.hop as u64;
        let to_reach_the_end = samples.saturating_sub(self.window() as u64).div_ceil(hop) + 1;
        to_reach_the_end.min(samples.div_ceil(hop).max(1))
    }

    /// Windows over `samples`, which follow `before` others. The last is filled up with silence.
    fn input_of(&self, samples: &[f32], before: u64) -> Result<Input, Error> {
        let (window, hop) = (self.window(), self.hop);
        let count = self.window_count(samples.len() as u64) as usize;
        // Such a tensor holds the samples of a 16-bit file, and not fractions.
        let is_pcm =
            self.tensor.element == TensorType::Int16 && self.tensor.quantization.is_none_or(|given| given.scale == 1.0);
        let gain = if is_pcm { 32768.0 } else { 1.0 };
        let mut quantizer = Quantizer::rounding(&self.tensor);
        let padded = samples.iter().map(|&sample| gain * f64::from(sample)).chain(std::iter::repeat(0.0));
        quantizer.extend(padded.take((count - 1) * hop + window))?;

        let warnings = Vec::from_iter(clamping_warning(&self.tensor, &quantizer));
        let series =
            Series { stride: hop * (self.tensor.element.bits() / 8), ..Series::of(&self.tensor, quantizer.bytes) };
        let start = self.seconds(before);
        let hop = self.seconds(hop as u64);
        // The last row of features hears further than one step.
        let overhang = self.features.map_or(0.0, |own| (WINDOW_SAMPLES - own.step) as f64 / f64::from(self.rate));
        let [window, length] = [window, samples.len()].map(|values| self.seconds(values as u64) + overhang);
        let features = self.features.map_or(String::new(), |Features { step, is_step_given, .. }| {
            let origin = if is_step_given { "" } else { " (a guess from the input's shape and scale)" };
            format!(" and then its features of every {} ms{origin},", step as f64 * 1e3 / f64::from(self.rate))
        });
        let conversion = format!(
            "sound becomes {} at {} Hz ({}),{features} in windows of {window:.3} s every {hop:.3} s",
            if self.channels == 1 { "mono".into() } else { format!("{} channels", self.channels) },
            self.rate,
            self.rate_origin
        );
        let origin = Origin::Sound { start, hop, window, end: start + length };
        Ok(Input { conversion: Some(conversion), warnings, ..Input::new(vec![series], count, origin) })
    }
}
