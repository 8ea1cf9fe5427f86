//! The three seams for devices.
//!
//! | Seam | The device gets | Drivers |
//! | --- | --- | --- |
//! | [`Driver`] | One custom operator of a compiled model | Edge TPU |
//! | [`PartitionBackend`] | Runs of lowered operators | CUDA, XLA |
//! | [`ModelBackend`] | The model's file | TensorFlow Lite, LiteRT |

mod backend;
mod compiled;
pub mod library;
mod partition;
mod product;

pub use backend::{Availability, Backend, Executable, Interpreter, ModelBackend, PartitionBackend, Ran};
pub use compiled::{Accelerator, Driver, OperatorFailure};
pub use edgerun_core::steps::{Function, Work};
pub use partition::{Node, Partition, Source};
pub use product::{Factors, Product};
