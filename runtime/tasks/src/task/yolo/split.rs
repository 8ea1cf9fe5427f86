//! A detector that is cut off for the Edge TPU: `[1, N, 64]` has the distances to the edges, and `[1, N, classes]` logits.

use crate::task::boxes::{Candidate, Detection, highest, sigmoid};
use crate::task::{Outputs, Subject};

/// The steps in which it gives the distance to each edge.
const BINS: usize = 16;

#[derive(Clone, Debug)]
pub(in crate::task) struct Split {
    /// The positions of the two among the outputs.
    boxes: usize,
    logits: usize,
    pub(super) classes: usize,
    strides: &'static [u32],
    size: [u32; 2],
}

impl Split {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let size = subject.image?.size;
        let rows = *subject.outputs[0].shape.get(1)?;
        let width = |output: &edgerun_session::TensorInfo| match output.shape[..] {
            [1, own_rows, columns] if own_rows == rows => Some(columns),
            _ => None,
        };
        let widths = subject.outputs.iter().map(width).collect::<Option<Vec<_>>>().filter(|all| all.len() <= 3)?;
        let boxes = widths.iter().position(|&width| width == 4 * BINS)?;
        // A third output holds the highest logit, which is not needed.
        let logits = (0..widths.len()).filter(|&at| at != boxes).max_by_key(|&at| widths[at])?;
        Some(Self { boxes, logits, classes: widths[logits], strides: super::grids(size, rows, 1)?, size })
    }

    pub(super) fn candidates(&self, outputs: &Outputs, least: f32) -> Vec<Candidate> {
        let boxes = outputs.floats(self.boxes);
        let logits = outputs.floats(self.logits);
        let centres = self.strides.iter().flat_map(|&stride| {
            let [columns, rows] = self.size.map(|side| side.div_ceil(stride));
            (0..rows * columns)
                .map(move |cell| ([cell % columns, cell / columns].map(|at| at as f32 + 0.5), stride as f32))
        });
        let rows = centres.zip(boxes.chunks_exact(4 * BINS).zip(logits.chunks_exact(self.classes)));
        let found = rows.enumerate().filter_map(|(row, ((centre, stride), (bins, logits)))| {
            let (index, logit) = highest(logits.iter().copied());
            let score = sigmoid(logit);
            let edge = |edge: usize| {
                let distance = expected_bin(&bins[edge * BINS..][..BINS]) * if edge < 2 { -1.0 } else { 1.0 };
                (centre[edge % 2] + distance) * stride / self.size[edge % 2] as f32
            };
            (score >= least)
                .then(|| Candidate { detection: Detection { index, score, bounds: [0, 1, 2, 3].map(edge) }, row })
        });
        found.collect()
    }
}

/// The mean of the positions, weighted by their softmax.
fn expected_bin(logits: &[f32]) -> f32 {
    let (_, peak) = highest(logits.iter().copied());
    let weights = logits.iter().map(|logit| (logit - peak).exp());
    weights.clone().zip(0_u8..).map(|(weight, bin)| weight * f32::from(bin)).sum::<f32>() / weights.sum::<f32>()
}
