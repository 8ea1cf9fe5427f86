//! The suites on a Linux target, as scripts around the `edgerun` command. Files are deployed under numbers, so that no
//! name reaches a shell.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use edgerun_session::{Device, Xla};
use serde_json::Value;

use super::shell::Shell;
use super::{Bench, Job, verdicts};
use crate::corpus::{self, Step};
use crate::process::{self, Ended};
use crate::report::{Figures, Stop, warn};
use crate::rig::{Kind, Suite, TargetDevice};

/// How a line on the standard error of `edgerun soak --json` starts once it has its first answers: the event, or the
/// word that is all that the first release gives. Neither has a character that means anything to grep.
const SOAK_STARTED: [&str; 2] = [r#"{"event":"started""#, "soaking "];
/// The simulated stick takes any firmware.
const STAND_IN_FIRMWARE: [u8; 10_783] = [0x5a; 10_783];

pub(super) struct Host<'a> {
    job: &'a Job<'a>,
    shell: Shell<'a>,
    link: Option<String>,
    /// The warnings that have been passed on.
    warnings: RefCell<HashSet<String>>,
}

/// The speed in a stick's entry of `edgerun doctor --json`.
pub(crate) fn link_of(stick: &Value) -> Option<String> {
    match stick.get("usb_generation") {
        Some(generation) => Some(format!("USB {}", generation.as_u64()?)),
        None => link_in_words(stick),
    }
}

/// The first release gives the speed only within a finding.
fn link_in_words(stick: &Value) -> Option<String> {
    let finding = stick["checks"].as_array()?.iter().find(|check| check["name"] == "link")?["finding"].as_str()?;
    ["USB 3", "USB 2"].into_iter().find(|speed| finding.contains(speed)).map(Into::into)
}

fn take(figures: &mut Figures, report: &Value, names: &[&str]) {
    figures.extend(names.iter().map(|&name| (name.into(), report[name].clone())));
}

impl<'a> Host<'a> {
    pub(super) fn deploy(job: &'a Job) -> Result<Self, Stop> {
        let mut host = Self { job, shell: Shell::new(job)?, link: None, warnings: RefCell::default() };
        host.stage().and_then(|()| host.shell.upload()).map_err(|stop| stop.during("deploying"))?;
        host.find_device()?;
        Ok(host)
    }

    fn stage(&self) -> Result<(), Stop> {
        let (Job { rig, target, models, .. }, staging) = (self.job, self.shell.staging());
        // Links, since a file that one thread is writing cannot be run while another forks.
        let link = |from: &Path, to: &str| match from.canonicalize() {
            Ok(from) => Ok(std::os::unix::fs::symlink(from, staging.join(to))?),
            Err(cause) => Err(Stop::Failed(format!("{from:?}: {cause}"))),
        };
        link(&target.edgerun(&rig.folder)?, "edgerun")?;
        if let Some(simulator) = &target.simulator {
            link(&rig.folder.join(simulator), "simulated-stick")?;
            fs::write(staging.join("firmware"), STAND_IN_FIRMWARE)?;
        }
        for (position, model) in models.iter().enumerate() {
            link(&model.path, &self.file(position))?;
            model
                .twin()
                .filter(|twin| twin.exists())
                .iter()
                .try_for_each(|twin| link(twin, &format!("{position}.tflite")))?;
            for (run, steps) in model.runs.iter().enumerate() {
                inputs(position, run, steps).try_for_each(|(path, name)| link(path, &name))?;
            }
        }
        Ok(())
    }

    fn file(&self, position: usize) -> String {
        format!("{position}{}.tflite", if self.job.models[position].twin().is_some() { "_edgetpu" } else { "" })
    }

    fn is_simulated(&self) -> bool {
        self.job.target.device == TargetDevice::SimulatedStick
    }

