//! How far one tensor differs between two devices.

use crate::{TensorInfo, TensorType};

/// The differences in one tensor, over all invocations so far.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Drift {
    /// The tensor.
    pub tensor: TensorInfo,
    /// The values that were compared.
    pub values: u64,
    /// Those that differ at all.
    pub differing: u64,
    /// The largest difference. Between integers it is in quantization steps. Between floats it is a fraction of the
    /// largest magnitude in the first device's tensor, and infinite if only one of them is a number.
    pub largest: f64,
    /// The rows along the last axis.
    pub rows: u64,
    /// Those whose largest value is at the same index on both devices.
    pub rows_with_same_top: u64,
}

impl Drift {
    pub(super) fn new(tensor: &TensorInfo) -> Self {
        Self { tensor: tensor.clone(), values: 0, differing: 0, largest: 0.0, rows: 0, rows_with_same_top: 0 }
    }

    /// Whether [`largest`](Self::largest) is a fraction, and not a number of steps.
    pub fn is_float(&self) -> bool {
        matches!(self.tensor.element, TensorType::Float32 | TensorType::Complex64)
    }

    pub(super) fn add(&mut self, expected: &[u8], found: &[u8]) {
        macro_rules! values {
            ($type:ty) => {
                [expected, found]
                    .map(|bytes| Vec::from_iter(bytes.as_chunks().0.iter().map(|&bytes| <$type>::from_le_bytes(bytes))))
            };
        }
        macro_rules! integers {
            ($type:ty) => {
                self.add_values(values!($type), |a, b| a.abs_diff(b) as f64)
            };
        }
        // The data decides the tensor's shape, and has decided differently.
        if expected.len() != found.len() {
            self.differing += 1;
            self.largest = f64::INFINITY;
        }
        match self.tensor.element {
            _ if self.is_float() => {
                let floats = values!(f32);
                let scale = floats[0]
                    .iter()
                    .filter(|value| value.is_finite())
                    .fold(0f32, |scale, value| scale.max(value.abs()));
                self.add_values(floats, |a, b| match (f64::from(a) - f64::from(b)).abs() / f64::from(scale) {
                    _ if a == b || a.is_nan() && b.is_nan() => 0.0,
                    gap if gap.is_nan() => f64::INFINITY,
                    gap => gap,
                });
            }
            TensorType::Int8 => integers!(i8),
            TensorType::Int16 => integers!(i16),
            TensorType::Int32 => integers!(i32),
            TensorType::Int64 => integers!(i64),
            // Any other type is compared byte by byte.
            _ => integers!(u8),
        }
    }

    fn add_values<T: Copy + PartialOrd>(&mut self, [expected, found]: [Vec<T>; 2], gap: impl Fn(T, T) -> f64) {
        for gap in expected.iter().zip(&found).map(|(&a, &b)| gap(a, b)) {
            (self.values, self.differing) = (self.values + 1, self.differing + u64::from(gap > 0.0));
            self.largest = self.largest.max(gap);
        }
        let top = |row: &[T]| (0..row.len()).reduce(|best, at| if row[at] > row[best] { at } else { best });
        // Axes of one after the classes, as in [1, 1001, 1, 1], do not count.
        let length = self.tensor.shape.iter().copied().rfind(|&size| size > 1).unwrap_or(1);
        for (a, b) in expected.chunks(length).zip(found.chunks(length)) {
            (self.rows, self.rows_with_same_top) =
                (self.rows + 1, self.rows_with_same_top + u64::from(top(a) == top(b)));
        }
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;

    use super::*;

    fn drift<T: bytemuck::Pod>(element: TensorType, expected: [T; 4], found: [T; 4]) -> (u64, f64, u64) {
        let mut drift = Drift::new(&TensorInfo::new("", element, &[2, 2], None));
        drift.add(cast_slice(&expected), cast_slice(&found));
        assert_eq!((drift.values, drift.rows), (4, 2));
        (drift.differing, drift.largest, drift.rows_with_same_top)
    }

    #[test]
    fn integers_differ_in_steps() {
        assert_eq!(drift(TensorType::Int8, [-128i8, 0, 5, 6], [127, 0, 5, 7]), (2, 255.0, 1));
        assert_eq!(drift(TensorType::Int64, [i64::MAX; 4], [i64::MAX - 1; 4]), (4, 1.0, 2));
    }

    #[test]
    fn floats_differ_relative_to_the_largest_and_a_lone_nan_without_bound() {
        assert_eq!(drift(TensorType::Float32, [f32::NAN, -8.0, 0.0, 1.0], [f32::NAN, -8.0, -0.0, 3.0]), (1, 0.25, 2));
        assert_eq!(drift(TensorType::Float32, [0f32, 1.0, 0.0, 1.0], [0.0, 1.0, 0.0, f32::NAN]).1, f64::INFINITY);
    }
}
