//! What the detectors share: boxes, their order, and the suppression of those that overlap.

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
    /// Intersection over union.
    fn overlap(&self, other: &Self) -> f32 {
        let (a, b) = (self.bounds, other.bounds);
        let area = |[left, top, right, bottom]: [f32; 4]| (right - left).max(0.0) * (bottom - top).max(0.0);
        let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
        shared / (area(a) + area(b) - shared)
    }
}

/// When the weaker of two boxes is dropped.
#[derive(Clone, Copy)]
pub(super) struct Suppression {
    pub(super) overlap: f32,
    pub(super) across_classes: bool,
}

/// The best `top` of `candidates`, without those that make no sense.
pub(super) fn select(mut candidates: Vec<Detection>, top: usize, suppression: Option<Suppression>) -> Vec<Detection> {
    candidates.retain(|Detection { score, bounds, .. }| {
        score.is_finite()
            && bounds.iter().all(|edge| edge.is_finite())
            && bounds[0] <= bounds[2]
            && bounds[1] <= bounds[3]
    });
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut kept: Vec<Detection> = Vec::new();
    for candidate in candidates {
        if kept.len() == top {
            break;
        }
        let is_hidden = suppression.is_some_and(|Suppression { overlap, across_classes }| {
            kept.iter().any(|better| {
                (across_classes || better.index == candidate.index) && better.overlap(&candidate) > overlap
            })
        });
        kept.extend((!is_hidden).then_some(candidate));
    }
    kept
}

/// The position and value of the highest score, the first of equals. NaN is never it.
pub(super) fn highest(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}
