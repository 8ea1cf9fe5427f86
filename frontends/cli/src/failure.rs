//! Why the command failed, and the exit code that says so.

use std::fmt::Display;
use std::path::Path;

use edgerun::{ErrorKind, Trouble};

const MISMATCH: u8 = 1;
const WRONG_USAGE: u8 = 2;
const BAD_MODEL_OR_INPUT: u8 = 3;
const DEVICE_FAILED: u8 = 4;

pub struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    /// A model, an input or a list of labels cannot be used.
    pub fn bad_file(path: &Path, cause: impl Display) -> Self {
        Self { code: BAD_MODEL_OR_INPUT, message: format!("{}: {cause}", path.display()) }
    }

    /// Some files of a batch could not be used, and each has been reported.
    pub fn bad_files(message: impl Into<String>) -> Self {
        Self { code: BAD_MODEL_OR_INPUT, message: message.into() }
    }

    pub fn mismatch(message: impl Into<String>) -> Self {
        Self { code: MISMATCH, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { code: WRONG_USAGE, message: message.into() }
    }

    pub fn device(message: impl Into<String>) -> Self {
        Self { code: DEVICE_FAILED, message: message.into() }
    }

    /// The results cannot go where the user sent them.
    pub fn unwritable(destination: impl Display, cause: impl Display) -> Self {
        Self { code: WRONG_USAGE, message: format!("cannot write {destination}: {cause}") }
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn exit_code(&self) -> u8 {
        self.code
    }
}

impl From<edgerun_tasks::Error> for Failure {
    fn from(error: edgerun_tasks::Error) -> Self {
        use edgerun_tasks::Error::{NoClasses, NoSuchClass, Runtime, Usage};
        match error {
            Runtime(error) => error.into(),
            Usage(_) | NoSuchClass { .. } | NoClasses(_) => Self::usage(error.to_string()),
            _ => Self::bad_files(error.to_string()),
        }
    }
}

impl From<edgerun::Error> for Failure {
    fn from(error: edgerun::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::Usage => WRONG_USAGE,
            ErrorKind::Device => DEVICE_FAILED,
            _ => BAD_MODEL_OR_INPUT,
        };
        let advice = match &error {
            edgerun::Error::Limit { limit, .. } => format!("; if you trust the model, raise it with --limit {limit}=N"),
            edgerun::Error::Device(trouble) if matches!(trouble.trouble(), Trouble::Absent | Trouble::NoLibrary) => {
                let present = edgerun::devices().into_iter().filter(|entry| entry.status.is_ok());
                format!(
                    "\n  Present here: {}",
                    Vec::from_iter(present.map(|entry| entry.device.to_string())).join(", ")
                )
            }
            _ => String::new(),
        };
        Self { code, message: format!("{error}{advice}") }
    }
}
