//! Works on several inputs at once, and answers in their order.
//!
//! Readers decode and resize, a source each. One driver takes their jobs in order, keeps the devices full, and sends the
//! predictions back. Every queue between them is short, so a slow caller holds all of them back.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::mpsc::{
    Receiver, RecvTimeoutError, Sender, SyncSender, TryRecvError, TrySendError, channel, sync_channel,
};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::source::{Content, Job, Source};
use super::{Prediction, Predictor};
use crate::{Error, RawSound, Reader, StreamFormat};

const QUEUE_LENGTH: usize = 2;
/// How long the caller waits for a prediction before it offers a chunk of sound again.
const RETRY_PERIOD: Duration = Duration::from_millis(1);
/// How long the second source waits for the first prediction. Until then, nothing shows whether the sources are slow.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

type Jobs = Receiver<Result<Job, Error>>;
type Order = (Source<'static>, SyncSender<Result<Job, Error>>);
/// To the readers, and to the driver.
type Queues = (Sender<Order>, Sender<Jobs>);

enum Event {
    Answered(Box<Result<Prediction, Error>>),
    /// All jobs of a source have been handed to a device.
    SourceEnded,
}

/// The iterator of [`Predictor::stream`].
pub struct Predictions<I> {
    /// None once they have ended.
    sources: Option<I>,
    queues: Option<Queues>,
    events: Receiver<Event>,
    /// The sources that are being read, and the most that may be.
    open: usize,
    most_open: usize,
    /// The sound that further samples are added to, and a chunk that it has had no room for.
    sound: Option<(RawSound, SyncSender<Vec<u8>>)>,
    waiting_chunk: Option<Vec<u8>>,
    /// How long the model took for the latest prediction.
    model_time: Option<Duration>,
    /// No source is taken before then, unless a prediction comes.
    patient_until: Option<Instant>,
}

impl<I: Iterator<Item: Into<Source<'static>>>> Predictions<I> {
    pub(super) fn start(predictor: Predictor, readers: usize, sources: I) -> Result<Self, Error> {
        let (queues, events) = start_threads(predictor, readers)?;
        let most_open = readers + 1;
        Ok(Self {
            sources: Some(sources),
            queues: Some(queues),
            events,
            open: 0,
            most_open,
            sound: None,
            waiting_chunk: None,
            model_time: None,
            patient_until: None,
        })
    }

    /// Taking a source may wait for a camera, and no prediction can be given meanwhile. So if the sources come more
    /// slowly than the model works, a prediction is waited for first.
    fn take_source_and_pace(&mut self) {
        let start = Instant::now();
        self.take_source();
        let waited = start.elapsed();
        let patience = match self.model_time {
            None if self.sound.is_none() => Some(FIRST_PATIENCE),
            model_time => (waited > model_time.unwrap_or_default()).then_some(waited / 2),
        };
        self.patient_until = patience.map(|patience| Instant::now() + patience);
    }

    fn take_source(&mut self) {
        match self.sources.as_mut().and_then(Iterator::next).map(|source| source.into().0) {
            None => (self.sources, self.queues, self.sound) = (None, None, None),
            Some(Content::Samples(chunk, format)) => {
                if self.sound.as_ref().is_none_or(|(own, _)| *own != format) {
                    let (sender, chunks) = sync_channel(QUEUE_LENGTH);
                    self.sound = Some((format, sender));
                    let pipe = Chunks { chunks: chunks.into(), rest: VecDeque::new() };
                    self.order(Source::pipe(pipe, Some(StreamFormat::Sound(format))));
                }
                self.waiting_chunk = Some(chunk);
            }
            Some(other) => {
                self.sound = None;
                self.order(Source(other));
            }
        }
    }

    fn order(&mut self, source: Source<'static>) {
        let (sender, jobs) = sync_channel(QUEUE_LENGTH);
        // If a thread has gone, the events end.
        if self
            .queues
            .as_ref()
            .is_some_and(|(readers, driver)| readers.send((source, sender)).is_ok() && driver.send(jobs).is_ok())
        {
            self.open += 1;
        }
    }

    fn longest_wait(&self) -> Duration {
        match self.patient_until {
            _ if self.waiting_chunk.is_some() => RETRY_PERIOD,
            Some(until) => until.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        }
    }

    /// Does one thing that needs no prediction to be taken first, if there is any.
    fn feed(&mut self) -> bool {
        if let Some((chunk, (_, sound))) = self.waiting_chunk.take().zip(self.sound.as_ref()) {
            if let Err(TrySendError::Full(chunk)) = sound.try_send(chunk) {
                self.waiting_chunk = Some(chunk);
            }
            return self.waiting_chunk.is_none();
        }
        // An open sound ends only when the next source has been seen.
        let has_room =
            self.sources.is_some() && self.open - usize::from(self.sound.is_some()).min(self.open) < self.most_open;
        let may_take = has_room && self.patient_until.is_none();
        if may_take {
            self.take_source_and_pace();
        }
        may_take
    }
}

