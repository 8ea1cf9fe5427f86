//! Each fault does what it says.

use edgerun_edgetpu::host::{EdgeTpu, EdgeTpuSettings, Stage};
use edgerun_session::Stick;

use super::*;
use crate::{Access, Fault};

/// An inference has four transfers out, and then its output.
const AT_OUTPUT: u64 = 4;

fn struck(fault: Fault, after: u64) -> (Result<Vec<u8>, UsbError>, Bench) {
    let mut bench = Bench::ready();
    bench.stick.inject(fault, after);
    let outcome = bench.infer(1, 0);
    let counters = bench.stick.counters();
    assert_eq!((counters.injected(fault), counters.faults(), bench.stick.violations()), (1, 1, vec![]));
    (outcome, bench)
}

#[test]
fn any_transfer_of_an_inference_can_fail() {
    use UsbError::*;
    for (fault, error) in [(Fault::Stall, Stall), (Fault::Hang, Timeout), (Fault::Io, Io), (Fault::Unplug, Gone)] {
        (0..6).for_each(|after| assert_eq!(struck(fault, after).0, Err(error), "{fault:?} after {after}"));
    }
}

#[test]
fn short_and_empty_packets_leave_the_output_whole() {
    for fault in [Fault::ShortPacket, Fault::ZeroLengthPacket] {
        let mut bench = Bench::ready();
        bench.stick.inject(fault, 0);
        bench.start(1, 0).unwrap();
        let first = bench.read(Inbound::Data, 4096).unwrap();
        assert!(first.len() < 1024 && first.is_empty() == (fault == Fault::ZeroLengthPacket));
        assert_eq!([first, bench.read(Inbound::Data, 4096).unwrap()].concat(), right_answer(1, 0));
    }
}

#[test]
fn late_output_comes_once_the_host_has_given_up() {
    let (outcome, mut bench) = struck(Fault::Timeout, AT_OUTPUT);
    assert_eq!((outcome, bench.stick.counters().timed_out), (Err(UsbError::Timeout), WAIT));
    assert_eq!(bench.output(), Ok(right_answer(1, 0)));
}

#[test]
fn late_output_is_cleared_from_a_chip_that_a_failed_opening_left_asleep() {
    let leftover = |past| {
        let (_, mut bench) = struck(Fault::Timeout, AT_OUTPUT);
        bench.write(POWER, 3 << 22).unwrap();
        bench.reopen_after(past);
        bench.read(Inbound::Data, 4096).is_ok()
    };
    assert_eq!([leftover(Past::Unknown), leftover(Past::Failed)], [true, false]);
}

#[test]
fn a_hang_lasts_until_the_chip_is_reopened() {
    let (_, mut bench) = struck(Fault::Hang, 1);
    assert_eq!(bench.infer(1, 0), Err(UsbError::Timeout));
    bench.reopen();
    bench.load(1);
    assert_eq!(bench.infer(1, 0), Ok(right_answer(1, 0)));
}

#[test]
fn an_unplugged_stick_can_return_by_itself_in_its_bootloader() {
    let mut bench = Bench::ready();
    bench.stick.set_replug_time(Some(WAIT));
    bench.stick.inject(Fault::Unplug, 0);
    assert_eq!((bench.write(0x1907c, 0), bench.stick.attachment()), (Err(UsbError::Gone), None));
    bench.bus.advance(WAIT);
    assert_eq!(bench.stick.attachment().unwrap().stage, Stage::Bootloader);
}

#[test]
fn heat_is_reported_and_a_shutdown_spoils_the_run() {
    let (outcome, mut bench) = struck(Fault::ThermalWarning, 0);
    assert_eq!((outcome, bench.read(Inbound::Faults, 4)), (Ok(right_answer(1, 0)), Ok(vec![0x10, 0, 0, 0])));

    let has_answered = Vec::from_iter((0..16).map(|seed| {
        let mut bench = Bench::ready();
        bench.stick.inject_randomly(seed, 1, &[]);
        bench.stick.inject(Fault::ThermalShutdown, seed % (AT_OUTPUT + 1));
        let outcome = bench.infer(1, 0);
        assert_ne!(outcome, Ok(right_answer(1, 0)));
        assert_eq!(bench.read(Inbound::Faults, 4), Ok(vec![2, 0, 0, 0]));
        outcome.is_ok()
    }));
    assert!(has_answered.contains(&true) && has_answered.contains(&false));
}

#[test]
fn a_seed_fixes_the_faults() {
    let history = |seed| {
        let mut bench = Bench::asleep();
        bench.stick.inject_randomly(seed, 3, &[Fault::Stall, Fault::Timeout, Fault::Io]);
        Vec::from_iter((0..100).map(|_| bench.write(0x1907c, 0)))
    };
    assert_eq!(history(1), history(1));
    assert_ne!(history(1), history(2));
}

#[test]
fn the_system_can_keep_a_stick_out_of_reach() {
    use UsbError::*;
    for (access, errors) in [
        (Access::NoPermission, [Some(Denied); 2]),
        (Access::BootloaderOnly, [None, Some(Denied)]),
        (Access::ListedOnly, [Some(Gone); 2]),
    ] {
        let found = [SimulatedStick::plug, SimulatedStick::plug_running].map(|plug| {
            let bench = Bench::new(Link::Usb3, plug);
            bench.stick.set_access(access);
            bench.connect().err()
        });
        assert_eq!(found, errors);
    }
}

#[test]
fn the_driver_waits_for_the_interface_of_a_new_stick_in_either_stage() {
    let firmware = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&firmware, [0; crate::FIRMWARE_LENGTH]).unwrap();
    for plug in [SimulatedStick::plug, SimulatedStick::plug_running] {
        let (bus, mut settings) = (SimulatedBus::new(), EdgeTpuSettings::default());
        settings.firmware = Some(firmware.path().into());
        let stick = bus.add("2-1", Link::Usb3);
        plug(&stick);
        stick.set_boot_time(Some(Duration::ZERO));
        stick.set_access(Access::Settling);
        let diagnoses = EdgeTpu::on_bus(bus.clone(), settings).diagnose(Stick::Any);
        assert!(diagnoses[0].is_available() && !bus.paused().is_zero(), "{diagnoses:?}");
    }
}