    /// A line that runs `edgerun` with `arguments`.
    fn bare(&self, arguments: &[&str]) -> String {
        let Job { rig, target, .. } = self.job;
        let mut words = target
            .emulator
            .as_ref()
            .filter(|_| target.kind == Kind::QemuUser)
            .map_or(Vec::new(), |words| words.0.clone());
        words
            .iter_mut()
            .take(1)
            .filter(|program| program.contains('/'))
            .for_each(|program| *program = rig.folder.join(&*program).display().to_string());
        let firmware: &[&str] = if self.is_simulated() { &["--firmware", "firmware"] } else { &[] };
        shell_words::join(
            words.iter().map(String::as_str).chain(["./edgerun"]).chain(arguments.iter().chain(firmware).copied()),
        )
    }

    /// A line that runs `command` on a model, with the inputs of one of its runs and the rig's flags.
    fn line(&self, command: &str, [position, run]: [usize; 2], flags: &[&str]) -> String {
        let steps = self.job.models[position].runs.get(run).map_or(&[][..], Vec::as_slice);
        let files =
            Vec::from_iter([self.file(position)].into_iter().chain(inputs(position, run, steps).map(|(_, name)| name)));
        let words = [command].into_iter().chain(files.iter().chain(&self.job.target.flags).map(String::as_str));
        self.bare(&Vec::from_iter(words.chain(flags.iter().copied())))
    }

    /// `script`, once the simulated stick is on the bus if there is one. That ends with the script, and obeys descriptor 3.
    fn with_device(&self, script: &str) -> String {
        if !self.is_simulated() {
            return script.into();
        }
        format!(
            "rm -f orders && mkfifo orders || exit\n./simulated-stick attach ./*_edgetpu.tflite <orders >/dev/null &\n\
             exec 3>orders\necho plug usb3 >&3\nuntil {} >/dev/null 2>&1; do kill -0 $! || exit 4; sleep 0.2; done\n{script}",
            self.bare(&["doctor"])
        )
    }

    fn run_script(&self, script: &str, extra: Duration) -> Result<Ended, Stop> {
        self.shell.run(&self.with_device(script), extra).inspect(|ended| self.pass_on_warnings(ended))
    }

    /// Shows, once each, what `edgerun` says of the rig's `flags`. Only it knows which have no effect.
    fn pass_on_warnings(&self, ended: &Ended) {
        let target = self.job.target;
        let options = target.flags.iter().filter(|word| word.starts_with("--")).flat_map(|word| word.split('=').next());
        for warning in ended.stderr.lines().filter_map(|line| line.strip_prefix("warning: ")) {
            let names_a_flag = options.clone().any(|option| warning.contains(option));
            if names_a_flag && self.warnings.borrow_mut().insert(warning.into()) {
                warn(&format!("{}: {warning}", target.name));
            }
        }
    }

    fn find_device(&mut self) -> Result<(), Stop> {
        let (device, name) = (&self.job.target.device, self.job.target.device.name());
        let question: &[&str] = match device {
            _ if device.is_stick() => &["doctor", "--json", "--device", &name],
            TargetDevice::Cpu | TargetDevice::Other(Device::CpuReference | Device::Xla(Xla::Plugin(_))) => {
                &["--version"]
            }
            TargetDevice::Other(Device::Remote(_)) => &["devices", "--json", "--device", &name],
            _ => &["devices", "--json"],
        };
        let ended = self.run_script(&self.bare(question), Duration::ZERO)?;
        let listed = ended.json().ok().and_then(|list| list.as_array().cloned());
        let mut entries = listed.iter().flatten().filter(|entry| device.is_stick() || entry["name"] == name);
        match (entries.clone().find(|entry| entry["available"] == true), ended.code) {
            (Some(entry), _) => self.link = link_of(entry),
            (None, Some(0)) if question == ["--version"] => {}
            (None, Some(0)) if listed.is_none() => {
                return Err(Stop::Failed("edgerun printed no list of devices".into()));
            }
            // 127 is the shell's code for a program that it cannot find, which is the emulator if there is one.
            (None, Some(code @ (0 | 4 | 127))) if code != 127 || self.job.target.emulator.is_some() => {
                let entry = entries.next().unwrap_or(&Value::Null);
                let finding = entry["checks"]
                    .as_array()
                    .and_then(|checks| checks.last())
                    .map_or(&entry["reason"], |check| &check["finding"]);
                let fallback = if listed.is_some() { "it is not listed".into() } else { ended.complaint() };
                return Err(Stop::NoDevice(format!("{name}: {}", finding.as_str().map_or(fallback, Into::into))));
            }
            _ => return Err(Stop::Failed(format!("edgerun does not start: {}", ended.complaint()))),
        }
        Ok(())
    }

