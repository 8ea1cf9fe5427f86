//! Rig files, as they are written. `check` finds the mistakes that types cannot.

mod check;
mod unused;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use edgerun_session::Device;
use regex_lite::Regex;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use crate::report::{printable, warn};
use crate::run::Machine;
use crate::{Failure, corpus, files};

const VERSION: u32 = 1;

pub(crate) struct Rig {
    /// Paths start here, and commands run here.
    pub(crate) folder: PathBuf,
    pub(crate) baseline: PathBuf,
    pub(crate) targets: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RigFile {
    #[serde(rename = "version")]
    _version: u32,
    baseline: Option<PathBuf>,
    #[serde(rename = "target")]
    targets: Spanned<Vec<Spanned<Target>>>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    Local,
    Ssh,
    QemuUser,
    QemuGuest,
    QemuMcu,
    ProbeRs,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Suite {
    Goldens,
    Parity,
    Latency,
    Soak,
    Recovery,
}

impl Suite {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Target {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) suites: Option<Vec<Suite>>,
    pub(crate) models: Option<Pattern>,
    #[serde(default)]
    pub(crate) files: Vec<PathBuf>,
    #[serde(default)]
    emulated: bool,
    #[serde(default)]
    pub(crate) setup: Vec<Words>,
    #[serde(default)]
    pub(crate) teardown: Vec<Words>,
    pub(crate) power_cycle: Option<Words>,
    #[serde(default)]
    pub(crate) power_cycle_on_target: bool,
    #[serde(default = "seconds::<120>")]
    pub(crate) step_limit_s: Seconds,
    #[serde(default = "seconds::<1800>")]
    pub(crate) build_limit_s: Seconds,
    #[serde(default = "seconds::<2>")]
    pub(crate) latency_s: Seconds,
    #[serde(default = "seconds::<60>")]
    pub(crate) soak_s: Seconds,
    pub(crate) max_slowdown: Option<f64>,
    pub(crate) max_celsius: Option<f64>,
    pub(crate) max_growth_kib: Option<u32>,

    pub(crate) edgerun: Option<PathBuf>,
    #[serde(default)]
    pub(crate) device: TargetDevice,
    pub(crate) simulator: Option<PathBuf>,
    #[serde(default)]
    pub(crate) flags: Vec<String>,
    #[serde(default)]
    pub(crate) tolerance: u32,
    pub(crate) host: Option<String>,
    #[serde(default)]
    pub(crate) ssh_options: Vec<String>,
    pub(crate) emulator: Option<Words>,

    pub(crate) firmware: Option<PathBuf>,
    pub(crate) machine: Option<Machine>,
    pub(crate) chip: Option<String>,
    pub(crate) probe: Option<String>,
    pub(crate) triple: Option<String>,
    pub(crate) flash: Option<Region>,
    pub(crate) ram: Option<Region>,
    #[serde(default)]
    pub(crate) plan_on_device: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Region {
    pub(crate) origin: u32,
    pub(crate) kib: u32,
}

/// A program and its arguments.
pub(crate) struct Words(pub(crate) Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let words = Vec::<String>::deserialize(source)
            .ok()
            .filter(|words| words.first().is_some_and(|first| !first.is_empty()));
        words
            .map(Self)
            .ok_or_else(|| D::Error::custom(r#"a command is a list of words, such as ["uhubctl", "-a", "cycle"]"#))
    }
}

pub(crate) struct Pattern(pub(crate) Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(source)?).map(Self).map_err(D::Error::custom)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Seconds(pub(crate) Duration);

fn seconds<const COUNT: u64>() -> Seconds {
    Seconds(Duration::from_secs(COUNT))
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let seconds = Some(f64::deserialize(source)?).filter(|seconds| (1e-3..=1e7).contains(seconds));
        seconds
            .map(Duration::from_secs_f64)
            .map(Self)
            .ok_or_else(|| D::Error::custom("from 0.001 to 10 million seconds are needed"))
    }
}

#[derive(Default, PartialEq)]
pub(crate) enum TargetDevice {
    #[default]
    Cpu,
    Other(Device),
    SimulatedStick,
}

impl<'de> Deserialize<'de> for TargetDevice {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match String::deserialize(source)? {
            name if name == "simulated-stick" => Ok(Self::SimulatedStick),
            name => match name.parse().map_err(|unknown| D::Error::custom(format!("{unknown}, simulated-stick")))? {
                Device::Auto => Err(D::Error::custom("name the device, so that no other can answer for it")),
                Device::Cpu => Ok(Self::Cpu),
                other => Ok(Self::Other(other)),
            },
        }
    }
}

impl TargetDevice {
    /// What `--device` is given.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::Cpu => "cpu".into(),
            Self::Other(device) => device.to_string(),
            Self::SimulatedStick => "edgetpu".into(),
        }
    }

