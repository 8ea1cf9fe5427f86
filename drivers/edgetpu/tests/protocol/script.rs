//! A stick that answers with the packets that a test gives it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use edgerun_edgetpu::{Control, Inbound, Link, Transport, UsbError};

const POWER: (u16, u16) = (1, 0xa318);
const FINISHED: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0];

#[derive(Default)]
pub struct Script {
    pub packets: VecDeque<Vec<u8>>,
    registers: HashMap<(u16, u16), u64>,
    transfers: Vec<Vec<u8>>,
    packet: Vec<u8>,
}

impl Script {
    /// The payloads of the messages with tag 1 since the last call.
    pub fn take_activations(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.transfers)
            .chunks(2)
            .filter(|message| message[0][4] == 1)
            .map(|message| message[1].clone())
            .collect()
    }
}

impl Transport for Script {
    fn link(&self) -> Link {
        Link::Usb3
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }

    fn pause(&mut self, _: Duration) {}

    fn claim(&mut self, _: u8) -> Result<(), UsbError> {
        self.registers.insert(POWER, 3 << 22);
        Ok(())
    }

    fn release(&mut self, _: u8) -> Result<(), UsbError> {
        Ok(())
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        Ok(())
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], _: Duration) -> Result<usize, UsbError> {
        reply.copy_from_slice(
            &self.registers.get(&(control.index, control.value)).unwrap_or(&0).to_le_bytes()[..reply.len()],
        );
        Ok(reply.len())
    }

    fn control_out(&mut self, control: Control, data: &[u8], _: Duration) -> Result<(), UsbError> {
        self.registers.insert(
            (control.index, control.value),
            data.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        );
        Ok(())
    }

    fn send(&mut self, data: &[u8], _: Duration) -> Result<(), UsbError> {
        self.transfers.push(data.into());
        Ok(())
    }

    fn queue(&mut self, _: Inbound, _: usize) -> Result<(), UsbError> {
        Ok(())
    }

    fn receive(&mut self, endpoint: Inbound, _: Duration) -> Result<&[u8], UsbError> {
        self.packet = match endpoint {
            Inbound::Data => self.packets.pop_front().ok_or(UsbError::Timeout)?,
            Inbound::Events => FINISHED.into(),
            Inbound::Faults => return Err(UsbError::Timeout),
        };
        Ok(&self.packet)
    }

    fn cancel(&mut self) {}
}
