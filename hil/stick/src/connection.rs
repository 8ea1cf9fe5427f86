//! The operating system's part: claims, queued transfers and time-outs.

use std::collections::VecDeque;
use std::time::Duration;

use edgerun_edgetpu::host::{Attachment, Stage};
use edgerun_edgetpu::{Control, Inbound, Link, MAX_QUEUED, Sending, Transport, UsbError};

use crate::device::{BULK_OUT, Device, Outcome};
use crate::stick::Socket;
use crate::timing::Clock;
use crate::{Access, SimulatedStick, Violation};

/// The reads of data that may be queued, as with libusb.
const MAX_DATA_READS: usize = 256;
/// Linux lets all programs together have 16 MiB in flight, and a machine may have eight sticks.
const MAX_IN_FLIGHT: usize = 2 << 20;

/// A transfer that has been started.
#[derive(Clone, Copy)]
struct Queued {
    length: usize,
    started: Duration,
    /// The count of port resets at that moment. Another one ends it.
    resets: u64,
}

/// The writes that have been started. Like reads, they are put off until they are awaited.
#[derive(Default)]
struct Writes {
    queued: VecDeque<Queued>,
    /// The data of them all.
    bytes: Vec<u8>,
    taken: usize,
    /// Whether the chip has the oldest, and has yet to say so.
    is_held: bool,
}

/// The reads of one endpoint. Each is put off until it is awaited, the strictest that [`Transport`] allows.
struct Reads {
    queued: VecDeque<Queued>,
    buffer: Vec<u8>,
    /// How much the oldest has got.
    filled: usize,
}

/// An open device file.
struct Handle {
    stick: SimulatedStick,
    generation: u64,
    has_claim: bool,
    clock: Clock,
}

pub(crate) struct SimulatedConnection {
    handle: Handle,
    link: Link,
    reads: [Reads; 3],
    writes: Writes,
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

    /// A transfer that starts now.
    fn start(&mut self, length: usize) -> Queued {
        let device = &mut self.stick.lock().device;
        self.clock.now = self.clock.now.saturating_add(std::mem::take(&mut device.time_lost));
        Queued { length, started: self.clock.now, resets: resets(device) }
    }

    /// Waits for `queued`. `work` does it, and returns the bytes that it moved.
    fn finish(
        &mut self,
        endpoint: u8,
        queued: Queued,
        timeout: Duration,
        work: impl FnOnce(&mut Device) -> Outcome<usize>,
    ) -> Outcome<usize> {
        let device = &mut self.stick.lock().device;
        if device.generation() != self.generation || resets(device) != queued.resets {
            return Err(UsbError::Gone);
        }
        let outcome = work(device);
        match outcome {
            Err(UsbError::Timeout) => {
                device.record.counters.timed_out += timeout;
                self.clock.now = self.clock.now.saturating_add(timeout);
            }
            // Clearing a halt is a transport's job.
            Err(UsbError::Stall) => device.clear_halt(endpoint),
            _ => device.record.counters.waited += self.clock.await_transfer(queued.started, outcome.unwrap_or(0)),
        }
        outcome
    }

    fn transfer(
        &mut self,
        endpoint: u8,
        timeout: Duration,
        work: impl FnOnce(&mut Device) -> Outcome<usize>,
    ) -> Outcome<usize> {
        let queued = self.start(0);
        self.finish(endpoint, queued, timeout, work)
    }
}

fn resets(device: &Device) -> u64 {
    device.record.counters.resets + device.record.counters.foreign_resets
}

/// Standard requests need no claim.
fn needs_claim(control: Control) -> bool {
    control.request_type & 0x60 != 0
}

impl SimulatedConnection {
    fn is_too_much(&self, length: usize) -> bool {
        let in_flight = self.reads.iter().flat_map(|reads| &reads.queued).chain(&self.writes.queued);
        in_flight.map(|transfer| transfer.length).sum::<usize>() + length > MAX_IN_FLIGHT
    }

