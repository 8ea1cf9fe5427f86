//! The output that has the candidates.

use super::head::Head;
use super::{V5_ANCHORS, grids};
use crate::task::boxes::{Candidate, Detection, highest};
use crate::task::{Outputs, Subject};

/// Some exports give pixels, and others fractions of the input, which never reach this far.
const MAX_FRACTION: f32 = 3.0;

/// How a candidate begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Centre, size, whether there is an object, and a score for each class.
    V5,
    /// Centre, size, and a score for each class. YOLO11 and YOLO26 have it too.
    V8,
    /// A box, a score and a class. The graph has dropped the boxes that overlap.
    EndToEnd { is_centred: bool },
    /// Like `V8`, from an older RT-DETR, whose boxes need no suppression.
    Queries,
}

#[derive(Clone, Debug)]
pub(in crate::task) struct Table {
    pub(super) form: Form,
    /// Among the outputs.
    position: usize,
    /// Whether each candidate is a column, as in `[1, 84, 8400]`.
    is_by_column: bool,
    candidates: usize,
    /// How many values a candidate has.
    pub(super) width: usize,
    /// Where its keypoints, its mask's weights or its angle begin.
    extras_start: usize,
    input_size: [u32; 2],
}

impl Table {
    pub(super) fn recognize(subject: &Subject, head: Head, is_certain: bool) -> Option<Self> {
        let input_size = subject.image?.size;
        if subject.outputs.len() != if head == Head::Masks { 2 } else { 1 } {
            return None;
        }
        let position = subject.outputs.iter().position(|output| output.shape.len() == 3)?;
        let [1, rows, columns] = subject.outputs[position].shape[..] else { return None };
        let is_grid = |count, each| grids(input_size, count, each).is_some();
        let export = &subject.export;
        let end_to_end = Form::EndToEnd { is_centred: head == Head::TurnedBoxes };
        let has_six = columns == 6 || head != Head::Boxes && columns > 6;
        let (form, is_by_column) = match columns {
            6 if export.is_rt_detr && export.names_its_head => (Form::EndToEnd { is_centred: true }, false),
            6 if export.is_rt_detr && export.class_count() != Some(2) => (Form::EndToEnd { is_centred: true }, false),
            5.. if export.is_rt_detr => (Form::Queries, false),
            _ if has_six && export.is_end_to_end && !is_grid(columns, 1) => (end_to_end, false),
            6.. if is_grid(rows, V5_ANCHORS) => (Form::V5, false),
            _ if rows >= 5 && is_grid(columns, 1) => (Form::V8, true),
            _ if !is_certain => return None,
            5.. if is_grid(rows, 1) => (Form::V8, false),
            _ if has_six && (columns == 6 || rows > columns) => (end_to_end, false),
            _ if rows >= 5 && rows < columns => (Form::V8, true),
            6.. => (Form::V5, false),
            _ => return None,
        };
        let [candidates, width] = if is_by_column { [columns, rows] } else { [rows, columns] };
        Some(Self { form, position, is_by_column, candidates, width, extras_start: width, input_size })
    }

    /// This with so many values of each candidate set aside, if the rest still makes sense.
    pub(super) fn ending_in(self, extras: usize) -> Option<Self> {
        let extras_start = self.width.checked_sub(extras)?;
        let fits = match self.form {
            Form::EndToEnd { .. } => extras_start == 6,
            _ => extras_start > self.scores_start(),
        };
        fits.then_some(Self { extras_start, ..self })
    }

    fn scores_start(&self) -> usize {
        if self.form == Form::V5 { 5 } else { 4 }
    }

    pub(super) fn classes(&self) -> Option<usize> {
        (!matches!(self.form, Form::EndToEnd { .. })).then(|| self.extras_start - self.scores_start())
    }

    pub(super) fn read(&self, outputs: &Outputs) -> Rows<'_> {
        Rows { table: self, values: outputs.floats(self.position) }
    }
}

/// The candidates of one invocation.
pub(super) struct Rows<'a> {
    table: &'a Table,
    values: Vec<f32>,
}

impl Rows<'_> {
    fn value(&self, row: usize, at: usize) -> f32 {
        let Table { is_by_column, candidates, width, .. } = *self.table;
        self.values[if is_by_column { at * candidates + row } else { row * width + at }]
    }

    pub(super) fn extras(&self, row: usize) -> Vec<f32> {
        (self.table.extras_start..self.table.width).map(|at| self.value(row, at)).collect()
    }

    pub(super) fn input_size(&self) -> [u32; 2] {
        self.table.input_size
    }

    /// The highest class score of each candidate, where that can be found in one pass through memory.
    fn highest_scores(&self) -> Option<Vec<f32>> {
        let Table { is_by_column: true, candidates, extras_start, .. } = *self.table else { return None };
        let mut highest = vec![f32::NEG_INFINITY; candidates];
        for scores in self.values.chunks_exact(candidates).take(extras_start).skip(self.table.scores_start()) {
            for (highest, &score) in highest.iter_mut().zip(scores) {
                *highest = if score > *highest { score } else { *highest };
            }
        }
        Some(highest)
    }

    fn detection(&self, row: usize) -> Detection {
        let value = |at| self.value(row, at);
        let best_class = || highest((self.table.scores_start()..self.table.extras_start).map(value));
        let (index, score) = match self.table.form {
            Form::EndToEnd { .. } => (value(5).round() as usize, value(4)),
            Form::V5 => {
                let (index, score) = best_class();
                (index, value(4) * score)
            }
            Form::V8 | Form::Queries => best_class(),
        };
        let bounds = match (self.table.form, [0, 1, 2, 3].map(value)) {
            (Form::EndToEnd { is_centred: false }, corners) => corners,
            (_, [x, y, width, height]) => [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0],
        };
        Detection { index, score, bounds }
    }

    /// Those that reach the score `least`.
    pub(super) fn candidates(&self, least: f32) -> Vec<Candidate> {
        let highest = self.highest_scores();
        let rows = (0..self.table.candidates).filter(|&row| highest.as_ref().is_none_or(|scores| scores[row] >= least));
        let all = rows.map(|row| Candidate { detection: self.detection(row), row });
        let mut found = Vec::from_iter(all.filter(|found| found.detection.score >= least));
        let far_corners = found.iter().map(|found| [found.detection.bounds[2], found.detection.bounds[3]]);
        let unit = self.unit_of(far_corners);
        for Candidate { detection, .. } in &mut found {
            detection.bounds = [0, 1, 2, 3].map(|edge| detection.bounds[edge] / unit[edge % 2]);
        }
        found
    }

    /// What `places` must be divided by to be fractions of the input.
    pub(super) fn unit_of(&self, places: impl Iterator<Item = [f32; 2]>) -> [f32; 2] {
        let lead_of_pixels: isize = places.map(|[x, y]| if x.max(y) > MAX_FRACTION { 1 } else { -1 }).sum();
        if lead_of_pixels > 0 { self.table.input_size.map(|side| side as f32) } else { [1.0; 2] }
    }
}
