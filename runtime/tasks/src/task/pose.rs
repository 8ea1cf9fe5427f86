//! MoveNet, for one person or several.

use super::{Selection, Subject};

const DEFAULT_THRESHOLD: f32 = 0.2;
/// A row for one of several people: y, x and score of each keypoint, then a box and its score.
const ROW: usize = 56;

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

/// One person.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pose {
    /// The model's confidence in the person, or else the mean over the keypoints.
    pub score: f32,
    /// Those that reach the threshold.
    pub keypoints: Vec<Keypoint>,
}

/// One joint.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Keypoint {
    /// Its position in [`KEYPOINT_NAMES`].
    pub index: usize,
    /// The model's confidence.
    pub score: f32,
    /// x and y, as fractions of the input.
    pub place: [f32; 2],
}

pub(super) fn fits(subject: &Subject) -> bool {
    let [output] = subject.outputs else { return false };
    let is_pose = match output.shape[..] {
        [1, 1, 17, 3] | [1, 6, ROW] => true,
        [1, 17, 3] | [1, _, ROW] => subject.is_named,
        _ => false,
    };
    is_pose && (subject.image.is_some() || subject.is_named)
}

pub(super) fn decode(values: &[f32], selection: Selection) -> Vec<Pose> {
    let least = selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
    let pose = |row: &[f32]| {
        let triples = &row.as_chunks::<3>().0[..KEYPOINT_NAMES.len()];
        let mean = triples.iter().map(|[_, _, score]| score).sum::<f32>() / triples.len() as f32;
        let all = triples.iter().enumerate().map(|(index, &[y, x, score])| Keypoint { index, score, place: [x, y] });
        let keypoints =
            Vec::from_iter(all.filter(|point| point.score >= least && point.place.iter().all(|at| at.is_finite())));
        let own = row.get(ROW - 1).copied();
        (own.is_none_or(|score| score >= least) && !keypoints.is_empty())
            .then(|| Pose { score: own.unwrap_or(mean), keypoints })
    };
    let mut poses = Vec::from_iter(values.chunks(ROW).filter_map(pose));
    poses.sort_by(|a, b| b.score.total_cmp(&a.score));
    poses.truncate(selection.top.unwrap_or(usize::MAX));
    poses
}
