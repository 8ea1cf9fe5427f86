//! Sharing an output's parts among threads.

use core::marker::PhantomData;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::{Cpu, Threads};

/// The most stretches that an output is cut into. Further threads share them.
const MAX_STRETCHES: usize = 8;
/// The most parts of [`Workers::split`] for each thread. With several, a quick thread can take over from a slow one.
const PARTS_PER_THREAD: usize = 4;

type WorkWithScratch<'a> = &'a (dyn Fn(usize, &mut [u8], &mut [u8]) + Sync);

/// What a kernel may run on.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    /// The instructions.
    pub cpu: Cpu,
    /// The threads.
    pub threads: &'a dyn Threads,
}

/// A counter on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Counter(AtomicUsize);

/// A slice cut into parts, each of which is given out once.
///
/// Every thread starts on a stretch of its own, so that from one operator to the next it finds its rows in its own
/// cache. When that is done it helps with the others, so that a slow core does less.
struct Parts<'a, T> {
    start: *mut T,
    length: usize,
    part_length: usize,
    stretches: usize,
    taken: [Counter; MAX_STRETCHES],
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: sharing `Parts` only lets other threads take disjoint `&mut [T]`, which is sound where `T` is `Send`.
unsafe impl<T: Send> Sync for Parts<'_, T> {}

impl<'a, T> Parts<'a, T> {
    fn new(whole: &'a mut [T], part_length: usize, stretches: usize) -> Self {
        Self {
            start: whole.as_mut_ptr(),
            length: whole.len(),
            part_length: part_length.max(1),
            stretches: stretches.clamp(1, MAX_STRETCHES),
            taken: Default::default(),
            borrow: PhantomData,
        }
    }

    /// The next part of `stretch`, and its number.
    fn take(&self, stretch: usize) -> Option<(usize, &'a mut [T])> {
        let count = self.length.div_ceil(self.part_length);
        let start_of = |stretch: usize| (count as u64 * stretch as u64).div_ceil(self.stretches as u64) as usize;
        let first = start_of(stretch);
        let end = start_of(stretch + 1);
        let next = |taken| (first + taken < end).then_some(taken + 1);
        let index = first + self.taken[stretch].0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()?;
        let offset = index * self.part_length;
        // SAFETY: the range lies inside the borrowed slice. Stretches are disjoint, and a counter gives each index of
        // its stretch out once.
        let part = unsafe {
            core::slice::from_raw_parts_mut(self.start.add(offset), self.part_length.min(self.length - offset))
        };
        Some((index, part))
    }

    fn work_through(&self, thread: usize, mut work: impl FnMut(usize, &'a mut [T])) {
        for stretch in (thread..thread + self.stretches).map(|stretch| stretch % self.stretches) {
            while let Some((index, part)) = self.take(stretch) {
                work(index, part);
            }
        }
    }
}

impl Workers<'_> {
    /// Calls `work` with each part of `output`, its number, and `scratch_length` bytes that no other call is using.
    /// As many threads take part as `scratch` has room for.
    pub fn share(
        self,
        (output, part_length): (&mut [u8], usize),
        (scratch, scratch_length): (&mut [u8], usize),
        work: WorkWithScratch,
    ) {
        assert!(
            scratch.len() >= scratch_length && scratch.len().is_multiple_of(scratch_length),
            "scratch does not fit the plan"
        );
        let threads = (scratch.len() / scratch_length).min(self.threads.count());
        if threads <= 1 || output.len() <= part_length {
            let scratch = &mut scratch[..scratch_length];
            return output.chunks_mut(part_length).enumerate().for_each(|(index, part)| work(index, part, scratch));
        }
        let parts = Parts::new(output, part_length, threads);
        let scratches = Parts::new(scratch, scratch_length, 1);
        self.threads.broadcast(&|| {
            if let Some((thread, scratch)) = scratches.take(0) {
                parts.work_through(thread, |index, part| work(index, part, scratch));
            }
        });
    }

    /// Calls `work` on parts of `output` that are whole multiples of `unit` elements, each with where it starts.
    ///
    /// One thread takes part for each `worthwhile` elements. Kernels choose that number to take a few microseconds,
    /// which is more than handing over a job does.
    pub(super) fn split<T: Send>(
        self,
        output: &mut [T],
        unit: usize,
        worthwhile: usize,
        work: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        let threads = self.threads.count().min(output.len() / worthwhile.max(unit));
        if threads <= 1 {
            return work(0, output);
        }
        let count = (output.len() / worthwhile.max(1)).min(PARTS_PER_THREAD * threads) / threads * threads;
        let part_length = output.len().div_ceil(count).next_multiple_of(unit);
        let parts = Parts::new(output, part_length, threads);
        let joined = AtomicUsize::new(0);
        self.threads.broadcast(&|| {
            parts.work_through(joined.fetch_add(1, Ordering::Relaxed), |index, part| work(index * part_length, part));
        });
    }
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;

    #[test]
    fn one_thread_does_all_stretches_if_the_others_never_come() {
        for (length, stretches, thread) in [(100, 3, 2), (5, 8, 0), (64, 20, 19)] {
            let mut output = vec![0; length];
            Parts::new(&mut output, 7, stretches)
                .work_through(thread, |index, part| part.iter_mut().for_each(|slot| *slot += index + 1));
            assert!(output.iter().enumerate().all(|(at, &value)| value == at / 7 + 1));
        }
    }
}
