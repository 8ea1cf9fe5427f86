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
//! Firmware, which has no `std` and no allocator, uses the `edgerun-core` crate instead.

#![forbid(unsafe_code)]

pub use edgerun_session::{
    Device, Element, Error, ErrorKind, Inspection, Isa, Model, Options, Placement, Quantization, Session, TensorInfo,
    TensorType, UnknownDevice, UnknownIsa, Unsupported, inspect,
};

/// The details inside an [`Error`].
pub mod engine {
    pub use edgerun_core::{Builtin, Error, OperatorError, Problem};
}

/// For operators of your own; see [`Options::custom_operator`].
pub mod custom {
    pub use edgerun_core::{CustomCall, CustomNode, CustomOperator, CustomTensor, Quantization, Shape};
}
