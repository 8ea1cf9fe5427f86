//! From whatever state a stick is in to an awake chip. It polls, and never sleeps while there is something to do.
//!
//! An attempt that fails is made again. If that fails too, the port is reset before a last one. That also resets the
//! stick's USB bridge, which no register does, but it can make a stick vanish, so it comes last and seldom.

use std::boxed::Box;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::vec::Vec;

use edgerun_session::{DeviceError, PortPath, Stick};

use super::firmware::{self, Firmware};
use super::seats::{Seat, Seats};
use super::stick::lock;
use super::{Attachment, Bus, Connection, EdgeTpuSettings, Stage, trouble};
use crate::chip::INTERFACE;
use crate::error::Doing;
use crate::{Chip, Error, Past, Settings, UsbError, boot};

const POLL: Duration = Duration::from_millis(10);
/// A stick usually takes 2 s to come back with its firmware. On a board that is starting, udev can take longer still.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);
/// A device is listed a moment before its file, its interface and its permissions are there.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);
/// A device that is pulled stays listed for a moment, in which its transfers fail as they do on a bad cable.
const DEPARTURE_TIMEOUT: Duration = Duration::from_millis(100);
const ATTEMPTS: u32 = 3;
/// For a stick that has given no answer since the last. Resets in a row have been seen to upset a Raspberry Pi 5.
const BETWEEN_RESETS: Duration = Duration::from_secs(30);

/// A bus, and how to run the sticks on it.
pub(super) struct Site {
    pub(super) bus: Arc<dyn Bus>,
    pub(super) settings: EdgeTpuSettings,
    seats: Mutex<Seats>,
    process: u32,
}

/// What happens on the way, for a diagnosis.
pub(super) enum Progress<'a> {
    Found(Attachment),
    Opened,
    Booting(&'a Firmware),
    Returned,
    Reset,
}

impl Site {
    pub(super) fn new(bus: Arc<dyn Bus>, settings: EdgeTpuSettings) -> Self {
        Self { bus, settings, seats: Mutex::default(), process: std::process::id() }
    }

    /// In a child of `fork`, the lock stays taken for good if one of the parent's threads had it.
    pub(super) fn seats(&self) -> Result<MutexGuard<'_, Seats>, DeviceError> {
        if self.process == std::process::id() {
            return Ok(lock(&self.seats));
        }
        let start = Instant::now();
        loop {
            match self.seats.try_lock() {
                Ok(seats) => return Ok(seats),
                Err(_) if start.elapsed() < SETTLE_TIMEOUT => std::thread::sleep(POLL),
                Err(_) => return Err(trouble::inherited("a Coral stick")),
            }
        }
    }

    /// The ports that have a stick, in order. One that is being booted keeps its place, and the others their numbers.
    pub(super) fn ports(&self) -> Result<Vec<PortPath>, DeviceError> {
        // Asked before and after the scan, or a stick could leave or come back in between and be in neither.
        let booting = || Ok(Vec::from_iter(self.seats()?.in_use().into_iter().filter(|seat| seat.is_booting())));
        let before: Result<_, DeviceError> = booting();
        let attached = self.scan()?;
        let away = before?.into_iter().chain(booting()?).map(|seat| seat.port());
        Ok(Vec::from_iter(BTreeSet::from_iter(attached.iter().map(|found| found.port).chain(away))))
    }

    /// The attached sticks, in the order of their ports.
    fn scan(&self) -> Result<Vec<Attachment>, DeviceError> {
        // Held during the scan, so that the seats never follow an older one.
        let mut seats = self.seats()?;
        let mut attached = self.bus.scan().map_err(trouble::no_bus)?;
        attached.sort_by_key(|attachment| attachment.port);
        seats.follow(&attached, self.bus.now());
        Ok(attached)
    }

    /// Puts in words the failure of the stick at `port`, which was running `stage`.
    pub(super) fn explain(&self, port: PortPath, stage: Stage, error: Error) -> DeviceError {
        match error {
            Error::Usb { doing, cause: UsbError::Io } if self.is_leaving(port, stage) => {
                trouble::of(port, Error::Usb { doing, cause: UsbError::Gone })
            }
            // A reset ends transfers just as an unplug does.
            Error::Usb { cause: UsbError::Gone, .. } if !self.is_leaving(port, stage) => trouble::was_reset(port),
            _ => trouble::of(port, error),
        }
    }

    fn is_leaving(&self, port: PortPath, stage: Stage) -> bool {
        let deadline = self.bus.now() + DEPARTURE_TIMEOUT;
        let is_it = |found: &Attachment| (found.port, found.stage) == (port, stage);
        while let Ok(attached) = self.bus.scan() {
            if !attached.iter().any(is_it) {
                return true;
            }
            if self.bus.now() >= deadline {
                break;
            }
            self.bus.pause(POLL);
        }
        false
    }
}

