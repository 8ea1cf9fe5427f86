//! Writes the reports, pictures and tensors of `edgerun` and `edgerun-hil`.
//!
//! This crate is internal to those commands, and has no stable interface.
//!
//! [`write()`] goes through links, pipes and devices. [`Inputs`] keeps it from replacing a file that the command reads,
//! and [`Outputs`] finds a bad destination before the work starts.

#![forbid(unsafe_code)]

mod destination;
mod inputs;
mod junit;
mod outputs;
#[cfg_attr(unix, path = "system/unix.rs")]
#[cfg_attr(not(unix), path = "system/other.rs")]
mod system;
mod writer;

pub use inputs::Inputs;
pub use junit::junit_for_jenkins;
pub use outputs::Outputs;
pub use writer::write;
