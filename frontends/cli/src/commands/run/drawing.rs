//! `--draw`: the answer on its photo.

use std::path::Path;

use edgerun_tasks::{Findings, Labels};

use crate::failure::Failure;
use crate::inputs::{FeedKind, Group};
use crate::output_files::Files;
use crate::terminal::note;

pub struct Drawing<'a> {
    pub path: &'a Path,
    pub files: &'a Files,
    pub kind: FeedKind,
}

/// Whether `path` leads to a pipe or a device, which takes any number of pictures, and whose name need not tell a format.
pub fn is_stream(path: &Path) -> bool {
    // This is one even while it is redirected to a file.
    path == "/dev/stdout" || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

impl Drawing<'_> {
    /// Draws result `number`.
    pub fn draw(&self, number: usize, group: &Group, findings: &Findings, labels: &Labels) -> Result<(), Failure> {
        let Some((photo, frame)) = group.photo.as_ref().zip(group.frame) else {
            if !matches!(self.kind, FeedKind::Several | FeedKind::Batch) {
                return Err(Failure::usage("--draw needs a photo's file as the input"));
            }
            note(&format!("warning: {}: there is no photo to draw on", group.source));
            return Ok(());
        };
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = self.path.extension().map_or("png".into(), |extension| extension.to_string_lossy());
        let path = match self.kind == FeedKind::Single || is_stream(self.path) {
            true => self.path.to_owned(),
            false => self.path.with_file_name(format!("{stem}_{number}.{extension}")),
        };
        let picture = edgerun_tasks::draw(photo, &frame, findings, labels, &extension);
        self.files.write(&path, &[&picture.map_err(|error| Failure::unwritable(path.display(), error))?])
    }
}
