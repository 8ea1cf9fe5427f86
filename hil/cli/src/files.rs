//! Reading what people save, and writing files whole.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Failure;

pub(crate) fn read_text(path: &Path) -> Result<String, Failure> {
    let bytes = fs::read(path).map_err(|cause| Failure::bad_file(path, cause))?;
    edgerun_tasks::decode_text(&bytes).map_err(|cause| Failure::bad_file(path, cause))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |cause| Failure::Usage(format!("cannot write {path:?}: {cause}"))
}

/// Where a link leads, so that it stays a link.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or(path.into())
}

/// Such as `/dev/stdout`, which is written to and not replaced.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    fs::create_dir_all(folder_of(path))?;
    tempfile::Builder::new().make_in(folder_of(path), |temporary| File::create_new(temporary))
}

/// Finds out before hours of testing, and not after.
pub(crate) fn check_all_writable<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    for path in paths.into_iter().filter(|path| !is_stream(path)) {
        beside(&resolved(path)).map_err(unwritable(path))?;
        if !seen.insert(resolved(path)) {
            return Err(Failure::Usage(format!("two files would be written to {path:?}")));
        }
    }
    Ok(())
}

pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = || {
        if is_stream(path) {
            return fs::write(path, bytes);
        }
        let mut file = beside(&resolved(path))?;
        file.write_all(bytes)?;
        Ok(file.persist(resolved(path)).map(drop)?)
    };
    write().map_err(unwritable(path))
}
