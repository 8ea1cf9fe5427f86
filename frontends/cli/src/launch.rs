//! How this process was started, which a Python process cannot tell from its own arguments.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

/// How the command was started.
pub struct Launch {
    /// The file that starts the command again.
    pub program: PathBuf,
    /// The command line, with the command's name first.
    pub arguments: Vec<OsString>,
}

pub static LAUNCH: OnceLock<Launch> = OnceLock::new();
