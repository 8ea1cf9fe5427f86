//! Tells what kind of file an input is, by its content, and turns it into tensors.

mod arrays;
mod audio;
mod csv;
mod fit;
mod photo;
mod pixels;
mod stream;

use std::io::Read;

use edgerun_model::Metadata;
use edgerun_session::{Model, Session, TensorInfo};
pub use fit::{Fit, Frame};
pub use photo::Photo;
pub use pixels::ImageShape;
pub use stream::{Stream, StreamFormat};

use crate::file::read_limited;
use crate::values::Quantizer;
use crate::{Error, TaskKind, npy, view};
use audio::SoundFormat;
use pixels::PixelFormat;

/// By how much a file may exceed its tensor: room for a large, uncompressed photo.
const MAX_EXCESS_BYTES: usize = 512 << 20;

/// How files are converted. What is left out comes from the model's metadata, or else is the task's default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    /// The task, which decides the defaults.
    pub task: Option<TaskKind>,
    /// How a photo of another shape is fitted.
    pub fit: Option<Fit>,
    /// What is subtracted from pixels of 0 to 255: one number, or one for each channel.
    pub means: Option<Vec<f32>>,
    /// What they are then divided by.
    pub deviations: Option<Vec<f32>>,
    /// The samples a second that the model takes.
    pub sample_rate: Option<u32>,
    /// The seconds from one window of sound to the next.
    pub hop_seconds: Option<f64>,
}

/// Reads the inputs of one model.
#[derive(Clone, Debug)]
pub struct Reader {
    model: Model,
    tensors: Vec<TensorInfo>,
    options: InputOptions,
}

/// What one file holds: one or more of the model's inputs, for one or more invocations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    series: Vec<Series>,
    invocations: usize,
    /// What kind of file it was.
    pub origin: Origin,
    /// How it was converted, for the user. It is the same for every file of its kind.
    pub conversion: Option<String>,
    /// What the user should know about this file.
    pub warnings: Vec<String>,
}

/// What an [`Input`] was made from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Origin {
    /// Arrays or raw bytes.
    Numbers,
    /// A table, with the line of each invocation's row.
    Rows(Vec<u64>),
    /// A picture.
    Picture {
        /// Where it lies in the tensor.
        frame: Frame,
        /// The file, to draw on.
        photo: Option<Photo>,
    },
    /// Sound, of which invocation `n` hears from `start + n * hop` on. All are in seconds.
    #[expect(missing_docs, reason = "the variant documents them")]
    Sound { start: f64, hop: f64, window: f64, end: f64 },
}

/// One input's tensors, which overlap if they are windows.
#[derive(Clone, Debug)]
struct Series {
    bytes: Vec<u8>,
    length: usize,
    stride: usize,
}

impl Series {
    fn of(tensor: &TensorInfo, bytes: Vec<u8>) -> Self {
        Self { bytes, length: tensor.byte_count(), stride: tensor.byte_count() }
    }
}

impl Input {
    fn new(series: Vec<Series>, invocations: usize, origin: Origin) -> Self {
        Self { series, invocations, origin, conversion: None, warnings: Vec::new() }
    }

    /// One invocation on these `tensors`.
    pub fn of_tensors(tensors: Vec<Vec<u8>>) -> Self {
        let series = tensors.into_iter().map(|bytes| Series { length: bytes.len(), stride: 0, bytes });
        Self::new(series.collect(), 1, Origin::Numbers)
    }

    /// How many invocations it is for; at least one.
    pub fn invocations(&self) -> usize {
        self.invocations
    }

    /// Copies the tensors of an `invocation` into `session`, from its first input on.
    pub fn fill(&self, session: &mut Session, invocation: usize) -> Result<(), edgerun_session::Error> {
        self.tensors(invocation).enumerate().try_for_each(|(index, bytes)| session.set_input_bytes(index, bytes))
    }

    /// The bytes of each of the inputs that it fills, for an `invocation` below [`invocations`](Self::invocations).
    pub fn tensors(&self, invocation: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        self.series.iter().map(move |series| &series.bytes[invocation * series.stride..][..series.length])
    }
}

fn clamping_warning(tensor: &TensorInfo, quantizer: &Quantizer) -> Option<String> {
    let count = quantizer.bytes.len() * 8 / tensor.element.bits().max(1);
    (quantizer.clamped > 0).then(|| {
        format!("{} of {count} values lie outside the range of {tensor:#}, and are clamped", quantizer.clamped)
    })
}

