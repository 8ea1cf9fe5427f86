//! A way to run scripts beside the deployed files, on any kind of Linux target.

use std::fs::File;
use std::io::Seek;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use shell_words::quote;
use tempfile::TempDir;

use super::Job;
use crate::process::{Ended, Running, command_in};
use crate::report::Stop;
use crate::rig::Kind;

/// What ssh exits with when the trouble is its own.
const SSH_FAILED: i32 = 255;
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
        let script = r#"cd "$(mktemp -d "${TMPDIR:-/tmp}/edgerun-hil.XXXXXX")" && pwd && tar -xmof -"#;
        let limit = self.job.target.step_limit_s.0;
        let ended = Running::start(&mut self.ssh(script, limit), Some(archive), limit)?.wait()?;
        if ended.code == Some(SSH_FAILED) {
            return Err(Stop::NoDevice(ended.complaint()));
        }
        let printed = String::from_utf8_lossy(&ended.stdout).into_owned();
        self.remote = printed.lines().rfind(|line| line.contains("/edgerun-hil.")).map(Into::into);
        ended.succeeded().and(self.remote.as_ref().map(drop).ok_or(Stop::Failed("it made no folder".into())))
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

    fn clean(&mut self) {
        let Some(folder) = self.remote.take() else { return };
        let mut command = self.ssh(&format!("rm -rf -- {}", quote(&folder)), CLEANING_LIMIT);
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
