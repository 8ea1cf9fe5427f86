//! One stay of a stick on the bus, served to the kernel.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use edgerun_edgetpu::{Control, Inbound, UsbError};

use super::TICK;
use super::wire::{Command, Urb, confirm_unlink};
use crate::SimulatedStick;
use crate::device::{BULK_OUT, Device, GET_DESCRIPTOR, Outcome};

const GET_STATUS: u8 = 0;
const CLEAR_FEATURE: u8 = 1;
const SET_CONFIGURATION: u8 = 9;

struct Server<'a> {
    stream: &'a UnixStream,
    /// The reads that wait for data, oldest first.
    reads: [Vec<Urb>; 3],
    /// Transfers that will never be answered.
    ignored: Vec<u32>,
    is_configured: bool,
}

/// Answers `stream` until the stick is no longer of `generation`, or the kernel hangs up.
pub(super) fn serve(stick: &SimulatedStick, generation: u64, stream: &UnixStream) {
    let (sender, commands) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || while Command::read(&mut &*stream).is_ok_and(|command| sender.send(command).is_ok()) {});
        let mut server = Server { stream, reads: Default::default(), ignored: Vec::new(), is_configured: false };
        // A write can only fail because the kernel has hung up.
        let _ = server.run(stick, generation, &commands);
        let _ = stream.shutdown(Shutdown::Both);
    });
}

impl Server<'_> {
    fn run(&mut self, stick: &SimulatedStick, generation: u64, commands: &Receiver<Command>) -> io::Result<()> {
        loop {
            let command = commands.recv_timeout(TICK);
            let device = &mut stick.lock().device;
            match command {
                _ if device.generation() != generation => return Ok(()),
                Ok(Command::Submit(urb)) => self.submit(device, urb)?,
                Ok(Command::Unlink { number, target }) => self.unlink(device, number, target)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            while device.generation() == generation && self.complete_a_read(device)? {}
        }
    }

    fn submit(&mut self, device: &mut Device, mut urb: Urb) -> io::Result<()> {
        if let Some(endpoint) = Inbound::ALL.into_iter().find(|&endpoint| endpoint as u8 == urb.endpoint) {
            self.reads[endpoint.index()].push(urb);
            return Ok(());
        }
        let length = urb.buffer.len();
        let outcome = match urb.endpoint {
            0 | 0x80 if urb.setup.request_type & 0x60 == 0 => self.standard_request(device, urb.setup, &mut urb.buffer),
            0 => device.control_out(urb.setup, &urb.buffer).map(|()| length),
            0x80 => device.control_in(urb.setup, &mut urb.buffer),
            BULK_OUT => device.send(&urb.buffer).map(|()| length),
            _ => Err(UsbError::Stall),
        };
        if let Err(UsbError::Timeout | UsbError::Gone) = outcome {
            self.ignored.push(urb.number);
            return Ok(());
        }
        urb.moved = outcome.unwrap_or(0);
        urb.complete(&mut self.stream, outcome.map(drop))
    }

    /// These are mostly the kernel's, so they are spared the faults that are meant for the driver. A wedged stick
    /// answers them too: vhci-hcd shows a reset only through the requests that follow it.
    fn standard_request(&mut self, device: &mut Device, setup: Control, reply: &mut [u8]) -> Outcome<usize> {
        let answer = match (setup.request_type, setup.request) {
            (0x80, GET_DESCRIPTOR) => device.descriptor((setup.value >> 8) as u8).ok_or(UsbError::Stall)?,
            (0x80.., GET_STATUS) => vec![0; 2],
            (0x80.., _) => return Err(UsbError::Stall),
            (2, CLEAR_FEATURE) => {
                device.clear_halt(setup.index as u8);
                return Ok(0);
            }
            (0, SET_CONFIGURATION) => {
                // vhci-hcd passes no reset on, but the kernel ends each by configuring the device again. That is
                // answered even by a stick that now leaves, or the kernel would wait 5 s for it.
                if std::mem::replace(&mut self.is_configured, true) {
                    let _ = device.reset();
                }
                return Ok(0);
            }
            _ => return Ok(reply.len()),
        };
        Ok(reply.iter_mut().zip(answer).map(|(to, from)| *to = from).count())
    }

    fn unlink(&mut self, device: &mut Device, number: u32, target: u32) -> io::Result<()> {
        let reads: usize =
            self.reads.iter_mut().map(|reads| reads.extract_if(.., |urb| urb.number == target).count()).sum();
        if reads > 0 {
            device.abandon_reads();
        }
        let others = self.ignored.extract_if(.., |&mut ignored| ignored == target).count();
        confirm_unlink(&mut self.stream, number, reads + others > 0)
    }

    /// Tells whether one could be completed.
    fn complete_a_read(&mut self, device: &mut Device) -> io::Result<bool> {
        // A fault is reported before the results that it spoilt.
        for endpoint in [Inbound::Faults, Inbound::Data, Inbound::Events] {
            let reads = &mut self.reads[endpoint.index()];
            let Some(urb) = reads.first_mut() else { continue };
            match device.read(endpoint, &mut urb.buffer, &mut urb.moved) {
                Err(UsbError::Timeout) => {}
                Err(UsbError::Gone) => break,
                outcome => return reads.remove(0).complete(&mut self.stream, outcome).map(|()| true),
            }
        }
        Ok(false)
    }
}
