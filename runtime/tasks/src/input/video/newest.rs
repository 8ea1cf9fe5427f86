//! Keeps up with a camera that is faster than the model.

use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::{Shot, Video};
use crate::Error;
use crate::input::Input;
use crate::input::picture::PixelFormat;

/// A thread reads frames as they come, and each replaces the one that is waiting. Only those that are taken are decoded.
pub(in crate::input) struct Newest {
    shared: Arc<Shared>,
    format: Arc<PixelFormat>,
    pub(in crate::input) description: String,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Option<Shot>,
    dropped: usize,
    /// How the source has ended, if it has.
    end: Option<Result<(), Error>>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It stops when nobody else has a use for the frames.
    fn read(self: &Arc<Self>, mut video: Video, source: &mut dyn Read) -> Result<(), Error> {
        while let Some(shot) = video.next(source)?.filter(|_| Arc::strong_count(self) > 1) {
            let state = &mut *self.lock();
            state.dropped += usize::from(state.waiting.replace(shot).is_some());
            self.changed.notify_one();
        }
        Ok(())
    }
}

impl Newest {
    pub(in crate::input) fn start(video: Video, mut source: impl Read + Send + 'static) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let newest =
            Self { shared: Arc::clone(&shared), format: Arc::clone(&video.format), description: video.description() };
        thread::Builder::new().name("edgerun camera".into()).spawn(move || {
            let end = shared.read(video, &mut source);
            shared.lock().end = Some(end);
            shared.changed.notify_one();
        })?;
        Ok(newest)
    }

    pub(in crate::input) fn next(&mut self) -> Result<Option<Input>, Error> {
        let is_idle = |state: &mut State| state.waiting.is_none() && state.end.is_none();
        let mut state =
            self.shared.changed.wait_while(self.shared.lock(), is_idle).unwrap_or_else(PoisonError::into_inner);
        let Some(mut shot) = state.waiting.take() else {
            return state.end.replace(Ok(())).unwrap_or(Ok(())).map(|()| None);
        };
        shot.position.dropped = Some(state.dropped);
        drop(state);
        shot.into_input(&self.format).map(Some)
    }
}
