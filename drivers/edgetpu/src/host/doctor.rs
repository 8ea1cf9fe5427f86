//! A step-by-step check of each stick.

use std::path::Path;
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, vec};

use edgerun_session::{Device, DeviceError, PortPath, Stick, Trouble};

use super::bring_up::Progress;
use super::firmware::{self, Firmware};
use super::{EdgeTpu, Stage, trouble};
use crate::Link;

const SERVICE_FOLDERS: [&str; 3] = ["/etc/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system"];

/// How one check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// As it should be.
    Passed,
    /// The stick works, but not as well as it could.
    Warning,
    /// The stick cannot be used.
    Failed(Trouble),
}

/// One step of a diagnosis.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// `bus`, `permission`, `firmware`, `owner`, `link`, `pcie` or `chip`.
    pub name: &'static str,
    /// How it came out.
    pub verdict: Verdict,
    /// What was found.
    pub finding: String,
    /// What to do, unless it passed.
    pub fix: Option<String>,
}

/// What is known of one stick, or of why there is none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The stick's name, or what was asked for if there is none.
    pub device: Device,
    /// The checks in the order that they were made. They stop at the first that fails.
    pub checks: Vec<Check>,
    /// The speed of its USB link, if the checks got that far.
    pub link: Option<Link>,
}

impl Diagnosis {
    /// Whether models can run on it.
    pub fn is_available(&self) -> bool {
        !self.checks.iter().any(|check| matches!(check.verdict, Verdict::Failed(_)))
    }

    /// The check that failed, or else the first warning.
    pub fn concern(&self) -> Option<&Check> {
        let failed = self.checks.iter().find(|check| matches!(check.verdict, Verdict::Failed(_)));
        failed.or_else(|| self.checks.iter().find(|check| check.verdict == Verdict::Warning))
    }
}

fn passed(name: &'static str, finding: impl Into<String>) -> Check {
    Check { name, verdict: Verdict::Passed, finding: finding.into(), fix: None }
}

fn warning(name: &'static str, finding: String, fix: &str) -> Check {
    Check { name, verdict: Verdict::Warning, finding, fix: Some(fix.into()) }
}

fn failed(error: &DeviceError) -> Check {
    let name = match error.trouble() {
        Trouble::Absent | Trouble::DidNotReturn => "bus",
        Trouble::NoPermission => "permission",
        Trouble::Busy => "owner",
        Trouble::NoFirmware => "firmware",
        _ => "chip",
    };
    Check {
        name,
        verdict: Verdict::Failed(error.trouble()),
        finding: error.reason().into(),
        fix: Some(error.fix().into()),
    }
}

fn judge(found: &Firmware) -> Check {
    let path = &found.path;
    let has_service = || SERVICE_FOLDERS.iter().any(|folder| Path::new(folder).join("edgerun.service").exists());
    if !found.is_known {
        let finding = format!("{path:?} is not the firmware that Google publishes");
        warning("firmware", finding, "Leave out --firmware, unless this is a test.")
    } else if has_service() && !firmware::is_installed_for_all() {
        let finding = format!("found in {path:?}, where the edgerun service does not look");
        warning("firmware", finding, &format!("Install it for all users:\n{}", firmware::download_command()))
    } else {
        passed("firmware", format!("found in {path:?}"))
    }
}

impl EdgeTpu {
    /// Checks each stick that `which` may mean by opening it, which loads the firmware if need be. One that another
    /// program has is left alone. There is always at least one diagnosis.
    pub fn diagnose(&self, which: Stick) -> Vec<Diagnosis> {
        match self.ports(which) {
            Ok(ports) => ports.into_iter().map(|port| self.check(port, matches!(which, Stick::Port(_)))).collect(),
            Err(error) => vec![Diagnosis { device: Device::EdgeTpu(which), checks: vec![failed(&error)], link: None }],
        }
    }

    /// Looks for the firmware, which even a stick that runs now needs after its next power cut.
    pub fn check_firmware(&self) -> Check {
        match firmware::look_for(self.site.settings.firmware.as_deref()) {
            Ok(firmware) => judge(&firmware),
            Err(missing) => {
                let finding = format!("a Coral stick cannot start after a power cut, as {}", missing.reason());
                warning("firmware", finding, missing.fix())
            }
        }
    }

    fn check(&self, port: PortPath, is_named: bool) -> Diagnosis {
        let mut checks = Vec::new();
        let lease = self.lease(port, is_named, &mut |progress| {
            let check = match progress {
                Progress::Found(found) => {
                    let ((vendor, product), state) = (
                        found.stage.ids(),
                        if found.stage == Stage::Firmware { "running its firmware" } else { "in its bootloader" },
                    );
                    passed("bus", format!("{vendor:04x}:{product:04x} at port {port}, {state}"))
                }
                Progress::Opened => passed("permission", "it can be opened"),
                Progress::Booting(firmware) => judge(firmware),
                Progress::Reset => passed("bus", "it did not answer, so its port was reset"),
                Progress::Returned => passed("bus", "it came back with its firmware running"),
            };
            // An attempt that is made again repeats them.
            if !checks.contains(&check) {
                checks.push(check);
            }
        });
        let port = lease.as_ref().map_or(port, |stick| stick.port());
        let mut link = None;
        let chip = lease.and_then(|stick| {
            checks.push(passed("owner", "no other program is using it"));
            checks.push(match *link.insert(stick.link()?) {
                Link::Usb3 => passed("link", Link::Usb3.to_string()),
                slow => warning("link", format!("the link is {slow}, which is slow"), trouble::SLOW_LINK_FIX),
            });
            if !checks.iter().any(|check| check.name == "firmware") {
                checks.push(self.check_firmware());
            }
            let modules = self.site.bus.pcie_modules();
            if !modules.is_empty() {
                checks.push(passed("pcie", format!("{}. {}", trouble::pcie_finding(&modules), trouble::PCIE_FIX)));
            }
            Ok(match stick.temperature()? {
                Ok(celsius) => passed("chip", format!("awake, at {celsius:.1} °C")),
                Err(error) => warning("chip", format!("awake, but {error}"), trouble::of(port, error).fix()),
            })
        });
        checks.push(chip.unwrap_or_else(|error| failed(&error)));
        Diagnosis { device: Device::EdgeTpu(Stick::Port(port)), checks, link }
    }
}
