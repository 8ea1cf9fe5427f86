//! Owns a model, its memory and its threads, and runs it.

#![forbid(unsafe_code)]

mod buffer;
mod choice;
mod device;
mod device_error;
pub mod driver;
mod error;
mod inspect;
mod model;
mod options;
mod pipeline;
mod program;
mod runner;
mod session;
mod tensor;

pub use device::{Device, PortPath, Stick, UnknownDevice};
pub use device_error::{DeviceError, Trouble};
pub use edgerun_core::Element;
pub use edgerun_kernels::{Isa, UnknownIsa};
pub use edgerun_model::TensorType;
pub use error::{Error, ErrorKind};
pub use inspect::{Inspection, Placement, Unsupported, inspect};
pub use model::Model;
pub use options::Options;
pub use pipeline::{Answer, Pipeline, StageReport};
pub use session::Session;
pub use tensor::{Quantization, TensorInfo};
