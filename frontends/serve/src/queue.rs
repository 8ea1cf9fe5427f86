//! The frames that wait for a detector, and the choice of the next.
//!
//! Frigate gives up on a frame after its time-out, leaves, and sends another. Under overload, serving in order would
//! start each frame just before its client gives up, and none would be in time. The protocol has no deadlines, so the
//! queue learns how long clients wait from when they leave, and passes over the frames that would finish too late.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The latest times that an estimate is made from.
const SAMPLES: usize = 8;
/// Times vary, so each estimate is stretched by this factor.
const MARGIN: f64 = 1.2;
/// Up to this share of its client's patience, a frame is as fresh as any will be.
const FRESH: f64 = 0.05;
/// The clients' patience is forgotten when none has given up for so many times its length.
const MEMORY: u32 = 10;

/// A frame, as the queue needs to know it.
pub(crate) trait Waiting {
    fn received(&self) -> Instant;
    /// When its client left.
    fn abandoned(&self) -> Option<Instant>;
    /// When its client last had a frame started, and the noting of that.
    fn last_turn(&self) -> Option<Instant>;
    fn take_turn(&self, now: Instant);
    fn has_the_client_of(&self, other: &Self) -> bool;
}

/// Why a frame is not computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dropped {
    Abandoned,
    TooOld,
    Crowded,
}

pub(crate) struct Queue<W> {
    /// Oldest first.
    frames: Vec<W>,
    capacity: usize,
    max_wait: Duration,
    /// After how long clients gave up, and how long frames took once started.
    patiences: Latest,
    service_times: Latest,
    last_abandoned: Option<Instant>,
}

#[derive(Default)]
struct Latest(VecDeque<Duration>);

impl Latest {
    fn add(&mut self, time: Duration) {
        self.0.truncate(SAMPLES - 1);
        self.0.push_front(time);
    }

    fn percentile(&self, percent: usize) -> Option<Duration> {
        let mut sorted = Vec::from_iter(self.0.iter().copied());
        sorted.sort_unstable();
        sorted.get(sorted.len() * percent / 100).copied()
    }
}

