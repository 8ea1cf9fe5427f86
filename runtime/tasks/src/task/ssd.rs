//! Detectors that end in TFLite_Detection_PostProcess.

use edgerun_model::{FlexMap, OpCode};

use super::boxes::{Candidate, Detection, select};
use super::{Findings, Outputs, Subject, Wanted};

const OPERATOR: &str = "TFLite_Detection_PostProcess";
pub(super) const DEFAULT_THRESHOLD: f32 = 0.4;

#[derive(Clone, Debug)]
pub(super) struct Ssd {
    /// The positions of the boxes, the classes, the scores and the count among the outputs.
    roles: [usize; 4],
    pub(super) classes: Option<usize>,
}

impl Ssd {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let ssd = Self::from_graph(subject).or_else(|| Self::by_convention(subject).filter(|_| subject.is_named))?;
        let [boxes, classes, scores, count] = ssd.roles.map(|position| subject.outputs[position].element_count());
        (boxes == 4 * scores && classes == scores && count == 1).then_some(ssd)
    }

    /// Converters put the outputs in any order, but the operator's own is fixed.
    fn from_graph(subject: &Subject) -> Option<Self> {
        let (mut roles, mut classes) = ([None; 4], None);
        for output in 0..subject.outputs.len().min(16) {
            if let Some((operator, role @ 0..4)) = subject.producer(output)
                && operator.code == OpCode::Custom(OPERATOR)
            {
                roles[role] = Some(output);
                classes = FlexMap::parse(operator.custom_options.bytes)
                    .and_then(|options| options.number("num_classes"))
                    .ok()
                    .flatten();
            }
        }
        Some(Self { roles: [roles[0]?, roles[1]?, roles[2]?, roles[3]?], classes: classes.map(|count| count as usize) })
    }

    /// The orders of TensorFlow 1 and 2.
    fn by_convention(subject: &Subject) -> Option<Self> {
        let [_, _, _, last] = subject.outputs else { return None };
        let is_first_order = last.element_count() == 1 && subject.outputs[0].shape.last() == Some(&4);
        Some(Self { roles: if is_first_order { [0, 1, 2, 3] } else { [1, 3, 0, 2] }, classes: None })
    }

    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Findings {
        let [boxes, classes, scores, count] = self.roles.map(|position| outputs.floats(position));
        let least = wanted.selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let rows = (0..scores.len()).take(count[0] as usize).filter(|&row| scores[row] >= least && classes[row] >= 0.0);
        let candidate = |row: usize| {
            let [top, left, bottom, right] = boxes.as_chunks().0[row];
            let bounds = [left, top, right, bottom];
            Candidate { detection: Detection { index: classes[row].round() as usize, score: scores[row], bounds }, row }
        };
        Findings::of_boxes(select(rows.map(candidate).collect(), wanted, usize::MAX, None))
    }
}
