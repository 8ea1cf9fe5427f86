//! Whose turn it is at a device.
//!
//! Each client has a line for each of its models, and the lines are served in a circle, so that sending more at once
//! gains nothing. A stick must reload weights when the model changes, so there a model keeps the turn for a stint.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::StatusCode;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::refusal::Refusal;
use crate::lock;
use crate::queue::Dropped;

const MAX_IN_A_LINE: usize = 32;
/// Fewer than there may be connections, so that health and metrics still get through.
const MAX_WAITING: usize = 96;
/// A few times what reloading a model's weights takes.
const STINT: Duration = Duration::from_millis(100);
/// A client that sends one request after another is back within this time.
const LINGER: Duration = Duration::from_millis(2);

/// Whom a connection belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client {
    Host(IpAddr),
    #[cfg(any(unix, test))]
    Process(Option<i32>),
}

/// A model's id.
type ModelId = u64;

pub(super) struct Turns {
    max_wait: Duration,
    state: Mutex<State>,
}

struct State {
    has_stints: bool,
    /// The next to be served is in front. None is empty.
    lines: VecDeque<Line>,
    is_taken: bool,
    stint: Option<Stint>,
}

struct Line {
    client: Client,
    model: ModelId,
    waiting: VecDeque<Arc<Notify>>,
}

struct Stint {
    model: ModelId,
    ends: Instant,
    last_used: Instant,
}

/// A place in a line, and then the turn itself. Dropping it gives up either.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    bell: Arc<Notify>,
    has_begun: bool,
}

impl Turns {
    pub(super) fn new(max_wait: Duration, has_stints: bool) -> Self {
        Self { max_wait, state: Mutex::new(State { has_stints, lines: VecDeque::new(), is_taken: false, stint: None }) }
    }

    pub(super) async fn take(&self, client: Client, model: ModelId) -> Result<Turn<'_>, Refusal> {
        let joined = Instant::now();
        let deadline = joined + self.max_wait.min(Duration::from_secs(24 * 3600));
        let bell = lock(&self.state).join(client, model)?;
        let mut turn = Turn { turns: self, bell, has_begun: false };
        loop {
            let now = Instant::now();
            let Err(ask_again) = lock(&self.state).begin(&turn.bell, now) else {
                turn.has_begun = true;
                return Ok(turn);
            };
            if now >= deadline {
                let refusal = Refusal::overloaded("the request waited for longer than --max-wait");
                return Err(Refusal { dropped: Some(Dropped::TooOld), ..refusal });
            }
            let _ = timeout_at(ask_again.map_or(deadline, |time| time.min(deadline)), turn.bell.notified()).await;
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.turns.state);
        let now = Instant::now();
        if self.has_begun {
            state.end(now);
        } else {
            state.lines.iter_mut().for_each(|line| line.waiting.retain(|bell| !Arc::ptr_eq(bell, &self.bell)));
            state.lines.retain(|line| !line.waiting.is_empty());
        }
        if let Some((position, _)) = state.next(now) {
            state.lines[position].waiting[0].notify_one();
        }
    }
}

impl State {
    fn join(&mut self, client: Client, model: ModelId) -> Result<Arc<Notify>, Refusal> {
        if self.lines.iter().map(|line| line.waiting.len()).sum::<usize>() >= MAX_WAITING {
            return Err(Refusal::overloaded(format!("{MAX_WAITING} requests are already waiting")));
        }
        let bell = Arc::new(Notify::new());
        match self.lines.iter_mut().find(|line| (line.client, line.model) == (client, model)) {
            Some(line) if line.waiting.len() >= MAX_IN_A_LINE => {
                let refusal = Refusal::overloaded(format!("this client already has {MAX_IN_A_LINE} requests waiting"));
                return Err(Refusal { status: StatusCode::TOO_MANY_REQUESTS, ..refusal });
            }
            Some(line) => line.waiting.push_back(Arc::clone(&bell)),
            None => self.lines.push_back(Line { client, model, waiting: [Arc::clone(&bell)].into() }),
        }
        Ok(bell)
    }

