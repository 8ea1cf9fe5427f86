//! The parts of an open file.

use std::sync::Arc;

use image::DynamicImage;

use super::arrays::Batch;
use super::lookahead::Source;
use super::pixels::PixelFormat;
use super::sound::Recording;
use super::table::Rows;
use super::{Input, Origin, Photo, Stream};
use crate::Error;

/// What a file holds, as one [`Input`] after another: a photo, each row of a table, each window of a sound, each frame
/// of a stream, or some entries of a batch. There is at least one, or an error. It ends after an error.
pub struct Inputs<'a> {
    parts: Parts<'a>,
    width: usize,
}

pub(super) enum Parts<'a> {
    Whole(Input),
    Picture { picture: DynamicImage, photo: Photo, warning: Option<&'static str>, format: Arc<PixelFormat> },
    Batch(Batch<'a>),
    Rows(Box<Rows<'a>>),
    Sound(Box<Recording<'a>>),
    Frames(Stream<Source<'a>>),
    Ended,
}

impl<'a> Inputs<'a> {
    pub(super) fn new(parts: Parts<'a>, width: usize) -> Self {
        Self { parts, width }
    }

    pub(super) fn one(input: Input) -> Self {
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
            Parts::Rows(_) | Parts::Sound(_) | Parts::Frames(_) | Parts::Ended => None,
        }
    }

    /// What its frames are taken for, if it is a stream of raw ones: see [`Stream::description`].
    pub fn stream_description(&self) -> Option<String> {
        if let Parts::Frames(stream) = &self.parts { Some(stream.description()) } else { None }
    }

    /// Reads the whole file to find any fault in it, and counts its invocations. It neither resizes nor resamples.
    pub fn check(self) -> Result<usize, Error> {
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

impl Iterator for Inputs<'_> {
    type Item = Result<Input, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let part = match &mut self.parts {
            Parts::Batch(batch) => batch.next().transpose(),
            Parts::Rows(rows) => rows.next().transpose(),
            Parts::Sound(recording) => recording.next().transpose(),
            Parts::Frames(stream) => stream.next(),
            single => match std::mem::replace(single, Parts::Ended) {
                Parts::Whole(input) => Some(Ok(input)),
                Parts::Picture { picture, photo, warning, format } => {
                    Some(format.input_of(&picture, Some(photo)).map(|mut input| {
                        input.warnings.extend(warning.map(String::from));
                        input
                    }))
                }
                _ => None,
            },
        };
        if !matches!(part, Some(Ok(_))) {
            self.parts = Parts::Ended;
        }
        part
    }
}
