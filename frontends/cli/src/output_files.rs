//! Writes output tensors as `.npy` files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use edgerun::TensorInfo;
use edgerun_tasks::npy;

use crate::failure::Failure;

pub fn write_outputs(tensors: &[TensorInfo], outputs: &[&[u8]], folder: &Path) -> Result<(), Failure> {
    fs::create_dir_all(folder).map_err(|error| Failure::unwritable(folder.display(), error))?;
    for (position, (tensor, bytes)) in tensors.iter().zip(outputs).enumerate() {
        let path = folder.join(format!("output_{position}.npy"));
        let header = npy::header(tensor).map_err(|error| Failure::bad_file(&path, error))?;
        write_atomically(folder, &path, [&header, bytes])
            .map_err(|error| Failure::unwritable(path.display(), error))?;
    }
    Ok(())
}

/// Writes a report or a picture whole, or not at all.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) -> Result<(), Failure> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let written = fs::create_dir_all(folder).and_then(|()| write_atomically(folder, path, [content.as_ref(), &[]]));
    written.map_err(|error| Failure::unwritable(path.display(), error))
}

fn write_atomically(folder: &Path, path: &Path, parts: [&[u8]; 2]) -> io::Result<()> {
    // Created like any other file: by default a temporary one is readable by its owner only.
    let mut file = tempfile::Builder::new().make_in(folder, |temporary| File::create_new(temporary))?;
    parts.into_iter().try_for_each(|part| file.write_all(part))?;
    file.persist(path)?;
    Ok(())
}
