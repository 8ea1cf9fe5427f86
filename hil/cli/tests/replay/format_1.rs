//! Traces in libedgetpu's format, for tests of the replay where its recordings are missing.
//!
//! They are recordings of edgerun's driver on a simulated stick, rewritten. So they say nothing about libedgetpu.

use std::fs;

use edgerun_edgetpu::Link;
use edgerun_simulated_stick::Fault;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::Trace;
use crate::recorded::record;
use crate::rig::*;

/// The fields that format 2 adds to format 1.
const ONLY_IN_FORMAT_2: [&str; 9] =
    ["stick", "speed", "clock", "after_failure", "model_sha256", "instance", "options_offset", "segment", "state"];

/// A stick that is given its firmware, and then runs two inferences.
pub fn booting(link: Link) -> Trace {
    let (rig, trace) = record(&[link], |_| {}, |rig| drop(answers(&mut rig.session(TINY), 2)));
    rewrite(&rig, &trace)
}

/// A stick that already has its firmware, and runs two inferences of `model`.
pub fn running(model: CoralModel) -> Trace {
    on_running_stick(|rig| drop(answers(&mut rig.session(model), 2)))
}

/// An inference in which the chip gets hot.
pub fn thermal_warning() -> Trace {
    on_running_stick(|rig| {
        let mut session = rig.session(TINY);
        rig.sticks[0].inject(Fault::ThermalWarning, 2);
        session.invoke().unwrap();
    })
}

fn on_running_stick(work: impl FnOnce(&Rig)) -> Trace {
    let work = |rig: &Rig| {
        rig.sticks[0].plug_running();
        work(rig);
    };
    let (rig, trace) = record(&[Link::Usb3], |_| {}, work);
    rewrite(&rig, &trace)
}

fn rewrite(rig: &Rig, trace: &Trace) -> Trace {
    let open = &trace.records[trace.all("open")[0]];
    let invoke = &trace.records[trace.all("invoke")[0]];
    let models = json!({ invoke["model"].as_str().unwrap(): invoke["model_sha256"] });
    let mut records = vec![
        json!({ "t": "trace", "format": 1, "speed": open["speed"], "build": "std", "models": models }),
        json!({ "t": "phase", "name": "open" }),
        // libedgetpu first opens the device only to reset it.
        json!({ "t": "open", "vid": open["vid"], "pid": open["pid"] }),
        json!({ "t": "reset", "result": "ok" }),
        json!({ "t": "close" }),
    ];
    // The only failures here are the time-outs of looking for leftovers, which format 1 leaves out.
    for mut record in trace.records[1..].iter().filter(|record| record["t"] != "failure").cloned() {
        record.as_object_mut().unwrap().retain(|key, _| !ONLY_IN_FORMAT_2.contains(&key.as_str()));
        let ends_firmware = record["data_length"] == 0;
        records.push(record);
        if ends_firmware {
            records.push(firmware_total(rig));
        }
    }
    Trace { records: without_waiting(records), models: trace.models.clone() }
}

/// Leaves out the polls that a register answers with "not yet". Any number of them is right, so changing it shows nothing.
fn without_waiting(mut records: Vec<Value>) -> Vec<Value> {
    let is_read = |record: &Value| record["request_type"] == 0xc0;
    records.reverse();
    records.dedup_by(|earlier, later| {
        let is_same_register = earlier["value"] == later["value"] && earlier["index"] == later["index"];
        is_read(earlier) && is_read(later) && is_same_register && earlier["reply"] != later["reply"]
    });
    records.reverse();
    records
}

fn firmware_total(rig: &Rig) -> Value {
    let firmware = fs::read(rig.firmware()).unwrap();
    json!({ "t": "firmware", "length": firmware.len(), "sha256": hex::encode(Sha256::digest(&firmware)) })
}
