//! Hands out the groups of a command line, and holds only a bounded number of them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::task::Poll;
use std::time::Duration;

use edgerun::{Model, TensorInfo};
use edgerun_tasks::{Predictor, Reader, TaskKind};
use indicatif::ProgressBar;

use super::arguments::InputArguments;
use super::bad_file::BadFile;
use super::dealer::{Dealer, Deck, is_pipe};
use super::folders;
use super::group::{Group, Media};
use super::live::Live;
use super::random::random_groups;
use crate::failure::Failure;
use crate::interrupt;
use crate::loaded::path_of;
use crate::terminal::{self, note};

/// The most memory that groups take while they wait for their turn.
pub const MAX_HELD_BYTES: usize = 32 << 20;
/// What a photo's file is reckoned at, where it is kept for drawing.
const PHOTO_BYTES: usize = 8 << 20;
/// What the message about one is reckoned at.
const BAD_FRAME_BYTES: usize = 512;
/// How long a pipe gets to show whether its first row or window is its only one.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Feed<'a> {
    pub kind: FeedKind,
    /// How many groups there are, where that is known.
    pub invocations: Option<usize>,
    /// It counts the files of folders.
    pub progress: ProgressBar,
    arguments: &'a InputArguments,
    deck: Deck,
    /// What has been read ahead, and then the rest.
    ready: VecDeque<Result<Group, BadFile>>,
    rest: Rest,
    /// What the groups so far were made from, until the options for other media have been warned of.
    media: Option<Media>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FeedKind {
    /// One invocation.
    Single,
    /// Several invocations, which end at a bad file.
    Several,
    /// One of those two, from a pipe that has not shown which yet.
    Undecided,
    /// Folders. The other files follow a bad one.
    Batch,
    /// The frames of a pipe.
    Stream,
}

enum Rest {
    Files(Box<Dealer>),
    Live(Live),
    Nothing,
}

impl<'a> Feed<'a> {
    /// It yields at least one group or bad file. Files that are named one by one have been checked when it returns.
    pub fn open(
        arguments: &'a InputArguments,
        model: &Model,
        tensors: &[TensorInfo],
        task: Option<TaskKind>,
    ) -> Result<Self, Failure> {
        Self::with_reader(arguments, model, tensors, Reader::new(model, tensors, arguments.options(task)), false)
    }

    /// Like [`open`](Self::open), with the inputs converted as `predictor` needs them.
    pub fn for_predictor(
        arguments: &'a InputArguments,
        predictor: &Predictor,
        keeps_photos: bool,
    ) -> Result<Self, Failure> {
        let engine = predictor.engine();
        Self::with_reader(arguments, engine.first(), engine.inputs(), predictor.reader().clone(), keeps_photos)
    }

    /// Like [`open`](Self::open), with the inputs converted by `reader`.
    pub fn with_reader(
        arguments: &'a InputArguments,
        model: &Model,
        tensors: &[TensorInfo],
        reader: Reader,
        keeps_photos: bool,
    ) -> Result<Self, Failure> {
        arguments.check()?;
        if tensors.is_empty() && !arguments.files.is_empty() {
            return Err(Failure::bad_file(path_of(model), "the model takes no inputs"));
        }
        let deck = Deck {
            reader,
            input_count: tensors.len(),
            files: folders::files_within(&arguments.files)?.into(),
            stream: arguments.stream,
            drops_late_frames: arguments.live,
            keeps_photos,
        };
        let has_folders = arguments.files.iter().any(|path| path.is_dir());
        let mut feed = Self {
            kind: if has_folders { FeedKind::Batch } else { FeedKind::Single },
            invocations: None,
            progress: if has_folders { terminal::progress(deck.files.len(), "files") } else { ProgressBar::hidden() },
            arguments,
            deck,
            ready: VecDeque::new(),
            rest: Rest::Nothing,
            media: Some(Media::default()),
        };
        let dealer = feed.deck.deal(feed.progress.clone());
        if arguments.files.is_empty() {
            note(&format!("no input given: using random tensors (--seed {})", arguments.seed()));
            feed.ready.extend(random_groups(arguments, model, tensors).next().transpose()?.map(Ok));
        } else if has_folders {
            feed.rest =
                if feed.is_live() { Rest::Live(Live::start(dealer, false)?) } else { Rest::Files(dealer.into()) };
        } else if feed.is_live() {
            feed.start_live(dealer)?;
        } else {
            feed.read_ahead(dealer)?;
        }
        Ok(feed)
    }

    /// With folders replaced by their files.
    pub fn files(&self) -> &[PathBuf] {
        &self.deck.files
    }

    /// Whether an input can be read only once, and may keep its reader waiting.
    pub fn is_live(&self) -> bool {
        self.arguments.files.iter().any(|path| is_pipe(path))
    }

    /// Its groups again from the start, unless it [is live](Self::is_live).
    pub fn again(&self) -> Dealer {
        self.deck.deal_silently()
    }

