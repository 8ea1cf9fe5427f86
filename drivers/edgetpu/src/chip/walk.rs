//! Running a program, by walking its hints.
//!
//! A message must never start while the data of an earlier hint is unread: that hangs the stick until it is unplugged.
//! So each read finishes before the walk goes on. All messages up to the next read are in flight together, with that read.
//!
//! Each wait has the whole time-out, so only a lack of progress ends a run.

use core::ops::Range;
use core::time::Duration;

use super::reads::{Depth, Reads};
use super::{Layout, Tensors};
use crate::error::Doing;
use crate::package::{Executable, Hint, Refusal};
use crate::transport::Deadline;
use crate::{Error, Inbound, Sending, Transport};

/// The longest write, which fills a round trip of 1 ms on USB 3, and the most that are in flight, by their number and their
/// bytes. With the reads, a stick stays within 2 MiB, as Linux allows all of them 16 MiB together.
const MAX_WRITE: usize = 512 << 10;
const MAX_WRITES: usize = 32;
const MAX_BYTES_IN_FLIGHT: usize = 2 * MAX_WRITE + MAX_WRITE / 4;
const EVENT_LENGTH: usize = 16;

const INSTRUCTIONS: u8 = 0;
const ACTIVATIONS: u8 = 1;
const PARAMETERS: u8 = 2;
const FIRST_INTERRUPT: u8 = 4;

const READING: &str = "reading results";
const WAITING: &str = "waiting for the program to finish";
/// By a message's tag.
const SENDING: [&str; 3] = ["sending instructions", "sending inputs", "sending weights"];

pub(super) struct Walk<'w, 'a, 'b, T> {
    pub(super) wire: Wire<'w, T>,
    pub(super) layout: &'w Layout,
    pub(super) tensors: &'w mut Tensors<'a, 'b>,
    pub(super) item: usize,
}

/// A transport, and what is in flight on it.
pub(super) struct Wire<'w, T> {
    transport: &'w mut T,
    timeout: Duration,
    reads: &'w mut Reads,
    /// The tag and the length of each write, oldest first.
    writes: heapless::Deque<(u8, u32), MAX_WRITES>,
}

/// Where in scratch a hint's data goes, if it is a read.
fn destination(layout: &Layout, hint: &Result<Hint, Refusal>) -> Option<Range<usize>> {
    match hint {
        Ok(Hint::Output(position, range)) => Some(layout.output(*position, range.clone())),
        Ok(Hint::ScratchFromChip(range)) => Some(range.clone()),
        _ => None,
    }
}

impl<'w, T: Transport> Wire<'w, T> {
    pub(super) fn new(transport: &'w mut T, reads: &'w mut Reads, timeout: Duration) -> Self {
        Self { transport, timeout, reads, writes: heapless::Deque::new() }
    }

    /// Starts a header and its payload, which go apart as in Google's driver.
    fn send(&mut self, tag: u8, payload: &[u8]) -> Result<(), Error> {
        let header = (u64::from(tag) << 32 | payload.len() as u64).to_le_bytes();
        for piece in [&header[..]].into_iter().chain(payload.chunks(MAX_WRITE)) {
            while self.writes.is_full() || self.bytes_in_flight() + piece.len() > MAX_BYTES_IN_FLIGHT {
                self.await_write(false)?;
            }
            self.transport.queue_send(piece, self.timeout).doing(SENDING[usize::from(tag)])?;
            let _ = self.writes.push_back((tag, piece.len() as u32));
        }
        Ok(())
    }

    fn bytes_in_flight(&self) -> usize {
        self.writes.iter().map(|&(_, length)| length as usize).sum()
    }

    /// Waits for the oldest write, and tells whether there was one and it is done.
    fn await_write(&mut self, or_data: bool) -> Result<bool, Error> {
        let Some(&(tag, _)) = self.writes.front() else { return Ok(false) };
        let sending = self.transport.await_send(or_data, self.timeout).doing(SENDING[usize::from(tag)])?;
        Ok(sending == Sending::Done && self.writes.pop_front().is_some())
    }

    /// Waits for all writes or, with `or_data`, until a read is done.
    fn await_writes(&mut self, or_data: bool) -> Result<(), Error> {
        while self.await_write(or_data)? {}
        Ok(())
    }

