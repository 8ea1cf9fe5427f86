//! Opening, sharing and closing a stick.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::thread;
use std::time::Duration;

use edgerun_edgetpu::Link;
use edgerun_session::{Device, Error, Options, Pipeline, Session, Stick, Trouble};
use edgerun_simulated_stick::{Access, Fault};

use crate::rig::*;

#[test]
fn a_running_stick_opens_without_a_pause_or_a_reset() {
    let rig = Rig::new(&[Link::Usb3]);
    // The second opening finds the stick as the first left it.
    for _ in 0..2 {
        rig.session(TINY).invoke().unwrap();
        assert!(!rig.sticks[0].is_awake() && !rig.sticks[0].is_claimed());
    }
    let counters = rig.sticks[0].counters();
    assert_eq!([rig.bus.paused(), counters.paused, counters.timed_out], [Duration::ZERO; 3]);
    assert_eq!((counters.resets, counters.wakes), (0, 2));
}

#[test]
fn a_cold_open_waits_only_while_the_stick_is_off_the_bus() {
    for absence in [0, 35, 2000].map(Duration::from_millis) {
        let rig = Rig::new(&[Link::Usb3]);
        rig.sticks[0].plug();
        rig.sticks[0].set_boot_time(Some(absence));
        rig.session(TINY).invoke().unwrap();
        let (counters, paused) = (rig.sticks[0].counters(), rig.bus.paused());
        // The bus is looked at every 10 ms.
        assert!(paused < absence + Duration::from_millis(10), "{paused:?} for {absence:?}");
        assert_eq!(paused.is_zero(), absence.is_zero());
        assert_eq!([counters.paused, counters.timed_out], [Duration::ZERO; 2]);
        assert_eq!((counters.boots, counters.resets), (1, 1));
    }
}

#[test]
fn a_second_driver_is_told_busy_and_disturbs_nothing() {
    let rig = Rig::new(&[Link::Usb3]);
    let (model, mut first) = (rig.model(TINY), rig.session(TINY));
    let (expected, before) = (answer(&mut first, 0).unwrap(), rig.sticks[0].counters());
    let options = Options::new().driver(rig.another_driver(|_| {})).device(Device::EdgeTpu(Stick::Any));
    let error = Session::with_options(&model, &options).unwrap_err();
    assert!(matches!(&error, Error::Device(error) if error.trouble() == Trouble::Busy), "{error}");
    assert_eq!(rig.sticks[0].counters(), before);
    assert_eq!(answer(&mut first, 0).unwrap(), expected);
    assert_eq!(rig.weight_loads(), [1]);

    drop(first);
    assert_eq!(answer(&mut Session::with_options(&model, &options).unwrap(), 0).unwrap(), expected);
}

#[test]
fn sticks_are_numbered_by_port_and_a_busy_one_is_passed_over() {
    let rig = Rig::new(&[Link::Usb3; 3]);
    rig.sticks[1].plug();
    let model = rig.model(TINY);
    let open = |which| Session::with_options(&model, &rig.auto().device(Device::EdgeTpu(which)));
    for index in 0..3 {
        assert_eq!(open(Stick::Index(index)).unwrap().device(), rig.device(index));
        assert_eq!(open(Stick::Port(rig.sticks[index].port())).unwrap().device(), rig.device(index));
    }
    assert!(open(Stick::Index(3)).unwrap_err().to_string().contains("edgetpu:1-1 edgetpu:1-2 edgetpu:1-3"));
    let _holder = Session::with_options(&model, &Options::new().driver(rig.another_driver(|_| {}))).unwrap();
    assert_eq!(open(Stick::Any).unwrap().device(), rig.device(1));
}

#[test]
fn the_sensor_is_switched_on_at_the_first_request() {
    let rig = Rig::new(&[Link::Usb3]);
    let mut session = rig.session(TINY);
    let expected = answer(&mut session, 0).unwrap();
    let transfers = || {
        let before = rig.sticks[0].counters().transfers;
        assert_eq!(session.temperature().unwrap(), Some(41.05));
        rig.sticks[0].counters().transfers - before
    };
    assert_eq!([transfers(), transfers()], [9, 1]);
    rig.sticks[0].inject(Fault::ThermalWarning, 2);
    assert_eq!(answer(&mut session, 0).unwrap(), expected);
    assert_eq!((rig.sticks[0].counters().faults(), rig.weight_loads()), (1, vec![1]));
    assert_eq!(Session::with_options(&rig.model(TWIN), &rig.auto()).unwrap().temperature().unwrap(), None);
}

#[test]
fn a_short_time_limit_for_inferences_leaves_time_to_recover() {
    let mut rig = Rig::new(&[Link::Usb3]);
    rig.driver = rig.another_driver(|settings| settings.timeout = Duration::from_millis(15));
    let mut session = rig.session(TINY);
    let expected = answer(&mut session, 0).unwrap();
    // Reopening in the background is kept off, so that a failure to reopen is an error here.
    rig.sticks[0].set_access(Access::NoPermission);
    rig.sticks[0].inject(Fault::Hang, 0);
    session.invoke().unwrap_err();
    drop(session);
    rig.sticks[0].set_access(Access::Free);
    assert_eq!(answer(&mut rig.session(TINY), 0).unwrap(), expected);
}

#[test]
fn a_session_waits_for_the_stick_that_another_is_booting() {
    for (count, which) in [(1, Stick::Any), (2, Stick::Index(0))] {
        let mut rig = Rig::new(&vec![Link::Usb3; count]);
        rig.sticks[0].plug();
        // The stick stays off the bus until the second session has looked for it.
        let (is_held, once) = (Arc::new(AtomicBool::new(false)), Once::new());
        let [on_scan, on_pause] = [(); 2].map(|()| Arc::clone(&is_held));
        let hold = move || {
            once.call_once(|| {
                on_pause.store(true, Ordering::SeqCst);
                eventually("the second session looks", || !on_pause.load(Ordering::SeqCst));
            });
        };
        rig.watch_bus(move || on_scan.store(false, Ordering::SeqCst), hold);
        let (model, options) = (rig.model(TINY), rig.auto().device(Device::EdgeTpu(which)));
        let open = || Session::with_options(&model, &options).map(|session| session.device());
        let devices = thread::scope(|scope| {
            let first = scope.spawn(open);
            eventually("the stick is away", || is_held.load(Ordering::SeqCst));
            [open(), first.join().unwrap()]
        });
        assert_eq!(devices.map(Result::unwrap), [rig.device(0), rig.device(0)]);
        assert_eq!(rig.sticks[0].counters().boots, 1);
    }
}

#[test]
fn a_stick_that_is_out_of_order_is_passed_over_for_one_that_works() {
    let rig = Rig::new(&[Link::Usb3; 2]);
    let mut first = rig.session(TINY);
    rig.sticks[0].set_access(Access::NoPermission);
    rig.sticks[0].inject(Fault::Stall, 0);
    first.invoke().unwrap_err();
    assert_eq!(rig.session(TINY).device(), rig.device(1));
    assert_eq!(Pipeline::of_segments(&[rig.model(TINY)], &rig.strict()).unwrap().devices(), [rig.device(1)]);

    // With no other, the new session waits for it as the first does.
    rig.sticks[1].unplug();
    let mut second = rig.session(TINY);
    rig.sticks[0].set_access(Access::Free);
    await_recovery(&second);
    second.invoke().unwrap();
}
