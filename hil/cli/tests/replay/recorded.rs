//! What `--usb-trace` records on simulated sticks replays, failures and all.

use std::fs;
use std::time::Duration;

use edgerun_edgetpu::host::{EdgeTpuSettings, UsbTrace};
use edgerun_edgetpu::{Clock, Link};
use edgerun_session::{Model, Pipeline, Session};
use edgerun_simulated_stick::{Access, Fault};
use serde_json::json;

use crate::rig::*;
use crate::{Trace, alter};

/// Records what `work` does on sticks that start in their bootloaders.
pub fn record(links: &[Link], change: fn(&mut EdgeTpuSettings), work: impl FnOnce(&Rig)) -> (Rig, Trace) {
    let mut rig = Rig::new(links);
    let path = rig.folder.path().join("trace.jsonl");
    rig.driver = rig.another_driver(|settings| {
        settings.trace = Some(UsbTrace::create(&path).unwrap());
        change(settings);
    });
    for stick in &rig.sticks {
        stick.plug();
        stick.set_replug_time(Some(Duration::from_millis(20)));
    }
    work(&rig);
    (rig, Trace::read(&path))
}

#[test]
fn a_run_with_faults_of_every_kind_replays() {
    for (seed, link) in [(1, Link::Usb3), (2, Link::Usb2)] {
        let mut answered = 0;
        let work = |rig: &Rig| {
            let mut sessions = [TINY, CLASSIFIER].map(|name| rig.session(name));
            rig.sticks[0].inject_randomly(seed, 100, &Fault::ALL);
            for frame in 0..600 {
                let session = &mut sessions[usize::from(frame % 10 == 0)];
                match answer(session, frame) {
                    Ok(_) => answered += 1,
                    Err(_) => await_recovery(session),
                }
            }
        };
        let (rig, trace) = record(&[link], |settings| settings.clock = Clock::Low, work);
        assert!(Fault::ALL.iter().all(|&fault| rig.sticks[0].counters().injected(fault) > 0));
        let summary = trace.passes();
        assert_eq!((summary.inferences, summary.failures), (answered, trace.all("failure").len()));
        assert!(!trace.replay_with(Some(&rig.firmware())).unwrap().used_stand_in);
        assert!(!trace.text().contains(&hex::encode(&fs::read(rig.firmware()).unwrap()[..16])));
    }
}

#[test]
fn several_sticks_replay_from_one_file() {
    let work = |rig: &Rig| {
        let mut pipeline = Pipeline::of_segments(&rig.segments(), &rig.strict()).unwrap();
        assert!(stream(&mut pipeline, 0..3).iter().all(Result::is_ok));
    };
    let (_, trace) = record(&[Link::Usb3, Link::Usb2], |_| {}, work);
    let summary = trace.passes();
    assert_eq!((summary.sticks, summary.inferences, summary.is_cut_short), (2, 9, false));
    let results = trace.all("result");
    let changed =
        trace.changed(|records| results[4..].iter().for_each(|&at| alter(&mut records[at]["outputs"][0]["sha256"])));
    assert_eq!(changed.differs().line, results[4] + 1);
}

#[test]
fn a_deadline_that_passed_between_two_transfers_replays_in_format_2() {
    let work = |rig: &Rig| {
        let mut session = rig.session(TINY);
        rig.sticks[0].inject(Fault::Timeout, 9);
        assert!(session.invoke().is_err());
    };
    let (_, trace) = record(&[Link::Usb3], |_| {}, work);
    // The first release would have stopped before the call that timed out, and not recorded it.
    let error = trace.all("error")[0] - 1;
    let mut trace = trace.changed(|records| {
        assert_eq!(records.remove(error)["t"], "failure");
        records.truncate(error + 2);
    });
    trace.differs();
    trace = trace.changed(|records| records[0]["format"] = 2.into());
    assert!(trace.passes().messages > 0);
    assert_eq!(trace.changed(|records| records[error]["message"] = "another".into()).differs().line, error + 1);
}

#[test]
fn a_stick_that_cannot_be_opened_and_a_model_without_a_name_replay() {
    let work = |rig: &Rig| {
        let model = Model::from_bytes(rig.model(TINY).bytes()).unwrap();
        rig.sticks[0].set_access(Access::HeldByAnother);
        assert!(Session::with_options(&model, &rig.strict()).is_err());
        rig.sticks[0].set_access(Access::Free);
        Session::with_options(&model, &rig.strict()).unwrap().invoke().unwrap();
    };
    let (_, trace) = record(&[Link::Usb3], |_| {}, work);
    assert_eq!((trace.passes().failures, trace.passes().inferences), (1, 1));
}

/// An inference that fails, a recovery, and one that does not.
fn recovery() -> Trace {
    let work = |rig: &Rig| {
        let mut session = rig.session(TINY);
        rig.sticks[0].inject(Fault::Io, 14);
        assert!(answer(&mut session, 1).is_err());
        await_recovery(&session);
        answer(&mut session, 2).unwrap();
    };
    record(&[Link::Usb3], |_| {}, work).1
}

#[test]
fn a_recording_may_stop_anywhere_but_may_not_change() {
    let trace = recovery();
    for length in trace.all("control")[0] + 1..trace.records.len() {
        let is_closed = trace.records[length - 1]["t"] == "close" || trace.records[length - 1]["name"] == "open";
        assert_eq!(trace.changed(|records| records.truncate(length)).passes().is_cut_short, !is_closed, "{length}");
    }
    // With less traffic before a failure, it would only be another failure.
    let good = trace.all("invoke")[1]..=trace.all("result")[0];
    for index in [trace.all("failure"), trace.all("error"), good.collect()].concat() {
        assert!(trace.changed(|records| drop(records.remove(index))).differs().line >= index);
    }
    let (read, result) = (*trace.all("bulk_in").last().unwrap(), trace.all("result")[0]);
    assert_eq!(trace.changed(|records| alter(&mut records[read]["data"])).differs().line, result + 1);
}

#[test]
fn results_that_come_while_the_chip_is_being_restarted_are_cleared_away() {
    let trace = recovery();
    // The last access of an opening arms the thermal shutdown.
    let is_last =
        |&index: &usize| trace.records[index]["value"] == 0xa0d8 && trace.records[index]["data"] == "00000080";
    let reopened = trace.all("control").into_iter().filter(is_last).nth(1).unwrap();
    let late = json!({ "t": "bulk_in", "stick": "1-1", "endpoint": 0x81, "length": 2, "data": "abcd" });
    assert_eq!(trace.changed(|records| records.insert(reopened + 1, late)).passes().inferences, 1);
}
