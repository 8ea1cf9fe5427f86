//! The stick as its cable sees it: power, stages, transfers, and the faults that strike them.

mod bootloader;
mod descriptors;
mod engine;
mod firmware;
mod registers;

use std::sync::Arc;
use std::time::Duration;

use bootloader::Bootloader;
pub use bootloader::FIRMWARE_LENGTH;
use edgerun_edgetpu::host::Stage;
use edgerun_edgetpu::{Control, Inbound, Link, UsbError};
use firmware::Firmware;

use crate::faults::Injector;
use crate::programs::Programs;
use crate::record::Record;
use crate::{Fault, Violation};

/// A device has no clock to wait by, so here `UsbError::Timeout` means that it does not answer for now.
pub(crate) type Outcome<T> = Result<T, UsbError>;

pub(crate) const BULK_OUT: u8 = 0x01;
pub(crate) const GET_DESCRIPTOR: u8 = 6;

enum State {
    /// Off the bus, with how long until it is back, and as what.
    Away(Option<(Duration, Stage)>),
    Bootloader(Bootloader),
    Firmware(Box<Firmware>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    Out,
    ControlIn,
    Read(Inbound),
}

pub(crate) struct Device {
    pub(crate) link: Link,
    pub(crate) boot_time: Option<Duration>,
    pub(crate) replug_time: Option<Duration>,
    /// Whether it is at its other port, and whether it goes there to run its firmware.
    pub(crate) has_moved: bool,
    pub(crate) has_a_port_for_each_stage: bool,
    /// For how long after its firmware next starts it may not be opened, and what is left of that.
    pub(crate) permission_delay: Duration,
    pub(crate) denied_for: Duration,
    /// What its sensor measures, if that works.
    pub(crate) celsius: Option<f32>,
    /// Time that has passed for the host, and that its connection has yet to count.
    pub(crate) time_lost: Duration,
    pub(crate) injector: Injector,
    pub(crate) record: Record,
    programs: Arc<Programs>,
    state: State,
    /// Changes whenever it leaves or joins the bus, which ends every connection.
    generation: u64,
    halted: Vec<u8>,
    /// Whether results are held back until the host gives up on them.
    is_late: bool,
    /// Whether the host has cancelled its reads, and sent nothing since.
    is_abandoned: bool,
    /// Two empty packets never come in a row, so a host that reads on always gets somewhere.
    was_empty: bool,
}

impl Device {
    pub(crate) fn new(link: Link, programs: Arc<Programs>) -> Self {
        Self {
            link,
            boot_time: Some(Duration::from_millis(200)),
            replug_time: None,
            has_moved: false,
            has_a_port_for_each_stage: false,
            permission_delay: Duration::ZERO,
            denied_for: Duration::ZERO,
            celsius: Some(41.05),
            time_lost: Duration::ZERO,
            injector: Injector::new(),
            record: Record::default(),
            programs,
            state: State::Away(None),
            generation: 0,
            halted: Vec::new(),
            is_late: false,
            is_abandoned: true,
            was_empty: false,
        }
    }