    /// A bad file must leave no partial results. If the groups are too many to hold, the files are read twice.
    fn read_ahead(&mut self, mut dealer: Dealer) -> Result<(), Failure> {
        let mut bytes = 0;
        while let Some(next) = dealer.next() {
            let group = match next {
                Err(bad) if !bad.is_frame => return Err(bad.into()),
                other => self.ready.push_back_mut(other).as_ref().ok(),
            };
            let has_photo = group.is_some_and(|group| group.context.photo.is_some());
            bytes += group.map_or(BAD_FRAME_BYTES, Group::bytes) + if has_photo { PHOTO_BYTES } else { 0 };
            // A video's first answer should not wait for its later frames.
            let is_video = group.is_some_and(|group| group.media.has_video);
            if bytes > MAX_HELD_BYTES || is_video && self.ready.len() > 1 {
                self.invocations = Some(self.deck.check(terminal::progress(self.files().len(), "files checked"))?);
                self.rest = if is_video { Rest::Live(Live::start(dealer, false)?) } else { Rest::Files(dealer.into()) };
                break;
            }
        }
        if *self.invocations.get_or_insert(self.ready.len()) > 1 {
            self.kind = FeedKind::Several;
        }
        Ok(())
    }

    /// Waits for the first group, which shows what kind of feed it is.
    fn start_live(&mut self, dealer: Dealer) -> Result<(), Failure> {
        let mut live = Live::start(dealer, self.arguments.live)?;
        let Poll::Ready(Some(first)) = live.poll(Duration::MAX) else { unreachable!("a file has a part, or an error") };
        let (is_streamed, is_last) = match first {
            Ok(ref group) => (group.is_streamed, group.is_last),
            Err(ref bad) if bad.is_frame => (true, false),
            Err(bad) => return Err(bad.into()),
        };
        let second = match (is_streamed, is_last) {
            (true, _) => Poll::Pending,
            (false, true) => Poll::Ready(None),
            (false, false) => live.poll(PATIENCE),
        };
        self.kind = match second {
            Poll::Pending if is_streamed => FeedKind::Stream,
            Poll::Pending => FeedKind::Undecided,
            Poll::Ready(Some(_)) => FeedKind::Several,
            Poll::Ready(None) => FeedKind::Single,
        };
        self.ready.push_back(first);
        if let Poll::Ready(Some(second)) = second {
            self.ready.push_back(second);
        }
        if self.kind != FeedKind::Single {
            self.rest = Rest::Live(live);
        }
        Ok(())
    }

    /// The next group, or the end, which Ctrl-C brings on too. Unless it `may_wait`, a pipe with nothing yet is pending.
    pub fn poll(&mut self, may_wait: bool) -> Poll<Option<Result<Group, BadFile>>> {
        let next = loop {
            let next = match (self.ready.pop_front(), &mut self.rest) {
                (Some(group), _) => Poll::Ready(Some(group)),
                (None, Rest::Files(dealer)) => Poll::Ready(dealer.next()),
                (None, Rest::Live(live)) => {
                    live.poll(if may_wait { interrupt::POLLING_PERIOD } else { Duration::ZERO })
                }
                (None, Rest::Nothing) => Poll::Ready(None),
            };
            match next {
                // The writer of a pipe has been interrupted too, and its last frame is cut short through no fault.
                _ if interrupt::has_come() => return Poll::Ready(None),
                Poll::Ready(next) => break next,
                Poll::Pending if may_wait => {}
                Poll::Pending => return Poll::Pending,
            }
        };
        match &next {
            Some(Ok(group)) => self.note_media(group),
            Some(Err(bad)) if bad.is_frame || self.kind == FeedKind::Batch => {}
            Some(Err(_)) => self.end(),
            None => {
                self.warn_of_unused_options();
                self.end();
            }
        }
        Poll::Ready(next)
    }

    fn end(&mut self) {
        self.ready.clear();
        self.rest = Rest::Nothing;
        self.media = None;
    }

    fn note_media(&mut self, group: &Group) {
        self.media.iter_mut().for_each(|media| media.add(group.media));
        // No other files will follow, and the end of these may be far off.
        if group.context.inputs.len() == self.files().len() {
            self.warn_of_unused_options();
        }
    }

    fn warn_of_unused_options(&mut self) {
        if let Some(media) = self.media.take() {
            self.progress.suspend(|| self.arguments.warn_of_unused(media, self.is_live()));
        }
    }
}

/// It passes over a bad frame, with a warning.
impl Iterator for Feed<'_> {
    type Item = Result<Group, BadFile>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.poll(true) {
                Poll::Ready(Some(Err(bad))) if bad.is_frame => note(&format!("warning: {}: {}", bad.input, bad.error)),
                Poll::Ready(next) => return next,
                Poll::Pending => unreachable!("it may wait"),
            }
        }
    }
}
