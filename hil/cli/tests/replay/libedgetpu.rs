//! The recordings of libedgetpu, and others that it could have made.

use std::fs;

use edgerun_test_support::shared;
use serde_json::{Value, json};

use crate::{Trace, command};

#[test]
fn every_trace_matches_but_the_one_where_the_chip_asks_for_transfers() {
    let (Some(traces), Some(models)) = (shared("edgetpu/traces"), shared("edgetpu/models")) else { return };
    let paths = Vec::from_iter(fs::read_dir(traces).unwrap().map(|entry| entry.unwrap().path()));
    assert!(paths.len() >= 19);
    for path in paths {
        let (code, text) = command(&path, &models, &[]);
        if path.ends_with("lstm_descriptors.jsonl") {
            assert!(code == 1 && text.contains("W64 0x4c148 0xff") && text.contains("incomplete hints"), "{text}");
        } else {
            let results = Trace::read(&path).all("result").len();
            assert!(code == 0 && text.contains(&format!(" {results} inference(s)")), "{path:?}: {text}");
        }
    }
}

#[test]
fn data_may_come_in_pieces_of_any_size() {
    for name in ["split_concat", "mobilenet_v1", "lifecycle_usb2_std"] {
        let Some(trace) = Trace::shared(name) else { return };
        for piece in [1, 7, 255, 256, 1000, 4096] {
            assert_eq!(trace.changed(|records| records[0]["piece"] = piece.into()).passes(), trace.passes());
        }
    }
}

#[test]
fn the_clock_and_the_link_come_from_the_header() {
    let Some(max) = Trace::shared("open_max") else { return };
    let slower = max.changed(|records| records[0]["build"] = "std".into());
    assert_eq!(slower.differs().found, "W32 0x1a318 0x5085025c");
    slower.changed(|records| records[0]["options"] = json!({ "Performance": "Max" })).passes();
    assert_eq!(max.changed(|records| records[0]["speed"] = "usb2".into()).differs().found, "W64 0x4c058 0x20");
}

#[test]
fn the_listed_freedoms_are_free() {
    let Some(trace) = Trace::shared("mobilenet_v1") else { return };
    let (summary, event) = (trace.passes(), trace.all("event_in")[0]);
    let loosened = trace.changed(|records| {
        // The event of the loading is read after two more messages.
        records[event..event + 3].rotate_left(1);
        records.drain(trace.all("open")[0]..trace.all("open")[1]);
        records.retain(|record| record["t"] != "sleep" && record["t"] != "cancel");
        for record in records.iter_mut().filter_map(Value::as_object_mut) {
            let free = ["timeout_ms", "transfers", "address_fields", "wire_sha256", "request_length", "in_queued"];
            record.retain(|key, _| !free.contains(&&**key));
        }
    });
    assert_eq!(loosened.passes(), summary);
}

#[test]
fn a_stick_may_be_opened_again() {
    let Some(trace) = Trace::shared("split_concat") else { return };
    let twice = trace.changed(|records| records.extend_from_within(1..));
    assert_eq!(twice.passes().inferences, 2 * trace.passes().inferences);
}

/// `trace` with `middle` in place of all between its opening and its closing.
fn with_middle(trace: &Trace, middle: &[&[Value]]) -> Trace {
    let (start, end) = (trace.all("invoke")[0], *trace.all("phase").last().unwrap());
    trace.changed(|records| drop(records.splice(start..end, middle.concat())))
}

#[test]
fn segments_must_reload_at_each_switch_and_only_then() {
    let Some(trace) = Trace::shared("ssd_segments") else { return };
    assert_eq!(trace.passes().reloads, 3);
    let order = |numbers: &[usize]| with_middle(&trace, &Vec::from_iter(numbers.iter().map(|&n| trace.inference(n))));
    assert_eq!(order(&[0, 3, 3]).passes().reloads, 0);
    assert_eq!(order(&[1, 0, 3, 4, 4, 3]).passes().reloads, 2);

    // Other models keep their weights, so a trace that loads them twice differs.
    let trace = Trace::shared("mobilenet_v1").unwrap();
    assert_eq!(with_middle(&trace, &[trace.inference(0); 2]).differs().line, trace.all("result")[0] + 3);
}

#[test]
fn a_fault_between_inferences_makes_the_weights_load_again_and_a_warning_does_not() {
    let (Some(trace), Some(faults)) = (Trace::shared("mobilenet_v1"), Trace::shared("interrupts")) else { return };
    let phases = faults.all("phase");
    for (phase, reloads) in [(1, 0), (2, 1), (3, 1), (5, 0)] {
        let fault = &faults.records[phases[phase]..phases[phase + 1]];
        assert_eq!(with_middle(&trace, &[trace.inference(0), fault, trace.inference(1)]).passes().reloads, reloads);
    }
}

#[test]
fn only_what_libedgetpu_refused_is_refused() {
    let (Some(trace), Some(lstm)) = (Trace::shared("mobilenet_v1"), Trace::shared("lstm_refused")) else { return };
    // Its weights were loaded all the same, in place of the classifier's.
    let mut mixed = with_middle(&trace, &[trace.inference(0), lstm.inference(0), trace.inference(0)]);
    mixed.records[0]["models"].as_object_mut().unwrap().extend(lstm.records[0]["models"].as_object().unwrap().clone());
    assert_eq!((mixed.passes().refusals, mixed.passes().inferences), (1, 2));

    let (error, result) = (lstm.all("error")[0], trace.all("result")[0]);
    let refused = trace.changed(|records| records[result] = lstm.records[error].clone()).differs();
    assert_eq!((refused.line, &*refused.found), (result + 1, "a driver that accepts the model"));
    let ran = lstm.changed(|records| records[error] = trace.records[result].clone()).differs();
    assert!(ran.found.contains("a refusal at load"), "{ran}");
}
