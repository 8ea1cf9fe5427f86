//! Finds where a path leads, and what is there.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{self, Component, Path, PathBuf};

use crate::system;

/// The most links that Linux follows in one path (`MAXSYMLINKS`).
const MAX_LINKS: u32 = 40;

/// A file, whatever it is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) device: u64,
    pub(crate) inode: u64,
}

/// How a destination must be written.
pub(crate) enum Kind {
    /// Nothing is there yet.
    New,
    Regular(Metadata),
    /// The file behind this process's standard output, under any name. Opening it anew would give it a second position,
    /// and what is printed would overwrite what is written.
    StandardOutput,
    /// The file behind this process's standard error, under any name.
    StandardError,
    /// A FIFO, a device, or an open descriptor such as `/dev/fd/3`.
    Stream,
}

pub(crate) struct Destination {
    /// The end of any chain of links.
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
    /// None if nothing is there yet.
    pub(crate) identity: Option<Identity>,
}

impl Destination {
    pub(crate) fn find(path: &Path) -> io::Result<Self> {
        if path.as_os_str().is_empty() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the name is empty"));
        }
        if path.to_string_lossy().ends_with(path::is_separator) {
            return Err(ErrorKind::IsADirectory.into());
        }
        let path = follow_links(path, &mut 0)?;
        let metadata = match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { path, kind: Kind::New, identity: None });
            }
            found => found?,
        };
        let identity = system::identity(&path, &metadata);
        let is_same = |other: Metadata| system::identity(&path, &other) == identity;
        let kind = if metadata.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        } else if system::metadata_of_stream(io::stdout()).is_some_and(is_same) {
            Kind::StandardOutput
        } else if system::metadata_of_stream(io::stderr()).is_some_and(is_same) {
            Kind::StandardError
        } else if metadata.is_file() && !is_descriptor(&path) {
            Kind::Regular(metadata)
        } else {
            Kind::Stream
        };
        Ok(Self { path, kind, identity: Some(identity) })
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where `path` will lead once its missing folders exist. Unlike `canonicalize`, this also follows dangling links.
fn follow_links(path: &Path, links_followed: &mut u32) -> io::Result<PathBuf> {
    let Some(last @ (Component::Normal(_) | Component::ParentDir)) = path.components().next_back() else {
        return Ok(path.into());
    };
    let mut folder = folder_of(path).to_owned();
    if !folder.exists() {
        folder = follow_links(&folder, links_followed)?;
    }
    // `missing/../model.tflite` is the model, though the system finds nothing there yet.
    if last == Component::ParentDir && !folder.exists() {
        return Ok(folder_of(&folder).into());
    }
    let path = folder.join(last);
    match fs::read_link(&path) {
        Ok(_) if *links_followed == MAX_LINKS => Err(io::Error::other("too many levels of symbolic links")),
        Ok(target) if !is_descriptor(&path) => {
            *links_followed += 1;
            follow_links(&folder.join(target), links_followed)
        }
        _ => Ok(path),
    }
}

/// Whether `path` is an entry of `/dev/fd`. Linux shows those as links, but to names that may not exist, like `pipe:[7]`.
fn is_descriptor(path: &Path) -> bool {
    let Ok(folder) = folder_of(path).canonicalize() else { return false };
    folder == Path::new("/dev/fd") || (folder.starts_with("/proc") && folder.ends_with("fd"))
}
