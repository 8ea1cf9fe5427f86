//! `edgerun soak`: the same inputs over and over, through failures of the device.

mod rounds;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use edgerun::{ErrorKind, Session};
use rounds::Rounds;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::arguments::{CommonArguments, CoralArguments, positive_seconds, with_coral};
use crate::failure::Failure;
use crate::inputs::{Feed, InputArguments, recognized_task};
use crate::interrupt;
use crate::loaded::{fill, microseconds};
use crate::terminal::{self, Report, note, readable_time};

/// Speed is compared between so many runs at the start and at the end.
const WINDOW: usize = 200;
const RETRY: Duration = Duration::from_millis(20);
const THERMOMETER_PERIOD: Duration = Duration::from_secs(1);
/// The line on standard error that tells a program that the first answers are in, and the device can be disturbed.
const STARTED_EVENT: &str = r#"{"event":"started"}"#;

#[derive(Args)]
pub struct SoakArguments {
    /// The .tflite file
    model: PathBuf,
    #[command(flatten)]
    inputs: InputArguments,
    /// How many seconds to run for
    #[arg(long, value_name = "S", default_value = "60", value_parser = positive_seconds)]
    seconds: Duration,
    /// End once the device has been lost and is back, and fail if that does not happen
    #[arg(long)]
    until_recovered: bool,
    #[command(flatten)]
    pub common: CommonArguments,
    #[command(flatten)]
    coral: CoralArguments,
}

#[derive(Default, Serialize)]
struct SoakReport {
    device: String,
    /// Of the first answer to each group of inputs.
    answer_sha256: String,
    runs: u64,
    wrong_answers: u64,
    /// The times that the device was lost, and those that it came back.
    losses: u64,
    recoveries: u64,
    first_median_us: f64,
    last_median_us: f64,
    max_celsius: Option<f32>,
    memory_growth_bytes: Option<i64>,
    interrupted: bool,
}

/// A hash of the outputs for `inputs` from a fresh state, and the time taken, unless the device is out of order or a signal has come.
fn answer(session: &mut Session, inputs: &[Vec<u8>], device: &str) -> Result<Option<([u8; 32], f64)>, Failure> {
    session.reset();
    fill(session, inputs)?;
    let start = Instant::now();
    match session.invoke_until(&interrupt::INVOCATIONS) {
        Err(edgerun::Error::Cancelled) => return Ok(None),
        Err(error) if error.kind() == ErrorKind::Device => return Ok(None),
        other => other?,
    }
    let (time_us, mut hash) = (microseconds(start.elapsed()), Sha256::new());
    (0..session.outputs().len()).try_for_each(|index| session.output_bytes(index).map(|bytes| hash.update(bytes)))?;
    // A twin's answer is not the device's, on a server either.
    let is_far_twin = session.remote_device().is_some() && session.fallback().is_some();
    Ok((session.device().to_string() == device && !is_far_twin).then(|| (hash.finalize().into(), time_us)))
}

/// Pages of files are left out: code that first runs late is no leak.
fn resident_bytes() -> Option<i64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(1024 * status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<i64>().ok()?)
}

fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn soak(arguments: &SoakArguments) -> Result<(), Failure> {
    let SoakArguments { common, seconds, until_recovered, .. } = arguments;
    common.engine.check(&common.device)?;
    let model = common.engine.model.open(&arguments.model)?;
    let mut session = Session::with_options(&model, &with_coral(common.options(), &arguments.coral, None)?)?;
    arguments.coral.warn_of_unused(&model, &common.device);
    let task = recognized_task(&model, session.inputs(), session.outputs());
    let feed = Feed::open(&arguments.inputs, &model, session.inputs(), task)?;
    let mut report = SoakReport { device: session.device().to_string(), ..SoakReport::default() };
    interrupt::watch()?;
    let mut rounds = Rounds::after_first(feed, |inputs| match answer(&mut session, inputs, &report.device)? {
        None if !interrupt::has_come() => Err(Failure::device(format!("{} failed at once", report.device))),
        first => Ok(first.map(|(hash, _)| hash)),
    })?;
    report.answer_sha256 = rounds.answer_sha256.clone();
    let round_length = rounds.length;
    // The rig runner of the first release waits for this word. Later ones wait for the event.
    note(&format!("soaking {}", report.device));
    if common.json {
        note(STARTED_EVENT);
    }

    let (start, memory, mut next_reading) = (Instant::now(), resident_bytes(), Instant::now());
    let (mut first_us, mut last_us, mut good_since_loss) = (Vec::new(), [0.0; WINDOW], 0);
    while !interrupt::has_come() {
        let (inputs, expected) = rounds.next()?;
        if let Some((hash, time_us)) = answer(&mut session, inputs, &report.device)? {
            if report.recoveries < report.losses {
                note(&format!("{} is back", report.device));
            }
            first_us.extend((first_us.len() < WINDOW).then_some(time_us));
            last_us[report.runs as usize % WINDOW] = time_us;
            report.wrong_answers += u64::from(hash != expected);
            (report.runs, report.recoveries, good_since_loss) = (report.runs + 1, report.losses, good_since_loss + 1);
            if Instant::now() >= next_reading {
                report.max_celsius =
                    session.temperature().ok().flatten().into_iter().chain(report.max_celsius).reduce(f32::max);
                next_reading = Instant::now() + THERMOMETER_PERIOD;
            }
        } else if !interrupt::has_come() {
            if report.recoveries == report.losses {
                note(&format!("warning: {} is lost", report.device));
            }
            (report.losses, good_since_loss) = (report.recoveries + 1, 0);
            std::thread::sleep(RETRY);
        }
        if start.elapsed() >= *seconds
            || *until_recovered && report.recoveries > 0 && good_since_loss >= 3 * round_length
        {
            break;
        }
    }
    // In a short soak, the two windows would overlap.
    let count = (report.runs as usize).div_ceil(2).min(WINDOW);
    let mut latest =
        Vec::from_iter((report.runs as usize - count..report.runs as usize).map(|run| last_us[run % WINDOW]));
    (report.first_median_us, report.last_median_us) = (median(&mut first_us[..count]), median(&mut latest));
    report.memory_growth_bytes = resident_bytes().zip(memory).map(|(now, before)| now - before);
    report.interrupted = interrupt::has_come();
    terminal::print(&report, common.json)?;
    if report.wrong_answers > 0 {
        Err(Failure::mismatch(format!("{} of {} answers differ from the first", report.wrong_answers, report.runs)))
    } else if report.recoveries < report.losses {
        Err(Failure::device(format!("{} was lost, and did not come back", report.device)))
    } else if *until_recovered && report.losses == 0 {
        Err(Failure::mismatch(format!("{} was never lost", report.device)))
    } else {
        Ok(())
    }
}

impl Report for SoakReport {
    fn lines(&self) -> Vec<String> {
        let [first, last] = [self.first_median_us, self.last_median_us].map(readable_time);
        let mut lines = vec![
            format!("device   {}", self.device),
            format!("runs     {}, of which {} gave another answer", self.runs, self.wrong_answers),
            format!("losses   {}, and {} recoveries", self.losses, self.recoveries),
            format!("median   {first} at the start, and {last} at the end"),
        ];
        lines.extend(self.max_celsius.map(|celsius| format!("hottest  {celsius:.1} °C")));
        lines.extend(self.memory_growth_bytes.map(|bytes| format!("memory   {:+} KiB", bytes / 1024)));
        lines.extend(self.interrupted.then(|| "ended    early, by a signal".into()));
        lines
    }
}
