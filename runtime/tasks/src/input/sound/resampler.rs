//! Changes the rate of sound as it arrives.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler as _, SincInterpolationParameters};

use crate::Error;

/// Sound is resampled in chunks of 20 ms, so that a live window waits little for the rest of its last one.
const CHUNKS_A_SECOND: u32 = 50;

pub(super) struct Resampler {
    filter: Async<f32>,
    channels: usize,
    /// Interleaved samples that do not fill a chunk yet.
    waiting: Vec<f32>,
    /// The filter's delay: the frames at the start of its output that are still to be dropped.
    delay_frames: usize,
    frames_given: u64,
}

impl Resampler {
    pub(super) fn new(from_rate: u32, to_rate: u32, channels: usize) -> Result<Self, Error> {
        let ratio = f64::from(to_rate) / f64::from(from_rate);
        let chunk_frames = (from_rate / CHUNKS_A_SECOND) as usize;
        let parameters = SincInterpolationParameters::default();
        let filter =
            Async::new_sinc(ratio, 1.0, &parameters, chunk_frames, channels, FixedAsync::Input).map_err(failed)?;
        Ok(Self { delay_frames: filter.output_delay(), filter, channels, waiting: Vec::new(), frames_given: 0 })
    }

    /// The frames that would complete the next chunk.
    pub(super) fn missing_frames(&self) -> usize {
        self.filter.input_frames_next() - self.waiting.len() / self.channels
    }

    /// Takes `samples`, and returns what can be computed so far.
    pub(super) fn push(&mut self, samples: &[f32]) -> Result<Vec<f32>, Error> {
        self.waiting.extend_from_slice(samples);
        let chunk_frames = self.filter.input_frames_next();
        let mut output = Vec::new();
        let mut used = 0;
        for chunk in self.waiting.chunks_exact(chunk_frames * self.channels) {
            let input = InterleavedSlice::new(chunk, self.channels, chunk_frames).map_err(failed)?;
            output.extend(self.filter.process(&input, None).map_err(failed)?.take_data());
            used += chunk.len();
        }
        self.waiting.drain(..used);
        let dropped = self.delay_frames.min(output.len() / self.channels);
        self.delay_frames -= dropped;
        output.drain(..dropped * self.channels);
        self.frames_given += (output.len() / self.channels) as u64;
        Ok(output)
    }

    /// The rest of a sound that has `total_frames` at the new rate.
    pub(super) fn finish(&mut self, total_frames: u64) -> Result<Vec<f32>, Error> {
        let length = total_frames.saturating_sub(self.frames_given) as usize * self.channels;
        let mut output = Vec::new();
        while output.len() < length {
            let silence = vec![0.0; self.missing_frames() * self.channels];
            output.extend(self.push(&silence)?);
        }
        output.truncate(length);
        Ok(output)
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::SoundDamaged(format!("it cannot be resampled: {error}"))
}
