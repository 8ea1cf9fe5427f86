//! The temperature sensor, and the slowing of the core that keeps the chip cool.
//!
//! The thresholds, and the changing of the clock while the chip runs, are those of Google's PCIe driver (`apex_driver.c` in
//! gasket). The chip's own shutdown is left without a threshold, as libedgetpu leaves it.

use core::time::Duration;

use super::faults::THERMAL;
use super::power::{Clock, POWER};
use super::registers::{Field, Registers};
use crate::{Error, Transport};

const SENSOR_CLOCK: Field = Field::new(0x1a0d0, 7, 7);
const SENSOR_POWER: Field = Field::new(0x1a0d8, 2, 0);
const SENSOR_RUN: Field = Field::new(THERMAL, 0, 0);
const READING: Field = Field::new(THERMAL, 25, 16);
/// How often the core's clock of 500 MHz is halved.
const HALVINGS: Field = Field::new(POWER, 29, 28);
const MOST_HALVINGS: u8 = 3;

/// A sensor reads one of its two extremes until it has converted, which coral-usb-hwmon gives up to 120 ms on a real stick.
const NO_READINGS: [u64; 2] = [0, 1023];
const LOOKS: u32 = 12;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// Each of these halves the clock once more, until the chip is cooler than that by the margin.
const THRESHOLDS: [f32; 3] = [85.0, 90.0, 95.0];
const MARGIN: f32 = 5.0;

/// A change of the core's clock. A chip that gets hotter at its lowest clock has one that changes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClockChange {
    /// The temperature that called for it.
    pub celsius: f32,
    /// The clock before.
    pub old_megahertz: f32,
    /// The clock now.
    pub new_megahertz: f32,
}

pub(super) struct Thermostat {
    sensor_is_on: bool,
    /// Those of the clock that was chosen, and those for heat on top.
    chosen_halvings: u8,
    added_halvings: u8,
}

fn megahertz(halvings: u8) -> f32 {
    500.0 / f32::from(1u8 << halvings)
}

impl Thermostat {
    pub(super) fn new(clock: Clock) -> Self {
        Self { sensor_is_on: false, chosen_halvings: clock as u8 & MOST_HALVINGS, added_halvings: 0 }
    }

    /// The temperature in °C, if the sensor has one. The first call switches it on, and waits for it.
    pub(super) fn measure(&mut self, registers: &mut Registers<impl Transport>) -> Result<Option<f32>, Error> {
        let was_on = core::mem::replace(&mut self.sensor_is_on, true);
        if !was_on {
            registers.modify(SENSOR_CLOCK, 1)?;
            registers.modify(SENSOR_POWER, 7)?;
            registers.0.pause(Duration::from_micros(100));
            registers.modify(SENSOR_RUN, 1)?;
        }
        for look in 0..if was_on { 1 } else { LOOKS } {
            if look > 0 {
                registers.0.pause(BETWEEN_LOOKS);
            }
            let reading = READING.get(registers.read(THERMAL)?);
            if !NO_READINGS.contains(&reading) {
                return Ok(Some(((662 - reading as i32) * 250 + 550) as f32 / 1000.0));
            }
        }
        Ok(None)
    }

    /// Suits the clock to the temperature.
    pub(super) fn regulate(&mut self, registers: &mut Registers<impl Transport>) -> Result<Option<ClockChange>, Error> {
        let Some(celsius) = self.measure(registers)? else { return Ok(None) };
        let passed = |celsius: f32| THRESHOLDS.iter().filter(|&&threshold| celsius >= threshold).count() as u8;
        let old = self.halvings();
        let is_hotter = passed(celsius) > self.added_halvings;
        self.added_halvings = self.added_halvings.clamp(passed(celsius), passed(celsius + MARGIN));
        let new = self.halvings();
        if new == old && !is_hotter {
            return Ok(None);
        }
        registers.modify(HALVINGS, new.into())?;
        Ok(Some(ClockChange { celsius, old_megahertz: megahertz(old), new_megahertz: megahertz(new) }))
    }

    fn halvings(&self) -> u8 {
        (self.chosen_halvings + self.added_halvings).min(MOST_HALVINGS)
    }
}
