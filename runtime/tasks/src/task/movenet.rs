//! MoveNet, for one person or several.

use super::{KEYPOINT_NAMES, Keypoint, Pose, Selection, Subject};

pub(super) const DEFAULT_THRESHOLD: f32 = 0.2;
/// A row for one of several people: y, x and score of each keypoint, then a box and its score.
const ROW: usize = 56;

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
        let own = row.get(ROW - 1).copied();
        let pose = Pose::new(own.unwrap_or(mean), all.filter(|point| point.score >= least), triples.len(), None);
        (own.is_none_or(|score| score >= least) && !pose.keypoints.is_empty()).then_some(pose)
    };
    Pose::best(values.chunks(ROW).filter_map(pose).collect(), selection)
}
