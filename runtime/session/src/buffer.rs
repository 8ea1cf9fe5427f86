use std::ops::{Deref, DerefMut};

use crate::Error;

const CACHE_LINE: usize = 64;

/// Zeroed bytes that start on a cache line.
pub(crate) struct Buffer {
    bytes: Box<[u8]>,
    start: usize,
}

impl Buffer {
    pub(crate) fn new(length: usize) -> Result<Self, Error> {
        // Aligning by hand keeps the allocator's quick path for zeroed pages, which it has only for small alignments.
        let bytes = bytemuck::try_zeroed_slice_box::<u8>(length + CACHE_LINE)
            .map_err(|()| Error::OutOfMemory { needed: length })?;
        Ok(Self { start: bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE, bytes })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..][..self.bytes.len() - CACHE_LINE]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let length = self.bytes.len() - CACHE_LINE;
        &mut self.bytes[self.start..][..length]
    }
}
