//! The files of a folder, in the order that people expect.

use std::path::{Path, PathBuf};

use crate::failure::Failure;
use crate::terminal::{counted, note};

/// What file managers leave behind, besides hidden files.
const CLUTTER: [&str; 3] = ["thumbs.db", "desktop.ini", "__macosx"];

/// `paths`, with each folder replaced by its files.
pub fn files_within(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(if path.is_dir() { files_of(path)? } else { vec![path.clone()] });
    }
    Ok(files)
}

fn files_of(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    // A pipe would wait for a writer. A link that leads nowhere stays, to be reported.
    let (files, others): (Vec<_>, Vec<_>) =
        entries_of(folder)?.into_iter().partition(|path| path.is_file() || !path.exists());
    if !others.is_empty() {
        note(&format!("warning: {}: left out {} or the like", folder.display(), counted(others.len(), "subfolder")));
    }
    if files.is_empty() {
        return Err(Failure::bad_file(folder, "the folder has no files"));
    }
    Ok(files)
}

/// What `folder` holds, without hidden files and clutter.
pub fn entries_of(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let unreadable = |error| Failure::bad_file(folder, error);
    let mut entries = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !name.starts_with('.') && !CLUTTER.contains(&name.as_str()) {
            entries.push(entry.path());
        }
    }
    entries.sort_by_cached_key(|path| natural_order(&path.file_name().unwrap_or_default().to_string_lossy()));
    Ok(entries)
}

/// A key by which `frame_2` comes before `frame_10`.
fn natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 24usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied()))
        .chain(name.bytes())
        .collect()
}

#[cfg(test)]
#[test]
fn numbers_in_names_are_ordered_by_value() {
    assert!(["a.npy", "input_2.npy", "input_010.npy", "input_11.npy", "z1"].map(natural_order).is_sorted());
}
