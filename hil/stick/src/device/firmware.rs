//! A stick whose firmware runs: it joins the endpoints to the registers and the compute core.

use std::sync::Arc;

use edgerun_edgetpu::{Control, Inbound, Link, UsbError};

use super::Outcome;
use super::descriptors::packet_length;
use super::engine::Engine;
use super::registers::{Alarm, Registers};
use crate::Violation;
use crate::programs::Programs;
use crate::record::Record;

pub(super) struct Firmware {
    link: Link,
    pub(super) registers: Registers,
    pub(super) engine: Engine,
    fault_word: u32,
    /// Nothing but unplugging helps.
    pub(super) is_wedged: bool,
    /// The bytes that were sent to a chip which does not take them.
    stuck: usize,
    heat: Option<Heat>,
}

/// More than this fills the bridge, which then answers no control transfer either.
const MOST_STUCK: usize = 32 << 10;
const OVERHEATED: f32 = 90.0;

/// A chip that is too hot.
struct Heat {
    /// How often the clock must be halved for it to cool.
    halvings: u32,
    /// The count of inferences that it gets right without that.
    last_inference: u64,
}

/// The address that a vendor request with `length` bytes of data names.
fn address(control: Control, request_type: u8, length: usize) -> Result<u32, Violation> {
    let address = u32::from(control.index) << 16 | u32::from(control.value);
    match (control.request, length) {
        _ if control.request_type != request_type => Err(Violation::UnknownRequest),
        (0, 8) | (1, 4) => Ok(address),
        _ => Err(Violation::BadRegister(address)),
    }
}

impl Firmware {
    pub(super) fn new(link: Link, programs: Arc<Programs>) -> Self {
        Self {
            link,
            registers: Registers::new(),
            engine: Engine::new(programs),
            fault_word: 0,
            is_wedged: false,
            stuck: 0,
            heat: None,
        }
    }

    pub(super) fn read(
        &mut self,
        control: Control,
        reply: &mut [u8],
        celsius: Option<f32>,
        record: &mut Record,
    ) -> Result<usize, Violation> {
        self.registers.celsius = if self.heat.is_some() { Some(OVERHEATED) } else { celsius };
        let was_awake = self.registers.is_awake();
        let value = self.registers.read(address(control, 0xc0, reply.len())?, reply.len())?;
        record.counters.wakes += u64::from(!was_awake && self.registers.is_awake());
        reply.copy_from_slice(&value.to_le_bytes()[..reply.len()]);
        Ok(reply.len())
    }

    pub(super) fn write(&mut self, control: Control, data: &[u8], record: &mut Record) -> Result<(), Violation> {
        let (address, was_awake) = (address(control, 0x40, data.len())?, self.registers.is_awake());
        let value = data.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
        self.registers.write(address, data.len(), value)?;
        if was_awake && !self.registers.is_awake() {
            self.engine.sleep(record);
            self.fault_word = 0;
            self.stuck = 0;
            self.heat = None;
        }
        self.cool();
        Ok(())
    }

    pub(super) fn raise(&mut self, alarm: Alarm) {
        self.registers.raise(alarm);
        self.fault_word |= alarm.word;
    }

    pub(super) fn heat_up(&mut self, record: &Record) {
        let halvings = (self.registers.halvings() + 1).min(2);
        self.heat = Some(Heat { halvings, last_inference: record.counters.inferences });
        self.cool();
    }

    fn cool(&mut self) {
        self.heat.take_if(|heat| self.registers.halvings() >= heat.halvings);
    }

    /// Whether it answers nothing until its port is reset.
    pub(super) fn is_clogged(&self) -> bool {
        self.stuck > MOST_STUCK
    }

    pub(super) fn clog(&mut self) {
        self.stuck = MOST_STUCK + 1;
    }

    /// Has `length` bytes pile up in the bridge, if the chip takes none.
    pub(super) fn pile_up(&mut self, length: usize) {
        self.stuck += if self.engine.is_hung() { length } else { 0 };
    }

    pub(super) fn take(&mut self, transfer: &[u8], record: &mut Record) -> Outcome<()> {
        if self.engine.is_hung() {
            self.pile_up(transfer.len());
            return Err(UsbError::Timeout);
        }
        if self.heat.as_ref().is_some_and(|heat| record.counters.inferences > heat.last_inference) {
            self.engine.overheat();
        }
        self.registers.check_running(self.link).and_then(|()| self.engine.take(transfer, record)).map_err(|violation| {
            record.flag(violation);
            self.is_wedged = violation == Violation::MessageBeforeOutputWasRead;
            if self.registers.is_awake() {
                self.engine.hang();
            }
            UsbError::Timeout
        })
    }

    /// The length of the next packet on `endpoint`.
    pub(super) fn next_packet(&self, endpoint: Inbound) -> Option<usize> {
        let chunk = if self.link == Link::Usb3 { 1024 } else { 256 };
        match endpoint {
            Inbound::Data => self.engine.next_burst().map(|burst| burst.remaining().min(chunk)),
            Inbound::Events => self.engine.events.front().map(|_| 16),
            Inbound::Faults => (self.fault_word != 0).then_some(4),
        }
    }

    /// Sends packets until one is short or `buffer` is full. `cut` shortens the first.
    pub(super) fn give(
        &mut self,
        endpoint: Inbound,
        buffer: &mut [u8],
        filled: &mut usize,
        mut cut: Option<usize>,
        record: &mut Record,
    ) -> Outcome<()> {
        loop {
            let whole = self.next_packet(endpoint).ok_or(UsbError::Timeout)?;
            let mut packet = [0; 1024];
            let packet = &mut packet[..cut.take().unwrap_or(whole)];
            match endpoint {
                Inbound::Data => self.engine.give(packet, record),
                Inbound::Events => {
                    let tag = self.engine.events.pop_front().unwrap_or_default();
                    // Only the low four bits are the tag.
                    packet.iter_mut().skip(12).for_each(|byte| *byte = 0xa0 | tag);
                }
                Inbound::Faults => {
                    packet.copy_from_slice(&std::mem::take(&mut self.fault_word).to_le_bytes()[..packet.len()]);
                }
            }
            let Some(room) = buffer[*filled..].get_mut(..packet.len()) else {
                record.flag(Violation::ReadTooSmall);
                return Err(UsbError::Overflow);
            };
            room.copy_from_slice(packet);
            *filled += packet.len();
            if packet.len() < packet_length(self.link) || *filled == buffer.len() {
                return Ok(());
            }
        }
    }
}
