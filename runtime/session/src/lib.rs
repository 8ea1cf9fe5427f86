//! Owns a model, its memory and its threads, and runs it.

#![forbid(unsafe_code)]

mod buffer;
mod device;
mod error;
mod inspect;
mod model;
mod options;
mod program;
mod session;
mod tensor;

pub use device::{Device, UnknownDevice};
pub use edgerun_core::Element;
pub use edgerun_kernels::{Isa, UnknownIsa};
pub use edgerun_model::TensorType;
pub use error::{Error, ErrorKind};
pub use inspect::{Inspection, Placement, Unsupported, inspect};
pub use model::Model;
pub use options::Options;
pub use session::Session;
pub use tensor::{Quantization, TensorInfo};
