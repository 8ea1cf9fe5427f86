//! The chip's registers, and its sleep.

use std::collections::BTreeMap;

use edgerun_edgetpu::Link;

use crate::Violation;

const SENSOR_SETUP: u32 = 0x1a0d0;
const WARNING_SETUP: u32 = 0x1a0d4;
const SHUTDOWN_SETUP: u32 = 0x1a0d8;
const THERMAL: u32 = 0x1a0dc;
const POWER: u32 = 0x1a318;
const TILE_SELECTION: u32 = 0x48788;
const CHUNK_WORDS: u32 = 0x4c058;
const EVENT_KINDS: u32 = 0x4c148;
const MULTIPLE_ENDPOINTS: u32 = 0x4c160;
const FIRST_OF_CORE: u32 = 0x40000;

const SCALAR_RUN: [u32; 5] = [0x44018, 0x44158, 0x44198, 0x441d8, 0x44218];
const TILE_RUN: [u32; 10] = [0x400c0, 0x40110, 0x40150, 0x40190, 0x401d0, 0x40210, 0x40250, 0x40298, 0x402e0, 0x40328];

/// As hardware logs show them before the chip is opened.
const STARTING_VALUES: [(u32, u64); 8] = [
    // This one is made up, so that a change to the trim shows.
    (SENSOR_SETUP, SENSOR_TRIM),
    (0x1a000, 0x0219_089a),
    (WARNING_SETUP, 1),
    (0x1a30c, 0x000f_0059),
    (0x1a314, 0x0011_0000),
    (POWER, 0x50c5_025c),
    (0x1a33c, 0x000c_003f),
    (0x1a704, 0x0070_007f),
];
#[rustfmt::skip]
const STARTING_AT_ZERO: [u32; 29] = [
    0x1907c, SHUTDOWN_SETUP, THERMAL,
    // The bus monitors.
    0x1a500, 0x1a540, 0x1a544, 0x1a558, 0x1a600, 0x1a640, 0x1a644, 0x1a658,
    0x40020, 0x486f0, 0x48700, TILE_SELECTION, 0x4a000, CHUNK_WORDS, EVENT_KINDS, MULTIPLE_ENDPOINTS,
    // The control and the status of each interrupt.
    0x4c060, 0x4c068, 0x4c070, 0x4c078, 0x4c080, 0x4c088, 0x4c090, 0x4c098, 0x4c0a0, 0x4c0a8,
];

const SENSOR_TRIM: u64 = 0x0123_0b00;
const SENSOR_ON: u64 = 1 << 7;
/// What a sensor reads that is off or has not converted yet, and for how many looks it does so after it starts.
const NO_READING: u64 = 1023;
const LOOKS_WHILE_CONVERTING: u32 = 2;

/// A thermal interrupt.
#[derive(Clone, Copy)]
pub(super) struct Alarm {
    control: u32,
    setup: u32,
    active_bit: u32,
    pub(super) word: u32,
}

pub(super) const SHUTDOWN: Alarm = Alarm { control: 0x4c070, setup: SHUTDOWN_SETUP, active_bit: 30, word: 1 << 1 };
pub(super) const WARNING: Alarm = Alarm { control: 0x4c0a0, setup: WARNING_SETUP, active_bit: 31, word: 1 << 4 };

pub(super) struct Registers {
    values: BTreeMap<u32, u64>,
    is_awake: bool,
    /// Waking takes one look at the power register, so a driver that does not poll is caught.
    is_waking: bool,
    has_selected_tiles: bool,
    looks_at_sensor: u32,
    /// What the sensor measures, if it works.
    pub(super) celsius: Option<f32>,
}

impl Registers {
    pub(super) fn new() -> Self {
        let zeros = [&STARTING_AT_ZERO[..], &SCALAR_RUN, &TILE_RUN].concat().into_iter().map(|address| (address, 0));
        Self {
            values: zeros.chain(STARTING_VALUES).collect(),
            is_awake: false,
            is_waking: false,
            has_selected_tiles: false,
            looks_at_sensor: 0,
            celsius: None,
        }
    }

