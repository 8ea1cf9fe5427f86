//! Runs the Coral driver against a trace. The trace says what to ask of the driver, and answers it as the stick did.

mod connection;
mod firmware;
mod first_sensor;
mod inference;
mod models;
mod player;
mod residency;
mod script;

use std::fmt;
use std::path::Path;

use connection::Director;
use models::Models;

use crate::Failure;
use crate::report::warn;
use crate::trace::Trace;

const CHIP_DRIVEN: &str = "In this trace the chip asks for its transfers (USB_ENABLE_BULK_DESCRIPTORS_FROM_DEVICE), as \
    models with incomplete hints need. edgerun has no such mode, and refuses those models at load.";

/// What a replay that passed has compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Sticks.
    pub sticks: usize,
    /// Control transfers: register accesses and the loading of firmware.
    pub controls: usize,
    /// Messages to the chip.
    pub messages: usize,
    /// Inferences whose outputs match.
    pub inferences: usize,
    /// USB calls that failed as recorded.
    pub failures: usize,
    /// Models that libedgetpu refused to run, and the driver to load.
    pub refusals: usize,
    /// Times that the driver rightly loaded weights again where libedgetpu did not.
    pub reloads: usize,
    /// Whether stand-in bytes took the place of the firmware.
    pub used_stand_in: bool,
    /// Whether the recording ends with a stick still open.
    pub is_cut_short: bool,
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sticks, controls, messages, inferences, .. } = self;
        write!(
            formatter,
            "the driver matches the trace: {sticks} stick(s), {controls} control transfers, {messages} messages, \
             {inferences} inference(s)"
        )?;
        let counts = [
            (self.failures, "USB call(s) failed as recorded"),
            (self.refusals, "run(s) that libedgetpu refused were refused at load"),
            (self.reloads, "load(s) of weights that libedgetpu leaves out were required"),
        ];
        for (count, what) in counts.into_iter().filter(|&(count, _)| count > 0) {
            write!(formatter, "\n  {count} {what}")?;
        }
        if self.used_stand_in {
            formatter.write_str("\n  the hashes of the firmware's blocks were not checked; --firmware does that")?;
        }
        if self.is_cut_short {
            formatter.write_str("\n  the recording ends with a stick still open")?;
        }
        Ok(())
    }
}

/// Runs the driver against the trace at `path`, with the models in the folder `models`. Without `firmware`, stand-in
/// bytes are loaded, and the hashes of its blocks are not checked.
pub fn replay(path: &Path, models: &Path, firmware: Option<&Path>) -> Result<Summary, Failure> {
    let trace = Trace::read(path)?;
    let models = Models::load(&trace, path, models)?;
    let firmware = firmware.map(firmware::read).transpose()?;
    if firmware.is_some() && !firmware::is_loaded_in(&trace) {
        warn("--firmware has no effect, as the trace loads none");
    }
    let mut director = Director {
        is_format_2: trace.format == 2,
        libedgetpu: trace.libedgetpu.as_ref(),
        models: &models,
        firmware: firmware.as_deref(),
        line_count: trace.line_count,
        summary: Summary { sticks: trace.sticks.len(), ..Summary::default() },
    };
    let differences = trace.sticks.into_values().filter_map(|steps| director.play_stick(steps).err());
    if let Some(mut first) = differences.min_by_key(|difference| difference.line) {
        first.note = director.libedgetpu.filter(|setup| setup.is_chip_driven()).map(|_| CHIP_DRIVEN).or(first.note);
        return Err(first.into());
    }
    if director.summary.controls + director.summary.failures == 0 {
        return Err(Failure::bad_file(path, "the trace holds no traffic to compare with"));
    }
    Ok(director.summary)
}
