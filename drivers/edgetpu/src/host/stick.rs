//! One open stick, shared by every model that uses it, and reopened in the background when it fails.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use edgerun_session::{DeviceError, PortPath, Trouble};

use super::bring_up::{BringUp, Opened, Progress, Site};
use super::seats::Seat;
use super::{Connection, Stage, trouble};
use crate::{Chip, ClockChange, Error, Link, Past, UsbError};

/// Attempts to reopen start at once and slow down to this, which is soon enough for a person who replugs a stick.
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(10);
/// How long a chip that shut itself down is left to cool.
const COOLING: Duration = Duration::from_secs(5);
/// How often the temperature is read while the chip is at work.
const BETWEEN_READINGS: Duration = Duration::from_secs(2);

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
    seat: Arc<Seat>,
    /// Held for as long as an inference takes. It is none exactly while there is an outage.
    chip: Mutex<Option<Awake>>,
    /// Has a lock of its own, so that asking never waits for an inference. Whoever takes both takes `chip` first.
    outage: Mutex<Option<Outage>>,
    outages: AtomicUsize,
    is_closing: AtomicBool,
}

/// A chip, from one opening to its closing or failure.
struct Awake {
    chip: Chip<Connection>,
    port: PortPath,
    /// Whether it was opened to end an outage, and has finished no inference since.
    is_on_trial: bool,
    next_reading: Option<Duration>,
}

impl Awake {
    fn new((chip, port): Opened, is_on_trial: bool) -> Self {
        Self { chip, port, is_on_trial, next_reading: None }
    }

    /// Whether it is time to read the temperature, counted from the first inference.
    fn is_due_for_reading(&mut self) -> bool {
        let now = self.chip.now();
        let is_due = self.next_reading.take_if(|next| now >= *next).is_some();
        self.next_reading.get_or_insert(now.saturating_add(BETWEEN_READINGS));
        is_due
    }
}

fn announce(port: PortPath, ClockChange { celsius, old_megahertz, new_megahertz }: ClockChange) {
    if new_megahertz <= old_megahertz {
        tracing::warn!(
            "the Coral stick at port {port} is at {celsius:.0} °C, so it runs at only {new_megahertz} MHz; give it air"
        );
    } else {
        tracing::info!(
            "the Coral stick at port {port} has cooled to {celsius:.0} °C, and runs at {new_megahertz} MHz again"
        );
    }
}

#[derive(Clone)]
struct Outage {
    error: DeviceError,
    /// How long to leave the stick alone.
    rest: Duration,
    /// Whether the last recovery did not hold.
    is_relapse: bool,
    resets_first: bool,
}

