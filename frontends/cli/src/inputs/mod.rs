//! Deals the input files out to invocations.

mod arguments;
mod folders;
mod group;

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

pub use arguments::InputArguments;
use edgerun::{Model, TensorInfo};
use edgerun_tasks::{Input, Origin, RandomTensors, Reader, Task, TaskKind, has_signature};
use group::{FileSet, Part};
pub use group::{Group, Source};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::failure::Failure;
use crate::loaded::path_of;
use crate::terminal::{self, counted, note};

const STANDARD_INPUT: &str = "-";

/// The groups of a command line.
pub struct Feed {
    pub groups: Box<dyn Iterator<Item = Result<Group, BadFile>>>,
    pub kind: FeedKind,
    /// With folders replaced by their files.
    pub files: Vec<PathBuf>,
    pub progress: ProgressBar,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FeedKind {
    /// One invocation.
    Single,
    /// Files that have all been read, so that a bad one leaves no partial results.
    Several,
    /// Folders, whose files are read as they are needed. The rest follow a bad one.
    Batch,
    Stream,
}

#[derive(Serialize)]
pub struct BadFile {
    pub input: String,
    pub error: String,
}

impl BadFile {
    fn new(path: &Path, error: impl ToString) -> Self {
        let input = if path == STANDARD_INPUT { "standard input".into() } else { path.display().to_string() };
        Self { input, error: error.to_string() }
    }
}

impl From<BadFile> for Failure {
    fn from(bad: BadFile) -> Self {
        Self::bad_file(bad.input.as_ref(), bad.error)
    }
}

/// Seeded groups without end.
pub fn random_groups(seed: u64, model: &Model, tensors: &[TensorInfo]) -> impl Iterator<Item = Result<Group, Failure>> {
    let mut random = RandomTensors::new(seed);
    std::iter::repeat_with(move || {
        let drawn = tensors.iter().map(|tensor| random.draw(tensor)).collect::<Result<_, _>>();
        Ok(Group { tensors: drawn.map_err(|error| Failure::bad_file(path_of(model), error))?, ..Group::default() })
    })
}

/// At least one group, for the commands that need them all at once and stop at a bad file.
pub fn read_groups(
    arguments: &InputArguments,
    model: &Model,
    inputs: &[TensorInfo],
    outputs: &[TensorInfo],
) -> Result<Vec<Group>, Failure> {
    let task = Task::recognize(model, inputs, outputs).map(|task| task.kind());
    Ok(Feed::open(arguments, model, inputs, task, false)?.groups.collect::<Result<_, _>>()?)
}

impl Feed {
    /// It yields at least one group or bad file.
    pub fn open(
        arguments: &InputArguments,
        model: &Model,
        tensors: &[TensorInfo],
        task: Option<TaskKind>,
        keeps_photos: bool,
    ) -> Result<Self, Failure> {
        let files = folders::files_within(&arguments.files)?;
        let mut dealer = Dealer {
            reader: Reader::new(model, tensors, arguments.options(task)),
            input_count: tensors.len(),
            waiting: files.iter().cloned().collect(),
            said: HashSet::new(),
            keeps_photos,
            progress: ProgressBar::hidden(),
        };
        let is_piped = files.iter().any(|file| file == STANDARD_INPUT);
        if arguments.stream.is_some() && (!is_piped || files.len() > 1) {
            return Err(Failure::usage("--stream describes standard input, so the only input must be -"));
        }
        if tensors.is_empty() && !files.is_empty() {
            return Err(Failure::bad_file(path_of(model), "the model takes no inputs"));
        }
        let mut feed = Self {
            groups: Box::new(std::iter::empty()),
            kind: FeedKind::Single,
            files,
            progress: ProgressBar::hidden(),
        };
        if feed.files.is_empty() {
            note(&format!("no input given: using random tensors (--seed {})", arguments.seed));
            feed.groups =
                Box::new(random_groups(arguments.seed, model, tensors).next().transpose()?.into_iter().map(Ok));
        } else if is_piped && feed.files.len() == 1 && is_stream(arguments)? {
            (feed.groups, feed.kind) = (Box::new(dealer.stream(arguments)?), FeedKind::Stream);
        } else if arguments.files.iter().any(|path| path.is_dir()) {
            dealer.progress = terminal::progress(feed.files.len(), "files");
            (feed.kind, feed.progress) = (FeedKind::Batch, dealer.progress.clone());
            feed.groups = Box::new(dealer.flat_map(|set| {
                let (set, bad) = set.map_or_else(|bad| (FileSet::default(), Some(bad)), |set| (set, None));
                set.into_groups().map(Ok).chain(bad.map(Err))
            }));
        } else {
            let sets = dealer.collect::<Result<Vec<_>, _>>()?;
            if sets.iter().map(FileSet::invocations).sum::<usize>() > 1 {
                feed.kind = FeedKind::Several;
            }
            feed.groups = Box::new(sets.into_iter().flat_map(FileSet::into_groups).map(Ok));
        }
        Ok(feed)
    }
}

/// Whether standard input holds raw frames, and not a file.
fn is_stream(arguments: &InputArguments) -> Result<bool, BadFile> {
    match io::stdin().lock().fill_buf().map_err(|error| BadFile::new(STANDARD_INPUT.as_ref(), error))? {
        [] => Err(BadFile::new(STANDARD_INPUT.as_ref(), "it is empty")),
        start => Ok(arguments.stream.is_some() || !has_signature(start)),
    }
}

/// Standard input as one file. Of a series of JPEG files, all but the first would be lost.
fn piped_file() -> io::Result<impl Read> {
    let mut start = Vec::new();
    io::stdin().take(8 << 20).read_to_end(&mut start)?;
    let has = |marker: &[u8]| start.windows(marker.len()).any(|bytes| bytes == marker);
    // A camera's file with a preview says so.
    if start.starts_with(b"\xff\xd8") && has(b"\xff\xd9\xff\xd8\xff") && !has(b"MPF\0") {
        return Err(io::Error::other("it holds a series of JPEG files; have ffmpeg write -f rawvideo -pix_fmt rgb24"));
    }
    Ok(io::Cursor::new(start).chain(io::stdin()))
}

/// Reads files until every input is filled, again and again.
struct Dealer {
    reader: Reader,
    input_count: usize,
    waiting: VecDeque<PathBuf>,
    said: HashSet<String>,
    keeps_photos: bool,
    progress: ProgressBar,
}

impl Dealer {
    fn stream(
        mut self,
        arguments: &InputArguments,
    ) -> Result<impl Iterator<Item = Result<Group, BadFile>> + use<>, BadFile> {
        let bad = |error| BadFile::new(STANDARD_INPUT.as_ref(), error);
        let stream = self.reader.stream(io::stdin(), arguments.stream).map_err(bad)?;
        note(&format!("reading {} from standard input (--stream changes that)", stream.description()));
        Ok(stream.enumerate().map(move |(frame, input)| {
            let input = input.map_err(bad)?;
            self.announce(&input, 0, STANDARD_INPUT.as_ref());
            let mut group = FileSet { names: vec![STANDARD_INPUT.into()], inputs: vec![input] }
                .into_groups()
                .next()
                .unwrap_or_default();
            group.source.part.get_or_insert(Part::Numbered { frame });
            Ok(group)
        }))
    }

