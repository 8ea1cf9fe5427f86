//! Owns a model, its memory and its threads, and runs it.

#![forbid(unsafe_code)]

mod buffer;
mod choice;
mod device;
mod device_error;
pub mod driver;
mod error;
mod inspect;
mod interrupt;
mod model;
mod options;
mod peak;
mod pipeline;
mod program;
mod runner;
mod session;
mod shapes;
mod stopwatch;
mod tensor;

pub use device::{Device, PortPath, Stick, UnknownDevice};
pub use device_error::{DeviceError, Trouble};
pub use edgerun_core::{Element, Limit};
pub use edgerun_kernels::{Isa, UnknownIsa};
pub use edgerun_model::TensorType;
pub use error::{Error, ErrorKind};
pub use inspect::{Inspection, Placement, Unsupported, inspect};
pub use interrupt::Interrupt;
pub use model::Model;
pub use options::Options;
pub use pipeline::{Answer, Pipeline, StageReport};
pub use session::Session;
pub use shapes::InputKey;
pub use tensor::{Quantization, TensorInfo};
