//! `edgerun doctor`: a step-by-step check of each Coral stick.

use clap::Args;
use edgerun::edgetpu::{Check, Link, Verdict};
use edgerun::{Device, Stick};
use serde::Serialize;

use crate::arguments::CoralArguments;
use crate::failure::Failure;
use crate::terminal::{self, Report};

#[derive(Args)]
pub struct DoctorArguments {
    /// Which stick to check: edgetpu for all, edgetpu:N or edgetpu:PORT-PATH
    #[arg(long, default_value = "edgetpu")]
    device: Device,
    /// Print one JSON value in place of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    coral: CoralArguments,
}

#[derive(Serialize)]
struct DoctorReport(Vec<StickReport>);

#[derive(Serialize)]
struct StickReport {
    name: String,
    available: bool,
    /// The generation of USB that its link runs at.
    usb_generation: Option<u8>,
    checks: Vec<CheckReport>,
}

#[derive(Serialize)]
struct CheckReport {
    name: &'static str,
    result: &'static str,
    finding: String,
    trouble: Option<&'static str>,
    fix: Option<String>,
}

pub fn doctor(arguments: &DoctorArguments) -> Result<(), Failure> {
    let which = match arguments.device {
        Device::EdgeTpu(which) => which,
        Device::Auto => Stick::Any,
        ref other => return Err(Failure::usage(format!("the doctor checks Coral sticks, and {other} is not one"))),
    };
    let sticks = arguments.coral.driver()?.diagnose(which).into_iter().map(|diagnosis| StickReport {
        name: diagnosis.device.to_string(),
        available: diagnosis.is_available(),
        usb_generation: diagnosis.link.map(generation),
        checks: diagnosis.checks.into_iter().map(CheckReport::from).collect(),
    });
    let report = DoctorReport(sticks.collect());
    terminal::print(&report, arguments.json)?;
    if report.0.iter().any(|stick| stick.available) {
        Ok(())
    } else {
        Err(Failure::device("no Coral stick can be used"))
    }
}

fn generation(link: Link) -> u8 {
    match link {
        Link::Usb1 => 1,
        Link::Usb2 => 2,
        Link::Usb3 => 3,
    }
}

impl From<Check> for CheckReport {
    fn from(Check { name, verdict, finding, fix, .. }: Check) -> Self {
        let (result, trouble) = match verdict {
            Verdict::Passed => ("ok", None),
            Verdict::Failed(trouble) => ("failed", Some(trouble.name())),
            _ => ("warning", None),
        };
        Self { name, result, finding, trouble, fix }
    }
}

impl Report for DoctorReport {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for stick in &self.0 {
            lines.push(stick.name.clone());
            for CheckReport { name, result, finding, fix, .. } in &stick.checks {
                lines.push(format!("  {result:9}{name:12}{finding}"));
                lines.extend(
                    fix.iter().flat_map(|fix| fix.lines()).map(|line| format!("{:23}{}", "", line.trim_start())),
                );
            }
        }
        lines
    }
}
