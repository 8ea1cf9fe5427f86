//! Sharing an output's parts among threads.

use core::sync::atomic::{AtomicUsize, Ordering};

use crate::{Cpu, Threads};

/// What a kernel may run on.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    /// The instructions.
    pub cpu: Cpu,
    /// The threads.
    pub threads: &'a dyn Threads,
}

/// A slice cut into parts, each of which goes to whichever thread asks first.
struct Parts<'a, T> {
    start: *mut T,
    length: usize,
    part_length: usize,
    next: AtomicUsize,
    borrow: core::marker::PhantomData<&'a mut [T]>,
}

// SAFETY: sharing `Parts` only lets other threads take disjoint `&mut [T]`, which is sound where `T` is `Send`.
unsafe impl<T: Send> Sync for Parts<'_, T> {}

impl<'a, T> Parts<'a, T> {
    fn new(whole: &'a mut [T], part_length: usize) -> Self {
        let (start, length) = (whole.as_mut_ptr(), whole.len());
        Self {
            start,
            length,
            part_length: part_length.max(1),
            next: AtomicUsize::new(0),
            borrow: core::marker::PhantomData,
        }
    }

    fn take(&self) -> Option<(usize, &'a mut [T])> {
        let count = self.length.div_ceil(self.part_length);
        let index = self
            .next
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |next| (next < count).then_some(next + 1))
            .ok()?;
        let offset = index * self.part_length;
        // SAFETY: the range lies inside the borrowed slice, and the counter gives each index out once.
        let part = unsafe {
            core::slice::from_raw_parts_mut(self.start.add(offset), self.part_length.min(self.length - offset))
        };
        Some((index, part))
    }
}

impl Workers<'_> {
    /// Calls `work` with each part of `output`, its number, and `scratch_length` values that no other call is using.
    /// As many threads take part as `scratch` has room for.
    pub(super) fn share<S: Send>(
        self,
        (output, part_length): (&mut [u8], usize),
        (scratch, scratch_length): (&mut [S], usize),
        work: impl Fn(usize, &mut [u8], &mut [S]) + Sync,
    ) {
        assert!(
            scratch.len() >= scratch_length && scratch.len() % scratch_length == 0,
            "scratch does not fit the plan"
        );
        let alone = scratch.len() == scratch_length || output.len() <= part_length;
        let (parts, scratches) = (Parts::new(output, part_length), Parts::new(scratch, scratch_length));
        let job = || {
            let Some((_, scratch)) = scratches.take() else { return };
            while let Some((index, part)) = parts.take() {
                work(index, part, scratch);
            }
        };
        if alone { job() } else { self.threads.broadcast(&job) }
    }
}
