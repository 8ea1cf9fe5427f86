//! These need the corpus of published models, and are skipped without it.

use std::fs;

use edgerun_test_support::shared;
use serde_json::Value;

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

/// The entries under `key` in the first result, with no flags but `--json`.
fn answers(model: &str, file: &str, key: &str) -> Option<Vec<Value>> {
    let corpus = corpus()?;
    let report =
        edgerun(&[&corpus(&format!("{model}/model.tflite")), &corpus(&format!("_media/{file}")), "--json"]).json();
    Some(report["results"][0][key].as_array().unwrap().clone())
}

fn covers(found: &Value, [x, y]: [f64; 2]) -> bool {
    let edge = |at: usize| found["box"][at].as_f64().unwrap();
    (edge(0)..edge(2)).contains(&x) && (edge(1)..edge(3)).contains(&y)
}

#[test]
fn ssd_and_yolo_find_grace_hopper() {
    for model in ["ssd_mobilenet_v1_coco_u8", "yolov8n_224_i8"] {
        let Some(found) = answers(model, "grace_hopper.bmp", "detections") else { return };
        let person = found.iter().find(|found| found["label"] == "person").unwrap();
        assert!(covers(person, [260.0, 100.0]) && covers(person, [420.0, 560.0]), "{model}: {person}");
    }
}

#[test]
fn ssd_finds_the_cars_in_a_street() {
    let Some(found) = answers("ssd_mobilenet_v1_coco_u8", "street.bmp", "detections") else { return };
    assert!(found.iter().filter(|found| found["label"] == "car").count() >= 2, "{found:?}");
}

#[test]
fn movenet_finds_a_body_from_head_to_foot() {
    let Some(poses) = answers("movenet_lightning_i8", "squat.bmp", "poses") else { return };
    let points = poses[0]["keypoints"].as_array().unwrap();
    let height = |name: &str| points.iter().find(|point| point["label"] == name).unwrap()["y"].as_f64().unwrap();
    assert!(["nose", "left_shoulder", "left_hip", "left_ankle"].map(height).is_sorted(), "{points:?}");
}

#[test]
fn deeplab_masks_the_bird() {
    let Some(segments) = answers("deeplabv3_mnv2_dm05_u8", "bird.bmp", "segments") else { return };
    // In PASCAL VOC, 0 is the background and 3 a bird.
    assert_eq!([&segments[0]["index"], &segments[1]["index"]], [0, 3]);
}

#[test]
fn yamnet_hears_speech() {
    let Some(classes) = answers("yamnet_i8", "speech.wav", "classes") else { return };
    assert_eq!(classes[0]["label"], "Speech");
}

#[test]
fn yolo_and_posenet_agree_with_movenet_on_a_squat() {
    let model = |name: &str| format!("../zoo/{name}.tflite");
    let nose = |model: &str| {
        let corpus = corpus()?;
        let result = edgerun(&[&corpus(model), &corpus("_media/squat.bmp"), "--json"]).json();
        let nose = &result["results"][0]["poses"][0]["keypoints"][0];
        assert_eq!(nose["label"], "nose", "{model}");
        Some(["x", "y"].map(|axis| nose[axis].as_f64().unwrap()))
    };
    let Some([x, y]) = nose("movenet_lightning_i8/model.tflite") else { return };
    for name in
        ["tfliteyolo26-yolo26n_pose_full_integer_quant", "projectposen-posenet_mobilenet_v1_075_353_481_quant_decoder"]
    {
        let [own_x, own_y] = nose(&model(name)).unwrap();
        assert!((own_x - x).hypot(own_y - y) < 25.0, "{name}: {own_x}, {own_y}, and MoveNet has {x}, {y}");
    }
}

#[test]
fn a_wake_word_fires_once_and_follows_its_manifest() {
    let Some(corpus) = corpus() else { return };
    let scratch = Scratch::new();
    let model = scratch.file("nabu.tflite", fs::read(corpus("mww_okay_nabu_i8/model.tflite")).unwrap());
    let heard =
        |sound: &str| edgerun(&[&model, &corpus(&format!("_media/{sound}.wav")), "--json"]).json()["results"].take();
    assert_eq!(["okay_nabu", "speech"].map(|sound| heard(sound).as_array().unwrap().len()), [1, 0]);
    let manifest = |cutoff| {
        let micro = format!(r#"{{"probability_cutoff": {cutoff}, "sliding_window_size": 5, "feature_step_size": 10}}"#);
        scratch.file("nabu.json", format!(r#"{{"wake_word": "Okay Nabu", "micro": {micro}}}"#))
    };
    manifest(0.85);
    assert_eq!(heard("okay_nabu")[0]["wake_words"][0]["label"], "Okay Nabu");
    manifest(1.0);
    assert_eq!(heard("okay_nabu"), Value::Array(Vec::new()));
}

#[test]
fn micro_speech_tells_yes_from_no_in_a_sound_file() {
    for (word, index) in [("yes", 2), ("no", 3)] {
        let Some(classes) = answers("tflm_micro_speech_i8", &format!("{word}_1000ms.wav"), "classes") else { return };
        assert_eq!(classes[0]["index"], index);
    }
}
