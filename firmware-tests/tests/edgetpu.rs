//! The Edge TPU protocol with no operating system, against a transport that follows a script.

#![no_std]
#![no_main]

use core::cell::{Cell, RefCell};
use core::time::Duration;

use defmt::unwrap;
use edgerun_core::{Arena, CustomCall, CustomNode, CustomOperator, Interpreter, OperatorSet, Target};
use edgerun_edgetpu::{
    Chip, Control, Error, Inbound, Link, OPERATOR_NAME, Owner, Settings, Transport, UsbError, prepare, with_tensors,
};
use edgerun_firmware_tests as _;
use heapless::{LinearMap, Vec};

/// Three int8 values in; two int8 and eight uint8 values out.
static MODEL: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/compiled.tflite"));

const POWER: (u16, u16) = (1, 0xa318);
const FINISHED: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0];

/// Registers hold what is written, and results come in the packets that a test lists.
#[derive(Default)]
struct Script {
    packets: &'static [&'static [u8]],
    registers: LinearMap<(u16, u16), u64, 64>,
    microseconds: Cell<u64>,
    sent: Vec<Vec<u8, 16>, 16>,
}

impl Transport for Script {
    fn link(&self) -> Link {
        Link::Usb2
    }

    fn now(&self) -> Duration {
        // Time passes, so that a wait for the wrong value fails and does not hang.
        self.microseconds.update(|time| time + 1);
        Duration::from_micros(self.microseconds.get())
    }

    fn pause(&mut self, _: Duration) {}

    fn claim(&mut self, _: u8) -> Result<(), UsbError> {
        self.registers.insert(POWER, 3 << 22).map(drop).or(Err(UsbError::Io))
    }

    fn release(&mut self, _: u8) -> Result<(), UsbError> {
        Ok(())
    }

    fn reset(&mut self) -> Result<(), UsbError> {
        Ok(())
    }

    fn control_in(&mut self, control: Control, reply: &mut [u8], _: Duration) -> Result<usize, UsbError> {
        let value = self.registers.get(&(control.index, control.value)).unwrap_or(&0);
        reply.copy_from_slice(&value.to_le_bytes()[..reply.len()]);
        Ok(reply.len())
    }

    fn control_out(&mut self, control: Control, data: &[u8], _: Duration) -> Result<(), UsbError> {
        let value = data.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let register = (control.index, control.value);
        // The power state follows at once: 2 after a request to sleep, and otherwise 0.
        let value = if register == POWER { value & !0x300 | u64::from(value >> 22 & 3 == 3) << 9 } else { value };
        self.registers.insert(register, value).map(drop).or(Err(UsbError::Io))
    }

    fn send(&mut self, data: &[u8], _: Duration) -> Result<(), UsbError> {
        self.sent.push(Vec::from_slice(data).or(Err(UsbError::Overflow))?).or(Err(UsbError::Overflow))
    }

    fn queue(&mut self, _: Inbound, _: usize) -> Result<(), UsbError> {
        Ok(())
    }

    fn receive(&mut self, endpoint: Inbound, _: Duration) -> Result<&[u8], UsbError> {
        match endpoint {
            Inbound::Data => self.packets.split_off_first().copied().ok_or(UsbError::Timeout),
            Inbound::Events => Ok(&FINISHED),
            Inbound::Faults => Err(UsbError::Timeout),
        }
    }

    fn cancel(&mut self) {}
}

struct OnChip {
    chip: RefCell<Chip<Script>>,
    failure: Cell<Option<Error>>,
}

impl CustomOperator for OnChip {
    fn name(&self) -> &str {
        OPERATOR_NAME
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        prepare(node)
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        let owner = Owner { model: 0, operator: 0, is_segment: false };
        let outcome =
            with_tensors(call, |package, mut tensors| self.chip.borrow_mut().invoke(package, owner, &mut tensors))?;
        self.failure.set(outcome.err());
        outcome.or(Err("the stick failed"))
    }
}

/// Runs the model once, with the stick answering in `packets`, and returns the chip and all output bytes.
fn run(packets: &'static [&'static [u8]]) -> (Chip<Script>, Result<Vec<u8, 10>, Error>) {
    let mut chip = unwrap!(Chip::open(Script::default(), Settings::default()));
    chip.transport_mut().packets = packets;
    let operator = OnChip { chip: chip.into(), failure: None.into() };
    let (custom, mut arena) = ([&operator as &dyn CustomOperator], Arena::<1024>::new());
    let operators = OperatorSet::new(&[]).with_custom(&custom);
    let mut interpreter = unwrap!(Interpreter::new(MODEL, operators, Target::small(), &mut arena));
    unwrap!(interpreter.input_mut(0)).copy_from_slice(&[0, 0x7f, 0x80]);
    let outcome = interpreter.invoke().map_err(|_| unwrap!(operator.failure.get()));
    let outputs = outcome.map(|()| (0..2).flat_map(|index| unwrap!(interpreter.output(index))).copied().collect());
    (operator.chip.into_inner(), outputs)
}

#[defmt_test::tests]
mod tests {
    use defmt::assert_eq;

    use super::*;

    #[test]
    fn an_inference_sends_instructions_and_inputs_and_gathers_split_results() {
        let (mut chip, outputs) = run(&[&[1, 2, 3], &[], &[4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]]);
        assert_eq!(unwrap!(outputs), [0x81, 0x82, 9, 10, 11, 12, 13, 14, 15, 16]);
        let expected: [&[u8]; 4] =
            [&[16, 0, 0, 0, 0, 0, 0, 0], &[7; 16], &[8, 0, 0, 0, 1, 0, 0, 0], &[0x80, 0xff, 0, 0, 0, 0, 0, 0]];
        assert_eq!(chip.transport_mut().sent, expected);
        unwrap!(chip.close());
    }

    #[test]
    fn a_silent_stick_is_an_error_that_ends_the_chips_use() {
        let (chip, outputs) = run(&[&[1, 2, 3]]);
        assert_eq!(outputs, Err(Error::Usb { doing: "reading results", cause: UsbError::Timeout }));
        assert_eq!(chip.close(), Err(Error::NeedsOpening));
    }
}
