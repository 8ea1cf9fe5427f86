//! `edgerun devices`: what can run here, and for the rest, why not and what to do.

use clap::Args;
use edgerun::edgetpu::{Diagnosis, Verdict};
use edgerun::remote::HttpClient;
use edgerun::{Availability, Device, Stick};
use serde::Serialize;

use crate::arguments::{CoralArguments, device};
use crate::failure::Failure;
use crate::terminal::{self, Report};

#[derive(Args)]
pub struct DevicesArguments {
    /// Also ask the servers in this list what they have [default: EDGERUN_DEVICE]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = device)]
    device: Vec<Device>,
    /// Print one JSON value in place of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    coral: CoralArguments,
}

#[derive(Serialize)]
struct Devices(Vec<Entry>);

#[derive(Serialize)]
struct Entry {
    name: String,
    available: bool,
    reason: String,
    trouble: Option<&'static str>,
    fix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<Server>,
}

#[derive(Serialize)]
struct Server {
    devices: Vec<String>,
    models: Vec<String>,
}

/// What the server that `device` names has, if it names one.
fn ask(device: &Device) -> Option<Entry> {
    let Device::Remote(address) = device else { return None };
    let found = HttpClient::new().describe(address);
    let status = found.clone().map(|server| {
        let models = if server.models.is_empty() {
            "no models".into()
        } else {
            format!("the models {}", server.models.join(", "))
        };
        format!("{} on {}, with {models}", server.program, server.devices.join(", "))
    });
    let server = found.ok().map(|server| Server { devices: server.devices, models: server.models });
    Some(Entry { server, ..Entry::from(&Availability::new(device.clone(), status)) })
}

pub fn devices(arguments: &DevicesArguments) -> Result<(), Failure> {
    let (cpus, others): (Vec<_>, Vec<_>) = edgerun::devices().into_iter().partition(|entry| entry.device.is_cpu());
    // Sticks get a closer look than the library's list takes.
    let sticks = arguments.coral.driver()?.diagnose(Stick::Any);
    let others = others.iter().filter(|entry| !matches!(entry.device, Device::EdgeTpu(_)));
    let entries = cpus.iter().map(Entry::from).chain(sticks.iter().map(Entry::from)).chain(others.map(Entry::from));
    let mut named = arguments.device.clone();
    if named.is_empty() {
        named = edgerun::devices_from_environment().unwrap_or_default();
    }
    let entries = entries.chain(named.iter().filter_map(ask));
    terminal::print(&Devices(entries.collect()), arguments.json)
}

impl From<&Availability> for Entry {
    fn from(Availability { device, status, .. }: &Availability) -> Self {
        let error = status.as_ref().err();
        Self {
            name: device.to_string(),
            available: status.is_ok(),
            reason: status.as_deref().unwrap_or_else(|error| error.reason()).into(),
            trouble: error.map(|error| error.trouble().name()),
            fix: error.map(|error| error.fix().into()),
            server: None,
        }
    }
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
            server: None,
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
