//! Frames without a file around them, one after another, as cameras, microphones and ffmpeg write them.

use std::io::Read;

use super::lookahead::whole_frame;
use super::sound::{Microphone, RawSound, SampleEncoding};
use super::video::{RawVideo, Video};
use super::{ImageShape, Input, PixelLayout, Reader, StreamFormat};
use crate::Error;

/// One [`Input`] for each frame, which fills all of the model's inputs. It ends after any error but [`Error::BadFrame`].
pub struct Stream<R> {
    pub(super) source: R,
    pub(super) frames: Frames,
    has_ended: bool,
}

pub(super) enum Frames {
    Video(Video),
    Sound(Box<Microphone>),
    Tensors(Vec<usize>),
}

impl Reader {
    /// Reads frames from `source`. Without a `format` they are pixels or samples if the model takes those.
    pub fn stream<R: Read>(&self, source: R, format: Option<StreamFormat>) -> Result<Stream<R>, Error> {
        match format.unwrap_or_else(|| self.stream_format()) {
            StreamFormat::Samples | StreamFormat::Sound(_) if self.tensors.len() != 1 => {
                Err(Error::StreamInputs("samples"))
            }
            format if format != StreamFormat::Tensors && self.tensors.len() != 1 => Err(Error::StreamInputs("pixels")),
            format => self.stream_for(0, source, format),
        }
    }

    /// Its frames fill the input at `position`, unless they are tensors.
    pub(super) fn stream_for<R: Read>(
        &self,
        position: usize,
        mut source: R,
        format: StreamFormat,
    ) -> Result<Stream<R>, Error> {
        let rate = self.options.frame_rate;
        let raw_video = |raw| Video::raw(raw, self.pixel_format(position)?, rate).map(Frames::Video);
        let raw_sound =
            |raw| Microphone::new(raw, self.sound_format(position)?).map(|sound| Frames::Sound(sound.into()));
        let frames = match format {
            StreamFormat::Tensors => Frames::Tensors(self.tensors.iter().map(|tensor| tensor.byte_count()).collect()),
            StreamFormat::Pixels(size) => {
                let is_grey = self.pixel_format(position)?.shape.channels == 1;
                raw_video(RawVideo::new(if is_grey { PixelLayout::Grey } else { PixelLayout::Rgb }, size))?
            }
            StreamFormat::Video(raw) => raw_video(raw)?,
            StreamFormat::Mjpeg => Frames::Video(Video::mjpeg(self.pixel_format(position)?, rate)),
            StreamFormat::Y4m => Frames::Video(Video::y4m(&mut source, self.pixel_format(position)?, rate)?),
            StreamFormat::Samples => raw_sound(RawSound::new(SampleEncoding::S16, None, None)?)?,
            StreamFormat::Sound(raw) => raw_sound(raw)?,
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
        } else if self.sound_format(0).is_ok_and(|format| !format.takes_features()) {
            StreamFormat::Samples
        } else {
            // Also for a model that takes features of sound, since programs send it those.
            StreamFormat::Tensors
        }
    }
}

impl<R: Read> Stream<R> {
    /// What it expects, for the user.
    pub fn description(&self) -> String {
        match &self.frames {
            Frames::Video(video) => video.description(),
            Frames::Sound(sound) => sound.description(),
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
            Frames::Video(video) => {
                video.next(&mut self.source)?.map(|shot| shot.into_input(&video.format)).transpose()
            }
            Frames::Sound(sound) => sound.next(&mut self.source),
        }
    }
}

impl<R: Read> Iterator for Stream<R> {
    type Item = Result<Input, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = if self.has_ended { None } else { self.read().transpose() };
        self.has_ended = !goes_on_after(&item);
        item
    }
}

pub(super) fn goes_on_after(item: &Option<Result<Input, Error>>) -> bool {
    matches!(item, Some(Ok(_) | Err(Error::BadFrame { .. })))
}
