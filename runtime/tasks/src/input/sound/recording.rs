//! A file of sound, at the rate and with the channels of a model.

use super::decoder::Decoder;
use super::resampler::Resampler;
use super::{MAX_SAMPLES, SoundFormat, Windows};
use crate::Error;
use crate::input::Input;
use crate::input::lookahead::Source;

pub(in crate::input) struct Recording<'a> {
    decoder: Decoder<'a>,
    resampler: Option<Resampler>,
    windows: Windows,
    has_ended: bool,
}

impl<'a> Recording<'a> {
    pub(in crate::input) fn open(source: Source<'a>, is_wav: bool, format: SoundFormat) -> Result<Self, Error> {
        let decoder = Decoder::open(source, is_wav)?;
        let resampler = match decoder.rate {
            rate if rate == format.rate => None,
            rate => Some(Resampler::new(rate, format.rate, format.channels)?),
        };
        Ok(Self { decoder, resampler, windows: Windows::new(format), has_ended: false })
    }

    /// The next window.
    pub(in crate::input) fn next(&mut self) -> Result<Option<Input>, Error> {
        while self.windows.missing() > 0 && !self.has_ended {
            let samples = self.next_samples(self.windows.missing())?;
            self.windows.push(&samples);
        }
        self.windows.take()
    }

    /// All windows at once. They share the samples where they overlap.
    pub(in crate::input) fn read_whole(mut self) -> Result<Input, Error> {
        let mut samples = Vec::new();
        while !self.has_ended {
            samples.extend(self.next_samples(MAX_SAMPLES)?);
            if samples.len() > MAX_SAMPLES {
                let [minutes, most] =
                    [samples.len(), MAX_SAMPLES].map(|count| self.windows.format.seconds(count) / 60.0);
                return Err(Error::SoundTooLong { minutes, most });
            }
        }
        self.windows.format.input_of(&samples, 0)
    }

    /// Decodes all of it, without the far greater work of resampling.
    pub(in crate::input) fn count_windows(mut self) -> Result<usize, Error> {
        while self.decoder.next(usize::MAX)?.is_some() {}
        let format = &self.windows.format;
        Ok(format.window_count(self.frames_at_model_rate() * format.channels as u64) as usize)
    }

    fn frames_at_model_rate(&self) -> u64 {
        (self.decoder.frames * u64::from(self.windows.format.rate)).div_ceil(self.decoder.rate.into())
    }

    /// Some more samples, perhaps none. It waits for no more than `wanted`, where the format allows that.
    fn next_samples(&mut self, wanted: usize) -> Result<Vec<f32>, Error> {
        let own_channels = self.decoder.channels;
        let channels = self.windows.format.channels;
        let wanted_frames = self.resampler.as_ref().map_or(wanted.div_ceil(channels), Resampler::missing_frames);
        let Some(samples) = self.decoder.next(wanted_frames)? else {
            self.has_ended = true;
            let total_frames = self.frames_at_model_rate();
            return self.resampler.as_mut().map_or(Ok(Vec::new()), |resampler| resampler.finish(total_frames));
        };
        let samples = if own_channels == channels { samples.to_vec() } else { mixed(samples, own_channels, channels) };
        match &mut self.resampler {
            Some(resampler) => resampler.push(&samples),
            None => Ok(samples),
        }
    }
}

/// The mean of the channels, in each of the new ones.
fn mixed(samples: &[f32], from_channels: usize, to_channels: usize) -> Vec<f32> {
    let means = samples.chunks_exact(from_channels).map(|frame| frame.iter().sum::<f32>() / from_channels as f32);
    means.flat_map(|mean| std::iter::repeat_n(mean, to_channels)).collect()
}
