//! Runs quantized `.tflite` models, with the same bytes as LiteRT's reference kernels on every CPU.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let model = edgerun::Model::open("examples/sample/model.tflite")?;
//! let mut session = edgerun::Session::new(&model)?;
//! session.input_mut::<i8>(0)?.fill(0);
//! session.invoke()?;
//! let scores: &[i8] = session.output(0)?;
//! # assert_eq!(scores.len(), session.outputs()[0].element_count());
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! [`Options`] chooses the device and the threads, and [`inspect`] tells what a model needs without running it.
//! [`devices`] lists what can run here, and [`Parity`] compares two of those.
//! Firmware, which has no `std` and no allocator, uses the `edgerun-core` crate instead.

#![forbid(unsafe_code)]

mod wired;

pub use edgerun_session::driver::Availability;
pub use edgerun_session::{
    Answer, BadPin, Comparison, Device, DeviceError, Drift, Element, Error, ErrorKind, Health, InputKey, Inspection,
    Interrupt, Ir, Isa, Layer, Limit, LiteRt, Model, Options, Pin, Placement, PortPath, Quantization, Share,
    StageReport, Stick, TensorInfo, TensorType, Tolerance, Trouble, UnknownDevice, UnknownIr, UnknownIsa, Unsupported,
    Xla,
};
pub use wired::{Parity, Pipeline, Session, devices, dump, inspect};

/// The back ends that have settings. Sessions use them by themselves; give one to [`Options::backend`] only to change those.
pub mod backends {
    #[cfg(feature = "tflite")]
    pub use edgerun_tflite::TfliteBackend;
    #[cfg(feature = "xla")]
    pub use edgerun_xla::{OFFLINE_TPU_SETTINGS, XlaBackend};
}

/// The Coral USB Accelerator. Sessions use it by themselves; make a driver here only to change its settings.
///
/// ```
/// use edgerun::edgetpu::{Clock, EdgeTpu, EdgeTpuSettings};
///
/// let mut settings = EdgeTpuSettings::default();
/// settings.clock = Clock::Medium;
/// let options = edgerun::Options::new().driver(EdgeTpu::new(settings));
/// ```
#[cfg(feature = "edgetpu")]
pub mod edgetpu {
    pub use edgerun_edgetpu::host::{Check, Diagnosis, EdgeTpu, EdgeTpuSettings, UsbTrace, Verdict, segment_paths};
    pub use edgerun_edgetpu::{Clock, UnknownClock};
}

/// The details inside an [`Error`].
pub mod engine {
    pub use edgerun_core::{Builtin, Error, Limits, OperatorError, Problem};
}

/// For operators of your own; see [`Options::custom_operator`].
pub mod custom {
    pub use edgerun_core::{CustomCall, CustomNode, CustomOperator, CustomTensor, Quantization, Shape};
}
