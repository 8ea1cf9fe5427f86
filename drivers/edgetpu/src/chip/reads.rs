//! The reads of data that are queued ahead of the chip's results.
//!
//! A read ends when it is full, or at a short packet. One that asks for whole packets more than are still to come would
//! never end, so a long read is queued only for bytes that are sure to come. A read of one packet always ends, and one
//! that is left over just takes the first packet of the next results.

use super::power::chunk_length;
use crate::{Inbound, Link, MAX_QUEUED, Transport, UsbError};

/// The most reads that are queued, whatever a transport offers. At 1 ms a round trip, USB 2 needs about 160.
const MAX_READS: usize = 256;
/// The longest read, and the most that all may ask for, in packets of USB 3.
const MAX_READ_PACKETS: usize = 256;
const MAX_QUEUED_PACKETS: usize = 3 * MAX_READ_PACKETS;

/// How many reads to queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// A few, so that the messages before the results are not held up.
    Shallow,
    Full,
}

#[derive(Default)]
pub(super) struct Reads {
    /// The packets that each asks for, oldest first.
    queued: heapless::Deque<u16, MAX_READS>,
    packets: usize,
}

impl Reads {
    /// Queues what reads are missing for results of these `lengths`, which follow each other with no message between.
    pub(super) fn cover(
        &mut self,
        transport: &mut impl Transport,
        lengths: impl Iterator<Item = usize> + Clone,
        depth: Depth,
    ) -> Result<(), UsbError> {
        let packet = chunk_length(transport.link());
        // On USB 2 every chunk is a short packet, which ends its read.
        let longest = if transport.link() == Link::Usb3 { MAX_READ_PACKETS } else { 1 };
        let most = if depth == Depth::Full { transport.max_queued().clamp(1, MAX_READS) } else { MAX_QUEUED };
        // The chip may also send them as one stream, in fewer packets than each by itself takes.
        let sure_packets = lengths.clone().fold(0, usize::saturating_add) / packet;
        let mut earlier_packets = 0;
        for length in lengths {
            let whole_end = earlier_packets + length / packet;
            earlier_packets += length.div_ceil(packet);
            while self.packets < earlier_packets {
                let packets = whole_end.min(sure_packets).saturating_sub(self.packets).clamp(1, longest);
                if self.queued.len() >= most || self.packets + packets > MAX_QUEUED_PACKETS {
                    return Ok(());
                }
                transport.queue(Inbound::Data, packets * packet)?;
                let _ = self.queued.push_back(packets as u16);
                self.packets += packets;
            }
        }
        Ok(())
    }

    /// Forgets the oldest read, which has ended.
    pub(super) fn finish_oldest(&mut self) {
        self.packets -= usize::from(self.queued.pop_front().unwrap_or(0));
    }
}
