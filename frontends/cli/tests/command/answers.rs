use std::fs;

use edgerun_test_support::detector;
use image::RgbImage;
use serde_json::json;

use crate::harness::{Scratch, edgerun, sample};

/// A detector, and a photo of 64 x 32 in whose middle half it finds a box from 0.2 to 0.6.
fn detector_and_photo(scratch: &Scratch) -> [String; 2] {
    let seen = RgbImage::from_raw(32, 32, detector::picture(&[[102, 102, 102, 102, 0, 255]])).unwrap();
    let mut photo = RgbImage::new(64, 32);
    image::imageops::replace(&mut photo, &seen, 16, 0);
    photo.save(scratch.path("photo.png")).unwrap();
    [scratch.file("model.tflite", detector::model(false)), scratch.path("photo.png")]
}

#[test]
fn boxes_are_given_and_drawn_in_the_pixels_of_the_photo() {
    let scratch = Scratch::new();
    let ([model, photo], drawn) = (detector_and_photo(&scratch), scratch.path("drawn.png"));
    let labels = scratch.file("labels", "ant\nbee\u{1b}\n");
    let arguments = [&*model, &photo, "--fit", "crop", "--labels", &labels, "--draw", &drawn];
    let row =
        edgerun(&arguments).succeeded().stdout.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(row, "1.000 1 22 6 35 19 bee\\u{1b}");
    let picture = image::open(&drawn).unwrap().into_rgb8();
    assert_eq!((picture.dimensions(), picture[(35, 15)].0, picture[(30, 15)].0), ((64, 32), [255, 214, 0], [0; 3]));

    let report = edgerun(&[&arguments[..], &["--json", "--threshold", "1.5"]].concat()).json();
    assert_eq!([&report["task"], &report["results"][0]["detections"]], [&json!("yolo"), &json!([])]);
}

#[test]
fn several_drawings_are_numbered_and_none_replaces_an_input() {
    let scratch = Scratch::new();
    let [model, photo] = detector_and_photo(&scratch);
    edgerun(&[
        &model,
        &photo,
        &photo,
        &scratch.file("raw", detector::picture(&[])),
        "--draw",
        &scratch.path("out/a.jpg"),
    ])
    .succeeded();
    assert!(
        ["out/a_0.jpg", "out/a_1.jpg"]
            .iter()
            .all(|name| fs::read(scratch.path(name)).unwrap().starts_with(b"\xff\xd8"))
    );

    let before = fs::read(&photo).unwrap();
    edgerun(&[&model, &photo, "--draw", &photo]).assert_fails(2, &["it is one of the inputs"]);
    edgerun(&[&model, "--draw", &photo]).assert_fails(2, &["--draw needs a photo"]);
    assert_eq!(fs::read(&photo).unwrap(), before);
}

#[test]
fn the_task_can_be_named() {
    let model = sample("model.tflite");
    assert!(
        edgerun(&[&model, "--task", "raw"])
            .succeeded()
            .stdout
            .contains("int8[1, 8], scale 0.00390625, zero point -128")
    );
    edgerun(&[&model, "--task", "pose"]).assert_fails(3, &["the task pose needs", "gives int8[1, 8]"]);
    edgerun(&[&model, "--task", "poetry"]).assert_fails(2, &["the tasks are"]);
}
