use std::fs;
use std::io::Read;

use edgerun_test_support::{coral, sample};

use crate::{Lab, Outcome, PASSED};

const COMMAND: &[&str] = &["first-contact", "net_edgetpu.tflite", "--edgerun", "mock"];
const NO_SPILLING: (&str, &str) = ("skipped", "--spilling");

/// With a script that answers for a stick, as `theirs` says that libedgetpu does.
fn lab(doctor: &str, theirs: &str) -> Lab {
    let lab = Lab::new();
    for (from, to) in
        [("model.tflite", "net.tflite"), ("model.tflite", "net_edgetpu.tflite"), ("expected.npy", "answer")]
    {
        lab.write(to, fs::read(sample(from)).unwrap());
    }
    let answer = r#"answer() { mkdir $1; cp "$LAB/answer" $1/output_0.npy; }"#;
    // Each driver is timed only at 250 MHz.
    let timed = r#"bench*'--clock standard'|bench*Performance=High*) echo '{"median_us": 5}'"#;
    let spilling = "*spilling-ours*) answer spilling-ours;; *spilling-theirs) answer spilling-theirs";
    let cases = format!("doctor*) {doctor};; {timed};; {spilling};; *ours*) answer ours;; *theirs) {theirs}");
    lab.script("mock", &format!("{answer}\ncase $* in {cases};; esac"));
    lab
}

/// The outcome, and the names in the archive.
fn visit(lab: &Lab, flags: &[&str]) -> (Outcome, Vec<String>) {
    let mut outcome = lab.hil(&[COMMAND, flags].concat());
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
    let (outcome, names) =
        visit(&lab(r#"echo '[{"checks": [{"trouble": "absent", "finding": "no stick"}]}]'; exit 4"#, ":"), &[]);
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
        visit(&lab("echo '[{}]'", theirs), &[])
            .0
            .expect(code, &[PASSED, PASSED, PASSED, PASSED, PASSED, row, PASSED, NO_SPILLING]);
    }
}

#[test]
fn a_delegate_that_is_named_is_found_from_here_and_must_load() {
    let lab = lab("echo '[{}]'", r#"[ -e "$6" ] || { echo 'error: it does not load' >&2; exit 4; }; answer theirs"#);
    let flags = ["--delegate", "lib/edgetpu.so"];
    visit(&lab, &flags)
        .0
        .expect(4, &[PASSED, PASSED, PASSED, PASSED, PASSED, ("no-device", "does not load"), PASSED, NO_SPILLING]);
    lab.write("lib/edgetpu.so", "");
    visit(&lab, &flags).0.expect(0, &[&[PASSED; 7][..], &[NO_SPILLING]].concat());
}

#[test]
fn a_model_that_spills_is_found_beside_the_first_and_run_by_both_drivers() {
    let lab = lab("echo '[{}]'", "answer theirs");
    let outcome = lab.hil(&[COMMAND, &["--spilling", "net_edgetpu.tflite"]].concat());
    assert!(outcome.code == 3 && outcome.stderr.contains("no compiled model that spills"), "{}", outcome.stderr);

    let spilling = coral::folder(env!("CARGO_TARGET_TMPDIR")).join(coral::DEEPLAB_WITH_SCRATCH.file_name());
    lab.write("large_edgetpu.tflite", fs::read(spilling).unwrap());
    let (outcome, names) = visit(&lab, &[]);
    outcome.expect(0, &[PASSED; 9]);
    assert!(outcome.stderr.contains("5 µs with libedgetpu") && names.contains(&"spilling-libedgetpu.out".into()));
}

#[test]
fn the_archive_never_replaces_an_input() {
    let lab = lab("echo '[{}]'", "answer theirs");
    for input in ["net_edgetpu.tflite", "net.tflite", "mock"] {
        let original = fs::read(lab.path(input)).unwrap();
        let outcome = lab.hil(&[COMMAND, &["--archive", input]].concat());
        assert!(outcome.code == 2 && outcome.stderr.contains("it is one of the inputs"), "{}", outcome.stderr);
        assert_eq!(fs::read(lab.path(input)).unwrap(), original);
    }
}
