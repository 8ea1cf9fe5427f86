//! What a task finds in a model's outputs, and what a caller wants of that.

use std::borrow::Cow;
use std::sync::Arc;

use edgerun_session::TensorInfo;

use super::boxes::{Candidate, Detection, Object};
use super::classes::Class;
use super::pose::Pose;
use super::segmentation::Mask;

/// Which answers are wanted. What is left out is the task's default.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// At most this many classes, boxes or poses.
    pub top: Option<usize>,
    /// The lowest score of a class, box or keypoint.
    pub threshold: Option<f32>,
    /// The intersection over union above which the weaker of two boxes is dropped, unless the model does that itself.
    pub overlap: Option<f32>,
}

/// The classes that are reported, or None for all.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KeptClasses(pub(super) Option<Arc<[usize]>>);

impl KeptClasses {
    pub(crate) fn has(&self, index: usize) -> bool {
        self.0.as_ref().is_none_or(|kept| kept.contains(&index))
    }
}

pub(super) struct Wanted<'a> {
    pub(super) selection: Selection,
    pub(super) classes: &'a KeptClasses,
}

/// The answer of one invocation, best first. Places are fractions of the input; a [`Frame`](crate::Frame) maps them to a photo.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is documented by its content")]
pub enum Findings {
    Classes(Vec<Class>),
    Detections(Vec<Detection>),
    Mask(Mask),
    Poses(Vec<Pose>),
    Objects(Vec<Object>),
    People { poses: Vec<Pose>, mask: Mask },
}

impl Findings {
    pub(super) fn of_boxes(chosen: Vec<Candidate>) -> Self {
        Self::Detections(chosen.into_iter().map(|candidate| candidate.detection).collect())
    }

    /// The upright box of each object, if the model gives any.
    pub fn boxes(&self) -> Vec<Detection> {
        match self {
            Self::Detections(detections) => detections.clone(),
            Self::Objects(objects) => objects.iter().map(|object| object.detection).collect(),
            Self::Poses(poses) => poses.iter().filter_map(|pose| pose.detection).collect(),
            Self::Classes(_) | Self::Mask(_) | Self::People { .. } => Vec::new(),
        }
    }
}

/// The outputs of one invocation.
pub(super) struct Outputs<'a> {
    tensors: &'a [TensorInfo],
    contents: Vec<Cow<'a, [u8]>>,
}

impl<'a> Outputs<'a> {
    /// One that is sized by the data is filled up with zeros.
    pub(super) fn new(tensors: &'a [TensorInfo], contents: &[&'a [u8]]) -> Self {
        let filled_up = contents.iter().enumerate().map(|(position, &bytes)| match tensors.get(position) {
            Some(tensor) if tensor.is_sized_by_data => {
                Cow::from_iter(bytes.iter().copied().chain(std::iter::repeat(0)).take(tensor.byte_count()))
            }
            _ => Cow::Borrowed(bytes),
        });
        let contents = Vec::from_iter(filled_up);
        assert!(
            contents.iter().map(|bytes| bytes.len()).eq(tensors.iter().map(TensorInfo::byte_count)),
            "the outputs are not those of the task's model"
        );
        Self { tensors, contents }
    }

    pub(super) fn shape(&self, position: usize) -> &[usize] {
        &self.tensors[position].shape
    }

    pub(super) fn raw(&self, position: usize) -> (&TensorInfo, &[u8]) {
        (&self.tensors[position], &self.contents[position])
    }

    pub(super) fn floats(&self, position: usize) -> Vec<f32> {
        crate::values::floats(&self.tensors[position], &self.contents[position])
    }
}
