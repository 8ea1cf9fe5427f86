//! Where edgerun loads weights at other times than libedgetpu, on purpose.

use std::collections::HashMap;
use std::path::Path;

use edgerun_edgetpu::host::is_segment;
use edgerun_edgetpu::package::{Executable, Hint};
use edgerun_edgetpu::{Owner, Package};

use super::script::Script;
use crate::trace::{Record, Step};

struct Resident {
    owner: Owner,
    token: u64,
    /// The steps with which libedgetpu last loaded its weights.
    loading: Vec<Step>,
    /// Whether its weights are lost, whatever libedgetpu believes.
    is_lost: bool,
}

/// The models that have run since the chip was opened, by name.
#[derive(Default)]
pub(super) struct Residency {
    models: HashMap<String, Resident>,
    identities: u64,
}

fn count_events(program: &Executable) -> usize {
    program.hints().filter(|hint| matches!(hint, Ok(Hint::Interrupt(_)))).count()
}

impl Residency {
    /// After a fault that spoils results, no weights can be trusted.
    pub(super) fn spoil(&mut self) {
        self.models.values_mut().for_each(|model| model.is_lost = true);
    }

    /// libedgetpu loaded weights under `token` for a model that it then refused, and so must load the others again. As
    /// the driver never saw that model, the others are shown to it as new ones.
    pub(super) fn displace(&mut self, token: u64) {
        for model in self.models.values_mut().filter(|model| model.token != token) {
            self.identities += 1;
            model.owner.model = self.identities;
        }
    }

    /// Makes the inference that `script` has come to expect the loading that the driver must do.
    pub(super) fn prepare(&mut self, script: &mut Script, name: &str, package: &Package) -> Owner {
        for (_, other) in self.models.iter_mut().filter(|(other, _)| *other != name) {
            other.is_lost |= other.owner.is_segment;
        }
        self.identities += 1;
        let model = self.models.entry(name.into()).or_insert_with(|| Resident {
            owner: Owner { model: self.identities, operator: 0, is_segment: is_segment(Some(Path::new(name))) },
            token: package.main.token(),
            loading: Vec::new(),
            is_lost: false,
        });
        let is_lost = std::mem::take(&mut model.is_lost);
        match package.caching {
            Some(caching) if script.events().count() > count_events(&package.main) => {
                let length = caching.hints().filter(|hint| !matches!(hint, Ok(Hint::Fence))).count();
                read_event_early(script, length);
                model.loading = script.steps.iter().take(length).cloned().collect();
            }
            Some(_) if is_lost => {
                model.loading.iter().rev().for_each(|step| script.steps.push_front(step.clone()));
                script.summary.reloads += 1;
            }
            _ => {}
        }
        model.owner
    }
}

/// A driver may send the next program before it reads the event that ends a loading of `length` steps. This one does not.
fn read_event_early(script: &mut Script, length: usize) {
    let Some(late) = script.events().next().filter(|&index| index >= length) else { return };
    if script.steps.range(..late).all(|step| matches!(step.record, Record::BulkOut(_))) {
        script.steps.make_contiguous()[length - 1..=late].rotate_right(1);
    }
}
