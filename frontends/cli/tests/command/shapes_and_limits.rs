use edgerun_test_support::TensorType::{Bool, Float32};
use edgerun_test_support::{Builtin, Field, ModelBuilder};
use serde_json::json;

use crate::harness::{Scratch, edgerun, sample};

/// Its first graph negates a list of any length, and its signature `spin` loops for ever.
fn model(scratch: &Scratch) -> String {
    let mut model = ModelBuilder::default();
    let input = model.tensor(Float32, &[1, 2]);
    model.set(input, 7, Field::Ints(vec![-1, 2]));
    let output = model.apply(Builtin::NEG, &[input], Float32);
    model.end_subgraph(&[input], &[output]);
    model.signature("spin");
    model.operator(Builtin::WHILE, &[], &[]).options(93, &[(0, Field::Int(2)), (1, Field::Int(3))]);
    model.end_subgraph(&[], &[]);
    let always = model.constant(Bool, &[], &[1u8]);
    model.end_subgraph(&[], &[always]);
    scratch.file("model.tflite", model.finish(&[], &[]))
}

#[test]
fn a_shape_is_chosen_and_a_file_of_another_shape_says_so() {
    let scratch = Scratch::new();
    let model = model(&scratch);
    let report = edgerun(&["inspect", &model, "--shape", "3x2", "--json"]).json();
    assert_eq!([&report["inputs"][0]["free_axes"], &report["outputs"][0]["shape"]], [&json!([0]), &json!([3, 2])]);
    assert_eq!(report["signatures"], json!(["spin"]));

    edgerun(&[&model, "--shape", "0=3,2", "--output-dir", &scratch.path("")]).succeeded();
    let batch = scratch.path("output_0.npy");
    assert_eq!(edgerun(&[&model, &batch, "--json"]).json()["results"][2]["frame"], 2);
    edgerun(&[&model, &batch, "--shape", "2x2"]).assert_fails(3, &["float32[3, 2]", "--shape"]);
    edgerun(&["bench", &model, &batch, "--shape", "3x2", "--runs", "1"]).succeeded();
    edgerun(&[&model, "--shape", "3x3"]).assert_fails(2, &["[-1, 2]"]);
    edgerun(&[&model, "--shape", "-1x2"]).assert_fails(2, &["\"-1\" is not a size"]);
}

#[test]
fn inspect_points_to_shape_if_the_declared_length_is_too_short() {
    let mut model = ModelBuilder::default();
    let samples = model.tensor(Float32, &[1, 1]);
    model.set(samples, 7, Field::Ints(vec![1, -1]));
    let in_pairs = model.ints(&[-1, 2]);
    let pairs = model.apply(Builtin::RESHAPE, &[samples, in_pairs], Float32);
    let scratch = Scratch::new();
    let model = scratch.file("model.tflite", model.finish(&[samples], &[pairs]));
    for (flags, has_advice) in [(&[][..], true), (&["--shape", "1x3"], false)] {
        let outcome = edgerun(&[&["inspect", &model], flags].concat());
        assert_eq!((outcome.code, outcome.stderr.contains("--shape")), (Some(3), has_advice), "{}", outcome.stderr);
    }
    edgerun(&["inspect", &model, "--shape", "1x4"]).succeeded();
}

#[test]
fn a_loop_without_end_is_exit_3() {
    let scratch = Scratch::new();
    let model = model(&scratch);
    edgerun(&[&model, "--signature", "spun"]).assert_fails(2, &["no signature \"spun\"", "spin"]);
    edgerun(&[&model, "--signature", "spin"]).assert_fails(3, &["--limit loop-iterations=N"]);
    edgerun(&[&model, "--signature", "spin", "--limit", "loop-iterations=1e18", "--time-limit", "0.01"])
        .assert_fails(3, &["time limit"]);
}

#[test]
fn a_limit_is_named_by_every_command() {
    for command in ["run", "inspect", "bench"] {
        edgerun(&[command, &sample("model.tflite"), "--limit", "arena-bytes=1000"])
            .assert_fails(3, &["limit on arena-bytes is 1000"]);
    }
}
