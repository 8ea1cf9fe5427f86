//! YOLO v5, v8 and 11, which give a candidate for each cell of several grids.

use super::boxes::{Detection, Suppression, highest, select};
use super::{Selection, Subject};

const DEFAULT_THRESHOLD: f32 = 0.25;
const DEFAULT_TOP: usize = 300;
const WITHIN_A_CLASS: Suppression = Suppression { overlap: 0.45, across_classes: false };
/// The settings of Frigate's own Coral detector for split models. That one takes corners for sizes, and so suppresses more.
const ACROSS_CLASSES: Suppression = Suppression { overlap: 0.4, across_classes: true };
/// The usual grids, and those with a coarser or a finer one, or one fewer.
const STRIDES: [&[u32]; 4] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32]];
const V5_ANCHORS: usize = 3;
/// The steps in which a split model gives the distance to each edge.
const BINS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Yolo {
    layout: Layout,
    size: [u32; 2],
    candidates: usize,
    /// The values that each candidate has in the output with the scores.
    width: usize,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    /// `[1, N, 5 + classes]`: centre, size, whether there is an object, and scores.
    V5,
    /// `[1, 4 + classes, N]`, or transposed: centre, size and scores.
    V8 { is_transposed: bool },
    /// `[1, N, 6]`: corners, score and class, already suppressed.
    EndToEnd,
    /// The positions of `[1, N, 64]` with distances and `[1, N, classes]` with logits, cut off for the Edge TPU.
    Split { boxes: usize, logits: usize, strides: &'static [u32] },
}

fn cells(size: [u32; 2], strides: &[u32]) -> usize {
    strides.iter().map(|&stride| (size[0].div_ceil(stride) * size[1].div_ceil(stride)) as usize).sum()
}

impl Yolo {
    /// The evidence is a candidate for each cell. Models for poses and turned boxes have that too, but other values.
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let (size, task) = (subject.image?.size, subject.export.task.as_deref());
        let is_certain = subject.is_named || task == Some("detect");
        if task.is_some() && !is_certain {
            return None;
        }
        let grids =
            |count: usize, each: usize| STRIDES.into_iter().find(|strides| each * cells(size, strides) == count);
        let table = |position: usize| match subject.outputs[position].shape[..] {
            [1, rows, columns] => Some((rows, columns)),
            _ => None,
        };
        let tables: Vec<_> = (0..subject.outputs.len()).map(table).collect::<Option<_>>()?;
        let (layout, candidates, width) = match tables[..] {
            [(rows, 6)] if subject.export.is_end_to_end => (Layout::EndToEnd, rows, 6),
            [(rows, columns @ 6..)] if grids(rows, V5_ANCHORS).is_some() => (Layout::V5, rows, columns),
            [(rows @ 5.., columns)] if grids(columns, 1).is_some() => {
                (Layout::V8 { is_transposed: false }, columns, rows)
            }
            [_] if !is_certain => return None,
            [(rows, columns @ 5..)] if grids(rows, 1).is_some() => (Layout::V8 { is_transposed: true }, rows, columns),
            [(rows, 6)] => (Layout::EndToEnd, rows, 6),
            [(rows @ 5.., columns)] if rows < columns => (Layout::V8 { is_transposed: false }, columns, rows),
            [(rows, columns @ 6..)] => (Layout::V5, rows, columns),
            [(rows, _), _] | [(rows, _), _, _] if tables.iter().all(|table| table.0 == rows) => {
                let boxes = tables.iter().position(|table| table.1 == 4 * BINS)?;
                // A third output holds the highest logit, which is not needed.
                let logits = (0..tables.len()).filter(|&at| at != boxes).max_by_key(|&at| tables[at].1)?;
                (Layout::Split { boxes, logits, strides: grids(rows, 1)? }, rows, tables[logits].1)
            }
            _ => return None,
        };
        Some(Self { layout, size, candidates, width })
    }

    pub(super) fn classes(&self) -> Option<usize> {
        match self.layout {
            Layout::V5 => Some(self.width - 5),
            Layout::V8 { .. } => Some(self.width - 4),
            Layout::EndToEnd => None,
            Layout::Split { .. } => Some(self.width),
        }
    }

    pub(super) fn decode(&self, values: impl Fn(usize) -> Vec<f32>, selection: Selection) -> Vec<Detection> {
        let least = selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let (found, suppression) = match self.layout {
            Layout::Split { boxes, logits, strides } => {
                (self.split(&values(boxes), &values(logits), strides, least), Some(ACROSS_CLASSES))
            }
            Layout::EndToEnd => (self.joined(&values(0), least), None),
            _ => (self.joined(&values(0), least), Some(WITHIN_A_CLASS)),
        };
        select(found, selection.top.unwrap_or(DEFAULT_TOP), suppression)
    }

    fn joined(&self, values: &[f32], least: f32) -> Vec<Detection> {
        let is_by_column = matches!(self.layout, Layout::V8 { is_transposed: false });
        let (between, within) = if is_by_column { (1, self.candidates) } else { (self.width, 1) };
        let candidate = |number: usize| {
            let value = |at: usize| values[number * between + at * within];
            let best = |from: usize| highest((from..self.width).map(value));
            let [x, y, a, b] = [0, 1, 2, 3].map(value);
            let centred = [x - a / 2.0, y - b / 2.0, x + a / 2.0, y + b / 2.0];
            let ((index, score), factor, bounds) = match self.layout {
                Layout::EndToEnd => ((value(5).round() as usize, value(4)), 1.0, [x, y, a, b]),
                Layout::V5 => (best(5), value(4), centred),
                _ => (best(4), 1.0, centred),
            };
            Detection { index, score: factor * score, bounds }
        };
        let mut found = Vec::from_iter((0..self.candidates).map(candidate).filter(|found| found.score >= least));
        // Some exports give pixels, and others fractions, which never reach this far.
        let far = found.iter().filter(|found| found.bounds[2].max(found.bounds[3]) > 3.0).count();
        if 2 * far > found.len() {
            for found in &mut found {
                found.bounds = [0, 1, 2, 3].map(|edge| found.bounds[edge] / self.size[edge % 2] as f32);
            }
        }
        found
    }

    fn split(&self, boxes: &[f32], logits: &[f32], strides: &[u32], least: f32) -> Vec<Detection> {
        let centres = strides.iter().flat_map(|&stride| {
            let [columns, rows] = self.size.map(|side| side.div_ceil(stride));
            (0..rows * columns)
                .map(move |cell| ([cell % columns, cell / columns].map(|at| at as f32 + 0.5), stride as f32))
        });
        let rows = centres.zip(boxes.chunks_exact(4 * BINS).zip(logits.chunks_exact(self.width)));
        let found = rows.filter_map(|((centre, stride), (bins, logits))| {
            let (index, logit) = highest(logits.iter().copied());
            let score = 1.0 / (1.0 + (-logit).exp());
            let edge = |edge: usize| {
                let distance = expected_bin(&bins[edge * BINS..][..BINS]) * if edge < 2 { -1.0 } else { 1.0 };
                (centre[edge % 2] + distance) * stride / self.size[edge % 2] as f32
            };
            (score >= least).then(|| Detection { index, score, bounds: [0, 1, 2, 3].map(edge) })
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
