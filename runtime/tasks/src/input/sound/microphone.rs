//! Samples without a header, as `arecord` and ffmpeg write them.

use std::io::Read;

use super::listener::Listener;
use super::{MAX_CHANNELS, RATES, SoundFormat};
use crate::Error;
use crate::input::Input;
use crate::input::lookahead::up_to;

/// The gap between two windows can be hours long.
const MAX_FRAMES_A_READ: usize = 1 << 14;

/// How a sample is stored. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SampleEncoding {
    /// A signed integer of 16 bits.
    S16,
    /// A signed integer of 32 bits.
    S32,
    /// A float from -1 to 1.
    F32,
}

impl SampleEncoding {
    /// By the names of ffmpeg and ALSA.
    pub(in crate::input) fn named(name: &str) -> Option<Self> {
        match name {
            "samples" | "s16le" | "s16_le" => Some(Self::S16),
            "s32le" | "s32_le" => Some(Self::S32),
            "f32le" | "float_le" => Some(Self::F32),
            _ => None,
        }
    }

    fn byte_count(self) -> usize {
        if self == Self::S16 { 2 } else { 4 }
    }

    fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let word = |word: &[u8; 4]| match self {
            Self::F32 => Some(f32::from_le_bytes(*word)).filter(|sample| sample.is_finite()).unwrap_or(0.0),
            _ => i32::from_le_bytes(*word) as f32 / 2_147_483_648.0,
        };
        match self {
            Self::S16 => {
                bytes.as_chunks().0.iter().map(|&word| f32::from(i16::from_le_bytes(word)) / 32768.0).collect()
            }
            _ => bytes.as_chunks().0.iter().map(word).collect(),
        }
    }
}

/// Samples without a header. Those of the channels take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawSound {
    encoding: SampleEncoding,
    rate: Option<u32>,
    channels: Option<usize>,
}

impl RawSound {
    /// The `rate` is in Hz, from 1,000 to 768,000, and there are up to 64 `channels`. What is left out is the model's.
    pub fn new(encoding: SampleEncoding, rate: Option<u32>, channels: Option<usize>) -> Result<Self, Error> {
        let is_usable = rate.is_none_or(|rate| RATES.contains(&rate))
            && channels.is_none_or(|channels| (1..=MAX_CHANNELS).contains(&channels));
        if is_usable { Ok(Self { encoding, rate, channels }) } else { Err(Error::RawSound) }
    }
}

pub(in crate::input) struct Microphone {
    raw: RawSound,
    channels: usize,
    listener: Listener,
}

impl Microphone {
    pub(in crate::input) fn new(raw: RawSound, format: SoundFormat) -> Result<Self, Error> {
        let channels = raw.channels.unwrap_or(format.channels);
        Ok(Self { raw, channels, listener: Listener::new(raw.rate.unwrap_or(format.rate), channels, format)? })
    }

    pub(in crate::input) fn description(&self) -> String {
        let encoding = match self.raw.encoding {
            SampleEncoding::S16 => "s16le",
            SampleEncoding::S32 => "s32le",
            SampleEncoding::F32 => "f32le",
        };
        let rate = self.raw.rate.map_or(String::new(), |rate| format!(" at {rate} Hz"));
        let channels = if self.channels > 1 { format!(" in {} channels", self.channels) } else { String::new() };
        format!("{encoding} samples{rate}{channels}")
    }

    /// The next window. It reads no further than that needs.
    pub(in crate::input) fn next(&mut self, source: &mut dyn Read) -> Result<Option<Input>, Error> {
        let frame_bytes = self.channels * self.raw.encoding.byte_count();
        while let frames @ 1.. = self.listener.missing_frames().min(MAX_FRAMES_A_READ) {
            let bytes = up_to(source, frames * frame_bytes)?;
            if let found_bytes @ 1.. = bytes.len() % frame_bytes {
                return Err(Error::PartialFrame { found_bytes, frame_bytes });
            }
            self.listener.push(&self.raw.encoding.decode(&bytes))?;
            if bytes.len() < frames * frame_bytes {
                self.listener.end()?;
            }
        }
        self.listener.windows.take()
    }
}