impl<W: Waiting> Queue<W> {
    pub(crate) fn new(capacity: usize, max_wait: Duration) -> Self {
        Self {
            frames: Vec::new(),
            capacity,
            max_wait,
            patiences: Latest::default(),
            service_times: Latest::default(),
            last_abandoned: None,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Adds `frame`, and returns those to drop. If there is no room, the client with the most loses its oldest.
    pub(crate) fn add(&mut self, frame: W, now: Instant) -> Vec<(W, Dropped)> {
        let mut dropped = self.sweep(now);
        self.frames.push(frame);
        if self.frames.len() > self.capacity {
            let count = |frame: &W| self.frames.iter().filter(|other| frame.has_the_client_of(other)).count();
            let index = (0..self.frames.len()).rev().max_by_key(|&index| count(&self.frames[index]));
            dropped.extend(index.map(|index| (self.frames.remove(index), Dropped::Crowded)));
        }
        dropped
    }

    /// Takes out the frames that nobody wants any more.
    pub(crate) fn sweep(&mut self, now: Instant) -> Vec<(W, Dropped)> {
        let is_unwanted = |frame: &mut W| frame.abandoned().is_some() || now - frame.received() > self.max_wait;
        let unwanted = Vec::from_iter(self.frames.extract_if(.., is_unwanted));
        let with_reason = |frame: W| {
            let reason = if self.note_if_abandoned(&frame) { Dropped::Abandoned } else { Dropped::TooOld };
            (frame, reason)
        };
        unwanted.into_iter().map(with_reason).collect()
    }

    fn note_if_abandoned(&mut self, frame: &W) -> bool {
        let Some(left) = frame.abandoned() else { return false };
        self.patiences.add(left - frame.received());
        self.last_abandoned = Some(left);
        true
    }

    /// Learns from a frame that has been computed, and tells whether that was in vain.
    pub(crate) fn note_finished(&mut self, frame: &W, service_time: Duration) -> bool {
        self.service_times.add(service_time);
        self.note_if_abandoned(frame)
    }

    /// How long clients wait, as long as some have given up lately.
    fn patience(&self, now: Instant) -> Duration {
        let is_current = |patience: &Duration| self.last_abandoned.is_some_and(|last| now - last < *patience * MEMORY);
        self.patiences.percentile(50).filter(is_current).unwrap_or_default()
    }

    /// The frames that are worth starting now. To start another would only make the next fresh frame late too.
    fn hopeful(&self, now: Instant) -> impl Iterator<Item = (usize, &W)> {
        let patience = self.patience(now);
        let service_time = self.service_times.percentile(75).unwrap_or_default();
        let latest_start = patience.saturating_sub(service_time.mul_f64(MARGIN)).max(patience.mul_f64(FRESH));
        // A client that is still there well after the others' time is of a more patient kind.
        let too_late = latest_start..patience.mul_f64(MARGIN);
        self.frames.iter().enumerate().filter(move |(_, frame)| !too_late.contains(&(now - frame.received())))
    }

    pub(crate) fn has_next(&self, now: Instant) -> bool {
        self.hopeful(now).next().is_some()
    }

    /// The frame to start now. Clients take turns, in the order in which each came to have a frame and none under way.
    pub(crate) fn next(&mut self, now: Instant) -> Option<W> {
        let patience = self.patience(now);
        let place_in_line = |frame: &W| match frame.last_turn() {
            // A client that gave up comes back on a new connection, and goes before one that has been served.
            Some(turn) => turn.max(frame.received()) + patience,
            None => frame.received(),
        };
        let (index, _) = self.hopeful(now).min_by_key(|(_, frame)| place_in_line(frame))?;
        let frame = self.frames.remove(index);
        frame.take_turn(now);
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use super::*;

    const SERVICE: Duration = Duration::from_millis(60);

    #[derive(Default)]
    struct Connection {
        closed: Cell<Option<Instant>>,
        last_turn: Cell<Option<Instant>>,
    }

    #[derive(Clone)]
    struct Frame {
        client: usize,
        connection: Rc<Connection>,
        received: Instant,
    }

    impl Waiting for Frame {
        fn received(&self) -> Instant {
            self.received
        }

        fn abandoned(&self) -> Option<Instant> {
            self.connection.closed.get()
        }

        fn last_turn(&self) -> Option<Instant> {
            self.connection.last_turn.get()
        }

        fn take_turn(&self, now: Instant) {
            self.connection.last_turn.set(Some(now));
        }

        fn has_the_client_of(&self, other: &Self) -> bool {
            Rc::ptr_eq(&self.connection, &other.connection)
        }
    }

    /// The answers that each client gets in time, of 1,000 that there is time for. A client sends its next frame at an
    /// answer, or on a new connection after its time-out, in milliseconds.
    fn answers(timeouts: &[u64]) -> Vec<u32> {
        let start = Instant::now();
        let mut queue = Queue::new(64, Duration::from_secs(10));
        let mut latest = Vec::from_iter((0..timeouts.len()).map(|client| Frame {
            client,
            connection: Rc::default(),
            received: start,
        }));
        latest.iter().for_each(|frame| _ = queue.add(frame.clone(), start));
        let mut answers = vec![0; timeouts.len()];
        let mut running: Option<(Frame, Instant)> = None;
        for now in (0..=1000 * SERVICE.as_millis() as u64).map(|tick| start + Duration::from_millis(tick)) {
            let finished = running.take_if(|(_, started)| now - *started == SERVICE).map(|(frame, _)| frame);
            let answered = finished.filter(|frame| !queue.note_finished(frame, SERVICE)).map(|frame| frame.client);
            queue.sweep(now);
            running = running.or_else(|| Some((queue.next(now)?, now)));
            for frame in &mut latest {
                if answered == Some(frame.client) {
                    answers[frame.client] += 1;
                } else if now - frame.received >= Duration::from_millis(timeouts[frame.client]) {
                    std::mem::take(&mut frame.connection).closed.set(Some(now));
                } else {
                    continue;
                }
                frame.received = now;
                queue.add(frame.clone(), now);
            }
        }
        answers
    }

    #[test]
    fn under_overload_most_work_is_in_time_and_every_client_gets_some() {
        for clients in [4, 6, 12] {
            let answers = answers(&Vec::from_iter((0..clients).map(|client| 200 + client)));
            let fair_share = 1000 / clients as u32;
            assert!(
                answers.iter().sum::<u32>() >= 900 && answers.iter().all(|&count| count >= fair_share / 2),
                "{answers:?}"
            );
        }
    }

    #[test]
    fn most_work_is_in_time_even_if_a_frame_takes_most_of_the_time_out() {
        for (clients, timeout) in [(2, 110), (2, 80), (4, 80), (4, 70)] {
            let answers = answers(&Vec::from_iter((0..clients).map(|client| timeout + client)));
            assert!(answers.iter().sum::<u32>() >= 900 && !answers.contains(&0), "{timeout}: {answers:?}");
        }
    }

    #[test]
    fn a_patient_client_is_served_among_impatient_ones() {
        let answers = answers(&[200, 201, 202, 203, 204, 205, 30_000]);
        assert!(answers.iter().all(|&count| count >= 50), "{answers:?}");
    }

    #[test]
    fn a_flood_loses_its_own_oldest_frames_and_delays_another_client_by_one() {
        let start = Instant::now();
        let at = |tick| start + Duration::from_millis(tick);
        let mut queue = Queue::new(64, Duration::from_secs(1));
        let flood = Rc::<Connection>::default();
        let mut add = |client, connection, tick| queue.add(Frame { client, connection, received: at(tick) }, at(tick));
        assert!((0..64).all(|tick| add(0, Rc::clone(&flood), tick).is_empty()));
        let [(dropped, Dropped::Crowded)] = &add(1, Rc::default(), 100)[..] else { panic!("one frame too many") };
        assert_eq!(dropped.received, start);
        assert_eq!([101, 102, 103].map(|tick| queue.next(at(tick)).unwrap().client), [0, 1, 0]);
        let stale = queue.sweep(at(2000));
        assert!(queue.is_empty() && stale.iter().all(|(_, reason)| *reason == Dropped::TooOld));
    }
}
