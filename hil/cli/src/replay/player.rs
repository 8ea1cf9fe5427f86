//! The transport that plays the stick's part of a script, and checks the driver's.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use edgerun_edgetpu::{Control, Inbound, Link, Transport, UsbError};
use sha2::{Digest, Sha256};

use super::firmware::Memory;
use super::script::Script;
use crate::trace::{Call, Content, ControlTransfer, Hash, Record, describe_control, describe_header, generate};

/// Longer than any deadline.
const AGE: Duration = Duration::from_secs(1 << 20);

/// The way that the stick is attached.
#[derive(Clone, Copy)]
pub(super) struct Wire {
    pub(super) link: Link,
    /// The most bytes of generated data in one transfer.
    pub(super) piece: usize,
    pub(super) checks_firmware: bool,
}

/// The part of the next step's bytes that has passed.
#[derive(Default)]
struct Progress {
    length: usize,
    hash: Sha256,
}

impl Progress {
    fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        self.hash.update(bytes);
    }

    fn finish(&mut self) -> Hash {
        Hash(take(self).hash.finalize().into())
    }
}

pub(super) struct Player<'s, 'a> {
    script: &'s RefCell<Script<'a>>,
    wire: Wire,
    clock: Cell<Duration>,
    memory: Memory,
    /// The lengths of the reads on each endpoint.
    queued: [VecDeque<usize>; 3],
    has_header: bool,
    progress: Progress,
    received: Vec<u8>,
}

impl<'s, 'a> Player<'s, 'a> {
    pub(super) fn new(script: &'s RefCell<Script<'a>>, wire: Wire) -> Self {
        Self {
            script,
            wire,
            clock: Cell::default(),
            memory: Memory::default(),
            queued: Default::default(),
            has_header: false,
            progress: Progress::default(),
            received: Vec::new(),
        }
    }

    /// Takes the next step if it is this transfer, which has `data` if it goes out.
    fn control(&mut self, setup: Control, length: usize, data: Option<&[u8]>) -> Result<ControlTransfer, UsbError> {
        let mut script = self.script.borrow_mut();
        script.admit(Call::Control, None)?;
        let found = || describe_control(setup, length, data);
        let recorded = match script.next() {
            Some(Record::Control(next)) if (next.setup(), usize::from(next.length)) == (setup, length) => next.clone(),
            _ => return Err(script.reject(found())),
        };
        let bytes = recorded.bytes.as_ref().map(|bytes| &*bytes.0);
        match (data, recorded.sha256) {
            (Some(block), Some(hash)) if recorded.is_download() => {
                if self.wire.checks_firmware && Hash::of(block) != hash {
                    let [expected, found] = [hash, Hash::of(block)].map(|hash| format!("a block with SHA-256 {hash}"));
                    return Err(script.reject_detail(expected, found));
                }
                self.memory.write(block, &recorded);
            }
            (Some(_), _) if data != bytes => return Err(script.reject(found())),
            (None, _) if recorded.reply_length.map(usize::from).max(bytes.map(<[u8]>::len)) > Some(length) => {
                return Err(script.reject(format!("{}, which has no room for that reply", found())));
            }
            _ => {}
        }
        let access = describe_control(setup, length, bytes);
        if let Some(csr) = recorded.csr.as_ref().filter(|csr| !csr.eq_ignore_ascii_case(&access)) {
            return Err(script.reject_detail(csr, access));
        }
        script.advance();
        script.summary.controls += 1;
        Ok(recorded)
    }

    fn interface(&mut self, call: Call, interface: u8) -> Result<(), UsbError> {
        let mut script = self.script.borrow_mut();
        script.admit(call, None)?;
        match (call, script.next()) {
            (Call::Claim, Some(&Record::Claim { number })) | (Call::Release, Some(&Record::Release { number }))
                if number == interface =>
            {
                script.advance();
                Ok(())
            }
            (Call::Claim, _) => Err(script.reject(Record::Claim { number: interface })),
            _ => Err(script.reject(Record::Release { number: interface })),
        }
    }

    /// Fills `received` for a read with `room`, if the next step is on `endpoint`.
    fn deliver(&mut self, script: &mut Script, endpoint: Inbound, room: usize) -> Result<bool, UsbError> {
        self.received.clear();
        match (endpoint, script.next()) {
            (Inbound::Data, Some(Record::BulkIn(delivery))) if delivery.endpoint == endpoint as u8 => {
                let (start, total) = (self.progress.length, delivery.length);
                let hash = match delivery.content {
                    Content::Literal { ref data } => {
                        self.received.extend(data.0[start..].iter().take(room));
                        None
                    }
                    Content::Generated { seed, sha256 } => {
                        self.received.extend(generate(seed, start..total.min(start + room.min(self.wire.piece))));
                        Some(sha256)
                    }
                };
                self.progress.add(&self.received);
                if self.progress.length < total {
                    return Ok(true);
                }
                let found = self.progress.finish();
                if let Some(hash) = hash.filter(|&hash| hash != found) {
                    let [expected, found] =
                        [hash, found].map(|hash| format!("reading {total} bytes with SHA-256 {hash}"));
                    return Err(script.reject_detail(expected, found));
                }
            }
            (Inbound::Events, Some(Record::EventIn { endpoint: address, data }))
            | (Inbound::Faults, Some(Record::InterruptIn { endpoint: address, data }))
                if *address == endpoint as u8 =>
            {
                if data.0.len() > room {
                    return Err(script.reject(format!("a read of only {room} bytes")));
                }
                self.received.extend(&data.0);
            }
            _ => return Ok(false),
        }
        script.advance();
        Ok(true)
    }
}

