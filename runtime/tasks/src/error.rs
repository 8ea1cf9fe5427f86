use std::io;

use edgerun_session::{TensorInfo, TensorType};

/// Why a file cannot become a tensor or a list of labels. The caller knows which file it is, and adds its name.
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
    #[error("the .npy file has {found_bytes} bytes of data, and {needed} takes {}", needed.byte_count())]
    NpyLength { found_bytes: usize, needed: TensorInfo },
    #[error(
        "not a .npy file or a PNG, JPEG or BMP photo, and as raw data it has {found_bytes} bytes where {needed} \
         takes {}",
        needed.byte_count()
    )]
    RawLength { found_bytes: usize, needed: TensorInfo },

    #[error("the photo is in the {0} format; convert it to PNG, JPEG or BMP")]
    PhotoFormat(String),
    #[error("the photo cannot be decoded: {0}")]
    PhotoDamaged(String),
    #[error("the photo has {width} x {height} pixels, and the limit is {max_megapixels} million, or {max_side} a side")]
    PhotoTooLarge { width: u32, height: u32, max_megapixels: u64, max_side: u32 },
    #[error(
        "the file is a photo, and the input is {0}; a photo needs uint8, int8, int16 or float32 in the shape \
         [1, height, width, 1 or 3], at most 8192 a side"
    )]
    NotAnImageInput(TensorInfo),
    #[error("the model's metadata gives mean {means:?} and std {deviations:?}, which cannot scale {channels} channels")]
    Normalization { means: Vec<f32>, deviations: Vec<f32>, channels: usize },

    #[error("line {line} is not text in UTF-8, or in UTF-16 with a byte-order mark; save the file as UTF-8")]
    TextEncoding { line: usize },
    #[error("there are {labels} labels, and the model has {classes} classes{}", background_hint(*labels, *classes))]
    LabelCount { labels: usize, classes: usize },
    #[error("two labels have the index {0}")]
    LabelIndexRepeated(usize),
    #[error("the model's metadata names the label file {name:?}, which cannot be read from the model: {cause}")]
    EmbeddedLabels { name: String, cause: String },
    #[error("labels need a model with one output that is a list of scores, and this one gives {0}")]
    NotAClassifier(String),
}

fn shape_hint(tensor: &TensorInfo) -> &'static str {
    if tensor.free_axes.is_empty() { "" } else { "; --shape gives it another shape" }
}

fn background_hint(labels: usize, classes: usize) -> &'static str {
    if labels.abs_diff(classes) == 1 { "; check for a header line or a leading \"background\" class" } else { "" }
}
