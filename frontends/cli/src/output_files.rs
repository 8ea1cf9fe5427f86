//! Writes reports, pictures and tensors, and never over a file that the command reads.

use std::path::Path;

use edgerun_output::{Inputs, Outputs};

use crate::failure::Failure;

/// The files that a command reads, and those that it has announced.
#[derive(Default)]
pub struct Files {
    inputs: Inputs,
    outputs: Outputs,
}

impl Files {
    pub fn protect(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        paths.into_iter().for_each(|path| self.inputs.add(path.as_ref()));
    }

    pub fn is_input(&self, path: &Path) -> bool {
        self.inputs.check(path).is_err()
    }

    /// Finds out now, and not after the work, whether `path` can be written.
    pub fn reserve(&mut self, path: &Path) -> Result<(), Failure> {
        let reserved = self.inputs.check(path).and_then(|()| self.outputs.add(path));
        reserved.map_err(|error| Failure::unwritable(path.display(), error))
    }

    pub fn write(&self, path: &Path, parts: &[&[u8]]) -> Result<(), Failure> {
        self.inputs.check(path).map_err(|error| Failure::unwritable(path.display(), error))?;
        write_unchecked(path, parts)
    }
}

/// A plain file appears whole or not at all. Links, pipes and devices are written through.
pub fn write_unchecked(path: &Path, parts: &[&[u8]]) -> Result<(), Failure> {
    edgerun_output::write(path, parts).map_err(|error| Failure::unwritable(path.display(), error))
}