    fn read_event(&mut self, number: u8, expects_another: bool) -> Result<(), Error> {
        self.await_writes(false)?;
        let deadline = Deadline::after(self.transport, self.timeout);
        let mut timeout = self.timeout;
        loop {
            let event = self.transport.receive(Inbound::Events, timeout).doing(WAITING)?;
            let has_come = !event.is_empty();
            if has_come && (event.len() != EVENT_LENGTH || event[12] & 0xf != FIRST_INTERRUPT + number) {
                return Err(Error::Protocol("the chip sent an event that the program does not expect"));
            }
            if !has_come || expects_another {
                self.transport.queue(Inbound::Events, EVENT_LENGTH).doing(WAITING)?;
            }
            if has_come {
                return Ok(());
            }
            timeout = deadline.remaining(self.transport).doing(WAITING)?;
        }
    }

    /// Fills `results`, which are ranges of `scratch`. The endpoint is one stream, so a packet can reach from one into the
    /// next. A short or empty packet does not end one.
    fn read(
        &mut self,
        mut results: impl Iterator<Item = Range<usize>> + Clone,
        scratch: &mut [u8],
    ) -> Result<(), Error> {
        let mut range = 0..0;
        // Empty packets are no progress.
        let mut idle_until = None;
        loop {
            while range.is_empty() {
                let Some(next) = results.next() else { return self.await_writes(false) };
                range = next;
            }
            let lengths = [range.clone()].into_iter().chain(results.clone()).map(|range| range.len());
            self.reads.cover(self.transport, lengths, Depth::Full).doing(READING)?;
            self.await_writes(true)?;
            let timeout = idle_until.map_or(Ok(self.timeout), |end: Deadline| end.remaining(self.transport));
            let mut data = self.transport.receive(Inbound::Data, timeout.doing(READING)?).doing(READING)?;
            self.reads.finish_oldest();
            let is_progress = !data.is_empty();
            while !data.is_empty() {
                if range.is_empty() {
                    range = results.next().ok_or(Error::Protocol("the chip sent more results than the program has"))?;
                }
                let (part, rest) = data.split_at(data.len().min(range.len()));
                scratch[range.start..][..part.len()].copy_from_slice(part);
                range.start += part.len();
                data = rest;
            }
            idle_until =
                if is_progress { None } else { idle_until.or(Some(Deadline::after(self.transport, self.timeout))) };
        }
    }
}

impl<T: Transport> Walk<'_, '_, '_, T> {
    pub(super) fn run(&mut self, program: &Executable) -> Result<(), Error> {
        let Self { wire, layout, tensors, item } = self;
        let destination = |hint: Result<Hint, Refusal>| destination(layout, &hint);
        let mut hints = program.hints().filter(|hint| !matches!(hint, Ok(Hint::Fence))).peekable();
        wire.transport.queue(Inbound::Events, EVENT_LENGTH).doing(WAITING)?;
        let mut events_left = hints.clone().filter(|hint| matches!(hint, Ok(Hint::Interrupt(_)))).count();
        while hints.peek().is_some() {
            let results = hints.clone().map(destination).skip_while(Option::is_none).map_while(|range| range);
            let lengths = results.clone().map(|range| range.len());
            wire.reads.cover(wire.transport, lengths, Depth::Shallow).doing(READING)?;
            while let Some(hint) = hints.next_if(|hint| destination(hint.clone()).is_none()) {
                match hint? {
                    Hint::Instructions(bytes) => wire.send(INSTRUCTIONS, bytes)?,
                    Hint::Parameters(bytes) => wire.send(PARAMETERS, bytes)?,
                    Hint::Input(position, range) => {
                        wire.send(ACTIVATIONS, &layout.input(position, tensors, *item)[range])?
                    }
                    Hint::ScratchToChip(range) => wire.send(ACTIVATIONS, &tensors.scratch[range])?,
                    Hint::Interrupt(number) => {
                        events_left -= 1;
                        wire.read_event(number, events_left > 0)?;
                    }
                    Hint::Fence | Hint::Output(..) | Hint::ScratchFromChip(_) => {}
                }
            }
            let results = hints.clone().map_while(destination);
            wire.read(results, tensors.scratch)?;
            while hints.next_if(|hint| destination(hint.clone()).is_some()).is_some() {}
        }
        Ok(())
    }
}
