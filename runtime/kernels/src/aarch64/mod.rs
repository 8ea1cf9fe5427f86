//! The vector operations on AArch64.

mod dot;
mod neon;

pub(crate) use neon::Neon;
