//! Lanes and micro-kernels on AArch64.

mod gemm_i8;
mod in_order;
mod micro_kernels;
mod neon;

pub(crate) use neon::{NeonDot, NeonI8mm, PlainNeon};
