//! The good groups of a feed, at the pace that was asked for.

use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use crate::failure::Failure;
use crate::inputs::{BadFile, Feed, FeedKind, Group};
use crate::interrupt;
use crate::terminal::{counted, note};

/// A camera can send bad frames for weeks, so only the first are kept for the JSON.
const MAX_LISTED_FRAMES: usize = 1000;

pub struct Supply<'a> {
    feed: Feed<'a>,
    interval: Option<Duration>,
    /// The group that waits for the interval to pass, and since when.
    waiting: Option<(Group, Instant)>,
    has_begun: bool,
    pub errors: Vec<BadFile>,
    bad_frames: usize,
}

impl<'a> Supply<'a> {
    pub fn new(feed: Feed<'a>, interval: Option<Duration>) -> Self {
        Self { feed, interval, waiting: None, has_begun: false, errors: Vec::new(), bad_frames: 0 }
    }

    /// Like [`Feed::poll`].
    pub fn poll(&mut self, may_wait: bool) -> Poll<Option<Group>> {
        while self.waiting.is_none() {
            match std::task::ready!(self.feed.poll(may_wait)) {
                Some(Ok(group)) => self.waiting = Some((group, Instant::now())),
                Some(Err(bad)) => self.note_error(bad),
                None => return Poll::Ready(None),
            }
        }
        if let Some((interval, (_, since))) = self.interval.filter(|_| self.has_begun).zip(self.waiting.as_ref()) {
            while let Some(left) = interval.checked_sub(since.elapsed()) {
                if interrupt::has_come() {
                    return Poll::Ready(None);
                }
                if !may_wait {
                    return Poll::Pending;
                }
                thread::sleep(left.min(interrupt::POLLING_PERIOD));
            }
        }
        self.has_begun = true;
        Poll::Ready(self.waiting.take().map(|(group, _)| group))
    }

    fn note_error(&mut self, bad: BadFile) {
        if bad.is_frame || self.feed.kind == FeedKind::Batch {
            self.feed.progress.suspend(|| note(&format!("error: {}: {}", bad.input, bad.error)));
        }
        self.bad_frames += usize::from(bad.is_frame);
        if !bad.is_frame || self.bad_frames <= MAX_LISTED_FRAMES {
            self.errors.push(bad);
        }
    }

    /// Fails if a file or a frame was bad.
    pub fn verdict(mut self) -> Result<(), Failure> {
        self.errors.retain(|bad| !bad.is_frame);
        match self.errors.len() {
            0 if self.bad_frames > 0 => {
                Err(Failure::bad_files(format!("{} could not be used", counted(self.bad_frames, "frame"))))
            }
            bad @ 1.. if self.feed.kind == FeedKind::Batch => Err(Failure::bad_files(format!(
                "{bad} of {} could not be used",
                counted(self.feed.files().len(), "file")
            ))),
            _ => self.errors.pop().map_or(Ok(()), |bad| Err(bad.into())),
        }
    }
}
