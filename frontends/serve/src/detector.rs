//! One loaded model, and the thread that feeds its devices.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edgerun::{Device, Health, Model, Options, TensorInfo};
use edgerun_session::Pipeline;
use edgerun_tasks::{Context, Engine, Findings, Predictor, PredictorOptions, Selection, Task, TaskKind};

use crate::frame::{Encoding, FrameFormat};
use crate::log::{Period, Refusals, TIMEOUT_SETTING};
use crate::metrics::{Answered, Protocol};
use crate::protocol::{Client, Data, ROWS};
use crate::queue::{Dropped, Queue, Waiting};
use crate::socket::MAX_CONNECTIONS;
use crate::{Error, Settings, lock};

/// Frigate's `request_timeout_ms`, unless that is set.
const USUAL_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_WAITING_BYTES: usize = 64 << 20;
const LEAST_WAITING: usize = 64;
const RECHECK: Duration = Duration::from_millis(10);
/// How old the sticks' temperatures and resets in the metrics can be.
const BETWEEN_READINGS: Duration = Duration::from_secs(5);

pub(crate) struct Detector {
    pub(crate) task: TaskKind,
    pub(crate) devices: Vec<Device>,
    /// Whether a stick could run it.
    pub(crate) wants_sticks: bool,
    format: FrameFormat,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    /// With whether more frames can come.
    queue: Mutex<(Queue<Job>, bool)>,
    changed: Condvar,
    refusals: Arc<Refusals>,
}

struct Job {
    client: Client,
    tensor: Data,
    encoding: Encoding,
    received: Instant,
}

impl Waiting for Job {
    fn received(&self) -> Instant {
        self.received
    }

    fn abandoned(&self) -> Option<Instant> {
        self.client.peer.closed()
    }

    fn last_turn(&self) -> Option<Instant> {
        *lock(&self.client.peer.last_turn)
    }

    fn take_turn(&self, now: Instant) {
        *lock(&self.client.peer.last_turn) = Some(now);
    }

    fn has_the_client_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.client.peer, &other.client.peer)
    }
}

/// What `model` detects with, and the pictures that it takes.
pub(crate) fn recognize(
    model: &Model,
    inputs: &[TensorInfo],
    outputs: &[TensorInfo],
) -> Result<(Task, FrameFormat), Error> {
    let task =
        Task::recognize(model, inputs, outputs).or_else(|| Task::of_kind(TaskKind::Ssd, model, inputs, outputs).ok());
    let task = task.filter(|task| matches!(task.kind(), TaskKind::Ssd | TaskKind::Yolo));
    let format = task.as_ref().and_then(|task| FrameFormat::new(model, inputs, task.kind()));
    task.zip(format).ok_or_else(|| {
        let [inputs, outputs] =
            [inputs, outputs].map(|list| Vec::from_iter(list.iter().take(8).map(TensorInfo::to_string)).join(", "));
        Error::NotADetector(format!("takes {inputs} and gives {outputs}"))
    })
}

