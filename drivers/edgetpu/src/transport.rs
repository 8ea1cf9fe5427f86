//! What the protocol needs from a USB stack.

use core::fmt;
use core::time::Duration;

/// The most reads that are queued on one endpoint, unless the transport has [room for more](Transport::max_queued).
pub const MAX_QUEUED: usize = 16;

/// The setup packet of a control transfer, but for its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of the USB standard")]
pub struct Control {
    pub request_type: u8,
    pub request: u8,
    pub value: u16,
    pub index: u16,
}

/// An endpoint that the chip sends on. Its value is its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Inbound {
    /// Bulk: outputs and scratch.
    Data = 0x81,
    /// Bulk: 16-byte events.
    Events = 0x82,
    /// Interrupt: a 4-byte word of faults.
    Faults = 0x83,
}

impl Inbound {
    /// All three, by [`Inbound::index`].
    pub const ALL: [Self; 3] = [Self::Data, Self::Events, Self::Faults];

    /// 0, 1 or 2.
    pub fn index(self) -> usize {
        self as usize - Self::Data as usize
    }
}

/// The speed of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Low or full speed, which the stick does not work at.
    Usb1,
    /// High speed.
    Usb2,
    /// SuperSpeed or more.
    Usb3,
}

impl fmt::Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Usb1 => "USB 1",
            Self::Usb2 => "USB 2",
            Self::Usb3 => "USB 3",
        })
    }
}

/// Why a USB call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the variants are")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum UsbError {
    #[error("no answer in time")]
    Timeout,
    #[error("the endpoint stalled")]
    Stall,
    #[error("more data came than was asked for")]
    Overflow,
    #[error("the device is gone")]
    Gone,
    #[error("permission denied")]
    Denied,
    #[error("another program is using the device")]
    Busy,
    #[error("an input or output error")]
    Io,
    #[error("the system's rules for devices forbid it")]
    Forbidden,
}

/// What ended a [wait for a write](Transport::await_send).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sending {
    /// The oldest write is done.
    Done,
    /// It is still under way, and a read on [`Inbound::Data`] is done.
    HasData,
}

/// An open USB device, and a clock. No call may block past its time-out, and none is ever zero but that of `receive`.
pub trait Transport {
    /// The speed of the connection.
    fn link(&self) -> Link;

    /// The time since any fixed moment.
    fn now(&self) -> Duration;

    /// Lets `duration` pass. Only the temperature sensor needs it.
    fn pause(&mut self, duration: Duration);

    /// Takes an interface for this program alone.
    fn claim(&mut self, interface: u8) -> Result<(), UsbError>;

    /// Gives an interface back.
    fn release(&mut self, interface: u8) -> Result<(), UsbError>;

    /// Resets the device's port.
    fn reset(&mut self) -> Result<(), UsbError>;

    /// A control transfer from the device. Returns the length of the reply.
    fn control_in(&mut self, control: Control, reply: &mut [u8], timeout: Duration) -> Result<usize, UsbError>;

    /// A control transfer of all of `data` to the device.
    fn control_out(&mut self, control: Control, data: &[u8], timeout: Duration) -> Result<(), UsbError>;

    /// One bulk transfer of all of `data` to endpoint 0x01.
    fn send(&mut self, data: &[u8], timeout: Duration) -> Result<(), UsbError>;

    /// Starts such a transfer behind those already started, from a copy of `data`. The driver starts all messages up to
    /// its next read, so that the link never waits for the host. By default it is [`send`](Self::send), which blocks.
    fn queue_send(&mut self, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        self.send(data, timeout)
    }

    /// Waits for the oldest write that was started and has not been reported done. With `or_data` it also returns when a
    /// read of data is done, since the chip may take no more until that read has been renewed.
    fn await_send(&mut self, or_data: bool, timeout: Duration) -> Result<Sending, UsbError> {
        let _ = (or_data, timeout);
        Ok(Sending::Done)
    }

    /// The most reads that it takes on [`Inbound::Data`], from [`MAX_QUEUED`] to 256. On USB 2 a read brings only 256
    /// bytes, so it takes many to fill a round trip.
    fn max_queued(&self) -> usize {
        MAX_QUEUED
    }

    /// Starts a read of up to `length` bytes, behind those already queued on `endpoint`. A transport may put the read off
    /// until `receive`, and may shorten it to a multiple of 1,024 bytes that it has room for.
    fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError>;

    /// Waits for the oldest read on `endpoint`, and returns its bytes. After a time-out the read is still queued.
    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError>;

    /// Drops every queued read and write.
    fn cancel(&mut self);
}

/// The moment by which something must be done.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Duration);

impl Deadline {
    pub(crate) fn after(transport: &(impl Transport + ?Sized), duration: Duration) -> Self {
        Self(transport.now().saturating_add(duration))
    }

    pub(crate) fn remaining(self, transport: &(impl Transport + ?Sized)) -> Result<Duration, UsbError> {
        Some(self.0.saturating_sub(transport.now())).filter(|left| !left.is_zero()).ok_or(UsbError::Timeout)
    }
}

/// How long any control transfer, or any wait for a register, may take.
pub(crate) const CONTROL_TIMEOUT: Duration = Duration::from_secs(1);
