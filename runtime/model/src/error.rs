/// Why a file cannot be read as a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file lacks the format's identifier.
    #[error("not a TensorFlow Lite model: bytes 4 to 7 are not \"TFL3\"")]
    NotTflite,
    /// The file is larger than 32-bit offsets reach.
    #[error("the file is 4 GiB or larger")]
    TooLarge,
    /// The schema version is not 3.
    #[error("the model has schema version {0}, and only version 3 is supported")]
    Version(u32),
    /// An offset or a length leads outside the file.
    #[error("the model is truncated or damaged: it refers to byte {needed}, and has {length}")]
    Truncated {
        /// The end of the range that was referred to.
        needed: u64,
        /// The length of the data.
        length: u64,
    },
    /// An index names an item that does not exist.
    #[error("the model is damaged: it refers to {what} {index}, and has {count}")]
    Index {
        /// The kind of item.
        what: &'static str,
        /// The index that was found.
        index: i64,
        /// How many such items there are.
        count: u32,
    },
    /// A signature was asked for that the model lacks.
    #[error("the model has no signature of that name")]
    NoSuchSignature,
    /// The structure contradicts the format.
    #[error("the model is damaged: {0}")]
    Malformed(&'static str),
}
