//! Files to tensors, and tensors to answers.
//!
//! A [`Reader`] turns photos, sound and numbers into a model's inputs, and a [`Task`] turns its outputs into
//! [`Findings`]. Tensors are little-endian bytes in row-major order, described by a
//! [`TensorInfo`](edgerun_session::TensorInfo). Nothing here runs a model.

#![forbid(unsafe_code)]

mod draw;
mod error;
mod file;
mod graph;
mod input;
mod labels;
pub mod npy;
mod random;
mod task;
mod values;

pub use draw::draw;
pub use error::Error;
pub use file::decode_text;
pub use input::{
    Columns, DecimalMark, Fit, Frame, ImageShape, Input, InputOptions, Inputs, Origin, Photo, Reader, Scaling,
    ScalingSource, Stream, StreamFormat, has_signature,
};
pub use labels::Labels;
pub use random::RandomTensors;
pub use task::{
    Class, Detection, Findings, KEYPOINT_NAMES, Keypoint, Mask, Pose, Segment, Selection, Task, TaskKind, UnknownTask,
};
pub use values::real_values;

/// The graph and the metadata of `model`, from its chosen signature.
fn view(model: &edgerun_session::Model) -> Result<edgerun_model::Model<'_>, Error> {
    let parsed = edgerun_model::Model::reopen(model.bytes())?;
    Ok(model.signature().map_or(Ok(parsed), |name| parsed.with_signature(name))?)
}
