//! One loaded model, and the thread that feeds its devices.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edgerun::{Device, Model, Pipeline, TensorInfo};
use edgerun_tasks::{Findings, Selection, Task, TaskKind};

use crate::frame::{Encoding, FrameFormat};
use crate::log::{Period, Refusals};
use crate::protocol::{Client, Data, ROWS};
use crate::{Error, Settings};

/// Each of Frigate's detectors has one request under way, so only a flood fills this.
const MAX_WAITING: usize = 64;

pub(crate) struct Detector {
    pub(crate) model: Model,
    pub(crate) task: TaskKind,
    pub(crate) devices: Vec<Device>,
    /// Whether a stick could run it.
    pub(crate) wants_sticks: bool,
    format: FrameFormat,
    jobs: Option<SyncSender<Job>>,
    thread: Option<JoinHandle<()>>,
}

struct Job {
    client: Client,
    tensor: Data,
    encoding: Encoding,
    received: Instant,
}

impl Detector {
    /// Loads `model` on every stick, or else on the CPU, and warms it up.
    pub(crate) fn start(model: &Model, settings: &Settings, refusals: &Arc<Refusals>) -> Result<Self, Error> {
        let mut pipeline = Pipeline::pool(model, &settings.options)?;
        let (inputs, outputs) = (pipeline.inputs(), pipeline.outputs());
        let task = Task::recognize(model, inputs, outputs)
            .or_else(|| Task::of_kind(TaskKind::Ssd, model, inputs, outputs).ok());
        let task = task.filter(|task| matches!(task.kind(), TaskKind::Ssd | TaskKind::Yolo));
        let Some((format, task)) = task.and_then(|task| Some((FrameFormat::new(model, inputs, task.kind())?, task)))
        else {
            let [inputs, outputs] =
                [inputs, outputs].map(|list| Vec::from_iter(list.iter().take(8).map(TensorInfo::to_string)).join(", "));
            return Err(Error::NotADetector(format!("takes {inputs} and gives {outputs}")));
        };
        let is_on_twin = warm_up(&mut pipeline, model)?;
        let devices = pipeline.devices().to_vec();

        let mut selection = Selection::default();
        (selection.top, selection.threshold) = (Some(ROWS), settings.threshold);
        let (kind, interval, (jobs, waiting)) = (task.kind(), settings.log_interval, mpsc::sync_channel(MAX_WAITING));
        let (running, period, refusals) = (VecDeque::new(), Period::default(), Arc::clone(refusals));
        let feeder = Feeder { pipeline, task, selection, format: format.clone(), running, period, refusals };
        let thread =
            thread::Builder::new().name("edgerun detector".into()).spawn(move || feeder.work(&waiting, interval));
        Ok(Self {
            model: model.clone(),
            task: kind,
            wants_sticks: is_on_twin || devices.iter().any(Device::is_accelerator),
            devices,
            format,
            jobs: Some(jobs),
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
            Ok(encoding) => encoding,
            Err(cause) => return Some((client, cause)),
        };
        match self.jobs.as_ref()?.try_send(Job { client, tensor, encoding, received: Instant::now() }).err()? {
            mpsc::TrySendError::Full(job) => Some((job.client, format!("{MAX_WAITING} requests are already waiting"))),
            mpsc::TrySendError::Disconnected(job) => Some((job.client, "the detector has stopped".into())),
        }
    }
}

/// Waits until every queued request has its reply.
impl Drop for Detector {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Keeps every device busy once, so that sticks hold the weights. Returns whether the twin answered.
fn warm_up(pipeline: &mut Pipeline, model: &Model) -> Result<bool, edgerun::Error> {
    let black = [vec![0; pipeline.inputs()[0].byte_count()]];
    while !pipeline.is_full() {
        pipeline.submit(&black)?;
    }
    let mut is_on_twin = false;
    while let Some(answer) = pipeline.receive() {
        is_on_twin |= answer?.stages().iter().any(|stage| stage.model.id() != model.id());
    }
    Ok(is_on_twin)
}

struct Feeder {
    pipeline: Pipeline,
    task: Task,
    selection: Selection,
    format: FrameFormat,
    /// Who waits for each frame in the pipeline, and since when.
    running: VecDeque<(Client, Instant)>,
    period: Period,
    refusals: Arc<Refusals>,
}

impl Feeder {
    fn work(mut self, waiting: &Receiver<Job>, log_interval: Duration) {
        let mut logged = Instant::now();
        loop {
            if self.running.is_empty() {
                match waiting.recv_timeout(log_interval.saturating_sub(logged.elapsed())) {
                    Ok(job) => self.begin(job),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
            while !self.pipeline.is_full()
                && let Ok(job) = waiting.try_recv()
            {
                self.begin(job);
            }
            self.finish_oldest();
            if logged.elapsed() >= log_interval {
                let line = std::mem::take(&mut self.period).line(&self.refusals, &self.pipeline.health());
                tracing::info!("{line}");
                logged = Instant::now();
            }
        }
    }

    fn begin(&mut self, Job { client, tensor, encoding, received }: Job) {
        let input = self.format.tensor_of(tensor.bytes(), encoding);
        match input.and_then(|input| self.pipeline.submit(&[input]).map_err(|error| error.to_string())) {
            Ok(()) => self.running.push_back((client, received)),
            Err(cause) => self.refusals.refuse(client, &cause),
        }
    }

    fn finish_oldest(&mut self) {
        let count = self.pipeline.outputs().len();
        let Some((answer, (client, received))) = self.pipeline.receive().zip(self.running.pop_front()) else { return };
        let decoded = answer.and_then(|answer| {
            let outputs = (0..count).map(|index| answer.output_bytes(index)).collect::<Result<Vec<_>, _>>()?;
            Ok((self.task.decode(&outputs, self.selection), &answer.stages()[0].device))
        });
        match decoded {
            Ok((Findings::Detections(detections), device)) => {
                client.send_detections(&detections);
                self.period.add(device, received.elapsed());
            }
            Ok(_) => unreachable!("only detectors are started"),
            Err(error) => self.refusals.refuse(client, &error.to_string()),
        }
    }
}
