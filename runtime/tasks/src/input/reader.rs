//! Opens a file or a pipe as whatever its content shows it to be.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use edgerun_model::Metadata;
use edgerun_session::{Model, TensorInfo};

use super::content::{self, Content, Expectation};
use super::inputs::{Inputs, Parts};
use super::lookahead::Lookahead;
use super::picture::PixelFormat;
use super::scaling::Evidence;
use super::signature::{self, Format, Match};
use super::sound::{Recording, SoundFormat};
use super::{Input, InputOptions, MAX_EXCESS_BYTES, Photo, Pixels, StreamFormat, arrays, photo, table};
use crate::file::read_limited;
use crate::{Error, view};

/// A raw tensor of up to this length can begin like a table by chance.
const SHORT_TENSOR_BYTES: usize = 8;

/// Reads the inputs of one model.
#[derive(Clone, Debug)]
pub struct Reader {
    model: Model,
    pub(super) tensors: Vec<TensorInfo>,
    pub(super) options: InputOptions,
    /// For each input, from its first picture on. Finding one takes a look through the whole model.
    pixel_formats: Vec<OnceLock<Arc<PixelFormat>>>,
}

/// Whether a stream that begins with `start` is clearly a file, and not raw data.
pub fn has_signature(start: &[u8]) -> bool {
    let any_model = Expectation { row_values: 1, frame_bytes: usize::MAX };
    matches!(signature::find(start, true), Match::Found(_))
        || content::table_or_raw(start, false, any_model) == Some(Content::Table)
}

impl Reader {
    /// For `model`, whose inputs are `tensors`.
    pub fn new(model: &Model, tensors: &[TensorInfo], options: InputOptions) -> Self {
        let pixel_formats = vec![OnceLock::new(); tensors.len()];
        Self { model: model.clone(), tensors: tensors.to_vec(), options, pixel_formats }
    }

    /// Reads a whole file for the input at `position`. A `.npz` file, or a table that is wide enough, at position 0 fills
    /// all inputs. It panics if the model has no such input.
    pub fn read(&self, file: impl Read, position: usize) -> Result<Input, Error> {
        let bytes = read_limited(file, self.limit_bytes(position))?;
        self.open(&bytes[..], position)?.read_whole()
    }

