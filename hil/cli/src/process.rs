//! Runs a program under a time limit, and ends it with all that it has started.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::NamedTempFile;

use crate::report::Stop;

const POLL: Duration = Duration::from_millis(5);
const MAX_OUTPUT: u64 = 256 << 20;

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Runs `work` so that Ctrl-C, SIGTERM or a closed terminal ends the programs that it has started, and lets it clean up and report.
pub fn stop_on_signals<R>(work: impl FnOnce() -> R) -> R {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&IS_INTERRUPTED)).expect("these signals can be caught");
    }
    work()
}

/// A program that has ended by itself.
pub(crate) struct Ended {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ended {
    /// Its last words, and how it ended.
    pub(crate) fn complaint(&self) -> String {
        let lines = Vec::from_iter(self.stderr.lines().map(str::trim).filter(|line| !line.is_empty()));
        let start = lines.iter().position(|line| line.starts_with("error")).unwrap_or(lines.len().saturating_sub(3));
        let words = String::from_iter(lines[start..].join(" ").chars().take(600));
        format!("{words} ({})", self.code.map_or("ended by a signal".into(), |code| format!("exit {code}")))
            .trim()
            .into()
    }

    pub(crate) fn succeeded(self) -> Result<Self, Stop> {
        if self.code == Some(0) { Ok(self) } else { Err(Stop::Failed(self.complaint())) }
    }

    /// Its last line, since a board's login scripts may print others.
    pub(crate) fn json(&self) -> Result<serde_json::Value, Stop> {
        serde_json::from_str(String::from_utf8_lossy(&self.stdout).trim_end().lines().last().unwrap_or_default())
            .map_err(|_| Stop::Failed(format!("it printed no report: {}", self.complaint())))
    }
}

/// The command line `words`, to be run in `folder`. A program with a slash in its name is found from there too.
pub(crate) fn command_in(folder: &Path, words: &[String]) -> Command {
    let mut command =
        if words[0].contains('/') { Command::new(folder.join(&words[0])) } else { Command::new(&words[0]) };
    command.args(&words[1..]).current_dir(folder);
    command
}

pub(crate) struct Running {
    child: Child,
    /// Files and not pipes, which a daemon that it leaves behind would hold open.
    outputs: [NamedTempFile; 2],
    start: Instant,
    limit: Duration,
    has_ended: bool,
    /// Cleaning up goes on after Ctrl-C.
    pub(crate) outlasts_signals: bool,
}

impl Running {
    pub(crate) fn start(command: &mut Command, input: Option<File>, limit: Duration) -> Result<Self, Stop> {
        let outputs = [NamedTempFile::new()?, NamedTempFile::new()?];
        command
            .stdin(input.map_or(Stdio::null(), Stdio::from))
            .stdout(outputs[0].reopen()?)
            .stderr(outputs[1].reopen()?);
        let child = command.process_group(0).spawn().map_err(|cause| {
            let reason = format!("cannot start {:?}: {cause}", command.get_program());
            if cause.kind() == io::ErrorKind::NotFound { Stop::NoDevice(reason) } else { Stop::Failed(reason) }
        })?;
        Ok(Self { child, outputs, start: Instant::now(), limit, has_ended: false, outlasts_signals: false })
    }

    fn read(&self, stream: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.outputs[stream].reopen()?.take(MAX_OUTPUT).read_to_end(&mut bytes).and(Ok(bytes))
    }

    /// Waits until it ends, or starts a line of its standard error with one of `markers`.
    pub(crate) fn wait_for(&mut self, markers: &[&str]) -> Result<Option<Ended>, Stop> {
        let stderr = |running: &Self| running.read(1).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        loop {
            if let Some(status) = self.child.try_wait()? {
                self.has_ended = true;
                return Ok(Some(Ended { code: status.code(), stdout: self.read(0)?, stderr: stderr(self)? }));
            }
            let is_flooding =
                |file: &NamedTempFile| file.as_file().metadata().is_ok_and(|found| found.len() > MAX_OUTPUT);
            if IS_INTERRUPTED.load(Ordering::Relaxed) && !self.outlasts_signals {
                return Err(Stop::Hung("interrupted".into()));
            }
            if self.start.elapsed() > self.limit {
                return Err(Stop::Hung(format!("no answer in {:?}", self.limit)));
            }
            if self.outputs.iter().any(is_flooding) {
                return Err(Stop::Hung("it prints without end".into()));
            }
            let is_marked = |line: &str| markers.iter().any(|marker| line.starts_with(marker));
            if !markers.is_empty() && stderr(self)?.lines().any(is_marked) {
                return Ok(None);
            }
            std::thread::sleep(POLL);
        }
    }

    pub(crate) fn wait(mut self) -> Result<Ended, Stop> {
        Ok(self.wait_for(&[])?.expect("without a marker, it waits for the end"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            // One that is stuck in a driver cannot be killed, and must not hold up the report.
            let start = Instant::now();
            while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < Duration::from_secs(2) {
                std::thread::sleep(POLL);
            }
        }
    }
}

pub(crate) fn run(command: &mut Command, limit: Duration) -> Result<Ended, Stop> {
    Running::start(command, None, limit)?.wait()
}

/// Tries `attempt` every second until it works, for up to `limit`.
pub(crate) fn retry<T>(limit: Duration, mut attempt: impl FnMut() -> Result<T, Stop>) -> Result<T, Stop> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < limit && !IS_INTERRUPTED.load(Ordering::Relaxed) => {
                std::thread::sleep(Duration::from_secs(1))
            }
            outcome => return outcome,
        }
    }
}
