//! Files that are missing or bad, and wrong usage.

use std::fs;

use serde_json::{Value, json};

use crate::rig::TINY;
use crate::{Trace, alter, command, format_1};

fn tiny() -> Trace {
    Trace::shared_or("split_concat", || format_1::running(TINY))
}

#[test]
fn a_bad_trace_or_model_is_named_with_its_cause() {
    let trace = tiny();
    let (folder, text, invoke) = (tempfile::tempdir().unwrap(), trace.text(), trace.all("invoke")[0]);
    let path = folder.path().join("trace.jsonl");
    let name = &TINY.file_name();
    let hash = &trace.records[0]["models"][name];
    let set = |index: usize, key: &str, value: Value| trace.changed(|records| records[index][key] = value).text();
    let endless_read = json!({ "t": "bulk_in", "endpoint": 0x81, "length": 1u32 << 31, "seed": 0, "sha256": hash });
    let cases = [
        (String::new(), "is empty"),
        ("TFL3\n".into(), "line 1: the record is not JSON"),
        (text.split_once('\n').unwrap().1.into(), "line 1: this is not a USB trace"),
        (text[..text.len() - 3].into(), "cut short"),
        (text.lines().next().unwrap().into(), "no traffic"),
        (set(0, "format", 4.into()), "the format is 4"),
        (set(0, "piece", 0.into()), "line 1"),
        (set(0, "options", json!({ "Performance": "Turbo" })), "unknown clock"),
        (set(2, "t", "nap".into()), "line 3: unknown variant `nap`"),
        (set(invoke + 1, "sha256", "abc".into()), &format!("line {}", invoke + 2)),
        (
            trace.changed(|records| records[trace.all("bulk_in")[0]] = endless_read).text(),
            "more than any program reads",
        ),
        (set(invoke, "model", "other.tflite".into()), "not among the trace's `models`"),
        (set(0, "models", json!({ "absent.tflite": hash })), "absent.tflite"),
        (set(0, "models", json!({ format!("../models/{name}"): hash })), "plain file name"),
        (trace.changed(|records| alter(&mut records[0]["models"][name])).text(), "its SHA-256 is"),
    ];
    for (content, cause) in cases {
        fs::write(&path, content).unwrap();
        let (code, message) = command(&path, &trace.models, &[]);
        assert!(code == 3 && message.contains(cause), "{cause}: {message}");
    }

    fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))).unwrap();
    assert_eq!(command(&path, &trace.models, &[]).0, 0);
    assert_eq!(command(&path, &trace.models, &["--firmware", "absent.bin"]).0, 3);
    assert_eq!(command(&folder.path().join("absent.jsonl"), &trace.models, &[]).0, 3);
    assert_eq!(command(folder.path(), &trace.models, &[]).0, 3);
    assert_eq!(command(&path, &trace.models, &["--speed"]).0, 2);
}

#[test]
fn no_value_in_any_field_makes_it_panic() {
    let trace = tiny();
    let last_access = trace.all("invoke")[0] - 1;
    let mut refused = 0;
    for index in (0..10).chain(last_access - 1..=trace.all("result")[0]) {
        for key in trace.records[index].as_object().unwrap().keys() {
            for value in
                [json!(null), json!(0), json!(-1), json!(u64::MAX), json!(""), json!("ff"), json!([]), json!({})]
            {
                let outcome = trace.changed(|records| records[index][key] = value).replay_with(None);
                refused += usize::from(outcome.is_err());
            }
        }
    }
    assert!(refused > 500, "{refused}");
}
