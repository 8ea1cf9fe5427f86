//! The operating system's part: claims, queued reads and time-outs.

use std::collections::VecDeque;
use std::time::Duration;

use edgerun_edgetpu::host::{Attachment, Stage};
use edgerun_edgetpu::{Control, Inbound, Link, MAX_QUEUED, Transport, UsbError};

use crate::device::{BULK_OUT, Device, Outcome};
use crate::stick::Socket;
use crate::{Access, SimulatedStick, Violation};

/// What every transfer takes, so that a driver that polls for ever does reach its deadline.
const ROUND_TRIP: Duration = Duration::from_micros(10);

/// The reads of one endpoint. Each is put off until it is awaited, the strictest that [`Transport`] allows.
struct Reads {
    lengths: VecDeque<usize>,
    buffer: Vec<u8>,
    /// How much the oldest has got.
    filled: usize,
}

/// An open device file.
struct Handle {
    stick: SimulatedStick,
    generation: u64,
    has_claim: bool,
    now: Duration,
}

pub(crate) struct SimulatedConnection {
    handle: Handle,
    link: Link,
    reads: [Reads; 3],
}

impl Handle {
    fn with_socket<R>(&self, work: impl FnOnce(&mut Socket) -> Outcome<R>) -> Outcome<R> {
        let mut socket = self.stick.lock();
        if socket.device.generation() == self.generation { work(&mut socket) } else { Err(UsbError::Gone) }
    }

    fn is_held_by_another(&self, socket: &Socket) -> bool {
        !self.has_claim && (socket.access == Access::HeldByAnother || socket.claimed == Some(self.generation))
    }

    fn refuse<R>(&self, violation: Violation) -> Outcome<R> {
        self.stick.lock().device.record.flag(violation);
        Err(UsbError::Io)
    }

    fn check(&self, needs_claim: bool, timeout: Duration) -> Outcome<()> {
        if timeout.is_zero() {
            self.refuse(Violation::NoDeadline)
        } else if needs_claim && !self.has_claim {
            self.refuse(Violation::Unclaimed)
        } else {
            Ok(())
        }
    }

    fn transfer<R>(
        &mut self,
        endpoint: u8,
        timeout: Duration,
        work: impl FnOnce(&mut Device) -> Outcome<R>,
    ) -> Outcome<R> {
        let outcome = self.with_socket(|Socket { device, .. }| {
            work(device).inspect_err(|error| match error {
                UsbError::Timeout => device.record.counters.timed_out += timeout,
                // Clearing a halt is a transport's job.
                UsbError::Stall => device.clear_halt(endpoint),
                _ => {}
            })
        });
        self.now =
            self.now.saturating_add(if matches!(outcome, Err(UsbError::Timeout)) { timeout } else { ROUND_TRIP });
        outcome
    }
}

/// Standard requests need no claim.
fn needs_claim(control: Control) -> bool {
    control.request_type & 0x60 != 0
}

impl SimulatedConnection {
    pub(crate) fn open(stick: SimulatedStick, Attachment { stage, link, .. }: Attachment) -> Outcome<Self> {
        let socket = stick.lock();
        let generation = match (socket.access, stage) {
            _ if (socket.device.stage(), socket.device.link) != (Some(stage), link) => return Err(UsbError::Gone),
            (Access::ListedOnly, _) => return Err(UsbError::Gone),
            (Access::NoPermission, _) | (Access::BootloaderOnly, Stage::Firmware) => return Err(UsbError::Denied),
            _ => socket.device.generation(),
        };
        drop(socket);
        let reads =
            [(); 3].map(|()| Reads { lengths: VecDeque::with_capacity(MAX_QUEUED), buffer: Vec::new(), filled: 0 });
        Ok(Self { handle: Handle { stick, generation, has_claim: false, now: Duration::ZERO }, link, reads })
    }
}

impl Transport for SimulatedConnection {
    fn link(&self) -> Link {
        self.link
    }

    fn now(&self) -> Duration {
        self.handle.now
    }

    fn pause(&mut self, duration: Duration) {
        self.handle.now += duration;
        self.handle.stick.lock().device.record.counters.paused += duration;
    }

    fn claim(&mut self, interface: u8) -> Outcome<()> {
        self.handle.with_socket(|socket| match interface {
            0 if self.handle.is_held_by_another(socket) => Err(UsbError::Busy),
            0 if socket.access == Access::Settling => {
                socket.access = Access::Free;
                Err(UsbError::Gone)
            }
            0 => {
                socket.claimed = Some(self.handle.generation);
                Ok(())
            }
            _ => Err(UsbError::Gone),
        })?;
        self.handle.has_claim = true;
        Ok(())
    }

    fn release(&mut self, interface: u8) -> Outcome<()> {
        if interface != 0 || !self.handle.has_claim {
            return Err(UsbError::Gone);
        }
        self.cancel();
        self.handle.has_claim = false;
        self.handle.with_socket(|socket| {
            socket.claimed = None;
            Ok(())
        })
    }

    fn reset(&mut self) -> Outcome<()> {
        self.handle.with_socket(|socket| {
            if self.handle.is_held_by_another(socket) {
                socket.device.record.flag(Violation::ResetUnderAnother);
            }
            socket.device.reset()
        })
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], timeout: Duration) -> Outcome<usize> {
        self.handle.check(needs_claim(control), timeout)?;
        self.handle.transfer(0, timeout, |device| device.control_in(control, reply))
    }

    fn control_out(&mut self, control: Control, data: &[u8], timeout: Duration) -> Outcome<()> {
        self.handle.check(needs_claim(control), timeout)?;
        self.handle.transfer(0, timeout, |device| device.control_out(control, data))
    }

    fn send(&mut self, data: &[u8], timeout: Duration) -> Outcome<()> {
        self.handle.check(true, timeout)?;
        self.handle.transfer(BULK_OUT, timeout, |device| device.send(data))
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Outcome<()> {
        self.handle.check(true, Duration::MAX)?;
        self.handle.with_socket(|_| Ok(()))?;
        let reads = &mut self.reads[endpoint.index()];
        if reads.lengths.len() == MAX_QUEUED {
            return self.handle.refuse(Violation::BadQueue);
        }
        reads.buffer.resize(reads.buffer.len().max(length), 0);
        reads.lengths.push_back(length);
        Ok(())
    }

    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Outcome<&[u8]> {
        let Reads { lengths, buffer, filled } = &mut self.reads[endpoint.index()];
        let Some(&length) = lengths.front() else { return self.handle.refuse(Violation::BadQueue) };
        let outcome = self
            .handle
            .transfer(endpoint as u8, timeout, |device| device.read(endpoint, &mut buffer[..length], filled));
        if outcome == Err(UsbError::Timeout) {
            return Err(UsbError::Timeout);
        }
        lengths.pop_front();
        outcome.and(Ok(&buffer[..std::mem::take(filled)]))
    }

    fn cancel(&mut self) {
        for reads in &mut self.reads {
            reads.lengths.clear();
            reads.filled = 0;
        }
        let device = &mut self.handle.stick.lock().device;
        if self.handle.has_claim && device.generation() == self.handle.generation {
            device.abandon_reads();
        }
    }
}

impl Drop for SimulatedConnection {
    fn drop(&mut self) {
        let _ = self.release(0);
    }
}