    pub(crate) fn stage(&self) -> Option<Stage> {
        match self.state {
            State::Away(_) => None,
            State::Bootloader(_) => Some(Stage::Bootloader),
            State::Firmware(_) => Some(Stage::Firmware),
        }
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    fn firmware(&self) -> Option<&Firmware> {
        if let State::Firmware(firmware) = &self.state { Some(firmware) } else { None }
    }

    pub(crate) fn is_awake(&self) -> bool {
        self.firmware().is_some_and(|firmware| firmware.registers.is_awake())
    }

    pub(crate) fn megahertz(&self) -> Option<f32> {
        self.firmware().map(|firmware| 500.0 / f32::from(1u8 << firmware.registers.halvings()))
    }

    pub(crate) fn has_output(&self) -> bool {
        self.firmware().is_some_and(|firmware| firmware.next_packet(Inbound::Data).is_some())
    }

    /// For transfers that wait behind one that is not taken.
    pub(crate) fn pile_up(&mut self, length: usize) {
        if let State::Firmware(firmware) = &mut self.state {
            firmware.pile_up(length);
        }
    }

    fn enter(&mut self, state: State) {
        (self.state, self.generation) = (state, self.generation + 1);
        self.halted.clear();
        self.abandon_reads();
    }

    pub(crate) fn plug(&mut self, stage: Stage) {
        if self.has_a_port_for_each_stage {
            self.has_moved = stage == Stage::Firmware;
        }
        self.denied_for =
            if stage == Stage::Firmware { std::mem::take(&mut self.permission_delay) } else { Duration::ZERO };
        self.enter(match stage {
            Stage::Bootloader => State::Bootloader(Bootloader::default()),
            Stage::Firmware => State::Firmware(Box::new(Firmware::new(self.link, Arc::clone(&self.programs)))),
        });
    }

    pub(crate) fn unplug(&mut self) {
        self.enter(State::Away(None));
    }

    fn leave(&mut self, absence: Option<Duration>, returns_as: Stage) {
        self.enter(State::Away(absence.map(|absence| (absence, returns_as))));
        self.advance(Duration::ZERO);
    }

    pub(crate) fn advance(&mut self, time: Duration) {
        self.denied_for = self.denied_for.saturating_sub(time);
        if let State::Away(Some((left, stage))) = &mut self.state {
            *left = left.saturating_sub(time);
            if let (true, stage) = (left.is_zero(), *stage) {
                self.plug(stage);
            }
        }
    }

    pub(crate) fn reset(&mut self) -> Outcome<()> {
        self.record.counters.resets += 1;
        self.restart()
    }

    pub(crate) fn reset_by_another(&mut self) {
        self.record.counters.foreign_resets += 1;
        let _ = self.restart();
    }

    /// A port reset also resets the bridge and the core. The firmware stays.
    fn restart(&mut self) -> Outcome<()> {
        match &self.state {
            State::Bootloader(bootloader) if bootloader.is_loaded() => {
                self.record.counters.boots += 1;
                self.leave(self.boot_time, Stage::Firmware);
            }
            State::Firmware(firmware) if firmware.is_wedged => self.unplug(),
            State::Away(_) => {}
            State::Bootloader(_) | State::Firmware(_) => {
                self.state = match self.state {
                    State::Firmware(_) => {
                        State::Firmware(Box::new(Firmware::new(self.link, Arc::clone(&self.programs))))
                    }
                    _ => State::Bootloader(Bootloader::default()),
                };
                self.halted.clear();
                self.abandon_reads();
                return Ok(());
            }
        }
        Err(UsbError::Gone)
    }

    pub(crate) fn abandon_reads(&mut self) {
        (self.is_late, self.is_abandoned) = (false, true);
    }

    pub(crate) fn clear_halt(&mut self, endpoint: u8) {
        self.halted.retain(|&other| other != endpoint);
    }

    fn check_answers(&self, endpoint: u8) -> Outcome<()> {
        match &self.state {
            State::Away(_) => Err(UsbError::Gone),
            State::Firmware(firmware) if firmware.is_wedged || firmware.is_clogged() => Err(UsbError::Timeout),
            State::Bootloader(_) if endpoint != 0 => Err(UsbError::Io),
            _ if self.halted.contains(&endpoint) => Err(UsbError::Stall),
            _ => Ok(()),
        }
    }

    /// Counts a transfer and draws its fault. One that is left to the caller is returned.
    fn strike(&mut self, endpoint: u8, transfer: Transfer) -> Outcome<Option<Fault>> {
        self.record.counters.transfers += 1;
        let firmware = if let State::Firmware(firmware) = &mut self.state { Some(firmware) } else { None };
        let is_armed = |alarm| firmware.as_ref().is_some_and(|firmware| firmware.registers.is_armed(alarm));
        let fault = self.injector.draw(|fault| match (fault, transfer) {
            (Fault::Timeout, Transfer::Read(endpoint)) => endpoint != Inbound::Faults && !self.is_abandoned,
            (Fault::ShortPacket | Fault::ZeroLengthPacket, Transfer::Out) => false,
            (Fault::ZeroLengthPacket, _) => !self.was_empty,
            (Fault::Hang, _) => firmware.as_ref().is_some_and(|firmware| firmware.registers.is_awake()),
            (Fault::Wedge | Fault::ResetByAnother, _) => firmware.is_some(),
            (Fault::Overheating | Fault::Pause, _) => endpoint == BULK_OUT,
            (Fault::ThermalShutdown, _) => is_armed(registers::SHUTDOWN),
            (Fault::ThermalWarning, _) => is_armed(registers::WARNING),
            _ => true,
        });
        self.was_empty = fault == Some(Fault::ZeroLengthPacket);
        let Some(fault) = fault else { return Ok(None) };
        self.record.counters.injected[fault as usize] += 1;
        match (fault, firmware) {
            (Fault::Stall, _) => {
                self.halted.extend((endpoint != 0).then_some(endpoint));
                return Err(UsbError::Stall);
            }
            (Fault::Wedge, Some(firmware)) => {
                firmware.clog();
                return Err(UsbError::Timeout);
            }
            (Fault::ResetByAnother, _) => {
                self.reset_by_another();
                return Err(UsbError::Gone);
            }
            (Fault::Overheating, Some(firmware)) => {
                firmware.heat_up(&self.record);
                self.time_lost += Duration::from_secs(3);
            }
            (Fault::Pause, _) => self.time_lost += Duration::from_secs(10),
            (Fault::Unplug | Fault::Move | Fault::LatePermissions, _) => {
                self.has_moved ^= fault == Fault::Move;
                if fault == Fault::LatePermissions {
                    self.permission_delay = Duration::from_secs(3);
                }
                self.leave(self.replug_time, Stage::Bootloader);
                return Err(UsbError::Gone);
            }
            (Fault::Hang, Some(firmware)) => firmware.engine.hang(),
            (Fault::ThermalWarning, Some(firmware)) => firmware.raise(registers::WARNING),
            (Fault::ThermalShutdown, Some(firmware)) => {
                firmware.raise(registers::SHUTDOWN);
                if self.injector.random.bool() { firmware.engine.hang() } else { firmware.engine.overheat() }
            }
            _ => return Ok(Some(fault)),
        }
        Ok(None)
    }

    fn refuse(&mut self, violation: Violation) -> UsbError {
        self.record.flag(violation);
        UsbError::Stall
    }

    pub(crate) fn descriptor(&self, kind: u8) -> Option<Vec<u8>> {
        descriptors::descriptor(kind, self.stage()?, self.link)
    }

    pub(crate) fn control_in(&mut self, control: Control, reply: &mut [u8]) -> Outcome<usize> {
        self.check_answers(0)?;
        let fault = self.strike(0, Transfer::ControlIn)?;
        let length = match &mut self.state {
            _ if (control.request_type, control.request) == (0x80, GET_DESCRIPTOR) => {
                let descriptor = self.descriptor((control.value >> 8) as u8).ok_or(UsbError::Stall)?;
                Ok(reply.iter_mut().zip(descriptor).map(|(to, from)| *to = from).count())
            }
            State::Bootloader(bootloader) => bootloader.read(control, reply),
            State::Firmware(firmware) => firmware.read(control, reply, self.celsius, &mut self.record),
            State::Away(_) => return Err(UsbError::Gone),
        };
        let length = length.map_err(|violation| self.refuse(violation))?;
        match fault {
            Some(Fault::ShortPacket) => Ok(self.injector.random.usize(..length.max(1))),
            Some(Fault::ZeroLengthPacket) => Ok(0),
            other => failure(other).map(|()| length),
        }
    }

    pub(crate) fn control_out(&mut self, control: Control, data: &[u8]) -> Outcome<()> {
        self.check_answers(0)?;
        let fault = self.strike(0, Transfer::Out)?;
        // The fault may have taken the request, or only its acknowledgement.
        if fault.is_none() || self.injector.random.bool() {
            let written = match &mut self.state {
                State::Bootloader(bootloader) if control.value == 0 && bootloader.is_interrupted() => {
                    return Err(UsbError::Stall);
                }
                State::Bootloader(bootloader) => bootloader.write(control, data),
                State::Firmware(firmware) => firmware.write(control, data, &mut self.record),
                State::Away(_) => return Err(UsbError::Gone),
            };
            written.map_err(|violation| self.refuse(violation))?;
        }
        failure(fault)
    }

    pub(crate) fn send(&mut self, data: &[u8]) -> Outcome<()> {
        self.check_answers(BULK_OUT)?;
        let fault = self.strike(BULK_OUT, Transfer::Out)?;
        let State::Firmware(firmware) = &mut self.state else { return Err(UsbError::Gone) };
        self.is_abandoned = false;
        let packet = descriptors::packet_length(self.link);
        let arrived = fault.map_or(data.len(), |_| packet * self.injector.random.usize(..=data.len().div_ceil(packet)));
        if fault.is_none() || arrived > 0 {
            firmware.take(&data[..arrived.min(data.len())], &mut self.record)?;
        }
        failure(fault)
    }

    /// Goes on with a read that has `filled` bytes so far. After a time-out it can be tried again.
    pub(crate) fn read(&mut self, endpoint: Inbound, buffer: &mut [u8], filled: &mut usize) -> Outcome<()> {
        self.check_answers(endpoint as u8)?;
        let is_held_back = self.is_late && endpoint != Inbound::Faults;
        if is_held_back || !matches!(&self.state, State::Firmware(firmware) if firmware.next_packet(endpoint).is_some())
        {
            return Err(UsbError::Timeout);
        }
        let fault = self.strike(endpoint as u8, Transfer::Read(endpoint))?;
        let State::Firmware(firmware) = &mut self.state else { return Err(UsbError::Gone) };
        let cut = match fault {
            Some(Fault::ZeroLengthPacket) => return Ok(()),
            Some(Fault::Timeout) => {
                self.is_late = true;
                return Err(UsbError::Timeout);
            }
            Some(Fault::ShortPacket) => {
                firmware.next_packet(endpoint).map(|whole| self.injector.random.usize(1..whole.max(2)))
            }
            _ => None,
        };
        let given = firmware.give(endpoint, buffer, filled, cut, &mut self.record);
        failure(fault).and(given)
    }
}

fn failure(fault: Option<Fault>) -> Outcome<()> {
    match fault {
        Some(Fault::Timeout) => Err(UsbError::Timeout),
        Some(Fault::Io) => Err(UsbError::Io),
        _ => Ok(()),
    }
}
