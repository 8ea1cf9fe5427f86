//! Kernels with the results of [`reference`](crate::reference), from SIMD, packed weights and threads. Only floats may
//! differ, in how they are rounded.
//!
//! int8 and uint8 share them: they take tensors as bytes, and a [`ByteType`] says how to read those.

pub mod arithmetic;
pub mod blockwise;
mod broadcast;
mod bytes;
#[cfg(feature = "std")]
mod check;
// Other architectures have no micro-kernels for bytes, and so no use for the loops around them.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused))]
pub mod conv;
pub mod curve;
pub mod dense;
pub mod dynamic;
pub mod elementwise;
pub mod fft;
pub(crate) mod layout;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
pub(crate) mod micro_kernel;
pub mod movement;
mod parallel;
pub(crate) mod pipeline;
pub mod pool;
pub(crate) mod portable;
pub mod real;
pub mod recurrent;
pub mod reduce;
pub(crate) mod requantize;
pub mod resize;
pub(crate) mod shuffle;
pub(crate) mod simd;
pub mod softmax;

pub use bytes::ByteType;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use bytes::load;
#[cfg(feature = "std")]
pub use check::matches_reference;
pub use parallel::Workers;

/// Whether the kernels of the feature `tuned` are wanted. They are always compiled, and otherwise never linked.
pub(crate) const IS_TUNED: bool = cfg!(feature = "tuned");
