//! Loading the firmware, by DFU 1.1.

use crate::error::Doing;
use crate::transport::CONTROL_TIMEOUT;
use crate::{Control, Error, Transport};

/// The most that one transfer carries here. Sticks ask for 256 bytes.
const MAX_BLOCK: usize = 1024;
/// Sticks read their whole 32 KiB of memory back, so this only stops one that never ends.
const MAX_READ_BACK: usize = 1 << 17;

const DOWNLOAD: u8 = 1;
const UPLOAD: u8 = 2;
const GET_STATUS: u8 = 3;
const STATE_IDLE: u8 = 2;
const STATE_DOWNLOADING: u8 = 5;

const LOADING: &str = "loading the firmware";
const REFUSED: Error = Error::Protocol("the bootloader refused the firmware");

/// Whether [`boot`] gave `error` before the download was complete.
#[cfg(feature = "std")]
pub(crate) fn was_downloading(error: Error) -> bool {
    error == REFUSED || matches!(error, Error::Usb { doing: LOADING, .. })
}

/// Loads `firmware` into a stick that is in its bootloader, and resets it. It then leaves the bus, and comes back
/// under its other identity.
pub fn boot(transport: &mut (impl Transport + ?Sized), firmware: &[u8]) -> Result<(), Error> {
    let mut configuration = [0; 521];
    let get_configuration = Control { request_type: 0x80, request: 6, value: 0x200, index: 0 };
    let length = transport
        .control_in(get_configuration, &mut configuration, CONTROL_TIMEOUT)
        .doing("reading the bootloader's descriptors")?;
    let (interface, block_size) =
        find_interface(&configuration[..length]).ok_or(Error::Protocol("the bootloader has no DFU interface"))?;
    if firmware.is_empty() || firmware.len().div_ceil(block_size) >= u16::MAX.into() {
        return Err(Error::Protocol("the firmware file is empty or too long"));
    }
    transport.claim(interface).doing("claiming the bootloader")?;
    let request = |request_type, request, value| Control { request_type, request, value, index: interface.into() };

    // An empty block ends the download.
    for (block, number) in firmware.chunks(block_size).chain([&[][..]]).zip(0..=u16::MAX) {
        transport.control_out(request(0x21, DOWNLOAD, number), block, CONTROL_TIMEOUT).doing(LOADING)?;
        let mut status = [0; 6];
        let length = transport.control_in(request(0xa1, GET_STATUS, 0), &mut status, CONTROL_TIMEOUT).doing(LOADING)?;
        if (length, status[0], status[4]) != (6, 0, if block.is_empty() { STATE_IDLE } else { STATE_DOWNLOADING }) {
            return Err(REFUSED);
        }
    }

    let (mut block, mut unchecked) = ([0; MAX_BLOCK], firmware);
    for number in (0..=u16::MAX).take(MAX_READ_BACK / block_size) {
        let block = &mut block[..block_size];
        let length = transport
            .control_in(request(0xa1, UPLOAD, number), block, CONTROL_TIMEOUT)
            .doing("reading the firmware back")?;
        let common = length.min(unchecked.len());
        unchecked =
            unchecked.strip_prefix(&block[..common]).ok_or(Error::Protocol("the firmware was read back changed"))?;
        if length < block_size {
            break;
        }
    }
    if !unchecked.is_empty() {
        return Err(Error::Protocol("the firmware was read back cut short"));
    }
    transport.release(interface).doing("releasing the bootloader")?;
    // The device leaves the bus during the reset, which reports that as an error.
    let _ = transport.reset();
    Ok(())
}

/// The number of the DFU interface, and the size of its blocks.
fn find_interface(mut descriptors: &[u8]) -> Option<(u8, usize)> {
    let (mut interface, mut block_size) = (None, None);
    while let Some((descriptor, rest)) = descriptors
        .first()
        .filter(|&&length| length >= 2)
        .and_then(|&length| descriptors.split_at_checked(length.into()))
    {
        match *descriptor {
            [_, 4, number, _, 0, 0xfe, 1, ..] => interface = interface.or(Some(number)),
            [_, 0x21, _, _, _, low, high, ..] => {
                block_size = block_size.or(Some(usize::from(u16::from_le_bytes([low, high]))))
            }
            _ => {}
        }
        descriptors = rest;
    }
    Some((interface?, block_size.filter(|&size| size > 0)?.min(MAX_BLOCK)))
}
