//! `edgerun devices`: what can run here, and for the rest, why not and what to do.

use edgerun::edgetpu::{Diagnosis, Verdict};
use edgerun::{Device, Isa, Stick};
use serde::Serialize;

use crate::arguments::DevicesArguments;
use crate::failure::Failure;
use crate::terminal::{self, Report};

#[derive(Serialize)]
struct Devices(Vec<Entry>);

#[derive(Serialize)]
struct Entry {
    name: String,
    available: bool,
    reason: String,
    trouble: Option<&'static str>,
    fix: Option<String>,
}

pub fn devices(arguments: &DevicesArguments) -> Result<(), Failure> {
    let cpu =
        |device: Device, reason| Entry { name: device.to_string(), available: true, reason, trouble: None, fix: None };
    let cpus = [
        cpu(Device::Cpu, format!("{} kernels", Isa::best())),
        cpu(Device::CpuReference, "the plain kernels that define the results".into()),
    ];
    let sticks = arguments.coral.driver()?.diagnose(Stick::Any);
    terminal::print(&Devices(cpus.into_iter().chain(sticks.iter().map(Entry::from)).collect()), arguments.json)
}

impl From<&Diagnosis> for Entry {
    fn from(diagnosis: &Diagnosis) -> Self {
        let concern = diagnosis.concern();
        Self {
            name: diagnosis.device.to_string(),
            available: diagnosis.is_available(),
            reason: concern.map_or("a Coral USB Accelerator".into(), |check| check.finding.clone()),
            trouble: concern.and_then(|check| {
                if let Verdict::Failed(trouble) = check.verdict { Some(trouble.name()) } else { None }
            }),
            fix: concern.and_then(|check| check.fix.clone()),
        }
    }
}

impl Report for Devices {
    fn lines(&self) -> Vec<String> {
        let width = self.0.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
        let mut lines = Vec::new();
        for Entry { name, available, reason, fix, .. } in &self.0 {
            lines.push(format!("{name:width$}  {}  {reason}", if *available { "yes" } else { "no " }));
            lines.extend(
                fix.iter().flat_map(|fix| fix.lines()).map(|line| format!("{:width$}       {}", "", line.trim_start())),
            );
        }
        lines
    }
}
