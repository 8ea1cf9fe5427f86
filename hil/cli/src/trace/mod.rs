//! Reading traces: format 1 records libedgetpu, and formats 2 and 3 edgerun.

mod generator;
mod record;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::path::Path;

use edgerun_edgetpu::Clock;
use edgerun_edgetpu::host::TRACE_FORMAT;
pub(crate) use generator::generate;
pub(crate) use record::*;
use serde::Deserialize;
use serde_json::Value;

use crate::Failure;

/// Bounds on a line, so that a file without any is not read for ever. Later lines hold whole tensors.
const MAX_FIRST_LINE: u64 = 1 << 20;
const MAX_LINE: u64 = 1 << 30;

/// A record and its line.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) line: usize,
    pub(crate) record: Record,
}

/// How libedgetpu was set up for a recording.
#[derive(Deserialize)]
pub(crate) struct Setup {
    pub(crate) speed: Speed,
    build: Build,
    pub(crate) piece: Option<NonZeroUsize>,
    #[serde(default)]
    options: LibraryOptions,
    #[serde(default)]
    env: BTreeMap<String, String>,
    pub(crate) models: BTreeMap<String, Hash>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Build {
    Std,
    Max,
}

#[derive(Default, Deserialize)]
struct LibraryOptions {
    #[serde(rename = "Performance")]
    performance: Option<ClockName>,
}

impl Setup {
    pub(crate) fn clock(&self) -> Clock {
        match (self.options.performance, &self.build) {
            (Some(ClockName(clock)), _) => clock,
            (None, Build::Std) => Clock::Standard,
            (None, Build::Max) => Clock::Max,
        }
    }

    /// Whether the chip, and not the model's hints, asked for the transfers.
    pub(crate) fn is_chip_driven(&self) -> bool {
        self.env.get("USB_ENABLE_BULK_DESCRIPTORS_FROM_DEVICE").is_some_and(|value| value != "0")
    }
}

pub(crate) struct Trace {
    pub(crate) format: u64,
    /// None in a recording of edgerun.
    pub(crate) libedgetpu: Option<Setup>,
    /// The records of each stick, by its port.
    pub(crate) sticks: BTreeMap<String, Vec<Step>>,
    pub(crate) line_count: usize,
}

impl Trace {
    pub(crate) fn read(path: &Path) -> Result<Self, Failure> {
        let mut reader = BufReader::new(File::open(path).map_err(|error| Failure::bad_file(path, error))?);
        let (mut trace, mut text) = (None::<Self>, String::new());
        for line in 1.. {
            let at_line = |problem: String| Failure::bad_file(path, format!("line {line}: {problem}"));
            text.clear();
            let limit = if trace.is_none() { MAX_FIRST_LINE } else { MAX_LINE };
            if reader.by_ref().take(limit).read_line(&mut text).map_err(|error| at_line(error.to_string()))? == 0 {
                break;
            }
            let text = text.trim_start_matches('\u{feff}').trim();
            if text.is_empty() {
                continue;
            }
            let value = serde_json::from_str(text).map_err(|error| at_line(not_json(&error)))?;
            match &mut trace {
                None => trace = Some(Self::start(&value, line).map_err(at_line)?),
                Some(trace) => trace.add(&value, line).map_err(at_line)?,
            }
        }
        trace.ok_or_else(|| Failure::bad_file(path, "the file is empty"))
    }

    fn start(header: &Value, line: usize) -> Result<Self, String> {
        if header["t"] != "trace" {
            return Err("this is not a USB trace, which starts with a `trace` record".into());
        }
        let known = header["format"].as_u64().filter(|format| (1..=TRACE_FORMAT.into()).contains(format));
        let format = known
            .ok_or_else(|| format!("the format is {}, and only 1 to {TRACE_FORMAT} are known", header["format"]))?;
        let libedgetpu =
            (format == 1).then(|| Setup::deserialize(header)).transpose().map_err(|error| error.to_string())?;
        Ok(Self { format, libedgetpu, sticks: BTreeMap::new(), line_count: line })
    }

    fn add(&mut self, value: &Value, line: usize) -> Result<(), String> {
        let record = Record::deserialize(value).map_err(|error| error.to_string())?;
        let is_own = self.libedgetpu.is_none();
        record.check(is_own)?;
        let stick = if is_own { value["stick"].as_str().ok_or("the record names no `stick`")? } else { "" };
        self.line_count = line;
        // Drivers are free to differ in these.
        if !matches!(record, Record::Sleep | Record::Cancel | Record::Phase { name: Phase::Open }) {
            self.sticks.entry(stick.into()).or_default().push(Step { line, record });
        }
        Ok(())
    }
}

/// The parser's own message counts lines from the start of this one.
fn not_json(error: &serde_json::Error) -> String {
    if error.is_eof() {
        "the record is cut short; each must be one line of JSON".into()
    } else {
        format!("the record is not JSON, from column {}", error.column())
    }
}
