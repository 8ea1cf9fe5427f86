//! What the server says about its work, in amounts that no client can drive up.

use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use edgerun::{Device, Health};

use crate::lock;
use crate::metrics::{Metrics, Protocol};
use crate::protocol::Client;
use crate::queue::Dropped;

const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(5);
pub(crate) const TIMEOUT_SETTING: &str = "request_timeout_ms in the settings of Frigate's detector";
const MAX_TIMES: usize = 1 << 14;

/// What could not be served. The log hears of each kind now and then, and the periodic line counts them all.
#[derive(Default)]
pub(crate) struct Refusals {
    requests: Tally,
    connections: Tally,
    frames: Tally,
    pub(crate) metrics: Metrics,
}

/// The count since the last periodic line, and the time of the last complaint.
#[derive(Default)]
struct Tally(Mutex<(u64, Option<Instant>)>);

impl Tally {
    fn add(&self, complaint: impl FnOnce() -> String) {
        let (count, last) = &mut *lock(&self.0);
        *count += 1;
        if last.is_none_or(|last| last.elapsed() >= BETWEEN_COMPLAINTS) {
            *last = Some(Instant::now());
            tracing::warn!("{}", complaint());
        }
    }

    fn take(&self) -> u64 {
        std::mem::take(&mut lock(&self.0).0)
    }
}

impl Refusals {
    pub(crate) fn note(&self, cause: &str) {
        self.requests.add(|| format!("refused a request: {}", one_line(cause)));
    }

    pub(crate) fn note_connection(&self, cause: &str) {
        self.connections.add(|| format!("refused a connection: {}", one_line(cause)));
    }

    pub(crate) fn refuse(&self, client: Client, cause: &str) {
        self.note(cause);
        self.metrics.count_request(Protocol::Zmq, "refused");
        client.send_error(cause);
    }

    pub(crate) fn drop_frame(&self, client: Client, reason: Dropped) {
        let cause = match reason {
            Dropped::Abandoned => "its client gave up waiting",
            Dropped::TooOld => "it waited for longer than --max-wait",
            Dropped::Crowded => "too many requests are already waiting",
        };
        self.metrics.count_drop(Protocol::Zmq, reason);
        self.frames.add(|| format!("dropped a frame, as {cause}. Send fewer frames, or raise {TIMEOUT_SETTING}"));
        client.send_error(cause);
    }
}

/// Text from a client or an upload must not pass for lines of the log.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().take(600).map(|character| if character.is_control() { ' ' } else { character }).collect()
}

/// The detections since the last periodic line.
#[derive(Default)]
pub(crate) struct Period {
    counts: Vec<(Device, u64)>,
    /// The latest times from receiving a request to sending its result.
    times: Vec<Duration>,
    slowest: Duration,
}

impl Period {
    pub(crate) fn add(&mut self, device: &Device, time: Duration) {
        let total: u64 = self.counts.iter().map(|(_, count)| count).sum();
        match self.counts.iter_mut().find(|(known, _)| known == device) {
            Some((_, count)) => *count += 1,
            None => self.counts.push((device.clone(), 1)),
        }
        match self.times.get_mut((total % MAX_TIMES as u64) as usize) {
            Some(oldest) => *oldest = time,
            None => self.times.push(time),
        }
        self.slowest = self.slowest.max(time);
    }

    pub(crate) fn line(mut self, refusals: &Refusals, sticks: &[Health]) -> String {
        self.times.sort_unstable();
        let shares =
            Vec::from_iter(self.counts.iter().map(|(device, count)| format!("{count} on {device}"))).join(", ");
        let mut line = if self.times.is_empty() {
            "frames: none".to_owned()
        } else {
            let percentile = |percent: usize| self.times[(self.times.len() - 1) * percent / 100];
            let [median, p99, slowest] =
                [percentile(50), percentile(99), self.slowest].map(|time| time.as_secs_f64() * 1e3);
            format!("frames: {shares}; latency: median {median:.2} ms, p99 {p99:.2} ms, max {slowest:.2} ms")
        };
        let _ = write!(
            line,
            "; dropped: {}; refused: {}; resets: {}",
            refusals.frames.take(),
            refusals.requests.take() + refusals.connections.take(),
            sticks.iter().map(|stick| stick.resets).sum::<u64>()
        );
        let heat = |stick: &Health| match &stick.temperature {
            Ok(celsius) => format!("{} {celsius:.1} °C", stick.device),
            Err(error) => format!("{} unknown ({})", stick.device, error.reason()),
        };
        let heats = Vec::from_iter(sticks.iter().map(heat)).join(", ");
        line + "; temperature: " + if sticks.is_empty() { "no stick" } else { &heats }
    }
}
