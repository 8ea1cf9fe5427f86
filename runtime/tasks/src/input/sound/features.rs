//! Recognizes the inputs that take the features of TensorFlow Lite's micro front end.

use edgerun_microfrontend::{CHANNELS, SAMPLE_RATE};
use edgerun_session::{Quantization, TensorInfo, TensorType};

/// The features run from 0 to about 26, and converters spread that over a byte.
const SCALES: std::ops::Range<f32> = 0.095..0.11;
/// micro_speech hears one second, in steps of 20 ms.
const MICRO_SPEECH_ROWS: usize = 49;
/// A streaming model takes no more than this at a time.
const MAX_STREAMED_ROWS: usize = 8;

/// The rows of features that `tensor` takes, if it takes any.
fn rows(tensor: &TensorInfo, is_meant: bool) -> Option<usize> {
    let rows = tensor.element_count() / CHANNELS;
    let axes = Vec::from_iter(tensor.shape.iter().copied().filter(|&size| size != 1));
    let has_range = match (tensor.element, tensor.quantization) {
        (TensorType::Int8, Some(Quantization { scale, zero_point: -128 })) => SCALES.contains(&scale),
        (TensorType::Uint8, Some(Quantization { scale, zero_point: 0 })) => SCALES.contains(&scale),
        (TensorType::Float32, _) => axes == [MICRO_SPEECH_ROWS * CHANNELS],
        _ => false,
    };
    (rows > 0 && (axes == [rows * CHANNELS] || axes == [rows, CHANNELS]) && (has_range || is_meant)).then_some(rows)
}

/// Whether `tensor` takes a few rows at a time, as a model does that remembers the earlier ones.
pub(crate) fn streams_features(tensor: &TensorInfo) -> bool {
    tensor.shape.len() == 3 && rows(tensor, false).is_some_and(|rows| rows <= MAX_STREAMED_ROWS)
}

/// How sound becomes the features of one input.
#[derive(Clone, Copy, Debug)]
pub(super) struct Features {
    /// The samples from one row to the next.
    pub(super) step: usize,
    pub(super) is_step_given: bool,
    /// The rows from one invocation to the next, unless the user says otherwise.
    pub(super) hop_rows: usize,
}

impl Features {
    pub(super) fn of(tensor: &TensorInfo, step_seconds: Option<f64>, is_meant: bool) -> Option<Self> {
        let rows = rows(tensor, is_meant || step_seconds.is_some())?;
        let is_streaming = rows <= MAX_STREAMED_ROWS;
        // The second generation of microWakeWord takes several rows of 10 ms, and the first took one of 20 ms.
        let seconds = step_seconds.unwrap_or(if is_streaming && rows > 1 { 0.01 } else { 0.02 });
        Some(Self {
            step: (seconds * f64::from(SAMPLE_RATE)).round() as usize,
            is_step_given: step_seconds.is_some(),
            // A word must lie whole in some window, so they overlap.
            hop_rows: if is_streaming { rows } else { rows.div_ceil(5) },
        })
    }
}
