//! An input that cannot be used, and what inputs are called in messages.

use std::path::Path;

use serde::Serialize;

use crate::failure::Failure;

pub(super) const STANDARD_INPUT: &str = "-";

#[derive(Serialize)]
pub struct BadFile {
    pub input: String,
    pub error: String,
    /// Whether only one frame is bad, and its video goes on.
    #[serde(skip)]
    pub is_frame: bool,
}

impl BadFile {
    pub fn new(path: &Path, error: impl ToString) -> Self {
        Self { input: name_of(path), error: error.to_string(), is_frame: false }
    }

    pub(super) fn of_part(path: &Path, error: edgerun_tasks::Error) -> Self {
        Self { is_frame: matches!(error, edgerun_tasks::Error::BadFrame { .. }), ..Self::new(path, error) }
    }
}

impl From<BadFile> for Failure {
    fn from(bad: BadFile) -> Self {
        Self::bad_file(bad.input.as_ref(), bad.error)
    }
}

pub(super) fn name_of(path: &Path) -> String {
    if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() }
}
