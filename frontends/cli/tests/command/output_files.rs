//! Reports, drawings and tensors that the command writes.

use std::fs;
use std::os::unix::fs::symlink;

use edgerun_test_support::{Builtin, Field, ModelBuilder, TensorType};

use crate::harness::{Scratch, command, doubler, edgerun, sample};

#[test]
fn reports_and_drawings_go_through_links_and_pipes() {
    let scratch = Scratch::new();
    let model = sample("model.tflite");
    let photo = sample("cat.jpg");
    let parity = ["parity", &model, "--devices", "cpu,cpu", "--runs", "1"];
    let cases: [(&[&str], &str, &[u8]); 3] =
        [(&parity, "--junit", b"<?xml"), (&parity, "--html", b"<!DOCTYPE"), (&[&model, &photo], "--draw", b"\x89PNG")];
    for (arguments, flag, start) in cases {
        let link = scratch.path(&format!("link{flag}.png"));
        let target = scratch.file("target", "");
        symlink(&target, &link).unwrap();
        edgerun(&[arguments, &[flag, &link]].concat()).succeeded();
        assert!(fs::read_link(&link).is_ok() && fs::read(&target).unwrap().starts_with(start), "{flag}");

        let piped = command(&[arguments, &[flag, "/dev/fd/1"]].concat()).output().unwrap();
        assert!(piped.status.success() && piped.stdout.windows(start.len()).any(|bytes| bytes == start), "{flag}");
    }
}

#[test]
fn no_report_or_drawing_replaces_what_the_command_reads() {
    let scratch = Scratch::new();
    let original = fs::read(sample("model.tflite")).unwrap();
    let model = scratch.file("model.tflite", &original);
    let photo = scratch.file("cat.jpg", fs::read(sample("cat.jpg")).unwrap());
    let alias = scratch.path("alias.png");
    fs::hard_link(&model, &alias).unwrap();
    let parity = |flags: &[&str]| edgerun(&[&["parity", &model, &photo, "--devices", "cpu,cpu"], flags].concat());
    for flags in [["--junit", &model], ["--html", &photo], ["--junit", &alias]] {
        parity(&flags).assert_fails(2, &["it is one of the inputs"]);
    }
    parity(&["--junit", &scratch.path("both"), "--html", &scratch.path("both")]).assert_fails(2, &["two files"]);
    edgerun(&[&model, &photo, "--draw", &alias]).assert_fails(2, &["it is one of the inputs"]);
    assert_eq!(fs::read(&model).unwrap(), original);
}

#[test]
fn outputs_of_an_earlier_run_get_a_warning() {
    let scratch = Scratch::new();
    let model = doubler(&scratch, 2);
    let stale_after = |rows: usize| {
        let table = scratch.file("table.csv", "4,5\n".repeat(rows));
        let outcome = edgerun(&[&model, &table, "--output-dir", &scratch.path("out")]).succeeded();
        outcome
            .stderr
            .lines()
            .find_map(|line| Some(line.split_once("earlier run remain: ")?.1.replace(&scratch.path(""), "")))
    };
    assert_eq!([stale_after(3), stale_after(3)], [None, None]);
    assert_eq!(stale_after(2).unwrap(), "out/2/output_0.npy");
    assert!(stale_after(1).unwrap().ends_with("output_0.npy and 2 more"));
    assert_eq!(stale_after(3).unwrap(), "out/output_0.npy");
}

#[test]
fn a_report_has_no_character_that_xml_forbids() {
    let scratch = Scratch::new();
    let mut builder = ModelBuilder::default();
    let [input, sum] = [(); 2].map(|()| builder.tensor(TensorType::Float32, &[1]));
    builder.set(sum, 3, Field::Text("<&\u{fffe}\u{ffff}\0\u{1b}".into()));
    builder.operator(Builtin::ADD, &[input, input], &[sum]);
    let model = scratch.file("model.tflite", builder.finish(&[input], &[sum]));
    edgerun(&["parity", &model, "--devices", "cpu,cpu", "--junit", &scratch.path("report.xml")]).succeeded();
    let report = fs::read_to_string(scratch.path("report.xml")).unwrap();
    assert!(report.contains(r"&lt;&amp;\u{fffe}\u{ffff}\u{0}\u{1b}"), "{report}");
}