impl OpenStick {
    pub(super) fn open(
        site: &Arc<Site>,
        seat: &Arc<Seat>,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Self, DeviceError> {
        let bring_up = BringUp { site, seat, past: Past::Unknown, last_reset: &mut None, is_wanted: &|| true, report };
        let chip = Mutex::new(Some(Awake::new(bring_up.run(false)?, false)));
        let mut stick = Self {
            shared: Arc::new(Shared {
                site: Arc::clone(site),
                seat: Arc::clone(seat),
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
        self.shared.seat.port()
    }

    pub(super) fn site(&self) -> &Site {
        &self.shared.site
    }

    pub(super) fn status(&self) -> Result<(), DeviceError> {
        if self.shared.seat.is_inherited() {
            return Err(trouble::inherited_at(self.port()));
        }
        lock(&self.shared.outage).as_ref().map_or(Ok(()), |outage| Err(outage.error.clone()))
    }

    /// Has the chip do `work`, after whoever has it now. The outer error is the stick's, and the inner one the caller's.
    fn with_chip<R>(&self, work: impl FnOnce(&mut Awake) -> Result<R, Error>) -> Result<Result<R, Error>, DeviceError> {
        // A forked child must not wait for a lock that one of its parent's threads held.
        self.status()?;
        let mut slot = lock(&self.shared.chip);
        self.status()?;
        // The chip is put back only if the work returns, and has left it well.
        let mut awake = slot.take().ok_or_else(|| self.begin_outage(self.port(), Error::NeedsOpening, false))?;
        let outcome = work(&mut awake);
        let Awake { port, is_on_trial, .. } = awake;
        if awake.chip.take_thermal_warning() {
            tracing::warn!("the Coral stick at port {port} is hot; give it air, or lower its clock");
        }
        match outcome {
            Err(error) if awake.chip.has_failed() => {
                drop(awake);
                Err(self.begin_outage(port, error, is_on_trial))
            }
            outcome => {
                *slot = Some(awake);
                Ok(outcome)
            }
        }
    }

    /// Has the chip run an inference, as [`with_chip`](Self::with_chip) does, at a clock that suits its temperature.
    /// `invoke` also gets the port at which it was opened.
    pub(super) fn infer(
        &self,
        invoke: impl FnOnce(&mut Chip<Connection>, PortPath) -> Result<(), Error>,
    ) -> Result<Result<(), Error>, DeviceError> {
        self.with_chip(|awake| {
            if awake.is_due_for_reading() {
                self.shared.begin_phase(awake.port, "heat");
                awake.chip.regulate_heat()?.into_iter().for_each(|change| announce(awake.port, change));
            }
            invoke(&mut awake.chip, awake.port).inspect(|()| awake.is_on_trial = false)
        })
    }

    pub(super) fn link(&self) -> Result<Link, DeviceError> {
        self.with_chip(|awake| Ok(awake.chip.link()))?.map_err(|error| trouble::of(self.port(), error))
    }

    /// The inner error is that of a sensor without a reading.
    pub(super) fn temperature(&self) -> Result<Result<f32, Error>, DeviceError> {
        self.with_chip(|awake| {
            self.shared.begin_phase(awake.port, "temperature");
            awake.chip.temperature()
        })
    }

    pub(super) fn resets(&self) -> u64 {
        self.shared.outages.load(Ordering::Relaxed) as u64
    }

    fn begin_outage(&self, port: PortPath, cause: Error, is_relapse: bool) -> DeviceError {
        self.shared.outages.fetch_add(1, Ordering::Relaxed);
        let error = self.site().explain(port, Stage::Firmware, cause);
        tracing::warn!("{}; reopening it in the background", error.reason());
        *lock(&self.shared.outage) = Some(Outage {
            error: error.clone(),
            rest: if cause == Error::Overheated { COOLING } else { Duration::ZERO },
            is_relapse,
            // No reset mends heat, or a stick that is gone.
            resets_first: is_relapse && !matches!(cause, Error::Overheated | Error::Usb { cause: UsbError::Gone, .. }),
        });
        self.keeper.iter().for_each(|keeper| keeper.thread().unpark());
        error
    }
}

impl Shared {
    fn is_wanted(&self) -> bool {
        !self.is_closing.load(Ordering::SeqCst)
    }

    fn begin_phase(&self, port: PortPath, name: &str) {
        self.site.settings.trace.iter().for_each(|trace| trace.phase(port, name));
    }

    /// Sleeps until there is an outage, and then works to end it.
    fn keep(&self) {
        let mut last_reset = None;
        while self.is_wanted() {
            let outage = lock(&self.outage).clone();
            match outage {
                Some(outage) => {
                    last_reset = last_reset.filter(|_| outage.is_relapse);
                    self.reopen(&outage, &mut last_reset);
                }
                None => thread::park(),
            }
        }
    }

    fn reopen(&self, outage: &Outage, last_reset: &mut Option<Duration>) {
        let mut wait = outage.rest;
        let mut resets_first = outage.resets_first;
        loop {
            self.rest(wait);
            if !self.is_wanted() {
                return;
            }
            let Self { site, seat, .. } = self;
            let is_wanted = &|| self.is_wanted();
            let bring_up = BringUp { site, seat, past: Past::Failed, last_reset, is_wanted, report: &mut |_| {} };
            match bring_up.run(std::mem::take(&mut resets_first)) {
                Ok(opened) => {
                    let mut slot = lock(&self.chip);
                    *slot = Some(Awake::new(opened, true));
                    *lock(&self.outage) = None;
                    return tracing::info!("the Coral stick at port {} is open again", seat.port());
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
        if let Some(Awake { chip, port, .. }) = lock(&self.shared.chip).take() {
            self.shared.begin_phase(port, "close");
            // A chip that is left awake is put in order by the next program that opens it.
            if let Err(error) = chip.close() {
                tracing::debug!("the Coral stick at port {port} did not close: {error}");
            }
        }
    }
}
