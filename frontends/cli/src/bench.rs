//! `edgerun bench`: times whole invocations, and single operators.

use std::time::Instant;

use edgerun::Session;
use serde::Serialize;

use crate::arguments::BenchArguments;
use crate::failure::Failure;
use crate::inputs::{Group, read_groups};
use crate::loaded::{Loaded, Setup, fill, microseconds};
use crate::table::Align::{Left, Right};
use crate::table::table;
use crate::terminal::{self, Report, counted, note, readable_time};

/// Every time is kept for the percentiles, so their number is bounded.
pub const MAX_RUNS: u64 = 10_000_000;
const MAX_PROFILED_RUNS: usize = 100;

#[derive(Serialize)]
struct BenchReport {
    #[serde(flatten)]
    setup: Setup,
    runs: usize,
    runs_per_s: f64,
    first_us: f64,
    min_us: f64,
    median_us: f64,
    p99_us: f64,
    arena_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Vec<OperatorTime>>,
}

#[derive(Serialize)]
struct OperatorTime {
    op: String,
    device: String,
    kernel: &'static str,
    macs: u64,
    median_us: f64,
    share: f64,
    gmacs_per_s: Option<f64>,
    peak_gmacs_per_s: Option<f64>,
}

pub fn bench(arguments: &BenchArguments) -> Result<(), Failure> {
    let mut loaded = Loaded::open(&arguments.model, &arguments.spread, &arguments.common)?;
    let groups = read_groups(&arguments.inputs, loaded.first(), loaded.inputs(), loaded.outputs())?;
    let mut inputs = groups.iter().map(|group| &group.tensors[..]).cycle();

    // The first invocation meets cold caches and untouched pages, so it is reported apart.
    let first_us = time_each(&mut loaded, inputs.by_ref().take(1))?[0];
    let start = Instant::now();
    let wanted = (0..arguments.runs.unwrap_or(MAX_RUNS))
        .take_while(|&run| run == 0 || arguments.runs.is_some() || start.elapsed() < arguments.seconds);
    let mut times_us = time_each(&mut loaded, wanted.zip(inputs).map(|(_, inputs)| inputs))?;
    let (elapsed, runs) = (start.elapsed(), times_us.len());
    let session = loaded.session().filter(|_| arguments.profile);
    let profile = session.map(|session| profile(session, &groups, runs.min(MAX_PROFILED_RUNS))).transpose()?;

    let report = BenchReport {
        arena_bytes: loaded.arena_bytes(),
        setup: loaded.setup,
        runs,
        runs_per_s: runs as f64 / elapsed.as_secs_f64(),
        first_us,
        min_us: percentile(&mut times_us, 0),
        median_us: percentile(&mut times_us, 50),
        p99_us: percentile(&mut times_us, 99),
        profile,
    };
    terminal::print(&report, arguments.common.json)?;
    note(&format!("{}: {} in {}", report.setup, counted(runs, "invocation"), readable_time(microseconds(elapsed))));
    Ok(())
}

fn time_each<'a>(loaded: &mut Loaded, inputs: impl Iterator<Item = &'a [Vec<u8>]>) -> Result<Vec<f64>, Failure> {
    let mut times_us = Vec::new();
    loaded.invoke_all(inputs, |_, answer| {
        times_us.push(answer.microseconds);
        Ok(())
    })?;
    Ok(times_us)
}

/// Takes invocations of its own, so that reading the clock between operators stays out of the other figures.
fn profile(session: &mut Session, groups: &[Group], runs: usize) -> Result<Vec<OperatorTime>, Failure> {
    let (device, mut times_us) = (session.device(), vec![Vec::new(); session.placement().len()]);
    for group in groups.iter().cycle().take(runs) {
        fill(session, &group.tensors)?;
        times_us.iter_mut().zip(session.profile()?).for_each(|(times, time)| times.push(microseconds(time)));
        if session.device() != device {
            return Err(Failure::device(format!(
                "the model moved from {device} to {} while it was profiled",
                session.device()
            )));
        }
    }
    let medians_us: Vec<_> = times_us.iter_mut().map(|times| percentile(times, 50)).collect();
    let total_us: f64 = medians_us.iter().sum();
    let operators =
        session.placement().iter().zip(medians_us).zip(session.peaks()?).map(|((placed, median_us), peak)| {
            OperatorTime {
                op: placed.op.clone(),
                device: placed.device.to_string(),
                kernel: placed.kernel,
                macs: placed.macs,
                median_us,
                share: if total_us > 0.0 { median_us / total_us } else { 0.0 },
                gmacs_per_s: (placed.macs > 0 && median_us > 0.0).then(|| placed.macs as f64 / median_us / 1e3),
                peak_gmacs_per_s: peak.map(|peak| peak / 1e9),
            }
        });
    Ok(operators.collect())
}

/// The least sample that `percent` of the samples do not exceed. There is at least one.
fn percentile(samples: &mut [f64], percent: usize) -> f64 {
    let rank = (samples.len() * percent).div_ceil(100).max(1);
    *samples.select_nth_unstable_by(rank - 1, f64::total_cmp).1
}

impl Report for BenchReport {
    fn lines(&self) -> Vec<String> {
        let times = [
            ("load", self.setup.load_us),
            ("first", self.first_us),
            ("min", self.min_us),
            ("median", self.median_us),
            ("p99", self.p99_us),
        ];
        let mut lines =
            vec![format!("device  {}", self.setup), format!("runs    {} ({:.1} a second)", self.runs, self.runs_per_s)];
        lines.extend(times.map(|(name, time_us)| format!("{name:8}{}", readable_time(time_us))));
        lines.push(format!("arena   {} bytes", self.arena_bytes));
        if let Some(profile) = &self.profile {
            let columns = [
                ("#", Right),
                ("operator", Left),
                ("kernel", Left),
                ("us", Right),
                ("share", Right),
                ("GMAC/s", Right),
                ("peak", Right),
                ("of peak", Right),
            ];
            lines.push(String::new());
            lines.extend(table(columns, profile.iter().enumerate().map(|(index, operator)| operator.row(index))));
        }
        lines
    }
}

impl OperatorTime {
    fn row(&self, index: usize) -> [String; 8] {
        let of_peak = self.gmacs_per_s.zip(self.peak_gmacs_per_s).map(|(rate, peak)| 100.0 * rate / peak);
        [
            index.to_string(),
            self.op.clone(),
            self.kernel.to_owned(),
            format!("{:.1}", self.median_us),
            format!("{:.1}%", self.share * 100.0),
            self.gmacs_per_s.map(|rate| format!("{rate:.1}")).unwrap_or_default(),
            self.peak_gmacs_per_s.map(|rate| format!("{rate:.1}")).unwrap_or_default(),
            of_peak.map(|percent| format!("{percent:.0}%")).unwrap_or_default(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::percentile;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let mut samples: Vec<_> = (1..=200).rev().map(f64::from).collect();
        assert_eq!([0, 50, 99].map(|percent| percentile(&mut samples, percent)), [1.0, 100.0, 198.0]);
        assert_eq!([0, 50, 99].map(|percent| percentile(&mut [7.0], percent)), [7.0; 3]);
    }
}
