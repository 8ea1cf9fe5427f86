//! `edgerun-hil first-contact`: a real stick against the CPU twin and against libedgetpu, with all evidence in one archive.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Args;
use flate2::write::GzEncoder;

use crate::corpus::{self, Model};
use crate::process::{self, Ended};
use crate::report::{self, Row, Stop, note};
use crate::{Failure, files, run};

const STEP_LIMIT: Duration = Duration::from_secs(120);
const DEFAULT_DELEGATE: &str = "libedgetpu.so.1";

/// What [`first_contact`] is asked.
#[derive(Args)]
pub struct FirstContactArguments {
    /// A compiled model, with its twin beside it
    #[arg(value_name = "MODEL_edgetpu.tflite")]
    model: PathBuf,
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
    let read = [&model.path, &twin, &edgerun, Path::new(&arguments.delegate)];
    files::check_destinations(&[&arguments.archive], &read)?;
    let folder = tempfile::tempdir().map_err(bad)?;
    let blank = Row::new("first-contact", arguments.device.clone(), false);
    let blank = Row { model: model.name.clone(), model_sha256: model.sha256.clone(), ..blank };
    let mut visit = Visit { edgerun, folder: folder.path(), blank, rows: Vec::new() };
    run_checks(&mut visit, &model, arguments);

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

fn run_checks(visit: &mut Visit, model: &Model, arguments: &FirstContactArguments) {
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
        ("run", &["run", path, "--json", "--device", device, "--output-dir", "ours", "--usb-trace", "run.jsonl"]),
        ("twin", &["parity", path, "--json", "--devices", &devices, "--tolerance", &tolerance]),
        ("latency", &["bench", path, "--json", "--device", device]),
        ("soak", &["soak", path, "--json", "--device", device, "--seconds", "10"]),
    ];
    for (name, command) in steps {
        visit.check(name, |visit| visit.edgerun(name, command)?.succeeded().map(drop));
    }
    // Two drivers cannot share a stick, so they take turns on the same seeded input.
    visit.check("libedgetpu", |visit| {
        // The command runs in another folder. A bare name is for the loader to find.
        let delegate = match &*arguments.delegate {
            path if path.contains('/') => std::path::absolute(path)?.to_string_lossy().into_owned(),
            name => name.to_owned(),
        };
        let command = ["run", path, "--device", "tflite", "--delegate", &delegate, "--output-dir", "theirs"];
        let ended = visit.edgerun("libedgetpu", &command)?;
        if ended.code == Some(4) && ["does not load", "was not found"].iter().any(|words| ended.stderr.contains(words))
        {
            // Whoever names a library wants this comparison, and must not be told that all has passed without it.
            let stop = if arguments.delegate == DEFAULT_DELEGATE { Stop::Skipped } else { Stop::NoDevice };
            return Err(stop(ended.complaint()));
        }
        ended.succeeded()?;
        for (index, tensor) in model.outputs()?.iter().enumerate() {
            let [ours, theirs] =
                ["ours", "theirs"].map(|side| fs::read(visit.folder.join(format!("{side}/output_{index}.npy"))));
            let (ours, theirs) = (ours?, theirs?);
            if ours != theirs {
                corpus::compare(tensor, &ours, &theirs, 0.0).map_err(|cause| format!("output {index}: {cause}"))?;
            }
        }
        Ok(())
    });
}
