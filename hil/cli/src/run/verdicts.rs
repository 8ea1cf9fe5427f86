//! Judges the JSON reports of `edgerun`. A field that is missing fails the suite: it is never taken for 0.

use serde_json::Value;

use super::Job;
use crate::report::{Stop, warn};

const DEFAULT_MAX_CELSIUS: f64 = 85.0;
const DEFAULT_MAX_GROWTH_KIB: u32 = 1024;

fn lacks(name: &str, kind: &str) -> Stop {
    Stop::Failed(format!("`{name}` is missing from its report, or is not {kind}"))
}

fn count(report: &Value, name: &str) -> Result<u64, Stop> {
    report[name].as_u64().ok_or_else(|| lacks(name, "a count"))
}

fn positive(report: &Value, name: &str) -> Result<f64, Stop> {
    report[name].as_f64().filter(|&number| number > 0.0).ok_or_else(|| lacks(name, "a number above 0"))
}

/// A figure that is null where the target cannot measure it.
fn reading(report: &Value, name: &str) -> Result<Option<f64>, Stop> {
    match report.get(name) {
        Some(Value::Null) => Ok(None),
        found => found.and_then(Value::as_f64).map(Some).ok_or_else(|| lacks(name, "a number")),
    }
}

fn at_most(what: &str, found: f64, limit: f64) -> Result<(), Stop> {
    if found > limit { Err(Stop::Failed(format!("{what} is {found:.2}, and the limit is {limit}"))) } else { Ok(()) }
}

fn has_no_wrong_answers(report: &Value) -> Result<(), Stop> {
    at_most("the number of wrong answers", count(report, "wrong_answers")? as f64, 0.0)
}

/// The largest difference in any output of a parity run.
pub(super) fn max_difference(report: &Value) -> Result<f64, Stop> {
    let outputs = report["comparisons"][0]["outputs"].as_array().into_iter().flatten();
    let differences: Option<Vec<f64>> = outputs.map(|output| output["max_difference"].as_f64()).collect();
    let largest = differences.and_then(|differences| differences.into_iter().reduce(f64::max));
    largest.ok_or_else(|| lacks("max_difference", "a number"))
}

pub(super) fn latency(report: &Value) -> Result<(), Stop> {
    positive(report, "median_us").map(drop)
}

/// The hash of a soak's first answers.
pub(super) fn answer(report: &Value) -> Result<String, Stop> {
    let hash = report["answer_sha256"].as_str().filter(|hash| !hash.is_empty());
    hash.map(Into::into).ok_or_else(|| lacks("answer_sha256", "a hash"))
}

/// Judges a soak during which the stick was switched off and on.
pub(super) fn recovery(report: &Value) -> Result<(), Stop> {
    has_no_wrong_answers(report)?;
    match [count(report, "losses")?, count(report, "recoveries")?] {
        [0, _] => Err(Stop::Failed("the stick was never lost".into())),
        [losses, recoveries] if recoveries < losses => Err(Stop::Failed("the stick did not come back".into())),
        _ => Ok(()),
    }
}

pub(super) fn soak(job: &Job, report: &Value) -> Result<(), Stop> {
    let target = job.target;
    positive(report, "runs")?;
    has_no_wrong_answers(report)?;
    at_most("the number of resets", count(report, "losses")? as f64, 0.0)?;

    let unmeasured = |what: &str, is_limited_by_rig: bool, is_expected: bool| {
        if is_limited_by_rig {
            return Err(Stop::Failed(format!("the rig limits {what}, and the target reports none")));
        }
        if is_expected {
            warn(&format!("{}: {what} is not checked, as the target reports none", target.name));
        }
        Ok(())
    };
    match reading(report, "max_celsius")? {
        Some(celsius) => at_most("the temperature in °C", celsius, target.max_celsius.unwrap_or(DEFAULT_MAX_CELSIUS))?,
        // Only sticks have a thermometer.
        None => unmeasured("the temperature", target.max_celsius.is_some(), target.device.is_stick())?,
    }
    let max_growth_kib = target.max_growth_kib.unwrap_or(DEFAULT_MAX_GROWTH_KIB);
    match reading(report, "memory_growth_bytes")? {
        Some(bytes) => at_most("the memory's growth in KiB", bytes / 1024.0, max_growth_kib.into())?,
        None => unmeasured("the memory's growth", target.max_growth_kib.is_some(), true)?,
    }
    let slowdown = positive(report, "last_median_us")? / positive(report, "first_median_us")?;
    at_most("the slowdown", slowdown, job.max_slowdown())
}
