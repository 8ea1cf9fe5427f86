//! What Unix knows about a file: its inode, its hard links and its owner.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use crate::destination::Identity;

pub(crate) fn identity(_path: &Path, metadata: &Metadata) -> Identity {
    Identity { device: metadata.dev(), inode: metadata.ino() }
}

/// The file behind standard input, output or error.
pub(crate) fn metadata_of_stream(stream: impl AsFd) -> Option<Metadata> {
    let duplicate = stream.as_fd().try_clone_to_owned().ok()?;
    File::from(duplicate).metadata().ok()
}

pub(crate) fn has_hard_links(metadata: &Metadata) -> bool {
    metadata.nlink() > 1
}

pub(crate) fn copy_owner(original: &Metadata, file: &File) -> io::Result<()> {
    let created = file.metadata()?;
    // File systems without owners refuse even a change to the same one.
    if created.uid() == original.uid() && created.gid() == original.gid() {
        return Ok(());
    }
    fchown(file, Some(original.uid()), Some(original.gid()))
}
