//! The firmware of a replay. Traces hold only the hashes of its blocks.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::script::Script;
use crate::trace::{ControlTransfer, Hash, Record, Trace, generate};
use crate::{Difference, Failure};

/// Far more than the bootloader's memory.
const MAX_LENGTH: usize = 1 << 20;

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_LENGTH as u64).read_to_end(&mut bytes));
    match read.map_err(|error| Failure::bad_file(path, error))? {
        1..MAX_LENGTH => Ok(bytes),
        _ => Err(Failure::bad_file(path, "the file is empty, or too long to be firmware")),
    }
}

pub(super) fn is_loaded_in(trace: &Trace) -> bool {
    trace.sticks.values().flatten().any(|step| matches!(&step.record, Record::Control(block) if block.is_download()))
}

fn recorded_length(script: &Script) -> usize {
    let length = |record: &Record| match record {
        Record::Control(block) if block.is_download() => usize::from(block.length),
        _ => 0,
    };
    script.steps.iter().map(|step| length(&step.record)).sum()
}

/// As many bytes as were loaded in the trace.
pub(super) fn stand_in(script: &Script) -> Vec<u8> {
    generate(0, 0..recorded_length(script).clamp(1, MAX_LENGTH)).collect()
}

/// Takes out the records that sum the blocks up, and gives the first that `image` does not match.
pub(super) fn take_totals(script: &mut Script, image: &[u8], is_real: bool) -> Option<Difference> {
    let (mut difference, hash) = (None, Hash::of(image));
    script.steps.retain(|step| {
        let Record::Firmware { length, sha256 } = step.record else { return true };
        if length != image.len() || (is_real && sha256 != hash) {
            let found = format!("firmware of {} bytes with SHA-256 {hash}", image.len());
            difference.get_or_insert(Difference::new(step.line, &step.record, found));
        }
        false
    });
    difference
}

/// The blocks that the driver has loaded, each with the hash that the trace gives for it.
#[derive(Default)]
pub(super) struct Memory(Vec<(Vec<u8>, Option<Hash>)>);

impl Memory {
    pub(super) fn write(&mut self, block: &[u8], recorded: &ControlTransfer) {
        self.0.push((block.into(), recorded.sha256));
    }

    /// What the driver loaded, so that stand-in bytes come back too; but changed if the recorded block was.
    pub(super) fn read_back(&self, recorded: &ControlTransfer) -> Vec<u8> {
        let length = recorded.reply_length.unwrap_or(0).into();
        let (mut block, hash) = self.0.get(usize::from(recorded.setup().value)).cloned().unwrap_or_default();
        if block.len() == length && hash != recorded.sha256 {
            block.iter_mut().for_each(|byte| *byte = !*byte);
        }
        block.resize(length, 0);
        block
    }
}
