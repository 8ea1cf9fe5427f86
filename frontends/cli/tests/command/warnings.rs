//! What is guessed, lost or without effect is said.

use edgerun_test_support::{Builtin, Field, ModelBuilder, TensorType};
use serde_json::json;

use crate::harness::{Scratch, doubler, edgerun, sample};

#[test]
fn a_guessed_range_is_said_once_and_stands_in_the_json() {
    let scratch = Scratch::new();
    let mut builder = ModelBuilder::default();
    let [input, sum] = [(); 2].map(|()| builder.tensor(TensorType::Float32, &[1, 4, 4, 3]));
    builder.operator(Builtin::ADD, &[input, input], &[sum]);
    let model = scratch.file("model.tflite", builder.finish(&[input], &[sum]));
    let photo = sample("cat.jpg");

    let guessed = edgerun(&[&model, &photo, &photo, "--json"]);
    assert_eq!(guessed.stderr.matches("warning: input 0: the model does not say").count(), 1, "{}", guessed.stderr);
    assert_eq!(guessed.json()["results"][1]["scaling"], json!({"mean": [127.5], "std": [127.5], "source": "guess"}));
    let given = edgerun(&[&model, &photo, "--std", "255", "--json"]);
    assert!(!given.stderr.contains("warning"), "{}", given.stderr);
    assert_eq!(given.json()["results"][0]["scaling"], json!({"mean": [0.0], "std": [255.0], "source": "given"}));
}

#[test]
fn nan_scores_are_called_that() {
    let scratch = Scratch::new();
    let mut builder = ModelBuilder::default();
    let [input, scores] = [(); 2].map(|()| builder.tensor(TensorType::Float32, &[1, 3]));
    builder.operator(Builtin::SOFTMAX, &[input], &[scores]);
    builder.options(9, &[(0, Field::Float(1.0))]);
    let model = scratch.file("model.tflite", builder.finish(&[input], &[scores]));
    let table = scratch.file("table.csv", "nan,1,2\n");
    assert_eq!(edgerun(&[&model, &table]).succeeded().stdout, "NaN (not a number) in 3 of the model's output values\n");
    let outcome = edgerun(&[&model, &table, "--json"]);
    assert!(outcome.stderr.contains("warning: output 0 holds NaN"), "{}", outcome.stderr);
    assert_eq!(outcome.json()["results"][0]["outputs"][0]["nan_count"], 3);
}

#[test]
fn what_a_label_file_loses_is_said() {
    let scratch = Scratch::new();
    let labels = scratch.file("labels.txt", "background\na\nb\nc\nd\ne\nf\ng\nh\n");
    let outcome =
        edgerun(&[&sample("model.tflite"), &sample("cat.jpg"), "--labels", &labels, "--top", "1"]).succeeded();
    assert!(
        outcome.stdout.ends_with(" b\n") && outcome.stderr.contains("labels.txt: the first label"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn an_option_without_effect_gets_a_warning() {
    let scratch = Scratch::new();
    let [classifier, photo] = ["model.tflite", "cat.jpg"].map(sample);
    let doubler = doubler(&scratch, 3);
    let table = scratch.file("table.csv", "4,5,6\n");
    let cases: [(&[&str], &[[&str; 2]]); 9] = [
        (&[&classifier, &photo], &[["--seed", "1"], ["--hop", "1"], ["--sample-rate", "8000"], ["--columns", "1"]]),
        (&[&classifier, &photo], &[["--decimal", "comma"], ["--interval", "1"], ["--cpu-model", &doubler]]),
        (
            &[&doubler, &table],
            &[["--mean", "1"], ["--std", "2"], ["--fit", "crop"], ["--top", "1"], ["--threshold", "0"]],
        ),
        (&["bench", &doubler, "--runs", "1"], &[["--clock", "max"], ["--usb-timeout", "1"], ["--firmware", &photo]]),
        (
            &["soak", &doubler, "--seconds", "0.01", "--device", "cpu:reference"],
            &[["--threads", "2"], ["--isa", "portable"]],
        ),
        (&["parity", &doubler, "--devices", "cpu,cpu"], &[["--tolerance", "1"], ["--mean", "1"]]),
        (&["parity", &classifier, "--devices", "cpu,cpu"], &[["--float-tolerance", "0.1"]]),
        (&["inspect", &doubler], &[["--time-limit", "1"]]),
        (&["dump", &doubler, "--ir", "plan"], &[["--time-limit", "1"]]),
    ];
    for (arguments, options) in cases {
        assert!(!edgerun(arguments).succeeded().stderr.contains("warning"), "{arguments:?}");
        let said = edgerun(&[arguments, options.as_flattened()].concat()).succeeded().stderr;
        assert!(options.iter().all(|[flag, _]| said.contains(&format!("warning: {flag} has no effect"))), "{said}");
    }
    let used = edgerun(&[&doubler, &table, "--columns", "3,2,1", "--decimal", "point"]).succeeded();
    assert!(used.stdout.ends_with("  12 10 8\n") && !used.stderr.contains("warning"), "{}", used.stderr);
}

#[test]
fn parity_gives_no_verdict_on_a_second_model_that_it_would_not_run() {
    let scratch = Scratch::new();
    edgerun(&[
        "parity",
        &sample("model.tflite"),
        "--devices",
        "cpu,cpu:reference",
        "--cpu-model",
        &doubler(&scratch, 3),
    ])
    .assert_fails(2, &["--cpu-model would not be compared"]);
}
