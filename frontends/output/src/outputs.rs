//! The files that a command is going to write.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::destination::{Destination, Identity, Kind, folder_of};
use crate::writer::temporary_beside;

/// The destinations of a command's reports, tried before its work starts and not hours later.
#[derive(Default)]
pub struct Outputs {
    existing: HashSet<Identity>,
    new: HashSet<PathBuf>,
}

impl Outputs {
    /// Fails if `path` cannot be written, or would replace an earlier output. Missing folders are created, but no file.
    ///
    /// Any number of outputs may go to one stream. It is not opened, as the reader of a FIFO would take that for the end.
    pub fn add(&mut self, path: &Path) -> io::Result<()> {
        let Destination { path, kind, identity } = Destination::find(path)?;
        let is_first = match kind {
            Kind::New => {
                temporary_beside(&path)?;
                let folder = folder_of(&path).canonicalize()?;
                self.new.insert(folder.join(path.file_name().unwrap_or_default()))
            }
            Kind::Regular(_) => {
                File::options().write(true).open(&path)?;
                identity.is_none_or(|identity| self.existing.insert(identity))
            }
            Kind::StandardOutput | Kind::StandardError | Kind::Stream => true,
        };
        if is_first { Ok(()) } else { Err(io::Error::other("two files would be written to it")) }
    }
}
