use std::fs;
use std::path::Path;

use edgerun_test_support::sample;

use crate::{Lab, ODD, PASSED};

#[test]
fn each_mistake_has_its_line_and_its_cause() {
    let lab = Lab::new();
    for (keys, line, cause) in [
        ("kind = 'usb'", 4, "unknown variant `usb`"),
        ("kind = 'local'\nsuits = []", 5, "unknown field `suits`"),
        ("kind = 'local'\nsuites = ['gold']", 5, "expected one of `goldens`"),
        ("kind = 'local'\n\nhost = 'pi'", 6, "`host` means nothing for the kind \"local\""),
        ("kind = 'ssh'\nedgerun = 'x'", 2, "needs `host`"),
        ("kind = 'ssh'\nedgerun = 'x'\nhost = '-oProxyCommand=x'", 6, "that is no host"),
        ("kind = 'local'\ndevice = 'coral'", 5, "unknown device"),
        ("kind = 'local'\nmodels = '('", 5, ""),
        ("kind = 'local'\nsoak_s = -1", 5, "seconds are needed"),
        ("kind = 'local'\nmax_slowdown = 0.2", 5, "a ratio of 1 or more"),
        ("kind = 'local'\npower_cycle = 'uhubctl -a 2'", 5, "a list of words"),
        ("kind = 'local'\nsuites = ['recovery']", 5, "needs a `power_cycle`"),
        ("kind = 'local'\ndevice = 'simulated-stick'\nsimulator = 'x'\nsuites = ['goldens']", 7, "computes no network"),
        ("kind = 'local'\n[[target]]\nname = 't0'\nkind = 'local'", 6, "an earlier target has this name"),
        ("kind = 'local'\nfiles = ['a/net.tflite', 'b/net.tflite']", 5, "the same name"),
        ("kind = 'local'\nfiles = ['net.tflite']", 5, "no goldens"),
        ("kind = local", 4, ""),
    ] {
        let outcome = lab.run(&[keys], &[]);
        let is_named = outcome.stderr.contains(&format!("line {line}: ")) && outcome.stderr.contains(cause);
        assert!(outcome.code == 3 && is_named, "{keys}: {}", outcome.stderr);
    }
    for (text, cause) in [
        ("", "starts with `version = 1`"),
        ("\u{feff}# x\r\nversion = 2\r\nnew = 1", "line 2: this edgerun-hil reads version 1"),
    ] {
        lab.write("rig.toml", text);
        assert!(lab.hil(&["run", "rig.toml", "--corpus", "corpus"]).stderr.contains(cause), "{text}");
    }
}

