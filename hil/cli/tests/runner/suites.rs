use std::fs;

use serde_json::{Value, json};

use crate::{Lab, ODD, Outcome, PASSED, edgerun};

#[test]
fn right_goldens_pass_and_a_wrong_one_fails_the_run() {
    let (Some(_), lab) = (edgerun(), Lab::new()) else { return };
    let target = "kind = 'local'\nsuites = ['goldens', 'parity']";
    let outcome = lab.run(&[target], &[]);
    outcome.expect(0, &[PASSED, PASSED]);
    let row = &outcome.rows[0];
    assert!(row["model"] == ODD && row["device"] == "cpu" && row["emulated"] == false, "{row}");

    let name = format!("corpus/{ODD}/case0/expected_0.npy");
    let mut golden = fs::read(lab.path(&name)).unwrap();
    *golden.last_mut().unwrap() ^= 1;
    lab.write(&name, golden);
    lab.run(&[target], &["--junit", "junit.xml"]).expect(1, &[("failed", "1 of 8 values are off, by up to 1"), PASSED]);
    let junit = fs::read_to_string(lab.path("junit.xml")).unwrap();
    assert!(
        junit.contains(r#"tests="2""#) && junit.contains(r#"failures="1""#) && junit.contains("&quot;model&quot;"),
        "{junit}"
    );
    fs::remove_file(lab.path(&name)).unwrap();
    lab.run(&["kind = 'local'"], &[]).expect(1, &[("failed", "lacks goldens")]);
}

#[test]
fn a_hung_target_fails_alone_is_ended_and_is_torn_down() {
    let (Some(_), lab) = (edgerun(), Lab::new()) else { return };
    // It hangs only once the other target has begun, which shows that they run at once.
    lab.script("hang", r#"[ "$1" = --version ] && exit; sleep 600 & echo $! >"$LAB/pid"; wait"#);
    lab.script("await", "until [ -e begun ]; do sleep 0.01; done");
    let hung = "kind = 'local'\nedgerun = 'hang'\nstep_limit_s = 2\nsuites = ['goldens', 'soak']\n\
        setup = [['./await']]\nbuild_limit_s = 30\nteardown = [['touch', 'released']]";
    let outcome = lab.run(&[hung, "kind = 'local'\nsetup = [['touch', 'begun']]"], &[]);
    outcome.expect(1, &[("failed", "no answer in 2s"), ("skipped", "the target has failed"), PASSED]);
    assert!(lab.path("released").exists());
    let stat = format!("/proc/{}/stat", fs::read_to_string(lab.path("pid")).unwrap().trim());
    // A killed process lives until it is next scheduled, which on a busy machine takes a while.
    let has_ended = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        fs::read_to_string(&stat).map_or(true, |state| state.contains(") Z"))
    };
    assert!((0..3000).any(has_ended));
}

#[test]
fn a_board_that_was_not_acquired_is_not_released() {
    for (setup, is_released) in [("[['false']]", false), ("[['true'], ['false']]", true)] {
        let lab = Lab::new();
        let target = format!("kind = 'local'\nsetup = {setup}\nteardown = [['touch', 'released']]");
        lab.run(&[&target], &[]).expect(1, &[("failed", "set-up")]);
        assert_eq!(lab.path("released").exists(), is_released, "{setup}");
    }
}

#[test]
fn a_signal_ends_the_run_with_a_report_and_a_teardown() {
    let lab = Lab::new();
    for signal in ["TERM", "INT", "HUP"] {
        lab.script("signal", &format!("kill -{signal} $PPID; sleep 600"));
        lab.run(&["kind = 'local'\nsetup = [['true'], ['./signal']]\nteardown = [['touch', 'released']]"], &[])
            .expect(1, &[("failed", "interrupted")]);
        fs::remove_file(lab.path("released")).unwrap();
    }
}

#[test]
fn a_missing_device_has_its_own_exit_code_and_a_failure_outranks_it() {
    let (Some(_), lab) = (edgerun(), Lab::new()) else { return };
    let (absent, no_emulator) =
        ("kind = 'local'\ndevice = 'cuda:99'", "kind = 'qemu-user'\nemulator = ['no-qemu']\nedgerun = '/bin/sh'");
    lab.run(&["kind = 'local'", absent, no_emulator], &[])
        .expect(4, &[PASSED, ("no-device", "cuda:99"), ("no-device", "no-qemu")]);
    lab.run(&[absent, "kind = 'local'\nsetup = [['false']]"], &[])
        .expect(1, &[("no-device", ""), ("failed", "set-up")]);
    lab.run(&["kind = 'local'", "kind = 'local'\nmodels = 'other'"], &[]).expect(1, &[PASSED, ("failed", "no model")]);
    lab.run(&["kind = 'local'"], &["--only", "other"]).expect(2, &[]);
}

#[test]
fn latency_needs_a_baseline_of_the_same_file_and_keeps_to_it() {
    let (lab, target) = (Lab::new(), "kind = 'local'\nedgerun = 'mock'\nsuites = ['latency']");
    let takes = |time: u32| lab.script("mock", &format!(r#"echo '{{"median_us": {time}}}'"#));
    takes(100);
    lab.run(&[target], &[]).expect(1, &[("failed", "there is no baseline")]);
    lab.run(&[target], &["--update-baseline"]).expect(0, &[PASSED]);
    takes(125);
    lab.run(&[target], &[]).expect(0, &[PASSED]);
    takes(126);
    lab.run(&[target], &[]).expect(1, &[("failed", "1.26 times")]);
    lab.write(&format!("corpus/{ODD}/model.tflite"), "another");
    lab.run(&[target], &[]).expect(1, &[("failed", "of another file")]);
    lab.write("rig.baseline.json", r#"{"version": 2}"#);
    lab.run(&[target], &["--update-baseline"]).expect(3, &[]);
}

fn good_soak() -> Value {
    json!({
        "runs": 9, "wrong_answers": 0, "losses": 0, "first_median_us": 10, "last_median_us": 12,
        "max_celsius": 85, "memory_growth_bytes": -4096,
    })
}

/// Runs a target with these `keys`, whose `edgerun` prints `report` and exits with `code`.
fn reporting(report: &Value, code: i32, keys: &str, flags: &[&str]) -> Outcome {
    let lab = Lab::new();
    lab.script("mock", &format!(r#"[ "$1" = --version ] && exit; echo '{report}'; exit {code}"#));
    lab.run(&[&format!("kind = 'local'\nedgerun = 'mock'\n{keys}")], flags)
}

fn soak_with(name: &str, value: Value, keys: &str) -> Outcome {
    let mut report = good_soak();
    report[name] = value;
    reporting(&report, 0, &format!("suites = ['soak']\n{keys}"), &[])
}

#[test]
fn a_soak_fails_on_resets_heat_growth_drift_and_wrong_answers() {
    reporting(&good_soak(), 0, "suites = ['soak']", &[]).expect(0, &[PASSED]);
    reporting(&good_soak(), 1, "suites = ['soak']", &[]).expect(1, &[("failed", "exit 1")]);
    for (name, value, cause) in [
        ("losses", json!(1), "resets"),
        ("max_celsius", json!(85.5), "temperature"),
        ("memory_growth_bytes", json!(2_000_000), "growth"),
        ("last_median_us", json!(13), "slowdown is 1.30"),
        ("wrong_answers", json!(1), "wrong answers"),
        ("runs", json!(0), "`runs`"),
        ("first_median_us", json!(0), "`first_median_us`"),
    ] {
        soak_with(name, value, "").expect(1, &[("failed", cause)]);
    }
}

#[test]
fn a_soak_fails_on_any_field_that_is_missing_or_no_number() {
    for name in good_soak().as_object().unwrap().keys() {
        let mut report = good_soak();
        report.as_object_mut().unwrap().remove(name);
        let cause = format!("`{name}` is missing");
        reporting(&report, 0, "suites = ['soak']", &[]).expect(1, &[("failed", &cause)]);
        soak_with(name, json!("0"), "").expect(1, &[("failed", &cause)]);
    }
    soak_with("losses", Value::Null, "").expect(1, &[("failed", "`losses`")]);
}

#[test]
fn what_a_target_cannot_measure_fails_a_soak_only_if_the_rig_limits_it() {
    for (name, limit) in [("max_celsius", "max_celsius = 70"), ("memory_growth_bytes", "max_growth_kib = 64")] {
        soak_with(name, Value::Null, limit).expect(1, &[("failed", "reports none")]);
        let outcome = soak_with(name, Value::Null, "");
        outcome.expect(0, &[PASSED]);
        assert_eq!(outcome.stderr.contains("is not checked"), name == "memory_growth_bytes");
    }
}

#[test]
fn no_other_suite_passes_on_an_empty_report() {
    for (keys, flags, cause) in [
        ("suites = ['parity']", &[][..], "`max_difference` is missing"),
        ("suites = ['latency']", &["--update-baseline"], "`median_us` is missing"),
        ("device = 'cuda'", &[], "no list of devices"),
    ] {
        reporting(&json!({}), 0, keys, flags).expect(1, &[("failed", cause)]);
    }
    let keys = "suites = ['recovery']\npower_cycle = ['true']\nstep_limit_s = 1";
    reporting(&json!({}), 0, keys, &[]).expect(1, &[("failed", "`answer_sha256` is missing")]);
}

#[test]
fn a_stick_is_switched_while_it_is_in_use() {
    let stick = json!({"available": true, "usb_generation": 2, "checks": [{"name": "link", "finding": "not USB 3"}]});
    assert_switched_in_use(&stick, r#"{"event":"started"}"#);
}

#[test]
fn the_first_release_is_understood_by_its_words() {
    let stick = json!({"available": true, "checks": [{"name": "link", "finding": "the link is USB 2"}]});
    assert_switched_in_use(&stick, "soaking it");
}

/// Runs the recovery suite on a command whose doctor reports `stick`, and whose soak says `started`.
fn assert_switched_in_use(stick: &serde_json::Value, started: &str) {
    let lab = Lab::new();
    lab.write("sticks", json!([stick]).to_string());
    lab.write("started", format!("{started}\n"));
    lab.write("net_edgetpu.tflite", "compiled");
    lab.script(
        "mock",
        r#"[ "$1" = doctor ] && cat "$LAB/sticks" && exit
        touch "$LAB/in-use"; cat "$LAB/started" >&2; until [ -e "$LAB/switched" ]; do sleep 0.01; done
        rm "$LAB/in-use" "$LAB/switched"; cat "$LAB/report""#,
    );
    lab.script("bin/switch", r#"[ -e "$LAB/in-use" ] && [ "$1" = 'a b;c' ] && touch "$LAB/switched""#);
    for is_on_target in [false, true] {
        let target = format!(
            "kind = 'local'\nedgerun = 'mock'\ndevice = 'edgetpu:2-1'\nfiles = ['net_edgetpu.tflite']\nsuites = ['recovery']\n\
             power_cycle = ['switch', 'a b;c']\npower_cycle_on_target = {is_on_target}"
        );
        for (report, cause) in [
            (json!({"losses": 1, "wrong_answers": 0}), "`recoveries` is missing"),
            (json!({"losses": 0, "recoveries": 0, "wrong_answers": 0}), "never lost"),
        ] {
            lab.write("report", report.to_string());
            lab.run(&[&target], &[]).expect(1, &[("failed", cause)]);
        }
        lab.write("report", json!({"losses": 1, "recoveries": 1, "wrong_answers": 0}).to_string());
        let outcome = lab.run(&[&target], &[]);
        outcome.expect(0, &[PASSED]);
        assert!(outcome.rows[0]["link"] == "USB 2" && outcome.rows[0]["recoveries"] == 1);
        lab.run(&[&target.replace("a b;c", "wrong")], &[]).expect(1, &[("failed", "the power cycle")]);
        let _ = fs::remove_file(lab.path("in-use"));
    }
}
