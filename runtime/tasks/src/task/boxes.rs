//! What the detectors share: boxes, their order, and the suppression of those that overlap.

use super::{InstanceMask, Keypoint, TurnedBox, Wanted};

/// One object that a detector found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// Its class.
    pub index: usize,
    /// The model's confidence.
    pub score: f32,
    /// x_min, y_min, x_max and y_max, as fractions of the input. They are finite, and can lie a little outside it.
    pub bounds: [f32; 4],
}

impl Detection {
    /// One that did not come from a [`Task`](super::Task), such as a true box to compare with.
    pub fn new(index: usize, score: f32, bounds: [f32; 4]) -> Self {
        Self { index, score, bounds }
    }

    /// Intersection over union.
    fn overlap(&self, other: &Self) -> f32 {
        let (a, b) = (self.bounds, other.bounds);
        let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        shared / (area(a) + area(b) - shared)
    }
}

/// An object of which the model gives more than an upright box.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// Its class, its score, and an upright box around it.
    pub detection: Detection,
    /// What it covers.
    pub mask: Option<InstanceMask>,
    /// Its own box, if that is turned.
    pub turned: Option<TurnedBox>,
    /// Places on it, such as the eyes of a face.
    pub keypoints: Vec<Keypoint>,
}

impl From<Detection> for Object {
    fn from(detection: Detection) -> Self {
        Self { detection, mask: None, turned: None, keypoints: Vec::new() }
    }
}

/// A box that may be reported, and the row of the output that has the rest of its object.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) detection: Detection,
    pub(super) row: usize,
}

/// When the weaker of two boxes is dropped.
#[derive(Clone, Copy)]
pub(super) struct Suppression {
    pub(super) overlap: f32,
    pub(super) across_classes: bool,
}

/// The `candidates` that are wanted and make sense, the best first.
pub(super) fn ranked(mut candidates: Vec<Candidate>, wanted: &Wanted) -> Vec<Candidate> {
    candidates.retain(|Candidate { detection: Detection { index, score, bounds }, .. }| {
        score.is_finite()
            && bounds.iter().all(|edge| edge.is_finite())
            && bounds[0] <= bounds[2]
            && bounds[1] <= bounds[3]
            && wanted.classes.has(*index)
    });
    candidates.sort_by(|a, b| b.detection.score.total_cmp(&a.detection.score));
    candidates
}

/// The best of `candidates`, without those that a better one hides.
pub(super) fn select(
    candidates: Vec<Candidate>,
    wanted: &Wanted,
    default_top: usize,
    suppression: Option<Suppression>,
) -> Vec<Candidate> {
    let mut kept: Vec<Candidate> = Vec::new();
    for candidate in ranked(candidates, wanted) {
        if kept.len() == wanted.selection.top.unwrap_or(default_top) {
            break;
        }
        let own = &candidate.detection;
        let is_hidden = suppression.is_some_and(|Suppression { overlap, across_classes }| {
            let limit = wanted.selection.overlap.unwrap_or(overlap);
            let mut rivals = kept.iter().filter(|better| across_classes || better.detection.index == own.index);
            rivals.any(|better| better.detection.overlap(own) > limit)
        });
        kept.extend((!is_hidden).then_some(candidate));
    }
    kept
}

pub(super) fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

/// The position and value of the highest score, the first of equals. NaN is never it.
pub(super) fn highest(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}
