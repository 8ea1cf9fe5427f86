use std::fs;

use crate::harness::{Scratch, edgerun, sample};

#[test]
fn a_bad_model_is_exit_3_from_every_command() {
    let scratch = Scratch::new();
    let cases = [
        (scratch.path("missing.tflite"), "missing.tflite"),
        (scratch.file("0.tflite", ""), "empty"),
        (scratch.file("1.tflite", &fs::read(sample("model.tflite")).unwrap()[..9000]), "truncated"),
        (sample("cat.jpg"), "not a TensorFlow Lite model"),
    ];
    for (model, cause) in cases {
        for command in ["run", "inspect", "bench"] {
            edgerun(&[command, &model, "--json"]).assert_fails(3, &[cause]);
        }
    }
}

#[test]
fn a_bad_input_is_named_and_nothing_is_written() {
    let scratch = Scratch::new();
    let cases = [
        (scratch.path("missing.npy"), "missing.npy"),
        (scratch.file("nothing", ""), "the file is empty"),
        (scratch.file("short", [0; 10]), "10 bytes where int8[1, 64, 64, 3] takes 12288"),
        (scratch.file("cut.jpg", &fs::read(sample("cat.jpg")).unwrap()[..3000]), "cut short"),
        (sample("expected.npy"), "holds int8[1, 8], and the input needs int8[1, 64, 64, 3]"),
    ];
    for (input, cause) in cases {
        edgerun(&[&sample("model.tflite"), &sample("cat.jpg"), &input, "--output-dir", &scratch.path("out")])
            .assert_fails(3, &[&input, cause]);
        assert!(!fs::exists(scratch.path("out")).unwrap());
    }
}

#[test]
fn labels_that_do_not_fit_are_refused() {
    let scratch = Scratch::new();
    edgerun(&[&sample("model.tflite"), "--labels", &scratch.file("two.txt", "a\nb\n")])
        .assert_fails(3, &["two.txt", "2 labels", "8 classes"]);
}

#[test]
fn an_output_that_cannot_be_written_leaves_no_stray_file() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("output_0.npy")).unwrap();
    edgerun(&[&sample("model.tflite"), "--output-dir", &scratch.path("")]).assert_fails(2, &["cannot write"]);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[test]
fn wrong_usage_is_exit_2() {
    let model = sample("model.tflite");
    let cases: [(&[&str], &str); 10] = [
        (&["--json", "inspect", &model], "options go after the command"),
        (&[], "Usage"),
        (&["--json"], "<MODEL>"),
        (&["inspect"], "<MODEL>"),
        (&[&model, "--device", "abacus"], "abacus"),
        (&[&model, "--isa", "mmx"], "mmx"),
        (&[&model, "--threads", "0"], "--threads"),
        (&["bench", &model, "--runs", "0"], "--runs"),
        (&["bench", &model, "--seconds", "nan"], "positive number"),
        (&["bench", &model, "--seconds", "1", "--runs", "1"], "cannot be used with"),
    ];
    for (arguments, cause) in cases {
        edgerun(arguments).assert_fails(2, &[cause]);
    }
}
