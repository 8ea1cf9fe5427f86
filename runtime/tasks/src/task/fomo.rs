//! Edge Impulse's FOMO, which marks the centres of objects on a coarse grid. Class 0 is the background.

use super::boxes::{Candidate, Detection, select};
use super::{Findings, Outputs, Subject, Wanted};

/// Edge Impulse's own.
const DEFAULT_THRESHOLD: f32 = 0.5;
/// It is MobileNet v2, cut off where that has an eighth of the input's size.
const STRIDE: u32 = 8;

#[derive(Clone, Debug)]
pub(super) struct Fomo {
    size: [usize; 2],
    /// With the background.
    pub(super) classes: usize,
}

impl Fomo {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let [output] = subject.outputs else { return None };
        let [1, rows @ (2..), columns @ (2..), classes @ (2..)] = output.shape[..] else { return None };
        let has_stride = subject.image?.size.map(|side| side.div_ceil(STRIDE) as usize) == [columns, rows];
        let is_evident = has_stride && subject.ends_in_softmax();
        (is_evident || subject.is_named).then_some(Self { size: [columns, rows], classes })
    }

    /// Cells of one class that touch, even at a corner, are one object with the best of their scores.
    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Findings {
        let least = wanted.selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let scores = outputs.floats(0);
        let mut is_waiting = Vec::from_iter(scores.iter().map(|&score| score >= least));
        let mut found = Vec::new();
        for first in (0..scores.len()).filter(|at| at % self.classes > 0) {
            if std::mem::take(&mut is_waiting[first]) {
                found.push(Candidate { detection: self.flood(first, &scores, &mut is_waiting), row: first });
            }
        }
        Findings::of_boxes(select(found, wanted, usize::MAX, None))
    }

    /// The object that has the score at `first`.
    fn flood(&self, first: usize, scores: &[f32], is_waiting: &mut [bool]) -> Detection {
        let [columns, rows] = self.size;
        let index = first % self.classes;
        let mut object = Detection { index, score: scores[first], bounds: [1.0, 1.0, 0.0, 0.0] };
        let mut frontier = vec![first];
        while let Some(at) = frontier.pop() {
            let cell = at / self.classes;
            let place @ [x, y] = [cell % columns, cell / columns];
            object.score = object.score.max(scores[at]);
            for (axis, cell) in place.into_iter().enumerate() {
                let fraction = |cell: usize| cell as f32 / self.size[axis] as f32;
                object.bounds[axis] = object.bounds[axis].min(fraction(cell));
                object.bounds[axis + 2] = object.bounds[axis + 2].max(fraction(cell + 1));
            }
            for y in y.saturating_sub(1)..rows.min(y + 2) {
                let row = (x.saturating_sub(1)..columns.min(x + 2)).map(|x| (y * columns + x) * self.classes + index);
                frontier.extend(row.filter(|&neighbour| std::mem::take(&mut is_waiting[neighbour])));
            }
        }
        object
    }
}
