use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::Error;

const CACHE_LINE: usize = 64;
/// From this length on, memory comes straight from the system.
const MAPPED: usize = 32 << 10;

/// Zeroed bytes that start on a cache line.
pub(crate) struct Buffer {
    memory: Memory,
    start: usize,
    length: usize,
}

enum Memory {
    Heap(Box<[u8]>),
    Mapped(MmapMut),
}

impl Buffer {
    /// Its pages are found as they are first touched.
    pub(crate) fn new(length: usize) -> Result<Self, Error> {
        let memory = length.checked_add(CACHE_LINE).and_then(|room| match length {
            ..MAPPED => bytemuck::try_zeroed_slice_box(room).ok().map(Memory::Heap),
            _ => MmapMut::map_anon(room).ok().map(Memory::Mapped),
        });
        let mut buffer = Self { memory: memory.ok_or(Error::OutOfMemory { needed: length })?, start: 0, length };
        buffer.start = buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        Ok(buffer)
    }

    /// For a buffer that is about to be written whole. One request for all pages is quicker than a fault for each.
    pub(crate) fn to_fill(length: usize) -> Result<Self, Error> {
        let buffer = Self::new(length)?;
        #[cfg(target_os = "linux")]
        if let Memory::Mapped(mapping) = &buffer.memory {
            // A system that does not take the advice is only slower.
            let _ = mapping.advise(memmap2::Advice::PopulateWrite);
        }
        Ok(buffer)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let bytes = match &self.memory {
            Memory::Heap(bytes) => &**bytes,
            Memory::Mapped(mapping) => mapping,
        };
        &bytes[self.start..][..self.length]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes = match &mut self.memory {
            Memory::Heap(bytes) => &mut **bytes,
            Memory::Mapped(mapping) => mapping,
        };
        &mut bytes[self.start..][..self.length]
    }
}

#[cfg(test)]
#[test]
fn buffers_of_every_kind_are_zeroed_and_aligned() {
    for length in [0, 1, MAPPED - 1, MAPPED, 5 * MAPPED + 1] {
        let buffer = Buffer::to_fill(length).unwrap();
        assert!(buffer.len() == length && buffer.as_ptr().addr().is_multiple_of(CACHE_LINE));
        assert!(buffer.iter().all(|&byte| byte == 0));
    }
    assert!(matches!(Buffer::new(usize::MAX), Err(Error::OutOfMemory { .. })));
}
