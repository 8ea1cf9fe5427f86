//! SSD and BlazeFace without post-processing. Each row of the outputs corrects one anchor, a box that is fixed beforehand.

use edgerun_model::{Builtin, Metadata, OpCode};

use super::anchors::{Anchors, Coding};
use super::boxes::{Candidate, Detection, Object, Suppression, highest, select, sigmoid};
use super::ssd::DEFAULT_THRESHOLD;
use super::{Findings, Keypoint, Outputs, Subject, Wanted};
use crate::Error;

/// MediaPipe's setting for its face and object detectors.
const SUPPRESSION: Suppression = Suppression { overlap: 0.3, across_classes: false };

/// The two outputs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Heads {
    /// Their positions.
    corrections: usize,
    scores: usize,
    rows: usize,
    /// How many values a row has in each.
    correction_width: usize,
    score_width: usize,
}

impl Heads {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let [first, second] = subject.outputs else { return None };
        let table = |shape: &[usize]| match *shape {
            [1, rows @ (2..), width] | [1, rows @ (2..), 1, width] => Some((rows, width)),
            _ => None,
        };
        let (rows, first_width) = table(&first.shape).filter(|_| subject.image.is_some())?;
        let (_, second_width) = table(&second.shape).filter(|(own_rows, _)| *own_rows == rows)?;
        let widths = [first_width, second_width];
        // A box has 4 values, and each keypoint 2 more. Only a detector of one class has keypoints.
        let fits = |position: &usize| widths[*position] == 4 || widths[*position] > 4 && widths[1 - position] == 1;
        let corrections =
            [0, 1].into_iter().filter(fits).min_by_key(|&position| are_probabilities(subject, position))?;
        let scores = 1 - corrections;
        Some(Self { corrections, scores, rows, correction_width: widths[corrections], score_width: widths[scores] })
    }
}

/// In a compiled model only the scale shows it.
fn are_probabilities(subject: &Subject, position: usize) -> bool {
    let last = subject.producer(position).map(|(last, _)| last.code);
    matches!(last, Some(OpCode::Builtin(Builtin::LOGISTIC | Builtin::SOFTMAX)))
        || subject.outputs[position].quantization.is_some_and(|given| given.scale == 1.0 / 256.0)
}

#[derive(Clone, Debug)]
pub(super) struct Anchored {
    heads: Heads,
    anchors: Vec<[f32; 4]>,
    coding: Coding,
    has_logits: bool,
    /// 1 if the first score is the background's.
    first_class: usize,
    /// What had to be assumed.
    pub(super) doubt: Option<String>,
}

impl Anchored {
    /// For MediaPipe's object detectors.
    pub(super) fn from_metadata(subject: &Subject) -> Option<Self> {
        let heads = Heads::recognize(subject)?;
        let declared = Metadata::read(&subject.model).ok()?.detector().ok()??;
        let anchors = declared.anchors().take(heads.rows + 1).collect::<Result<Vec<_>, _>>().ok()?;
        let coding = Coding { is_y_first: true, scales: declared.scales, has_log_sizes: declared.has_log_sizes };
        let fits = anchors.len() == heads.rows && coding.scales.iter().all(|scale| scale.is_normal());
        fits.then_some(Self { heads, anchors, coding, has_logits: declared.has_logits, first_class: 0, doubt: None })
    }

    pub(super) fn with_anchors(subject: &Subject, anchors: &Anchors) -> Result<Self, Error> {
        let (heads, image) = Heads::recognize(subject).zip(subject.image).ok_or(Error::NotAnchored)?;
        if anchors.len() != heads.rows {
            return Err(Error::AnchorCount { anchors: anchors.len(), rows: heads.rows });
        }
        let (boxes, coding) = anchors.interpret(image.size);
        let first_class = usize::from(coding.has_log_sizes && heads.score_width > 1);
        let doubt = format!(
            "the anchors are taken for {}, with {} first{}",
            if coding.has_log_sizes { "those of an SSD" } else { "those of BlazeFace" },
            if coding.is_y_first { "y" } else { "x" },
            if first_class > 0 { ", and the first score for the background's" } else { "" }
        );
        let has_logits = !are_probabilities(subject, heads.scores);
        Ok(Self { heads, anchors: boxes, coding, has_logits, first_class, doubt: Some(doubt) })
    }

    pub(super) fn classes(&self) -> usize {
        self.heads.score_width - self.first_class
    }

    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Findings {
        let least = wanted.selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let corrections = outputs.floats(self.heads.corrections);
        let pairs =
            |row: usize| corrections[row * self.heads.correction_width..][..self.heads.correction_width].as_chunks().0;
        let mut found = Vec::new();
        for (row, scores) in outputs.floats(self.heads.scores).chunks_exact(self.heads.score_width).enumerate() {
            let (index, best) = highest(scores[self.first_class..].iter().copied());
            let score = if self.has_logits { sigmoid(best) } else { best };
            if score >= least {
                let [x, y] = self.coding.place(self.anchors[row], pairs(row)[0]);
                let [width, height] = self.coding.size(self.anchors[row], pairs(row)[1]);
                let bounds = [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0];
                found.push(Candidate { detection: Detection { index, score, bounds }, row });
            }
        }
        let chosen = select(found, wanted, usize::MAX, Some(SUPPRESSION));
        if self.heads.correction_width == 4 {
            return Findings::of_boxes(chosen);
        }
        let object = |Candidate { detection, row }| {
            let places = pairs(row)[2..].iter().map(|&pair| self.coding.place(self.anchors[row], pair));
            let keypoints = places.enumerate().map(|(index, place)| Keypoint { index, score: detection.score, place });
            Object { keypoints: keypoints.filter(Keypoint::is_finite).collect(), ..detection.into() }
        };
        Findings::Objects(chosen.into_iter().map(object).collect())
    }
}
