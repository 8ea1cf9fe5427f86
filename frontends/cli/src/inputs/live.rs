//! Reads from a pipe on a thread of its own, so that waiting for it holds up neither an answer nor Ctrl-C.

use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use super::bad_file::BadFile;
use super::dealer::Dealer;
use super::group::Group;
use crate::failure::Failure;

/// How many groups wait to be taken. The writer is held back beyond that, and none is dropped.
const QUEUE_LENGTH: usize = 2;

pub(super) struct Live(Receiver<Option<Result<Group, BadFile>>>);

impl Live {
    pub(super) fn start(dealer: Dealer) -> Result<Self, Failure> {
        let (sender, receiver) = sync_channel(QUEUE_LENGTH);
        let read = move || dealer.map(Some).chain([None]).all(|group| sender.send(group).is_ok());
        let started = thread::Builder::new().name("input".into()).spawn(read);
        started.map_err(|error| Failure::usage(format!("cannot start a thread for the input: {error}")))?;
        Ok(Self(receiver))
    }

    /// The next group or the end, if either comes within `patience`.
    pub(super) fn poll(&self, patience: Duration) -> Poll<Option<Result<Group, BadFile>>> {
        match self.0.recv_timeout(patience) {
            Ok(group) => Poll::Ready(group),
            Err(RecvTimeoutError::Timeout) => Poll::Pending,
            Err(RecvTimeoutError::Disconnected) => {
                Poll::Ready(Some(Err(BadFile { input: "the input".into(), error: "its reader failed".into() })))
            }
        }
    }
}