    fn announce(&mut self, input: &Input, position: usize, path: &Path) {
        let conversion = input.conversion.as_ref().map(|conversion| format!("input {position}: {conversion}"));
        let warnings = input.warnings.iter().map(|warning| format!("warning: {}: {warning}", path.display()));
        for line in conversion.filter(|line| self.said.insert(line.clone())).into_iter().chain(warnings) {
            self.progress.suspend(|| note(&line));
        }
    }

    fn read(&mut self, path: &Path, position: usize) -> Result<Input, edgerun_tasks::Error> {
        let mut input = match path == STANDARD_INPUT {
            true => self.reader.read(piped_file()?, position)?,
            false => self.reader.read(File::open(path)?, position)?,
        };
        self.announce(&input, position, path);
        if let (Origin::Picture { photo, .. }, false) = (&mut input.origin, self.keeps_photos) {
            *photo = None;
        }
        Ok(input)
    }

    fn take_file(&mut self) -> Option<PathBuf> {
        self.waiting.pop_front().inspect(|_| self.progress.inc(1))
    }

    fn fill(&mut self, first: PathBuf) -> Result<FileSet, BadFile> {
        let (mut set, mut position, mut path) = (FileSet::default(), 0, first);
        loop {
            let input = self.read(&path, position);
            let counts = |input: &Input| [set.invocations(), input.invocations()];
            let input = input.map_err(|error| error.to_string()).and_then(|input| match counts(&input) {
                [before, own] if before.min(own) > 1 && own != before => {
                    Err(format!("it is for {own} invocations, and the file before it for {before}"))
                }
                _ => Ok(input),
            });
            let input = input.map_err(|error| {
                // The next group must begin in the right place.
                if path.extension().is_none_or(|extension| extension != "npz") {
                    (position + 1..self.input_count).for_each(|_| drop(self.take_file()));
                }
                BadFile::new(&path, error)
            })?;
            position += input.tensors(0).len();
            set.names.push(path.display().to_string());
            set.inputs.push(input);
            if position == self.input_count {
                return Ok(set);
            }
            let (needed, given) = (counted(self.input_count, "input"), counted(position, "file"));
            path = self
                .take_file()
                .ok_or_else(|| BadFile::new(&path, format!("the model takes {needed} at a time, and got {given}")))?;
        }
    }
}

impl Iterator for Dealer {
    type Item = Result<FileSet, BadFile>;

    fn next(&mut self) -> Option<Self::Item> {
        self.take_file().map(|first| self.fill(first))
    }
}
