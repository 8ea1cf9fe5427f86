//! `edgerun-hil run` and `first-contact`, on this machine and on scripts that stand in for targets.

mod first_contact;
mod mistakes;
mod recording;
mod remote;
mod reports;
mod suites;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use edgerun_test_support::{needed, sample};
use serde_json::Value;

const HIL: &str = env!("CARGO_BIN_EXE_edgerun-hil");
/// What a shell would trip over.
const ODD: &str = "it's a $(touch pwned) \"model\"";

/// The real command, which `cargo test` builds for the whole workspace.
fn edgerun() -> Option<PathBuf> {
    let path = Path::new(HIL).with_file_name("edgerun");
    needed(path.exists().then_some(path).ok_or("edgerun has not been built"))
}

/// A folder with a corpus of one model, and with `bin` first on the path.
struct Lab(tempfile::TempDir);

struct Outcome {
    code: i32,
    stderr: String,
    rows: Vec<Value>,
}

impl Lab {
    fn new() -> Self {
        let lab = Self(tempfile::tempdir().unwrap());
        for (from, to) in [
            ("model.tflite", "model.tflite"),
            ("input.npy", "case0/input_0.npy"),
            ("expected.npy", "case0/expected_0.npy"),
        ] {
            lab.write(&format!("corpus/{ODD}/{to}"), fs::read(sample(from)).unwrap());
        }
        lab
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\nLAB='{}'\n{body}\n", self.0.path().display()));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(HIL);
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.args(arguments).current_dir(self.0.path()).env("PATH", path);
        command
    }

    fn hil(&self, arguments: &[&str]) -> Outcome {
        let _ = fs::remove_file(self.path("rows.json"));
        let output = self.command(arguments).output().unwrap();
        let rows = fs::read(self.path("rows.json")).map_or(Vec::new(), |bytes| serde_json::from_slice(&bytes).unwrap());
        Outcome { code: output.status.code().unwrap(), stderr: String::from_utf8_lossy(&output.stderr).into(), rows }
    }

    /// Each of `targets` is the keys after a name.
    fn rig(&self, targets: &[&str]) {
        let tables =
            targets.iter().enumerate().map(|(number, keys)| format!("[[target]]\nname = 't{number}'\n{keys}\n"));
        self.write("rig.toml", format!("version = 1\n{}", String::from_iter(tables)));
    }

    fn run(&self, targets: &[&str], flags: &[&str]) -> Outcome {
        self.rig(targets);
        self.hil(&[&["run", "rig.toml", "--corpus", "corpus", "--json", "rows.json"], flags].concat())
    }
}

impl Outcome {
    /// Each row's status, and a part of its reason.
    #[track_caller]
    fn expect(&self, code: i32, rows: &[(&str, &str)]) {
        let fits = |(row, (status, cause)): (&Value, &(&str, &str))| {
            row["status"] == *status
                && row["passed"] == (*status == "passed")
                && row["reason"].as_str().unwrap_or("").contains(cause)
        };
        let is_right = self.code == code && self.rows.len() == rows.len() && self.rows.iter().zip(rows).all(fits);
        assert!(is_right, "exit {}: {}\n{:#?}", self.code, self.stderr, self.rows);
    }
}

const PASSED: (&str, &str) = ("passed", "");
