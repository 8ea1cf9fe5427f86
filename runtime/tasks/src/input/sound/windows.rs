//! Cuts samples into the windows that a model takes, as they arrive.

use std::collections::VecDeque;

use super::SoundFormat;
use crate::Error;
use crate::input::Input;

/// All counts are of samples over all channels.
pub(in crate::input) struct Windows {
    pub(super) format: SoundFormat,
    /// From the start of the next window on.
    samples: VecDeque<f32>,
    /// Where that window starts.
    start: u64,
    /// How many of `samples` the last window had too.
    heard: usize,
    /// How many are still to be dropped, if windows have gaps between them.
    gap: usize,
    has_warned: bool,
}

impl Windows {
    pub(in crate::input) fn new(format: SoundFormat) -> Self {
        Self { format, samples: VecDeque::new(), start: 0, heard: 0, gap: 0, has_warned: false }
    }

    /// How many samples would complete the next window.
    pub(in crate::input) fn missing(&self) -> usize {
        self.gap + self.format.window().saturating_sub(self.samples.len())
    }

    pub(in crate::input) fn push(&mut self, samples: &[f32]) {
        let dropped = self.gap.min(samples.len());
        self.gap -= dropped;
        self.samples.extend(&samples[dropped..]);
    }

    /// The next window, filled up with silence if samples are missing. There is none if it would hear nothing new.
    pub(in crate::input) fn take(&mut self) -> Result<Option<Input>, Error> {
        let length = self.samples.len().min(self.format.window());
        if length <= self.heard {
            return Ok(None);
        }
        let mut input = self.format.input_of(&self.samples.make_contiguous()[..length], self.start)?;
        if self.has_warned {
            input.warnings.clear();
        }
        self.has_warned |= !input.warnings.is_empty();

        let hop = self.format.hop;
        let passed = hop.min(self.samples.len());
        self.samples.drain(..passed);
        self.gap = hop - passed;
        self.heard = length.saturating_sub(hop);
        self.start += hop as u64;
        Ok(Some(input))
    }
}