    /// The line that is next, and from when.
    fn next(&self, now: Instant) -> Option<(usize, Instant)> {
        if self.is_taken || self.lines.is_empty() {
            return None;
        }
        let Some(stint) = self.stint.as_ref().filter(|stint| now < stint.ends) else { return Some((0, now)) };
        Some(match self.lines.iter().position(|line| line.model == stint.model) {
            Some(position) => (position, now),
            None => (0, stint.last_used + LINGER),
        })
    }

    /// Gives `bell` the turn, or tells when it should ask again without being rung.
    fn begin(&mut self, bell: &Arc<Notify>, now: Instant) -> Result<(), Option<Instant>> {
        let (position, from) = self.next(now).ok_or(None)?;
        let first = &self.lines[position].waiting[0];
        if !Arc::ptr_eq(first, bell) {
            // The end of a stint may have changed the choice since the last ring.
            first.notify_one();
            return Err(None);
        }
        if now < from {
            return Err(Some(from));
        }
        let mut line = self.lines.remove(position).ok_or(None)?;
        line.waiting.pop_front();
        if self.has_stints && self.stint.as_ref().is_none_or(|stint| stint.model != line.model) {
            self.stint = Some(Stint { model: line.model, ends: now + STINT, last_used: now });
        }
        if !line.waiting.is_empty() {
            self.lines.push_back(line);
        }
        self.is_taken = true;
        Ok(())
    }

    fn end(&mut self, now: Instant) {
        self.is_taken = false;
        self.stint.iter_mut().for_each(|stint| stint.last_used = now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(has_stints: bool) -> State {
        Turns::new(Duration::ZERO, has_stints).state.into_inner().unwrap()
    }

    fn client(number: i32) -> Client {
        Client::Process(Some(number))
    }

    /// The clients in the order in which they are served, at 30 ms a request. Each has a model of its own.
    fn order(has_stints: bool, requests: &[i32]) -> Vec<i32> {
        let (mut state, mut now) = (state(has_stints), Instant::now());
        let mut waiting =
            Vec::from_iter(requests.iter().map(|&number| (number, state.join(client(number), number as u64).unwrap())));
        let mut served = Vec::new();
        while !waiting.is_empty() {
            match waiting.iter().position(|(_, bell)| state.begin(bell, now).is_ok()) {
                Some(position) => {
                    served.push(waiting.remove(position).0);
                    now += Duration::from_millis(30);
                    state.end(now);
                }
                None => now += LINGER,
            }
        }
        served
    }

    #[test]
    fn sending_more_at_once_gains_nothing() {
        assert_eq!(order(false, &[1, 1, 1, 1, 2, 3, 2]), [1, 2, 3, 1, 2, 1, 1]);
    }

    #[test]
    fn on_a_stick_a_model_keeps_the_turn_for_a_stint() {
        assert_eq!(order(true, &[1, 2, 1, 2, 1, 1, 1, 1, 3]), [1, 1, 1, 1, 2, 2, 3, 1, 1]);
    }

    #[test]
    fn a_stick_waits_a_moment_for_the_next_request_of_its_model() {
        let (mut state, now) = (state(true), Instant::now());
        let [first, other] = [1, 2].map(|number| state.join(client(number), number as u64).unwrap());
        assert_eq!(state.begin(&first, now), Ok(()));
        state.end(now);
        assert_eq!(state.begin(&other, now), Err(Some(now + LINGER)));
        let again = state.join(client(1), 1).unwrap();
        assert_eq!(state.begin(&again, now + LINGER / 2), Ok(()));
    }

    #[test]
    fn a_full_line_is_refused_before_others_are() {
        let mut state = state(false);
        let mut join = |number| state.join(client(number), 0).err().map(|refusal| refusal.status.as_u16());
        for number in 0..3 {
            assert!((0..MAX_IN_A_LINE).all(|_| join(number).is_none()));
            assert_eq!(join(number), Some(if number < 2 { 429 } else { 503 }));
        }
    }
}
