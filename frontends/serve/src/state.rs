//! The last upload, which is kept to be served after a restart.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use edgerun::Model;
use tempfile::NamedTempFile;

use crate::Error;

/// The one file in the state folder. The name that a client gives is never part of a path.
const FILE_NAME: &str = "last-upload.tflite";

pub(crate) struct StateFolder(PathBuf);

impl StateFolder {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let state = Self(folder.into());
        fs::create_dir_all(folder).map_err(|cause| state.failure(cause))?;
        Ok(state)
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::StateFolder { folder: self.0.clone(), cause }
    }

    fn file(&self) -> PathBuf {
        self.0.join(FILE_NAME)
    }

    /// Whether an upload could not be saved. An empty file says so, as that fits on a full disk.
    pub(crate) fn has_lost_one(&self) -> bool {
        self.file().metadata().is_ok_and(|file| file.len() == 0)
    }

    /// Whether there may have been a later upload than what is here. A folder that cannot be changed has no mark of one.
    pub(crate) fn may_be_stale(&self) -> bool {
        let is_read_only =
            |error: io::Error| matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
        self.has_lost_one() || NamedTempFile::new_in(&self.0).is_err_and(is_read_only)
    }

    pub(crate) fn kept(&self) -> Option<Result<Model, edgerun::Error>> {
        (self.file().exists() && !self.has_lost_one()).then(|| Model::open(self.file()))
    }

    /// The older upload goes first, so that neither a failure nor a crash brings it back.
    pub(crate) fn keep(&self, upload: &[u8]) -> Result<(), Error> {
        let replace = || {
            fs::remove_file(self.file())
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
            File::create_new(self.file())?;
            let mut temporary = NamedTempFile::new_in(&self.0)?;
            temporary.write_all(upload)?;
            temporary.as_file().sync_all()?;
            temporary.persist(self.file())?;
            Ok(())
        };
        replace().map_err(|cause| self.failure(cause))
    }
}
