//! How far a tensor of the second model strays from the first's.

use edgerun::TensorInfo;
use edgerun_tasks::real_values;

/// Equal tensors get this ratio, which is about the precision of float32. A ratio below its negative gets that.
pub const MAX_DECIBELS: f64 = 150.0;

/// Sums of squares of real values.
#[derive(Clone, Copy, Default)]
pub struct Noise {
    signal: f64,
    noise: f64,
    values: u64,
}

impl Noise {
    /// A value that is a number on only one side, or a length that differs, is noise without bound.
    pub fn between([(a, a_bytes), (b, b_bytes)]: [(&TensorInfo, &[u8]); 2]) -> Self {
        let mut sums = Self::default();
        match (real_values(a, a_bytes), real_values(b, b_bytes)) {
            (Some(a), Some(b)) if a.len() == b.len() => a.zip(b).for_each(|(a, b)| sums.add_value(a, b)),
            (None, None) if a_bytes == b_bytes => {}
            _ => sums.noise = f64::INFINITY,
        }
        sums
    }

    fn add_value(&mut self, a: f64, b: f64) {
        self.values += 1;
        if a.is_finite() && b.is_finite() {
            self.signal += a * a;
            self.noise += (a - b) * (a - b);
        } else if a != b && !(a.is_nan() && b.is_nan()) {
            self.noise = f64::INFINITY;
        }
    }

    pub fn add(&mut self, other: Self) {
        self.signal += other.signal;
        self.noise += other.noise;
        self.values += other.values;
    }

    /// The signal-to-noise ratio.
    pub fn decibels(&self) -> f64 {
        if self.noise == 0.0 {
            return MAX_DECIBELS;
        }
        (10.0 * (self.signal / self.noise).log10()).clamp(-MAX_DECIBELS, MAX_DECIBELS)
    }

    /// The ratio if the only noise were that of rounding to `step`, whose variance is a twelfth of its square.
    pub fn decibels_after_rounding(&self, step: f64) -> f64 {
        Self { noise: self.values as f64 * step * step / 12.0, ..*self }.decibels()
    }

    /// 1 less the size of the noise relative to the signal, and at least 0.
    pub fn likeness(&self) -> f64 {
        if self.noise == 0.0 { 1.0 } else { (1.0 - (self.noise / self.signal).sqrt()).max(0.0) }
    }
}
