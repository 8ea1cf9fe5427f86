//! Arithmetic on slices, with the exact results of LiteRT's reference kernels.
//!
//! [`mod@reference`] defines what every operator computes. `fast` gives the same bytes with SIMD, packed weights and
//! threads: its loops are written once, over the small set of operations that each instruction set implements.
//! [`small`] gives them on microcontrollers, from weights that stay in flash.
//!
//! Parameters are plain data of fixed width, so that a plan can store them. A kernel panics if its slices do not fit
//! its parameters; it never reads or writes outside them, and no values in them make it panic.

#![no_std]

#[cfg(target_endian = "big")]
compile_error!("models are little-endian and are read in place");

#[cfg(any(feature = "std", test))]
extern crate std;

#[cfg(feature = "fast")]
#[macro_use]
mod macros;

#[cfg(all(feature = "fast", target_arch = "aarch64"))]
mod aarch64;
#[cfg(all(feature = "fast", target_arch = "arm"))]
mod arm;
mod cpu;
mod element;
#[cfg(feature = "fast")]
pub mod fast;
mod fixed_point;
pub mod reference;
pub mod small;
mod stop;
#[cfg(feature = "std")]
mod thread_pool;
mod threads;
mod walk;
mod window;
#[cfg(all(feature = "fast", target_arch = "x86_64"))]
mod x86;

pub use cpu::{Cpu, Isa, UnknownIsa};
pub use element::{Affine, Input, OutputRange, Quantized, Unaligned, input};
pub use fixed_point::Multiplier;
pub use stop::Stop;
#[cfg(feature = "std")]
pub use thread_pool::ThreadPool;
pub use threads::{OneThread, Threads};
pub use walk::{MAX_RANK, Walk};
pub use window::{Axis, ConvShape, Window};
