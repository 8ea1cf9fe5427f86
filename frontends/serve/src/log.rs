//! What the server says about its work, in amounts that no client can drive up.

use std::fmt::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use edgerun::{Device, Health};

use crate::lock;
use crate::protocol::Client;

const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(5);
const MAX_TIMES: usize = 1 << 14;

/// Requests that could not be served. Each client is told, and the log now and then.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<(u64, Option<Instant>)>);

impl Refusals {
    pub(crate) fn note(&self, cause: &str) {
        let (count, last) = &mut *lock(&self.0);
        *count += 1;
        if last.is_none_or(|last| last.elapsed() >= BETWEEN_COMPLAINTS) {
            *last = Some(Instant::now());
            tracing::warn!("refused a request: {}", one_line(cause));
        }
    }

    pub(crate) fn refuse(&self, client: Client, cause: &str) {
        self.note(cause);
        client.send_error(cause);
    }

    fn take(&self) -> u64 {
        std::mem::take(&mut lock(&self.0).0)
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
            "; refused: {}; resets: {}",
            refusals.take(),
            sticks.iter().map(|stick| stick.resets).sum::<u64>()
        );
        let heat = |stick: &Health| {
            stick
                .temperature
                .as_ref()
                .map_or(format!("{} is lost", stick.device), |celsius| format!("{} {celsius:.1} °C", stick.device))
        };
        let heats = Vec::from_iter(sticks.iter().map(heat)).join(", ");
        line + "; temperature: " + if sticks.is_empty() { "no stick" } else { &heats }
    }
}
