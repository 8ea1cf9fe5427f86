//! The first release's use of the temperature sensor, which traces of format 2 hold and today's driver no longer makes.

use std::time::Duration;

use edgerun_edgetpu::{Control, Transport, UsbError};

const SETUP: u32 = 0x1_a0d0;
const POWER: u32 = 0x1_a0d8;
const THERMAL: u32 = 0x1_a0dc;
/// Bits 27 to 16 and 12 to 8 of [`SETUP`] were replaced, and bit 7 was set.
const SETUP_MASK: u32 = 0x0fff_1f80;
const SETUP_BITS: u32 = 0x0000_0c80;

/// The sensor during one opening of a stick.
#[derive(Default)]
pub(super) struct FirstSensor {
    is_on: bool,
}

impl FirstSensor {
    /// Makes the register accesses of one reading. The first switches the sensor on.
    pub(super) fn read(&mut self, transport: &mut impl Transport) -> Result<(), UsbError> {
        if !std::mem::replace(&mut self.is_on, true) {
            for (address, mask, bits) in [(SETUP, SETUP_MASK, SETUP_BITS), (POWER, 0b111, 0b111), (THERMAL, 1, 1)] {
                let word = read(transport, address)? & !mask | bits;
                transport.control_out(request(0x40, address), &word.to_le_bytes(), Duration::ZERO)?;
            }
        }
        read(transport, THERMAL).map(drop)
    }
}

/// For a register of 32 bits.
fn request(request_type: u8, address: u32) -> Control {
    Control { request_type, request: 1, value: address as u16, index: (address >> 16) as u16 }
}

fn read(transport: &mut impl Transport, address: u32) -> Result<u32, UsbError> {
    let mut word = [0; 4];
    let length = transport.control_in(request(0xc0, address), &mut word, Duration::ZERO)?;
    // The driver gave up on a value that came cut short, as on a lost stick.
    if length == word.len() { Ok(u32::from_le_bytes(word)) } else { Err(UsbError::Gone) }
}