    pub(super) fn is_awake(&self) -> bool {
        self.is_awake
    }

    /// How often the core's clock of 500 MHz is halved.
    pub(super) fn halvings(&self) -> u32 {
        (self.values[&POWER] >> 28 & 3) as u32
    }

    fn look_at_sensor(&mut self) -> u64 {
        let is_on = self.values[&THERMAL] & 1 == 1
            && self.values[&SENSOR_SETUP] & SENSOR_ON != 0
            && self.values[&SHUTDOWN_SETUP] & 7 == 7;
        let celsius = self.celsius.filter(|_| is_on && self.looks_at_sensor >= LOOKS_WHILE_CONVERTING);
        self.looks_at_sensor = if is_on { self.looks_at_sensor.saturating_add(1) } else { 0 };
        celsius.map_or(NO_READING, |celsius| (662.0 - (celsius - 0.55) * 4.0).round() as u64)
    }

    fn check(&self, address: u32, width: usize) -> Result<u64, Violation> {
        let is_core = address >= FIRST_OF_CORE;
        let value = self.values.get(&address).filter(|_| width == if is_core { 8 } else { 4 });
        let value = *value.ok_or(Violation::BadRegister(address))?;
        if is_core && !self.is_awake { Err(Violation::CoreRegisterWhileAsleep(address)) } else { Ok(value) }
    }

    pub(super) fn read(&mut self, address: u32, width: usize) -> Result<u64, Violation> {
        let value = self.check(address, width)?;
        Ok(match address {
            POWER => {
                let state = if self.is_awake { 0 } else { 2 };
                self.is_awake |= std::mem::take(&mut self.is_waking);
                value & !0x300 | state << 8
            }
            THERMAL => value | self.look_at_sensor() << 16,
            TILE_SELECTION => {
                self.has_selected_tiles = value == 0x7f;
                value
            }
            _ => value,
        })
    }

    pub(super) fn write(&mut self, address: u32, width: usize, mut value: u64) -> Result<(), Violation> {
        let old = self.check(address, width)?;
        match address {
            POWER if value >> 22 & 3 == 3 => {
                (self.is_awake, self.is_waking, self.has_selected_tiles) = (false, false, false);
                self.values.range_mut(FIRST_OF_CORE..).for_each(|(_, value)| *value = 0);
            }
            POWER if value >> 22 & 3 == 2 => self.is_waking = !self.is_awake,
            // Bits 29:28 clear bits 31:30, which like the reading cannot be written.
            THERMAL => value = old & 0xc000_0000 & !(value << 2) | value & 0xffff,
            SENSOR_SETUP if value & !SENSOR_ON != SENSOR_TRIM => return Err(Violation::SensorTrimChanged),
            TILE_SELECTION => self.has_selected_tiles = false,
            _ if TILE_RUN.contains(&address) && !self.has_selected_tiles => {
                return Err(Violation::TilesNotSelected(address));
            }
            _ => {}
        }
        self.values.insert(address, value);
        Ok(())
    }

    /// Whether the chip can take a message.
    pub(super) fn check_running(&self, link: Link) -> Result<(), Violation> {
        if SCALAR_RUN.iter().chain(&TILE_RUN).any(|address| self.values[address] != 1) {
            return Err(Violation::MessageWhileNotRunning);
        }
        let chunk_words = if link == Link::Usb3 { 0x80 } else { 0x20 };
        let wanted = [(CHUNK_WORDS, chunk_words), (EVENT_KINDS, 0xf0), (MULTIPLE_ENDPOINTS, 0)];
        let wrong = wanted.into_iter().find(|(address, value)| self.values[address] != *value);
        wrong.map_or(Ok(()), |(address, _)| Err(Violation::Misconfigured(address)))
    }

    pub(super) fn is_armed(&self, alarm: Alarm) -> bool {
        self.values[&alarm.control] == 1 && self.values[&alarm.setup] >> 31 == 1
    }

    pub(super) fn raise(&mut self, alarm: Alarm) {
        *self.values.entry(THERMAL).or_default() |= 1 << alarm.active_bit;
    }
}
