//! The vector operations on x86-64.

mod avx2;
mod avx512;

pub(crate) use avx2::{Avx2, AvxVnni};
pub(crate) use avx512::Avx512;

/// Multiplication takes only the even lanes, so 64-bit constants come in an even and an odd half.
#[derive(Clone, Copy)]
pub(crate) struct Rescale<Register> {
    mantissas: [Register; 2],
    /// What is added to the 64-bit products. Without negative results both roundings go up, and both are added here.
    nudges: [Register; 2],
    left_shifts: Register,
    right_shifts: Register,
    /// What is added before the right shift.
    halves: Register,
}

/// The shuffle that copies each odd lane over the even one before it.
const ODD: i32 = 0b11_11_01_01;
