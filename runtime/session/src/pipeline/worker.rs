//! One session of one stage, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::{Frame, Shared, StageReport, Wiring};
use crate::driver::Accelerator;
use crate::driver::remote::Remote;
use crate::interrupt::Watch;
use crate::{Device, Error, Session};

/// How often a worker that stands aside looks whether its device is back, or the others' have gone too.
const RECHECK: Duration = Duration::from_millis(20);

/// A device that can fail and come back, and that a stage's workers take frames off each other for.
pub(super) enum Peer {
    Accelerator(Arc<dyn Accelerator>),
    Server(Device, Arc<dyn Remote>),
}

impl Peer {
    pub(super) fn of(session: &Session) -> Option<Self> {
        let server = || session.remote().map(|(device, remote)| Self::Server(device, Arc::clone(remote)));
        session.accelerator().cloned().map(Self::Accelerator).or_else(server)
    }

    fn device(&self) -> Device {
        match self {
            Self::Accelerator(accelerator) => accelerator.device(),
            Self::Server(device, _) => device.clone(),
        }
    }

    pub(super) fn is_well(&self) -> bool {
        match self {
            Self::Accelerator(accelerator) => accelerator.status().is_ok(),
            Self::Server(_, remote) => remote.status().is_ok(),
        }
    }
}

pub(super) struct Worker {
    pub(super) session: Session,
    pub(super) stage: usize,
    /// Its own, and those of all the stage's workers.
    pub(super) own: Option<Peer>,
    pub(super) peers: Arc<[Peer]>,
    pub(super) wiring: Arc<Wiring>,
    pub(super) shared: Arc<Shared>,
}

impl Worker {
    pub(super) fn work(mut self) {
        // State must see the frames in order, though they overtake each other in a stage with several workers. Such a
        // stage has this worker alone, and every frame passes it, even one that has failed.
        let mut turn = self.session.has_state().then_some(0);
        while let Some(mut frame) = self.next_frame(turn) {
            let start = Instant::now();
            // A caller's own operator can panic, and the frame must still come out.
            let outcome = catch_unwind(AssertUnwindSafe(|| self.run(&mut frame))).unwrap_or(Err(Error::WorkerPanicked));
            frame.time_used += start.elapsed();
            let next = match outcome {
                Ok(false) => self.stage,
                Ok(true) => self.stage + 1,
                Err(error) => {
                    frame.error = Some(error);
                    self.stage + 1
                }
            };
            turn = turn.map(|_| frame.number + u64::from(next > self.stage));
            frame.failures = if next == self.stage { frame.failures + 1 } else { 0 };
            self.shared.put(next, frame);
        }
    }

    fn another_device_is_well(&self) -> bool {
        let own = self.own.as_ref().map(Peer::device);
        self.peers.iter().any(|peer| Some(peer.device()) != own && peer.is_well())
    }

    /// Waits for any frame, or for the one whose `turn` it is.
    fn next_frame(&self, turn: Option<u64>) -> Option<Frame> {
        let mut queues = self.shared.lock();
        while !queues.is_closing {
            let oldest = queues.waiting[self.stage].front();
            queues = if oldest.is_none_or(|frame| turn.is_some_and(|turn| turn != frame.number)) {
                self.shared.changed.wait(queues).unwrap_or_else(PoisonError::into_inner)
            } else if self.own.as_ref().is_some_and(|own| !own.is_well()) && self.another_device_is_well() {
                self.shared.changed.wait_timeout(queues, RECHECK).unwrap_or_else(PoisonError::into_inner).0
            } else {
                return queues.waiting[self.stage].pop_front();
            };
        }
        None
    }

    /// Runs the stage, or returns false to leave the frame to another device.
    fn run(&mut self, frame: &mut Frame) -> Result<bool, Error> {
        if frame.error.is_some() {
            return Ok(true);
        }
        let [reads, writes] = &self.wiring.stages[self.stage];
        for (index, &slot) in reads.iter().enumerate() {
            self.session.input_bytes_mut(index)?.copy_from_slice(&frame.tensors[slot]);
        }
        let time_left = self.session.time_limit().map(|limit| limit.saturating_sub(frame.time_used));
        let watch = Watch::new(None, time_left);
        match self.session.run_main(watch, None) {
            Err(Error::Device(_)) if frame.failures < self.peers.len() && self.another_device_is_well() => {
                return Ok(false);
            }
            Err(Error::Device(trouble)) => self.session.run_stand_in(trouble, watch, None)?,
            other => other?,
        }
        for (index, &slot) in writes.iter().enumerate() {
            frame.tensors[slot].copy_from_slice(self.session.output_bytes(index)?);
        }
        let session = &self.session;
        frame.stages.push(StageReport {
            device: session.device(),
            remote_device: session.far_device().cloned(),
            model: session.model().clone(),
            fallback: session.fallback_reason().cloned(),
        });
        Ok(true)
    }
}
