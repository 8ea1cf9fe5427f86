//! The faults that the chip reports on its interrupt endpoint, and their acknowledgement.

use core::time::Duration;

use super::registers::Registers;
use crate::error::Doing;
use crate::{Error, Inbound, Transport, UsbError};

pub(super) const THERMAL: u32 = 0x1a0dc;
pub(super) const SYSTEM_ERRORS: u32 = 0x1a33c;
pub(super) const SELF_TEST: u32 = 0x1a704;
pub(super) const BUS_MONITORS: [u32; 2] = [0x1a500, 0x1a600];
const ERROR_STATUS: u32 = 0x486f0;
const FIRST_ERROR_STATUS: u32 = 0x48700;

const FATAL: u32 = 1 << 0;
const THERMAL_SHUTDOWN: u32 = 1 << 1;
const BUS_ERROR: u32 = 1 << 2;
const SELF_TEST_ERROR: u32 = 1 << 3;
const THERMAL_WARNING: u32 = 1 << 4;

const DOING: &str = "listening for faults";

/// What the chip has reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    word: u32,
    /// The cause of a fatal error. The chip also raises that interrupt without one.
    status: u64,
}

impl Faults {
    pub(super) fn and(self, other: Self) -> Self {
        Self { word: self.word | other.word, status: self.status | other.status }
    }

    /// Whether the chip is hot, but still working.
    pub fn is_thermal_warning(self) -> bool {
        self.word & THERMAL_WARNING != 0
    }

    /// An error if any of them spoils results.
    pub fn as_error(self) -> Result<(), Error> {
        match self {
            Self { word, .. } if word & THERMAL_SHUTDOWN != 0 => Err(Error::Overheated),
            Self { word, status } if status != 0 || word & (BUS_ERROR | SELF_TEST_ERROR) != 0 => {
                Err(Error::Fault { word, status })
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn listen(transport: &mut impl Transport) -> Result<(), Error> {
    transport.queue(Inbound::Faults, 4).doing(DOING)
}

/// Acknowledges the words that have come, waiting up to `wait` for the first.
pub(super) fn service(transport: &mut impl Transport, mut wait: Duration) -> Result<Faults, Error> {
    /// A chip that keeps interrupting must not keep the caller.
    const MAX_WORDS: usize = 8;
    let mut faults = Faults::default();
    for _ in 0..MAX_WORDS {
        let word = match transport.receive(Inbound::Faults, core::mem::take(&mut wait)) {
            Err(UsbError::Timeout) => break,
            other => match *other.doing(DOING)? {
                [] => 0,
                [a, b, c, d] => u32::from_le_bytes([a, b, c, d]),
                _ => return Err(Error::Protocol("a report of faults came cut short")),
            },
        };
        listen(transport)?;
        match acknowledge(&mut Registers(transport), word) {
            Ok(status) => faults = faults.and(Faults { word, status }),
            // A chip that has shut down may answer nothing more, and the word says why.
            Err(error) => return Faults { word, status: 0 }.as_error().and(Err(error)),
        }
    }
    Ok(faults)
}

/// Handles each bit of `word`, and returns the cause of a fatal error.
fn acknowledge(registers: &mut Registers<impl Transport>, word: u32) -> Result<u64, Error> {
    let clear_if = |active: u32, clear: u32| move |value: u64| value | (value >> active & 1) << clear;
    if word & FATAL != 0 {
        let status = registers.read(ERROR_STATUS)?;
        if status != 0 {
            return Ok(status | registers.read(FIRST_ERROR_STATUS)?);
        }
        registers.write(0x4c068, 0)?;
    }
    if word & THERMAL_SHUTDOWN != 0 {
        registers.update(THERMAL, clear_if(30, 28))?;
        registers.write(0x4c078, 0)?;
    }
    if word & BUS_ERROR != 0 {
        for monitor in BUS_MONITORS {
            for error in [monitor + 0x40, monitor + 0x44] {
                if registers.read(error)? == 1 {
                    registers.write(monitor, 0)?;
                    registers.write(monitor, 1)?;
                }
            }
        }
        registers.write(0x4c088, 0)?;
    }
    if word & SELF_TEST_ERROR != 0 {
        // Their status bits clear when written back.
        registers.update(SELF_TEST, |value| value)?;
        registers.update(SYSTEM_ERRORS, |value| value)?;
        registers.write(0x4c098, 0)?;
    }
    if word & THERMAL_WARNING != 0 {
        registers.update(THERMAL, clear_if(31, 29))?;
        registers.write(0x4c0a8, 0)?;
    }
    Ok(0)
}
