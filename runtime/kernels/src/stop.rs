//! Ending a long kernel early.

/// The multiply-adds between two polls. Reference kernels take about a millisecond for them. The fastest take about
/// 10 µs, which is still hundreds of times what a poll of the clock costs.
const POLL_PERIOD: usize = 1 << 20;

/// Tells a kernel when to give up. Its outputs and its state are then unspecified.
///
/// Products and pools poll it as they go, as their work can be far more than the size of their tensors. Each copy
/// counts the work since its own last poll.
#[derive(Clone, Copy)]
pub struct Stop<'a> {
    condition: Option<&'a (dyn Fn() -> bool + Sync)>,
    work_until_poll: usize,
}

impl<'a> Stop<'a> {
    /// Lets every kernel finish.
    pub const fn never() -> Self {
        Self { condition: None, work_until_poll: usize::MAX }
    }

    /// Stops when `condition` is true. Any thread may call it, and once it is true it must stay so.
    pub fn when(condition: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { condition: Some(condition), work_until_poll: POLL_PERIOD }
    }

    /// Polls now.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.condition.is_some_and(|condition| condition())
    }

    /// Counts `work` multiply-adds, and polls if enough have been done since the last time.
    #[inline(always)]
    pub fn is_due_after(&mut self, work: usize) -> bool {
        self.work_until_poll = self.work_until_poll.saturating_sub(work);
        self.work_until_poll == 0 && self.poll()
    }

    /// The count stays at zero once the stop is due, so that the loops around this one end too.
    #[cold]
    fn poll(&mut self) -> bool {
        let is_due = self.is_due();
        if !is_due {
            *self = self.condition.map_or(Self::never(), Self::when);
        }
        is_due
    }

    /// This stop, unless a job of `work` multiply-adds is too short to be worth any poll.
    #[cfg(feature = "fast")]
    pub(crate) fn for_job(self, work: usize) -> Self {
        if work < POLL_PERIOD { Self::never() } else { self }
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn it_polls_once_a_period_until_it_is_due_and_then_stays_due() {
        let polls = AtomicUsize::new(0);
        let from_third_poll = || polls.fetch_add(1, Ordering::Relaxed) >= 2;
        let mut stop = Stop::when(&from_third_poll);
        assert_eq!((1..).find(|_| stop.is_due_after(POLL_PERIOD / 4)), Some(12));
        assert!(stop.is_due_after(1));
    }

    #[test]
    fn never_outlasts_any_work() {
        let mut stop = Stop::never();
        assert!(!stop.is_due_after(usize::MAX) && !stop.is_due_after(usize::MAX));
    }
}
