//! Turns files into a model's inputs.

mod arrays;
mod content;
mod inputs;
mod lookahead;
mod photo;
mod picture;
mod reader;
mod scaling;
mod signature;
mod sound;
mod stream;
mod stream_format;
mod table;
mod video;

use edgerun_model::Metadata;
use edgerun_session::{Session, TensorInfo};
pub use inputs::Inputs;
pub use photo::Photo;
pub use picture::{Fit, Frame, ImageShape, PixelLayout, Pixels, YuvColours};
pub use reader::{Reader, has_signature};
pub use scaling::{Scaling, ScalingSource};
use sound::SoundFormat;
pub(crate) use sound::streams_features;
pub use sound::{RawSound, SampleEncoding};
pub use stream::Stream;
pub use stream_format::StreamFormat;
pub use table::{Columns, DecimalMark};
pub use video::RawVideo;

use crate::TaskKind;
use crate::values::Quantizer;

/// By how much a file that is held whole may exceed its tensor: room for a large, uncompressed photo.
const MAX_EXCESS_BYTES: usize = 512 << 20;

/// How files are converted. What is left out comes from the model, or else is the task's default.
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
    /// The columns of a table that hold the values.
    pub columns: Option<Columns>,
    /// What marks the decimals in a table, for numbers such as 1,200 that could be read in two ways.
    pub decimal_mark: Option<DecimalMark>,
    /// The frames a second of a video, from which each gets its time.
    pub frame_rate: Option<f64>,
    /// The seconds from one row of the micro front end's features to the next.
    pub feature_step_seconds: Option<f64>,
}

/// What a file or a part of it holds: one or more of the model's inputs, for one or more invocations.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    series: Vec<Series>,
    invocations: usize,
    /// What kind of file it was.
    pub origin: Origin,
    /// How it was converted, for the user. It is the same for every file of its kind.
    pub conversion: Option<String>,
    /// What is guessed or lost in that conversion. Other files of its kind repeat these, so show each once.
    pub conversion_warnings: Vec<String>,
    /// What the user should know about this file.
    pub warnings: Vec<String>,
    /// How its pixels were scaled, if it is a picture.
    pub scaling: Option<Scaling>,
    /// Where it is in its video, if it is a frame of one.
    pub position: Option<Position>,
}

/// Where a frame is in its video.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Position {
    /// From 0. Frames that were damaged or dropped count too.
    pub number: usize,
    /// Since the first frame.
    pub seconds: f64,
    /// How many frames have been dropped so far, if late ones are.
    pub dropped: Option<usize>,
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
        Self {
            series,
            invocations,
            origin,
            conversion: None,
            conversion_warnings: Vec::new(),
            warnings: Vec::new(),
            scaling: None,
            position: None,
        }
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

/// The name of `tensor`, without what the converter adds to it.
fn bare_name(tensor: &TensorInfo) -> &str {
    tensor.name.trim_start_matches("serving_default_").trim_end_matches(":0")
}

fn clamping_warning(tensor: &TensorInfo, quantizer: &Quantizer) -> Option<String> {
    let count = quantizer.bytes.len() * 8 / tensor.element.bits().max(1);
    (quantizer.clamped > 0).then(|| {
        format!("{} of {count} values lie outside the range of {tensor:#}, and are clamped", quantizer.clamped)
    })
}

/// Whether `tensor` looks like a window of sound.
pub(crate) fn takes_sound(model: &edgerun_model::Model, tensor: &TensorInfo) -> bool {
    let declared = Metadata::read(model).and_then(|metadata| metadata.input(0)?.audio());
    declared.is_ok_and(|declared| declared.is_some() && SoundFormat::new(tensor, declared, &Default::default()).is_ok())
}
