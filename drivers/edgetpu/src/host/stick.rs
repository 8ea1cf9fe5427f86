//! One open stick, shared by every model that uses it, and reopened in the background when it fails.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use edgerun_session::{DeviceError, PortPath, Trouble};

use super::bring_up::{Progress, Site};
use super::{Connection, Stage, trouble};
use crate::{Chip, Error, Link, Past};

/// Attempts to reopen start at once and slow down to this, which is soon enough for a person who replugs a stick.
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(10);
/// How long a chip that shut itself down is left to cool.
const COOLING: Duration = Duration::from_secs(5);

/// The data under these locks is whole at every moment, so a panic elsewhere spoils nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct OpenStick {
    shared: Arc<Shared>,
    keeper: Option<JoinHandle<()>>,
}

struct Shared {
    site: Arc<Site>,
    port: PortPath,
    /// Held for as long as an inference takes. It is none exactly while there is an outage.
    chip: Mutex<Option<Chip<Connection>>>,
    /// Has a lock of its own, so that asking never waits for an inference. Whoever takes both takes `chip` first.
    outage: Mutex<Option<Outage>>,
    outages: AtomicUsize,
    is_closing: AtomicBool,
}

struct Outage {
    error: DeviceError,
    /// How long to leave the stick alone.
    rest: Duration,
}

impl OpenStick {
    pub(super) fn open(
        site: &Arc<Site>,
        port: PortPath,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Self, DeviceError> {
        let chip = Mutex::new(Some(site.bring_up(port, Past::Unknown, &|| true, report)?));
        let mut stick = Self {
            shared: Arc::new(Shared {
                site: Arc::clone(site),
                port,
                chip,
                outage: Mutex::new(None),
                outages: AtomicUsize::new(0),
                is_closing: AtomicBool::new(false),
            }),
            keeper: None,
        };
        let (shared, started) = (Arc::clone(&stick.shared), Arc::new(std::sync::Barrier::new(2)));
        let has_started = Arc::clone(&started);
        let keeper = thread::Builder::new().name("edgerun coral".into()).spawn(move || {
            has_started.wait();
            shared.keep();
        });
        let fix = "Raise the limit on threads or memory.";
        stick.keeper = Some(keeper.map_err(|error| {
            DeviceError::new(Trouble::Failed, &std::format!("cannot start a thread: {error}"), fix)
        })?);
        // A thread allocates as it starts, which must be over before the first inference.
        started.wait();
        Ok(stick)
    }

    pub(super) fn port(&self) -> PortPath {
        self.shared.port
    }

    pub(super) fn site(&self) -> &Site {
        &self.shared.site
    }

    pub(super) fn status(&self) -> Result<(), DeviceError> {
        lock(&self.shared.outage).as_ref().map_or(Ok(()), |outage| Err(outage.error.clone()))
    }

    /// Has the chip do `work`, after whoever has it now. The outer error is the stick's, and the inner one the caller's.
    pub(super) fn with_chip<R>(
        &self,
        work: impl FnOnce(&mut Chip<Connection>) -> Result<R, Error>,
    ) -> Result<Result<R, Error>, DeviceError> {
        let mut slot = lock(&self.shared.chip);
        self.status()?;
        // The chip is put back only if the work returns, and has left it well.
        let mut chip = slot.take().ok_or_else(|| self.begin_outage(Error::NeedsOpening))?;
        let outcome = work(&mut chip);
        if chip.take_thermal_warning() {
            tracing::warn!("the Coral stick at port {} is hot; give it air, or lower its clock", self.port());
        }
        match outcome {
            Err(error) if chip.has_failed() => {
                drop(chip);
                Err(self.begin_outage(error))
            }
            outcome => {
                *slot = Some(chip);
                Ok(outcome)
            }
        }
    }

    pub(super) fn link(&self) -> Result<Link, DeviceError> {
        self.with_chip(|chip| Ok(chip.link()))?.map_err(|error| trouble::of(self.port(), error))
    }

    pub(super) fn temperature(&self) -> Result<f32, DeviceError> {
        let reading = self.with_chip(|chip| {
            self.site().settings.trace.iter().for_each(|trace| trace.phase(self.port(), "temperature"));
            chip.temperature()
        });
        reading?.map_err(|error| trouble::of(self.port(), error))
    }

    pub(super) fn resets(&self) -> u64 {
        self.shared.outages.load(Ordering::Relaxed) as u64
    }

    fn begin_outage(&self, cause: Error) -> DeviceError {
        self.shared.outages.fetch_add(1, Ordering::Relaxed);
        let error = self.site().explain(self.port(), Stage::Firmware, cause);
        tracing::warn!("{}; reopening it in the background", error.reason());
        *lock(&self.shared.outage) = Some(Outage {
            error: error.clone(),
            rest: if cause == Error::Overheated { COOLING } else { Duration::ZERO },
        });
        self.keeper.iter().for_each(|keeper| keeper.thread().unpark());
        error
    }
}

impl Shared {
    fn is_wanted(&self) -> bool {
        !self.is_closing.load(Ordering::SeqCst)
    }

    /// Sleeps until there is an outage, and then works to end it.
    fn keep(&self) {
        while self.is_wanted() {
            let rest = lock(&self.outage).as_ref().map(|outage| outage.rest);
            match rest {
                Some(rest) => self.reopen(rest),
                None => thread::park(),
            }
        }
    }

    fn reopen(&self, mut wait: Duration) {
        loop {
            self.rest(wait);
            if !self.is_wanted() {
                return;
            }
            match self.site.bring_up(self.port, Past::Failed, &|| self.is_wanted(), &mut |_| {}) {
                Ok(chip) => {
                    let mut slot = lock(&self.chip);
                    (*slot, *lock(&self.outage)) = (Some(chip), None);
                    return tracing::info!("the Coral stick at port {} is open again", self.port);
                }
                Err(error) => self.note(error),
            }
            wait = (2 * wait).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        }
    }

    /// Waits in slices, so that closing is not held up.
    fn rest(&self, duration: Duration) {
        let (bus, slice) = (&self.site.bus, Duration::from_millis(100));
        let end = bus.now() + duration;
        while let Some(left) = end.checked_sub(bus.now()).filter(|left| !left.is_zero() && self.is_wanted()) {
            bus.pause(left.min(slice));
        }
    }

    /// Keeps the latest reason, and says so when it is one that only the user can mend.
    fn note(&self, error: DeviceError) {
        if let Some(outage) = &mut *lock(&self.outage) {
            if outage.error != error
                && !matches!(error.trouble(), Trouble::Absent | Trouble::Failed)
                && self.is_wanted()
            {
                tracing::warn!("{error}");
            }
            outage.error = error;
        }
    }
}

impl Drop for OpenStick {
    fn drop(&mut self) {
        self.shared.is_closing.store(true, Ordering::SeqCst);
        if let Some(keeper) = self.keeper.take() {
            keeper.thread().unpark();
            let _ = keeper.join();
        }
        if let Some(chip) = lock(&self.shared.chip).take() {
            self.site().settings.trace.iter().for_each(|trace| trace.phase(self.port(), "close"));
            // A chip that is left awake is put in order by the next program that opens it.
            if let Err(error) = chip.close() {
                tracing::debug!("the Coral stick at port {} did not close: {error}", self.port());
            }
        }
    }
}
