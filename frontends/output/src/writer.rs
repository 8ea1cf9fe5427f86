//! Puts bytes at a destination.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::destination::{Destination, Kind, folder_of};
use crate::system;

/// Writes `parts`, one after another, to `path`.
///
/// - A regular file appears whole or not at all. One that exists keeps its permissions, owner and hard links.
/// - Missing folders are created, and symbolic links are followed, even if they dangle.
/// - A FIFO, a device or an open descriptor, such as `/dev/stdout`, is written into, after what it already holds.
///
/// A file with hard links, or in a folder that cannot be changed, is overwritten in place. A full disk leaves it as it
/// was, but a reader may see it half written.
pub fn write(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let Destination { path, kind, .. } = Destination::find(path)?;
    match kind {
        Kind::New => replace(&path, None, parts),
        Kind::Regular(original) => rewrite(&path, &original, parts),
        Kind::StandardOutput => write_parts(io::stdout().lock(), parts),
        Kind::StandardError => write_parts(io::stderr().lock(), parts),
        Kind::Stream => write_parts(File::options().append(true).open(&path)?, parts),
    }
}

fn write_parts(mut sink: impl Write, parts: &[&[u8]]) -> io::Result<()> {
    parts.iter().try_for_each(|part| sink.write_all(part))?;
    sink.flush()
}

/// An empty file in the folder of `path`, which is created if need be.
pub(crate) fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = folder_of(path);
    fs::create_dir_all(folder)?;
    // Created like any other file: by default a temporary one is readable by its owner only.
    tempfile::Builder::new().make_in(folder, |temporary| File::create_new(temporary))
}

/// Fills a temporary file, and renames it to `path`.
fn replace(path: &Path, original: Option<&Metadata>, parts: &[&[u8]]) -> io::Result<()> {
    let temporary = temporary_beside(path)?;
    let file = temporary.as_file();
    if let Some(original) = original {
        system::copy_owner(original, file)?;
        file.set_permissions(original.permissions())?;
    }
    write_parts(file, parts)?;
    temporary.persist(path)?;
    Ok(())
}

fn rewrite(path: &Path, original: &Metadata, parts: &[&[u8]]) -> io::Result<()> {
    // Opened first, since a rename would replace even a file that is write-protected.
    let file = File::options().write(true).open(path)?;
    if system::has_hard_links(original) {
        return overwrite(&file, parts);
    }
    match replace(path, Some(original), parts) {
        Err(error) if forbids_only_replacing(&error) => overwrite(&file, parts),
        outcome => outcome,
    }
}

/// Whether the file itself may still be writable after `error`.
fn forbids_only_replacing(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        // The folder or the file is someone else's.
        ErrorKind::PermissionDenied
            // The file is mounted on its own, as into a container.
            | ErrorKind::ResourceBusy
            | ErrorKind::ReadOnlyFilesystem
            // Its owner has no number in this user namespace, or the file system has no permissions.
            | ErrorKind::InvalidInput
            | ErrorKind::Unsupported
    )
}

fn overwrite(mut file: &File, parts: &[&[u8]]) -> io::Result<()> {
    let old_length = file.seek(io::SeekFrom::End(0))?;
    let new_length: u64 = parts.iter().map(|part| part.len() as u64).sum();
    // The file grows first, so that a full disk shows before any old byte is lost.
    let mut padding = io::repeat(0).take(new_length.saturating_sub(old_length));
    if let Err(error) = io::copy(&mut padding, &mut file) {
        file.set_len(old_length)?;
        return Err(error);
    }
    file.rewind()?;
    write_parts(file, parts)?;
    file.set_len(new_length)
}
