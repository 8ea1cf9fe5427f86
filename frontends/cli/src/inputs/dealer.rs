//! Deals the files out to invocations, reading each as it is needed.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use edgerun_tasks::{Error, Input, Inputs, Origin, Reader, StreamFormat};
use indicatif::ProgressBar;

use super::bad_file::{BadFile, STANDARD_INPUT, name_of};
use super::file_set::FileSet;
use super::group::Group;
use crate::terminal::{counted, note};

/// Whether an input can be read only once, and may keep its reader waiting.
pub(super) fn is_pipe(path: &Path) -> bool {
    path == STANDARD_INPUT || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// What is read, and how.
#[derive(Clone)]
pub(super) struct Deck {
    pub(super) reader: Reader,
    pub(super) input_count: usize,
    pub(super) files: Arc<[PathBuf]>,
    pub(super) stream: Option<StreamFormat>,
    pub(super) drops_late_frames: bool,
    pub(super) keeps_photos: bool,
}

/// The groups of all files in turn. After a bad file it goes on with the next.
pub struct Dealer {
    deck: Deck,
    /// How many of the files have been opened.
    opened: usize,
    set: FileSet,
    notes: Notes,
}

/// Passes on what the reader has to say.
struct Notes {
    is_silent: bool,
    /// What holds for every file of a kind, and has been said.
    said: HashSet<String>,
    progress: ProgressBar,
}

impl Deck {
    /// It tells of conversions and warnings, and advances `progress` by each file.
    pub(super) fn deal(&self, progress: ProgressBar) -> Dealer {
        let notes = Notes { is_silent: false, said: HashSet::new(), progress };
        Dealer { deck: self.clone(), opened: 0, set: FileSet::default(), notes }
    }

    /// For files that have been read before.
    pub(super) fn deal_silently(&self) -> Dealer {
        let mut dealer = self.deal(ProgressBar::hidden());
        dealer.notes.is_silent = true;
        dealer
    }

    /// Reads all files to find any fault, and counts their invocations.
    pub(super) fn check(&self, progress: ProgressBar) -> Result<usize, BadFile> {
        let mut dealer = self.deal(progress);
        dealer.notes.is_silent = true;
        std::iter::from_fn(|| dealer.open_set()).map(|set| set?.check()).sum()
    }

    fn open(&self, path: &Path, position: usize) -> Result<Inputs<'static>, Error> {
        let parts = match (path == STANDARD_INPUT, self.files.len(), self.stream) {
            (true, 1, _) | (true, _, Some(_)) => self.reader.open_pipe(io::stdin(), self.stream),
            (true, _, None) => self.reader.open(io::stdin(), position),
            (false, _, Some(_)) => self.reader.open_pipe(File::open(path)?, self.stream),
            (false, _, None) => self.reader.open(File::open(path)?, position),
        }?;
        match (is_pipe(path), self.drops_late_frames) {
            (true, true) => parts.live().dropping_late_frames(),
            (true, false) => Ok(parts.live()),
            (false, _) => Ok(parts),
        }
    }
}

impl Dealer {
    fn take_file(&mut self) -> Option<PathBuf> {
        let path = self.deck.files.get(self.opened)?.clone();
        self.opened += 1;
        self.notes.progress.inc(1);
        Some(path)
    }

    /// Opens files until every input is filled.
    fn open_set(&mut self) -> Option<Result<FileSet, BadFile>> {
        let mut set = FileSet::default();
        let mut path = self.take_file()?;
        loop {
            let parts = match self.deck.open(&path, set.width()) {
                Ok(parts) => parts,
                Err(Error::Empty) if path == *STANDARD_INPUT => return Some(Err(BadFile::new(&path, "it is empty"))),
                Err(error) => {
                    // The next group must begin in the right place.
                    if path.extension().is_none_or(|extension| extension != "npz") {
                        (set.width() + 1..self.deck.input_count).for_each(|_| drop(self.take_file()));
                    }
                    return Some(Err(BadFile::new(&path, error)));
                }
            };
            if let Some(frames) = parts.stream_description() {
                self.notes.say(&format!("reading {frames} from {} (--stream changes that)", name_of(&path)));
            }
            set.add(&path, parts);
            if set.width() == self.deck.input_count {
                return Some(Ok(set));
            }
            let Some(next) = self.take_file() else {
                let needed = counted(self.deck.input_count, "input");
                let cause = format!("the model takes {needed} at a time, and got {}", counted(set.width(), "file"));
                return Some(Err(BadFile::new(&path, cause)));
            };
            path = next;
        }
    }
}

impl Iterator for Dealer {
    type Item = Result<Group, BadFile>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let outcome = self.set.next(&mut |input, path, position| {
                self.notes.announce(input, path, position);
                if let (Origin::Picture { photo, .. }, false) = (&mut input.origin, self.deck.keeps_photos) {
                    *photo = None;
                }
            });
            match outcome {
                Ok(Some(mut group)) => {
                    group.is_streamed |= self.deck.stream.is_some();
                    group.is_last = self.set.is_known_to_end() && self.opened == self.deck.files.len();
                    return Some(Ok(group));
                }
                Ok(None) => self.set = FileSet::default(),
                Err(bad) if bad.is_frame => return Some(Err(bad)),
                Err(bad) => {
                    self.set = FileSet::default();
                    return Some(Err(bad));
                }
            }
            match self.open_set()? {
                Ok(set) => self.set = set,
                Err(bad) => return Some(Err(bad)),
            }
        }
    }
}

impl Notes {
    fn say(&self, line: &str) {
        if !self.is_silent {
            self.progress.suspend(|| note(line));
        }
    }

    fn announce(&mut self, input: &Input, path: &Path, position: usize) {
        let conversion = input.conversion.iter().map(|conversion| format!("input {position}: {conversion}"));
        let doubts = input.conversion_warnings.iter().map(|warning| format!("warning: input {position}: {warning}"));
        for line in conversion.chain(doubts) {
            if !self.said.contains(&line) {
                self.say(&line);
                self.said.insert(line);
            }
        }
        for warning in &input.warnings {
            self.say(&format!("warning: {}: {warning}", name_of(path)));
        }
    }
}
