//! `edgerun-hil run`: each target on a thread of its own, through its set-up, its models and its suites.

mod linux;
mod microcontroller;
mod qemu;
mod shell;
mod verdicts;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Instant;

use clap::Args;
pub(crate) use linux::link_of;
pub use qemu::{Machine, emulate};
use regex_lite::Regex;

use crate::baseline::{Baseline, Entry};
use crate::corpus::{self, Model};
use crate::process::{self, Running, command_in};
use crate::report::{self, Figures, Row, Stop, note, warn};
use crate::rig::{Rig, Suite, Target, TargetDevice};
use crate::{Failure, files};

const DEFAULT_MAX_SLOWDOWN: f64 = 1.25;

/// What [`run`] is asked.
#[derive(Args)]
pub struct RunArguments {
    /// The rig file
    #[arg(value_name = "RIG.toml")]
    rig: PathBuf,
    /// A folder with a folder for each model and its goldens
    #[arg(long, value_name = "DIR")]
    corpus: PathBuf,
    /// Test only the models whose names match
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
    /// Test only the targets whose names match
    #[arg(long, value_name = "REGEX")]
    targets: Option<Regex>,
    /// Write the rows as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write them as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Store what the latency suite measures, in place of comparing it
    #[arg(long)]
    update_baseline: bool,
}

impl RunArguments {
    /// Fails if a report cannot be written, or would replace a file of the rig or the corpus.
    fn check_destinations(&self, rig: &Rig) -> Result<(), Failure> {
        let mut written = Vec::from_iter([&self.json, &self.junit].into_iter().flatten().map(PathBuf::as_path));
        let mut read = corpus::files(&self.corpus);
        read.push(self.rig.clone());
        read.extend(rig.targets.iter().flat_map(|target| target.paths(&rig.folder)));
        if self.update_baseline {
            written.push(&rig.baseline);
        } else {
            read.push(rig.baseline.clone());
        }
        files::check_destinations(&written, &read)
    }
}

/// A target that has been deployed to.
trait Bench {
    /// The speed of its stick's connection.
    fn link(&self) -> Option<String> {
        None
    }

    /// Runs `suite` on the model at `position`. For latency it only measures.
    fn run(&mut self, position: usize, suite: Suite, figures: &mut Figures) -> Result<(), Stop>;
}

/// A target, and its models.
struct Job<'a> {
    rig: &'a Rig,
    target: &'a Target,
    models: Vec<&'a Model>,
    /// Set when a command of the set-up has succeeded. Until then the board may be someone else's.
    has_board: OnceLock<()>,
}

/// Tests the targets of a rig, and writes the reports whatever the outcome.
pub fn run(arguments: &RunArguments) -> Result<(), Failure> {
    let rig = Rig::read(&arguments.rig)?;
    let matches = |pattern: &Option<Regex>, name: &str| pattern.as_ref().is_none_or(|pattern| pattern.is_match(name));
    let (baseline, corpus) =
        (Baseline::read(&rig.baseline)?, corpus::read(&arguments.corpus, |name| matches(&arguments.only, name))?);
    let targets = Vec::from_iter(rig.targets.iter().filter(|target| matches(&arguments.targets, &target.name)));
    let own =
        targets.iter().map(|target| target.files.iter().map(|path| Model::of_file(&rig.folder.join(path))).collect());
    let own: Vec<Vec<Model>> = own.collect::<Result<_, _>>()?;
    let jobs = Vec::from_iter(targets.iter().zip(&own).map(|(target, own)| {
        let listed = corpus.iter().filter(|model| takes(target, model));
        Job {
            has_board: OnceLock::new(),
            rig: &rig,
            target,
            models: listed.chain(own.iter().filter(|model| matches(&arguments.only, &model.name))).collect(),
        }
    }));
    if jobs.iter().all(|job| job.models.is_empty()) {
        return Err(Failure::Usage("no target has a model to test".into()));
    }
    warn_of_unused_choices(arguments, &jobs, &corpus);
    arguments.check_destinations(&rig)?;

    let (stored, is_filtered) = (Some(&baseline).filter(|_| !arguments.update_baseline), arguments.only.is_some());
    let rows = std::thread::scope(|scope| {
        let threads = Vec::from_iter(jobs.iter().map(|job| scope.spawn(move || job.run(stored, is_filtered))));
        Vec::from_iter(threads.into_iter().flat_map(|thread| thread.join().expect("a target's thread does not panic")))
    });
    // A set-up may have made an input since.
    arguments.check_destinations(&rig)?;
    arguments.json.iter().try_for_each(|path| files::write(path, report::json(&rows).as_bytes()))?;
    arguments.junit.iter().try_for_each(|path| files::write(path, report::junit(&rows).as_bytes()))?;
    if arguments.update_baseline {
        baseline.update(
            rows.iter().filter(|row| row.passed && row.suite == "latency").flat_map(latency_of),
            &rig.baseline,
        )?;
    }
    report::verdict(&rows)
}

/// Warns of what has no effect with these targets and this corpus.
fn warn_of_unused_choices(arguments: &RunArguments, jobs: &[Job], corpus: &[Model]) {
    if arguments.update_baseline && !jobs.iter().any(|job| job.target.suites().contains(&Suite::Latency)) {
        warn("--update-baseline has no effect, as no target has the suite latency");
    }
    // A target without any model gets a row that says so.
    for Job { target, .. } in jobs.iter().filter(|job| arguments.only.is_none() && !job.models.is_empty()) {
        if target.models.is_some() && !corpus.iter().any(|model| takes(target, model)) {
            warn(&format!("{}: `models` matches nothing in the corpus, and has no effect on `files`", target.name));
        }
    }
}

