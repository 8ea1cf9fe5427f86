//! `edgerun-hil first-contact`: a real stick against the CPU twin and against libedgetpu, with all evidence in one archive.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Args;
use edgerun_edgetpu::{OPERATOR_NAME, Package};
use edgerun_model::OpCode;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::corpus::{self, Model};
use crate::process::{self, Ended};
use crate::report::{self, Row, Stop, note};
use crate::{Failure, files, run};

const STEP_LIMIT: Duration = Duration::from_secs(120);
const DEFAULT_DELEGATE: &str = "libedgetpu.so.1";
/// 250 MHz for each driver. Every build of libedgetpu takes that, while its own default depends on the build.
const OUR_CLOCK: [&str; 2] = ["--clock", "standard"];
const THEIR_CLOCK: [&str; 2] = ["--delegate-option", "Performance=High"];

/// What [`first_contact`] is asked.
#[derive(Args)]
pub struct FirstContactArguments {
    /// A compiled model, with its twin beside it
    #[arg(value_name = "MODEL_edgetpu.tflite")]
    model: PathBuf,
    /// A compiled model that spills to the host's memory, such as YOLOv8n at 640 [default: the first one beside MODEL]
    #[arg(long, value_name = "FILE")]
    spilling: Option<PathBuf>,
    /// The archive to write
    #[arg(long, value_name = "FILE", default_value = "edgerun-first-contact.tar.gz")]
    archive: PathBuf,
    /// Which stick: edgetpu, edgetpu:N or edgetpu:PORT-PATH
    #[arg(long, default_value = "edgetpu")]
    device: String,
    /// The quantization steps by which the stick may differ from the twin
    #[arg(long, value_name = "STEPS", default_value = "8")]
    tolerance: u32,
    /// Google's driver
    #[arg(long, value_name = "LIBRARY", default_value = DEFAULT_DELEGATE)]
    delegate: String,
    /// The command to test [default: the edgerun beside this program]
    #[arg(long, value_name = "FILE")]
    edgerun: Option<PathBuf>,
}

struct Visit<'a> {
    edgerun: PathBuf,
    folder: &'a Path,
    blank: Row,
    rows: Vec<Row>,
}

impl Visit<'_> {
    /// Runs the command, and keeps what it prints.
    fn edgerun(&self, name: &str, arguments: &[&str]) -> Result<Ended, Stop> {
        let ended = process::run(Command::new(&self.edgerun).args(arguments).current_dir(self.folder), STEP_LIMIT)
            .map_err(Stop::into_failure)?;
        fs::write(self.folder.join(format!("{name}.out")), &ended.stdout)?;
        fs::write(self.folder.join(format!("{name}.log")), &ended.stderr)?;
        Ok(ended)
    }

    fn check(&mut self, name: &str, step: impl FnOnce(&mut Self) -> Result<(), Stop>) -> bool {
        let (start, outcome) = (Instant::now(), step(self));
        self.rows.push(Row { suite: name.into(), ..self.blank.clone() }.conclude(&outcome, start.elapsed()));
        outcome.is_ok()
    }
}

/// Runs the checks, and writes the archive whatever their outcome.
pub fn first_contact(arguments: &FirstContactArguments) -> Result<(), Failure> {
    let bad = |cause| Failure::bad_file(&arguments.model, cause);
    let model = Model::of_file(&std::path::absolute(&arguments.model).map_err(bad)?)?;
    let Some(twin) = model.twin().filter(|twin| twin.exists()) else {
        return Err(Failure::bad_file(&arguments.model, "NAME_edgetpu.tflite is needed, with NAME.tflite beside it"));
    };
    let beside = || Ok(std::env::current_exe()?.with_file_name("edgerun"));
    let edgerun = arguments.edgerun.as_ref().map_or_else(beside, std::path::absolute).map_err(bad)?;
    let spilling = find_spilling(&model.path, arguments.spilling.as_deref())?;
    let mut read = vec![&*model.path, &twin, &edgerun, Path::new(&arguments.delegate)];
    read.extend(spilling.iter().map(|model| &*model.path));
    files::check_destinations(&[&arguments.archive], &read)?;
    let folder = tempfile::tempdir().map_err(bad)?;
    let blank = Row::new("first-contact", arguments.device.clone(), false);
    let blank = Row { model: model.name.clone(), model_sha256: model.sha256.clone(), ..blank };
    let mut visit = Visit { edgerun, folder: folder.path(), blank, rows: Vec::new() };
    run_checks(&mut visit, &model, spilling.as_ref(), arguments);

    let pack = || -> std::io::Result<Vec<u8>> {
        fs::write(folder.path().join("report.json"), report::json(&visit.rows))?;
        let system = process::run(Command::new("uname").arg("-srm"), STEP_LIMIT).map(|ended| ended.stdout);
        fs::write(folder.path().join("system.txt"), system.unwrap_or_default())?;
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
        archive.append_dir_all("edgerun-first-contact", folder.path())?;
        archive.into_inner()?.finish()
    };
    files::write(
        &arguments.archive,
        &pack().map_err(|cause| Failure::Failed(format!("cannot make the archive: {cause}")))?,
    )?;
    note(&format!(
        "Attach {:?} to your report. Its USB trace holds random inputs, and the stick's answers.",
        arguments.archive
    ));
    report::verdict(&visit.rows)
}

