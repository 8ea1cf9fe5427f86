//! The threads of one session, or of several.

use std::fmt;
use std::sync::Arc;

use edgerun_kernels::Threads;

use crate::Error;

pub(crate) const MAX_THREADS: usize = 256;

/// CPU threads for several sessions to share; see [`Options::thread_pool`](crate::Options::thread_pool). Clones are the
/// same threads, which end when the last clone and the last session that uses them are dropped.
#[derive(Clone)]
pub struct ThreadPool(Arc<edgerun_kernels::ThreadPool>);

impl ThreadPool {
    /// A pool for `count` threads. One of them is whichever thread invokes a session, so it starts `count - 1`.
    pub fn new(count: usize) -> Result<Self, Error> {
        let helpers = edgerun_kernels::ThreadPool::new(check_count(count)?).map_err(Error::Spawn)?;
        Ok(Self(Arc::new(helpers)))
    }

    /// The number of threads, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.count()
    }

    /// In a child of `fork`, which has none of its parent's threads, starts as many new ones.
    pub(crate) fn renew_after_fork(&mut self) -> Result<(), Error> {
        if self.0.has_lost_its_helpers() {
            *self = Self::new(self.threads())?;
        }
        Ok(())
    }

    pub(crate) fn broadcast(&self, job: &(dyn Fn() + Sync)) {
        self.0.broadcast(job);
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ThreadPool").field("threads", &self.threads()).finish()
    }
}

pub(crate) fn check_count(count: usize) -> Result<usize, Error> {
    if (1..=MAX_THREADS).contains(&count) { Ok(count) } else { Err(Error::ThreadCount(count)) }
}
