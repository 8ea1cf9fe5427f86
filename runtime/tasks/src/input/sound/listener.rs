//! Brings sound to the rate and the channels of a model, as it arrives.

use super::SoundFormat;
use super::resampler::Resampler;
use super::windows::Windows;
use crate::Error;

/// A frame is one sample of each channel.
pub(super) struct Listener {
    /// Those of the source.
    rate: u32,
    channels: usize,
    frames: u64,
    resampler: Option<Resampler>,
    pub(super) windows: Windows,
    has_ended: bool,
}

impl Listener {
    pub(super) fn new(rate: u32, channels: usize, format: SoundFormat) -> Result<Self, Error> {
        let resampler =
            (rate != format.rate).then(|| Resampler::new(rate, format.rate, format.channels)).transpose()?;
        Ok(Self { rate, channels, frames: 0, resampler, windows: Windows::new(format), has_ended: false })
    }

    /// How many frames of the source it can wait for without delaying a window. It is 0 if one is ready, or none will come.
    pub(super) fn missing_frames(&self) -> usize {
        match (self.windows.missing(), &self.resampler) {
            (missing, _) if missing == 0 || self.has_ended => 0,
            (_, Some(resampler)) => resampler.missing_frames(),
            (missing, None) => missing.div_ceil(self.windows.format.channels),
        }
    }

    /// What so many `frames` of the source come to at the model's rate.
    pub(super) fn at_model_rate(&self, frames: u64) -> u64 {
        (frames * u64::from(self.windows.format.rate)).div_ceil(self.rate.into())
    }

    pub(super) fn push(&mut self, samples: &[f32]) -> Result<(), Error> {
        self.frames += (samples.len() / self.channels) as u64;
        let channels = self.windows.format.channels;
        let mixed = (self.channels != channels).then(|| mixed(samples, self.channels, channels));
        let samples = mixed.as_deref().unwrap_or(samples);
        match &mut self.resampler {
            Some(resampler) => self.windows.push(&resampler.push(samples)?),
            None => self.windows.push(samples),
        }
        Ok(())
    }

    pub(super) fn end(&mut self) -> Result<(), Error> {
        self.has_ended = true;
        let total_frames = self.at_model_rate(self.frames);
        if let Some(resampler) = &mut self.resampler {
            self.windows.push(&resampler.finish(total_frames)?);
        }
        Ok(())
    }
}

/// The mean of the channels, in each of the new ones.
fn mixed(samples: &[f32], from_channels: usize, to_channels: usize) -> Vec<f32> {
    let means = samples.chunks_exact(from_channels).map(|frame| frame.iter().sum::<f32>() / from_channels as f32);
    means.flat_map(|mean| std::iter::repeat_n(mean, to_channels)).collect()
}