#[test]
fn the_shipped_rigs_have_none() {
    let (lab, rigs) = (Lab::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../rigs"));
    for name in ["cortex-m4-qemu", "emulated", "pi-coral-nucleo"] {
        let rig = rigs.join(name).with_extension("toml");
        let outcome = lab.hil(&["run", rig.to_str().unwrap(), "--corpus", "corpus", "--targets", "^$"]);
        assert!(outcome.stderr.starts_with("error: no target has a model"), "{}", outcome.stderr);
    }
}

#[test]
fn goldens_that_would_go_unused_are_refused() {
    for (file, cause) in
        [(format!("{ODD}/case2/input_0.npy"), "a gap"), ("net/case0/input_0.npy".into(), "no model.tflite")]
    {
        let lab = Lab::new();
        lab.write(&format!("corpus/{file}"), "");
        let outcome = lab.run(&["kind = 'local'"], &[]);
        assert!(outcome.code == 3 && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn a_fault_of_the_rig_is_no_missing_device() {
    let lab = Lab::new();
    lab.script("bin/ssh", "echo 'Permission denied (publickey).' >&2; exit 255");
    lab.script("broken", "exit 127");
    let targets = [
        "kind = 'local'\nsetup = [['absent']]",
        "kind = 'ssh'\nhost = 'pi'\nedgerun = 'broken'",
        "kind = 'local'\nedgerun = 'broken'",
    ];
    lab.run(&targets, &[]).expect(1, &[("failed", "set-up"), ("failed", "denied"), ("failed", "does not start")]);
    lab.run(&targets, &["--junit", "./rows.json"]).expect(2, &[]);
}

#[test]
fn a_case_with_too_few_inputs_or_too_many_fails_every_suite() {
    for (file, cause) in [
        ("case1/expected_0.npy", "it lacks an input: case1/input_0.npy is missing"),
        ("case1/input.npy", "it lacks an input: case1/input_0.npy is missing"),
        ("sequence/step00_expected_0.npy", "it lacks an input: sequence/step00_input_0.npy is missing"),
        ("case0/input_1.npy", "the model has no input for case0/input_1.npy"),
    ] {
        let lab = Lab::new();
        lab.write(&format!("corpus/{ODD}/{file}"), fs::read(sample("expected.npy")).unwrap());
        lab.script("mock", ":");
        let target = "kind = 'local'\nedgerun = 'mock'\nsuites = ['goldens', 'parity', 'latency', 'soak']";
        lab.run(&[target], &[]).expect(1, &[("failed", cause); 4]);
    }
}

#[test]
fn a_key_or_an_option_without_effect_gets_a_warning() {
    let lab = Lab::new();
    lab.write("net.tflite", "a model");
    lab.script(
        "mock",
        r#"echo 'warning: --top has no effect' >&2; echo '{"comparisons": [{"outputs": [{"max_difference": 0}]}]}'"#,
    );
    let parity = "kind = 'local'\nedgerun = 'mock'\nsuites = ['parity']";
    assert_eq!(lab.run(&[&format!("{parity}\ntolerance = 1")], &[]).stderr, "");
    for (keys, flags, warning) in [
        ("soak_s = 1", &[][..], "line 7: target \"t0\": `soak_s` has no effect without the suite soak"),
        ("max_celsius = 70", &[], "`max_celsius` has no effect"),
        ("max_growth_kib = 1", &[], "`max_growth_kib` has no effect"),
        ("latency_s = 1", &[], "`latency_s` has no effect"),
        ("max_slowdown = 2", &[], "`max_slowdown` has no effect without the suite latency or soak"),
        ("power_cycle = ['true']", &[], "`power_cycle` has no effect"),
        ("build_limit_s = 5", &[], "`build_limit_s` has no effect"),
        ("files = ['net.tflite']\nmodels = 'net'", &[], "`models` matches nothing"),
        ("flags = ['--top=3']", &[], "t0: --top has no effect"),
        ("", &["--update-baseline"], "--update-baseline has no effect"),
    ] {
        let outcome = lab.run(&[&format!("{parity}\n{keys}")], flags);
        outcome.expect(0, &[PASSED]);
        assert!(outcome.stderr.starts_with("warning: ") && outcome.stderr.contains(warning), "{}", outcome.stderr);
        assert_eq!(outcome.stderr.lines().count(), 1);
    }

    let emulated = "kind = 'qemu-user'\nemulator = ['absent']\nedgerun = 'mock'\nemulated = false";
    let target = format!("[[target]]\nname = 't'\n{emulated}\nsuites = ['soak']\ntolerance = 1");
    lab.write("rig.toml", format!("version = 1\nbaseline = 'times.json'\n{target}"));
    let stderr = lab.hil(&["run", "rig.toml", "--corpus", "corpus"]).stderr;
    for key in ["baseline", "emulated", "tolerance"] {
        assert!(stderr.contains(&format!("`{key}` has no effect")), "{stderr}");
    }
}

#[test]
fn firmware_for_a_trace_that_loads_none_gets_a_warning() {
    let lab = Lab::new();
    lab.write("trace.jsonl", r#"{"t": "trace", "format": 2}"#);
    lab.write("firmware", "bytes");
    let stderr = lab.hil(&["replay", "trace.jsonl", "--models", "corpus", "--firmware", "firmware"]).stderr;
    assert!(stderr.starts_with("warning: --firmware has no effect"), "{stderr}");
}
