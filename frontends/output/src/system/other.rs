//! Off Unix, the standard library shows no inodes, hard links or owners. A file is known by its canonical path.

use std::fs::{File, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::Path;

use crate::destination::Identity;

pub(crate) fn identity(path: &Path, _metadata: &Metadata) -> Identity {
    let canonical = path.canonicalize().unwrap_or_else(|_| path.into());
    Identity { device: 0, inode: BuildHasherDefault::<DefaultHasher>::new().hash_one(canonical) }
}

pub(crate) fn metadata_of_stream<Stream>(_stream: Stream) -> Option<Metadata> {
    None
}

pub(crate) fn has_hard_links(_metadata: &Metadata) -> bool {
    false
}

pub(crate) fn copy_owner(_original: &Metadata, _file: &File) -> io::Result<()> {
    Ok(())
}
