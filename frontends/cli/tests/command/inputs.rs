use std::fs;

use edgerun_test_support::{Builtin, ModelBuilder, TensorType, detector};
use serde_json::{Value, json};

use crate::harness::{Outcome, Scratch, command, edgerun, sample};

fn piped(scratch: &Scratch, arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    Outcome::of(command(arguments).stdin(fs::File::open(scratch.file("piped", input)).unwrap()))
}

#[test]
fn a_folder_runs_past_a_bad_file_and_exits_with_3() {
    let (scratch, photo) = (Scratch::new(), fs::read(sample("cat.jpg")).unwrap());
    let files = [scratch.file("2.png", &photo), scratch.file("3.jpg", &photo[..3000]), scratch.file("10", &photo)];
    scratch.file(".DS_Store", "clutter");
    let outcome = edgerun(&[&sample("model.tflite"), &scratch.path(""), "--json"]);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let ran = Vec::from_iter(
        report["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| json!([result["inputs"][0], result["classes"][0]["label"]])),
    );
    assert_eq!((outcome.code, ran), (Some(3), vec![json!([files[0], "cat"]), json!([files[2], "cat"])]));
    assert_eq!(
        report["errors"],
        json!([{"input": files[1], "error": "the photo cannot be decoded: the JPEG data is cut short"}])
    );
    assert!(
        outcome.stderr.contains("3.jpg: the photo") && outcome.stderr.contains("1 of 3 files"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn a_stream_gives_a_line_for_each_whole_frame() {
    let scratch = Scratch::new();
    let model = scratch.file("model.tflite", detector::model(false));
    let frames = [detector::picture(&[]), detector::picture(&[[100, 50, 40, 20, 0, 255]]), vec![0; 5]];
    let outcome = piped(&scratch, &[&model, "-"], frames.concat());
    let lines = outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let found = Vec::from_iter(lines.map(|line| json!([line["frame"], line["detections"][0]["score"]])));
    assert_eq!((outcome.code, found), (Some(3), vec![json!([0, null]), json!([1, 1.0])]));
    assert!(outcome.stderr.contains("standard input: it ends 5 bytes into a frame of 3072"), "{}", outcome.stderr);
    piped(&scratch, &[&model, "-"], []).assert_fails(3, &["standard input: it is empty"]);
}

#[test]
fn an_endless_stream_stops_when_nobody_reads() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status =
        command(&[&sample("model.tflite"), "-"]).stdin(fs::File::open("/dev/zero").unwrap()).stdout(writer).output();
    assert_eq!(status.unwrap().status.code(), Some(0));
}

#[test]
fn a_piped_photo_is_a_photo() {
    let (model, photo) = (sample("model.tflite"), sample("cat.jpg"));
    assert_eq!(
        piped(&Scratch::new(), &[&model, "-"], fs::read(&photo).unwrap()).succeeded().stdout,
        edgerun(&[&model, &photo]).stdout
    );
}

#[test]
fn a_piped_series_of_photos_is_not_taken_for_its_first() {
    let photos = fs::read(sample("cat.jpg")).unwrap().repeat(2);
    let outcome = piped(&Scratch::new(), &[&sample("model.tflite"), "-"], photos).succeeded();
    assert_eq!(outcome.stdout.lines().count(), 2);
}

#[test]
fn the_options_for_photos_reach_the_tensor() {
    let outputs = |flags: &[&str]| {
        let report = edgerun(&[&[&*sample("model.tflite"), &sample("cat.jpg"), "--json"], flags].concat()).json();
        report["results"][0]["outputs"].clone()
    };
    assert_eq!(outputs(&["--mean", "127.5", "--std", "127.5,127.5,127.5"]), outputs(&[]));
    assert_ne!(outputs(&["--mean", "0"]), outputs(&[]));
}

#[test]
fn each_row_of_a_table_is_an_invocation() {
    let mut builder = ModelBuilder::default();
    let [left, right, sum] = [(); 3].map(|()| builder.tensor(TensorType::Float32, &[1]));
    builder.operator(Builtin::ADD, &[left, right], &[sum]);
    let scratch = Scratch::new();
    let model = scratch.file("model.tflite", builder.finish(&[left, right], &[sum]));
    let sums = |files: &[&str]| {
        let report = edgerun(&[&[&*model, "--json"], files].concat()).json();
        Value::from_iter(
            report["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|result| json!([result["line"], result["outputs"][0]["values"][0]])),
        )
    };
    assert_eq!(sums(&[&scratch.file("both.csv", "a;b\r\n1,5;2\r\n\r\n3;4\r\n")]), json!([[2, 3.5], [4, 7.0]]));
    assert_eq!(piped(&scratch, &[&model, "-", "--json"], "1,2\n").json()["results"][0]["outputs"][0]["values"][0], 3.0);
    let (two, three) = (scratch.file("two.csv", "x\n1\n2\n"), scratch.file("three.csv", "1\n2\n3\n"));
    assert_eq!(sums(&[&scratch.file("one.csv", "10"), &two]), json!([[2, 11.0], [3, 12.0]]));
    edgerun(&[&model, &two, &three])
        .assert_fails(3, &["three.csv: it is for 3 invocations, and the file before it for 2"]);
}