impl Transport for Player<'_, '_> {
    fn link(&self) -> Link {
        self.wire.link
    }

    /// Traces have no times. A driver looks at the clock before it goes on, so where the recorded one stopped instead,
    /// its time was up.
    fn now(&self) -> Duration {
        if self.script.borrow().has_run_out_of_time() {
            self.clock.set(self.clock.get() + AGE);
        }
        self.clock.get()
    }

    fn pause(&mut self, _: Duration) {}

    fn claim(&mut self, interface: u8) -> Result<(), UsbError> {
        self.interface(Call::Claim, interface)
    }

    fn release(&mut self, interface: u8) -> Result<(), UsbError> {
        self.interface(Call::Release, interface)
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        let mut script = self.script.borrow_mut();
        let Some(Record::Reset { result }) = script.next() else { return Err(script.reject("a reset of the port")) };
        let outcome = if result == "ok" { Ok(()) } else { Err(UsbError::Gone) };
        script.advance();
        outcome
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], _: Duration) -> Result<usize, UsbError> {
        let recorded = self.control(control, reply.len(), None)?;
        let bytes =
            if recorded.is_upload() { self.memory.read_back(&recorded) } else { recorded.bytes.unwrap_or_default().0 };
        reply[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn control_out(&mut self, control: Control, data: &[u8], _: Duration) -> Result<(), UsbError> {
        self.control(control, data.len(), Some(data)).map(drop)
    }

    /// A message may be cut into any transfers, but none may reach into the next.
    fn send(&mut self, mut data: &[u8], _: Duration) -> Result<(), UsbError> {
        let mut script = self.script.borrow_mut();
        script.admit_transfer(Call::BulkOut, None)?;
        let header = data.first_chunk().copied();
        let found = || header.map_or("a message with a header cut short".into(), describe_header) + " to 0x01";
        let message = match script.next() {
            Some(Record::BulkOut(next)) if self.has_header || (next.endpoint, Some(next.header)) == (1, header) => {
                next.clone()
            }
            Some(Record::BulkIn(_)) => {
                return Err(script.reject(format!("{}, while that data is unread, which hangs a stick", found())));
            }
            _ => return Err(script.reject(found())),
        };
        if !std::mem::replace(&mut self.has_header, true) {
            data = &data[message.header.len()..];
        }
        self.progress.add(data);
        let (length, tag) = (self.progress.length, message.header[4]);
        if length < u64::from_le_bytes(message.header) as u32 as usize {
            return Ok(());
        }
        self.has_header = false;
        let [expected, found] = [(message.length, message.tag, message.sha256), (length, tag, self.progress.finish())]
            .map(|(length, tag, hash)| format!("a payload of {length} bytes under tag {tag} with SHA-256 {hash}"));
        if expected != found {
            return Err(script.reject_detail(expected, found));
        }
        script.advance();
        script.summary.messages += 1;
        Ok(())
    }

    /// As on libusb, so that a read which failed to start in the recording is started here too.
    fn max_queued(&self) -> usize {
        256
    }

    fn queue(&mut self, endpoint: Inbound, length: usize) -> Result<(), UsbError> {
        let mut script = self.script.borrow_mut();
        script.admit(Call::Queue, Some(endpoint as u8))?;
        let chunk = if self.wire.link == Link::Usb3 { 1024 } else { 256 };
        if length == 0 || (endpoint == Inbound::Data && !length.is_multiple_of(chunk)) {
            return Err(script.reject(format!("a read of {length} bytes, which a packet can overflow")));
        }
        self.queued[endpoint.index()].push_back(length);
        Ok(())
    }

    fn receive(&mut self, endpoint: Inbound, _: Duration) -> Result<&[u8], UsbError> {
        let (mut script, address) = (self.script.borrow_mut(), endpoint as u8);
        match endpoint {
            Inbound::Data => script.admit_transfer(Call::BulkIn, Some(address))?,
            Inbound::Events => script.admit_transfer(Call::EventIn, Some(address))?,
            Inbound::Faults => script.admit(Call::InterruptIn, Some(address))?,
        }
        let Some(&room) = self.queued[endpoint.index()].front() else {
            return Err(script.reject(format!("a wait on {address:#04x} with no read queued")));
        };
        if self.deliver(&mut script, endpoint, room)? {
            self.queued[endpoint.index()].pop_front();
            Ok(&self.received)
        } else if endpoint == Inbound::Faults || !(script.is_own || script.is_inferring) {
            // Looking for faults, or for leftovers in a chip that was found awake, moves no data.
            Err(UsbError::Timeout)
        } else {
            Err(script.reject(format!("a wait for more on {address:#04x}")))
        }
    }

    fn cancel(&mut self) {
        self.queued.iter_mut().for_each(VecDeque::clear);
    }
}
