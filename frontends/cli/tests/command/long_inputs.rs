//! Inputs that are far larger than the memory that the command is allowed.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Outcome, Scratch, doubler, edgerun, wav_header};

/// Each of these inputs is 400 kB, and 300 of them are more than the command may have.
const LENGTH: i32 = 100_000;

fn within_100_mb(arguments: &[&str]) -> Outcome {
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -d 100000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_edgerun")]);
    Outcome::of(shell.args(arguments).args(["--threads", "1", "--json"]).env_remove("EDGERUN_DEVICE"))
}

/// A file of `header` and then zeros, which take no room on most disks.
fn sparse(scratch: &Scratch, name: &str, header: &[u8], zeros: u64) -> String {
    let mut file = File::create(scratch.path(name)).unwrap();
    file.write_all(header).unwrap();
    file.set_len(header.len() as u64 + zeros).unwrap();
    scratch.path(name)
}

#[test]
fn many_files_are_not_held_by_any_command() {
    let scratch = Scratch::new();
    let model = doubler(&scratch, LENGTH);
    let folder = scratch.path("folder");
    fs::create_dir(&folder).unwrap();
    let files =
        Vec::from_iter((0..300).map(|at| sparse(&scratch, &format!("folder/{at}"), &[0, 0, at as u8, 1], 399_996)));
    let named = [&[&*model][..], &Vec::from_iter(files.iter().map(String::as_str))].concat();

    assert_eq!(within_100_mb(&named).json()["results"].as_array().unwrap().len(), 300);
    assert_eq!(within_100_mb(&["parity", &model, &folder, "--devices", "cpu,cpu"]).json()["runs"], 300);
    assert!(
        within_100_mb(&["bench", &model, &folder, "--runs", "1"])
            .succeeded()
            .stderr
            .contains("only the first 83 inputs")
    );
    let soak = within_100_mb(&["soak", &model, &folder, "--seconds", "0.5"]).json();
    assert!(soak["runs"] != 0 && soak["wrong_answers"] == 0, "{soak}");

    fs::write(&files[299], [0; 5]).unwrap();
    edgerun(&named).assert_fails(3, &["299: not a photo"]);
}

#[test]
fn a_long_table_is_not_held() {
    let scratch = Scratch::new();
    let table = scratch.file("table.csv", "0.123,4.567,8.901\n".repeat(400_000));
    assert_eq!(
        within_100_mb(&["parity", &doubler(&scratch, 3), &table, "--devices", "cpu,cpu"]).json()["runs"],
        400_000
    );
}

#[test]
fn an_hour_of_cd_sound_is_not_held() {
    let scratch = Scratch::new();
    let bytes = 3600 * 44_100 * 4;
    let sound = sparse(&scratch, "hour.wav", &wav_header(44_100, 2, bytes), bytes.into());
    let report = within_100_mb(&[&doubler(&scratch, 44_100), &sound, "--sample-rate", "44100", "--hop", "1200"]).json();
    let starts = Value::from_iter(report["results"].as_array().unwrap().iter().map(|result| result["start_s"].clone()));
    assert_eq!(starts, serde_json::json!([0.0, 1200.0, 2400.0]));
}
