//! Recognizes a classifier, and ranks its classes.

use edgerun_session::TensorInfo;

use super::{Selection, Subject};
use crate::real_values;

const DEFAULT_TOP: usize = 5;

/// One answer of a classifier.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Class {
    /// Its position in the output.
    pub index: usize,
    /// Its score, dequantized.
    pub score: f64,
}

/// One list of scores, which has labels or comes from a softmax.
pub(super) fn fits(subject: &Subject) -> bool {
    let [scores] = subject.outputs else { return false };
    let is_exported = subject.export.task.as_deref() == Some("classify");
    scores.shape.iter().filter(|&&size| size != 1).count() <= 1
        && (subject.is_named || is_exported || subject.has_labels() || subject.ends_in_softmax())
}

/// Of equal scores the lower index comes first. NaN is left out.
pub(super) fn best(tensor: &TensorInfo, output: &[u8], selection: Selection) -> Vec<Class> {
    let (count, least) = (selection.top.unwrap_or(DEFAULT_TOP), selection.threshold.unwrap_or(f32::NEG_INFINITY));
    let scores = real_values(tensor, output).into_iter().flatten().enumerate();
    let mut classes = Vec::new();
    let keep_best = |classes: &mut Vec<Class>| {
        classes.sort_by(|a, b| b.score.total_cmp(&a.score));
        classes.truncate(count);
    };
    for (index, score) in scores.filter(|(_, score)| *score as f32 >= least) {
        classes.push(Class { index, score });
        // An output can be far larger than a list of all its classes could be.
        if classes.len() / 2 > count.max(1024) {
            keep_best(&mut classes);
        }
    }
    keep_best(&mut classes);
    classes
}
