//! Compiled models without a stick. These tests name a port that no machine has, so a real stick is never touched.

use std::fs;

use edgerun_test_support::shared;

use crate::harness::{Scratch, edgerun, sample, text};

const NO_STICK: &str = "edgetpu:250-250";
const NO_STICK_THEN_CPU: &str = "edgetpu:250-250,cpu";

fn model(name: &str) -> Option<String> {
    shared("edgetpu/models").map(|folder| text(&folder.join(format!("{name}.tflite"))))
}

#[test]
fn the_twin_answers_and_says_why() {
    let Some((compiled, twin)) = model("mobilenet_v1_0.25_128_quant_edgetpu").zip(model("mobilenet_v1_0.25_128_quant"))
    else {
        return;
    };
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
    let Some((classifier, lone)) = model("mobilenet_v1_0.25_128_quant_edgetpu").zip(model("split_concat_edgetpu"))
    else {
        return;
    };
    edgerun(&[&classifier, "--device", NO_STICK]).assert_fails(4, &["no Coral stick"]);
    edgerun(&[&lone, "--device", NO_STICK_THEN_CPU])
        .assert_fails(4, &["no Coral stick", "split_concat.tflite", "--cpu-model"]);
    edgerun(&[&lone, "--device", "cpu"]).assert_fails(3, &["--cpu-model"]);
    let segment = model("ssd_mobilenet_v2_coco_quant_postprocess_segment_1_of_3_edgetpu").unwrap();
    edgerun(&[&segment, "--pipeline", "--device", NO_STICK]).assert_fails(4, &["no Coral stick"]);
}

#[test]
fn a_twin_is_checked() {
    let Some(compiled) = model("mobilenet_v1_0.25_128_quant_edgetpu") else { return };
    let with_twin = |twin: &str| edgerun(&[&compiled, "--device", NO_STICK_THEN_CPU, "--cpu-model", twin]);
    with_twin(&sample("model.tflite")).assert_fails(3, &["input 0 is int8[1, 64, 64, 3]", "not uint8[1, 128, 128, 3]"]);
    with_twin(&compiled).assert_fails(3, &["compiled too"]);
}

#[test]
fn inspection_places_each_operator_without_a_stick() {
    let Some(detector) = model("ssd_mobilenet_v2_coco_quant_postprocess_segment_2_of_3_edgetpu") else { return };
    let report = edgerun(&["inspect", &detector, "--json"]).json();
    assert_eq!(
        Vec::from_iter(report["placement"].as_array().unwrap().iter().map(|placed| &placed["device"])),
        ["edgetpu", "cpu", "cpu", "cpu"]
    );
    edgerun(&[&model("keras_lstm_mnist_ptq_edgetpu").unwrap(), "--device", NO_STICK])
        .assert_fails(3, &["list of transfers is incomplete"]);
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