/// Sticks take compiled models, other devices the rest, and microcontrollers those that fit. One that the rig
/// asks for is tried in any case.
fn takes(target: &Target, model: &Model) -> bool {
    target.models.as_ref().is_none_or(|pattern| pattern.0.is_match(&model.name))
        && model.twin().is_some() == target.device.is_stick()
        && (!target.is_microcontroller() || target.models.is_some() || microcontroller::fits(target, model))
}

fn latency_of(row: &Row) -> Option<Entry> {
    let figure = |unit: &str| Some((unit.to_owned(), row.figures.get(unit)?.as_f64()?));
    let (unit, value) = ["median_us", "instructions", "cycles"].into_iter().find_map(figure)?;
    Some(Entry {
        target: row.target.clone(),
        model: row.model.clone(),
        model_sha256: row.model_sha256.clone(),
        unit,
        value,
    })
}

impl Job<'_> {
    fn max_slowdown(&self) -> f64 {
        self.target.max_slowdown.unwrap_or(DEFAULT_MAX_SLOWDOWN)
    }

    fn run(&self, baseline: Option<&Baseline>, is_filtered: bool) -> Vec<Row> {
        let Target { name, device, machine, chip, .. } = self.target;
        let device = match (machine, chip) {
            (Some(machine), _) => machine.name(),
            (_, Some(chip)) => chip.clone(),
            _ if *device == TargetDevice::SimulatedStick => "simulated-stick".into(),
            _ => device.name(),
        };
        let blank = Row::new(name, device, self.target.is_emulated());
        if self.models.is_empty() {
            let reason = "it has no model to test".to_owned();
            let stop = if is_filtered { Stop::Skipped(reason) } else { Stop::Failed(reason) };
            return vec![blank.conclude(&Err(stop), Default::default())];
        }
        let mut rows = self.run_suites(blank.clone(), baseline);
        let may_release = self.target.setup.is_empty() || self.has_board.get().is_some();
        for words in self.target.teardown.iter().filter(|_| may_release) {
            let started = Running::start(&mut command_in(&self.rig.folder, &words.0), None, self.target.step_limit_s.0);
            let ended = started.and_then(|mut running| {
                running.outlasts_signals = true;
                running.wait()?.succeeded()
            });
            if let Err(stop) = ended {
                let row = Row { suite: "teardown".into(), ..blank.clone() };
                rows.push(row.conclude(&Err(Stop::Failed(stop.reason().into())), Default::default()));
            }
        }
        rows
    }

    fn prepare(&self) -> Result<Box<dyn Bench + '_>, Stop> {
        for words in &self.target.setup {
            note(&format!("{}: {}", self.target.name, words.0.join(" ")));
            let ended = process::run(&mut command_in(&self.rig.folder, &words.0), self.target.build_limit_s.0);
            ended.and_then(process::Ended::succeeded).map_err(|stop| stop.into_failure().during("set-up"))?;
            self.has_board.get_or_init(|| ());
        }
        Ok(match self.target.is_microcontroller() {
            true => Box::new(microcontroller::Board::find(self)?),
            false => Box::new(linux::Host::deploy(self)?),
        })
    }

    fn run_suites(&self, mut blank: Row, baseline: Option<&Baseline>) -> Vec<Row> {
        let (mut bench, mut rows) = (self.prepare(), Vec::new());
        blank.link = bench.as_ref().ok().and_then(|bench| bench.link());
        for (position, model) in self.models.iter().enumerate() {
            for &suite in self.target.suites() {
                let mut row = Row {
                    model: model.name.clone(),
                    model_sha256: model.sha256.clone(),
                    suite: suite.name(),
                    ..blank.clone()
                };
                let start = Instant::now();
                let mut outcome = match &mut bench {
                    Ok(bench) => model
                        .check_inputs()
                        .map_err(Stop::Failed)
                        .and_then(|()| bench.run(position, suite, &mut row.figures)),
                    Err(stop) => Err(stop.clone()),
                };
                if outcome.is_ok() && suite == Suite::Latency {
                    outcome = self.check_latency(&row, baseline).map_err(Stop::Failed);
                }
                if let (Err(Stop::Hung(_)), _) | (Err(Stop::Failed(_)), Err(_)) = (&outcome, &bench) {
                    bench = Err(Stop::Skipped("the target has failed".into()));
                }
                rows.push(row.conclude(&outcome, start.elapsed()));
            }
        }
        rows
    }

    /// Without a `baseline`, the time is about to be stored, and must only be there.
    fn check_latency(&self, row: &Row, baseline: Option<&Baseline>) -> Result<(), String> {
        let measured = latency_of(row).filter(|entry| entry.value > 0.0).ok_or("it reported no time")?;
        baseline.map_or(Ok(()), |baseline| baseline.check(&measured, self.max_slowdown()))
    }

    /// Runs the rig's command here.
    fn cycle_power(&self) -> Result<(), Stop> {
        let words = self.target.power_cycle.as_ref().expect("a rig is checked for it");
        let ended = process::run(&mut command_in(&self.rig.folder, &words.0), self.target.step_limit_s.0);
        ended
            .and_then(process::Ended::succeeded)
            .map(drop)
            .map_err(|stop| stop.into_failure().during("the power cycle"))
    }
}
