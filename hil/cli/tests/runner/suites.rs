use std::fs;

use crate::{Lab, ODD, PASSED, edgerun};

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
    let state = fs::read_to_string(format!("/proc/{}/stat", fs::read_to_string(lab.path("pid")).unwrap().trim()));
    assert!(lab.path("released").exists() && state.map_or(true, |state| state.contains(") Z")));
}

#[test]
fn a_signal_ends_the_run_with_a_report_and_a_teardown() {
    let lab = Lab::new();
    for signal in ["TERM", "INT", "HUP"] {
        lab.script("signal", &format!("kill -{signal} $PPID; sleep 600"));
        lab.run(&["kind = 'local'\nsetup = [['./signal']]\nteardown = [['touch', 'released']]"], &[])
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

#[test]
fn a_soak_fails_on_resets_heat_growth_drift_and_wrong_answers() {
    let lab = Lab::new();
    for (figures, code, row) in [
        (r#""losses": 0, "max_celsius": 85"#, 0, PASSED),
        (r#""losses": 1"#, 0, ("failed", "resets")),
        (r#""max_celsius": 85.5"#, 0, ("failed", "temperature")),
        (r#""memory_growth_bytes": 2000000"#, 0, ("failed", "growth")),
        (r#""first_median_us": 10, "last_median_us": 13"#, 0, ("failed", "slowdown is 1.30")),
        (r#""wrong_answers": 1"#, 1, ("failed", "exit 1")),
    ] {
        lab.script("mock", &format!(r#"[ "$1" = soak ] || exit 0; echo '{{{figures}}}'; exit {code}"#));
        lab.run(&["kind = 'local'\nedgerun = 'mock'\nsuites = ['soak']"], &[]).expect(i32::from(row != PASSED), &[row]);
    }
    lab.script("mock", "echo {}");
    lab.run(&["kind = 'local'\nedgerun = 'mock'\nsuites = ['soak']\nmax_celsius = 70"], &[])
        .expect(1, &[("failed", "reports none")]);
}

#[test]
fn a_stick_is_switched_while_it_is_in_use() {
    let lab = Lab::new();
    lab.write("net_edgetpu.tflite", "compiled");
    lab.script(
        "mock",
        r#"[ "$1" = doctor ] && echo '[{"available": true, "checks": [{"name": "link", "finding": "the link is USB 2"}]}]' && exit
        touch "$LAB/in-use"; echo soaking it >&2; until [ -e "$LAB/switched" ]; do sleep 0.01; done
        rm "$LAB/in-use" "$LAB/switched"; echo '{"recoveries": 1}'"#,
    );
    lab.script("bin/switch", r#"[ -e "$LAB/in-use" ] && [ "$1" = 'a b;c' ] && touch "$LAB/switched""#);
    for is_on_target in [false, true] {
        let target = format!(
            "kind = 'local'\nedgerun = 'mock'\ndevice = 'edgetpu:2-1'\nfiles = ['net_edgetpu.tflite']\nsuites = ['recovery']\n\
             power_cycle = ['switch', 'a b;c']\npower_cycle_on_target = {is_on_target}"
        );
        let outcome = lab.run(&[&target], &[]);
        outcome.expect(0, &[PASSED]);
        assert!(outcome.rows[0]["link"] == "USB 2" && outcome.rows[0]["recoveries"] == 1);
        lab.run(&[&target.replace("a b;c", "wrong")], &[]).expect(1, &[("failed", "the power cycle")]);
        let _ = fs::remove_file(lab.path("in-use"));
    }
}
