//! Waking the chip and putting it to sleep, with the accesses that Google's driver makes, in its order.

use core::fmt;
use core::str::FromStr;

use super::faults::{BUS_MONITORS, SELF_TEST, SYSTEM_ERRORS};
use super::registers::{Field, Registers};
use crate::{Error, Link, Transport};

/// How fast the chip runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Clock {
    /// `max`: 500 MHz. Google limits the air around it to 25 °C, and the case gets hot enough to burn.
    Max = 0x0,
    /// `standard`: 250 MHz, for air of up to 35 °C.
    #[default]
    Standard = 0x5,
    /// `medium`: 125 MHz.
    Medium = 0x6,
    /// `low`: 62.5 MHz.
    Low = 0xf,
}

const CLOCK_NAMES: [(&str, Clock); 4] =
    [("max", Clock::Max), ("standard", Clock::Standard), ("medium", Clock::Medium), ("low", Clock::Low)];

impl fmt::Display for Clock {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        CLOCK_NAMES.iter().filter(|(_, clock)| clock == self).try_for_each(|(name, _)| formatter.pad(name))
    }
}

/// A name that is no [`Clock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown clock; choose from: max, standard, medium, low")]
#[non_exhaustive]
pub struct UnknownClock;

impl FromStr for Clock {
    type Err = UnknownClock;

    /// Also takes `high` and `std`, which are libedgetpu's names for the standard clock.
    fn from_str(text: &str) -> Result<Self, UnknownClock> {
        let mut names = CLOCK_NAMES.into_iter().chain([("high", Self::Standard), ("std", Self::Standard)]);
        names.find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, clock)| clock).ok_or(UnknownClock)
    }
}

const CHIP_ID: u32 = 0x1a000;
const BULK_CREDITS: u32 = 0x1907c;
const INACTIVE_PHY_MODES: Field = Field::new(0x1a30c, 13, 8);
const CLOCK_GATE: Field = Field::new(0x1a314, 19, 18);
const GATED: u64 = 1;
const FORCED_ON: u64 = 2;

pub(super) const POWER: u32 = 0x1a318;
const POWER_STATE: Field = Field::new(POWER, 9, 8);
const POWER_REQUEST: Field = Field::new(POWER, 23, 22);
const CLOCKS: Field = Field::new(POWER, 31, 28);
const WAKE: u64 = 2;
const SLEEP: u64 = 3;
const AWAKE: u64 = 0;
const ASLEEP: u64 = 2;

const THERMAL_WARNING_ON: Field = Field::new(0x1a0d4, 31, 31);
const THERMAL_SHUTDOWN_ON: Field = Field::new(0x1a0d8, 31, 31);
const SELF_TEST_STATUS: Field = Field::new(SELF_TEST, 18, 16);
const SELF_TEST_MASK: Field = Field::new(SELF_TEST, 22, 20);
const BUS_ERROR_MASKS: [u32; 2] = [0x1a558, 0x1a658];

const DEEP_SLEEP_DELAYS: u32 = 0x40020;
const TILE_SELECTION: Field = Field::new(0x48788, 63, 0);
const ALL_TILES: u64 = 0x7f;
const IDLE_COUNTER: u32 = 0x4a000;
const CHUNK_LENGTH: u32 = 0x4c058;
const EVENT_KINDS: u32 = 0x4c148;
const SEPARATE_ENDPOINTS: u32 = 0x4c160;
const FATAL_ERROR_CONTROL: u32 = 0x4c060;
const INTERRUPT_CONTROLS: [u32; 4] = [0x4c070, 0x4c080, 0x4c090, 0x4c0a0];

/// The run controls of the scalar core and its queues, and those that every tile has.
const CORE_CONTROLS: [u32; 5] = [0x44018, 0x44158, 0x44198, 0x441d8, 0x44218];
const TILE_CONTROLS: [u32; 10] =
    [0x400c0, 0x40150, 0x40110, 0x40250, 0x40298, 0x402e0, 0x40328, 0x40190, 0x401d0, 0x40210];
const RUN: u64 = 1;
const HALT: u64 = 2;

/// The bytes after which the chip ends a packet. On USB 2 it must be less than a full one, to avoid a fault in the chip.
pub(super) fn chunk_length(link: Link) -> usize {
    if link == Link::Usb3 { 1024 } else { 256 }
}