/// One try at getting the stick of a seat ready.
pub(super) struct BringUp<'a> {
    pub(super) site: &'a Site,
    pub(super) seat: &'a Seat,
    pub(super) past: Past,
    /// When its port was last reset, if it has given no answer since.
    pub(super) last_reset: &'a mut Option<Duration>,
    /// Asked between two looks at the bus.
    pub(super) is_wanted: &'a dyn Fn() -> bool,
    pub(super) report: &'a mut dyn FnMut(Progress),
}

/// A chip, and the port at which it was opened.
pub(super) type Opened = (Chip<Connection>, PortPath);

enum Setback {
    /// Talking to this stick failed.
    Stick(Attachment, Error),
    Other(DeviceError),
}

impl From<DeviceError> for Setback {
    fn from(error: DeviceError) -> Self {
        Self::Other(error)
    }
}

fn may_pass(error: Error) -> bool {
    use UsbError::{Io, Overflow, Stall, Timeout};
    matches!(
        error,
        Error::Usb { cause: Io | Overflow | Stall | Timeout, .. } | Error::Stuck { .. } | Error::Protocol(_)
    )
}

/// Whether `error` is of a kind that a reset mends: a bridge that is clogged, or a download that was broken off.
fn calls_for_reset(stage: Stage, error: Error) -> bool {
    match stage {
        Stage::Firmware => matches!(error, Error::Usb { cause: UsbError::Timeout, .. } | Error::Stuck { .. }),
        // After a whole download, a reset would start an image that has not been read back.
        Stage::Bootloader => crate::dfu::was_downloading(error),
    }
}