    fn goldens(&self, position: usize) -> Result<(), Stop> {
        let (model, target) = (self.job.models[position], self.job.target);
        let tensors = model.outputs()?;
        if model.runs.is_empty() || model.runs.iter().flatten().any(|step| step.expected.len() != tensors.len()) {
            return Err(Stop::Failed("it lacks goldens".into()));
        }
        for (run, steps) in model.runs.iter().enumerate() {
            let line = self.line("run", [position, run], &["--device", &target.device.name(), "--output-dir", "out"]);
            let folder = if steps.len() > 1 { "out/$step" } else { "out" };
            let script = format!(
                "rm -rf out && {line} >/dev/null || exit\nfor step in $(seq 0 {}); do for output in $(seq 0 {}); do\n\
                 echo :; base64 <{folder}/output_$output.npy || exit\ndone; done",
                steps.len() - 1,
                tensors.len() - 1,
            );
            let printed = self.run_script(&script, Duration::ZERO)?.succeeded()?.stdout;
            let mut files = printed
                .rsplitn(1 + steps.len() * tensors.len(), |&byte| byte == b':')
                .take(steps.len() * tensors.len());
            for (number, step) in steps.iter().enumerate().rev() {
                for (output, (tensor, golden)) in tensors.iter().zip(&step.expected).enumerate().rev() {
                    let text = Vec::from_iter(
                        files.next().unwrap_or_default().iter().copied().filter(|byte| !byte.is_ascii_whitespace()),
                    );
                    let steps_off = if tensor.quantization.is_some() { target.tolerance.into() } else { 0.0 };
                    let atol = model.atol.get(output).map_or(steps_off, |atol| atol.max(steps_off));
                    corpus::compare(
                        tensor,
                        &BASE64_STANDARD.decode(text).unwrap_or_default(),
                        &fs::read(golden)?,
                        atol,
                    )
                    .map_err(|cause| format!("run {run}, invocation {number}, output {output}: {cause}"))?;
                }
            }
        }
        Ok(())
    }

    fn parity(&self, position: usize, figures: &mut Figures) -> Result<(), Stop> {
        let target = self.job.target;
        let reference = if target.device == TargetDevice::Cpu { "cpu:reference" } else { "cpu" };
        let (devices, tolerance) = (format!("{reference},{}", target.device.name()), target.tolerance.to_string());
        let line = self.line("parity", [position, 0], &["--devices", &devices, "--tolerance", &tolerance, "--json"]);
        let ended = self.run_script(&line, Duration::ZERO)?;
        let report = ended.json()?;
        let largest = verdicts::max_difference(&report);
        figures.insert("max_difference".into(), largest.clone().ok().into());
        ended.succeeded().and(largest).map(drop)
    }

    fn timed(&self, command: &str, position: usize, time: Duration, flags: &[&str]) -> String {
        let (device, seconds) = (self.job.target.device.name(), time.as_secs_f64().to_string());
        self.line(command, [position, 0], &[&["--device", &device, "--seconds", &seconds, "--json"], flags].concat())
    }

    fn latency(&self, position: usize, figures: &mut Figures) -> Result<(), Stop> {
        let time = self.job.target.latency_s.0;
        let report = self.run_script(&self.timed("bench", position, time, &[]), time)?.succeeded()?.json()?;
        take(figures, &report, &["median_us", "p99_us"]);
        verdicts::latency(&report)
    }

