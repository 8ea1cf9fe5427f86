//! The parts of an open file.

use std::sync::Arc;

use super::arrays::Batch;
use super::lookahead::Source;
use super::picture::PixelFormat;
use super::sound::Recording;
use super::stream::{Frames, goes_on_after};
use super::table::Rows;
use super::video::Newest;
use super::{Input, Origin, Photo, Pixels, Stream};
use crate::Error;

/// What a file holds, as one [`Input`] after another: a photo, each row of a table, each window of a sound, each frame
/// of a stream, or some entries of a batch. There is at least one, or an error. It ends after any error but
/// [`Error::BadFrame`].
pub struct Inputs<'a> {
    parts: Parts<'a>,
    width: usize,
}

pub(super) enum Parts<'a> {
    Whole(Input),
    Picture { pixels: Pixels<'static>, photo: Photo, warnings: Vec<String>, format: Arc<PixelFormat> },
    Batch(Batch<'a>),
    Rows(Box<Rows<'a>>),
    Sound(Box<Recording<'a>>),
    Frames(Box<Stream<Source<'a>>>),
    Newest(Newest),
    Ended,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(parts: Parts<'a>, width: usize) -> Self {
        Self { parts, width }
    }

    pub(crate) fn one(input: Input) -> Self {
        Self { width: input.series.len(), parts: Parts::Whole(input) }
    }

    /// How many of the model's inputs each part fills.
    pub fn width(&self) -> usize {
        self.width
    }

    /// How many invocations the file is for, if it says so at its start. Ask before reading any part.
    pub fn stated_invocations(&self) -> Option<usize> {
        match &self.parts {
            Parts::Whole(input) => Some(input.invocations),
            Parts::Picture { .. } => Some(1),
            Parts::Batch(batch) => Some(batch.invocations),
            Parts::Rows(_) | Parts::Sound(_) | Parts::Frames(_) | Parts::Newest(_) | Parts::Ended => None,
        }
    }

    /// What its frames are taken for, if it is a stream of raw ones: see [`Stream::description`].
    pub fn stream_description(&self) -> Option<String> {
        match &self.parts {
            Parts::Frames(stream) => Some(stream.description()),
            Parts::Newest(newest) => Some(newest.description.clone()),
            _ => None,
        }
    }

    /// Whether its parts are the frames of a video.
    pub fn is_video(&self) -> bool {
        match &self.parts {
            Parts::Frames(stream) => matches!(stream.frames, Frames::Video(_)),
            other => matches!(other, Parts::Newest(_)),
        }
    }

    /// Says that a video's frames come as they are taken. If it has no rate, each then has the time when it arrived.
    pub fn live(mut self) -> Self {
        if let Parts::Frames(stream) = &mut self.parts
            && let Frames::Video(video) = &mut stream.frames
        {
            video.is_live = true;
        }
        self
    }

    /// Reads the whole file to find any fault in it, and counts its invocations. It neither resizes nor resamples.
    pub fn check(mut self) -> Result<usize, Error> {
        // A frame that cannot be decoded spoils no other, so they are only counted.
        if let Parts::Frames(stream) = &mut self.parts
            && let Frames::Video(video) = &mut stream.frames
        {
            return std::iter::from_fn(|| video.next(&mut stream.source).transpose()).map(|shot| shot.map(|_| 1)).sum();
        }
        match self.parts {
            Parts::Picture { .. } => Ok(1),
            Parts::Sound(recording) => recording.count_windows(),
            _ => self.map(|part| Ok(part?.invocations)).sum(),
        }
    }

    /// All parts as one.
    pub(super) fn read_whole(mut self) -> Result<Input, Error> {
        match self.parts {
            Parts::Sound(recording) => return recording.read_whole(),
            Parts::Batch(mut batch) => return batch.read(usize::MAX)?.ok_or(Error::Empty),
            Parts::Frames(_) => return Err(Error::WholeVideo),
            _ => {}
        }
        let mut whole = self.next().ok_or(Error::Empty)??;
        // Only a table has more.
        for row in self {
            let row = row?;
            whole.series.iter_mut().zip(row.series).for_each(|(series, more)| series.bytes.extend(more.bytes));
            if let (Origin::Rows(lines), Origin::Rows(more)) = (&mut whole.origin, row.origin) {
                lines.extend(more);
            }
            whole.warnings.extend(row.warnings);
            whole.invocations += row.invocations;
        }
        Ok(whole)
    }
}

impl Inputs<'static> {
    /// Reads a video on a thread of its own from now on, and gives only its newest frame each time. The others are dropped
    /// and [counted](super::Position::dropped). Anything but a video stays as it is.
    pub fn dropping_late_frames(self) -> Result<Self, Error> {
        let parts = match self.parts {
            Parts::Frames(stream) if matches!(stream.frames, Frames::Video(_)) => {
                let Stream { source, frames: Frames::Video(video), .. } = *stream else { unreachable!("it is one") };
                Parts::Newest(Newest::start(video, source)?)
            }
            other => other,
        };
        Ok(Self { parts, width: self.width })
    }
}

impl Iterator for Inputs<'_> {
    type Item = Result<Input, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let part = match &mut self.parts {
            Parts::Batch(batch) => batch.next().transpose(),
            Parts::Rows(rows) => rows.next().transpose(),
            Parts::Sound(recording) => recording.next().transpose(),
            Parts::Frames(stream) => stream.next(),
            Parts::Newest(newest) => newest.next().transpose(),
            single => match std::mem::replace(single, Parts::Ended) {
                Parts::Whole(input) => Some(Ok(input)),
                Parts::Picture { pixels, photo, warnings, format } => {
                    Some(Ok(Input { warnings, ..format.input_of(&pixels, Some(photo)) }))
                }
                _ => None,
            },
        };
        if !goes_on_after(&part) {
            self.parts = Parts::Ended;
        }
        part
    }
}
