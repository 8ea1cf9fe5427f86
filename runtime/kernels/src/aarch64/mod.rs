//! The vector operations on AArch64.

mod neon;

pub(crate) use neon::Neon;
