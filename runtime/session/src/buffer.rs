use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use crate::Error;

const CACHE_LINE: usize = 64;
/// From this length on, memory comes straight from the system.
const MAPPED: usize = 32 << 10;
/// The size of a huge page on x86-64, and on Arm with 4 KiB pages.
const HUGE_PAGE: usize = 2 << 20;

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
        Self::aligned(length, CACHE_LINE, CACHE_LINE)
    }

    /// Starts at a multiple of `alignment`, in memory that has `spare` bytes more.
    fn aligned(length: usize, alignment: usize, spare: usize) -> Result<Self, Error> {
        let memory = length.checked_add(spare).and_then(|room| match length {
            ..MAPPED => bytemuck::try_zeroed_slice_box(room).ok().map(Memory::Heap),
            _ => MmapMut::map_anon(room).ok().map(Memory::Mapped),
        });
        let mut buffer = Self { memory: memory.ok_or(Error::OutOfMemory { needed: length })?, start: 0, length };
        buffer.start = buffer.as_ptr().addr().wrapping_neg() % alignment;
        Ok(buffer)
    }

    /// For a buffer that is about to be written whole. Getting its pages is most of a model's load. One request for all of
    /// them is quicker than a fault for each, and a huge page is quicker than half as many bytes in small ones.
    pub(crate) fn to_fill(length: usize) -> Result<Self, Error> {
        // Those pages that it fills at least half are huge. The spare addresses around them are never touched.
        let in_huge_pages = length.saturating_add(HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
        let buffer = match in_huge_pages {
            0 => Self::new(length)?,
            _ => Self::aligned(length, HUGE_PAGE, HUGE_PAGE + HUGE_PAGE / 2)?,
        };
        #[cfg(target_os = "linux")]
        if let Memory::Mapped(mapping) = &buffer.memory {
            // A system that does not take the advice is only slower.
            if in_huge_pages > 0 {
                let _ = mapping.advise_range(memmap2::Advice::HugePage, buffer.start, in_huge_pages);
            }
            let _ = mapping.advise_range(memmap2::Advice::PopulateWrite, buffer.start, length);
        }
        Ok(buffer)
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self { memory: Memory::Heap(Box::default()), start: 0, length: 0 }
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
    for length in [0, 1, MAPPED - 1, MAPPED, 5 * MAPPED + 1, HUGE_PAGE / 2, HUGE_PAGE + 1] {
        let buffer = Buffer::to_fill(length).unwrap();
        assert!(buffer.len() == length && buffer.as_ptr().addr().is_multiple_of(CACHE_LINE));
        assert!(buffer.iter().all(|&byte| byte == 0));
    }
    assert!(matches!(Buffer::new(usize::MAX), Err(Error::OutOfMemory { .. })));
}
