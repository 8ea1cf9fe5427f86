//! A session of a served model: the one that all its requests share, or that of one sequence.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use edgerun::edgetpu::EdgeTpu;
use edgerun::{Device, Model, Session};
use edgerun_session::driver::Driver;

use crate::lock;

/// While a twin runs for want of a stick, one is looked for this often. One that is there and did not open is tried less often.
const BETWEEN_SCANS: Duration = Duration::from_secs(1);
const BETWEEN_RETRIES: Duration = Duration::from_secs(5);

/// What a request can choose that takes a session of its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub(super) signature: Option<String>,
    pub(super) any_shape: bool,
}

pub(super) struct Instance {
    pub(super) running: Mutex<Running>,
    /// The device whose turns it takes.
    pub(super) device: Device,
    pub(super) has_state: bool,
    bytes: AtomicUsize,
    /// If it is only the twin of a compiled model: when to look for a stick next.
    next_scan: Option<Mutex<Instant>>,
}

pub(super) struct Running {
    pub(super) session: Session,
    pub(super) answered: u64,
}

impl Instance {
    /// For a `session` that was asked to run `model`. `is_retry` tells that a stick was just seen.
    pub(super) fn new(session: Session, model: &Model, is_retry: bool) -> Self {
        let is_twin = session.model().bytes() != model.bytes();
        let pause = if is_retry { BETWEEN_RETRIES } else { BETWEEN_SCANS };
        Self {
            device: session.device(),
            has_state: session.has_state(),
            bytes: session.arena_bytes().into(),
            next_scan: is_twin.then(|| Mutex::new(Instant::now() + pause)),
            running: Mutex::new(Running { session, answered: 0 }),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    /// Notes its size, and tells whether that has grown.
    pub(super) fn weigh(&self, session: &Session) -> bool {
        let bytes = session.arena_bytes();
        self.bytes.swap(bytes, Ordering::Relaxed) < bytes
    }

    /// Whether to open the model anew, as a stick has come. One that a session has had is recovered by the driver.
    pub(super) fn could_have_a_stick(&self, driver: Option<&EdgeTpu>) -> bool {
        let Some((next_scan, driver)) = self.next_scan.as_ref().zip(driver) else { return false };
        let (mut next_scan, now) = (lock(next_scan), Instant::now());
        if now < *next_scan {
            return false;
        }
        *next_scan = now + BETWEEN_SCANS;
        driver.attached().is_ok_and(|sticks| !sticks.is_empty())
    }
}
