//! Threads belong to the caller; kernels only borrow them.

use crate::Stop;

/// A way to run one job on several threads.
pub trait Threads {
    /// How many threads there are, the caller's included.
    fn count(&self) -> usize;

    /// Calls `job` on the calling thread and on up to `count() - 1` others, and returns when every call has.
    /// The calls share the work among themselves, so a thread that is late may be left out.
    fn broadcast(&self, job: &(dyn Fn() + Sync));

    /// When long kernels on these threads should give up. By default they never do.
    fn stop(&self) -> Stop<'_> {
        Stop::never()
    }
}

/// The calling thread alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct OneThread;

impl Threads for OneThread {
    fn count(&self) -> usize {
        1
    }

    fn broadcast(&self, job: &(dyn Fn() + Sync)) {
        job();
    }
}
