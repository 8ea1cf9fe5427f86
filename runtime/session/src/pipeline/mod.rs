//! Several devices serving one stream of frames.

mod build;
mod wiring;
mod worker;

use std::collections::VecDeque;
use std::sync::{Arc, Barrier, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use wiring::Wiring;
use worker::{Peer, Worker};

use crate::driver::Accelerator;
use crate::{Device, DeviceError, Error, Isa, Model, Session, TensorInfo};

/// Frames in, answers out in the same order, with several being worked on at once.
///
/// A pipeline is a row of stages. A *pool* is one stage on several devices, and a segmented model is a stage for each
/// segment. Each device has two sessions, so that one's CPU operators overlap the other's inference.
///
/// [`submit`](Self::submit) frames until it [`is_full`](Self::is_full), then [`receive`](Self::receive) one for each
/// further frame. Once warm, it allocates nothing.
pub struct Pipeline {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    wiring: Arc<Wiring>,
    devices: Vec<Device>,
    accelerators: Vec<Arc<dyn Accelerator>>,
    /// The first stage's instruction set and threads.
    cpu: (Isa, usize),
    arena_bytes: usize,
    /// The frames that are not in use, and the one that the caller was last shown.
    spare: Vec<Frame>,
    shown: Option<Frame>,
    capacity: usize,
    submitted: u64,
    received: u64,
}

/// One invocation's tensors, on their way through the stages.
struct Frame {
    number: u64,
    /// In the order of the wiring's slots.
    tensors: Vec<Vec<u8>>,
    stages: Vec<StageReport>,
    /// How many devices have failed it in its present stage.
    failures: usize,
    /// How long it has been worked on, which the time limit applies to.
    time_used: Duration,
    error: Option<Error>,
}

struct Queues {
    /// The frames that wait for each stage, and last those that are done.
    waiting: Vec<VecDeque<Frame>>,
    is_closing: bool,
}

struct Shared {
    queues: Mutex<Queues>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, stage: usize, frame: Frame) {
        let mut queues = self.lock();
        let queue = &mut queues.waiting[stage];
        // The oldest frame goes first, as the caller is waiting for it.
        queue.insert(queue.partition_point(|other| other.number < frame.number), frame);
        self.changed.notify_all();
    }
}

/// What ran one stage of one frame.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageReport {
    /// The device.
    pub device: Device,
    /// The model, which is the twin if a compiled one was on the CPU.
    pub model: Model,
    /// Why, if that is not what was asked for first.
    pub fallback: Option<Arc<str>>,
    /// If the device is a server, the name of its own device that ran.
    pub remote_device: Option<Arc<str>>,
}

/// How one accelerator is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Health {
    /// The device.
    pub device: Device,
    /// How often it has failed and been reset.
    pub resets: u64,
    /// Its temperature in °C, or why it cannot be used now.
    pub temperature: Result<f32, DeviceError>,
}

/// The result of one frame.
pub struct Answer<'a> {
    frame: &'a Frame,
    wiring: &'a Wiring,
}

impl<'a> Answer<'a> {
    /// The bytes of output `index`.
    pub fn output_bytes(&self, index: usize) -> Result<&'a [u8], Error> {
        let slots = &self.wiring.output_slots;
        Ok(&self.frame.tensors
            [*slots.get(index).ok_or(Error::NoSuchTensor { side: "output", index, count: slots.len() })?])
    }

    /// What ran each stage.
    pub fn stages(&self) -> &'a [StageReport] {
        &self.frame.stages
    }
}

