//! Reading what people save, and writing files whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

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

fn beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    fs::create_dir_all(folder_of(path))?;
    tempfile::Builder::new().make_in(folder_of(path), |temporary| File::create_new(temporary))
}

/// Finds out before hours of testing, and not after.
pub(crate) fn check_writable(path: &Path) -> Result<(), Failure> {
    beside(path).map(drop).map_err(unwritable(path))
}

pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = || {
        let mut file = beside(path)?;
        file.write_all(bytes)?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(unwritable(path))
}