impl Detector {
    /// Loads `model` on every stick, or else on the CPU, and warms it up.
    pub(crate) fn start(
        model: &Model,
        options: &Options,
        settings: &Settings,
        refusals: &Arc<Refusals>,
    ) -> Result<Self, Error> {
        let mut pipeline = Pipeline::pool(model, &edgerun::with_drivers(options))?;
        let (task, format) = recognize(model, pipeline.inputs(), pipeline.outputs())?;
        let WarmedUp { sessions, is_on_twin } = warm_up(&mut pipeline, model)?;
        let devices = pipeline.devices().to_vec();

        let mut selection = Selection::default();
        selection.top = Some(ROWS);
        selection.threshold = settings.threshold;
        // Each of Frigate's detectors has one frame under way, so only a flood fills the queue.
        let capacity =
            (MAX_WAITING_BYTES / pipeline.inputs()[0].byte_count().max(1)).clamp(LEAST_WAITING, MAX_CONNECTIONS);
        let queue = Mutex::new((Queue::new(capacity, settings.max_wait), true));
        let shared = Arc::new(Shared { queue, changed: Condvar::new(), refusals: Arc::clone(refusals) });
        let kind = task.kind();
        let engine = Engine::of_pipeline(std::slice::from_ref(model), pipeline);
        let predictor = Predictor::with_engine(engine, &PredictorOptions::new().task(kind).selection(selection));
        let feeder = Feeder {
            predictor: predictor.map_err(|error| Error::NotADetector(error.to_string()))?,
            sessions,
            format: format.clone(),
            running: VecDeque::new(),
            period: Period::default(),
            has_warned_of_time: false,
            next_reading: settings.http.is_some().then(Instant::now),
            shared: Arc::clone(&shared),
        };
        let interval = settings.log_interval;
        let thread = thread::Builder::new().name("edgerun detector".into()).spawn(move || feeder.work(interval));
        Ok(Self {
            task: kind,
            wants_sticks: is_on_twin || devices.iter().any(Device::is_accelerator),
            devices,
            format,
            shared,
            thread: Some(thread.map_err(edgerun::Error::Spawn)?),
        })
    }

    /// Queues a request, or hands its client back with the reason why not.
    pub(crate) fn submit(
        &self,
        client: Client,
        shape: &[usize],
        dtype: &str,
        tensor: Data,
    ) -> Option<(Client, String)> {
        let encoding = match self.format.check(shape, dtype, tensor.bytes().len()) {
            Ok(_) if self.thread.as_ref().is_none_or(JoinHandle::is_finished) => {
                return Some((client, "the detector has stopped".into()));
            }
            Ok(encoding) => encoding,
            Err(cause) => return Some((client, cause)),
        };
        let now = Instant::now();
        let dropped = lock(&self.shared.queue).0.add(Job { client, tensor, encoding, received: now }, now);
        self.shared.changed.notify_one();
        dropped.into_iter().for_each(|(job, reason)| self.shared.refusals.drop_frame(job.client, reason));
        None
    }
}

