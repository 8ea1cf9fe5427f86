//! `--draw`: the answer on its photo.

use std::path::Path;

use edgerun_tasks::Prediction;

use crate::failure::Failure;
use crate::inputs::FeedKind;
use crate::output_files::Files;
use crate::terminal::{self, note};

pub const STANDARD_OUTPUT: &str = "-";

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
    /// Draws result `number`, and returns whether anyone still takes the pictures.
    pub fn draw(&self, number: usize, prediction: &Prediction) -> Result<bool, Failure> {
        if prediction.context().photo.is_none() {
            if !matches!(self.kind, FeedKind::Several | FeedKind::Batch) {
                return Err(Failure::usage("--draw needs a photo or a video as the input"));
            }
            note(&format!("warning: {}: there is no photo to draw on", prediction.context()));
            return Ok(true);
        }
        if self.path == STANDARD_OUTPUT {
            return terminal::send_while_read(&prediction.draw("jpg")?);
        }
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let extension = self.path.extension().map_or("png".into(), |extension| extension.to_string_lossy());
        let path = match self.kind == FeedKind::Single || is_stream(self.path) {
            true => self.path.to_owned(),
            false => self.path.with_file_name(format!("{stem}_{number}.{extension}")),
        };
        let picture = prediction.draw(&extension).map_err(|error| Failure::unwritable(path.display(), error))?;
        self.files.write(&path, &[&picture]).map(|()| true)
    }
}
