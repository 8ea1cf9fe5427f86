//! Getting a stick back, by harsher means in turn.

use std::time::Duration;

use edgerun_edgetpu::Link;
use edgerun_session::{Error, Session, Trouble};
use edgerun_simulated_stick::Fault;

use crate::rig::*;

/// A stick that has answered once, with that answer.
fn warm(name: CoralModel) -> (Rig, Session, Tensors) {
    let rig = Rig::new(&[Link::Usb3]);
    let mut session = rig.session(name);
    let expected = answer(&mut session, 0).unwrap();
    (rig, session, expected)
}

fn strike(rig: &Rig, session: &mut Session, fault: Fault) {
    rig.sticks[0].inject(fault, 0);
    session.invoke().unwrap_err();
    await_recovery(session);
}

#[test]
fn the_port_is_reset_only_if_the_registers_do_not_answer() {
    // The classifier's input is more than the bridge holds, and the tiny model's is less.
    for (name, fault, resets) in [(TINY, Fault::Hang, 0), (CLASSIFIER, Fault::Hang, 1), (TINY, Fault::Wedge, 1)] {
        let (rig, mut session, expected) = warm(name);
        strike(&rig, &mut session, fault);
        assert_eq!(answer(&mut session, 0).unwrap(), expected);
        assert_eq!(rig.sticks[0].counters().resets, resets, "{name:?} after {fault:?}");
    }
}

#[test]
fn the_port_is_reset_if_the_first_inference_after_a_recovery_fails_too() {
    let (rig, mut session, expected) = warm(TINY);
    let resets = [(); 3].map(|()| {
        strike(&rig, &mut session, Fault::Hang);
        rig.sticks[0].counters().resets
    });
    assert_eq!(resets, [0, 1, 1]);
    assert_eq!(answer(&mut session, 0).unwrap(), expected);
}

#[test]
fn a_stick_that_an_earlier_program_left_wedged_is_reset_once() {
    for (wedges, opens) in [(1, true), (2, false)] {
        let rig = Rig::new(&[Link::Usb3]);
        (0..wedges).for_each(|_| rig.sticks[0].inject(Fault::Wedge, 0));
        assert_eq!(Session::with_options(&rig.model(TINY), &rig.strict()).is_ok(), opens);
        assert_eq!(rig.sticks[0].counters().resets, 1);
    }
}

#[test]
fn a_reset_by_another_program_is_noticed_before_anything_is_sent() {
    let (rig, mut session, expected) = warm(CLASSIFIER);
    rig.sticks[0].reset_by_another();
    let error = session.invoke().unwrap_err();
    assert_eq!(rig.sticks[0].violations(), []);
    assert!(error.to_string().contains("was reset"), "{error}");
    await_recovery(&session);
    assert_eq!(answer(&mut session, 0).unwrap(), expected);
}

#[test]
fn an_opening_or_a_download_that_fails_is_tried_again() {
    for fault in [Fault::Stall, Fault::Timeout, Fault::Io, Fault::ShortPacket] {
        // A download has 89 transfers, reading it back 129, and the opening 55.
        for after in (0..270).step_by(7) {
            let rig = Rig::new(&[Link::Usb3]);
            rig.sticks[0].plug();
            rig.sticks[0].inject(fault, after);
            let opened = Session::with_options(&rig.model(TINY), &rig.strict());
            assert!(opened.is_ok() && rig.sticks[0].counters().faults() == 1, "{fault:?} after {after}: {opened:?}");
        }
    }
}

#[test]
fn permissions_may_come_seconds_after_the_firmware() {
    let rig = Rig::new(&[Link::Usb3]);
    rig.sticks[0].plug();
    rig.sticks[0].set_permission_delay(Duration::from_secs(8));
    rig.session(TINY).invoke().unwrap();
}

#[test]
fn a_process_that_stood_still_goes_on_with_its_inference() {
    let (rig, mut session, expected) = warm(CLASSIFIER);
    rig.sticks[0].inject(Fault::Pause, 1);
    assert_eq!(answer(&mut session, 0).unwrap(), expected);
    assert_eq!(rig.sticks[0].counters().faults(), 1);
}

#[test]
fn a_forked_child_is_told_busy_and_leaves_the_stick_alone() {
    use nix::sys::wait::{WaitStatus, waitpid};
    use nix::unistd::{ForkResult, fork};

    let (rig, mut session, _) = warm(TINY);
    let (model, before) = (rig.model(TINY), rig.sticks[0].counters());
    let is_busy = |error| matches!(error, Error::Device(error) if error.trouble() == Trouble::Busy);
    // SAFETY: the child uses only this test's objects, whose thread is asleep, and the allocator, which survives a fork.
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            let new_is_refused = Session::with_options(&model, &rig.strict()).is_err_and(is_busy);
            let old_is_refused = session.invoke().is_err_and(is_busy);
            drop(session);
            let checks = [new_is_refused, old_is_refused, rig.sticks[0].counters() == before];
            let passed = checks.iter().take_while(|&&has_passed| has_passed).count();
            // SAFETY: it only ends the process, without returning into the harness.
            unsafe { nix::libc::_exit(passed as i32) }
        }
        // A child that panics exits with 0.
        ForkResult::Parent { child } => assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 3))),
    }
}