/// Whether the chip sends intermediate results of the model at `path` to the host, and reads them back.
fn spills(path: &Path) -> bool {
    let Ok(file) = edgerun_session::Model::open(path) else { return false };
    let Ok(graph) = edgerun_model::Model::reopen(file.bytes()).and_then(|model| model.subgraph(0)) else {
        return false;
    };
    let operators = (0..graph.operator_count()).flat_map(|index| graph.operator(index));
    let compiled = operators.filter(|operator| operator.code == OpCode::Custom(OPERATOR_NAME));
    compiled
        .flat_map(|operator| Package::open(operator.custom_options.bytes))
        .any(|package| package.main.scratch_length() > 0)
}

/// The model that is `named`, or else `main` or a neighbour, if one spills.
fn find_spilling(main: &Path, named: Option<&Path>) -> Result<Option<Model>, Failure> {
    if let Some(path) = named {
        let model = Model::of_file(&std::path::absolute(path).map_err(|cause| Failure::bad_file(path, cause))?)?;
        return spills(path)
            .then_some(Some(model))
            .ok_or_else(|| Failure::bad_file(path, "it is no compiled model that spills"));
    }
    let folder = main.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let is_compiled = |path: &PathBuf| path.to_string_lossy().ends_with("_edgetpu.tflite");
    let neighbours = BTreeSet::from_iter(folder.map(|entry| entry.path()).filter(is_compiled));
    [main.into()].into_iter().chain(neighbours).find(|path| spills(path)).map(|path| Model::of_file(&path)).transpose()
}

fn run_checks(visit: &mut Visit, model: &Model, spilling: Option<&Model>, arguments: &FirstContactArguments) {
    let (path, device) = (&*model.path.to_string_lossy(), &*arguments.device);
    let is_there = visit.check("doctor", |visit| {
        visit.edgerun("version", &["--version"])?.succeeded()?;
        let ended =
            visit.edgerun("doctor", &["doctor", "--json", "--device", device, "--usb-trace", "doctor.jsonl"])?;
        let sticks = ended.json()?;
        visit.blank.link = sticks.as_array().into_iter().flatten().find_map(run::link_of);
        let last = sticks[0]["checks"].as_array().and_then(|checks| checks.last());
        match last.filter(|_| ended.code != Some(0)) {
            Some(check) if check["trouble"] == "absent" => {
                Err(Stop::NoDevice(check["finding"].as_str().unwrap_or_default().into()))
            }
            Some(check) => {
                Err(Stop::Failed(["finding", "fix"].map(|key| check[key].as_str().unwrap_or_default()).join(". ")))
            }
            None => ended.succeeded().map(drop),
        }
    });
    if !is_there {
        return;
    }
    let (devices, tolerance) = (format!("cpu,{device}"), arguments.tolerance.to_string());
    let steps: [(&str, &[&str]); 4] = [
        ("run", &["run", path, "--json", "--device", device, "--usb-trace", "run.jsonl"]),
        ("twin", &["parity", path, "--json", "--devices", &devices, "--tolerance", &tolerance]),
        ("latency", &["bench", path, "--json", "--device", device, OUR_CLOCK[0], OUR_CLOCK[1]]),
        ("soak", &["soak", path, "--json", "--device", device, "--seconds", "10"]),
    ];
    for (name, command) in steps {
        visit.check(name, |visit| visit.edgerun(name, command)?.succeeded().map(drop));
    }
    visit.check("libedgetpu", |visit| compare_drivers(visit, "", model, arguments));
    visit.check("libedgetpu-latency", |visit| {
        with_libedgetpu(visit, "libedgetpu-latency", ["bench", path], &["--json"], arguments)?;
        let median = |name: &str| {
            let report: Value =
                serde_json::from_slice(&fs::read(visit.folder.join(format!("{name}.out"))).ok()?).ok()?;
            report["median_us"].as_f64()
        };
        let (ours, theirs) =
            median("latency").zip(median("libedgetpu-latency")).ok_or("a driver gave no time".to_owned())?;
        note(&format!("At 250 MHz, an inference takes {ours:.0} µs with edgerun and {theirs:.0} µs with libedgetpu."));
        Ok(())
    });
    check_spilling(visit, spilling, arguments);
}

