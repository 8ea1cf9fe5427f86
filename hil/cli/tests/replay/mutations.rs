//! Any change to what must match is a difference, at the line of the change.

use std::fs;

use edgerun_edgetpu::Link;
use edgerun_hil::Failure;
use serde_json::Value;

use crate::rig::{MOVENET, TINY};
use crate::{Trace, alter, command, format_1};

/// Between them they have every type of record.
fn traces() -> [Trace; 2] {
    [
        Trace::shared_or("lifecycle_usb2_std", || format_1::booting(Link::Usb2)),
        Trace::shared_or("interrupts", format_1::thermal_warning),
    ]
}

/// The records that a driver must match, which leaves out libedgetpu's first look at the device.
fn binding(trace: &Trace) -> impl Iterator<Item = usize> {
    let is_free = |record: &Value| ["sleep", "cancel", "phase", "firmware"].iter().any(|kind| record["t"] == *kind);
    (trace.all("open")[1]..trace.records.len()).filter(move |&index| !is_free(&trace.records[index]))
}

#[test]
fn no_record_can_be_dropped_or_doubled() {
    for trace in &traces() {
        for index in binding(trace) {
            let record = &trace.records[index];
            for changed in [
                trace.changed(|records| drop(records.remove(index))),
                trace.changed(|records| records.insert(index, record.clone())),
            ] {
                assert_eq!(changed.replay_with(None).map_err(|failure| failure.exit_code()), Err(1), "{record}");
            }
        }
    }
}

#[test]
fn no_two_records_can_be_swapped_but_the_event_that_ends_a_loading() {
    for trace in &traces() {
        let positions = Vec::from_iter(binding(trace));
        for [first, second] in positions.array_windows().copied() {
            let (one, other) = (&trace.records[first], &trace.records[second]);
            let is_free = one == other || (one["t"] == "event_in" && other["t"] == "bulk_out");
            let outcome = trace.changed(|records| records.swap(first, second)).replay_with(None);
            let expected = if is_free { None } else { Some(1) };
            assert_eq!(outcome.err().map(|failure| failure.exit_code()), expected, "{one} and {other}");
        }
    }
}

#[test]
fn every_value_and_hash_counts() {
    let fields = ["/data", "/header", "/sha256", "/inputs/0/sha256", "/outputs/0/sha256", "/outputs/4/head"];
    let numbers = ["/value", "/index", "/tag", "/endpoint", "/seed", "/number", "/inputs/0/seed", "/outputs/0/length"];
    let mut count = 0;
    for trace in &traces() {
        for index in binding(trace) {
            let record = &trace.records[index];
            // What the chip reports is not the driver's doing.
            let is_report = record["t"] == "event_in" || record["t"] == "interrupt_in";
            for field in fields.iter().filter(|_| !is_report).chain(&numbers) {
                // Other bytes from the chip are a difference only in the result, which `recorded` checks.
                let is_output = record["t"] == "bulk_in" && *field == "/data";
                if record.pointer(field).is_none() || record["value"] == 0x200 || is_output {
                    continue;
                }
                let changed = trace.changed(|records| match records[index].pointer_mut(field).unwrap() {
                    Value::Number(number) => *number = (number.as_u64().unwrap() + 1).into(),
                    hex => alter(hex),
                });
                assert_eq!(changed.differs().line, index + 1, "{field} of {record}");
                count += 1;
            }
        }
    }
    assert!(count > 500, "{count}");
}

#[test]
fn a_hint_must_be_read_to_its_last_byte_before_the_next_message() {
    let trace = Trace::shared_or("movenet_int8", || format_1::running(MOVENET));
    // Parameters follow the second output, which a recording may have in several reads.
    let is_before_a_message = |&index: &usize| trace.records[index + 1]["t"] == "bulk_out";
    let read = trace.all("bulk_in").into_iter().skip(1).find(is_before_a_message).unwrap();
    let early = trace.changed(|records| records.swap(read, read + 1)).differs();
    assert_eq!((early.line, &*early.found), (read + 1, "a wait for more on 0x81"));
    let late = trace.changed(|records| records.swap(read + 1, read + 2)).differs();
    assert!(late.line == read + 2 && late.found.contains("while that data is unread"), "{late}");
    let whole = trace.records[read]["length"].as_u64().unwrap();
    for length in [0, whole - 8, whole + 8, 1 << 30] {
        let mut resized = trace.records[read].clone();
        resized["length"] = length.into();
        // A record that spells its bytes out must have as many as it says, so this one gets them from a seed.
        if resized["seed"].is_null() {
            resized["seed"] = 0.into();
            resized["sha256"] = trace.records[read + 1]["sha256"].clone();
        }
        assert!(trace.changed(|records| records[read] = resized).differs().line > read);
    }
}

#[test]
fn the_command_names_the_line_and_both_sides() {
    let trace = Trace::shared_or("open_std", || format_1::running(TINY));
    let index = trace.records.iter().position(|record| record["data"] == "021e000000000000").unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, trace.changed(|records| records[index]["data"] = "031e000000000000".into()).text()).unwrap();
    let report = format!("at line {}\n  expected: W64 0x40020 0x1e03\n  found:    W64 0x40020 0x1e02\n", index + 1);
    let (code, text) = command(file.path(), &trace.models, &[]);
    assert!(code == 1 && text.ends_with(&report), "{text}");
}

#[test]
fn other_firmware_differs_at_its_first_block() {
    let trace = Trace::shared_or("lifecycle_usb3_std", || format_1::booting(Link::Usb3));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, [0; 10_783]).unwrap();
    let Err(Failure::Differs(difference)) = trace.replay_with(Some(file.path())) else { panic!("it must differ") };
    assert!(difference.expected.contains(trace.records[difference.line - 1]["data_sha256"].as_str().unwrap()));
    assert_eq!(trace.records[difference.line - 1]["value"], 0);

    let total = trace.all("firmware")[0];
    assert_eq!(trace.changed(|records| records[total]["length"] = 10_784.into()).differs().line, total + 1);
    let read_back = trace.changed(|records| alter(&mut records[total + 2]["reply_sha256"])).differs();
    assert!(read_back.found.contains("read back changed"), "{read_back}");
}
