//! What a candidate has after its box and its scores.

use edgerun_model::{Builtin, OpCode};

use super::keypoints::KeypointLayout;
use super::masks::Prototypes;
use super::table::{Form, Table};
use crate::graph::Graph;
use crate::task::{KEYPOINT_NAMES, Subject};

/// A box, one score, and x, y and a score for each of COCO's keypoints.
const PERSON_WIDTH: usize = 4 + 1 + 3 * KEYPOINT_NAMES.len();

/// The last part of a network, which decides what it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::task) enum Head {
    Boxes,
    Poses,
    Masks,
    TurnedBoxes,
}

impl Head {
    /// From its name in Ultralytics' metadata.
    pub(super) fn of_task(task: &str) -> Option<Self> {
        match task {
            "detect" => Some(Self::Boxes),
            "pose" => Some(Self::Poses),
            "segment" => Some(Self::Masks),
            "obb" => Some(Self::TurnedBoxes),
            _ => None,
        }
    }

    /// For a model without metadata.
    pub(super) fn guess(subject: &Subject) -> Self {
        let is_person_wide = matches!(subject.outputs, [output] if output.shape.contains(&PERSON_WIDTH));
        match joined_widths(subject)[..] {
            _ if subject.outputs.iter().any(|output| output.shape.len() == 4) => Self::Masks,
            [4, _, 1] => Self::TurnedBoxes,
            [4, _, _] => Self::Poses,
            [4, _] => Self::Boxes,
            _ if is_person_wide && super::has_grids(subject) => Self::Poses,
            _ => Self::Boxes,
        }
    }

    /// Whether nothing but its width tells what a candidate holds. Classes, keypoints and angles all look alike.
    pub(in crate::task) fn is_in_doubt(subject: &Subject) -> bool {
        let is_one_table = subject.outputs.len() == 1 && super::has_grids(subject);
        !subject.is_named && subject.export.task.is_none() && is_one_table && joined_widths(subject).is_empty()
    }
}

/// The widths of the parts that the first output is joined from, if the first is a box. A compiled model shows none.
fn joined_widths(subject: &Subject) -> Vec<usize> {
    let widths = || {
        let (last, _) = subject.producer(0).filter(|(last, _)| last.code == OpCode::Builtin(Builtin::CONCATENATION))?;
        let graph = Graph::of(&subject.model)?;
        let width = |part: i32| {
            let sizes = graph.tensor(part.try_into().ok()?)?.shape;
            let is_grid = |size: &i32| {
                super::grids(subject.image.map_or([0; 2], |image| image.size), *size as usize, 1).is_some()
            };
            let [rows, columns] = [sizes.get(1)?, sizes.get(2)?];
            usize::try_from(if is_grid(&columns) { rows } else { Some(rows).filter(is_grid).and(Some(columns))? }).ok()
        };
        last.inputs.iter().map(width).collect::<Option<Vec<_>>>().filter(|widths| widths.first() == Some(&4))
    };
    widths().unwrap_or_default()
}

#[derive(Clone, Debug)]
pub(in crate::task) enum Extras {
    None,
    Keypoints(KeypointLayout),
    /// A weight for each prototype.
    Mask(Prototypes),
    Angle,
}

impl Extras {
    pub(super) fn recognize(subject: &Subject, head: Head, table: &Table) -> Option<Self> {
        match head {
            Head::Boxes => Some(Self::None),
            Head::TurnedBoxes => Some(Self::Angle),
            Head::Masks => Prototypes::recognize(subject).map(Self::Mask),
            Head::Poses => {
                // Without other evidence, there is one class.
                let before = if table.form == Form::V8 { 5 } else { 6 };
                let width = joined_widths(subject).get(2).copied().or(table.width.checked_sub(before))?;
                KeypointLayout::recognize(subject, width).map(Self::Keypoints)
            }
        }
    }

    pub(super) fn width(&self) -> usize {
        match self {
            Self::None => 0,
            Self::Keypoints(layout) => layout.count * layout.values,
            Self::Mask(prototypes) => prototypes.count,
            Self::Angle => 1,
        }
    }
}
