//! The stick's own tests. They drive it by hand, with made-up programs, so that they can break every rule.

mod answers;
mod faults;
mod strictness;

use std::sync::Arc;
use std::time::Duration;

use edgerun_edgetpu::host::{Bus, Connection};
use edgerun_edgetpu::{Chip, Control, Inbound, Link, Past, Settings, Transport, UsbError};

use crate::programs::{ACTIVATIONS, INSTRUCTIONS, PARAMETERS, Program, Region, Step, Weights};
use crate::{SimulatedBus, SimulatedStick};

const WAIT: Duration = Duration::from_secs(1);
const POWER: u32 = 0x1a318;
/// Two full packets of USB 3, and a short one.
const OUTPUT: usize = 2100;

/// Each model's number, token, and whether it is a segment.
const MODELS: [(u8, u64, bool); 5] = [(1, 7, false), (2, 7, false), (3, 8, false), (4, 9, true), (5, 9, true)];

struct Bench {
    bus: Arc<SimulatedBus>,
    stick: SimulatedStick,
    usb: Connection,
}

impl Bench {
    fn new(link: Link, plug: fn(&SimulatedStick)) -> Self {
        let bus = SimulatedBus::new();
        for (model, token, is_whole) in MODELS {
            let region = Region { token, place: model.into(), is_whole };
            let (load, main) = (Step::fixed(INSTRUCTIONS, &[model; 16]), Step::fixed(INSTRUCTIONS, &[model; 32]));
            let input = Step::Take { tag: ACTIVATIONS, length: 8, digest: None };
            let steps = vec![load, Step::fixed(PARAMETERS, &[model; 64]), Step::Signal(0)];
            bus.programs.add(Program { steps, weights: Weights::Loads(region) });
            let steps = vec![main, input, Step::Give(OUTPUT), Step::Signal(0)];
            bus.programs.add(Program { steps, weights: Weights::Uses(region) });
        }
        let stick = bus.add("2-1", link);
        plug(&stick);
        let mut usb = bus.connect(stick.attachment().unwrap()).unwrap();
        usb.claim(0).unwrap();
        Self { bus, stick, usb }
    }

    fn asleep() -> Self {
        Self::new(Link::Usb3, SimulatedStick::plug_running)
    }

    fn ready_on(link: Link) -> Self {
        let mut bench = Self::new(link, SimulatedStick::plug_running);
        bench.reopen();
        bench.load(1);
        bench
    }

    /// Awake, with the weights of model 1.
    fn ready() -> Self {
        Self::ready_on(Link::Usb3)
    }

    fn connect(&self) -> Result<Connection, UsbError> {
        self.bus.connect(self.stick.attachment().ok_or(UsbError::Gone)?)
    }

    /// Puts the chip to sleep and wakes it, without draining it.
    fn reopen(&mut self) {
        self.reopen_after(Past::JustBooted);
    }

    fn reopen_after(&mut self, past: Past) {
        let spare = self.connect().unwrap();
        let usb = std::mem::replace(&mut self.usb, spare);
        let mut chip = Chip::open(usb, Settings { past, ..Settings::default() }).unwrap();
        std::mem::swap(chip.transport_mut(), &mut self.usb);
        self.usb.cancel();
    }

    fn write(&mut self, address: u32, value: u64) -> Result<(), UsbError> {
        let (request, width) = if address < 0x40000 { (1, 4) } else { (0, 8) };
        let control = Control { request_type: 0x40, request, value: address as u16, index: (address >> 16) as u16 };
        self.usb.control_out(control, &value.to_le_bytes()[..width], WAIT)
    }

    fn message(&mut self, tag: u8, payload: &[u8]) -> Result<(), UsbError> {
        self.usb.send(&header(tag, payload.len()), WAIT)?;
        self.usb.send(payload, WAIT)
    }

    fn read(&mut self, endpoint: Inbound, length: usize) -> Result<Vec<u8>, UsbError> {
        self.usb.queue(endpoint, length)?;
        let bytes = self.usb.receive(endpoint, WAIT).map(Vec::from);
        self.usb.cancel();
        bytes
    }

    fn send_weights(&mut self, model: u8) {
        self.message(INSTRUCTIONS, &[model; 16]).unwrap();
        self.message(PARAMETERS, &[model; 64]).unwrap();
    }

    fn load(&mut self, model: u8) {
        self.send_weights(model);
        self.read(Inbound::Events, 16).unwrap();
    }

    fn start(&mut self, model: u8, input: u8) -> Result<(), UsbError> {
        self.message(INSTRUCTIONS, &[model; 32])?;
        self.message(ACTIVATIONS, &[input; 8])
    }

    fn output(&mut self) -> Result<Vec<u8>, UsbError> {
        let mut output = Vec::new();
        while output.len() < OUTPUT {
            output.extend(self.read(Inbound::Data, 4096)?);
        }
        Ok(output)
    }

    fn infer(&mut self, model: u8, input: u8) -> Result<Vec<u8>, UsbError> {
        self.start(model, input)?;
        let output = self.output()?;
        while self.read(Inbound::Events, 16)?.is_empty() {}
        Ok(output)
    }
}

fn header(tag: u8, length: usize) -> [u8; 8] {
    (u64::from(tag) << 32 | length as u64).to_le_bytes()
}

/// What a fresh stick answers.
fn right_answer(model: u8, input: u8) -> Vec<u8> {
    let mut bench = Bench::ready();
    bench.load(model);
    bench.infer(model, input).unwrap()
}
