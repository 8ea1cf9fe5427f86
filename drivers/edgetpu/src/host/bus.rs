//! Where sticks are found.

use std::boxed::Box;
use std::path::PathBuf;
use std::time::Duration;
use std::vec::Vec;

use edgerun_session::PortPath;

use crate::{Control, Inbound, Link, Sending, Transport, UsbError};

/// What a stick is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its bootloader, as after every power-up.
    Bootloader,
    /// Its firmware.
    Firmware,
}

impl Stage {
    /// The USB vendor and product numbers that it shows.
    pub const fn ids(self) -> (u16, u16) {
        match self {
            Self::Bootloader => (0x1a6e, 0x089a),
            Self::Firmware => (0x18d1, 0x9302),
        }
    }
}

/// A stick on the bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    /// Its port, which stays the same when the firmware starts, except in some virtual machines.
    pub port: PortPath,
    /// What it is running.
    pub stage: Stage,
    /// The speed of its connection.
    pub link: Link,
}

/// An open stick. Dropping it drops its queued reads and releases its interfaces.
pub type Connection = Box<dyn Transport + Send>;

/// A machine's USB ports, and its clock.
pub trait Bus: Send + Sync {
    /// The sticks that are attached now, in any order.
    fn scan(&self) -> Result<Vec<Attachment>, UsbError>;

    /// Opens a stick without claiming or resetting it.
    fn connect(&self, attachment: Attachment) -> Result<Connection, UsbError>;

    /// The time since any fixed moment.
    fn now(&self) -> Duration;

    /// Waits between two looks at the bus.
    fn pause(&self, duration: Duration);

    /// The device files of PCIe and M.2 Corals. They are no sticks, and are only named in advice.
    fn pcie_modules(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

impl<T: Transport + ?Sized> Transport for Box<T> {
    fn link(&self) -> Link {
        (**self).link()
    }

    fn now(&self) -> Duration {
        (**self).now()
    }

    fn pause(&mut self, duration: Duration) {
        (**self).pause(duration);
    }

    fn claim(&mut self, interface: u8) -> Result<(), UsbError> {
        (**self).claim(interface)
    }

    fn release(&mut self, interface: u8) -> Result<(), UsbError> {
        (**self).release(interface)
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        (**self).reset()
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], timeout: Duration) -> Result<usize, UsbError> {
        (**self).control_in(control, reply, timeout)
    }

    fn control_out(&mut self, control: Control, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        (**self).control_out(control, data, timeout)
    }

    fn send(&mut self, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        (**self).send(data, timeout)
    }

    fn queue_send(&mut self, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        (**self).queue_send(data, timeout)
    }

    fn await_send(&mut self, or_data: bool, timeout: Duration) -> Result<Sending, UsbError> {
        (**self).await_send(or_data, timeout)
    }

    fn max_queued(&self) -> usize {
        (**self).max_queued()
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        (**self).queue(endpoint, length)
    }

    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError> {
        (**self).receive(endpoint, timeout)
    }

    fn cancel(&mut self) {
        (**self).cancel();
    }
}
