//! From whatever state a stick is in to an awake chip. It polls, and never sleeps while there is something to do.

use std::boxed::Box;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::vec::Vec;

use edgerun_session::{DeviceError, PortPath, Stick};

use super::firmware::{self, Firmware};
use super::stick::lock;
use super::{Attachment, Bus, Connection, EdgeTpuSettings, Stage, trouble};
use crate::error::Doing;
use crate::{Chip, Error, Past, Settings, UsbError, boot};

const POLL: Duration = Duration::from_millis(10);
/// A stick usually takes 2 s to come back with its firmware.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);
/// A device is listed a moment before its file, its interface and its permissions are there.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);
/// A device that is pulled stays listed for a moment, in which its transfers fail as they do on a bad cable.
const DEPARTURE_TIMEOUT: Duration = Duration::from_millis(100);

/// A bus, and how to run the sticks on it.
pub(super) struct Site {
    pub(super) bus: Arc<dyn Bus>,
    pub(super) settings: EdgeTpuSettings,
    /// The ports whose sticks are getting their firmware, and so may be off the bus.
    booting: Mutex<Vec<PortPath>>,
}

/// What happens on the way, for a diagnosis.
pub(super) enum Progress<'a> {
    Found(Attachment),
    Opened,
    Booting(&'a Firmware),
    Returned,
}

impl Site {
    pub(super) fn new(bus: Arc<dyn Bus>, settings: EdgeTpuSettings) -> Self {
        Self { bus, settings, booting: Mutex::default() }
    }

    /// The ports that have a stick, in order. One that is being booted keeps its place, and the others their numbers.
    pub(super) fn ports(&self) -> Result<Vec<PortPath>, DeviceError> {
        // Held during the scan, or a stick could come back between the two and be in neither.
        let booting = lock(&self.booting);
        let ports = BTreeSet::from_iter(self.scan()?.iter().map(|found| found.port).chain(booting.iter().copied()));
        Ok(Vec::from_iter(ports))
    }

    /// The attached sticks, in the order of their ports.
    fn scan(&self) -> Result<Vec<Attachment>, DeviceError> {
        let mut attached = self.bus.scan().map_err(trouble::no_bus)?;
        attached.sort_by_key(|attachment| attachment.port);
        Ok(attached)
    }

    /// Puts in words the failure of the stick at `port`, which was running `stage`.
    pub(super) fn explain(&self, port: PortPath, stage: Stage, error: Error) -> DeviceError {
        match error {
            Error::Usb { doing, cause: UsbError::Io } if self.is_leaving(port, stage) => {
                trouble::of(port, Error::Usb { doing, cause: UsbError::Gone })
            }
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

    fn connect(&self, attachment: Attachment, past: Past) -> Result<Connection, Error> {
        let connection = self.bus.connect(attachment).doing("opening it")?;
        Ok(match &self.settings.trace {
            Some(trace) => Box::new(trace.record(connection, attachment, &self.settings, past)),
            None => connection,
        })
    }

    /// Opens the stick at `port`. `is_wanted` is asked between two looks at the bus.
    pub(super) fn bring_up(
        &self,
        port: PortPath,
        past: Past,
        is_wanted: &dyn Fn() -> bool,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Chip<Connection>, DeviceError> {
        let attached = self.scan()?;
        let Some(&found) = attached.iter().find(|attachment| attachment.port == port) else {
            return Err(trouble::absent(Stick::Port(port), &Vec::from_iter(attached.iter().map(|other| other.port))));
        };
        report(Progress::Found(found));
        let just_booted = found.stage == Stage::Bootloader;
        let running = if just_booted {
            lock(&self.booting).push(port);
            let returned =
                self.load_firmware(found, past, is_wanted, report).and_then(|()| self.await_return(port, is_wanted));
            lock(&self.booting).retain(|&other| other != port);
            returned.inspect(|_| report(Progress::Returned))?
        } else {
            found
        };
        let past = if just_booted { Past::JustBooted } else { past };
        let settings = Settings { clock: self.settings.clock, timeout: self.settings.timeout, past };
        self.once_settled(running, past, is_wanted, &mut |connection| {
            if !just_booted {
                report(Progress::Opened);
            }
            Chip::open(connection, settings)
        })
    }

    fn load_firmware(
        &self,
        found: Attachment,
        past: Past,
        is_wanted: &dyn Fn() -> bool,
        report: &mut dyn FnMut(Progress),
    ) -> Result<(), DeviceError> {
        // The download is part of each attempt, since a new bootloader can be opened before it can be claimed.
        let mut firmware = None;
        self.once_settled(found, past, is_wanted, &mut |mut connection| match firmware
            .get_or_insert_with(|| self.find_firmware(report))
        {
            Ok(firmware) => boot(&mut connection, &firmware.bytes).map(Ok),
            Err(missing) => Ok(Err(missing.clone())),
        })?
    }

    /// For a bootloader that has been opened.
    fn find_firmware(&self, report: &mut dyn FnMut(Progress)) -> Result<Firmware, DeviceError> {
        report(Progress::Opened);
        let firmware = firmware::find(self.settings.firmware.as_deref())?;
        report(Progress::Booting(&firmware));
        if !firmware.is_known {
            tracing::warn!(
                "{:?} is not the firmware that Google publishes, by its SHA-256; using it anyway",
                firmware.path
            );
        }
        Ok(firmware)
    }

    fn await_return(&self, port: PortPath, is_wanted: &dyn Fn() -> bool) -> Result<Attachment, DeviceError> {
        let deadline = self.bus.now() + RETURN_TIMEOUT;
        loop {
            // A bus that cannot be read for a moment is no reason to give up.
            let attached = self.bus.scan().unwrap_or_default();
            match attached.into_iter().find(|attachment| attachment.port == port) {
                Some(returned) if returned.stage == Stage::Firmware => return Ok(returned),
                // The bootloader stays listed for a moment after its reset.
                _ if self.bus.now() < deadline && is_wanted() => self.bus.pause(POLL),
                Some(_) => return Err(trouble::did_not_start(port)),
                None => return Err(trouble::did_not_return(port)),
            }
        }
    }

    /// Connects and calls `open`, and tries again while the failure may only mean that the device is new.
    fn once_settled<R>(
        &self,
        attachment: Attachment,
        past: Past,
        is_wanted: &dyn Fn() -> bool,
        open: &mut dyn FnMut(Connection) -> Result<R, Error>,
    ) -> Result<R, DeviceError> {
        let (port, deadline) = (attachment.port, self.bus.now() + SETTLE_TIMEOUT);
        loop {
            let connection = self.connect(attachment, past);
            let has_connected = connection.is_ok();
            let error = match connection.and_then(&mut *open) {
                Ok(opened) => return Ok(opened),
                Err(error) => error,
            };
            let is_listed = || self.bus.scan().is_ok_and(|attached| attached.contains(&attachment));
            let may_be_early = match error {
                Error::Usb { cause: UsbError::Gone, .. } => is_listed(),
                // After a failure the stick may have been plugged in again a moment ago.
                Error::Usb { cause: UsbError::Denied, .. } => past != Past::Unknown,
                _ => false,
            };
            if !may_be_early || self.bus.now() >= deadline || !is_wanted() {
                let is_out_of_reach =
                    may_be_early && !has_connected && matches!(error, Error::Usb { cause: UsbError::Gone, .. });
                return Err(if is_out_of_reach {
                    trouble::out_of_reach(port)
                } else {
                    self.explain(port, attachment.stage, error)
                });
            }
            self.bus.pause(POLL);
        }
    }
}
