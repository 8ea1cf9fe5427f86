//! The bodies of requests and replies, and the memory that all of them may take together.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::refusal::Refusal;

pub(super) const MAX_REQUEST_BYTES: usize = 64_000_000;
const LEAST_BUDGET: usize = 4 * MAX_REQUEST_BYTES;
/// A permit stands for so many bytes, which keeps their count small on 32-bit machines.
const UNIT: usize = 1024;
/// A body that comes more slowly, in bytes a second, only holds memory.
const SLOWEST_RATE: f64 = 100_000.0;
/// The most that is set aside on the word of `Content-Length` alone.
const FIRST_CAPACITY: usize = 1 << 20;

pub(super) struct Budget {
    permits: Arc<Semaphore>,
    total: usize,
}

/// Bytes that count against the budget until they are dropped.
pub(super) struct Held {
    pub(super) bytes: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl From<Held> for Bytes {
    fn from(held: Held) -> Self {
        Self::from_owner(held)
    }
}

pub(super) fn too_large(what: &str, limit: usize) -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{what} has more than the limit of {limit} bytes"))
}

impl Budget {
    pub(super) fn new(max_upload_bytes: usize) -> Self {
        let total = max_upload_bytes.saturating_mul(2).max(LEAST_BUDGET);
        Self { permits: Arc::new(Semaphore::new(total.div_ceil(UNIT).min(Semaphore::MAX_PERMITS))), total }
    }

    /// Room for a body of `length` bytes.
    pub(super) fn reserve(&self, length: usize) -> Result<Held, Refusal> {
        let units = u32::try_from(length.div_ceil(UNIT)).ok().filter(|_| length <= self.total);
        let units = units.ok_or_else(|| too_large("the reply", self.total))?;
        match Arc::clone(&self.permits).try_acquire_many_owned(units) {
            Ok(share) => Ok(Held { bytes: Vec::new(), share }),
            Err(_) => Err(Refusal::overloaded("too many large requests and replies are under way")),
        }
    }

    /// Reads `body` to its end. `on_progress` hears of each piece.
    pub(super) async fn read(
        &self,
        body: &mut Incoming,
        limit: usize,
        patience: Duration,
        on_progress: impl Fn(),
    ) -> Result<Held, Refusal> {
        let declared = body.size_hint().lower();
        if declared > limit as u64 {
            return Err(too_large("the request", limit));
        }
        let mut held = self.reserve(0)?;
        held.bytes.reserve_exact(FIRST_CAPACITY.min(declared as usize));
        let started = Instant::now();
        loop {
            let earned = Duration::from_secs_f64(held.bytes.len() as f64 / SLOWEST_RATE);
            let frame = match timeout_at(started + patience + earned, body.frame()).await {
                Ok(Some(frame)) => frame.map_err(|error| Refusal::bad(format!("the body is cut short: {error}")))?,
                Ok(None) => return Ok(held),
                Err(_) => return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body comes too slowly")),
            };
            let piece = frame.into_data().unwrap_or_default();
            let length = held.bytes.len() + piece.len();
            if length > limit {
                return Err(too_large("the request", limit));
            }
            held.share.merge(self.reserve(length.saturating_sub(held.share.num_permits() * UNIT))?.share);
            held.bytes.extend_from_slice(&piece);
            on_progress();
        }
    }
}

/// Throws away the rest of a refused request. Most clients read no reply until they have sent it all.
pub(super) fn drain(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
    }
}
