//! Mistakes across the keys of a rig file, each with the place of the key to blame.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Kind, Suite, Target, TargetDevice, VERSION, unused};

/// An offset in the file, and what there is to say about it.
pub(super) type Remark = (usize, String);
pub(super) type Keys = BTreeMap<String, Spanned<Value>>;

/// Where a file's keys are, whatever they say.
#[derive(Deserialize)]
pub(super) struct Layout {
    version: Option<Spanned<Value>>,
    baseline: Option<Spanned<Value>>,
    #[serde(default)]
    target: Vec<Keys>,
}

const LINUX: &[Kind] = &[Kind::Local, Kind::Ssh, Kind::QemuUser, Kind::QemuGuest];
const MICROCONTROLLERS: &[Kind] = &[Kind::QemuMcu, Kind::ProbeRs];
const EMULATED_LINUX: &[Kind] = &[Kind::QemuUser, Kind::QemuGuest];

/// Keys, the kinds that take them, and those that need them.
const RULES: &[(&[&str], &[Kind], &[Kind])] = &[
    (&["edgerun"], LINUX, &[Kind::Ssh, Kind::QemuUser, Kind::QemuGuest]),
    (&["device", "simulator", "flags", "tolerance", "files", "power_cycle_on_target"], LINUX, &[]),
    (&["latency_s", "soak_s", "max_celsius", "max_growth_kib"], LINUX, &[]),
    (&["host"], &[Kind::Ssh], &[Kind::Ssh]),
    (&["ssh_options"], &[Kind::Ssh], &[]),
    (&["emulator"], EMULATED_LINUX, EMULATED_LINUX),
    (&["firmware", "flash", "ram"], MICROCONTROLLERS, MICROCONTROLLERS),
    (&["plan_on_device"], MICROCONTROLLERS, &[]),
    (&["machine"], &[Kind::QemuMcu], &[Kind::QemuMcu]),
    (&["chip", "triple"], &[Kind::ProbeRs], &[Kind::ProbeRs]),
    (&["probe"], &[Kind::ProbeRs], &[]),
];

impl Layout {
    /// First, as a later version may have keys that would be called unknown.
    pub(super) fn check_version(&self) -> Result<(), Remark> {
        match &self.version {
            None => Err((0, format!("a rig file starts with `version = {VERSION}`"))),
            Some(version) if version.get_ref().as_integer() == Some(VERSION.into()) => Ok(()),
            Some(version) => Err((
                version.span().start,
                format!("this edgerun-hil reads version {VERSION}, not {}", version.get_ref()),
            )),
        }
    }

    pub(super) fn check(&self, targets: &Spanned<Vec<Spanned<Target>>>) -> Result<(), Remark> {
        if self.target.is_empty() {
            return Err((targets.span().start, "there is no target".into()));
        }
        for (index, (keys, target)) in self.target.iter().zip(targets.get_ref()).enumerate() {
            let (start, target) = (target.span().start, target.get_ref());
            let is_repeated = targets.get_ref()[..index].iter().any(|other| other.get_ref().name == target.name);
            let fault = if is_repeated {
                Some(("name", "an earlier target has this name".into()))
            } else {
                fault(keys, target)
            };
            if let Some((key, cause)) = fault {
                return Err((
                    keys.get(key).map_or(start, |value| value.span().start),
                    format!("target {:?}: {cause}", target.name),
                ));
            }
        }
        Ok(())
    }

    /// The keys that have no effect, in the order of the file.
    pub(super) fn warnings(&self, targets: &[Target]) -> Vec<Remark> {
        let tables = self.target.iter().zip(targets);
        let mut warnings = Vec::from_iter(tables.flat_map(|(keys, target)| unused::warnings(keys, target)));
        if let Some(baseline) = &self.baseline
            && !targets.iter().any(|target| target.suites().contains(&Suite::Latency))
        {
            warnings.push((baseline.span().start, "`baseline` has no effect without the suite latency".into()));
        }
        warnings.sort();
        warnings
    }
}

/// The key to blame, and the cause.
fn fault(keys: &Keys, target: &Target) -> Option<(&'static str, String)> {
    let kind = keys["kind"].get_ref();
    for (&key, taking, needing) in
        RULES.iter().flat_map(|(keys, taking, needing)| keys.iter().map(move |key| (key, taking, needing)))
    {
        match keys.contains_key(key) {
            true if !taking.contains(&target.kind) => {
                return Some((key, format!("`{key}` means nothing for the kind {kind}")));
            }
            false if needing.contains(&target.kind) => return Some((key, format!("the kind {kind} needs `{key}`"))),
            _ => {}
        }
    }
    let (suites, is_simulated) = (target.suites(), target.device == TargetDevice::SimulatedStick);
    let beyond = |allowed: &[Suite]| suites.iter().any(|suite| !allowed.contains(suite));
    let is_dashed = |text: &Option<String>| text.as_ref().is_some_and(|text| text.is_empty() || text.starts_with('-'));
    let stems = BTreeSet::from_iter(target.files.iter().map(|path| path.file_stem()));
    let rules = [
        (target.name.trim().is_empty(), "name", "the name is empty"),
        (is_dashed(&target.host), "host", "that is no host; options go in `ssh_options`"),
        (
            stems.len() < target.files.len(),
            "files",
            "two files have the same name, so their rows could not be told apart",
        ),
        (
            !stems.is_empty() && suites.contains(&Suite::Goldens),
            "files",
            "these models have no goldens; choose other `suites`",
        ),
        (suites.is_empty(), "suites", "there is no suite"),
        (
            is_simulated && beyond(&[Suite::Soak, Suite::Recovery]),
            "suites",
            "the simulated stick computes no network, so it takes only soak and recovery",
        ),
        (
            is_simulated != target.simulator.is_some(),
            "simulator",
            "`simulator` and the device \"simulated-stick\" go together",
        ),
        (is_simulated && target.power_cycle.is_some(), "power_cycle", "the simulated stick has a switch of its own"),
        (
            target.is_microcontroller() && beyond(&[Suite::Goldens, Suite::Latency, Suite::Recovery]),
            "suites",
            "a microcontroller takes only goldens, latency and recovery",
        ),
        (
            suites.contains(&Suite::Recovery) && !is_simulated && target.power_cycle.is_none(),
            "suites",
            "recovery needs a `power_cycle` command",
        ),
        (
            target.power_cycle_on_target && !target.device.is_stick(),
            "power_cycle_on_target",
            "a target can switch only a stick, not itself",
        ),
        (
            target.max_slowdown.is_some_and(|ratio| !(1.0..).contains(&ratio)),
            "max_slowdown",
            "it is a ratio of 1 or more, such as 1.2",
        ),
        (target.max_celsius.is_some_and(f64::is_nan), "max_celsius", "it is not a number"),
    ];
    rules.into_iter().find(|rule| rule.0).map(|(_, key, cause)| (key, cause.into()))
}
