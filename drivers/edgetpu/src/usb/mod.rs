//! The machine's own USB, through libusb.

mod reads;

use std::boxed::Box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::vec::Vec;

use edgerun_session::PortPath;
use reads::Reads;
use rusb::{Context, Device, Speed, UsbContext};

use crate::host::{Attachment, Bus, Connection, Stage};
use crate::{Control, Inbound, Link, Transport, UsbError};

const BULK_OUT: u8 = 0x01;

impl From<rusb::Error> for UsbError {
    fn from(error: rusb::Error) -> Self {
        match error {
            rusb::Error::Timeout => Self::Timeout,
            rusb::Error::Pipe => Self::Stall,
            rusb::Error::Overflow => Self::Overflow,
            rusb::Error::NoDevice | rusb::Error::NotFound => Self::Gone,
            rusb::Error::Access => Self::Denied,
            rusb::Error::Busy => Self::Busy,
            _ => Self::Io,
        }
    }
}

fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// libusb counts whole milliseconds in 32 bits, and takes none to mean for ever.
fn bounded(timeout: Duration) -> Duration {
    timeout.clamp(Duration::from_millis(1), Duration::from_secs(24 * 3600))
}

pub(crate) struct UsbBus;

/// The sticks that are attached. Each look has a new context: without udevd, an old one never learns of new devices.
fn sticks() -> Result<Vec<(Attachment, Device<Context>)>, UsbError> {
    let describe = |device: Device<Context>| {
        let descriptor = device.device_descriptor().ok()?;
        let stage = [Stage::Bootloader, Stage::Firmware]
            .into_iter()
            .find(|stage| stage.ids() == (descriptor.vendor_id(), descriptor.product_id()))?;
        let link = match device.speed() {
            Speed::Low | Speed::Full => Link::Usb1,
            Speed::High => Link::Usb2,
            Speed::Unknown if descriptor.usb_version().major() < 3 => Link::Usb2,
            _ => Link::Usb3,
        };
        Some((
            Attachment { port: PortPath::new(device.bus_number(), &device.port_numbers().ok()?)?, stage, link },
            device,
        ))
    };
    Ok(Context::new()?.devices()?.iter().filter_map(describe).collect())
}

impl Bus for UsbBus {
    fn scan(&self) -> Result<Vec<Attachment>, UsbError> {
        Ok(sticks()?.into_iter().map(|(attachment, _)| attachment).collect())
    }

    fn connect(&self, wanted: Attachment) -> Result<Connection, UsbError> {
        let (_, device) = sticks()?.into_iter().find(|(attachment, _)| *attachment == wanted).ok_or(UsbError::Gone)?;
        Ok(Box::new(UsbTransport { reads: Reads::new(device.open()?), link: wanted.link }))
    }

    fn now(&self) -> Duration {
        now()
    }

    fn pause(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

struct UsbTransport {
    reads: Reads,
    link: Link,
}

impl Transport for UsbTransport {
    fn link(&self) -> Link {
        self.link
    }

    fn now(&self) -> Duration {
        now()
    }

    fn pause(&mut self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn claim(&mut self, interface: u8) -> Result<(), UsbError> {
        Ok(self.reads.handle().claim_interface(interface)?)
    }

    fn release(&mut self, interface: u8) -> Result<(), UsbError> {
        Ok(self.reads.handle().release_interface(interface)?)
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        Ok(self.reads.handle().reset()?)
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], timeout: Duration) -> Result<usize, UsbError> {
        Ok(self.reads.handle().read_control(
            control.request_type,
            control.request,
            control.value,
            control.index,
            reply,
            bounded(timeout),
        )?)
    }

    fn control_out(&mut self, control: Control, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        let sent = self.reads.handle().write_control(
            control.request_type,
            control.request,
            control.value,
            control.index,
            data,
            bounded(timeout),
        )?;
        if sent == data.len() { Ok(()) } else { Err(UsbError::Io) }
    }

    fn send(&mut self, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        match self.reads.handle().write_bulk(BULK_OUT, data, bounded(timeout)) {
            Ok(sent) if sent == data.len() => Ok(()),
            // rusb reports a transfer that timed out half-way as a short one.
            Ok(_) => Err(UsbError::Timeout),
            Err(rusb::Error::Pipe) => {
                self.reads.note_stall(BULK_OUT);
                Err(UsbError::Stall)
            }
            Err(other) => Err(other.into()),
        }
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        self.reads.queue(endpoint, length)
    }

    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError> {
        self.reads.receive(endpoint, timeout)
    }

    fn cancel(&mut self) {
        self.reads.cancel();
    }
}
