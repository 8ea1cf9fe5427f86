//! What transfers take.

use std::time::Duration;

/// The speed of a link. The chip itself takes no time.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// From starting a transfer without data until the host learns that it is done.
    pub round_trip: Duration,
    /// What the link carries, in one direction at a time.
    pub bytes_per_second: f64,
}

/// Not quite no time, so that a driver that polls for ever does reach its deadline.
impl Default for Timing {
    fn default() -> Self {
        Self { round_trip: Duration::from_micros(10), bytes_per_second: f64::INFINITY }
    }
}

/// A connection's time. Transfers that are in flight together share their round trip, and take turns on the link.
pub(crate) struct Clock {
    timing: Timing,
    pub(crate) now: Duration,
    link_is_free_at: Duration,
}

impl Clock {
    pub(crate) fn new(timing: Timing) -> Self {
        Self { timing, now: Duration::ZERO, link_is_free_at: Duration::ZERO }
    }

    /// Waits for the next transfer on the link, which was `started` earlier and moves `length` bytes. Returns the wait.
    pub(crate) fn await_transfer(&mut self, started: Duration, length: usize) -> Duration {
        let one_way = self.timing.round_trip / 2;
        let on_link = Duration::from_secs_f64(length as f64 / self.timing.bytes_per_second);
        self.link_is_free_at = self.link_is_free_at.max(started.saturating_add(one_way)).saturating_add(on_link);
        let wait = self.link_is_free_at.saturating_add(one_way).saturating_sub(self.now);
        self.now = self.now.saturating_add(wait);
        wait
    }
}

#[cfg(test)]
#[test]
fn transfers_in_flight_together_share_a_round_trip() {
    let milliseconds = Duration::from_millis;
    let mut clock = Clock::new(Timing { round_trip: milliseconds(10), bytes_per_second: 1000.0 });
    assert_eq!([3, 4].map(|length| clock.await_transfer(Duration::ZERO, length)), [13, 4].map(milliseconds));
    assert_eq!(clock.await_transfer(clock.now, 5), milliseconds(15));
}