    pub(crate) fn open(stick: SimulatedStick, Attachment { stage, link, .. }: Attachment) -> Outcome<Self> {
        let socket = stick.lock();
        let generation = match (socket.access, stage) {
            _ if (socket.device.stage(), socket.device.link) != (Some(stage), link) => return Err(UsbError::Gone),
            (Access::ListedOnly, _) => return Err(UsbError::Gone),
            (Access::NoCgroupRule, _) => return Err(UsbError::Forbidden),
            _ if !socket.device.denied_for.is_zero() => return Err(UsbError::Denied),
            (Access::NoPermission, _) | (Access::BootloaderOnly, Stage::Firmware) => return Err(UsbError::Denied),
            _ => socket.device.generation(),
        };
        let clock = Clock::new(socket.timing);
        drop(socket);
        let reads =
            [(); 3].map(|()| Reads { queued: VecDeque::with_capacity(MAX_DATA_READS), buffer: Vec::new(), filled: 0 });
        Ok(Self {
            handle: Handle { stick, generation, has_claim: false, clock },
            link,
            reads,
            writes: Writes::default(),
        })
    }
}

impl Transport for SimulatedConnection {
    fn link(&self) -> Link {
        self.link
    }

    fn now(&self) -> Duration {
        self.handle.clock.now.saturating_add(self.handle.stick.lock().device.time_lost)
    }

    fn pause(&mut self, duration: Duration) {
        self.handle.clock.now += duration;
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
        self.handle.transfer(0, timeout, |device| device.control_out(control, data).map(|()| data.len())).map(drop)
    }

    fn send(&mut self, data: &[u8], timeout: Duration) -> Outcome<()> {
        self.handle.check(true, timeout)?;
        self.handle.transfer(BULK_OUT, timeout, |device| device.send(data).map(|()| data.len())).map(drop)
    }

    fn queue_send(&mut self, data: &[u8], timeout: Duration) -> Outcome<()> {
        self.handle.check(true, timeout)?;
        self.handle.with_socket(|_| Ok(()))?;
        if self.is_too_much(data.len()) {
            return self.handle.refuse(Violation::BadQueue);
        }
        let Writes { queued, bytes, taken, .. } = &mut self.writes;
        bytes.drain(..std::mem::take(taken));
        bytes.extend(data);
        queued.push_back(self.handle.start(data.len()));
        Ok(())
    }

    fn await_send(&mut self, or_data: bool, timeout: Duration) -> Outcome<Sending> {
        self.handle.check(true, timeout)?;
        let Writes { queued, bytes, taken, is_held } = &mut self.writes;
        let Some(&oldest) = queued.front() else { return self.handle.refuse(Violation::BadQueue) };
        if !*is_held {
            let (data, behind) = bytes[*taken..].split_at(oldest.length);
            let send = |device: &mut Device| device.send(data).inspect_err(|_| device.pile_up(behind.len()));
            self.handle.finish(BULK_OUT, oldest, timeout, |device| send(device).map(|()| data.len()))?;
            *taken += oldest.length;
        }
        *is_held = self.handle.with_socket(|socket| Ok(socket.holds_writes && socket.device.has_output()))?;
        if !*is_held {
            queued.pop_front();
            return Ok(Sending::Done);
        }
        let can_read = or_data && !self.reads[Inbound::Data.index()].queued.is_empty();
        if can_read { Ok(Sending::HasData) } else { Err(UsbError::Timeout) }
    }

    fn max_queued(&self) -> usize {
        MAX_DATA_READS
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Outcome<()> {
        self.handle.check(true, Duration::MAX)?;
        self.handle.with_socket(|_| Ok(()))?;
        let is_too_much = self.is_too_much(length);
        let reads = &mut self.reads[endpoint.index()];
        let most = if endpoint == Inbound::Data { MAX_DATA_READS } else { MAX_QUEUED };
        if reads.queued.len() == most || is_too_much {
            return self.handle.refuse(Violation::BadQueue);
        }
        reads.buffer.resize(reads.buffer.len().max(length), 0);
        reads.queued.push_back(self.handle.start(length));
        Ok(())
    }

    fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Outcome<&[u8]> {
        let Reads { queued, buffer, filled } = &mut self.reads[endpoint.index()];
        let Some(&oldest) = queued.front() else { return self.handle.refuse(Violation::BadQueue) };
        let read = |device: &mut Device| device.read(endpoint, &mut buffer[..oldest.length], filled).map(|()| *filled);
        let outcome = self.handle.finish(endpoint as u8, oldest, timeout, read);
        if outcome == Err(UsbError::Timeout) {
            return Err(UsbError::Timeout);
        }
        queued.pop_front();
        outcome.and(Ok(&buffer[..std::mem::take(filled)]))
    }

    fn cancel(&mut self) {
        for reads in &mut self.reads {
            reads.queued.clear();
            reads.filled = 0;
        }
        self.writes = Writes::default();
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
