//! Each rule can fire, and what is allowed does not.

use edgerun_edgetpu::boot;

use super::*;
use crate::Violation::{self, *};
use crate::{Access, FIRMWARE_LENGTH};

#[track_caller]
fn flags<R>(mut bench: Bench, breach: impl FnOnce(&mut Bench) -> R, violation: Violation) -> Bench {
    assert_eq!(bench.stick.violations(), []);
    breach(&mut bench);
    assert_eq!(bench.stick.violations(), [violation]);
    bench
}

#[test]
fn a_message_ahead_of_unread_output_wedges_the_stick_until_it_is_replugged() {
    let mut bench = flags(Bench::ready(), |b| (b.start(1, 0), b.start(1, 0)), MessageBeforeOutputWasRead);
    assert_eq!(bench.write(0x1907c, 0), Err(UsbError::Timeout));
    assert_eq!((bench.usb.reset(), bench.stick.attachment()), (Err(UsbError::Gone), None));
}

#[test]
fn one_event_may_wait_for_the_next_program_but_not_two() {
    let mut bench = Bench::ready();
    bench.send_weights(1);
    bench.send_weights(2);
    flags(bench, |b| b.start(1, 0), EventsPiledUp);
}

#[test]
fn sleep_needs_empty_endpoints() {
    flags(Bench::ready(), |b| (b.send_weights(1), b.reopen()), SleptUndrained);
    flags(Bench::ready(), |b| (b.start(1, 0), b.reopen()), SleptUndrained);
}

#[test]
fn the_core_is_out_of_bounds_until_it_has_been_seen_awake() {
    let violation = CoreRegisterWhileAsleep(0x4a000);
    flags(Bench::asleep(), |b| b.write(0x4a000, 1), violation);
    flags(Bench::asleep(), |b| (b.write(POWER, 0x5085_025c), b.write(0x4a000, 1)), violation);
}

#[test]
fn registers_must_exist_and_have_their_width() {
    flags(Bench::ready(), |b| b.write(0x486c0, 1), BadRegister(0x486c0));
    let wide = Control { request_type: 0xc0, request: 0, value: 0xa318, index: 1 };
    flags(Bench::ready(), |b| b.usb.control_in(wide, &mut [0; 8], WAIT), BadRegister(POWER));
    flags(Bench::ready(), |b| b.usb.control_in(wide, &mut [0; 4], WAIT), BadRegister(POWER));
}

#[test]
fn the_selection_of_tiles_must_be_read_back() {
    flags(Bench::ready(), |b| (b.write(0x48788, 0x7f), b.write(0x400c0, 1)), TilesNotSelected(0x400c0));
}

#[test]
fn messages_need_a_running_chip_that_is_set_up_for_its_link() {
    flags(Bench::asleep(), |b| b.start(1, 0), MessageWhileNotRunning);
    flags(Bench::ready(), |b| (b.write(0x40210, 2), b.start(1, 0)), MessageWhileNotRunning);
    flags(Bench::ready_on(Link::Usb2), |b| (b.write(0x4c058, 0x80), b.start(1, 0)), Misconfigured(0x4c058));
}

#[test]
fn messages_must_be_those_of_the_program() {
    flags(Bench::ready(), |b| b.usb.send(&[32, 0, 0, 0], WAIT), BadHeader);
    flags(Bench::ready(), |b| b.usb.send(&[32, 0, 0, 0, 0, 0, 0, 1], WAIT), BadHeader);
    flags(Bench::ready(), |b| b.message(PARAMETERS, &[1; 32]), UnexpectedMessage { tag: PARAMETERS, length: 32 });
    let too_long = |b: &mut Bench| (b.message(INSTRUCTIONS, &[1; 32]), b.message(ACTIVATIONS, &[0; 9]));
    flags(Bench::ready(), too_long, UnexpectedMessage { tag: ACTIVATIONS, length: 9 });
    flags(Bench::ready(), |b| b.start(6, 0), UnknownProgram);
    flags(Bench::ready(), |b| (b.message(INSTRUCTIONS, &[1; 16]), b.message(PARAMETERS, &[2; 64])), UnknownProgram);
    flags(Bench::ready(), |b| b.infer(2, 0), WeightsMissing);
}

#[test]
fn a_transfer_may_hold_a_header_with_its_payload_but_not_two_messages() {
    let (first, second) = ([&header(0, 32)[..], &[1; 32]].concat(), [&header(1, 8)[..], &[5; 8]].concat());
    let mut bench = Bench::ready();
    bench.usb.send(&first, WAIT).unwrap();
    bench.usb.send(&second, WAIT).unwrap();
    assert_eq!(bench.output(), Ok(right_answer(1, 5)));
    flags(bench, |b| b.usb.send(&[first, second].concat(), WAIT), TransferPastMessage);
}

#[test]
fn reads_need_room_and_a_place_in_the_queue() {
    let overflow = |b: &mut Bench| assert_eq!(b.start(1, 0).and(b.read(Inbound::Data, 1000)), Err(UsbError::Overflow));
    flags(Bench::ready(), overflow, ReadTooSmall);
    flags(Bench::ready(), |b| b.usb.receive(Inbound::Data, WAIT).is_ok(), BadQueue);
    flags(Bench::ready(), |b| (0..=b.usb.max_queued()).try_for_each(|_| b.usb.queue(Inbound::Data, 1024)), BadQueue);
    flags(Bench::ready(), |b| (0..5).try_for_each(|_| b.usb.queue_send(&[0; 1 << 20], WAIT)), BadQueue);
    flags(Bench::ready(), |b| b.usb.send(&header(0, 32), Duration::ZERO), NoDeadline);
}

#[test]
fn a_claim_is_exclusive_and_ends_with_its_connection() {
    let bench = Bench::ready();
    assert_eq!(bench.connect().unwrap().claim(0), Err(UsbError::Busy));
    let Bench { bus, stick, usb } = flags(bench, |b| b.connect().unwrap().reset(), ResetUnderAnother);
    drop(usb);
    let mut next = bus.connect(stick.attachment().unwrap()).unwrap();
    stick.set_access(Access::HeldByAnother);
    assert_eq!(next.claim(0), Err(UsbError::Busy));
    stick.set_access(Access::Free);
    assert_eq!(next.claim(0), Ok(()));

    flags(Bench::ready(), |b| (b.usb.release(0), b.write(0x1907c, 0)), Unclaimed);
    flags(Bench::ready(), |b| (b.usb.release(0), b.start(1, 0)), Unclaimed);
}

#[test]
fn the_bootloader_takes_only_a_whole_image_in_order() {
    let bootloader = || Bench::new(Link::Usb3, SimulatedStick::plug);
    let block = |b: &mut Bench, value| {
        b.usb.control_out(Control { request_type: 0x21, request: 1, value, index: 0 }, &[0; 256], WAIT)
    };
    flags(bootloader(), |b| block(b, 1), BadDownload);
    flags(bootloader(), |b| (block(b, 0), block(b, 1)), BadDownload);
    flags(bootloader(), |b| boot(&mut b.usb, &[0; FIRMWARE_LENGTH - 1]), BadDownload);
    flags(bootloader(), |b| b.write(POWER, 0), UnknownRequest);
    flags(Bench::asleep(), |b| block(b, 0), UnknownRequest);
}