    fn soak(&self, position: usize, figures: &mut Figures) -> Result<(), Stop> {
        let target = self.job.target;
        let ended = self.run_script(&self.timed("soak", position, target.soak_s.0, &[]), target.soak_s.0)?;
        let report = ended.json()?;
        take(
            figures,
            &report,
            &[
                "runs",
                "wrong_answers",
                "losses",
                "first_median_us",
                "last_median_us",
                "max_celsius",
                "memory_growth_bytes",
            ],
        );
        ended.succeeded()?;
        verdicts::soak(self.job, &report)
    }

    /// One process runs through the loss of its stick.
    fn recover_stick(&self, position: usize, figures: &mut Figures) -> Result<(), Stop> {
        let (target, time) = (self.job.target, self.job.target.step_limit_s.0);
        let line = self.timed("soak", position, time, &["--until-recovered"]);
        let switch = match &target.power_cycle {
            Some(words) => target.power_cycle_on_target.then(|| shell_words::join(&words.0)),
            None => Some("echo unplug >&3 && sleep 1 && echo plug usb3 >&3".into()),
        };
        let ended = if let Some(switch) = switch {
            let [event, word] = SOAK_STARTED;
            let has_started = format!("grep -q -e '^{event}' -e '^{word}' log");
            let script = format!(
                ": >log\n{line} 2>log &\nuntil {has_started}; do kill -0 $! 2>/dev/null || break; sleep 0.1; done\n\
                 ! {has_started} || {{ {switch}; }} >&2 || {{ echo 'error: the power cycle failed' >&2; kill $!; exit 1; }}\n\
                 wait $!; code=$?; cat log >&2; exit $code"
            );
            self.run_script(&script, time)?
        } else {
            let mut soak = self.shell.start(&line, time)?;
            soak.wait_for(&SOAK_STARTED)?.map_or_else(|| self.job.cycle_power().and_then(|()| soak.wait()), Ok)?
        };
        let report = ended.json()?;
        take(figures, &report, &["losses", "recoveries", "wrong_answers"]);
        ended.succeeded()?;
        verdicts::recovery(&report)
    }

    /// The board starts again, and gives the answer that it gave before.
    fn recover_board(&mut self, position: usize) -> Result<(), Stop> {
        let (job, line) = (self.job, self.timed("soak", position, Duration::from_millis(100), &[]));
        let boot = |host: &Self| {
            Ok::<_, Stop>(host.shell.run("cat /proc/sys/kernel/random/boot_id", Duration::ZERO)?.succeeded()?.stdout)
        };
        let answer = |host: &Self| verdicts::answer(&host.run_script(&line, Duration::ZERO)?.succeeded()?.json()?);
        let (first_boot, first_answer) = (boot(self)?, answer(self)?);
        job.cycle_power()?;
        let has_restarted = process::retry(job.target.step_limit_s.0, || {
            self.shell.upload()?;
            if boot(self)? == first_boot { Err(Stop::Failed("it has not restarted".into())) } else { Ok(()) }
        });
        has_restarted.map_err(|stop| Stop::Hung(format!("after the power cycle: {}", stop.reason())))?;
        if answer(self)? == first_answer { Ok(()) } else { Err(Stop::Failed("its answer has changed".into())) }
    }
}

/// Each input of a run, and the name that it is deployed under.
fn inputs(position: usize, run: usize, steps: &[Step]) -> impl Iterator<Item = (&Path, String)> {
    let paths = steps.iter().flat_map(|step| &step.inputs).enumerate();
    paths.map(move |(number, path)| (path.as_path(), format!("{position}-{run}-{number}.npy")))
}

impl Bench for Host<'_> {
    fn link(&self) -> Option<String> {
        self.link.clone()
    }

    fn run(&mut self, position: usize, suite: Suite, figures: &mut Figures) -> Result<(), Stop> {
        match suite {
            Suite::Goldens => self.goldens(position),
            Suite::Parity => self.parity(position, figures),
            Suite::Latency => self.latency(position, figures),
            Suite::Soak => self.soak(position, figures),
            Suite::Recovery if self.job.target.device.is_stick() => self.recover_stick(position, figures),
            Suite::Recovery => self.recover_board(position),
        }
    }
}
