use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use edgerun_kernels::{Stop, Threads};

use crate::{Error, ThreadPool};

/// Ends invocations early: at a deadline, or when a clone of it is cancelled, from any thread.
///
/// It is polled before each operator and after the last, so an invocation that ends too late is an error too. On the CPU,
/// products, recurrent layers and pools also poll it as they go. Other devices finish what they have begun.
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    is_cancelled: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

impl Interrupt {
    /// One without a deadline.
    pub fn new() -> Self {
        Self::default()
    }

    /// A clone with a deadline of its own.
    pub fn with_deadline(&self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    /// Ends the invocations that have been given this or a clone of it, and all that ever will be.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

/// Everything that may end one invocation.
#[derive(Clone, Copy)]
pub(crate) struct Watch<'a> {
    is_cancelled: Option<&'a AtomicBool>,
    deadline: Option<Instant>,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(interrupt: Option<&'a Interrupt>, time_limit: Option<Duration>) -> Self {
        let limit = time_limit.and_then(|limit| Instant::now().checked_add(limit));
        Self {
            is_cancelled: interrupt.map(|interrupt| &*interrupt.is_cancelled),
            deadline: interrupt.and_then(|interrupt| interrupt.deadline).into_iter().chain(limit).min(),
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Whether anything can end the invocation.
    pub(crate) fn is_set(&self) -> bool {
        self.is_cancelled.is_some() || self.deadline.is_some()
    }

    /// Fails with the reason why the invocation must end now, if it must.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_cancelled.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            return Err(Error::Cancelled);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::DeadlinePassed);
        }
        Ok(())
    }
}

/// A session's threads for one invocation, with what ends their kernels early.
pub(crate) struct StoppableThreads<'a> {
    pub(crate) pool: &'a ThreadPool,
    pub(crate) stop: Stop<'a>,
}

impl Threads for StoppableThreads<'_> {
    fn count(&self) -> usize {
        self.pool.threads()
    }

    fn broadcast(&self, job: &(dyn Fn() + Sync)) {
        self.pool.broadcast(job);
    }

    fn stop(&self) -> Stop<'_> {
        self.stop
    }
}
