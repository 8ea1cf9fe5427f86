//! Keys of a rig file that have no effect. They are no mistake: a suite may be left out for a while.

use super::check::{Keys, Remark};
use super::{Suite, Target};

/// Keys, and the suites that read them.
const READERS: &[(&[&str], &[Suite])] = &[
    (&["tolerance"], &[Suite::Goldens, Suite::Parity]),
    (&["latency_s"], &[Suite::Latency]),
    (&["max_slowdown"], &[Suite::Latency, Suite::Soak]),
    (&["soak_s", "max_celsius", "max_growth_kib"], &[Suite::Soak]),
    (&["power_cycle", "power_cycle_on_target"], &[Suite::Recovery]),
];

/// A warning for each of the `keys` of `target` that changes nothing.
pub(super) fn warnings(keys: &Keys, target: &Target) -> Vec<Remark> {
    let mut unused = Vec::new();
    for (names, readers) in READERS {
        if !readers.iter().any(|suite| target.suites().contains(suite)) {
            let suites = Vec::from_iter(readers.iter().map(|suite| suite.name())).join(" or ");
            unused.extend(names.iter().map(|&name| (name, format!("without the suite {suites}"))));
        }
    }
    if target.setup.is_empty() && !target.is_microcontroller() {
        unused.push(("build_limit_s", "without a `setup`".into()));
    }
    if target.is_emulated() && !target.emulated {
        unused.push(("emulated", "on a target that is always emulated".into()));
    }
    let warning = |(name, condition): (&str, String)| {
        let offset = keys.get(name)?.span().start;
        Some((offset, format!("target {:?}: `{name}` has no effect {condition}", target.name)))
    };
    unused.into_iter().filter_map(warning).collect()
}
