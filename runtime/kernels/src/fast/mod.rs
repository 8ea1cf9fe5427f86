//! Kernels with the results of [`reference`](crate::reference), from SIMD, packed weights and threads.
//!
//! int8 and uint8 share them: they take tensors as bytes, and a [`ByteType`] says how to read those.

/// Evaluates `$body` with `$simd` bound to the best implementation that `$cpu` allows.
macro_rules! dispatch {
    ($cpu:expr, |$simd:ident| $body:expr) => {
        match $cpu {
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Avx512::new(cpu) => dispatch!(@enable $simd, $body),
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::AvxVnni::new(cpu) => dispatch!(@enable $simd, $body),
            #[cfg(target_arch = "x86_64")]
            cpu if let Some($simd) = $crate::x86::Avx2::new(cpu) => dispatch!(@enable $simd, $body),
            #[cfg(target_arch = "aarch64")]
            cpu if let Some($simd) = $crate::aarch64::Neon::new(cpu) => dispatch!(@enable $simd, $body),
            _ => {
                let $simd = $crate::fast::portable::Portable;
                dispatch!(@enable $simd, $body)
            }
        }
    };
    (@enable $simd:ident, $body:expr) => {
        $crate::fast::simd::Simd::enable($simd, #[inline(always)] || $body)
    };
}

pub(crate) mod band;
mod bytes;
pub mod conv;
pub mod dense;
pub mod elementwise;
mod parallel;
pub mod pool;
mod portable;
pub mod resize;
pub(crate) mod simd;

pub use bytes::ByteType;
pub use parallel::Workers;
