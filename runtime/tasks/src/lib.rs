//! Files to tensors, and tensors to answers.
//!
//! Tensors are little-endian bytes in row-major order, described by a [`TensorInfo`](edgerun_session::TensorInfo).
//! Nothing here runs a model.

#![forbid(unsafe_code)]

mod classifier;
mod error;
mod file;
mod input;
mod labels;
pub mod npy;
mod photo;
mod pixels;
mod random;
mod values;

pub use classifier::{Class, Classifier};
pub use error::Error;
pub use file::decode_text;
pub use input::{Input, read_input};
pub use labels::Labels;
pub use pixels::PixelFormat;
pub use random::RandomTensors;
pub use values::real_values;
