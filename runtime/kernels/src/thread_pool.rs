//! Threads that allocate nothing for a job, and sleep when there is none.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::vec::Vec;
use std::{io, ptr};

use crate::Threads;

/// How long a helper stays awake for the next job. The operators of one invocation follow each other sooner than this.
const PATIENCE: Duration = Duration::from_micros(300);

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Shared {
    /// The job on offer, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// Counts offers, so that helpers can tell a new one.
    offers: AtomicUsize,
    /// The helpers that may be using the job.
    helping: AtomicUsize,
    started: AtomicUsize,
    panicked: AtomicBool,
    closing: AtomicBool,
}

/// The calling thread and a fixed number of helpers.
pub struct ThreadPool {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
}

impl ThreadPool {
    /// Starts `count - 1` helpers.
    pub fn new(count: usize) -> io::Result<Self> {
        let mut pool = Self { shared: Arc::default(), helpers: Vec::new() };
        for _ in 1..count {
            let shared = Arc::clone(&pool.shared);
            pool.helpers.push(thread::Builder::new().name("edgerun".into()).spawn(move || shared.help())?);
        }
        // A thread allocates as it starts, which must be over before the first job.
        while pool.shared.started.load(SeqCst) < pool.helpers.len() {
            thread::yield_now();
        }
        Ok(pool)
    }

    fn wake_helpers(&self) {
        self.shared.offers.fetch_add(1, SeqCst);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

/// Spins briefly, then lets other threads have the core, in case there are more threads than cores.
fn pause(turn: u32) {
    if turn < 200 { core::hint::spin_loop() } else { thread::yield_now() }
}

impl Shared {
    fn help(&self) {
        self.started.fetch_add(1, SeqCst);
        let mut seen = 0;
        while !self.closing.load(SeqCst) {
            let (idle_since, mut turn) = (Instant::now(), 0u32);
            while self.offers.load(SeqCst) == seen && !self.closing.load(SeqCst) {
                turn = turn.saturating_add(1);
                if idle_since.elapsed() < PATIENCE { pause(turn) } else { thread::park() }
            }
            seen = self.offers.load(SeqCst);
            self.helping.fetch_add(1, SeqCst);
            // SAFETY: `Offer::drop` clears the pointer and then waits for `helping` to be zero. A helper that reads it
            // as set after counting itself in therefore holds the job, and what that borrows, in place.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() }
                && catch_unwind(AssertUnwindSafe(job)).is_err()
            {
                self.panicked.store(true, SeqCst);
            }
            self.helping.fetch_sub(1, SeqCst);
        }
    }
}

/// Withdraws the job and waits for its helpers, even if the caller's own share panics.
struct Offer<'a>(&'a Shared);

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        self.0.job.store(ptr::null_mut(), SeqCst);
        let mut turn = 0u32;
        while self.0.helping.load(SeqCst) != 0 {
            turn = turn.saturating_add(1);
            pause(turn);
        }
        let helper_panicked = self.0.panicked.swap(false, SeqCst);
        assert!(!helper_panicked || thread::panicking(), "a job panicked on a helper thread");
    }
}

impl Threads for ThreadPool {
    fn count(&self) -> usize {
        self.helpers.len() + 1
    }

    fn broadcast(&self, job: Job) {
        let pointer = ptr::from_ref(&job).cast_mut().cast();
        // A second caller, or a job that calls back in, works alone.
        if self.shared.job.compare_exchange(ptr::null_mut(), pointer, SeqCst, SeqCst).is_err() {
            return job();
        }
        let offer = Offer(&self.shared);
        self.wake_helpers();
        job();
        drop(offer);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.closing.store(true, SeqCst);
        self.wake_helpers();
        for helper in self.helpers.drain(..) {
            let _ = helper.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Mutex;

    use super::*;

    /// Runs `then` on each of the pool's threads, once all of them have joined in.
    fn on_every_thread(pool: &ThreadPool, then: impl Fn() + Sync) {
        let joined = Mutex::new(HashSet::new());
        pool.broadcast(&|| {
            if joined.lock().unwrap().insert(thread::current().id()) {
                while joined.lock().unwrap().len() < pool.count() {
                    thread::yield_now();
                }
                then();
            }
        });
    }

    #[test]
    fn sleeping_helpers_wake_and_finish_before_the_call_returns() {
        let pool = ThreadPool::new(3).unwrap();
        for _ in 0..3 {
            let finished = AtomicUsize::new(0);
            on_every_thread(&pool, || {
                thread::sleep(Duration::from_millis(if thread::current().name() == Some("edgerun") { 5 } else { 0 }));
                finished.fetch_add(1, SeqCst);
            });
            assert_eq!(finished.load(SeqCst), 3);
            thread::sleep(10 * PATIENCE);
        }
    }

    #[test]
    #[should_panic(expected = "a job panicked on a helper thread")]
    fn a_helpers_panic_reaches_the_caller() {
        on_every_thread(&ThreadPool::new(2).unwrap(), || assert_ne!(thread::current().name(), Some("edgerun")));
    }
}