/// Whether a stream that begins with `start` is clearly a file, and not raw data.
pub fn has_signature(start: &[u8]) -> bool {
    let is_jpeg = matches!(start, [0xff, 0xd8, 0xff, 0xdb | 0xe0..=0xef | 0xfe, 0..=0xfd, ..]);
    let is_bmp = matches!(start, [b'B', b'M', _, _, _, _, 0, 0, 0, 0, _, _, 0, 0, ..]);
    let others: [&[u8]; 8] = [b"\x89PNG", b"RIFF", b"GIF8", b"II*\0", b"MM\0*", b"fLaC", b"OggS", b"ID3\x04"];
    let whole_lines = &start[..start.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1)];
    let is_table =
        csv::as_text(start).and(csv::as_text(whole_lines)).is_some_and(|text| csv::is_clearly_a_table(&text));
    is_jpeg
        || is_bmp
        || is_table
        || others.iter().chain(&[npy::MAGIC, arrays::ZIP_MAGIC]).any(|magic| start.starts_with(magic))
}

impl Reader {
    /// For `model`, whose inputs are `tensors`.
    pub fn new(model: &Model, tensors: &[TensorInfo], options: InputOptions) -> Self {
        Self { model: model.clone(), tensors: tensors.to_vec(), options }
    }

    /// Reads a file for the input at `position`. A `.npz` file, or a table that is wide enough, at position 0 fills all
    /// inputs. It panics if the model has no such input.
    pub fn read(&self, file: impl Read, position: usize) -> Result<Input, Error> {
        let tensor = &self.tensors[position];
        let bytes = read_limited(file, tensor.byte_count().saturating_add(MAX_EXCESS_BYTES))?;
        let candidates = if position == 0 { &self.tensors[..] } else { std::slice::from_ref(tensor) };
        let fits_as_raw = bytes.len() == tensor.byte_count();
        if bytes.starts_with(npy::MAGIC) {
            return arrays::read_npy(&bytes, tensor);
        }
        let converted = if bytes.starts_with(arrays::ZIP_MAGIC) {
            arrays::read_npz(&bytes, candidates, &self.signature_names(candidates.len()))
        } else if let Some(sound) = audio::decode(&bytes) {
            self.sound_format(position).and_then(|format| format.windows(sound?))
        } else if let Some(picture) = photo::decode(&bytes) {
            picture.and_then(|picture| self.pixel_format(position)?.input_of(&picture, Some(Photo::new(&bytes))))
        } else if let Some(text) = csv::as_text(&bytes).filter(|text| !fits_as_raw || csv::is_clearly_a_table(text)) {
            csv::read(&text, candidates).and_then(|table| table.ok_or_else(|| raw_length(&bytes, tensor)))
        } else {
            Err(raw_length(&bytes, tensor))
        };
        match converted {
            // Raw data can begin with a signature by chance: that of BMP has only two bytes.
            Err(Error::RawLength { .. } | Error::Empty | Error::PhotoDamaged(_) | Error::PhotoFormat(_))
            | Err(Error::PhotoTooLarge { .. } | Error::SoundFormat(_) | Error::NpzDamaged(_))
                if fits_as_raw =>
            {
                Ok(Input::of_tensors(vec![bytes]))
            }
            other => other,
        }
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

    fn pixel_format(&self, position: usize) -> Result<PixelFormat, Error> {
        // With both given, metadata that is damaged does not stand in the way.
        let declared = match (&self.options.means, &self.options.deviations) {
            (Some(_), Some(_)) => None,
            _ => Metadata::read(&view(&self.model)?)?.input(position)?.normalization()?,
        };
        let declared = declared.map(|found| (found.means.iter().collect(), found.deviations.iter().collect()));
        PixelFormat::new(&self.tensors[position], declared, &self.options)
    }

    fn sound_format(&self, position: usize) -> Result<SoundFormat, Error> {
        let declared = Metadata::read(&view(&self.model)?)?.input(position)?.audio()?;
        SoundFormat::new(&self.tensors[position], declared, &self.options)
    }
}

fn raw_length(bytes: &[u8], tensor: &TensorInfo) -> Error {
    if bytes.is_empty() { Error::Empty } else { Error::RawLength { found_bytes: bytes.len(), needed: tensor.clone() } }
}

/// Whether `tensor` looks like a window of sound.
pub(crate) fn takes_sound(model: &edgerun_model::Model, tensor: &TensorInfo) -> bool {
    let declared = Metadata::read(model).and_then(|metadata| metadata.input(0)?.audio());
    declared.is_ok_and(|declared| declared.is_some() && SoundFormat::new(tensor, declared, &Default::default()).is_ok())
}
