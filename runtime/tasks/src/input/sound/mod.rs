//! Sound as the input of a model that takes samples.

mod decoder;
mod recording;
mod resampler;
mod windows;

use edgerun_model::Audio;
use edgerun_session::{TensorInfo, TensorType};
pub(super) use recording::Recording;
pub(super) use windows::Windows;

use super::{Input, InputOptions, Origin, Series, clamping_warning};
use crate::Error;
use crate::values::{Quantizer, is_float};

const DEFAULT_RATE: u32 = 16_000;
const RATES: std::ops::RangeInclusive<u32> = 1000..=768_000;
/// A shorter list without metadata is more likely features than samples.
const SHORTEST_UNDECLARED_WINDOW: usize = 4000;
/// Of a hop, and of a sound that is held whole: after resampling, over all channels.
const MAX_SAMPLES: usize = 1 << 28;

/// The rate, channels and windows of an input that takes samples.
#[derive(Clone, Debug)]
pub(super) struct SoundFormat {
    tensor: TensorInfo,
    rate: u32,
    rate_origin: &'static str,
    channels: usize,
    /// In samples over all channels, as the window is the tensor's element count.
    hop: usize,
}

impl SoundFormat {
    pub(super) fn new(tensor: &TensorInfo, declared: Option<Audio>, options: &InputOptions) -> Result<Self, Error> {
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
        if !(is_list && length > 0 && is_meant && holds_samples && RATES.contains(&rate) && channels <= 64) {
            return Err(Error::NotASoundInput(tensor.clone()));
        }
        let frames =
            |seconds: f64| (seconds * f64::from(rate)).round().clamp(1.0, (MAX_SAMPLES / channels) as f64) as usize;
        let hop = options.hop_seconds.map_or(length, |seconds| frames(seconds) * channels);
        Ok(Self { tensor: tensor.clone(), rate, rate_origin, channels, hop })
    }

    fn window(&self) -> usize {
        self.tensor.element_count()
    }

    fn seconds(&self, samples: usize) -> f64 {
        samples as f64 / self.channels as f64 / f64::from(self.rate)
    }

    /// How many windows it takes to hear `samples`. One that would start behind them is not needed.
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
        let start = before as f64 / self.channels as f64 / f64::from(self.rate);
        let [hop, window, length] = [hop, window, samples.len()].map(|samples| self.seconds(samples));
        let conversion = format!(
            "sound becomes {} at {} Hz ({}), in windows of {window:.3} s every {hop:.3} s",
            if self.channels == 1 { "mono".into() } else { format!("{} channels", self.channels) },
            self.rate,
            self.rate_origin
        );
        let origin = Origin::Sound { start, hop, window, end: start + length };
        Ok(Input { conversion: Some(conversion), warnings, ..Input::new(vec![series], count, origin) })
    }
}
