//! The twin standing in, and the way back to the stick.

use std::fs;

use edgerun_edgetpu::Link;
use edgerun_session::{Device, Error, ErrorKind, Model, Session};
use edgerun_simulated_stick::Fault;

use crate::rig::*;

fn twins_answers(rig: &Rig, count: u64) -> Vec<Tensors> {
    answers(&mut Session::with_options(&rig.model(TWIN), &rig.auto()).unwrap(), count)
}

#[test]
fn without_a_stick_the_twin_runs_and_says_why() {
    let rig = Rig::new(&[]);
    let mut session = Session::with_options(&rig.model(CLASSIFIER), &rig.auto()).unwrap();
    assert_eq!((session.device(), session.model().path()), (Device::Cpu, Some(&*rig.path(TWIN))));
    assert!(session.fallback().unwrap().contains("no Coral USB Accelerator is attached"));
    assert_eq!(answers(&mut session, 2), twins_answers(&rig, 2));

    let alone = Session::with_options(&rig.model(CLASSIFIER), &rig.strict()).unwrap_err();
    let without_twin = Session::with_options(&rig.model(TINY), &rig.auto()).unwrap_err();
    assert_eq!([alone.kind(), without_twin.kind()], [ErrorKind::Device; 2]);
    let missing_twin = TINY.file_name().replace("_edgetpu", "");
    assert!(without_twin.to_string().contains(&missing_twin), "{without_twin}");
}

#[test]
fn the_twin_answers_while_the_stick_is_out_and_the_stick_when_it_is_back() {
    let rig = Rig::new(&[Link::Usb3]);
    let mut session = Session::with_options(&rig.model(CLASSIFIER), &rig.auto()).unwrap();
    let (sticks, twins) = (answers(&mut session, 3), twins_answers(&rig, 3));
    assert_eq!((session.device(), session.fallback()), (rig.device(0), None));

    rig.sticks[0].inject(Fault::Unplug, 3);
    assert_eq!(answers(&mut session, 3), twins);
    assert_eq!((session.device(), session.model().path()), (Device::Cpu, Some(&*rig.path(TWIN))));
    assert!(session.fallback().unwrap().contains("unplugged"), "{:?}", session.fallback());
    let [health] = &session.health()[..] else { panic!("the session has one stick") };
    assert!(health.device == rig.device(0) && health.status.is_err() && health.temperature.is_none(), "{health:?}");

    rig.sticks[0].plug();
    await_recovery(&session);
    assert_eq!(answers(&mut session, 3), sticks);
    let [health] = &session.health()[..] else { panic!("the session has one stick") };
    assert!(health.status.is_ok() && health.temperature.is_some() && health.resets == 1, "{health:?}");
    assert_eq!((session.device(), session.fallback()), (rig.device(0), None));
    assert_eq!((rig.sticks[0].counters().boots, rig.weight_loads()), (1, vec![2]));
}

#[test]
fn on_the_stick_alone_a_failure_is_an_error_without_outputs() {
    let cases = [
        (Fault::Unplug, "unplugged"),
        (Fault::Stall, "stalled"),
        (Fault::Hang, "no answer in time"),
        (Fault::Timeout, "no answer in time"),
        (Fault::Io, "input or output error"),
        (Fault::ThermalShutdown, "overheated"),
    ];
    for (fault, reason) in cases {
        let rig = Rig::new(&[Link::Usb3]);
        rig.sticks[0].set_replug_time(Some(std::time::Duration::from_secs(1)));
        let mut session = rig.session(CLASSIFIER);
        let expected = answers(&mut session, 2);
        rig.sticks[0].inject(fault, 4);
        let error = answer(&mut session, 0).unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(reason), "{fault:?}: {error}");
        assert!(matches!(session.output_bytes(0), Err(Error::NoResult)), "{fault:?}");
        await_recovery(&session);
        assert_eq!(answers(&mut session, 2), expected, "{fault:?}");
    }
}

#[test]
fn a_session_can_be_dropped_while_its_stick_is_away() {
    let rig = Rig::new(&[Link::Usb3]);
    let mut session = rig.session(TINY);
    let expected = answer(&mut session, 0).unwrap();
    rig.sticks[0].unplug();
    assert_eq!(session.invoke().unwrap_err().kind(), ErrorKind::Device);
    drop(session);
    rig.sticks[0].plug();
    assert_eq!(answer(&mut rig.session(TINY), 0).unwrap(), expected);
}

#[test]
fn a_twin_with_other_tensors_never_answers() {
    let rig = Rig::new(&[Link::Usb3]);
    // It takes 160 pixels a side, and the twin 128.
    let larger = rig.model(CO_COMPILED[1]);
    let error = Session::with_options(&larger, &rig.auto().cpu_model(rig.model(TWIN))).unwrap_err();
    assert!(matches!(error, Error::TwinMismatch { .. }) && error.to_string().contains("160"), "{error}");
    let error =
        Session::with_options(&rig.model(CLASSIFIER), &rig.auto().cpu_model(rig.model(CLASSIFIER))).unwrap_err();
    assert!(error.to_string().contains("compiled too"), "{error}");

    // One that is only found by its name does not keep the stick from running.
    let compiled = rig.folder.path().join("net_edgetpu.tflite");
    fs::write(&compiled, larger.bytes()).unwrap();
    fs::write(rig.folder.path().join("net.tflite"), rig.model(TWIN).bytes()).unwrap();
    let open = || Session::with_options(&Model::open(&compiled).unwrap(), &rig.auto());
    let mut session = open().unwrap();
    session.invoke().unwrap();
    rig.sticks[0].unplug();
    assert_eq!(session.invoke().unwrap_err().kind(), ErrorKind::Device);
    let error = open().unwrap_err();
    assert!(matches!(error, Error::NoFallback { .. }) && error.to_string().contains("160"), "{error}");
}

#[test]
fn an_unplug_that_first_shows_as_an_input_or_output_error_is_called_an_unplug() {
    for while_opening in [false, true] {
        let mut rig = Rig::new(&[Link::Usb3]);
        // The system lists the stick for a moment longer.
        let stick = rig.sticks[0].clone();
        rig.watch_pauses(move || stick.unplug());
        let session = (!while_opening).then(|| rig.session(TINY));
        rig.sticks[0].inject(Fault::Io, 3);
        let error = match session {
            Some(mut session) => session.invoke().unwrap_err(),
            None => Session::with_options(&rig.model(TINY), &rig.strict()).unwrap_err(),
        };
        assert!(error.to_string().contains("was unplugged, or lost power, while"), "{error}");
    }
}
