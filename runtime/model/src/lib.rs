//! Checked, zero-copy views of a `.tflite` file.
//!
//! Every view borrows the file's bytes, which may lie at any address and may be followed by other data, such as a ZIP
//! archive of labels. No offset is followed unchecked, and nothing here allocates or panics.

#![no_std]
#![forbid(unsafe_code)]

mod builtin;
#[doc(hidden)]
pub mod compressed;
mod detector_metadata;
mod error;
pub mod flatbuffer;
mod flexbuffer;
mod graph;
mod metadata;
mod model;
pub mod options;
mod tensor;

pub use builtin::{Builtin, OpCode};
pub use detector_metadata::DetectorMetadata;
pub use error::Error;
pub use flatbuffer::{Scalar, Vector};
pub use flexbuffer::FlexMap;
pub use graph::{Operator, Subgraph};
pub use metadata::{Audio, Metadata, Normalization, TensorMetadata};
pub use model::{Model, Signature, Span};
pub use tensor::{Quantization, Tensor, TensorType};
