//! An allocator that puts each buffer against a page that cannot be touched, so that a stray load or store ends the
//! run.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

struct Guarded;

#[global_allocator]
static ALLOCATOR: Guarded = Guarded;

fn page() -> usize {
    // SAFETY: the call only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

// SAFETY: each block lies in a mapping of its own, of at least its size, and is aligned as its layout asks.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        assert!(layout.align() <= page());
        let usable = layout.size().next_multiple_of(page());
        // Most buffers end at a guard page, and a pseudo-random quarter start at one.
        let is_at_start = COUNT.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9) >> 30 == 0;
        let offset = if is_at_start { 0 } else { usable - layout.pad_to_align().size() };
        // SAFETY: the mapping is new, and all that is opened up or returned lies within it.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let mapping = libc::mmap(null_mut(), usable + 2 * page(), libc::PROT_NONE, flags, -1, 0);
            if mapping == libc::MAP_FAILED
                || libc::mprotect(mapping.add(page()), usable, libc::PROT_READ | libc::PROT_WRITE) != 0
            {
                return null_mut();
            }
            mapping.add(page() + offset).cast()
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let mapping = block.wrapping_sub(block.addr() % page() + page());
        // SAFETY: this is the whole mapping that `alloc` made for the block, which starts in its second page.
        unsafe { libc::munmap(mapping.cast(), layout.size().next_multiple_of(page()) + 2 * page()) };
    }
}

#[test]
fn every_buffer_has_a_guard_on_one_side_and_both_sides_occur() {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the system reads the byte on our behalf, and answers with an error where we would get a signal.
    let is_guard =
        |byte: *const u8| unsafe { libc::write(std::os::fd::AsRawFd::as_raw_fd(&writer), byte.cast(), 1) } < 0;
    let sides = Vec::from_iter((1..200).map(|length| {
        let buffer = vec![0u8; length];
        [buffer.as_ptr().wrapping_sub(1), buffer.as_ptr_range().end].map(is_guard)
    }));
    assert!(sides.iter().all(|[before, after]| before != after));
    assert!(sides.contains(&[true, false]) && sides.contains(&[false, true]));
}
