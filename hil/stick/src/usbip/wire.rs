//! USB/IP's messages, as the kernel's `usbip_protocol` document lays them out.

use std::io::{self, Read, Write};

use edgerun_edgetpu::{Control, UsbError};

const SUBMIT: u32 = 1;
const UNLINK: u32 = 2;
const SUBMITTED: u32 = 3;
const UNLINKED: u32 = 4;

/// As much as Linux lets a program have in flight.
const MAX_LENGTH: usize = 16 << 20;

const EPIPE: i32 = 32;
const EPROTO: i32 = 71;
const EOVERFLOW: i32 = 75;
const ECONNRESET: i32 = 104;

/// A transfer that the host has started.
pub(super) struct Urb {
    pub(super) number: u32,
    /// With its top bit set if data goes to the host.
    pub(super) endpoint: u8,
    pub(super) setup: Control,
    /// The data, or room for it.
    pub(super) buffer: Vec<u8>,
    /// How much of the buffer has been moved.
    pub(super) moved: usize,
}

pub(super) enum Command {
    Submit(Urb),
    Unlink { number: u32, target: u32 },
}

impl Command {
    pub(super) fn read(stream: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; 48];
        stream.read_exact(&mut header)?;
        let words: [u32; 12] = std::array::from_fn(|index| u32::from_be_bytes(header.as_chunks().0[index]));
        let [.., request_type, request, value_low, value_high, index_low, index_high, _, _] = header;
        let (value, index) = (u16::from_le_bytes([value_low, value_high]), u16::from_le_bytes([index_low, index_high]));
        match words {
            [SUBMIT, number, _, is_in @ 0..2, endpoint @ 0..16, _, length, ..] if length as usize <= MAX_LENGTH => {
                let mut buffer = vec![0; length as usize];
                if is_in == 0 {
                    stream.read_exact(&mut buffer)?;
                }
                let (endpoint, setup) =
                    ((is_in << 7 | endpoint) as u8, Control { request_type, request, value, index });
                Ok(Self::Submit(Urb { number, endpoint, setup, buffer, moved: 0 }))
            }
            [UNLINK, number, _, _, _, target, ..] => Ok(Self::Unlink { number, target }),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "this is no USB/IP command")),
        }
    }
}

fn reply(stream: &mut impl Write, kind: u32, number: u32, errno: i32, length: usize, data: &[u8]) -> io::Result<()> {
    let words = [kind, number, 0, 0, 0, (-errno).cast_unsigned(), length as u32, 0, 0, 0, 0, 0];
    stream.write_all(&[words.map(u32::to_be_bytes).as_flattened(), data].concat())
}

impl Urb {
    pub(super) fn complete(&self, stream: &mut impl Write, outcome: Result<(), UsbError>) -> io::Result<()> {
        let errno = match outcome {
            Ok(()) => 0,
            Err(UsbError::Stall) => EPIPE,
            Err(UsbError::Overflow) => EOVERFLOW,
            Err(_) => EPROTO,
        };
        let data = if self.endpoint & 0x80 == 0 { &[] } else { &self.buffer[..self.moved] };
        reply(stream, SUBMITTED, self.number, errno, self.moved, data)
    }
}

pub(super) fn confirm_unlink(stream: &mut impl Write, number: u32, was_pending: bool) -> io::Result<()> {
    reply(stream, UNLINKED, number, if was_pending { ECONNRESET } else { 0 }, 0, &[])
}
