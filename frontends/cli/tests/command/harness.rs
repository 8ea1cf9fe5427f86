//! Starts the binary, and gathers what it says.

use std::fs;
use std::path::Path;
use std::process::Command;

use edgerun_test_support::{Builtin, ModelBuilder, TensorType};
use serde_json::Value;
use tempfile::TempDir;

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_edgerun"));
    command.args(arguments).env_remove("EDGERUN_DEVICE");
    command
}

pub fn edgerun(arguments: &[&str]) -> Outcome {
    Outcome::of(&mut command(arguments))
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, causes: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{}", self.stderr);
        assert!(causes.iter().all(|cause| self.stderr.contains(cause)), "{causes:?} in {}", self.stderr);
    }
}

pub fn text(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

pub fn sample(file: &str) -> String {
    text(&edgerun_test_support::sample(file))
}

/// A folder that lasts for one test.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        text(&self.0.path().join(name))
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

/// Something, if `edgerun devices` finds `name` available when it is started as `prepare` says.
pub fn has_device(name: &str, prepare: impl Fn(&mut Command) -> &mut Command) -> Option<()> {
    let listed = Outcome::of(prepare(&mut command(&["devices", "--json"]))).json();
    let entry = listed.as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap();
    edgerun_test_support::needed(if entry["available"] == true { Ok(()) } else { Err(&entry["reason"]) })
}

/// A model that doubles a list of `length` floats.
pub fn doubler(scratch: &Scratch, length: i32) -> String {
    let mut builder = ModelBuilder::default();
    let [input, sum] = [(); 2].map(|()| builder.tensor(TensorType::Float32, &[1, length]));
    builder.operator(Builtin::ADD, &[input, input], &[sum]);
    scratch.file("doubler.tflite", builder.finish(&[input], &[sum]))
}

/// The start of a WAV file of 16-bit samples, which claims to have `data_bytes` of them.
pub fn wav_header(rate: u32, channels: u32, data_bytes: u32) -> Vec<u8> {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let format = words(&[16, 1 | channels << 16, rate, 2 * channels * rate, (2 * channels) | 16 << 16]);
    [b"RIFF", &words(&[data_bytes + 36])[..], b"WAVEfmt ", &format, b"data", &words(&[data_bytes])].concat()
}
