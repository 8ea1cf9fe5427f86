//! The percentiles of any number of times, in bounded memory.

use std::collections::BTreeMap;

/// Times in nanoseconds are cut down to fewer digits than this has, which is finer than any clock is steady.
const STEPS: u64 = 10_000;

/// How often each time has occurred. There are at most 9,000 different ones for each power of ten.
#[derive(Clone, Default)]
pub struct Times {
    counts: BTreeMap<u64, usize>,
}

impl Times {
    pub fn add(&mut self, microseconds: f64) {
        let nanoseconds = (microseconds * 1e3).round() as u64;
        let step = (nanoseconds / STEPS).checked_ilog10().map_or(1, |digits| 10_u64.pow(digits + 1));
        *self.counts.entry(nanoseconds / step * step).or_default() += 1;
    }

    pub fn count(&self) -> usize {
        self.counts.values().sum()
    }

    pub fn min_us(&self) -> f64 {
        self.percentile_us(0)
    }

    /// The least time that `percent` of the times do not exceed, or NaN if there are none.
    pub fn percentile_us(&self, percent: u64) -> f64 {
        let rank = (self.count() as u64 * percent).div_ceil(100).max(1);
        let mut passed = 0;
        let found = self.counts.iter().find(|(_, count)| {
            passed += **count as u64;
            passed >= rank
        });
        found.map_or(f64::NAN, |(nanoseconds, _)| *nanoseconds as f64 / 1e3)
    }
}

#[cfg(test)]
mod tests {
    use super::Times;

    fn times_of(microseconds: impl IntoIterator<Item = f64>) -> Times {
        let mut times = Times::default();
        microseconds.into_iter().for_each(|time| times.add(time));
        times
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let times = times_of((1..=200).rev().map(f64::from));
        assert_eq!([0, 50, 99].map(|percent| times.percentile_us(percent)), [1.0, 100.0, 198.0]);
        assert_eq!([0, 50, 99].map(|percent| times_of([7.0]).percentile_us(percent)), [7.0; 3]);
    }

    #[test]
    fn four_digits_are_kept_however_many_times_there_are() {
        let times = times_of((100_000..1_000_000).map(|nanoseconds| f64::from(nanoseconds) / 1e3));
        assert_eq!((times.count(), times.counts.len(), times.percentile_us(50)), (900_000, 9000, 549.9));
    }
}
