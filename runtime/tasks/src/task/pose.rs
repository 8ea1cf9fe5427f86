//! What the models for poses share.

use super::{Detection, Selection};

/// The keypoints of the COCO data set, in order. Left and right are the person's own.
pub const KEYPOINT_NAMES: [&str; 17] = [
    "nose",
    "left_eye",
    "right_eye",
    "left_ear",
    "right_ear",
    "left_shoulder",
    "right_shoulder",
    "left_elbow",
    "right_elbow",
    "left_wrist",
    "right_wrist",
    "left_hip",
    "right_hip",
    "left_knee",
    "right_knee",
    "left_ankle",
    "right_ankle",
];

/// One person, or whatever else the model finds keypoints on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pose {
    /// The model's confidence in the person, or else the mean over the keypoints.
    pub score: f32,
    /// Those that reach the threshold, or all if the model gives a box.
    pub keypoints: Vec<Keypoint>,
    /// The box and the class, if the model gives those.
    pub detection: Option<Detection>,
    /// Whether the keypoints are COCO's, so that its skeleton joins them.
    pub(crate) is_human: bool,
}

/// One joint.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Keypoint {
    /// Its position among the model's keypoints, which for people is that in [`KEYPOINT_NAMES`].
    pub index: usize,
    /// The model's confidence.
    pub score: f32,
    /// x and y, as fractions of the input.
    pub place: [f32; 2],
}

impl Keypoint {
    pub(super) fn is_finite(&self) -> bool {
        self.score.is_finite() && self.place.iter().all(|at| at.is_finite())
    }
}

impl Pose {
    /// Of a model that has `count` keypoints.
    pub(super) fn new(
        score: f32,
        keypoints: impl Iterator<Item = Keypoint>,
        count: usize,
        detection: Option<Detection>,
    ) -> Self {
        let keypoints = keypoints.filter(Keypoint::is_finite).collect();
        Self { score, keypoints, detection, is_human: count == KEYPOINT_NAMES.len() }
    }

    pub(super) fn best(mut poses: Vec<Self>, selection: Selection) -> Vec<Self> {
        poses.sort_by(|a, b| b.score.total_cmp(&a.score));
        poses.truncate(selection.top.unwrap_or(usize::MAX));
        poses
    }
}
