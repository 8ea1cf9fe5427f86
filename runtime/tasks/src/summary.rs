//! How tensors appear in reports. It joins edgerun's own crates, and makes no promise.

#![expect(missing_docs, reason = "the command's manual has the fields")]

use std::fmt;

use edgerun_session::TensorInfo;
use serde::Serialize;

use crate::real_values;

/// A tensor with more elements is reported by its range and mean alone.
const MAX_LISTED_VALUES: usize = 16;

#[derive(Serialize)]
pub struct Description {
    name: String,
    dtype: &'static str,
    shape: Vec<usize>,
    free_axes: Vec<usize>,
    scale: Option<f32>,
    zero_point: Option<i32>,
}

impl From<&TensorInfo> for Description {
    fn from(tensor: &TensorInfo) -> Self {
        Self {
            name: tensor.name.clone(),
            dtype: tensor.element.name(),
            shape: tensor.shape.clone(),
            free_axes: tensor.free_axes.clone(),
            scale: tensor.quantization.map(|quantization| quantization.scale),
            zero_point: tensor.quantization.map(|quantization| quantization.zero_point),
        }
    }
}

/// The alternate form adds the free axes.
impl fmt::Display for Description {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\" {}{:?}", self.name, self.dtype, self.shape)?;
        if formatter.alternate() && !self.free_axes.is_empty() {
            write!(formatter, " with free axes {:?}", self.free_axes)?;
        }
        match self.scale.zip(self.zero_point) {
            Some((scale, zero_point)) => write!(formatter, ", scale {scale}, zero point {zero_point}"),
            None => Ok(()),
        }
    }
}

/// A tensor and its dequantized content.
#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub description: Description,
    #[serde(flatten)]
    statistics: Option<Statistics>,
    /// JSON has no NaN, and `min` and `max` pass over it.
    pub nan_count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<f64>>,
}

#[derive(Serialize)]
struct Statistics {
    min: f64,
    max: f64,
    mean: f64,
}

impl Summary {
    pub fn new(tensor: &TensorInfo, bytes: &[u8]) -> Self {
        let values = real_values(tensor, bytes);
        let statistics = values.clone().filter(|values| values.len() > 0).map(|values| {
            let count = values.len() as f64;
            let (min, max, sum) = values.fold((f64::NAN, f64::NAN, 0.0), |(min, max, sum), value| {
                (min.min(value), max.max(value), sum + value)
            });
            Statistics { min, max, mean: sum / count }
        });
        // Only then can there be any.
        let has_no_mean = statistics.as_ref().is_some_and(|statistics| statistics.mean.is_nan());
        let nan_count =
            values.clone().filter(|_| has_no_mean).map_or(0, |all| all.filter(|value| value.is_nan()).count());
        let values = values.filter(|values| values.len() <= MAX_LISTED_VALUES).map(Vec::from_iter);
        Self { description: tensor.into(), statistics, nan_count, values }
    }

    /// The content as text, unless the type is not a real number.
    pub fn content(&self) -> Option<String> {
        match (&self.values, &self.statistics) {
            (Some(values), _) => Some(values.iter().copied().map(readable).collect::<Vec<_>>().join(" ")),
            (None, Some(Statistics { min, max, mean })) => {
                Some(format!("min {}, max {}, mean {}", readable(*min), readable(*max), readable(*mean)))
            }
            (None, None) => None,
        }
    }
}

fn readable(value: f64) -> String {
    match value.abs() {
        ..1e15 if value.fract() == 0.0 => format!("{value}"),
        1e-3..1e6 => format!("{value:.5}"),
        _ => format!("{value:.4e}"),
    }
}
