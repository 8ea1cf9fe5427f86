//! A file of sound, as the windows that a model takes.

use super::decoder::Decoder;
use super::listener::Listener;
use super::{MAX_SAMPLES, SoundFormat};
use crate::Error;
use crate::input::Input;
use crate::input::lookahead::Source;

pub(in crate::input) struct Recording<'a> {
    decoder: Decoder<'a>,
    listener: Listener,
}

impl<'a> Recording<'a> {
    pub(in crate::input) fn open(source: Source<'a>, is_wav: bool, format: SoundFormat) -> Result<Self, Error> {
        let decoder = Decoder::open(source, is_wav)?;
        Ok(Self { listener: Listener::new(decoder.rate, decoder.channels, format)?, decoder })
    }

    /// The next window. It waits for no more sound than that needs, where the format allows.
    pub(in crate::input) fn next(&mut self) -> Result<Option<Input>, Error> {
        while let frames @ 1.. = self.listener.missing_frames() {
            match self.decoder.next(frames)? {
                Some(samples) => self.listener.push(samples)?,
                None => self.listener.end()?,
            }
        }
        self.listener.windows.take()
    }

    /// All windows at once. They share their values where they overlap.
    pub(in crate::input) fn read_whole(mut self) -> Result<Input, Error> {
        while let Some(samples) = self.decoder.next(MAX_SAMPLES)? {
            self.listener.push(samples)?;
            let windows = &self.listener.windows;
            if windows.held() > MAX_SAMPLES {
                let [minutes, most] =
                    [windows.held(), MAX_SAMPLES].map(|count| windows.format.seconds(count as u64) / 60.0);
                return Err(Error::SoundTooLong { minutes, most });
            }
        }
        self.listener.end()?;
        self.listener.windows.take_all()
    }

    /// Decodes all of it, without the far greater work of resampling.
    pub(in crate::input) fn count_windows(mut self) -> Result<usize, Error> {
        while self.decoder.next(usize::MAX)?.is_some() {}
        let format = &self.listener.windows.format;
        Ok(format.window_count(format.values_in(self.listener.at_model_rate(self.decoder.frames))) as usize)
    }
}
