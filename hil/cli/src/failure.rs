use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Where the driver parts from a trace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the driver differs from the trace at line {line}\n  expected: {expected}\n  found:    {found}{}",
    note.map(|note| format!("\n  {note}")).unwrap_or_default()
)]
#[non_exhaustive]
pub struct Difference {
    /// The line of the trace, from 1.
    pub line: usize,
    /// What the trace has.
    pub expected: String,
    /// What the driver did.
    pub found: String,
    /// Why, where that is known.
    pub note: Option<&'static str>,
}

impl Difference {
    pub(crate) fn new(line: usize, expected: impl Display, found: impl Display) -> Self {
        Self { line, expected: expected.to_string(), found: found.to_string(), note: None }
    }
}

/// Why a command did not pass.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The driver does not do what the trace says.
    #[error(transparent)]
    Differs(#[from] Difference),
    /// A check has failed.
    #[error("{0}")]
    Failed(String),
    /// The options ask for nothing, or for what cannot be done.
    #[error("{0}")]
    Usage(String),
    /// Nothing has failed, but a target was not there.
    #[error("{0}")]
    NoDevice(String),
    /// A file is missing or bad.
    #[error("{path:?}: {problem}")]
    #[non_exhaustive]
    BadFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
}

impl Failure {
    pub(crate) fn bad_file(path: &Path, problem: impl Display) -> Self {
        Self::BadFile { path: path.into(), problem: problem.to_string() }
    }

    /// What the command exits with.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Differs(_) | Self::Failed(_) => 1,
            Self::Usage(_) => 2,
            Self::BadFile { .. } => 3,
            Self::NoDevice(_) => 4,
        }
    }
}