/// Waits until every queued request has its reply.
impl Drop for Detector {
    fn drop(&mut self) {
        lock(&self.shared.queue).1 = false;
        self.shared.changed.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct WarmedUp {
    /// The frames that can be computed at once.
    sessions: usize,
    is_on_twin: bool,
}

/// Keeps every device busy once, so that sticks hold the weights.
fn warm_up(pipeline: &mut Pipeline, model: &Model) -> Result<WarmedUp, edgerun::Error> {
    let black = [vec![0; pipeline.inputs()[0].byte_count()]];
    while !pipeline.is_full() {
        pipeline.submit(&black)?;
    }
    // A pipeline takes one frame more, which would only wait where it can no longer be dropped.
    let sessions = (pipeline.pending() - 1).max(1);
    let mut is_on_twin = false;
    while let Some(answer) = pipeline.receive() {
        is_on_twin |= answer?.stages().iter().any(|stage| stage.model.id() != model.id());
    }
    Ok(WarmedUp { sessions, is_on_twin })
}

struct Feeder {
    predictor: Predictor,
    sessions: usize,
    format: FrameFormat,
    /// The frames in the pipeline, and when each was started.
    running: VecDeque<(Job, Instant)>,
    period: Period,
    has_warned_of_time: bool,
    /// When to read the sticks' health for the metrics, if those are served.
    next_reading: Option<Instant>,
    shared: Arc<Shared>,
}

impl Feeder {
    fn work(mut self, log_interval: Duration) {
        let mut logged = Instant::now();
        let until_due = |logged: Instant| log_interval.saturating_sub(logged.elapsed()).min(BETWEEN_READINGS);
        self.read_health_if_due();
        while !self.running.is_empty() || self.await_frame(until_due(logged)) {
            while self.running.len() < self.sessions
                && let Some(job) = self.next_frame()
            {
                self.begin(job);
            }
            self.finish_oldest();
            self.read_health_if_due();
            if logged.elapsed() >= log_interval {
                let line = std::mem::take(&mut self.period).line(&self.shared.refusals, &self.health());
                tracing::info!("{line}");
                logged = Instant::now();
            }
        }
    }

    fn health(&self) -> Vec<Health> {
        self.predictor.engine().pipeline().map_or_else(Vec::new, Pipeline::health)
    }

    fn read_health_if_due(&mut self) {
        if self.next_reading.is_some_and(|due| due <= Instant::now()) {
            for stick in self.health() {
                self.shared.refusals.metrics.note_health(&stick.device, stick.resets, stick.temperature.ok());
            }
            self.next_reading = Some(Instant::now() + BETWEEN_READINGS);
        }
    }

    /// Waits up to `timeout` for a frame to start, and tells whether there is one or may yet be.
    fn await_frame(&self, timeout: Duration) -> bool {
        let state = lock(&self.shared.queue);
        // Nothing announces that a frame which was passed over has become due, or been abandoned.
        let was_empty = state.0.is_empty();
        let timeout = if was_empty { timeout } else { timeout.min(RECHECK) };
        let is_idle = |(queue, is_open): &mut (Queue<Job>, bool)| match was_empty {
            true => queue.is_empty() && *is_open,
            false => !queue.has_next(Instant::now()),
        };
        let waited = self.shared.changed.wait_timeout_while(state, timeout, is_idle);
        let (queue, is_open) = &*waited.unwrap_or_else(PoisonError::into_inner).0;
        *is_open || !queue.is_empty()
    }

    fn next_frame(&self) -> Option<Job> {
        let (dropped, next) = {
            let queue = &mut lock(&self.shared.queue).0;
            let now = Instant::now();
            (queue.sweep(now), queue.next(now))
        };
        dropped.into_iter().for_each(|(job, reason)| self.shared.refusals.drop_frame(job.client, reason));
        next
    }

    fn begin(&mut self, job: Job) {
        let started = Instant::now();
        let input = self.format.tensor_of(job.tensor.bytes(), job.encoding);
        match input
            .and_then(|input| self.predictor.submit(&[input], Context::default()).map_err(|error| error.to_string()))
        {
            Ok(()) => self.running.push_back((job, started)),
            Err(cause) => self.shared.refusals.refuse(job.client, &cause),
        }
    }

    fn finish_oldest(&mut self) {
        let Some((decoded, (job, started))) = self.predictor.receive(None).zip(self.running.pop_front()) else {
            return;
        };
        let was_in_vain = lock(&self.shared.queue).0.note_finished(&job, started.elapsed());
        let Job { client, received, .. } = job;
        match decoded {
            Ok(_) if was_in_vain => self.shared.refusals.drop_frame(client, Dropped::Abandoned),
            Ok(prediction) => {
                let stage = &prediction.stages()[0];
                let (device, is_fallback) = (&stage.device, stage.fallback.is_some());
                let answered = Answered { model: "frigate", device, is_fallback, latency: received.elapsed() };
                self.shared.refusals.metrics.count_request(Protocol::Zmq, "answered");
                self.shared.refusals.metrics.count_answer(Protocol::Zmq, &answered);
                client.send_detections(&prediction.findings().map_or_else(Vec::new, Findings::boxes));
                self.period.add(device, received.elapsed());
            }
            Err(error) => self.shared.refusals.refuse(client, &error.to_string()),
        }
        if received.elapsed() > USUAL_TIMEOUT && !std::mem::replace(&mut self.has_warned_of_time, true) {
            let [time, usual] = [received.elapsed(), USUAL_TIMEOUT].map(|time| time.as_millis());
            tracing::warn!(
                "a frame took {time} ms. Frigate gives up after {usual} ms, unless you raise {TIMEOUT_SETTING}"
            );
        }
    }
}