impl BringUp<'_> {
    /// Opens the stick. With `resets_first`, the registers are known not to mend it.
    pub(super) fn run(mut self, resets_first: bool) -> Result<Opened, DeviceError> {
        if let Some(found) = self.find().ok().filter(|found| resets_first && found.stage == Stage::Firmware) {
            self.reset(found);
        }
        let mut attempt = 1;
        loop {
            let (found, error) = match self.attempt() {
                Ok(opened) => {
                    self.seat.confirm();
                    return Ok(opened);
                }
                Err(Setback::Stick(found, error)) => (found, error),
                Err(Setback::Other(error)) => return Err(error),
            };
            if matches!(error, Error::Usb { cause: UsbError::Busy, .. }) && self.seat.take_back() {
                self.await_listing();
                continue;
            }
            let is_last = attempt == ATTEMPTS || !may_pass(error) || !(self.is_wanted)();
            if is_last {
                return Err(self.site.explain(found.port, found.stage, error));
            }
            self.site.bus.pause(POLL);
            if !self.is_listed(found) {
                return Err(self.site.explain(found.port, found.stage, error));
            }
            self.past = Past::Failed;
            attempt += 1;
            if attempt == ATTEMPTS && calls_for_reset(found.stage, error) {
                self.reset(found);
            }
        }
    }

    fn find(&self) -> Result<Attachment, DeviceError> {
        let attached = self.site.scan()?;
        let port = self.seat.port();
        let absent =
            || trouble::absent(Stick::Port(port), &Vec::from_iter(attached.iter().map(|other| other.port)), &[]);
        attached.iter().copied().find(|found| found.port == port).ok_or_else(absent)
    }

    fn is_listed(&self, attachment: Attachment) -> bool {
        self.site.bus.scan().is_ok_and(|attached| attached.contains(&attachment))
    }

    fn attempt(&mut self) -> Result<Opened, Setback> {
        let mut found = self.find()?;
        (self.report)(Progress::Found(found));
        let just_booted = found.stage == Stage::Bootloader;
        if just_booted {
            self.seat.set_booting(true);
            let returned = self.load_firmware(found).and_then(|()| Ok(self.await_return()?));
            self.seat.set_booting(false);
            found = returned?;
            self.past = Past::JustBooted;
            (self.report)(Progress::Returned);
        }
        let EdgeTpuSettings { clock, timeout, .. } = self.site.settings;
        let settings = Settings { clock, timeout, past: self.past };
        let chip = self.once_settled(found, &mut |connection, report| {
            if !just_booted {
                report(Progress::Opened);
            }
            Chip::open(connection, settings)
        })?;
        Ok((chip, found.port))
    }

    fn connect(&self, attachment: Attachment) -> Result<Connection, Error> {
        let settings = &self.site.settings;
        let connection = self.site.bus.connect(attachment).doing("opening it")?;
        Ok(match &settings.trace {
            Some(trace) => Box::new(trace.record(connection, attachment, settings, self.past)),
            None => connection,
        })
    }

    /// Resets the port, unless that was done lately or another program has the stick.
    fn reset(&mut self, found: Attachment) {
        let bus = &self.site.bus;
        if self.last_reset.is_some_and(|last| bus.now() < last + BETWEEN_RESETS) {
            return;
        }
        let Ok(mut connection) = self.connect(found) else { return };
        self.site.settings.trace.iter().for_each(|trace| trace.phase(found.port, "reset"));
        if connection.claim(INTERFACE).is_err() {
            return;
        }
        tracing::warn!("resetting port {}, as its Coral stick does not recover otherwise", found.port);
        *self.last_reset = Some(bus.now());
        let has_left = connection.reset().is_err();
        drop(connection);
        (self.report)(Progress::Reset);
        if has_left && self.site.is_leaving(found.port, found.stage) {
            self.await_listing();
        }
    }

    /// Gives the stick time to be back on the bus, in either stage.
    fn await_listing(&self) {
        let bus = &self.site.bus;
        let deadline = bus.now() + RETURN_TIMEOUT;
        while self.find().is_err() && bus.now() < deadline && (self.is_wanted)() {
            bus.pause(POLL);
        }
    }

    fn load_firmware(&mut self, found: Attachment) -> Result<(), Setback> {
        let named = self.site.settings.firmware.as_deref();
        // The download is part of each attempt, since a new bootloader can be opened before it can be claimed.
        let mut firmware = None;
        let booted = self.once_settled(found, &mut |mut connection, report| {
            let firmware = firmware.get_or_insert_with(|| {
                report(Progress::Opened);
                firmware::find(named).inspect(|firmware| announce(firmware, report))
            });
            match firmware {
                Ok(firmware) => boot(&mut connection, &firmware.bytes).map(Ok),
                Err(missing) => Ok(Err(missing.clone())),
            }
        });
        Ok(booted??)
    }

    fn await_return(&self) -> Result<Attachment, DeviceError> {
        let bus = &self.site.bus;
        let deadline = bus.now() + RETURN_TIMEOUT;
        loop {
            // A bus that cannot be read for a moment is no reason to give up.
            match self.find() {
                Ok(returned) if returned.stage == Stage::Firmware => return Ok(returned),
                // The bootloader stays listed for a moment after its reset.
                _ if bus.now() < deadline && (self.is_wanted)() => bus.pause(POLL),
                Ok(_) => return Err(trouble::did_not_start(self.seat.port())),
                Err(_) => return Err(trouble::did_not_return(self.seat.port())),
            }
        }
    }

    /// Connects and calls `open`, and tries again while the failure may only mean that the device is new.
    fn once_settled<R>(&mut self, attachment: Attachment, open: Open<R>) -> Result<R, Setback> {
        let bus = &self.site.bus;
        let deadline = bus.now() + if self.past == Past::JustBooted { RETURN_TIMEOUT } else { SETTLE_TIMEOUT };
        loop {
            let connection = self.connect(attachment);
            let has_connected = connection.is_ok();
            let error = match connection.and_then(|connection| open(connection, self.report)) {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            let is_gone = matches!(error, Error::Usb { cause: UsbError::Gone, .. });
            let may_be_early = match error {
                // After a failure the stick may have been plugged in again a moment ago.
                Error::Usb { cause: UsbError::Denied, .. } => self.past != Past::Unknown,
                _ => is_gone && self.is_listed(attachment),
            };
            if !may_be_early || bus.now() >= deadline || !(self.is_wanted)() {
                return Err(match may_be_early && is_gone && !has_connected {
                    true => trouble::out_of_reach(attachment.port).into(),
                    false => Setback::Stick(attachment, error),
                });
            }
            bus.pause(POLL);
        }
    }
}

type Open<'a, R> = &'a mut dyn FnMut(Connection, &mut dyn FnMut(Progress)) -> Result<R, Error>;

fn announce(firmware: &Firmware, report: &mut dyn FnMut(Progress)) {
    report(Progress::Booting(firmware));
    if !firmware.is_known {
        tracing::warn!(
            "{:?} is not the firmware that Google publishes, by its SHA-256; using it anyway",
            firmware.path
        );
    }
}