    pub(crate) fn is_stick(&self) -> bool {
        matches!(self, Self::SimulatedStick | Self::Other(Device::EdgeTpu(_)))
    }
}

impl Target {
    pub(crate) fn is_microcontroller(&self) -> bool {
        matches!(self.kind, Kind::QemuMcu | Kind::ProbeRs)
    }

    pub(crate) fn is_emulated(&self) -> bool {
        let is_qemu = matches!(self.kind, Kind::QemuUser | Kind::QemuGuest | Kind::QemuMcu);
        self.emulated || is_qemu || self.device == TargetDevice::SimulatedStick
    }

    pub(crate) fn suites(&self) -> &[Suite] {
        self.suites.as_deref().unwrap_or(match self.device {
            TargetDevice::SimulatedStick => &[Suite::Soak, Suite::Recovery],
            _ if self.device.is_stick() => &[Suite::Parity],
            _ => &[Suite::Goldens],
        })
    }

    /// The command to test, in a rig whose paths start at `folder`.
    pub(crate) fn edgerun(&self, folder: &Path) -> io::Result<PathBuf> {
        match &self.edgerun {
            Some(path) => Ok(folder.join(path)),
            None => Ok(std::env::current_exe()?.with_file_name("edgerun")),
        }
    }

    /// Every path that it may read or run. Some are only words of an option, and name no file.
    pub(crate) fn paths(&self, folder: &Path) -> Vec<PathBuf> {
        let mut paths = self.files.clone();
        paths.extend(self.files.iter().filter_map(|model| corpus::twin_of(model)));
        paths.extend(self.simulator.clone());
        paths.extend(self.firmware.iter().map(|firmware| firmware.join("build")));
        // The arguments of these commands may well be reports: a set-up can delete the last one.
        let commands = self.setup.iter().chain(&self.teardown).chain(&self.power_cycle);
        paths.extend(commands.map(|words| PathBuf::from(&words.0[0])));
        let emulator = self.emulator.iter().flat_map(|words| &words.0);
        let options = self.flags.iter().chain(&self.ssh_options).chain(emulator);
        paths.extend(options.map(|word| word.split_once('=').map_or(&**word, |(_, value)| value).into()));
        paths.iter().map(|path| folder.join(path)).chain(self.edgerun(folder)).collect()
    }
}

impl Rig {
    /// Reads a rig file, and warns of the keys that have no effect.
    pub(crate) fn read(path: &Path) -> Result<Self, Failure> {
        let text = files::read_text(path)?;
        let with_line = |(offset, remark): check::Remark| {
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            format!("line {line}: {}", printable(remark.trim()))
        };
        let (layout, file) = parse(&text).map_err(|mistake| Failure::bad_file(path, with_line(mistake)))?;
        let targets = Vec::from_iter(file.targets.into_inner().into_iter().map(Spanned::into_inner));
        for warning in layout.warnings(&targets) {
            warn(&format!("{path:?}: {}", with_line(warning)));
        }
        let folder = std::path::absolute(files::folder_of(path)).map_err(|cause| Failure::bad_file(path, cause))?;
        let baseline = file.baseline.map_or(path.with_extension("baseline.json"), |name| folder.join(name));
        Ok(Self { folder, baseline, targets })
    }
}

fn parse(text: &str) -> Result<(check::Layout, RigFile), check::Remark> {
    let located = |error: toml::de::Error| (error.span().map_or(0, |span| span.start), error.message().to_owned());
    let layout: check::Layout = toml::from_str(text).map_err(located)?;
    layout.check_version()?;
    let file: RigFile = toml::from_str(text).map_err(located)?;
    layout.check(&file.targets)?;
    Ok((layout, file))
}
