//! Files to tensors, and tensors to answers.
//!
//! A [`Predictor`] does all of it in one call. Beneath that, a [`Reader`] turns photos, sound and numbers into a model's
//! inputs, and a [`Task`] turns its outputs into [`Findings`]. Tensors are little-endian bytes in row-major order, described
//! by a [`TensorInfo`](edgerun_session::TensorInfo).

#![forbid(unsafe_code)]

pub mod answer;
mod draw;
mod error;
mod file;
mod graph;
mod input;
mod labels;
pub mod npy;
mod predictor;
mod random;
mod summary;
mod task;
mod values;

pub use draw::draw;
pub use error::Error;
pub use file::decode_text;
pub use input::{
    Columns, DecimalMark, Fit, Frame, ImageShape, Input, InputOptions, Inputs, Origin, Photo, PixelLayout, Pixels,
    Position, RawSound, RawVideo, Reader, SampleEncoding, Scaling, ScalingSource, Stream, StreamFormat, YuvColours,
    has_signature,
};
pub use labels::Labels;
#[doc(hidden)]
pub use predictor::{Context, Engine, Ran};
pub use predictor::{Manifest, Part, Prediction, Predictions, Predictor, PredictorOptions, Source, Stage, TaskChoice};
pub use random::RandomTensors;
#[doc(hidden)]
pub use summary::{Description, Summary};
pub use task::{
    Anchors, Class, Detection, Findings, InstanceMask, KEYPOINT_NAMES, Keypoint, Mask, Object, Pose, Segment,
    Selection, Task, TaskKind, TurnedBox, UnknownTask,
};
pub use values::real_values;

/// The graph and the metadata of `model`, from its chosen signature.
fn view(model: &edgerun_session::Model) -> Result<edgerun_model::Model<'_>, Error> {
    let parsed = edgerun_model::Model::reopen(model.bytes())?;
    Ok(model.signature().map_or(Ok(parsed), |name| parsed.with_signature(name))?)
}
