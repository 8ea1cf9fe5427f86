//! `--output-dir`: each output tensor as a `.npy` file.

use std::path::{Path, PathBuf};

use edgerun::TensorInfo;
use edgerun_tasks::npy;

use crate::failure::Failure;
use crate::inputs::FeedKind;
use crate::output_files::{Files, write_unchecked};
use crate::terminal::note;

pub struct OutputDir<'a> {
    folder: &'a Path,
    /// Those of the result that is written next.
    tensors: Vec<TensorInfo>,
    files: &'a Files,
    kind: FeedKind,
    /// The first result of a pipe, until it is known whether that gets a folder of its own.
    held: Option<Vec<Vec<u8>>>,
    count: usize,
}

impl<'a> OutputDir<'a> {
    pub fn new(folder: &'a Path, tensors: &[TensorInfo], files: &'a Files, kind: FeedKind) -> Self {
        Self { folder, tensors: tensors.to_vec(), files, kind, held: None, count: 0 }
    }

    /// Writes the next result's outputs.
    pub fn add(&mut self, tensors: &[TensorInfo], outputs: &[&[u8]]) -> Result<(), Failure> {
        if self.kind == FeedKind::Undecided && self.held.is_none() {
            self.tensors = tensors.into();
            self.held = Some(outputs.iter().map(|bytes| bytes.to_vec()).collect());
            return Ok(());
        }
        self.decide(FeedKind::Several)?;
        self.tensors = tensors.into();
        self.write(outputs)
    }

    /// Warns if the folder also has outputs that are not this run's, since they look just the same.
    pub fn finish(mut self) -> Result<(), Failure> {
        self.decide(FeedKind::Single)?;
        let mut stale = self.stale_files().filter(|_| self.count > 0);
        if let Some(example) = stale.next() {
            let others = match stale.count() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            note(&format!("warning: outputs of an earlier run remain: {}{others}", example.display()));
        }
        Ok(())
    }

    fn decide(&mut self, kind: FeedKind) -> Result<(), Failure> {
        let Some(held) = self.held.take() else { return Ok(()) };
        self.kind = kind;
        self.write(&Vec::from_iter(held.iter().map(Vec::as_slice)))
    }

    fn write(&mut self, outputs: &[&[u8]]) -> Result<(), Failure> {
        let is_single = self.kind == FeedKind::Single;
        let folder = if is_single { self.folder.into() } else { self.folder.join(self.count.to_string()) };
        for (position, (tensor, bytes)) in self.tensors.iter().zip(outputs).enumerate() {
            let path = folder.join(format!("output_{position}.npy"));
            let header = npy::header(tensor).map_err(|error| Failure::bad_file(&path, error))?;
            // A script can carry a model's state from one run to the next this way. All has been read by now.
            if is_single && self.files.is_input(&path) {
                note(&format!("warning: {} was an input, and is replaced by the output", path.display()));
                write_unchecked(&path, &[&header, bytes])?;
            } else {
                self.files.write(&path, &[&header, bytes])?;
            }
        }
        self.count += 1;
        Ok(())
    }

    fn stale_files(&self) -> impl Iterator<Item = PathBuf> {
        let is_single = self.kind == FeedKind::Single;
        let written = move |is_of_this_run: bool| if is_of_this_run { self.tensors.len() } else { 0 };
        let within_results = numbered(self.folder, "", "")
            .flat_map(move |(number, folder)| outputs_from(&folder, written(!is_single && number < self.count)));
        outputs_from(self.folder, written(is_single)).chain(within_results)
    }
}

/// The outputs in `folder` from position `first` on.
fn outputs_from(folder: &Path, first: usize) -> impl Iterator<Item = PathBuf> + use<> {
    numbered(folder, "output_", ".npy").filter(move |(position, _)| *position >= first).map(|(_, path)| path)
}

/// The entries of `folder` whose names have a number between `prefix` and `suffix`.
fn numbered(
    folder: &Path,
    prefix: &'static str,
    suffix: &'static str,
) -> impl Iterator<Item = (usize, PathBuf)> + use<> {
    folder.read_dir().into_iter().flatten().flatten().filter_map(move |entry| {
        let number = entry.file_name().to_str()?.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?;
        Some((number, entry.path()))
    })
}
