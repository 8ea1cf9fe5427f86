use std::fs;
use std::io::Read;

use edgerun_test_support::sample;

use crate::{Lab, Outcome, PASSED};

/// With a script that answers for a stick, as `theirs` says that libedgetpu does.
fn visit(doctor: &str, theirs: &str) -> (Outcome, Vec<String>) {
    let lab = Lab::new();
    for (from, to) in
        [("model.tflite", "net.tflite"), ("model.tflite", "net_edgetpu.tflite"), ("expected.npy", "answer")]
    {
        lab.write(to, fs::read(sample(from)).unwrap());
    }
    let answer = r#"answer() { mkdir $1; cp "$LAB/answer" $1/output_0.npy; }"#;
    lab.script(
        "mock",
        &format!("{answer}\ncase $* in doctor*) {doctor};; *ours*) answer ours;; *theirs) {theirs};; esac"),
    );
    let mut outcome = lab.hil(&["first-contact", "net_edgetpu.tflite", "--edgerun", "mock"]);
    let file = fs::File::open(lab.path("edgerun-first-contact.tar.gz")).unwrap();
    let (mut archive, mut names) = (tar::Archive::new(flate2::read::GzDecoder::new(file)), Vec::new());
    for mut entry in archive.entries().unwrap().map(Result::unwrap) {
        let (name, mut bytes) = (entry.path().unwrap().file_name().unwrap().to_string_lossy().into_owned(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        if name == "report.json" {
            outcome.rows = serde_json::from_slice(&bytes).unwrap();
        }
        names.push(name);
    }
    (outcome, names)
}

#[test]
fn there_is_an_archive_whatever_the_stick_and_libedgetpu_do() {
    let (outcome, names) = visit(r#"echo '[{"checks": [{"trouble": "absent", "finding": "no stick"}]}]'; exit 4"#, ":");
    outcome.expect(4, &[("no-device", "no stick")]);
    assert!(names.contains(&"doctor.out".into()), "{names:?}");
    for (theirs, code, row) in [
        ("answer theirs", 0, PASSED),
        ("echo 'error: the delegate does not load' >&2; exit 4", 0, ("skipped", "does not load")),
        (
            "answer theirs; printf X | dd of=theirs/output_0.npy bs=1 seek=130 conv=notrunc",
            1,
            ("failed", "1 of 8 values"),
        ),
    ] {
        visit("echo '[{}]'", theirs).0.expect(code, &[PASSED, PASSED, PASSED, PASSED, PASSED, row]);
    }
}
