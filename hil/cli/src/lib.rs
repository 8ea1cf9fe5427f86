//! Test equipment for edgerun's drivers. [`replay`] runs the Coral driver against recorded USB traffic.

#![forbid(unsafe_code)]

mod failure;
mod replay;
mod trace;

pub use failure::{Difference, Failure};
pub use replay::{Summary, replay};
