//! Pipes that stay open, and signals.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::{Scratch, command, doubler, wav_header};

const SIGINT: i32 = 2;
/// After this, a command that is still running is taken to hang.
const DEADLINE: Duration = Duration::from_secs(120);

struct Running {
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// What has been read from that.
    printed: String,
    /// Dropping it calls off the deadline.
    _watchdog: Sender<()>,
}

fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

impl Running {
    fn start(arguments: &[&str]) -> Self {
        let mut child =
            command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (watchdog, called_off) = channel();
        let process = child.id();
        thread::spawn(move || {
            if called_off.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
                signal(process, "KILL");
            }
        });
        Self {
            stdout: BufReader::new(child.stdout.take().unwrap()),
            child,
            printed: String::new(),
            _watchdog: watchdog,
        }
    }

    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    fn expect_line(&mut self, part: &str) {
        let known = self.printed.len();
        self.stdout.read_line(&mut self.printed).unwrap();
        assert!(self.printed[known..].contains(part), "{part} in the last line of {:?}", self.printed);
    }

    /// Waits until the command handles Ctrl-C, as it does once its work begins.
    #[cfg(target_os = "linux")]
    fn wait_for_handler(&self) {
        let handles_it = || {
            let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
            assert!(!status.contains("zombie"), "it has ended");
            let mask = status.split_once("SigCgt:").unwrap().1.split_whitespace().next().unwrap();
            u64::from_str_radix(mask, 16).unwrap() >> (SIGINT - 1) & 1 == 1
        };
        while !handles_it() {
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// All that it prints after its input is closed.
    fn finish(mut self) -> String {
        drop(self.child.stdin.take());
        self.stdout.read_to_string(&mut self.printed).unwrap();
        assert!(self.child.wait().unwrap().success());
        self.printed
    }

    /// The JSON that it prints after Ctrl-C, with its input still open.
    fn interrupt(mut self) -> Value {
        signal(self.child.id(), "INT");
        self.stdout.read_to_string(&mut self.printed).unwrap();
        assert_eq!(self.child.wait().unwrap().signal(), Some(SIGINT));
        let report: Value = serde_json::from_str(&self.printed).unwrap();
        assert_eq!(report["interrupted"], true);
        report
    }
}

#[test]
fn a_live_table_sound_or_stream_is_answered_before_more_arrives() {
    let scratch = Scratch::new();
    for spread in [&[][..], &["--pool"]] {
        let start = |model: &str| Running::start(&[&[model, "-", "--json"], spread].concat());
        let mut table = start(&doubler(&scratch, 3));
        table.send("a,b,c\n4,5,6\n");
        table.expect_line("[8.0,10.0,12.0]");
        table.send("7,8,9\n");
        table.expect_line("[14.0,16.0,18.0]");
        let report: Value = serde_json::from_str(&table.finish()).unwrap();
        assert_eq!([&report["results"][0]["line"], &report["results"][1]["line"]], [2, 3]);

        let mut frames = start(&doubler(&scratch, 3));
        frames.send([1.5_f32; 3].map(f32::to_le_bytes).concat());
        frames.expect_line("[3.0,3.0,3.0]");
        assert_eq!(frames.finish().lines().count(), 1);

        let mut sound = start(&doubler(&scratch, 4000));
        sound.send(wav_header(16_000, 1, 0x8000_0000));
        for end in ["\"end_s\":0.25", "\"end_s\":0.5"] {
            sound.send([0; 8000]);
            sound.expect_line(end);
        }
        sound.finish();
    }
}

#[test]
fn a_slow_pipe_writes_the_files_that_its_content_would_by_name() {
    for (rows, file) in [(1, "output_0.npy"), (2, "0/output_0.npy")] {
        let scratch = Scratch::new();
        let mut running = Running::start(&[&doubler(&scratch, 3), "-", "--json", "--output-dir", &scratch.path("out")]);
        for _ in 0..rows {
            running.send("4,5,6\n");
            running.expect_line("[8.0,10.0,12.0]");
        }
        running.finish();
        assert!(fs::exists(scratch.path(&format!("out/{file}"))).unwrap());
        assert_eq!(fs::read_dir(scratch.path("out")).unwrap().count(), rows);
    }
}

#[test]
fn ctrl_c_keeps_the_results_so_far() {
    let scratch = Scratch::new();
    let model = doubler(&scratch, 3);
    let mut running = Running::start(&[&model, "-", "--json"]);
    running.send("4,5,6\n7,8");
    running.expect_line("[8.0,10.0,12.0]");
    let report = running.interrupt();
    assert_eq!((report["results"].as_array().unwrap().len(), &report["errors"]), (1, &json!([])));

    fs::create_dir(scratch.path("folder")).unwrap();
    for name in ["folder/1.csv", "folder/2.csv"] {
        scratch.file(name, "4,5,6\n");
    }
    let mut running = Running::start(&[&model, &scratch.path("folder"), "--interval", "1000", "--json"]);
    running.stdout.fill_buf().unwrap();
    assert_eq!(running.interrupt()["results"].as_array().unwrap().len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn bench_soak_and_parity_still_report_after_ctrl_c() {
    let scratch = Scratch::new();
    let model = doubler(&scratch, 3);
    let cases: [&[&str]; 3] = [
        &["bench", "--seconds", "1000"],
        &["soak", "--seconds", "1000"],
        &["parity", "--devices", "cpu,cpu", "--runs", "999999999999"],
    ];
    for arguments in cases {
        let running = Running::start(&[arguments, &[&model, "--json"]].concat());
        running.wait_for_handler();
        let report = running.interrupt();
        assert!(report["runs"].is_u64() && report["passed"] != true, "{report}");
    }
}
