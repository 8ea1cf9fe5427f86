//! Moving bytes in blocks, without touching anything past the end of a tensor.

use bytemuck::{Pod, Zeroable};

use super::simd::{BLOCK, Decoding, Simd};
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

    /// Decodes to the distance from `zero_point`.
    #[inline(always)]
    pub(crate) fn around(self, zero_point: i32) -> Decoding {
        Decoding { flip: self.flip as u8, offset: (zero_point + self.flip as i32) as i16 }
    }
}

impl Decoding {
    #[inline(always)]
    pub(crate) fn apply(self, byte: u8) -> i16 {
        i16::from(byte ^ self.flip) - self.offset
    }
}

/// The block that starts `bytes`, with zeros for what is missing.
#[inline(always)]
pub(super) fn load<const N: usize>(bytes: &[u8]) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
        let mut block = [0; N];
        block[..bytes.len()].copy_from_slice(bytes);
        block
    }
    match bytes.first_chunk() {
        Some(block) => *block,
        None => padded(bytes),
    }
}

/// Writes as much of `block` as `output` has room for.
#[inline(always)]
pub(super) fn store(block: [u8; BLOCK], mut output: &mut [u8]) {
    if let Some(whole) = output.first_chunk_mut() {
        *whole = block;
        return;
    }
    let mut rest = u128::from_le_bytes(block);
    for size in [8, 4, 2, 1] {
        if output.len() >= size {
            let (piece, later) = output.split_at_mut(size);
            piece.copy_from_slice(&rest.to_le_bytes()[..size]);
            (output, rest) = (later, rest >> (8 * size));
        }
    }
}

/// Decodes `bytes` into `values` of the same length.
#[inline(always)]
pub(super) fn widen<S: Simd>(simd: S, decoding: Decoding, bytes: &[u8], values: &mut [i16]) {
    let (Some(last_bytes), Some(last_values)) = (bytes.last_chunk(), values.last_chunk_mut()) else {
        return values.iter_mut().zip(bytes).for_each(|(value, &byte)| *value = decoding.apply(byte));
    };
    *last_values = simd.widen(*last_bytes, decoding);
    for (values, bytes) in values.as_chunks_mut().0.iter_mut().zip(bytes.as_chunks().0) {
        *values = simd.widen(*bytes, decoding);
    }
}
