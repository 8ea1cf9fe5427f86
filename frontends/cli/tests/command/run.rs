use std::fs;

use edgerun_test_support::{Builtin, ModelBuilder, TensorType};
use serde_json::json;

use crate::harness::{Outcome, Scratch, command, edgerun, sample};

#[test]
fn the_sample_photo_is_a_cat() {
    let (model, photo) = (sample("model.tflite"), sample("cat.jpg"));
    let outcome = edgerun(&[&model, &photo, "--isa", "portable", "--threads", "1"]).succeeded();
    assert!(outcome.stdout.lines().nth(1).unwrap().ends_with(" cat"), "{}", outcome.stdout);
    assert!(outcome.stderr.contains("cpu (portable, 1 thread): loaded in"), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("from the model's metadata"), "{}", outcome.stderr);
    assert_eq!(edgerun(&["run", &model, &photo]).succeeded().stdout, outcome.stdout);
}

#[test]
fn every_way_to_run_gives_the_golden_output() {
    let (model, input) = (sample("model.tflite"), sample("input.npy"));
    for flags in [["--device", "cpu"], ["--device", "cpu:reference"], ["--isa", "portable"], ["--threads", "3"]] {
        let scratch = Scratch::new();
        edgerun(&[&model, &input, "--output-dir", &scratch.path("new"), flags[0], flags[1]]).succeeded();
        let written = fs::read(scratch.path("new/output_0.npy")).unwrap();
        assert_eq!(written, fs::read(sample("expected.npy")).unwrap(), "{flags:?}");
        assert_eq!(fs::read_dir(scratch.path("new")).unwrap().count(), 1);
    }
}

#[test]
fn each_invocation_gets_a_result_and_a_folder() {
    let scratch = Scratch::new();
    let (model, input, grey) = (sample("model.tflite"), sample("input.npy"), scratch.file("raw", [0; 64 * 64 * 3]));
    let report = edgerun(&[&model, &grey, &input, "--output-dir", &scratch.path(""), "--top", "2", "--json"]).json();
    let golden = fs::read(sample("expected.npy")).unwrap();
    assert_ne!(fs::read(scratch.path("0/output_0.npy")).unwrap(), golden);
    assert_eq!(fs::read(scratch.path("1/output_0.npy")).unwrap(), golden);

    assert_eq!([&report["device"], &report["model"]], ["cpu", &model]);
    let result = &report["results"][1];
    assert_eq!([&result["inputs"], &result["outputs"][0]["shape"]], [&json!([input]), &json!([1, 8])]);
    let score = (f64::from(golden[golden.len() - 7].cast_signed()) + 128.0) / 256.0;
    assert_eq!(result["classes"][0], json!({"index": 1, "label": "cat", "score": score}));
    assert_eq!(result["classes"].as_array().unwrap().len(), 2);
}

#[test]
fn the_seed_decides_the_random_input() {
    let outputs =
        |seed| edgerun(&[&sample("model.tflite"), "--seed", seed, "--json"]).json()["results"][0]["outputs"].take();
    assert_eq!(outputs("1"), outputs("1"));
    assert_ne!(outputs("1"), outputs("2"));
}

#[test]
fn the_flag_overrides_the_device_in_the_environment() {
    let device = |flags: &[&str]| {
        let mut command = command(&[&sample("model.tflite"), "--json"]);
        Outcome::of(command.args(flags).env("EDGERUN_DEVICE", "cpu:reference,cpu")).json()["device"].take()
    };
    assert_eq!(device(&[]), "cpu:reference");
    assert_eq!(device(&["--device", "auto"]), "cpu");
}

#[test]
fn a_label_file_replaces_the_embedded_labels_and_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    let labels = scratch.file("labels.txt", "a\nchat\u{1b}[2J\u{202e}é\nc\nd\ne\nf\ng\nh\n");
    let outcome =
        edgerun(&[&sample("model.tflite"), &sample("cat.jpg"), "--labels", &labels, "--top", "1"]).succeeded();
    assert!(outcome.stdout.ends_with(" chat\\u{1b}[2J\\u{202e}é\n"), "{:?}", outcome.stdout);
}

#[test]
fn damaged_embedded_labels_are_a_warning() {
    let scratch = Scratch::new();
    let model = fs::read(sample("model.tflite")).unwrap();
    let outcome = edgerun(&[&scratch.file("cut.tflite", &model[..model.len() - 30])]).succeeded();
    assert!(outcome.stderr.contains("warning") && outcome.stderr.contains("labels.txt"), "{}", outcome.stderr);
    assert!(outcome.stdout.lines().nth(1).unwrap().ends_with(" -"), "{}", outcome.stdout);
}

#[test]
fn closed_pipes_are_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = command(&[&sample("model.tflite")]).stdout(writer.try_clone().unwrap()).stderr(writer).status();
    assert_eq!(status.unwrap().code(), Some(0));
}

#[test]
fn a_model_that_is_no_classifier_prints_its_values() {
    let mut builder = ModelBuilder::default();
    let [left, right, sum] = [(); 3].map(|()| builder.tensor(TensorType::Float32, &[2]));
    builder.operator(Builtin::ADD, &[left, right], &[sum]);
    let scratch = Scratch::new();
    let model = scratch.file("model.tflite", builder.finish(&[left, right], &[sum]));
    let input = scratch.file("raw", [1.5, -0.125].map(f32::to_le_bytes).concat());

    assert_eq!(edgerun(&[&model, &input, &input]).succeeded().stdout, "output 0: \"\" float32[2]\n  3 -0.25000\n");
    let result = edgerun(&[&model, &input, &input, "--json"]).json()["results"][0].take();
    assert_eq!((&result["outputs"][0]["values"], result.get("classes")), (&json!([3.0, -0.25]), None));
    edgerun(&[&model, &input]).assert_fails(3, &["takes 2 inputs at a time, and got 1 file"]);
    edgerun(&[&model, &input, &sample("cat.jpg")]).assert_fails(3, &["is a photo, and the input is float32[2]"]);
}

#[test]
fn an_empty_device_variable_counts_as_unset() {
    let mut command = crate::harness::command(&[&sample("model.tflite"), "--json"]);
    assert_eq!(crate::harness::Outcome::of(command.env("EDGERUN_DEVICE", "")).json()["device"], "cpu");
}

#[test]
fn the_manual_and_the_completions_know_every_command() {
    for what in ["man", "bash", "fish", "zsh"] {
        let text = edgerun(&["generate", what]).succeeded().stdout.replace("\\-", "-");
        assert!(["output-dir", "no-uploads", "per-layer"].iter().all(|option| text.contains(option)), "{what}");
    }
}
