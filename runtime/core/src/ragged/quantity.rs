//! What is known at load of an integer that the data decides.

use super::Knowledge;

/// `offset + slope * x`, for an unknown `x` within a range.
///
/// A range alone would not do. Detectors pad `n` boxes with `100 - n` more, and only this form shows that those are 100.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Quantity {
    offset: i64,
    slope: i64,
    /// The number of `x`, and its least and its most. They are zeros if the slope is.
    symbol: u32,
    range: [i64; 2],
}

/// Sizes stay within this. Beyond it a model's own arithmetic may have wrapped, so nothing is known.
const LARGEST: i64 = i32::MAX as i64;

impl Quantity {
    pub(super) fn exactly(value: i64) -> Self {
        Self { offset: value, slope: 0, symbol: 0, range: [0; 2] }
    }

    pub(super) fn exact(self) -> Option<i64> {
        (self.slope == 0).then_some(self.offset)
    }

    fn ends(self) -> [i64; 2] {
        self.range.map(|x| self.offset.saturating_add(self.slope.saturating_mul(x)))
    }

    pub(super) fn low(self) -> i64 {
        self.ends()[0].min(self.ends()[1])
    }

    pub(super) fn high(self) -> i64 {
        self.ends()[0].max(self.ends()[1])
    }
}

impl Knowledge {
    /// A new unknown from `low` to `high`.
    pub(super) fn between(&mut self, low: i64, high: i64) -> Quantity {
        if low < !LARGEST || high > LARGEST {
            return self.unknown();
        }
        if low >= high {
            return Quantity::exactly(high);
        }
        self.symbols += 1;
        Quantity { offset: 0, slope: 1, symbol: self.symbols, range: [low, high] }
    }

    pub(super) fn unknown(&mut self) -> Quantity {
        self.between(!LARGEST, LARGEST)
    }

    /// `offset + slope * x`, with the `x` of `like`.
    fn line(&mut self, offset: i64, slope: i64, like: Quantity) -> Quantity {
        let line = if slope == 0 { Quantity::exactly(offset) } else { Quantity { offset, slope, ..like } };
        if line.low() < !LARGEST || line.high() > LARGEST { self.unknown() } else { line }
    }

    pub(super) fn sum(&mut self, a: Quantity, b: Quantity) -> Quantity {
        if a.slope != 0 && b.slope != 0 && a.symbol != b.symbol {
            return self.between(a.low().saturating_add(b.low()), a.high().saturating_add(b.high()));
        }
        self.line(a.offset.saturating_add(b.offset), a.slope.saturating_add(b.slope), if a.slope == 0 { b } else { a })
    }

    pub(super) fn difference(&mut self, a: Quantity, b: Quantity) -> Quantity {
        let negated = self.product(b, Quantity::exactly(-1));
        self.sum(a, negated)
    }

    pub(super) fn product(&mut self, a: Quantity, b: Quantity) -> Quantity {
        if let Some((factor, other)) = a.exact().map(|factor| (factor, b)).or(b.exact().map(|factor| (factor, a))) {
            return self.line(other.offset.saturating_mul(factor), other.slope.saturating_mul(factor), other);
        }
        let corners = a.ends().map(|a| b.ends().map(|b| a.saturating_mul(b)));
        let corners = corners.as_flattened().iter().copied();
        self.between(corners.clone().fold(i64::MAX, i64::min), corners.fold(i64::MIN, i64::max))
    }

    /// `a / b`, rounded down.
    pub(super) fn quotient(&mut self, a: Quantity, b: Quantity) -> Quantity {
        match b.exact().filter(|&divisor| divisor > 0) {
            Some(divisor) if a.slope % divisor == 0 => self.line(a.offset.div_euclid(divisor), a.slope / divisor, a),
            Some(divisor) => self.between(a.low().div_euclid(divisor), a.high().div_euclid(divisor)),
            None if a.low() >= 0 && b.low() >= 0 => self.between(0, a.high() / b.low().max(1)),
            None => self.unknown(),
        }
    }

    pub(super) fn minimum(&mut self, a: Quantity, b: Quantity) -> Quantity {
        match (a.high() <= b.low() || a == b, b.high() <= a.low()) {
            (true, _) => a,
            (_, true) => b,
            _ => self.between(a.low().min(b.low()), a.high().min(b.high())),
        }
    }

    pub(super) fn maximum(&mut self, a: Quantity, b: Quantity) -> Quantity {
        match (a.low() >= b.high() || a == b, b.low() >= a.high()) {
            (true, _) => a,
            (_, true) => b,
            _ => self.between(a.low().max(b.low()), a.high().max(b.high())),
        }
    }

    /// One of the two.
    pub(super) fn either(&mut self, a: Quantity, b: Quantity) -> Quantity {
        if a == b { a } else { self.between(a.low().min(b.low()), a.high().max(b.high())) }
    }
}

#[cfg(test)]
#[test]
fn padding_up_to_a_fixed_size_is_exact() {
    let mut known = Knowledge::default();
    let count = known.between(0, 40);
    let missing = known.difference(Quantity::exactly(100), count);
    assert_eq!([missing.low(), missing.high()], [60, 100]);
    assert_eq!(known.sum(count, missing).exact(), Some(100));

    let other = known.between(0, 40);
    let unrelated = known.sum(other, missing);
    assert_eq!([unrelated.low(), unrelated.high()], [60, 140]);
}
