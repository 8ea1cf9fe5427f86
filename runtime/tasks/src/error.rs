use std::io;
use std::path::{Path, PathBuf};

use edgerun_session::{TensorInfo, TensorType};

use crate::{PixelLayout, TaskKind};

/// Why a file cannot become a tensor or a list of labels, or why a prediction failed. Only a file that was given by its path is named.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Model(#[from] edgerun_model::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file is larger than the limit of {limit_bytes} bytes")]
    TooLarge { limit_bytes: usize },
    #[error("there is too little memory for an input of {0}")]
    OutOfMemory(TensorInfo),
    #[error("{0} tensors are not supported")]
    UnsupportedType(TensorType),

    #[error("the .npy file is damaged: {0}")]
    NpyDamaged(&'static str),
    #[error("the .npy file has format version {0}, and versions 1 to 3 are supported")]
    NpyVersion(u8),
    #[error("the .npy file holds {found}, and the input needs {needed}{}", shape_hint(needed))]
    NpyMismatch { found: String, needed: TensorInfo },
    #[error(
        "the .npy file holds {found}, and the input is {needed:#}; save it as {} to have it used as is, or as floats to \
         have it quantized",
        needed.element
    )]
    NpyIntegers { found: TensorType, needed: TensorInfo },
    #[error("the .npy file has {found_bytes} bytes of data, and {needed} takes {}", needed.byte_count())]
    NpyLength { found_bytes: usize, needed: TensorInfo },
    #[error("the .npz file cannot be read: {0}")]
    NpzDamaged(String),
    #[error("the .npz file has the arrays {found:?}, and the model's inputs are {needed:?}")]
    NpzNames { found: Vec<String>, needed: Vec<String> },
    #[error("array {name:?}: {cause}")]
    NpzArray { name: String, cause: Box<Error> },
    #[error("the arrays are for different numbers of invocations: {0:?}")]
    NpzCounts(Vec<usize>),
    #[error("{value} cannot be stored as {element}")]
    Unrepresentable { value: f64, element: TensorType },
    #[error("line {line}: {cause}")]
    Csv { line: u64, cause: String },
    #[error(
        "not a photo, a sound, a .npy or .npz file or a table of numbers, and as raw data it has {found_bytes} bytes \
         where {needed} takes {}",
        needed.byte_count()
    )]
    RawLength { found_bytes: usize, needed: TensorInfo },
    #[error("it ends {found_bytes} bytes into a frame of {frame_bytes} bytes")]
    PartialFrame { found_bytes: usize, frame_bytes: usize },
    #[error("a stream of {0} needs a model with one input")]
    StreamInputs(&'static str),

    #[error("the photo is in the {0} format; convert it to JPEG, PNG, BMP or WebP")]
    PhotoFormat(String),
    #[error("the photo cannot be decoded: {0}")]
    PhotoDamaged(String),
    #[error("the photo has {width} x {height} pixels, and the limit is {max_megapixels} million, or {max_side} a side")]
    PhotoTooLarge { width: u32, height: u32, max_megapixels: u64, max_side: u32 },
    #[error(
        "the file is a photo, and the input is {0}; a photo needs the shape [1, height, width, 1 or 3] or \
         [1, 1 or 3, height, width], at most 8192 a side"
    )]
    NotAnImageInput(TensorInfo),
    #[error("mean {means:?} and std {deviations:?} ({origin}) cannot scale {channels} channels")]
    Normalization { means: Vec<f32>, deviations: Vec<f32>, origin: &'static str, channels: usize },
    #[error("the picture cannot be written: {0}")]
    Picture(String),

    #[error("the sound is in the {0} format; convert it to WAV, FLAC, MP3 or Ogg Vorbis")]
    SoundFormat(&'static str),
    #[error("the sound cannot be decoded: {0}")]
    SoundDamaged(String),
    #[error("the sound lasts over {minutes:.0} minutes, and {most:.0} can be held at once; read it in parts")]
    SoundTooLong { minutes: f64, most: f64 },
    #[error(
        "the file is sound, and the input is {0}, which does not look like samples; a model that takes features, other \
         than the micro front end's, needs them as .npy, and one that does take samples needs --sample-rate"
    )]
    NotASoundInput(TensorInfo),

    #[error("line {line} is not text in UTF-8, or in UTF-16 with a byte-order mark; save the file as UTF-8")]
    TextEncoding { line: usize },
    #[error("there are {labels} labels, and the model has {classes} classes{}", background_hint(*labels, *classes))]
    LabelCount { labels: usize, classes: usize },
    #[error("two labels have the index {0}")]
    LabelIndexRepeated(usize),
    #[error("the labels cannot be read: {0}")]
    LabelSyntax(String),
    #[error("the model's label file {name:?} cannot be read: {cause}")]
    EmbeddedLabels { name: String, cause: String },
    #[error("the task {task} needs {}, and this model gives {outputs}", task.needs())]
    WrongTask { task: TaskKind, outputs: String },
    #[error("the task {0} has no classes to label")]
    NoClasses(TaskKind),

    #[error("it is text, but has no row of numbers")]
    NoRows,
    #[error("it holds a series of {0} files; give a folder of them, or have ffmpeg write -f rawvideo -pix_fmt rgb24")]
    PhotoSeries(String),
    #[error("it is a video or its container ({0}); have ffmpeg write -f rawvideo -pix_fmt rgb24, or for sound -f wav")]
    Video(&'static str),
    #[error("it is in the {0} format; unpack it, or export its content as CSV or .npy")]
    Packed(&'static str),
    #[error("it holds a file with a header, and not raw frames; leave out --stream")]
    NotRawFrames,

    #[error("frame {number}: {cause}")]
    BadFrame { number: usize, cause: String },
    #[error("it holds no frame")]
    NoFrames,
    #[error("the y4m video cannot be read: {0}")]
    Y4m(String),
    #[error("it is a video, which cannot be held whole; read it frame by frame")]
    WholeVideo,
    #[error("{} x {} pixels of {layout} take {needed_bytes} bytes, and there are {found_bytes}", size[0], size[1])]
    PixelCount { found_bytes: usize, needed_bytes: usize, layout: PixelLayout, size: [u32; 2] },
    #[error("raw sound needs a rate from 1000 to 768000 Hz, and 1 to 64 channels")]
    RawSound,
    #[error("the manifest cannot be used: {0}")]
    Manifest(String),
    #[error("the anchors cannot be read: {0}")]
    Anchors(String),
    #[error("there are {anchors} anchors, and the model's outputs have {rows} rows")]
    AnchorCount { anchors: usize, rows: usize },
    #[error("anchors need a picture in, and two outputs: boxes [1, N, 4 or more] and scores [1, N, classes]")]
    NotAnchored,
    #[error("the model has no post-processing, and does not hold its anchors; --anchors FILE gives them")]
    NeedsAnchors,
    #[error("the model has no class {name:?}; name {known}")]
    NoSuchClass { name: String, known: String },
    #[error("{0}")]
    Usage(&'static str),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: Box<Error> },
    #[error(transparent)]
    Runtime(#[from] edgerun_session::Error),
}

impl Error {
    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self::File { path: path.into(), cause: self.into() }
    }
}

fn shape_hint(tensor: &TensorInfo) -> &'static str {
    if tensor.free_axes.is_empty() { "" } else { "; --shape gives it another shape" }
}

fn background_hint(labels: usize, classes: usize) -> &'static str {
    if labels.abs_diff(classes) == 1 { "; check for a header line or a leading \"background\" class" } else { "" }
}
