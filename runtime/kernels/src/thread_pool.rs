//! Threads that allocate nothing for a job, and sleep when there is none.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::vec::Vec;
use std::{io, mem, process, ptr};

use crate::Threads;

/// How long a helper stays awake for the next job. The operators of one invocation follow each other sooner than this.
const PATIENCE: Duration = Duration::from_micros(300);

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Shared {
    /// Whether a caller owns the helpers, and with them `job` and `panicked`. It stays set until the last helper has
    /// left the job, which is later than `job` is cleared.
    busy: AtomicBool,
    /// The job on offer, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// Counts offers, so that helpers can tell a new one.
    offers: AtomicUsize,
    /// The helpers that may be using the job.
    helping: AtomicUsize,
    started: AtomicUsize,
    /// Whether a helper panicked in the owner's job.
    panicked: AtomicBool,
    closing: AtomicBool,
}

/// The calling thread and a fixed number of helpers.
///
/// Any number of threads may share a pool. The helpers serve one call at a time, and a call that finds them taken runs
/// its job on its own thread without waiting. So does a call from within a job.
pub struct ThreadPool {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
    /// The process that has the helpers.
    process: u32,
}

impl ThreadPool {
    /// Starts `count - 1` helpers.
    pub fn new(count: usize) -> io::Result<Self> {
        let mut pool = Self { shared: Arc::default(), helpers: Vec::new(), process: process::id() };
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

    /// Whether this process is a child of `fork`, and the helpers stayed in its parent. A job could then wait forever.
    #[doc(hidden)]
    pub fn has_lost_its_helpers(&self) -> bool {
        !self.helpers.is_empty() && self.process != process::id()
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
            let idle_since = Instant::now();
            let mut turn = 0u32;
            while self.offers.load(SeqCst) == seen && !self.closing.load(SeqCst) {
                turn = turn.saturating_add(1);
                if idle_since.elapsed() < PATIENCE { pause(turn) } else { thread::park() }
            }
            seen = self.offers.load(SeqCst);
            self.helping.fetch_add(1, SeqCst);
            // SAFETY: `Offer::drop` clears the pointer and then waits for `helping` to be zero. A helper that reads it
            // as set after counting itself in therefore holds the job, and what that borrows, in place.
            let job = unsafe { self.job.load(SeqCst).as_ref() };
            let outcome = job.map_or(Ok(()), |job| catch_unwind(AssertUnwindSafe(job)));
            if outcome.is_err() {
                self.panicked.store(true, SeqCst);
            }
            // The panic's payload is dropped after this, so that the caller goes on even if its destructor panics.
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
        self.0.busy.store(false, SeqCst);
        assert!(!helper_panicked || thread::panicking(), "a job panicked on a helper thread");
    }
}

impl Threads for ThreadPool {
    fn count(&self) -> usize {
        self.helpers.len() + 1
    }

    fn broadcast(&self, job: Job) {
        if self.shared.busy.compare_exchange(false, true, SeqCst, SeqCst).is_err() {
            return job();
        }
        let offer = Offer(&self.shared);
        self.shared.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        self.wake_helpers();
        job();
        drop(offer);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.has_lost_its_helpers() {
            // There are no threads to join or to detach.
            return mem::forget(mem::take(&mut self.helpers));
        }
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

    fn is_helper() -> bool {
        thread::current().name() == Some("edgerun")
    }

    /// Runs `test` on a thread of its own, so that a hang is a failure.
    fn within_a_minute(test: impl FnOnce() + Send + 'static) {
        let (done, finished) = std::sync::mpsc::channel();
        thread::spawn(move || {
            test();
            done.send(()).unwrap();
        });
        finished.recv_timeout(Duration::from_secs(60)).expect("the test neither hangs nor panics");
    }

    fn wait_until(condition: impl Fn() -> bool) {
        while !condition() {
            thread::yield_now();
        }
    }

    #[test]
    fn a_helper_can_call_back_in_after_the_job_is_withdrawn() {
        within_a_minute(|| {
            let pool = ThreadPool::new(2).unwrap();
            let nested_calls = AtomicUsize::new(0);
            on_every_thread(&pool, || {
                if is_helper() {
                    wait_until(|| pool.shared.job.load(SeqCst).is_null());
                }
                pool.broadcast(&|| _ = nested_calls.fetch_add(1, SeqCst));
            });
            assert_eq!(nested_calls.load(SeqCst), 2);
        });
    }

    #[test]
    fn a_second_caller_neither_waits_for_the_first_nor_gets_its_panic() {
        within_a_minute(|| {
            let pool = ThreadPool::new(3).unwrap();
            let arrived = AtomicUsize::new(0);
            let second_is_done = AtomicBool::new(false);
            // One helper panics, and the other holds the first call open.
            let first_job = || {
                if is_helper() {
                    assert_ne!(arrived.fetch_add(1, SeqCst), 0);
                    wait_until(|| second_is_done.load(SeqCst));
                }
            };
            thread::scope(|scope| {
                let first = scope.spawn(|| on_every_thread(&pool, first_job));
                wait_until(|| pool.shared.panicked.load(SeqCst) && pool.shared.job.load(SeqCst).is_null());
                pool.broadcast(&|| second_is_done.store(true, SeqCst));
                assert!(first.join().is_err());
            });
            // The helpers are free again, and the panic is forgotten.
            on_every_thread(&pool, || ());
        });
    }

    #[test]
    fn many_callers_each_get_their_own_work_and_their_own_panics() {
        within_a_minute(|| {
            let pool = ThreadPool::new(3).unwrap();
            let call = |should_fail: bool| {
                let taken = AtomicUsize::new(0);
                let done = AtomicUsize::new(0);
                let job = || {
                    while let part @ 0..8 = taken.fetch_add(1, SeqCst) {
                        thread::yield_now();
                        done.fetch_add(1, SeqCst);
                        if should_fail && part == 7 {
                            // Unlike `panic!`, this prints nothing.
                            std::panic::resume_unwind(std::boxed::Box::new(()));
                        }
                    }
                };
                assert_eq!(catch_unwind(AssertUnwindSafe(|| pool.broadcast(&job))).is_err(), should_fail);
                assert_eq!(done.load(SeqCst), 8);
            };
            thread::scope(|scope| {
                for caller in 0..4 {
                    scope.spawn(move || (0..50).for_each(|round| call((caller + round) % 3 == 0)));
                }
            });
        });
    }
}