    /// Opens a file for the input at `position`, to be read part by part. A table, a sound, a video or a batch of any
    /// length then takes little memory. Otherwise it is like [`read`](Self::read).
    pub fn open<'a>(&self, file: impl Read + Send + Sync + 'a, position: usize) -> Result<Inputs<'a>, Error> {
        let mut start = Lookahead::new(Box::new(file));
        let tensor = &self.tensors[position];
        let length = tensor.byte_count();
        let expected = Expectation { row_values: tensor.element_count(), frame_bytes: length };
        let content = content::content_of(&mut start, expected)?;
        // Raw data can begin with a signature or a number by chance, so its exact length has a say too.
        let may_be_raw = match content {
            Content::Raw | Content::Signed(Format::OtherPhoto(_) | Format::OtherSound(_)) => true,
            Content::Signed(Format::Video(_) | Format::Packed(_)) => true,
            Content::Table if length <= SHORT_TENSOR_BYTES => start.has_length(length)? && !is_text(start.bytes()),
            _ => false,
        };
        if may_be_raw && start.has_length(length)? {
            return Ok(Inputs::one(Input::of_tensors(vec![start.into_bytes()])));
        }
        self.open_content(start, content, position)
    }

    /// Opens a pipe that fills all inputs. It holds a file as for [`open`](Self::open), or else raw frames as for
    /// [`stream`](Self::stream). Each part is given as soon as its bytes have arrived.
    ///
    /// With a `format` it is not taken for a table. A picture or another video is then refused, and a file of sound decoded.
    /// Only [`StreamFormat::Tensors`] takes any bytes.
    pub fn open_pipe<'a>(
        &self,
        pipe: impl Read + Send + Sync + 'a,
        format: Option<StreamFormat>,
    ) -> Result<Inputs<'a>, Error> {
        let mut start = Lookahead::new(Box::new(pipe));
        start.fill(1)?;
        if start.bytes().is_empty() {
            return Err(Error::Empty);
        }
        let content = match format {
            Some(StreamFormat::Tensors | StreamFormat::Mjpeg | StreamFormat::Y4m) => Content::Raw,
            Some(_) => content::format_of(&mut start)?.map_or(Content::Raw, Content::Signed),
            None => {
                let row_values = self.tensors[0].element_count();
                let frame_bytes = self.tensors.iter().map(TensorInfo::byte_count).sum();
                content::content_of(&mut start, Expectation { row_values, frame_bytes })?
            }
        };
        match (content, format) {
            (Content::Raw, _) if format.is_some() || self.options.columns.is_none() => {
                Ok(Inputs::new(Parts::Frames(self.stream(start.rewound(), format)?.into()), self.tensors.len()))
            }
            (
                Content::Signed(Format::Photo | Format::Y4m | Format::MjpegOverHttp | Format::Npy | Format::Zip),
                Some(_),
            )
            | (
                Content::Signed(Format::Wav | Format::CompressedSound),
                Some(StreamFormat::Pixels(_) | StreamFormat::Video(_)),
            ) => Err(Error::NotRawFrames),
            _ => self.open_content(start, content, 0),
        }
    }

    fn open_content<'a>(&self, start: Lookahead<'a>, content: Content, position: usize) -> Result<Inputs<'a>, Error> {
        let tensor = &self.tensors[position];
        let candidates = if position == 0 { &self.tensors[..] } else { std::slice::from_ref(tensor) };
        let format = match content {
            Content::Signed(format) => format,
            Content::Raw if self.options.columns.is_none() => {
                return Err(self.wrong_length(start, position)?);
            }
            Content::Table | Content::Raw => {
                let rows = table::Rows::open(start, candidates, &self.options)?;
                let width = rows.width();
                return Ok(Inputs::new(Parts::Rows(rows.into()), width));
            }
        };
        match format {
            Format::Npy => Ok(Inputs::new(Parts::Batch(arrays::Batch::open(start, tensor)?), 1)),
            Format::Zip => {
                let file = read_limited(start.rewound(), self.limit_bytes(position))?;
                arrays::read_npz(&file, candidates, &self.signature_names(candidates.len())).map(Inputs::one)
            }
            Format::Photo => self.open_photo(start, position),
            Format::Y4m => self.open_video(start, position, StreamFormat::Y4m),
            Format::MjpegOverHttp => self.open_video(start, position, StreamFormat::Mjpeg),
            Format::Wav | Format::CompressedSound => {
                let recording = Recording::open(start.rewound(), format == Format::Wav, self.sound_format(position)?)?;
                Ok(Inputs::new(Parts::Sound(recording.into()), 1))
            }
            Format::OtherPhoto(name) => Err(Error::PhotoFormat(name.into())),
            Format::OtherSound(name) => Err(Error::SoundFormat(name)),
            Format::Video(name) => Err(Error::Video(name)),
            Format::Packed(name) => Err(Error::Packed(name)),
        }
    }

    fn open_photo<'a>(&self, mut start: Lookahead<'a>, position: usize) -> Result<Inputs<'a>, Error> {
        let series_warning = match photo::read_one(&mut start, self.limit_bytes(position)) {
            Err(Error::PhotoSeries(format)) if format == "JPEG" => {
                return self.open_video(start, position, StreamFormat::Mjpeg);
            }
            other => other?,
        };
        let photo = Photo::of_file(start.into_bytes());
        let (pixels, warning) = match photo.decode() {
            Err(_) if photo.file().len() == self.tensors[position].byte_count() => {
                return Ok(Inputs::one(Input::of_tensors(vec![photo.file().to_vec()])));
            }
            other => other?,
        };
        let pixels = pixels.into_owned();
        let warnings = warning.into_iter().chain(series_warning).map(String::from).collect();
        Ok(Inputs::new(Parts::Picture { pixels, photo, warnings, format: self.pixel_format(position)? }, 1))
    }

    fn open_video<'a>(&self, start: Lookahead<'a>, position: usize, format: StreamFormat) -> Result<Inputs<'a>, Error> {
        Ok(Inputs::new(Parts::Frames(self.stream_for(position, start.rewound(), format)?.into()), 1))
    }

    /// Converts a picture in memory for the input at `position`. It panics if the model has no such input.
    ///
    /// Pixels that are owned are kept in the input's [`Origin`](super::Origin), to draw on. Borrowed ones are not copied.
    pub fn read_pixels(&self, pixels: Pixels, position: usize) -> Result<Input, Error> {
        let mut input = self.pixel_format(position)?.input_of(&pixels, None);
        if let (super::Origin::Picture { photo, .. }, false) = (&mut input.origin, pixels.is_borrowed()) {
            *photo = Some(pixels.into());
        }
        Ok(input)
    }

    /// Whether the first input takes sound, as samples or as features.
    pub fn takes_sound(&self) -> bool {
        !self.tensors.is_empty() && self.sound_format(0).is_ok()
    }

    pub(crate) fn input_count(&self) -> usize {
        self.tensors.len()
    }

    /// The error for raw data that is not one tensor.
    fn wrong_length(&self, start: Lookahead, position: usize) -> io::Result<Error> {
        let limit_bytes = self.limit_bytes(position);
        let length = io::copy(&mut start.rewound().take(limit_bytes as u64 + 1), &mut io::sink())?;
        Ok(match length as usize {
            0 => Error::Empty,
            found_bytes if found_bytes > limit_bytes => Error::TooLarge { limit_bytes },
            found_bytes => Error::RawLength { found_bytes, needed: self.tensors[position].clone() },
        })
    }

    fn limit_bytes(&self, position: usize) -> usize {
        self.tensors[position].byte_count().saturating_add(MAX_EXCESS_BYTES)
    }

    /// The names that the inputs have in the model's signature, if it has one and `count` is all of them.
    fn signature_names(&self, count: usize) -> Vec<Option<String>> {
        let names = || -> Option<Vec<Option<String>>> {
            let model = view(&self.model).ok()?;
            let signature = model.signatures().ok()?.flatten().find(|signature| signature.subgraph == model.main())?;
            let named: Vec<_> = signature.inputs().ok()?.flatten().collect();
            let name = |tensor| named.iter().find(|(_, index)| *index == tensor).map(|(name, _)| (*name).to_owned());
            Some(model.subgraph(model.main()).ok()?.inputs.iter().map(name).collect())
        };
        names().filter(|names| names.len() == count).unwrap_or_else(|| vec![None; count])
    }

    pub(super) fn pixel_format(&self, position: usize) -> Result<Arc<PixelFormat>, Error> {
        let known = &self.pixel_formats[position];
        if let Some(format) = known.get() {
            return Ok(Arc::clone(format));
        }
        let evidence = Evidence::gather(&view(&self.model)?, position, &self.options)?;
        let format = PixelFormat::new(&self.tensors[position], evidence, &self.options)?;
        Ok(Arc::clone(known.get_or_init(|| format.into())))
    }

    pub(super) fn sound_format(&self, position: usize) -> Result<SoundFormat, Error> {
        let declared = Metadata::read(&view(&self.model)?)?.input(position)?.audio()?;
        SoundFormat::new(&self.tensors[position], declared, &self.options)
    }
}

fn is_text(bytes: &[u8]) -> bool {
    let is_printable = |character: char| !character.is_control() || character.is_ascii_whitespace();
    !bytes.is_empty() && str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_printable))
}
