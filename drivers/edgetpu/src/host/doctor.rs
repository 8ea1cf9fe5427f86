//! A step-by-step check of each stick.

use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, vec};

use edgerun_session::{Device, DeviceError, PortPath, Stick, Trouble};

use super::bring_up::Progress;
use super::{EdgeTpu, Stage, trouble};
use crate::Link;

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
    /// `bus`, `permission`, `firmware`, `owner`, `link` or `chip`.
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

impl EdgeTpu {
    /// Checks each stick that `which` may mean by opening it, which loads the firmware if need be. One that another
    /// program has is left alone. There is always at least one diagnosis.
    pub fn diagnose(&self, which: Stick) -> Vec<Diagnosis> {
        match self.ports(which) {
            Ok(ports) => ports.into_iter().map(|port| self.check(port)).collect(),
            Err(error) => vec![Diagnosis { device: Device::EdgeTpu(which), checks: vec![failed(&error)], link: None }],
        }
    }

    fn check(&self, port: PortPath) -> Diagnosis {
        let mut checks = Vec::new();
        let lease = self.lease(port, &mut |progress| {
            let check = match progress {
                Progress::Found(found) => {
                    let ((vendor, product), state) = (
                        found.stage.ids(),
                        if found.stage == Stage::Firmware { "running its firmware" } else { "in its bootloader" },
                    );
                    passed("bus", format!("{vendor:04x}:{product:04x} at port {port}, {state}"))
                }
                Progress::Opened => passed("permission", "it can be opened"),
                Progress::Booting(firmware) if firmware.is_known => {
                    passed("firmware", format!("found in {:?}", firmware.path))
                }
                Progress::Booting(firmware) => warning(
                    "firmware",
                    format!("{:?} is not the firmware that Google publishes", firmware.path),
                    "Leave out --firmware, unless this is a test.",
                ),
                Progress::Returned => passed("bus", "it came back with its firmware running"),
            };
            if checks.last() != Some(&check) {
                checks.push(check);
            }
        });
        let mut link = None;
        let opened = lease.and_then(|stick| {
            checks.push(passed("owner", "no other program is using it"));
            checks.push(match *link.insert(stick.link()?) {
                Link::Usb3 => passed("link", Link::Usb3.to_string()),
                slow => warning("link", format!("the link is {slow}, which is slow"), trouble::SLOW_LINK_FIX),
            });
            stick.temperature()
        });
        checks.push(
            opened.map_or_else(|error| failed(&error), |celsius| passed("chip", format!("awake, at {celsius:.1} °C"))),
        );
        Diagnosis { device: Device::EdgeTpu(Stick::Port(port)), checks, link }
    }
}
