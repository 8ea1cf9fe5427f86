//! Locks that cannot hang a child of `fork`.
//!
//! A child has only the thread that forked, so a lock that another thread held at that moment stays taken for good. Short
//! sections therefore make `fork` wait. An invocation may be long, so its interpreter is marked as lost in the child instead.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::boundary::Fault;

/// Is held during every short section, and across `fork`.
static GATE: Mutex<()> = Mutex::new(());
/// How many forks lie between this process and the one that loaded the library.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A panic leaves an object usable, if not useful, and is reported where it happens.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(unix)]
mod handlers {
    use std::cell::Cell;
    use std::sync::MutexGuard;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::{GATE, GENERATION, lock};

    thread_local! {
        static HELD: Cell<Option<MutexGuard<'static, ()>>> = const { Cell::new(None) };
    }

    extern "C" fn before() {
        HELD.set(HELD.take().or_else(|| Some(lock(&GATE))));
    }

    extern "C" fn in_parent() {
        HELD.take();
    }

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::SeqCst);
        HELD.take();
    }

    /// A `Once` would itself be a lock. Threads that race here each register the handlers, which bear being called twice.
    pub fn register() {
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.load(Ordering::Acquire) {
            // SAFETY: the handlers take no arguments, and the C library forgets them if this library is unloaded.
            unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
            IS_REGISTERED.store(true, Ordering::Release);
        }
    }
}

/// A value for short sections, of which none may lie inside another.
#[derive(Default)]
pub struct Brief<T>(Mutex<T>);

impl<T> Brief<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        #[cfg(unix)]
        handlers::register();
        let _gate = lock(&GATE);
        work(&mut lock(&self.0))
    }
}

/// The long calls that are under way on one interpreter: their number in the low half, and their generation in the high.
#[derive(Default)]
pub struct Calls(AtomicU64);

/// One of them.
pub struct Call<'a>(&'a Calls);

impl Calls {
    pub fn begin(&self) -> Result<Call<'_>, Fault> {
        let generation = u64::from(GENERATION.load(Ordering::SeqCst));
        let count_in = |calls: u64| match calls as u32 {
            0 => Some(generation << 32 | 1),
            _ => (calls >> 32 == generation).then_some(calls + 1),
        };
        match self.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count_in) {
            Ok(_) => Ok(Call(self)),
            Err(_) => {
                Err("another thread was using the interpreter when the process forked; make it after the fork".into())
            }
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}
