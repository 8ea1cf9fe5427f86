//! YOLO's poses.

use super::table::Rows;
use crate::task::boxes::Candidate;
use crate::task::{Keypoint, Pose, Subject};

#[derive(Clone, Debug)]
pub(in crate::task) struct KeypointLayout {
    pub(super) count: usize,
    /// 2 for x and y, or 3 if a score follows.
    pub(super) values: usize,
}

impl KeypointLayout {
    /// From the metadata, or else from the `width` that all keypoints take together.
    pub(super) fn recognize(subject: &Subject, width: usize) -> Option<Self> {
        let dividing = [3, 2].into_iter().find(|&values| width.is_multiple_of(values));
        let [count, values] = subject.export.keypoint_shape.or(dividing.map(|values| [width / values, values]))?;
        (count > 0 && (2..=3).contains(&values)).then_some(Self { count, values })
    }

    /// Like Ultralytics, it gives every keypoint of an object, however low its score.
    pub(super) fn poses(&self, rows: &Rows, chosen: &[Candidate]) -> Vec<Pose> {
        let pose = |&Candidate { detection, row }| {
            let extras = rows.extras(row);
            let points = extras.chunks_exact(self.values);
            // Early exports have keypoints in pixels beside boxes in fractions.
            let unit = rows.unit_of(points.clone().map(|point| [point[0], point[1]]));
            let keypoints = points.enumerate().map(|(index, point)| Keypoint {
                index,
                score: point.get(2).copied().unwrap_or(detection.score),
                place: [point[0] / unit[0], point[1] / unit[1]],
            });
            Pose::new(detection.score, keypoints, self.count, Some(detection))
        };
        chosen.iter().map(pose).collect()
    }
}