impl Pipeline {
    /// Starts a worker for each session. The sessions of a stage run one model.
    fn start(stages: Vec<Vec<Session>>) -> Result<Self, Error> {
        let wiring = Arc::new(Wiring::connect(stages.iter().map(|sessions| &sessions[0]))?);
        let capacity = stages.iter().map(Vec::len).sum::<usize>() + 1;
        let waiting = (0..=stages.len()).map(|_| VecDeque::with_capacity(capacity)).collect();
        // The frame that the caller is shown is one more.
        let frame = |_| Frame {
            number: 0,
            tensors: wiring.new_tensors(),
            stages: Vec::with_capacity(stages.len()),
            failures: 0,
            time_used: Duration::ZERO,
            error: None,
        };
        let mut pipeline = Self {
            shared: Arc::new(Shared {
                queues: Mutex::new(Queues { waiting, is_closing: false }),
                changed: Condvar::new(),
            }),
            workers: Vec::new(),
            devices: Vec::new(),
            accelerators: Vec::new(),
            cpu: (stages[0][0].isa(), stages[0][0].threads()),
            arena_bytes: stages.iter().flatten().map(Session::arena_bytes).sum(),
            spare: (0..=capacity).map(frame).collect(),
            shown: None,
            wiring: Arc::clone(&wiring),
            capacity,
            submitted: 0,
            received: 0,
        };
        let started = Arc::new(Barrier::new(2));
        for (stage, sessions) in stages.into_iter().enumerate() {
            let peers: Arc<[_]> = sessions.iter().filter_map(Peer::of).collect();
            for session in sessions {
                if !pipeline.devices.contains(&session.device()) {
                    pipeline.devices.push(session.device());
                    pipeline.accelerators.extend(session.accelerator().map(|own| own.fork()));
                }
                let worker = Worker {
                    own: Peer::of(&session),
                    session,
                    stage,
                    peers: Arc::clone(&peers),
                    wiring: Arc::clone(&wiring),
                    shared: Arc::clone(&pipeline.shared),
                };
                let has_started = Arc::clone(&started);
                let thread = thread::Builder::new().name("edgerun stage".into()).spawn(move || {
                    has_started.wait();
                    worker.work();
                });
                pipeline.workers.push(thread.map_err(Error::Spawn)?);
                // A thread allocates as it starts, which must be over before the first frame.
                started.wait();
            }
        }
        Ok(pipeline)
    }

    /// What the inputs hold: those of any stage that no earlier stage writes.
    pub fn inputs(&self) -> &[TensorInfo] {
        &self.wiring.inputs
    }

    /// What the outputs hold: those of any stage that no later stage reads.
    pub fn outputs(&self) -> &[TensorInfo] {
        &self.wiring.outputs
    }

    /// The devices that it was opened on.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Asks each accelerator how it is, after the inference that it is busy with.
    pub fn health(&self) -> Vec<Health> {
        let ask = |own: &Arc<dyn Accelerator>| Health {
            device: own.device(),
            temperature: own.temperature(),
            resets: own.resets(),
        };
        self.accelerators.iter().map(ask).collect()
    }

    /// The instruction set of the CPU kernels.
    pub fn isa(&self) -> Isa {
        self.cpu.0
    }

    /// The CPU threads of each session.
    pub fn threads(&self) -> usize {
        self.cpu.1
    }

    /// The sum of its sessions' [`Session::arena_bytes`].
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    /// The frames that have been submitted and not yet received.
    pub fn pending(&self) -> usize {
        (self.submitted - self.received) as usize
    }

    /// Whether a frame must be received before another is submitted.
    pub fn is_full(&self) -> bool {
        self.pending() == self.capacity
    }

    /// Copies the bytes of each input, and starts on them.
    pub fn submit(&mut self, inputs: &[impl AsRef<[u8]>]) -> Result<(), Error> {
        let lengths = inputs.iter().map(|input| input.as_ref().len());
        if !lengths.clone().eq(self.inputs().iter().map(TensorInfo::byte_count)) {
            return Err(Error::WrongLengths {
                found: lengths.collect(),
                needed: self.inputs().iter().map(TensorInfo::byte_count).collect(),
            });
        }
        let room = if self.is_full() { None } else { self.spare.pop() };
        let mut frame = room.ok_or(Error::PipelineFull)?;
        for (&slot, input) in self.wiring.input_slots.iter().zip(inputs) {
            frame.tensors[slot].copy_from_slice(input.as_ref());
        }
        frame.number = self.submitted;
        frame.stages.clear();
        frame.time_used = Duration::ZERO;
        self.submitted += 1;
        self.shared.put(0, frame);
        Ok(())
    }

    /// Waits for the oldest pending frame, if there is one. A frame that failed does not stop those behind it.
    pub fn receive(&mut self) -> Option<Result<Answer<'_>, Error>> {
        if self.pending() == 0 {
            return None;
        }
        let mut queues = self.shared.lock();
        let frame = loop {
            if let Some(frame) = queues.waiting.last_mut()?.pop_front_if(|frame| frame.number == self.received) {
                break frame;
            }
            queues = self.shared.changed.wait(queues).unwrap_or_else(PoisonError::into_inner);
        };
        self.received += 1;
        self.spare.extend(self.shown.take());
        let frame = self.shown.insert(frame);
        Some(frame.error.take().map_or(Ok(Answer { frame, wiring: &self.wiring }), Err))
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shared.lock().is_closing = true;
        self.shared.changed.notify_all();
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}
