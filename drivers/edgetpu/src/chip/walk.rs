//! Running a program, by walking its hints.
//!
//! A message must never start while the data of an earlier hint is unread: that hangs the stick until it is unplugged.
//! So each read finishes before the walk goes on, though it is queued before the messages that precede it.

use core::ops::Range;

use super::power::chunk_length;
use super::{Layout, Tensors};
use crate::error::Doing;
use crate::package::{Executable, Hint, Refusal};
use crate::transport::Deadline;
use crate::{Error, Inbound, Link, MAX_QUEUED, Transport};

/// The largest transfer in either direction, well within what Linux lets a program have in flight.
const MAX_TRANSFER: usize = 1 << 20;
const EVENT_LENGTH: usize = 16;

const INSTRUCTIONS: u8 = 0;
const ACTIVATIONS: u8 = 1;
const PARAMETERS: u8 = 2;
const FIRST_INTERRUPT: u8 = 4;

const READING: &str = "reading results";
const WAITING: &str = "waiting for the program to finish";

pub(super) struct Walk<'w, 'a, 'b, T> {
    pub(super) transport: &'w mut T,
    pub(super) deadline: Deadline,
    pub(super) layout: &'w Layout,
    pub(super) tensors: &'w mut Tensors<'a, 'b>,
    pub(super) item: usize,
    /// The reads of data that are queued.
    pub(super) queued: usize,
}

/// Where in scratch a hint's data goes, if it is a read.
fn destination(layout: &Layout, hint: &Result<Hint, Refusal>) -> Option<Range<usize>> {
    match hint {
        Ok(Hint::Output(position, range)) => Some(layout.output(*position, range.clone())),
        Ok(Hint::ScratchFromChip(range)) => Some(range.clone()),
        _ => None,
    }
}

/// Sends a header and its payload. They go apart, so that the payload needs no copy.
fn send(transport: &mut impl Transport, deadline: Deadline, tag: u8, payload: &[u8]) -> Result<(), Error> {
    let header = (u64::from(tag) << 32 | payload.len() as u64).to_le_bytes();
    let sent = [&header[..]]
        .into_iter()
        .chain(payload.chunks(MAX_TRANSFER))
        .try_for_each(|piece| transport.send(piece, deadline.remaining(transport)?));
    sent.doing(["sending instructions", "sending inputs", "sending weights"][usize::from(tag)])
}

impl<T: Transport> Walk<'_, '_, '_, T> {
    pub(super) fn run(&mut self, program: &Executable) -> Result<(), Error> {
        let (layout, mut hints) = (self.layout, program.hints().peekable());
        self.transport.queue(Inbound::Events, EVENT_LENGTH).doing(WAITING)?;
        let mut events_left = hints.clone().filter(|hint| matches!(hint, Ok(Hint::Interrupt(_)))).count();
        let mut has_reads = true;
        loop {
            if self.queued == 0 && has_reads {
                let next_read = hints.clone().find_map(|hint| destination(layout, &hint));
                has_reads = next_read.is_some();
                self.queue_data(next_read.map_or(0, |range| range.len()))?;
            }
            let Some(hint) = hints.next() else { return Ok(()) };
            if let Some(range) = destination(layout, &hint) {
                // The endpoint is one stream, so a packet can reach into a read that follows directly.
                self.read(range, || {
                    while hints.next_if(|hint| matches!(hint, Ok(Hint::Fence))).is_some() {}
                    destination(layout, &hints.next_if(|hint| destination(layout, hint).is_some())?)
                })?;
                continue;
            }
            let (tag, payload) = match hint? {
                Hint::Instructions(bytes) => (INSTRUCTIONS, bytes),
                Hint::Parameters(bytes) => (PARAMETERS, bytes),
                Hint::Input(position, range) => (ACTIVATIONS, &layout.input(position, self.tensors, self.item)[range]),
                Hint::ScratchToChip(range) => (ACTIVATIONS, &self.tensors.scratch[range]),
                Hint::Interrupt(number) => {
                    events_left -= 1;
                    self.read_event(number, events_left > 0)?;
                    continue;
                }
                Hint::Fence | Hint::Output(..) | Hint::ScratchFromChip(_) => continue,
            };
            send(self.transport, self.deadline, tag, payload)?;
        }
    }

    /// Queues reads for the `missing` bytes of a hint, and none beyond: a read that asks for whole packets too many
    /// would never end.
    fn queue_data(&mut self, missing: usize) -> Result<(), Error> {
        let chunk = chunk_length(self.transport.link());
        // On USB 2 every chunk is a short packet, which ends its read, so only many reads keep the link busy.
        let (count, length) = match self.transport.link() {
            Link::Usb3 => (missing.min(1), missing.next_multiple_of(chunk).min(MAX_TRANSFER)),
            _ => (missing.div_ceil(chunk).min(MAX_QUEUED), chunk),
        };
        while self.queued < count {
            self.transport.queue(Inbound::Data, length).doing(READING)?;
            self.queued += 1;
        }
        Ok(())
    }

    /// Fills `range` of scratch, and as much of what `following` gives as the last packet reaches into. A short or empty
    /// packet does not end a hint.
    fn read(
        &mut self,
        mut range: Range<usize>,
        mut following: impl FnMut() -> Option<Range<usize>>,
    ) -> Result<(), Error> {
        while !range.is_empty() {
            self.queue_data(range.len())?;
            let timeout = self.deadline.remaining(self.transport).doing(READING)?;
            let mut data = self.transport.receive(Inbound::Data, timeout).doing(READING)?;
            self.queued -= 1;
            while !data.is_empty() {
                if range.is_empty() {
                    range = following().ok_or(Error::Protocol("the chip sent more results than the program has"))?;
                }
                let (part, rest) = data.split_at(data.len().min(range.len()));
                self.tensors.scratch[range.start..][..part.len()].copy_from_slice(part);
                (range.start, data) = (range.start + part.len(), rest);
            }
        }
        Ok(())
    }

    fn read_event(&mut self, number: u8, expects_another: bool) -> Result<(), Error> {
        loop {
            let timeout = self.deadline.remaining(self.transport).doing(WAITING)?;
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
        }
    }
}
