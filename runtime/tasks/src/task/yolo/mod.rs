//! Ultralytics' models. Each gives a table of candidates, which have a box, scores, and perhaps keypoints, a mask or an angle.

mod head;
mod keypoints;
mod masks;
mod split;
mod table;
mod turned;

use head::Extras;
pub(super) use head::Head;
pub use masks::InstanceMask;
use table::{Form, Table};
pub use turned::TurnedBox;

use super::boxes::{Suppression, select};
use super::{Findings, Outputs, Subject, Wanted};

const DEFAULT_THRESHOLD: f32 = 0.25;
const DEFAULT_TOP: usize = 300;
const WITHIN_A_CLASS: Suppression = Suppression { overlap: 0.45, across_classes: false };
/// The settings of the `ultralytics` package, which poses, masks and turned boxes follow.
const AS_ULTRALYTICS: Suppression = Suppression { overlap: 0.7, across_classes: false };
/// The settings of Frigate's own Coral detector for split models. That one takes corners for sizes, and so suppresses more.
const ACROSS_CLASSES: Suppression = Suppression { overlap: 0.4, across_classes: true };
/// The usual grids, and those with a coarser or a finer one, or one fewer.
const STRIDES: [&[u32]; 4] = [&[8, 16, 32], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32]];
const V5_ANCHORS: usize = 3;
/// One cell of the usual coarsest grid.
const MIN_SIDE: u32 = 32;

#[derive(Clone, Debug)]
pub(super) enum Yolo {
    Joined { table: Table, extras: Extras },
    Split(split::Split),
}

/// The strides of the grids that have `count` candidates, with `each` in a cell.
fn grids(size: [u32; 2], count: usize, each: usize) -> Option<&'static [u32]> {
    let cells = |stride: &u32| (size[0].div_ceil(*stride) * size[1].div_ceil(*stride)) as usize;
    // A short series of features is no picture, though its few cells can add up by chance.
    let is_picture = size.iter().all(|&side| side >= MIN_SIDE);
    STRIDES.into_iter().find(|strides| is_picture && each * strides.iter().map(cells).sum::<usize>() == count)
}

/// Whether an output has a candidate for each cell.
pub(super) fn has_grids(subject: &Subject) -> bool {
    let mut sizes = subject.outputs.iter().flat_map(|output| &output.shape);
    subject.image.is_some_and(|image| sizes.any(|&count| grids(image.size, count, 1).is_some()))
}

impl Yolo {
    /// The evidence is Ultralytics' metadata, or else a candidate for each cell.
    pub(super) fn recognize(subject: &Subject, head: Head) -> Option<Self> {
        let exported = subject.export.task.as_deref().map(Head::of_task);
        if let (Head::Boxes, true, Some(Some(own @ (Head::Poses | Head::Masks | Head::TurnedBoxes)))) =
            (head, subject.is_named, exported)
        {
            // The user wants only the boxes of a model that gives more.
            let Self::Joined { table, .. } = Self::recognize(subject, own)? else { return None };
            return Some(Self::Joined { table, extras: Extras::None });
        }
        if !subject.is_named && exported.unwrap_or_else(|| Some(Head::guess(subject))) != Some(head) {
            return None;
        }
        if head == Head::Boxes && subject.outputs.len() > 1 {
            return split::Split::recognize(subject).map(Self::Split);
        }
        let is_certain = subject.is_named || exported.is_some() || head == Head::Masks;
        let table = Table::recognize(subject, head, is_certain)?;
        let extras = Extras::recognize(subject, head, &table)?;
        Some(Self::Joined { table: table.ending_in(extras.width())?, extras })
    }

    pub(super) fn classes(&self) -> Option<usize> {
        match self {
            Self::Joined { table, .. } => table.classes(),
            Self::Split(split) => Some(split.classes),
        }
    }

    pub(super) fn keypoint_count(&self) -> Option<usize> {
        if let Self::Joined { extras: Extras::Keypoints(layout), .. } = self { Some(layout.count) } else { None }
    }

    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Findings {
        let least = wanted.selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let (table, extras) = match self {
            Self::Joined { table, extras } => (table, extras),
            Self::Split(split) => {
                let chosen = select(split.candidates(outputs, least), wanted, DEFAULT_TOP, Some(ACROSS_CLASSES));
                return Findings::of_boxes(chosen);
            }
        };
        let rows = table.read(outputs);
        let candidates = rows.candidates(least);
        let usual = if matches!(extras, Extras::None) { WITHIN_A_CLASS } else { AS_ULTRALYTICS };
        let suppression = matches!(table.form, Form::V5 | Form::V8).then_some(usual);
        let choose = |candidates| select(candidates, wanted, DEFAULT_TOP, suppression);
        match extras {
            Extras::None => Findings::of_boxes(choose(candidates)),
            Extras::Keypoints(layout) => Findings::Poses(layout.poses(&rows, &choose(candidates))),
            Extras::Mask(prototypes) => Findings::Objects(prototypes.objects(outputs, &rows, &choose(candidates))),
            Extras::Angle => Findings::Objects(turned::objects(&rows, candidates, wanted, suppression)),
        }
    }
}