impl<I: Iterator<Item: Into<Source<'static>>>> Iterator for Predictions<I> {
    type Item = Result<Prediction, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // What is ready goes first, since taking a source may wait for a camera.
            let event = match self.events.try_recv() {
                Ok(event) => event,
                Err(TryRecvError::Disconnected) => return None,
                Err(TryRecvError::Empty) if self.feed() => continue,
                Err(TryRecvError::Empty) => match self.events.recv_timeout(self.longest_wait()) {
                    Err(RecvTimeoutError::Timeout) => {
                        self.patient_until.take_if(|until| *until <= Instant::now());
                        continue;
                    }
                    other => other.ok()?,
                },
            };
            match event {
                Event::Answered(prediction) => {
                    self.model_time = Some((*prediction).as_ref().map_or(Duration::ZERO, Prediction::duration));
                    self.patient_until = None;
                    return Some(*prediction);
                }
                Event::SourceEnded => self.open -= 1,
            }
        }
    }
}

/// Each thread ends when its queue is closed, or when nobody takes what it makes.
fn start_threads(predictor: Predictor, readers: usize) -> io::Result<(Queues, Receiver<Event>)> {
    let (to_readers, orders) = channel();
    let orders = Arc::new(Mutex::new(orders));
    for _ in 0..readers {
        let (orders, reader) = (Arc::clone(&orders), predictor.reader().clone());
        thread::Builder::new().name("edgerun reader".into()).spawn(move || read(&orders, &reader))?;
    }
    let (to_driver, sources) = channel();
    let (sender, events) = sync_channel(QUEUE_LENGTH);
    thread::Builder::new().name("edgerun driver".into()).spawn(move || drive(predictor, &sources, &sender))?;
    Ok(((to_readers, to_driver), events))
}

fn read(orders: &Mutex<Receiver<Order>>, reader: &Reader) {
    let next_order = || orders.lock().unwrap_or_else(PoisonError::into_inner).recv();
    while let Ok((source, sender)) = next_order() {
        match source.open(reader) {
            Ok(mut jobs) => _ = jobs.all(|job| sender.send(job).is_ok()),
            Err(error) => _ = sender.send(Err(error)),
        }
    }
}

/// It waits for input only while no device has work.
fn drive(mut predictor: Predictor, sources: &Receiver<Jobs>, events: &SyncSender<Event>) -> Option<()> {
    fn next<T>(queue: &Receiver<T>, may_wait: bool) -> Result<T, TryRecvError> {
        if may_wait { queue.recv().map_err(|_| TryRecvError::Disconnected) } else { queue.try_recv() }
    }
    let answer = |outcome| events.send(Event::Answered(Box::new(outcome))).ok();
    let mut current: Option<Jobs> = None;
    let mut count = 0;
    loop {
        let is_idle = predictor.engine().pending() == 0;
        if current.is_none() {
            current = next(sources, is_idle).ok();
        }
        match current.as_ref().filter(|_| !predictor.engine().is_full()).map(|jobs| next(jobs, is_idle)) {
            Some(Ok(job)) => {
                let submitted = job.and_then(|mut job| {
                    job.context.number(count);
                    job.submit_to(&mut predictor)
                });
                count += 1;
                if let Err(error) = submitted {
                    // An error keeps its place in the order.
                    std::iter::from_fn(|| predictor.receive(None)).try_for_each(answer)?;
                    answer(Err(error))?;
                }
            }
            Some(Err(TryRecvError::Disconnected)) => {
                current = None;
                events.send(Event::SourceEnded).ok()?;
            }
            // With nothing pending, this is the end of the sources.
            Some(Err(TryRecvError::Empty)) | None => answer(predictor.receive(None)?)?,
        }
    }
}

/// Chunks of samples as one pipe. The mutex only makes it `Sync`.
struct Chunks {
    chunks: Mutex<Receiver<Vec<u8>>>,
    rest: VecDeque<u8>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let chunks = self.chunks.get_mut().unwrap_or_else(PoisonError::into_inner);
        if self.rest.is_empty() {
            self.rest = chunks.iter().find(|chunk| !chunk.is_empty()).unwrap_or_default().into();
        }
        self.rest.read(buffer)
    }
}
