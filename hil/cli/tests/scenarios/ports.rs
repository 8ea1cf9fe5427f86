//! Sticks that come back at another port.

use std::sync::Once;
use std::time::Duration;

use edgerun_edgetpu::Link;
use edgerun_session::{Device, Error, Pipeline, Session, Stick, Trouble};
use edgerun_simulated_stick::{Access, Fault};

use crate::rig::*;

/// The first of `count` sticks is in its bootloader, and runs its firmware at another port.
fn virtual_machine(count: usize) -> Rig {
    let rig = Rig::new(&vec![Link::Usb3; count]);
    rig.sticks[0].set_firmware_port("2-1");
    rig.sticks[0].set_replug_time(Some(Duration::from_millis(50)));
    rig.sticks[0].plug();
    rig
}

#[test]
fn a_stick_is_followed_to_the_port_of_its_firmware_after_each_power_up() {
    let rig = virtual_machine(2);
    let mut session = rig.session(TINY);
    assert_eq!(session.device().to_string(), "edgetpu:2-1");
    let expected = answer(&mut session, 0).unwrap();
    rig.sticks[0].inject(Fault::Unplug, 0);
    session.invoke().unwrap_err();
    await_recovery(&session);
    assert_eq!(answer(&mut session, 0).unwrap(), expected);

    // It is shared under its new name, and the stick that was there all along is not taken for it.
    let named = rig.auto().device(rig.device(0));
    assert_eq!(answer(&mut Session::with_options(&rig.model(TINY), &named).unwrap(), 0).unwrap(), expected);
    assert_eq!([0, 1].map(|index| rig.sticks[index].counters().wakes), [2, 0]);
}

#[test]
fn a_pool_follows_its_sticks() {
    let rig = virtual_machine(1);
    let mut pool = Pipeline::pool(&rig.model(TINY), &rig.strict()).unwrap();
    rig.sticks[0].inject(Fault::Unplug, 0);
    assert!(stream(&mut pool, [0])[0].is_err());
    eventually("the pool answers again", || stream(&mut pool, [0])[0].is_ok());
}

#[test]
fn a_port_that_was_named_is_kept_to() {
    let rig = virtual_machine(1);
    let error = Session::with_options(&rig.model(TINY), &rig.auto().device(rig.device(0))).unwrap_err();
    assert!(matches!(&error, Error::Device(error) if error.trouble() == Trouble::DidNotReturn), "{error}");
    assert_eq!(rig.sticks[0].counters().wakes, 0);
}

#[test]
fn another_programs_new_stick_is_not_waited_for() {
    let rig = Rig::new(&[Link::Usb3; 2]);
    rig.sticks[1].unplug();
    let mut session =
        Session::with_options(&rig.model(TINY), &rig.auto().device(Device::EdgeTpu(Stick::Index(0)))).unwrap();
    rig.sticks[1].set_access(Access::HeldByAnother);
    rig.sticks[1].plug_running();
    rig.sticks[0].unplug();
    session.invoke().unwrap_err();
    let start = rig.bus.paused();
    eventually("it has been looked for", || rig.bus.paused() > start + Duration::from_secs(5));
    rig.sticks[0].plug_running();
    await_recovery(&session);
    assert_eq!(session.device(), rig.device(0));
}

#[test]
fn a_stick_that_another_process_booted_at_the_same_time_is_not_taken_for_ours() {
    // The other stick comes back first: a moment before ours, or so long before that it is tried.
    for (access, boot_seconds) in [(Access::Free, 1), (Access::HeldByAnother, 5)] {
        let mut rig = Rig::new(&[Link::Usb3; 2]);
        let [own, other] = [0, 1].map(|index| rig.sticks[index].clone());
        own.set_boot_time(Some(Duration::from_secs(boot_seconds)));
        own.plug();
        other.unplug();
        other.set_access(access);
        let once = Once::new();
        rig.watch_pauses(move || once.call_once(|| other.plug_running()));
        assert_eq!(rig.session(TINY).device(), rig.device(0));
    }
}
