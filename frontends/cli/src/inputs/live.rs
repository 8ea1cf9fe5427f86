//! Reads on a thread of its own. Waiting for a pipe then holds up neither an answer nor Ctrl-C, and the next frame of a
//! video is decoded during an inference.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use super::bad_file::BadFile;
use super::dealer::Dealer;
use super::group::Group;
use crate::failure::Failure;

/// How many groups are read before they are asked for. The writer is held back beyond that.
const READ_AHEAD: usize = 3;

pub(super) struct Live {
    requests: Sender<()>,
    groups: Receiver<Option<Result<Group, BadFile>>>,
    /// The requests that have not been answered, and how many there should be while the caller waits.
    open_requests: usize,
    depth: usize,
}

impl Live {
    /// If the dealer `drops_late_frames`, nothing is read ahead, since a frame would grow old while it waited.
    pub(super) fn start(mut dealer: Dealer, drops_late_frames: bool) -> Result<Self, Failure> {
        let (requests, asked) = channel();
        let (sender, groups) = channel();
        let read = move || {
            for () in asked {
                let group = dealer.next();
                let is_last = group.is_none();
                if sender.send(group).is_err() || is_last {
                    break;
                }
            }
        };
        let started = thread::Builder::new().name("input".into()).spawn(read);
        started.map_err(|error| Failure::usage(format!("cannot start a thread for the input: {error}")))?;
        Ok(Self { requests, groups, open_requests: 0, depth: if drops_late_frames { 1 } else { 1 + READ_AHEAD } })
    }

    /// The next group or the end, if either comes within `patience`.
    pub(super) fn poll(&mut self, patience: Duration) -> Poll<Option<Result<Group, BadFile>>> {
        while self.open_requests < self.depth && self.requests.send(()).is_ok() {
            self.open_requests += 1;
        }
        match self.groups.recv_timeout(patience) {
            Ok(group) => {
                self.open_requests -= 1;
                Poll::Ready(group)
            }
            Err(RecvTimeoutError::Timeout) => Poll::Pending,
            Err(RecvTimeoutError::Disconnected) => {
                Poll::Ready(Some(Err(BadFile::new("the input".as_ref(), "its reader failed"))))
            }
        }
    }
}
