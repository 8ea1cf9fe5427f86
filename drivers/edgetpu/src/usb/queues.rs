//! An open device, and the transfers that are in flight on each of its endpoints.

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};
use std::vec::Vec;

use rusb::{Context, DeviceHandle};

use super::BULK_OUT;
use super::transfer::Transfer;
use crate::{Inbound, Sending, UsbError};

/// How long the kernel gets to give cancelled transfers back.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
/// The reads of data that may be in flight.
pub(super) const MAX_READS: usize = 256;
/// The place of the writes, after the reads of each [`Inbound`].
const WRITES: usize = Inbound::ALL.len();

struct Queue {
    endpoint: u8,
    in_flight: VecDeque<Transfer>,
    idle: Vec<Transfer>,
    /// Whether it has stalled. It then refuses every transfer, even of the next program, until it is cleared.
    is_halted: bool,
}

impl Queue {
    fn new(endpoint: u8) -> Self {
        Self {
            endpoint,
            in_flight: VecDeque::with_capacity(MAX_READS),
            idle: Vec::with_capacity(MAX_READS),
            is_halted: false,
        }
    }

    /// Takes the smallest idle transfer that has room, or else the largest, so that few buffers grow.
    fn submit(&mut self, handle: &DeviceHandle<Context>, length: usize, data: &[u8]) -> Result<(), UsbError> {
        let fit = |index: &usize| (self.idle[*index].room() < length, self.idle[*index].room().abs_diff(length));
        let best = (0..self.idle.len()).min_by_key(fit);
        let mut transfer = best.map_or_else(Transfer::new, |index| Ok(self.idle.swap_remove(index)))?;
        transfer.submit(handle, self.endpoint, length, data)?;
        self.in_flight.push_back(transfer);
        Ok(())
    }

    /// The bytes that the oldest transfer has moved, if it is done.
    fn finish_oldest(&mut self) -> Result<&[u8], UsbError> {
        let done = self.in_flight.pop_front_if(|transfer| transfer.is_done()).ok_or(UsbError::Timeout)?;
        let bytes = self.idle.push_mut(done).bytes();
        self.is_halted |= bytes == Err(UsbError::Stall);
        bytes
    }
}

/// Once its buffers have grown to what the models need, it allocates nothing.
pub(super) struct Queues {
    handle: ManuallyDrop<DeviceHandle<Context>>,
    queues: [Queue; WRITES + 1],
    /// Whether a transfer was never given back, so that closing the device under it is not safe.
    has_lost_one: bool,
}

impl Queues {
    pub(super) fn new(handle: DeviceHandle<Context>) -> Self {
        let [data, events, faults] = Inbound::ALL.map(|endpoint| endpoint as u8);
        Self {
            handle: ManuallyDrop::new(handle),
            queues: [data, events, faults, BULK_OUT].map(Queue::new),
            has_lost_one: false,
        }
    }

    pub(super) fn handle(&self) -> &DeviceHandle<Context> {
        &self.handle
    }

    pub(super) fn queue_read(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        self.queues[endpoint.index()].submit(&self.handle, length, &[])
    }

    pub(super) fn receive(&mut self, endpoint: Inbound, timeout: Duration) -> Result<&[u8], UsbError> {
        let queue = &mut self.queues[endpoint.index()];
        if let Some(oldest) = queue.in_flight.front() {
            oldest.wait(self.handle.context(), timeout, None);
        }
        queue.finish_oldest()
    }

    pub(super) fn queue_write(&mut self, data: &[u8]) -> Result<(), UsbError> {
        self.queues[WRITES].submit(&self.handle, data.len(), data)
    }

    pub(super) fn await_write(&mut self, or_data: bool, timeout: Duration) -> Result<Sending, UsbError> {
        let read = self.queues[Inbound::Data.index()].in_flight.front().filter(|_| or_data);
        let Some(oldest) = self.queues[WRITES].in_flight.front() else { return Ok(Sending::Done) };
        if !oldest.wait(self.handle.context(), timeout, read) && read.is_some_and(Transfer::is_done) {
            return Ok(Sending::HasData);
        }
        self.queues[WRITES].finish_oldest().map(|_| Sending::Done)
    }

    pub(super) fn cancel(&mut self) {
        // The newest first, or one could start in the place of an older one.
        self.queues.iter().flat_map(|queue| &queue.in_flight).rev().for_each(Transfer::cancel);
        let start = Instant::now();
        for queue in &mut self.queues {
            for transfer in queue.in_flight.drain(..) {
                if transfer.wait(self.handle.context(), CANCEL_TIMEOUT.saturating_sub(start.elapsed()), None) {
                    queue.is_halted |= transfer.bytes() == Err(UsbError::Stall);
                    queue.idle.push(transfer);
                } else {
                    self.has_lost_one = true;
                }
            }
            // Only an endpoint with nothing in flight can be cleared. If that fails, it stalls again, and is tried again.
            if std::mem::take(&mut queue.is_halted) {
                let _ = self.handle.clear_halt(queue.endpoint);
            }
        }
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        self.cancel();
        // Freeing a transfer lets go of its device, which must still have its context.
        self.queues.iter_mut().for_each(|queue| queue.idle.clear());
        if self.has_lost_one {
            // The stick must at least be free for the next attempt.
            let _ = self.handle.release_interface(0);
        } else {
            // SAFETY: the handle is not used again.
            unsafe { ManuallyDrop::drop(&mut self.handle) };
        }
    }
}
