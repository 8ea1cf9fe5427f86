//! `edgerun-hil replay` on libedgetpu's traces, on changed ones, and on recordings of simulated sticks.

mod bad_files;
mod format_1;
mod libedgetpu;
mod mutations;
mod recorded;
#[path = "../rig/mod.rs"]
mod rig;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use edgerun_hil::{Difference, Failure, Summary};
use edgerun_test_support::{published, shared};
use serde_json::Value;

/// A trace to change, and the folder of its models.
#[derive(Clone)]
struct Trace {
    records: Vec<Value>,
    models: PathBuf,
}

impl Trace {
    fn read(path: &Path) -> Self {
        let records = fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect();
        Self { records, models: rig::models().into() }
    }

    /// A recording of libedgetpu, without which the test is skipped.
    fn shared(name: &str) -> Option<Self> {
        shared(&format!("edgetpu/traces/{name}.jsonl")).map(|path| Self::read(&path))
    }

    /// A recording of libedgetpu, or without that a trace in its format that `generate` makes.
    fn shared_or(name: &str, generate: impl FnOnce() -> Self) -> Self {
        published(&format!("edgetpu/traces/{name}.jsonl")).map_or_else(generate, |path| Self::read(&path))
    }

    /// The positions of the records of type `kind`. Lines count from 1, and these from 0.
    fn all(&self, kind: &str) -> Vec<usize> {
        (0..self.records.len()).filter(|&index| self.records[index]["t"] == kind).collect()
    }

    /// The records of inference `number`, from `invoke` to `result` or `error`.
    fn inference(&self, number: usize) -> &[Value] {
        let rest = &self.records[self.all("invoke")[number]..];
        &rest[..=rest.iter().position(|record| record["t"] == "result" || record["t"] == "error").unwrap()]
    }

    fn changed(&self, change: impl FnOnce(&mut Vec<Value>)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.records);
        changed
    }

    fn text(&self) -> String {
        self.records.iter().map(|record| format!("{record}\n")).collect()
    }

    fn replay_with(&self, firmware: Option<&Path>) -> Result<Summary, Failure> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, self.text()).unwrap();
        edgerun_hil::replay(file.path(), &self.models, firmware)
    }

    #[track_caller]
    fn passes(&self) -> Summary {
        self.replay_with(None).map_err(|failure| failure.to_string()).unwrap()
    }

    #[track_caller]
    fn differs(&self) -> Difference {
        match self.replay_with(None) {
            Err(Failure::Differs(difference)) => difference,
            other => panic!("no difference, but {other:?}"),
        }
    }
}

/// The exit code of the command, and all that it printed.
fn command(trace: &Path, models: &Path, more: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_edgerun-hil"));
    let output = command.arg("replay").arg(trace).arg("--models").arg(models).args(more).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Changes the first digit of a string of hex.
fn alter(value: &mut Value) {
    let text = value.as_str().unwrap();
    *value = format!("{}{}", if text.starts_with('0') { 1 } else { 0 }, &text[1..]).into();
}
