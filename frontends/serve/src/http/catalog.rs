//! The models that the server has files of. A name is only ever compared with those found there, and is never a path.

use std::collections::{BTreeMap, HashMap};
use std::fs;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
#[cfg(windows)]
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use edgerun::Model;
use edgerun_remote::protocol::hash_name;

use super::refusal::Refusal;
use crate::{Error, lock};

pub(super) struct Catalog {
    folder: Option<PathBuf>,
    /// The model that the server was started with.
    given: Option<Found>,
    /// The folder's files, as they were when they were last hashed.
    hashes: Mutex<HashMap<Stamp, String>>,
}

#[derive(Clone)]
pub(super) struct Found {
    pub(super) name: String,
    pub(super) hash: String,
    pub(super) model: Model,
    pub(super) source: Source,
}

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    Given,
    Upload,
    File(PathBuf, Stamp),
}

/// What changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    length: u64,
    #[cfg(unix)]
    inode: u64,
    #[cfg(unix)]
    changed: (i64, i64),
    #[cfg(windows)]
    created: u64,
    #[cfg(windows)]
    written: u64,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            length: file.len(),
            #[cfg(unix)]
            inode: file.ino(),
            #[cfg(unix)]
            changed: (file.ctime(), file.ctime_nsec()),
            #[cfg(windows)]
            created: file.creation_time(),
            #[cfg(windows)]
            written: file.last_write_time(),
        })
    }
}

impl Found {
    /// Whether it is what `name` stands for now.
    pub(super) fn answers_to(&self, name: &str) -> bool {
        let is_current = || match &self.source {
            Source::File(path, stamp) => Stamp::of(path) == Some(*stamp),
            Source::Given | Source::Upload => true,
        };
        if is_hash(name) { self.hash == name } else { self.name == name && is_current() }
    }
}

pub(super) fn is_hash(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Catalog {
    pub(super) fn new(folder: Option<PathBuf>, given: Option<Model>) -> Result<Self, Error> {
        if let Some(folder) = &folder {
            fs::read_dir(folder).map_err(|cause| Error::ModelFolder { folder: folder.clone(), cause })?;
        }
        let given = given.map(|model| Found {
            name: model.path().and_then(Path::file_stem).map_or("model".into(), |stem| stem.to_string_lossy().into()),
            hash: hash_name(model.bytes()),
            model,
            source: Source::Given,
        });
        Ok(Self { folder, given, hashes: Mutex::default() })
    }

    fn files(&self) -> BTreeMap<String, (PathBuf, Stamp)> {
        let describe = |path: PathBuf| {
            path.extension().filter(|extension| extension.eq_ignore_ascii_case("tflite"))?;
            // That leaves out the `._NAME.tflite` that macOS puts beside a file.
            let name = path.file_stem()?.to_str().filter(|name| !name.starts_with('.'))?.to_owned();
            let stamp = Stamp::of(&path)?;
            Some((name, (path, stamp)))
        };
        let entries = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        entries.filter_map(|entry| describe(entry.path())).collect()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.given.iter().map(|given| given.name.clone()).chain(self.files().into_keys())
    }

    /// Reads the model that has this name or this hash.
    pub(super) fn open(&self, name: &str) -> Result<Found, Refusal> {
        if let Some(given) = self.given.as_ref().filter(|given| given.answers_to(name)) {
            return Ok(given.clone());
        }
        let mut files = self.files();
        let stem = if is_hash(name) { self.name_of_hash(name, &files) } else { Some(name.to_owned()) };
        let (stem, (path, stamp)) =
            stem.and_then(|stem| files.remove_entry(&stem)).ok_or_else(|| Refusal::unknown_model(name))?;
        let model = Model::open(&path)?;
        let found = Found { name: stem, hash: hash_name(model.bytes()), model, source: Source::File(path, stamp) };
        // The file may have changed since it was hashed.
        if is_hash(name) && found.hash != name { Err(Refusal::unknown_model(name)) } else { Ok(found) }
    }

    fn name_of_hash(&self, hash: &str, files: &BTreeMap<String, (PathBuf, Stamp)>) -> Option<String> {
        let mut hashes = lock(&self.hashes);
        hashes.retain(|known, _| files.values().any(|(_, stamp)| stamp == known));
        let has_the_hash = |(_, (path, stamp)): &(&String, &(PathBuf, Stamp))| {
            let read = || Model::open(path).map(|model| hash_name(model.bytes())).unwrap_or_default();
            hashes.entry(*stamp).or_insert_with(read) == hash
        };
        files.iter().find(has_the_hash).map(|(name, _)| name.clone())
    }
}