/// `if_awake` runs when the chip was not put to sleep by whoever had it last.
pub(super) fn open<T: Transport>(
    registers: &mut Registers<T>,
    clock: Clock,
    if_awake: impl FnOnce(&mut T) -> Result<(), Error>,
) -> Result<(), Error> {
    registers.modify(INACTIVE_PHY_MODES, 0)?;
    if CLOCK_GATE.get(registers.read(CLOCK_GATE.address)?) == GATED {
        registers.modify(CLOCK_GATE, FORCED_ON)?;
    }
    sleep(registers, if_awake)?;
    registers.update(POWER, |word| CLOCKS.set(POWER_REQUEST.set(word, WAKE), clock as u64))?;
    registers.wait_for(POWER_STATE, AWAKE)?;
    registers.wait_for(Field::new(CORE_CONTROLS[0], 63, 0), 0)?;
    registers.write(IDLE_COUNTER, 1)?;
    select_all_tiles(registers)?;
    registers.write(DEEP_SLEEP_DELAYS, 0x1e02)?;
    registers.modify(CLOCK_GATE, GATED)?;
    registers.read(CHIP_ID)?;

    // Completion events only, and every message on one endpoint.
    registers.write(EVENT_KINDS, 0xf0)?;
    registers.write(SEPARATE_ENDPOINTS, 0)?;
    registers.write(CHUNK_LENGTH, chunk_length(registers.0.link()) as u64 / 8)?;
    set_running(registers, RUN)?;

    registers.write(FATAL_ERROR_CONTROL, 1)?;
    registers.write_each(&INTERRUPT_CONTROLS, 1)?;
    registers.modify(THERMAL_WARNING_ON, 1)?;
    registers.update(SELF_TEST, |word| SELF_TEST_MASK.set(SELF_TEST_STATUS.set(word, 0), 0))?;
    registers.modify(Field::new(SYSTEM_ERRORS, 19, 16), 0)?;
    registers.write_each(&BUS_MONITORS, 1)?;
    registers.write_each(&BUS_ERROR_MASKS, 3)?;
    registers.modify(THERMAL_SHUTDOWN_ON, 1)
}

pub(super) fn close(registers: &mut Registers<impl Transport>) -> Result<(), Error> {
    registers.write_each(&INTERRUPT_CONTROLS, 0)?;
    registers.modify(THERMAL_WARNING_ON, 0)?;
    registers.modify(SELF_TEST_MASK, 7)?;
    registers.modify(Field::new(SYSTEM_ERRORS, 19, 18), 3)?;
    registers.write_each(&BUS_MONITORS, 0)?;
    registers.write_each(&BUS_ERROR_MASKS, 0)?;
    registers.modify(THERMAL_SHUTDOWN_ON, 0)?;
    registers.write(FATAL_ERROR_CONTROL, 0)?;
    set_running(registers, HALT)?;
    sleep(registers, |_| Ok(()))
}

fn sleep<T: Transport>(
    registers: &mut Registers<T>,
    if_awake: impl FnOnce(&mut T) -> Result<(), Error>,
) -> Result<(), Error> {
    let word = registers.read(POWER)?;
    if POWER_REQUEST.get(word) == SLEEP {
        return Ok(());
    }
    if_awake(registers.0)?;
    registers.write(POWER, POWER_REQUEST.set(word, SLEEP))?;
    registers.wait_for(POWER_STATE, ASLEEP)?;
    registers.write(BULK_CREDITS, 0xf)?;
    registers.write(BULK_CREDITS, 0)
}

/// Waits for the selection to land, which later writes could otherwise overtake.
fn select_all_tiles(registers: &mut Registers<impl Transport>) -> Result<(), Error> {
    registers.write(TILE_SELECTION.address, ALL_TILES)?;
    registers.wait_for(TILE_SELECTION, ALL_TILES)
}

fn set_running(registers: &mut Registers<impl Transport>, state: u64) -> Result<(), Error> {
    registers.write_each(&CORE_CONTROLS, state)?;
    select_all_tiles(registers)?;
    registers.write_each(&TILE_CONTROLS, state)
}
