//! The machine's own USB, through libusb.

mod queues;
mod transfer;

use std::boxed::Box;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::vec::Vec;

use edgerun_session::PortPath;
use queues::Queues;
use rusb::{Context, Device, Speed, UsbContext};

use crate::host::{Attachment, Bus, Connection, Stage};
use crate::{Control, Inbound, Link, Sending, Transport, UsbError};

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

/// Whether a device cgroup refuses the device's file. It does so with EPERM, which libusb takes for an I/O error.
fn is_forbidden(device: &Device<Context>) -> bool {
    let file = std::format!("/dev/bus/usb/{:03}/{:03}", device.bus_number(), device.address());
    File::options().read(true).write(true).open(file).is_err_and(|error| error.raw_os_error() == Some(libc::EPERM))
}

impl Bus for UsbBus {
    fn scan(&self) -> Result<Vec<Attachment>, UsbError> {
        Ok(sticks()?.into_iter().map(|(attachment, _)| attachment).collect())
    }

    fn connect(&self, wanted: Attachment) -> Result<Connection, UsbError> {
        let (_, device) = sticks()?.into_iter().find(|(attachment, _)| *attachment == wanted).ok_or(UsbError::Gone)?;
        let handle = device.open().map_err(|error| match error {
            rusb::Error::Io if is_forbidden(&device) => UsbError::Forbidden,
            other => other.into(),
        })?;
        Ok(Box::new(UsbTransport { queues: Queues::new(handle), link: wanted.link }))
    }

    fn pcie_modules(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir("/dev").into_iter().flatten().flatten();
        let modules = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("apex_"));
        let mut files = Vec::from_iter(modules.map(|entry| entry.path()));
        files.sort();
        files
    }

    fn now(&self) -> Duration {
        now()
    }

    fn pause(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

struct UsbTransport {
    queues: Queues,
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
        Ok(self.queues.handle().claim_interface(interface)?)
    }

    fn release(&mut self, interface: u8) -> Result<(), UsbError> {
        Ok(self.queues.handle().release_interface(interface)?)
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        Ok(self.queues.handle().reset()?)
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], timeout: Duration) -> Result<usize, UsbError> {
        Ok(self.queues.handle().read_control(
            control.request_type,
            control.request,
            control.value,
            control.index,
            reply,
            bounded(timeout),
        )?)
    }

    fn control_out(&mut self, control: Control, data: &[u8], timeout: Duration) -> Result<(), UsbError> {
        let sent = self.queues.handle().write_control(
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
        self.queue_send(data, timeout)?;
        self.await_send(false, timeout).map(drop)
    }

    fn queue_send(&mut self, data: &[u8], _: Duration) -> Result<(), UsbError> {
        self.queues.queue_write(data)
    }

    fn await_send(&mut self, or_data: bool, timeout: Duration) -> Result<Sending, UsbError> {
        self.queues.await_write(or_data, timeout)
    }

    fn max_queued(&self) -> usize {
        queues::MAX_READS
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        self.queues.queue_read(endpoint, length)
    }

    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError> {
        self.queues.receive(endpoint, timeout)
    }

    fn cancel(&mut self) {
        self.queues.cancel();
    }
}
