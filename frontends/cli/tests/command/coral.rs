//! Compiled models without a stick. These tests name a port that no machine has, so a real stick is never touched.

use std::fs;

use edgerun_test_support::coral::{self, CLASSIFIER, CoralModel, LSTM, SEGMENTS, TINY, TWIN};

use crate::harness::{Scratch, edgerun, sample, text};

const NO_STICK: &str = "edgetpu:250-250";
const NO_STICK_THEN_CPU: &str = "edgetpu:250-250,cpu";

fn model(model: CoralModel) -> String {
    text(&coral::folder(env!("CARGO_TARGET_TMPDIR")).join(model.file_name()))
}

#[test]
fn the_twin_answers_and_says_why() {
    let compiled = model(CLASSIFIER);
    let twin = model(TWIN);
    let photo = sample("cat.jpg");
    let direct = edgerun(&[&twin, &photo, "--json"]).json();
    let cases: [(&[&str], &str); 3] = [
        (&[NO_STICK_THEN_CPU], "no Coral stick"),
        (&[NO_STICK_THEN_CPU, "--pool"], "no Coral stick"),
        (&["cpu"], "cannot run on a CPU"),
    ];
    for (flags, why) in cases {
        let outcome = edgerun(&[&[&compiled, &photo, "--json", "--device"], flags].concat());
        assert!(outcome.stderr.contains("warning: running") && outcome.stderr.contains(why), "{}", outcome.stderr);
        let report = outcome.json();
        assert_eq!((&report["device"], &report["model"]), (&"cpu".into(), &twin.clone().into()));
        assert!(report["fallback"].as_str().unwrap().contains(why));
        assert_eq!(report["results"][0]["classes"], direct["results"][0]["classes"]);
    }
}

#[test]
fn a_stick_named_alone_or_a_missing_twin_is_exit_4() {
    let classifier = model(CLASSIFIER);
    let lone = model(TINY);
    let missing_twin = TINY.file_name().replace("_edgetpu", "");
    edgerun(&[&classifier, "--device", NO_STICK]).assert_fails(4, &["no Coral stick"]);
    edgerun(&[&lone, "--device", NO_STICK_THEN_CPU]).assert_fails(4, &["no Coral stick", &missing_twin, "--cpu-model"]);
    edgerun(&[&lone, "--device", "cpu"]).assert_fails(3, &["--cpu-model"]);
    let segment = model(SEGMENTS[1]);
    edgerun(&[&segment, "--pipeline", "--device", NO_STICK]).assert_fails(4, &["no Coral stick"]);
}

#[test]
fn a_twin_is_checked() {
    let compiled = model(CLASSIFIER);
    let with_twin = |twin: &str| edgerun(&[&compiled, "--device", NO_STICK_THEN_CPU, "--cpu-model", twin]);
    with_twin(&sample("model.tflite")).assert_fails(3, &["input 0 is int8[1, 64, 64, 3]", "not uint8[1, 128, 128, 3]"]);
    with_twin(&compiled).assert_fails(3, &["compiled too"]);
}

#[test]
fn inspection_places_each_operator_without_a_stick() {
    let detector = model(SEGMENTS[2]);
    let report = edgerun(&["inspect", &detector, "--json"]).json();
    assert_eq!(
        Vec::from_iter(report["placement"].as_array().unwrap().iter().map(|placed| &placed["device"])),
        ["edgetpu", "cpu", "cpu", "cpu"]
    );
    edgerun(&[&model(LSTM), "--device", NO_STICK]).assert_fails(3, &["list of transfers is incomplete"]);
}

#[test]
fn a_plain_model_is_never_moved_in_silence() {
    let plain = sample("model.tflite");
    edgerun(&[&plain, "--device", NO_STICK]).assert_fails(3, &["not compiled for edgetpu"]);
    assert!(
        edgerun(&[&plain, "--device", NO_STICK_THEN_CPU])
            .succeeded()
            .stderr
            .contains("because the model is not compiled")
    );
    edgerun(&[&plain, "--pipeline"]).assert_fails(2, &["_segment_"]);
}

#[test]
fn the_doctor_says_that_there_is_no_stick() {
    let outcome = edgerun(&["doctor", "--device", NO_STICK, "--json"]);
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!((outcome.code, &report[0]["checks"][0]["trouble"]), (Some(4), &"absent".into()));
    assert_eq!(report[0].get("usb_generation"), Some(&serde_json::Value::Null));
}

#[test]
fn a_trace_replaces_only_a_trace() {
    let (scratch, plain) = (Scratch::new(), sample("model.tflite"));
    let (trace, other) = (scratch.path("trace.jsonl"), scratch.path("model.tflite"));
    for _ in 0..2 {
        edgerun(&[&plain, "--usb-trace", &trace]).succeeded();
    }
    fs::copy(&plain, &other).unwrap();
    edgerun(&["--usb-trace", &other, &plain]).assert_fails(2, &["is not a USB trace"]);
    assert_eq!(fs::read(&other).unwrap(), fs::read(&plain).unwrap());
}
