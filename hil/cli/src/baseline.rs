//! The stored figures that the latency suite compares with.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Failure, files};

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(crate) struct Baseline {
    version: u32,
    entries: Vec<Entry>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Entry {
    pub(crate) target: String,
    pub(crate) model: String,
    pub(crate) model_sha256: String,
    /// `median_us`, `instructions` or `cycles`.
    pub(crate) unit: String,
    pub(crate) value: f64,
}

impl Baseline {
    /// A file that is not there is empty.
    pub(crate) fn read(path: &Path) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if !path.exists() {
            return Ok(Self { version: VERSION, entries: Vec::new() });
        }
        let (text, bad) = (files::read_text(path)?, |cause| Failure::bad_file(path, cause));
        match serde_json::from_str::<Versioned>(&text).map_err(bad)?.version {
            VERSION => serde_json::from_str(&text).map_err(bad),
            other => Err(Failure::bad_file(path, format!("this edgerun-hil reads version {VERSION}, not {other}"))),
        }
    }

    /// Why `measured` does not pass, if it does not.
    pub(crate) fn check(&self, measured: &Entry, max_slowdown: f64) -> Result<(), String> {
        let Entry { target, model, model_sha256, unit, value } = measured;
        match self.entries.iter().find(|entry| (&entry.target, &entry.model, &entry.unit) == (target, model, unit)) {
            None => Err("there is no baseline; store one with --update-baseline".into()),
            Some(stored) if stored.model_sha256 != *model_sha256 => {
                Err("the baseline is of another file; store a new one with --update-baseline".into())
            }
            Some(stored) if *value <= stored.value * max_slowdown => Ok(()),
            Some(stored) => {
                Err(format!("{unit} is {value}, {:.2} times the baseline's {}", value / stored.value, stored.value))
            }
        }
    }

    /// Entries that were not measured stay.
    pub(crate) fn update(mut self, measured: impl Iterator<Item = Entry>, path: &Path) -> Result<(), Failure> {
        for new in measured {
            self.entries.retain(|old| (&old.target, &old.model) != (&new.target, &new.model));
            self.entries.push(new);
        }
        self.entries.sort_by(|a, b| (&a.target, &a.model).cmp(&(&b.target, &b.model)));
        files::write(path, (serde_json::to_string_pretty(&self).expect("it is plain data") + "\n").as_bytes())
    }
}
