//! Moving bytes in blocks, without touching anything past the end of a tensor.

use bytemuck::{Pod, Zeroable};

use super::requantize::Decoding;
use crate::Quantized;

/// Whether a tensor's bytes are int8 or uint8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct ByteType {
    flip: u32,
}

impl ByteType {
    /// The one for `T`, which must be an 8-bit type.
    pub fn of<T: Quantized>() -> Self {
        Self { flip: T::LOWEST.unsigned_abs() }
    }

    /// Decodes to the distance from the type's lowest value.
    #[inline(always)]
    pub(crate) fn unsigned(self) -> Decoding {
        Decoding { flip: self.flip as u8, offset: 0 }
    }

    /// Decodes to the distance from `zero_point`, which must be a value of the type.
    #[inline(always)]
    pub(crate) fn around(self, zero_point: i32) -> Decoding {
        Decoding { flip: self.flip as u8, offset: (zero_point + self.flip as i32) as u8 }
    }
}

/// The block that starts `bytes`, with zeros for what is missing.
#[inline(always)]
pub(crate) fn load<const N: usize>(bytes: &[u8]) -> [u8; N] {
    #[cold]
    fn completed<const N: usize>(bytes: &[u8]) -> [u8; N] {
        let mut block = [0; N];
        block[..bytes.len()].copy_from_slice(bytes);
        block
    }
    let spare;
    *match bytes.first_chunk() {
        Some(block) => block,
        None => {
            spare = completed(bytes);
            &spare
        }
    }
}

/// `bytes`, whose length is a constant, and then zeros. The compiler leaves out all work on registers that are never stored.
#[inline(always)]
pub(super) fn padded<T: Pod>(bytes: &[u8]) -> T {
    let mut value = T::zeroed();
    bytemuck::bytes_of_mut(&mut value)[..bytes.len()].copy_from_slice(bytes);
    value
}

/// Writes as much of `block` as `output` has room for.
#[inline(always)]
pub(super) fn store_part<const N: usize>(block: [u8; N], output: &mut [u8]) {
    match output.first_chunk_mut() {
        Some(whole) => *whole = block,
        None => copy_short(&{ block }, output),
    }
}

/// Fills `to` from the start of `from`. Up to 64 bytes, two overlapping blocks are quicker than a call of `memcpy`.
#[inline(never)]
pub(super) fn copy_short(from: &[u8], to: &mut [u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let last = to.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..].copy_from_slice(&from[last..][..N]);
    }
    let from = &from[..to.len()];
    match to.len() {
        1 => to[0] = from[0],
        2..4 => both_ends::<2>(from, to),
        4..8 => both_ends::<4>(from, to),
        8..16 => both_ends::<8>(from, to),
        16..32 => both_ends::<16>(from, to),
        32..=64 => both_ends::<32>(from, to),
        _ => to.copy_from_slice(from),
    }
}

/// Asks for the cache line at `address`, which may be anywhere, to be brought into the second-level cache.
#[inline(always)]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(unused_variables))]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 CPU has the instruction, and it never faults.
    unsafe {
        core::arch::asm!("prfm pldl2keep, [{0}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}
