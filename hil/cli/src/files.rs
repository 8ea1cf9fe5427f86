//! Reading what people save, and writing reports.

use std::path::Path;
use std::{fs, io};

use edgerun_output::{Inputs, Outputs};

use crate::Failure;

pub(crate) fn read_text(path: &Path) -> Result<String, Failure> {
    let bytes = fs::read(path).map_err(|cause| Failure::bad_file(path, cause))?;
    edgerun_tasks::decode_text(&bytes).map_err(|cause| Failure::bad_file(path, cause))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |cause| Failure::Usage(format!("cannot write {path:?}: {cause}"))
}

/// Fails if one of `destinations` is among the files that are `read`, is there twice, or cannot be written.
pub(crate) fn check_destinations(destinations: &[&Path], read: &[impl AsRef<Path>]) -> Result<(), Failure> {
    let mut inputs = Inputs::default();
    // No input here is standard input, so `-` is a name like any other.
    read.iter().for_each(|path| inputs.add(&Path::new(".").join(path)));
    let mut outputs = Outputs::default();
    for path in destinations {
        inputs.check(path).and_then(|()| outputs.add(path)).map_err(unwritable(path))?;
    }
    Ok(())
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    edgerun_output::write(path, &[bytes]).map_err(unwritable(path))
}
