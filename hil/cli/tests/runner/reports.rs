//! Where reports go, and what they may hold.

use std::fs;
use std::os::unix::fs::symlink;

use crate::{Lab, ODD, PASSED};

const TARGET: &str = "kind = 'local'\nedgerun = 'mock'\nsuites = ['latency']\nsetup = [['touch', 'begun']]";

fn lab() -> Lab {
    let lab = Lab::new();
    lab.script("mock", r#"echo '{"median_us": 100}'"#);
    lab
}

#[test]
fn reports_and_the_baseline_are_written_through_links() {
    let lab = lab();
    symlink("elsewhere/junit.xml", lab.path("dangling.xml")).unwrap();
    lab.write("kept.json", r#"{"version": 1, "entries": []}"#);
    fs::hard_link(lab.path("kept.json"), lab.path("rig.baseline.json")).unwrap();
    lab.run(&[TARGET], &["--junit", "dangling.xml", "--update-baseline"]).expect(0, &[PASSED]);
    assert!(lab.path("dangling.xml").is_symlink());
    assert!(fs::read_to_string(lab.path("elsewhere/junit.xml")).unwrap().contains("<testsuites"));
    assert!(fs::read_to_string(lab.path("kept.json")).unwrap().contains("median_us"));
}

#[test]
fn reports_take_their_turn_on_a_redirected_standard_output() {
    let lab = lab();
    lab.rig(&[TARGET]);
    let mut command = lab.command(&["run", "rig.toml", "--corpus", "corpus", "--update-baseline"]);
    command.args(["--json", "/dev/fd/1", "--junit", "/dev/fd/1"]).stdout(fs::File::create(lab.path("log")).unwrap());
    assert!(command.output().unwrap().status.success());
    let log = fs::read_to_string(lab.path("log")).unwrap();
    let places = ["median_us=100", r#""suite": "latency""#, "<testsuites", "1 passed"].map(|part| log.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{log}");
}

#[test]
fn a_report_that_would_replace_an_input_is_refused_before_any_work() {
    let lab = lab();
    let other = "kind = 'ssh'\nhost = 'pi'\nedgerun = 'arm'\ndevice = 'edgetpu'\nfiles = ['net_edgetpu.tflite']\n\
        ssh_options = ['-F', 'config']\nteardown = [['./release']]";
    lab.rig(&[TARGET, other]);
    lab.write("rig.baseline.json", r#"{"version": 1, "entries": []}"#);
    lab.write("corpus/manifest.json", "[]");
    let unused = ["arm", "net_edgetpu.tflite", "net.tflite", "config", "release", "corpus/left out/model.tflite"];
    unused.iter().for_each(|name| lab.write(name, "not tested this time"));
    symlink("rig.toml", lab.path("link")).unwrap();
    fs::hard_link(lab.path("rig.toml"), lab.path("hard link")).unwrap();
    let corpus = ["model.tflite", "case0/input_0.npy", "case0/expected_0.npy", "../manifest.json"]
        .map(|name| format!("corpus/{ODD}/{name}"));
    let own = ["rig.toml", "link", "hard link", "rig.baseline.json", "mock"];
    for input in own.into_iter().chain(unused).chain(corpus.iter().map(String::as_str)) {
        let original = fs::read(lab.path(input)).unwrap();
        for flag in ["--json", "--junit"] {
            let outcome =
                lab.hil(&["run", "rig.toml", "--corpus", "corpus", "--targets", "t0", "--only", "touch", flag, input]);
            assert!(outcome.code == 2 && outcome.stderr.contains("one of the inputs"), "{input}: {}", outcome.stderr);
        }
        assert_eq!(fs::read(lab.path(input)).unwrap(), original);
    }
    assert!(!lab.path("begun").exists());
}

#[test]
fn an_input_that_the_set_up_makes_is_not_replaced_either() {
    let lab = lab();
    let target = "kind = 'local'\nedgerun = 'built'\nsuites = ['latency']\nsetup = [['cp', 'mock', 'built']]";
    lab.run(&[target], &["--junit", "built"]).expect(2, &[]);
    assert_eq!(fs::read(lab.path("built")).unwrap(), fs::read(lab.path("mock")).unwrap());
}

#[test]
fn an_earlier_report_in_the_corpus_is_no_input() {
    let lab = lab();
    lab.write("corpus/junit.xml", "old");
    lab.run(&[TARGET], &["--junit", "corpus/junit.xml", "--update-baseline"]).expect(0, &[PASSED]);
}

#[test]
fn the_xml_is_well_formed_for_any_name_message_or_figure() {
    let text = "<&\"]]>\u{1}\u{1b}[0m\u{85}\u{fffe}\u{ffff}";
    let lab = Lab::new();
    fs::rename(lab.path(&format!("corpus/{ODD}")), lab.path(&format!("corpus/{text}"))).unwrap();
    lab.write("report", serde_json::json!({"runs": text}).to_string());
    lab.write("message", text);
    lab.script("mock", r#"[ "$1" = soak ] || exit 0; cat "$LAB/report"; cat "$LAB/message" >&2; exit 1"#);
    let keys = "kind = 'local'\nedgerun = 'mock'\nsuites = ['soak']";
    lab.write("rig.toml", format!("version = 1\n[[target]]\nname = \"\\u0000\\uFFFE\"\n{keys}"));
    assert_eq!(lab.hil(&["run", "rig.toml", "--corpus", "corpus", "--junit", "junit.xml"]).code, 1);

    let xml = fs::read_to_string(lab.path("junit.xml")).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let attribute = |tag, name| document.descendants().find(|node| node.has_tag_name(tag))?.attribute(name);
    let escaped = r#"<&"]]>\u{1}\u{1b}[0m\u{85}\u{fffe}\u{ffff}"#;
    assert_eq!(attribute("testsuite", "name"), Some(r"\u{0}\u{fffe}"));
    assert_eq!(attribute("testcase", "name"), Some(&*format!("{escaped} soak")));
    assert_eq!(attribute("failure", "message"), Some(&*format!("{escaped} (exit 1)")));
}
