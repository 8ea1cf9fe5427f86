//! Moving bytes in blocks, without touching anything past the end of a tensor.

use bytemuck::{Pod, Zeroable};

use super::requantize::Decoding;
use super::simd::LANES;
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
    fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
        let mut block = [0; N];
        block[..bytes.len()].copy_from_slice(bytes);
        block
    }
    let spare;
    *match bytes.first_chunk() {
        Some(block) => block,
        None => {
            spare = padded(bytes);
            &spare
        }
    }
}

/// Writes as much of `block` as `output` has room for.
#[inline(always)]
pub(super) fn store_part(block: [u8; LANES], mut output: &mut [u8]) {
    if let Some(whole) = output.first_chunk_mut() {
        *whole = block;
        return;
    }
    let mut rest = u128::from_le_bytes(block);
    for size in [8, 4, 2, 1] {
        if output.len() >= size {
            let (piece, later) = output.split_at_mut(size);
            piece.copy_from_slice(&rest.to_le_bytes()[..size]);
            output = later;
            rest >>= 8 * size;
        }
    }
}

/// Writes as many of `floats` as `output` has room for.
#[inline(always)]
pub(super) fn store_floats(floats: [f32; LANES], mut output: &mut [u8]) {
    let mut rest = bytemuck::bytes_of(&floats);
    if let Some(whole) = output.get_mut(..rest.len()) {
        return whole.copy_from_slice(rest);
    }
    for size in [32, 16, 8, 4] {
        if output.len() >= size {
            let (piece, later) = output.split_at_mut(size);
            piece.copy_from_slice(&rest[..size]);
            output = later;
            rest = &rest[size..];
        }
    }
}