/// edgerun leaves the addresses of spilled data unpatched, which no other driver is known to have tried on a stick.
fn check_spilling(visit: &mut Visit, model: Option<&Model>, arguments: &FirstContactArguments) {
    let Some(model) = model else {
        let advice = "no model here spills to the host's memory; name one with --spilling, such as YOLOv8n at 640";
        visit.check("spilling", |_| Err(Stop::Skipped(advice.into())));
        return;
    };
    visit.blank.model.clone_from(&model.name);
    visit.blank.model_sha256.clone_from(&model.sha256);
    let (path, device) = (&*model.path.to_string_lossy(), &*arguments.device);
    let run = ["run", path, "--device", device, "--usb-trace", "spilling.jsonl"];
    visit.check("spilling", |visit| visit.edgerun("spilling", &run)?.succeeded().map(drop));
    if model.twin().is_some_and(|twin| twin.exists()) {
        let (devices, tolerance) = (format!("cpu,{device}"), arguments.tolerance.to_string());
        let parity = ["parity", path, "--json", "--devices", &devices, "--tolerance", &tolerance];
        visit.check("spilling-twin", |visit| visit.edgerun("spilling-twin", &parity)?.succeeded().map(drop));
    }
    visit.check("spilling-libedgetpu", |visit| compare_drivers(visit, "spilling-", model, arguments));
}

/// Runs a `command` on a model through Google's driver.
fn with_libedgetpu(
    visit: &Visit,
    name: &str,
    command: [&str; 2],
    flags: &[&str],
    arguments: &FirstContactArguments,
) -> Result<(), Stop> {
    // The command runs in another folder. A bare name is for the loader to find.
    let delegate = match &*arguments.delegate {
        path if path.contains('/') => std::path::absolute(path)?.to_string_lossy().into_owned(),
        name => name.to_owned(),
    };
    let ended = visit.edgerun(
        name,
        &[&command[..], &["--device", "tflite", "--delegate", &delegate], &THEIR_CLOCK, flags].concat(),
    )?;
    if ended.code == Some(4) && ["does not load", "was not found"].iter().any(|words| ended.stderr.contains(words)) {
        // Whoever names a library wants this comparison, and must not be told that all has passed without it.
        let stop = if arguments.delegate == DEFAULT_DELEGATE { Stop::Skipped } else { Stop::NoDevice };
        return Err(stop(ended.complaint()));
    }
    ended.succeeded().map(drop)
}

/// Two drivers cannot share a stick, so they take turns on the same seeded input. Their files' names start with `prefix`.
fn compare_drivers(visit: &Visit, prefix: &str, model: &Model, arguments: &FirstContactArguments) -> Result<(), Stop> {
    let folders = ["ours", "theirs"].map(|side| format!("{prefix}{side}"));
    let path = model.path.to_string_lossy();
    // Without a trace, which would make it send one transfer at a time.
    let ours = ["run", &path, "--device", &arguments.device, "--output-dir", &folders[0]];
    visit.edgerun(&format!("{prefix}untraced"), &ours)?.succeeded()?;
    with_libedgetpu(visit, &format!("{prefix}libedgetpu"), ["run", &path], &["--output-dir", &folders[1]], arguments)?;
    for (index, tensor) in model.outputs()?.iter().enumerate() {
        let [ours, theirs] =
            folders.each_ref().map(|side| fs::read(visit.folder.join(format!("{side}/output_{index}.npy"))));
        let (ours, theirs) = (ours?, theirs?);
        if ours != theirs {
            corpus::compare(tensor, &ours, &theirs, 0.0).map_err(|cause| format!("output {index}: {cause}"))?;
        }
    }
    Ok(())
}
