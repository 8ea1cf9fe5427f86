//! The files that a command reads, which it must not write.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::{fs, io};

use crate::destination::{Destination, Identity};
use crate::system;

/// The regular files that a command reads, known by identity and not by name.
///
/// There may be a million, so each costs only its inode number, and none is kept open.
#[derive(Default)]
pub struct Inputs {
    inodes_by_device: HashMap<u64, HashSet<u64>>,
}

impl Inputs {
    /// Remembers the file at `path`, where `-` is standard input. Whatever is missing or no regular file is ignored.
    pub fn add(&mut self, path: &Path) {
        let found =
            if path == Path::new("-") { system::metadata_of_stream(io::stdin()) } else { fs::metadata(path).ok() };
        if let Some(metadata) = found.filter(fs::Metadata::is_file) {
            let Identity { device, inode } = system::identity(path, &metadata);
            self.inodes_by_device.entry(device).or_default().insert(inode);
        }
    }

    /// Fails if writing to `destination` would change an input, under any of its names.
    pub fn check(&self, destination: &Path) -> io::Result<()> {
        // Other faults of the destination are for the writer to report.
        let Ok(Destination { identity: Some(Identity { device, inode }), .. }) = Destination::find(destination) else {
            return Ok(());
        };
        if self.inodes_by_device.get(&device).is_some_and(|inodes| inodes.contains(&inode)) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is one of the inputs"));
        }
        Ok(())
    }
}
