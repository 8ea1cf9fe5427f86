//! Runs quantized `.tflite` models, with the same bytes as LiteRT's reference kernels on every CPU.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let model = edgerun::Model::open("examples/sample/model.tflite")?;
//! let mut session = edgerun::Session::new(&model)?;
//! session.quantize_input(0, &[0.5; 64 * 64 * 3])?;
//! session.invoke()?;
//! let scores: Vec<f32> = session.dequantize_output(0)?;
//! # assert!((scores.iter().sum::<f32>() - 1.0).abs() < 0.05);
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! [`Options`] chooses the device and the threads, and [`inspect`] tells what a model needs without running it.
//! [`devices`] lists what can run here, and [`Parity`] compares two of those.
//! A program can bring a device of its own; see [`driver`].
//! Firmware, which has no `std` and no allocator, uses the `edgerun-core` crate instead.
//!
//! # Tensors
//!
//! Inputs and outputs go by position or, in the methods such as `named_output`, by name. [`TensorInfo`] describes each. A [`Session`]
//! shows them as slices of their own type, as bytes, or as real numbers.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! # let mut session = edgerun::Session::new(&edgerun::Model::open("examples/sample/model.tflite")?)?;
//! let quantization = session.inputs()[0].quantization.expect("the sample is quantized");
//! session.input_mut::<i8>(0)?.fill(quantization.quantize(0.5));
//! session.invoke()?;
//! let stored: &[i8] = session.output(0)?;
//! assert!(matches!(session.output::<f32>(0), Err(edgerun::Error::WrongType { .. })));
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! # Shapes that change
//!
//! `resize` gives the free axes of inputs other sizes. The session keeps its threads, its devices and its state, and caches
//! the shapes that it had last, so alternating between a few of them costs next to nothing.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let mut session = edgerun::Session::new(&edgerun::Model::open("test-support/signatures.tflite")?)?;
//! for samples in [&[1.0_f32, 2.0, 3.0][..], &[4.0, 5.0]] {
//!     session.resize(&[("x", &[samples.len()])])?;
//!     session.set_input(0, samples)?;
//!     session.invoke()?;
//!     assert_eq!(session.outputs()[0].shape, [samples.len()]);
//! }
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! # Signatures
//!
//! A session runs one signature, and has its own state. [`Variables`] lets several see the same resource variables.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let model = edgerun::Model::open("test-support/variables.tflite")?;
//! let variables = edgerun::Variables::new();
//! let mut add = edgerun::Session::new(&model.with_signature("add")?)?;
//! let mut scale = edgerun::Session::new(&model.with_signature("scale")?)?;
//! for session in [&mut add, &mut scale] {
//!     session.share_variables(&variables)?;
//!     session.set_input(0, &[2.0_f32])?;
//!     session.invoke()?;
//! }
//! assert_eq!(scale.output::<f32>(0)?, [2.0 * (100.0 + 2.0)]);
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! # Threads
//!
//! A [`Model`] is cheap to clone, and a [`Session`] is `Send`. Forks share the packed weights, and nothing that changes.
//!
//! ```
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! # let model = edgerun::Model::open("examples/sample/model.tflite")?;
//! let mut first = edgerun::Session::with_options(&model, &edgerun::Options::new().threads(1))?;
//! let mut second = first.fork()?;
//! let worker = std::thread::spawn(move || second.invoke());
//! first.invoke()?;
//! worker.join().expect("sessions do not panic")?;
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! Each session starts threads of its own, unless it is given a [`ThreadPool`].
//!
//! ```
//! let model = edgerun::Model::from_static(include_bytes!("../../../examples/sample/model.tflite"))?;
//! let options = edgerun::Options::new().thread_pool(&edgerun::ThreadPool::new(4)?);
//! let mut first = edgerun::Session::with_options(&model, &options)?;
//! let mut second = edgerun::Session::with_options(&model, &options)?;
//! first.invoke()?;
//! second.invoke()?;
//! # Ok::<(), edgerun::Error>(())
//! ```
//!
//! # Errors
//!
//! Match on an [`Error`]'s variant, or on its [`kind`](Error::kind). A change of device is no error: it is a `tracing` warning, and a
//! session's `fallback` tells the reason.
//!
//! ```
//! let error = edgerun::Model::from_bytes(*b"no model").unwrap_err();
//! assert_eq!(error.kind(), edgerun::ErrorKind::Model);
//! ```
//!
//! # Features
//!
//! With `default-features = false` the crate runs on the CPU, and compiles no C.
//!
//! | Feature | Default | Adds |
//! | --- | --- | --- |
//! | `edgetpu` | Yes | The Coral USB Accelerator, with a vendored libusb |
//! | `cuda`, `xla`, `tflite` | Yes | Back ends for parity runs, which open their libraries at run time |
//! | `remote` | Yes | The devices `http://HOST:PORT` and `unix:PATH`, of an `edgerun serve --http` |
//! | `tasks` | No | The module `tasks`: from photos, video and sound to classes, boxes, masks, poses and wake words |
//! | `tflitec`, `xla-crate` | No | The same back ends through crates that link their libraries |

#![forbid(unsafe_code)]

#[cfg(feature = "edgetpu")]
pub mod edgetpu;
#[cfg(feature = "tasks")]
pub mod tasks;
mod wired;

/// Another process's or another host's devices. Sessions reach them by themselves; make a client here only to change its
/// settings, or to ask what a server has.
///
/// ```
/// let client = edgerun::remote::HttpClient::new().token("secret");
/// let options = client.apply(edgerun::Options::new().device("http://pi:8000".parse()?));
/// # Ok::<(), edgerun::UnknownDevice>(())
/// ```
#[cfg(feature = "remote")]
pub mod remote {
    pub use edgerun_remote::{HttpClient, ServerInfo};
}

#[doc(inline)]
pub use edgerun_session::driver;
pub use edgerun_session::driver::Availability;
pub use edgerun_session::{
    Answer, BadPin, Comparison, Device, DeviceError, DeviceHealth, Drift, Element, Error, ErrorKind, Health, InputKey,
    Inspection, Interrupt, Ir, Isa, Layer, Limit, LiteRt, Model, Options, Pin, Placement, PortPath, Quantization,
    Quantized, ServerAddress, Share, StageReport, Stick, TensorInfo, TensorKey, TensorType, ThreadPool, Tolerance,
    Trouble, UnknownDevice, UnknownIr, UnknownIsa, Unsupported, Variables, Xla,
};
#[doc(hidden)]
pub use wired::with_drivers;
pub use wired::{Parity, Pipeline, Session, devices, devices_from_environment, dump, inspect};

/// The back ends that have settings. Sessions use them by themselves; give one to [`Options::backend`] only to change those.
pub mod backends {
    #[cfg(feature = "tflite")]
    pub use edgerun_tflite::TfliteBackend;
    #[cfg(feature = "xla")]
    pub use edgerun_xla::{OFFLINE_TPU_SETTINGS, XlaBackend};
}

/// The details inside an [`Error`].
pub mod engine {
    pub use edgerun_core::{Builtin, Error, Limits, OperatorError, Problem};
}

/// For operators of your own; see [`Options::custom_operator`].
pub mod custom {
    pub use edgerun_core::{CustomCall, CustomNode, CustomOperator, CustomTensor, Quantization, Shape};
}

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    const fn is_send<T: Send>() {}
    is_shareable::<(Model, Options, Error, Interrupt, ThreadPool, Variables)>();
    is_send::<(Session, Pipeline, Parity)>();
};
