//! Turns a model into a plan, and runs the plan, in memory that the caller owns. It needs neither `std` nor an allocator.
//!
//! A [`Planner`] lowers each operator to typed nodes, and passes turn those into steps. What it writes is a [`Plan`]:
//! immutable bytes that any number of workspaces can run. An [`Interpreter`] does all of that inside one arena:
//!
//! ```
//! use edgerun_core::{Arena, Interpreter, OperatorSet, Target};
//!
//! # let model: &[u8] = include_bytes!("../../../examples/sample/model.tflite");
//! let mut arena = Arena::<300_000>::new();
//! let mut interpreter = Interpreter::new(model, OperatorSet::ALL, Target::small(), &mut arena)?;
//! interpreter.input_mut(0).unwrap().fill(0);
//! interpreter.invoke()?;
//! assert!(!interpreter.output(0).unwrap().is_empty());
//! # Ok::<(), edgerun_core::Error>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]

#[cfg(host)]
extern crate alloc;

mod custom;
mod element;
mod error;
mod graph;
#[cfg(host)]
#[doc(hidden)]
pub mod host;
mod interpreter;
mod limits;
mod lower;
mod operator_set;
mod ops;
mod passes;
mod plan;
mod planner;
#[cfg(full_host)]
mod ragged;
mod send;
mod settings;
mod shape;
mod target;

pub use custom::{CustomCall, CustomNode, CustomOperator, CustomOperators, CustomTensor};
pub use edgerun_kernels::{Cpu, Isa, OneThread, Stop, Threads};
pub use edgerun_model::{Builtin, Model, OpCode, Quantization, TensorType};
pub use element::Element;
pub use error::{Error, OperatorError, Problem};
pub use interpreter::{Arena, Interpreter};
pub use limits::{Limit, Limits};
pub use operator_set::{Operator, OperatorSet, Types};
#[cfg(feature = "steps")]
pub use plan::steps;
pub use plan::{Deputy, Endpoint, EndpointInfo, Host, Monitor, Plan, Step};
pub use planner::{Lowered, Planner, Sizes};
pub use send::SendInterpreter;
pub use settings::Settings;
pub use shape::Shape;
pub use target::{ALIGNMENT, Target};
