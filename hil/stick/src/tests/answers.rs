//! Whatever a driver gets wrong shows in the answer.

use edgerun_edgetpu::host::{Attachment, Stage};

use super::*;
use crate::FIRMWARE_LENGTH;

#[test]
fn an_answer_follows_the_model_and_the_input_but_not_the_link() {
    assert_eq!(Bench::ready_on(Link::Usb2).infer(1, 0), Ok(right_answer(1, 0)));
    assert_ne!(right_answer(1, 0), right_answer(1, 1));
    assert_ne!(right_answer(1, 0), right_answer(2, 0));
}

#[test]
fn weights_survive_only_beside_those_compiled_with_them() {
    let is_right_after = |loads: &[u8], model| {
        let mut bench = Bench::ready();
        loads.iter().for_each(|&model| bench.load(model));
        bench.infer(model, 0) == Ok(right_answer(model, 0))
    };
    assert!(is_right_after(&[1, 2], 1) && is_right_after(&[1, 2], 2) && is_right_after(&[4, 5], 5));
    assert!(!is_right_after(&[1], 2), "a shared token loads nothing");
    assert!(!is_right_after(&[1, 3], 1), "another token evicts");
    assert!(!is_right_after(&[4, 5], 4), "a segment evicts");
}

#[test]
fn sleep_forgets_the_weights() {
    let mut bench = Bench::ready();
    bench.reopen();
    assert_ne!(bench.infer(1, 0).unwrap(), right_answer(1, 0));
}

#[test]
fn output_that_was_not_drained_passes_for_the_next() {
    let mut bench = Bench::ready();
    bench.start(1, 0).unwrap();
    bench.reopen();
    bench.load(1);
    bench.start(1, 1).unwrap();
    assert_eq!([bench.output(), bench.output()], [0, 1].map(|input| Ok(right_answer(1, input))));
}

#[test]
fn a_read_ends_when_it_is_full_or_a_packet_is_short() {
    let lengths = |link, asked: &[usize]| {
        let mut bench = Bench::ready_on(link);
        bench.start(1, 0).unwrap();
        Vec::from_iter(asked.iter().map(|&length| bench.read(Inbound::Data, length).unwrap().len()))
    };
    assert_eq!(lengths(Link::Usb3, &[4096]), [OUTPUT]);
    assert_eq!(lengths(Link::Usb3, &[1024, 4096]), [1024, OUTPUT - 1024]);
    assert_eq!(lengths(Link::Usb2, &[4096, 256]), [256, 256]);
}

#[test]
fn a_booted_stick_returns_at_its_port_after_its_boot_time_if_it_has_one() {
    for boot_time in [Some(WAIT), None] {
        let mut bench = Bench::new(Link::Usb3, SimulatedStick::plug);
        let before = bench.stick.attachment().unwrap();
        bench.stick.set_boot_time(boot_time);
        edgerun_edgetpu::boot(&mut bench.usb, &[9; FIRMWARE_LENGTH]).unwrap();
        bench.bus.pause(WAIT / 2);
        assert_eq!(bench.bus.scan(), Ok(vec![]));
        bench.bus.pause(WAIT / 2);
        let after = boot_time.map(|_| Attachment { stage: Stage::Firmware, ..before });
        assert_eq!(bench.bus.scan(), Ok(Vec::from_iter(after)));
        assert_eq!((bench.usb.claim(0), bench.bus.paused()), (Err(UsbError::Gone), WAIT));
    }
}

#[test]
fn a_pause_takes_no_time_from_other_threads_or_connections() {
    let bench = Bench::ready();
    let (bus, before) = (&bench.bus, (bench.bus.now(), bench.usb.now()));
    std::thread::scope(|scope| _ = scope.spawn(|| bus.pause(WAIT)));
    assert_eq!((bench.bus.now(), bench.usb.now()), before);
}
