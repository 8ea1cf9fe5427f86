//! Videos in, and pictures and lines of JSON out.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::harness::{Outcome, Scratch, command, edgerun, sample};

fn cats(count: usize) -> Vec<u8> {
    fs::read(sample("cat.jpg")).unwrap().repeat(count)
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_bad_frame_is_reported_and_the_stream_goes_on() {
    let scratch = Scratch::new();
    let video = scratch.file("cats.mjpeg", [cats(2), cats(1)[..900].to_vec(), cats(1)].concat());
    let arguments = [&sample("model.tflite"), "-", "--fps", "10", "--no-tensors", "--classes", "cat"];
    let piped = Outcome::of(command(&arguments).stdin(File::open(&video).unwrap()));
    assert!(piped.code == Some(3) && piped.stderr.contains("frame 2: its JPEG data is cut short"), "{}", piped.stderr);
    let results = lines(&piped.stdout);
    assert_eq!(
        Vec::from_iter(results.iter().map(|result| json!([result["frame"], result["time_s"]]))),
        [json!([0, 0.0]), json!([1, 0.1]), json!([3, 0.3])]
    );
    assert!(
        results
            .iter()
            .all(|result| result.get("outputs").is_none() && result["classes"].as_array().unwrap().len() == 1)
    );

    let named: Value = serde_json::from_str(&edgerun(&[&sample("model.tflite"), &video, "--json"]).stdout).unwrap();
    assert_eq!([&named["results"], &named["errors"]].map(|list| list.as_array().unwrap().len()), [3, 1]);
}

#[test]
fn raw_frames_in_a_file_are_drawn_on_one_by_one() {
    let scratch = Scratch::new();
    let video = scratch.file("grey.yuv", vec![128; 2 * 90 * 60 * 3 / 2]);
    edgerun(&[&sample("model.tflite"), &video, "--stream", "nv12:90x60", "--draw", &scratch.path("out.png")])
        .succeeded();
    for name in ["out_0.png", "out_1.png"] {
        let picture = image::open(scratch.path(name)).unwrap().into_rgb8();
        assert_eq!((picture.dimensions(), picture[(89, 59)].0), ((90, 60), [130; 3]));
    }
}

#[test]
fn pictures_go_to_standard_output_and_the_results_to_a_file() {
    let scratch = Scratch::new();
    let [model, video, results] =
        [sample("model.tflite"), scratch.file("cats.mjpeg", cats(3)), scratch.path("results.jsonl")];
    let drawn = command(&[&model, &video, "--draw", "-", "--json-file", &results]).output().unwrap();
    assert_eq!(lines(&fs::read_to_string(&results).unwrap())[2]["classes"][0]["label"], "cat");
    let again = edgerun(&[&model, &scratch.file("drawn.mjpeg", drawn.stdout), "--json"]).json();
    assert_eq!(again["results"].as_array().unwrap().len(), 3);
    edgerun(&[&model, &video, "--json-file", &video]).assert_fails(2, &["cannot write"]);
}

#[test]
fn with_live_every_frame_is_answered_or_counted() {
    let scratch = Scratch::new();
    let video = File::open(scratch.file("cats.mjpeg", cats(200))).unwrap();
    let outcome = Outcome::of(command(&[&sample("model.tflite"), "-", "--live"]).stdin(video)).succeeded();
    let results = lines(&outcome.stdout);
    let last = results.last().unwrap();
    assert_eq!((&last["frame"], &last["dropped"]), (&json!(199), &json!(200 - results.len())));
    assert!(outcome.stderr.contains(&format!("{} late frame", last["dropped"])));
}
