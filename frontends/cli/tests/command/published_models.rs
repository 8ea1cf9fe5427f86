//! These need the corpus of published models, and are skipped without it.

use std::fs;

use edgerun_test_support::shared;

use crate::harness::{Scratch, edgerun, text};

fn corpus() -> Option<impl Fn(&str) -> String> {
    shared("corpus").map(|folder| move |file: &str| text(&folder.join(file)))
}

#[test]
fn mobilenet_sees_an_egyptian_cat() {
    let Some(corpus) = corpus() else { return };
    let outcome = edgerun(&[&corpus("mobilenet_v2_224_u8/model.tflite"), &corpus("_media/cat.bmp")]).succeeded();
    assert!(outcome.stdout.lines().nth(1).unwrap().ends_with("Egyptian cat"), "{}", outcome.stdout);
}

#[test]
fn a_grey_model_without_metadata_reads_a_nine() {
    let Some(corpus) = corpus() else { return };
    let (model, photo) = (corpus("tflm_mnist_lstm_i8/model.tflite"), corpus("_media/mnist_nine.bmp"));
    assert_eq!(edgerun(&[&model, &photo, "--json"]).json()["results"][0]["classes"][0]["index"], 9);
}

#[test]
fn inputs_come_in_groups_and_state_is_kept_between_them() {
    let Some(corpus) = corpus() else { return };
    let scratch = Scratch::new();
    let model = corpus("deepfilternet2_i16/model.tflite");
    let step = |file: &str| corpus(&format!("deepfilternet2_i16/sequence/step{file}.npy"));
    let [a, b, c, d] = ["00_input_0", "00_input_1", "01_input_0", "01_input_1"].map(step);
    edgerun(&[&model, &a, &b, &c, &d, "--output-dir", &scratch.path("")]).succeeded();
    assert_eq!(fs::read(scratch.path("1/output_1.npy")).unwrap(), fs::read(step("01_expected_1")).unwrap());
}
