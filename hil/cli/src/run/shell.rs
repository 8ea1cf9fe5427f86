//! A way to run scripts beside the deployed files, on any kind of Linux target.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use shell_words::quote;
use tempfile::TempDir;

use super::Job;
use crate::process::{self, Ended, Running, command_in};
use crate::report::Stop;
use crate::rig::Kind;

/// What ssh exits with when the trouble is its own.
const SSH_FAILED: i32 = 255;
/// What it says of a board that is off. Anything else, such as a refused key, is a fault of the rig.
const UNREACHABLE: [&str; 6] =
    ["Connection refused", "timed out", "No route to host", "is unreachable", "Could not resolve", "Host is down"];
const CLEANING_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Shell<'a> {
    job: &'a Job<'a>,
    /// What is deployed. A target on this machine works right in it.
    staging: TempDir,
    /// Its copy on a board.
    remote: Option<String>,
}

impl<'a> Shell<'a> {
    pub(super) fn new(job: &'a Job) -> Result<Self, Stop> {
        Ok(Self { job, staging: TempDir::with_prefix("edgerun-hil.")?, remote: None })
    }

    pub(super) fn staging(&self) -> &Path {
        self.staging.path()
    }

    /// The user's login shell only starts `sh`. Ending ssh does not end that, so it has a time limit of its own.
    fn ssh(&self, script: &str, limit: Duration) -> Command {
        let (target, mut command) = (self.job.target, Command::new("ssh"));
        command.current_dir(&self.job.rig.folder).args(&target.ssh_options).args([
            "-T",
            "-oBatchMode=yes",
            "-oConnectTimeout=15",
            "--",
        ]);
        command.args(&target.host).arg(format!("timeout -s KILL {} sh -c {}", limit.as_secs() + 2, quote(script)));
        command
    }

    /// Copies the staged files to a new folder of a board.
    pub(super) fn upload(&mut self) -> Result<(), Stop> {
        if self.job.target.kind != Kind::Ssh {
            return Ok(());
        }
        self.clean();
        let mut archive = tar::Builder::new(tempfile::tempfile()?);
        archive.append_dir_all(".", self.staging())?;
        let mut archive: File = archive.into_inner()?;
        archive.rewind()?;
        // The folder is known before it is filled, so that an interrupted upload is cleaned up too.
        let script = r#"cd "$(mktemp -d "${TMPDIR:-/tmp}/edgerun-hil.XXXXXX")" && pwd -P"#;
        let limit = self.job.target.step_limit_s.0;
        let ended = process::run(&mut self.ssh(script, limit), limit)?;
        if ended.code == Some(SSH_FAILED) && UNREACHABLE.iter().any(|words| ended.stderr.contains(words)) {
            return Err(Stop::NoDevice(ended.complaint()));
        }
        let printed = String::from_utf8_lossy(&ended.succeeded()?.stdout).into_owned();
        let folder =
            printed.lines().rfind(|line| line.contains("/edgerun-hil.")).ok_or("it made no folder".to_owned())?;
        self.remote = Some(folder.into());
        let script = format!("cd {} && tar -xmof -", quote(folder));
        Running::start(&mut self.ssh(&script, limit), Some(archive), limit)?.wait()?.succeeded().map(drop)
    }

    /// Starts `script`, which has `extra` time beyond a step's.
    pub(super) fn start(&self, script: &str, extra: Duration) -> Result<Running, Stop> {
        let (target, limit) = (self.job.target, self.job.target.step_limit_s.0 + extra);
        let mut command = match (&self.remote, &target.emulator) {
            (Some(folder), _) => self.ssh(&format!("cd {} || exit\n{script}", quote(folder)), limit),
            _ if target.kind == Kind::Ssh => return Err(Stop::Hung("the board is gone".into())),
            (_, Some(guest)) if target.kind == Kind::QemuGuest => {
                let mut command = command_in(&self.job.rig.folder, &guest.0);
                command.arg(self.staging()).arg(script);
                command
            }
            _ => command_in(self.staging(), &["sh", "-c", script].map(Into::into)),
        };
        Running::start(&mut command, None, limit)
    }

    pub(super) fn run(&self, script: &str, extra: Duration) -> Result<Ended, Stop> {
        match self.start(script, extra)?.wait()? {
            ended if ended.code == Some(SSH_FAILED) && self.remote.is_some() => Err(Stop::Hung(ended.complaint())),
            ended => Ok(ended),
        }
    }

    /// Ends what still runs in the board's folder, and removes that.
    fn clean(&mut self) {
        let Some(folder) = self.remote.take() else { return };
        let script = format!(
            "folder={}; for process in /proc/[0-9]*; do [ $process/cwd -ef \"$folder\" ] && kill -9 ${{process#/proc/}}; done\n\
             rm -rf -- \"$folder\"",
            quote(&folder)
        );
        let mut command = self.ssh(&script, CLEANING_LIMIT);
        if let Ok(mut running) = Running::start(&mut command, None, CLEANING_LIMIT) {
            running.outlasts_signals = true;
            let _ = running.wait();
        }
    }
}

impl Drop for Shell<'_> {
    fn drop(&mut self) {
        self.clean();
    }
}
