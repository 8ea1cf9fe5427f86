//! Cuts samples, or their features, into the windows that a model takes, as they arrive.

use std::collections::VecDeque;

use edgerun_microfrontend::{Frontend, to_real};

use super::SoundFormat;
use crate::Error;
use crate::input::Input;

/// All counts are of the format's values.
pub(super) struct Windows {
    pub(super) format: SoundFormat,
    frontend: Option<Frontend>,
    /// Whether there has been sound, and no window of it yet.
    owes_window: bool,
    /// From the start of the next window on.
    values: VecDeque<f32>,
    /// Where that window starts.
    start: u64,
    /// How many of `values` the last window had too.
    heard: usize,
    /// How many are still to be dropped, if windows have gaps between them.
    gap: usize,
    has_warned: bool,
}

impl Windows {
    pub(super) fn new(format: SoundFormat) -> Self {
        let frontend = format.features.and_then(|features| Frontend::new(features.step));
        Self {
            format,
            frontend,
            owes_window: false,
            values: VecDeque::new(),
            start: 0,
            heard: 0,
            gap: 0,
            has_warned: false,
        }
    }

    /// How many more samples the next window needs at least, over all channels.
    pub(super) fn missing(&self) -> usize {
        let values = self.gap + self.format.window().saturating_sub(self.values.len());
        self.frontend.as_ref().filter(|_| values > 0).map_or(values, Frontend::missing_samples)
    }

    pub(super) fn held(&self) -> usize {
        self.values.len()
    }

    pub(super) fn push(&mut self, samples: &[f32]) {
        self.owes_window |= self.start == 0 && !samples.is_empty();
        let features = self.frontend.as_mut().map(|frontend| {
            let integers = Vec::from_iter(samples.iter().map(|sample| (sample * 32768.0).round() as i16));
            let mut rest = &integers[..];
            Vec::from_iter(std::iter::from_fn(|| frontend.push(&mut rest)).flatten().map(to_real))
        });
        let values = features.as_deref().unwrap_or(samples);
        let dropped = self.gap.min(values.len());
        self.gap -= dropped;
        self.values.extend(&values[dropped..]);
    }

    /// All windows at once, if none has been taken.
    pub(super) fn take_all(mut self) -> Result<Input, Error> {
        self.format.input_of(self.values.make_contiguous(), 0)
    }

    /// The next window, filled up with silence if samples are missing. There is none if it would hear nothing new.
    pub(super) fn take(&mut self) -> Result<Option<Input>, Error> {
        let length = self.values.len().min(self.format.window());
        if !std::mem::take(&mut self.owes_window) && length <= self.heard {
            return Ok(None);
        }
        let mut input = self.format.input_of(&self.values.make_contiguous()[..length], self.start)?;
        if self.has_warned {
            input.warnings.clear();
        }
        self.has_warned |= !input.warnings.is_empty();

        let hop = self.format.hop;
        let passed = hop.min(self.values.len());
        self.values.drain(..passed);
        self.gap = hop - passed;
        self.heard = length.saturating_sub(hop);
        self.start += hop as u64;
        Ok(Some(input))
    }
}
