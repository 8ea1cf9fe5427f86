//! Frames without a header, one after another, as ffmpeg writes them.

use std::io::{self, Read};
use std::str::FromStr;
use std::sync::Arc;

use image::{DynamicImage, GrayImage, RgbImage};

use super::pixels::PixelFormat;
use super::sound::Windows;
use super::{ImageShape, Input, Reader, photo};
use crate::Error;

/// The gap between two windows can be hours long.
const MAX_SAMPLES_A_READ: usize = 1 << 16;

/// What a stream's frames are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StreamFormat {
    /// Pictures with a byte for each channel of the model: `rgb24` or `gray`. They have the model's size, or this one.
    Pixels(Option<[u32; 2]>),
    /// Sound as `s16le`, at the model's rate.
    Samples,
    /// The bytes of each input in turn, used as they are.
    Tensors,
}

impl FromStr for StreamFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.to_ascii_lowercase();
        let size = || {
            name.strip_prefix("pixels:")?.split_once('x').and_then(|(x, y)| Some([x.parse().ok()?, y.parse().ok()?]))
        };
        match (name.as_str(), size()) {
            ("pixels", _) => Ok(Self::Pixels(None)),
            ("samples", _) => Ok(Self::Samples),
            ("tensors", _) => Ok(Self::Tensors),
            (_, Some(size)) => {
                photo::check_size(size).map(|()| Self::Pixels(Some(size))).map_err(|error| error.to_string())
            }
            _ => Err("the choices are pixels, pixels:WIDTHxHEIGHT, samples and tensors".into()),
        }
    }
}

/// One [`Input`] for each frame, which fills all of the model's inputs. It ends after an error.
pub struct Stream<R> {
    source: R,
    frames: Frames,
    has_ended: bool,
}

enum Frames {
    Pixels(Arc<PixelFormat>, [u32; 2]),
    Samples(Windows),
    Tensors(Vec<usize>),
}

impl Reader {
    /// Reads frames from `source`. Without a `format` they are pixels or samples if the model takes those.
    pub fn stream<R: Read>(&self, source: R, format: Option<StreamFormat>) -> Result<Stream<R>, Error> {
        let frames = match format.unwrap_or_else(|| self.stream_format()) {
            StreamFormat::Tensors => Frames::Tensors(self.tensors.iter().map(|tensor| tensor.byte_count()).collect()),
            StreamFormat::Pixels(_) if self.tensors.len() != 1 => return Err(Error::StreamInputs("pixels")),
            StreamFormat::Samples if self.tensors.len() != 1 => return Err(Error::StreamInputs("samples")),
            StreamFormat::Samples => Frames::Samples(Windows::new(self.sound_format(0)?)),
            StreamFormat::Pixels(size) => {
                let format = self.pixel_format(0)?;
                let size = size.unwrap_or(format.shape.size);
                photo::check_size(size)?;
                Frames::Pixels(format, size)
            }
        };
        Ok(Stream { source, frames, has_ended: false })
    }

    /// What raw frames are, unless the user says otherwise.
    pub(super) fn stream_format(&self) -> StreamFormat {
        let [tensor] = &self.tensors[..] else { return StreamFormat::Tensors };
        // `[1, rows, columns]` could be a grey picture, but is more often a series of features.
        let is_picture = ImageShape::of(tensor).is_some_and(|shape| shape.channels == 3 || tensor.shape.len() == 4);
        if is_picture && !matches!(self.pixel_format(0), Err(Error::NotAnImageInput(_))) {
            StreamFormat::Pixels(None)
        } else if self.sound_format(0).is_ok() {
            StreamFormat::Samples
        } else {
            StreamFormat::Tensors
        }
    }
}

impl<R: Read> Stream<R> {
    /// What it expects, for the user.
    pub fn description(&self) -> String {
        match &self.frames {
            Frames::Pixels(format, [width, height]) => {
                format!("{} frames of {width} x {height}", if format.shape.channels == 1 { "gray" } else { "rgb24" })
            }
            Frames::Samples(_) => "s16le samples".into(),
            Frames::Tensors(lengths) => format!("tensors of {} bytes", lengths.iter().sum::<usize>()),
        }
    }

    fn read(&mut self) -> Result<Option<Input>, Error> {
        match &mut self.frames {
            Frames::Tensors(lengths) => {
                let Some(frame) = whole_frame(&mut self.source, lengths.iter().sum())? else { return Ok(None) };
                let mut rest = &frame[..];
                Ok(Some(Input::of_tensors(
                    lengths.iter().flat_map(|&length| rest.split_off(..length)).map(Vec::from).collect(),
                )))
            }
            &mut Frames::Pixels(ref format, [width, height]) => {
                let length = width as usize * height as usize * format.shape.channels;
                let Some(frame) = whole_frame(&mut self.source, length)? else { return Ok(None) };
                let picture = match format.shape.channels {
                    1 => GrayImage::from_raw(width, height, frame).map(DynamicImage::from),
                    _ => RgbImage::from_raw(width, height, frame).map(DynamicImage::from),
                };
                format.input_of(&picture.expect("the frame is whole"), None).map(Some)
            }
            Frames::Samples(windows) => {
                while let wanted @ 1.. = windows.missing().min(MAX_SAMPLES_A_READ) {
                    let bytes = up_to(&mut self.source, 2 * wanted)?;
                    let (words, odd) = bytes.as_chunks();
                    if !odd.is_empty() {
                        return Err(Error::PartialFrame { found_bytes: 1, frame_bytes: 2 });
                    }
                    windows
                        .push(&Vec::from_iter(words.iter().map(|&word| f32::from(i16::from_le_bytes(word)) / 32768.0)));
                    if words.len() < wanted {
                        break;
                    }
                }
                windows.take()
            }
        }
    }
}

impl<R: Read> Iterator for Stream<R> {
    type Item = Result<Input, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = if self.has_ended { None } else { self.read().transpose() };
        self.has_ended = !matches!(item, Some(Ok(_)));
        item
    }
}

pub(super) fn up_to(source: impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn whole_frame(source: impl Read, frame_bytes: usize) -> Result<Option<Vec<u8>>, Error> {
    match up_to(source, frame_bytes)? {
        frame if frame.is_empty() => Ok(None),
        frame if frame.len() == frame_bytes => Ok(Some(frame)),
        part => Err(Error::PartialFrame { found_bytes: part.len(), frame_bytes }),
    }
}
