//! The bootloader: DFU 1.1.

use edgerun_edgetpu::Control;

use crate::Violation;

/// The length of Google's firmware. The simulated bootloader starts any image of this length.
pub const FIRMWARE_LENGTH: usize = 10_783;
pub(super) const BLOCK: usize = 256;
/// An upload returns all of the memory, not only the image.
const MEMORY: usize = 32 * 1024;

const IDLE: u8 = 2;
const DOWNLOADING: u8 = 5;

#[derive(Default)]
pub(super) struct Bootloader {
    image: Vec<u8>,
    is_complete: bool,
    owes_status: bool,
    next_upload: usize,
}

impl Bootloader {
    /// Whether a reset would start the firmware.
    pub(super) fn is_loaded(&self) -> bool {
        self.is_complete && !self.owes_status
    }

    /// Whether a download was broken off. DFU 1.1 lets none start over before an abort or a reset.
    pub(super) fn is_interrupted(&self) -> bool {
        !self.image.is_empty() && !self.is_loaded()
    }

    pub(super) fn write(&mut self, control: Control, block: &[u8]) -> Result<(), Violation> {
        let Control { request_type: 0x21, request: 1, value, index: 0 } = control else {
            return Err(Violation::UnknownRequest);
        };
        if value == 0 {
            *self = Self::default();
        }
        let is_next = usize::from(value) == self.image.len().div_ceil(BLOCK) && !self.owes_status && !self.is_complete;
        let fits = match block.len() {
            0 => self.image.len() == FIRMWARE_LENGTH,
            length => length <= BLOCK && self.image.len().is_multiple_of(BLOCK),
        };
        if !is_next || !fits {
            return Err(Violation::BadDownload);
        }
        self.image.extend(block);
        (self.is_complete, self.owes_status) = (block.is_empty(), true);
        Ok(())
    }

    pub(super) fn read(&mut self, control: Control, reply: &mut [u8]) -> Result<usize, Violation> {
        match control {
            Control { request_type: 0xa1, request: 3, value: 0, index: 0 } if reply.len() == 6 => {
                self.owes_status = false;
                let state = if self.is_complete || self.image.is_empty() { IDLE } else { DOWNLOADING };
                reply.copy_from_slice(&[0, 0, 0, 0, state, 0]);
                Ok(6)
            }
            Control { request_type: 0xa1, request: 2, value, index: 0 } => {
                let number = usize::from(value);
                if !self.is_loaded() || reply.len() != BLOCK || ![0, self.next_upload].contains(&number) {
                    return Err(Violation::BadDownload);
                }
                self.next_upload = number + 1;
                let addresses = number * BLOCK..MEMORY.min(self.next_upload * BLOCK);
                for (byte, address) in reply.iter_mut().zip(addresses.clone()) {
                    *byte = self.image.get(address).copied().unwrap_or(0xff);
                }
                Ok(addresses.len())
            }
            _ => Err(Violation::UnknownRequest),
        }
    }
}
