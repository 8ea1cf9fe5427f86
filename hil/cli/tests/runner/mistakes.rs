use std::path::Path;

use crate::{Lab, ODD};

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
        assert!(outcome.stderr.contains("no target has a model"), "{}", outcome.stderr);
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
