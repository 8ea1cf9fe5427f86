//! What a predictor takes.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Predictor;
use super::context::Context;
use crate::{Error, Input, Inputs, Pixels, RawSound, Reader, SampleEncoding, StreamFormat};

/// A file, its bytes, a picture in memory, or samples of sound. A path, a slice of bytes and [`Pixels`] convert to it.
pub struct Source<'a>(pub(super) Content<'a>);

pub(super) enum Content<'a> {
    Path(PathBuf),
    File(Cow<'a, [u8]>),
    Pixels(Pixels<'a>),
    Samples(Vec<u8>, RawSound),
    Pipe(Box<dyn Read + Send + Sync + 'a>, Option<StreamFormat>),
}

impl<'a> Source<'a> {
    /// Sound from -1 to 1, in which the samples of the `channels` take turns. Without a `rate` in Hz, it has the model's.
    pub fn samples(samples: &[f32], rate: Option<u32>, channels: usize) -> Result<Self, Error> {
        let format = RawSound::new(SampleEncoding::F32, rate, Some(channels))?;
        Ok(Self(Content::Samples(samples.iter().flat_map(|sample| sample.to_le_bytes()).collect(), format)))
    }

    /// What a camera or a microphone writes, such as standard input; see [`Reader::open_pipe`].
    pub fn pipe(pipe: impl Read + Send + Sync + 'a, format: Option<StreamFormat>) -> Self {
        Self(Content::Pipe(Box::new(pipe), format))
    }

    pub(super) fn open(self, reader: &Reader) -> Result<Jobs<'a>, Error> {
        let path = if let Content::Path(path) = &self.0 { Some(path.clone()) } else { None };
        let parts = self.parts(reader).and_then(|parts| match parts.width() == reader.input_count() {
            true => Ok(parts),
            false => Err(Error::Usage("the model takes several inputs, which only a .npz file or a table fills")),
        });
        let parts = parts.map_err(|error| named(error, path.as_deref()))?;
        Ok(Jobs { is_batch: parts.stated_invocations() != Some(1), parts, path, current: None, count: 0 })
    }

    fn parts(self, reader: &Reader) -> Result<Inputs<'a>, Error> {
        match self.0 {
            _ if reader.input_count() == 0 => Err(Error::Usage("the model takes no inputs")),
            Content::Path(path) => reader.open(File::open(path)?, 0),
            Content::File(bytes) => reader.open(Cursor::new(bytes), 0),
            Content::Pixels(pixels) => reader.read_pixels(pixels, 0).map(Inputs::one),
            Content::Samples(bytes, format) => reader.open_pipe(Cursor::new(bytes), Some(StreamFormat::Sound(format))),
            Content::Pipe(pipe, format) => reader.open_pipe(pipe, format).map(Inputs::live),
        }
    }
}

fn named(error: Error, path: Option<&Path>) -> Error {
    match path {
        Some(path) => error.in_file(path),
        None => error,
    }
}

macro_rules! conversions {
    ($($from:ty => $variant:ident,)*) => {$(
        impl<'a> From<$from> for Source<'a> {
            fn from(value: $from) -> Self {
                Self(Content::$variant(value.into()))
            }
        }
    )*};
}

conversions! {
    &Path => Path,
    &PathBuf => Path,
    PathBuf => Path,
    &str => Path,
    String => Path,
    &'a [u8] => File,
    &'a Vec<u8> => File,
    Vec<u8> => File,
    Pixels<'a> => Pixels,
}

/// The inputs of one invocation.
pub(super) struct Job {
    input: Arc<Input>,
    invocation: usize,
    pub(super) context: Context,
}

impl Job {
    pub(super) fn submit_to(self, predictor: &mut Predictor) -> Result<(), Error> {
        predictor.submit(&Vec::from_iter(self.input.tensors(self.invocation)), self.context)
    }
}

/// Those of an open source.
pub(super) struct Jobs<'a> {
    parts: Inputs<'a>,
    path: Option<PathBuf>,
    is_batch: bool,
    /// The part that is in use, and its next invocation.
    current: Option<(Arc<Input>, usize)>,
    count: usize,
}

impl Iterator for Jobs<'_> {
    type Item = Result<Job, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let (input, invocation) = match self.current.take().filter(|(input, next)| *next < input.invocations()) {
            Some(current) => current,
            None => match self.parts.next()? {
                Ok(input) => (Arc::new(input), 0),
                Err(error) => return Some(Err(named(error, self.path.as_deref()))),
            },
        };
        let mut context = Context {
            inputs: Vec::from_iter(self.path.iter().map(|path| path.display().to_string())),
            warnings: [&input.conversion_warnings[..], &input.warnings].concat(),
            ..Context::default()
        };
        context.add(&input, invocation);
        if self.is_batch {
            context.number(self.count);
        }
        let job = Job { input: Arc::clone(&input), invocation, context };
        self.current = Some((input, invocation + 1));
        self.count += 1;
        Some(Ok(job))
    }
}
