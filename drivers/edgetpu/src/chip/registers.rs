//! Register access: one control transfer each.

use crate::error::Doing;
use crate::transport::{CONTROL_TIMEOUT, Deadline};
use crate::{Control, Error, Transport};

/// Some bits of a register.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) address: u32,
    low: u32,
    mask: u64,
}

impl Field {
    /// Bits `high` down to `low`.
    pub(super) const fn new(address: u32, high: u32, low: u32) -> Self {
        Self { address, low, mask: u64::MAX >> (63 - (high - low)) << low }
    }

    pub(super) fn get(self, word: u64) -> u64 {
        (word & self.mask) >> self.low
    }

    pub(super) fn set(self, word: u64, value: u64) -> u64 {
        word & !self.mask | value << self.low
    }
}

pub(super) struct Registers<'a, T>(pub(super) &'a mut T);

/// The request for `address`, and the register's size. Those of the compute core are 64-bit.
fn request(request_type: u8, address: u32) -> (Control, usize) {
    let is_wide = address >= 0x4_0000;
    (
        Control { request_type, request: u8::from(!is_wide), value: address as u16, index: (address >> 16) as u16 },
        if is_wide { 8 } else { 4 },
    )
}

impl<T: Transport> Registers<'_, T> {
    pub(super) fn read(&mut self, address: u32) -> Result<u64, Error> {
        let ((control, size), mut word) = (request(0xc0, address), [0; 8]);
        if self.0.control_in(control, &mut word[..size], CONTROL_TIMEOUT).doing("reading a register")? != size {
            return Err(Error::Protocol("a register's value came cut short"));
        }
        Ok(u64::from_le_bytes(word))
    }

    pub(super) fn write(&mut self, address: u32, value: u64) -> Result<(), Error> {
        let (control, size) = request(0x40, address);
        self.0.control_out(control, &value.to_le_bytes()[..size], CONTROL_TIMEOUT).doing("writing a register")
    }

    pub(super) fn write_each(&mut self, addresses: &[u32], value: u64) -> Result<(), Error> {
        addresses.iter().try_for_each(|&address| self.write(address, value))
    }

    pub(super) fn update(&mut self, address: u32, change: impl FnOnce(u64) -> u64) -> Result<(), Error> {
        let word = self.read(address)?;
        self.write(address, change(word))
    }

    pub(super) fn modify(&mut self, field: Field, value: u64) -> Result<(), Error> {
        self.update(field.address, |word| field.set(word, value))
    }

    /// Reads until `field` has `value`. Each read takes a round trip, so there is nothing to sleep for.
    pub(super) fn wait_for(&mut self, field: Field, value: u64) -> Result<(), Error> {
        let deadline = Deadline::after(self.0, CONTROL_TIMEOUT);
        loop {
            let word = self.read(field.address)?;
            if field.get(word) == value {
                return Ok(());
            }
            deadline.remaining(self.0).map_err(|_| Error::Stuck { address: field.address, value: word })?;
        }
    }
}
