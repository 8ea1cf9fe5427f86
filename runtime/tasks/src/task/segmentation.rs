//! Models that give each pixel a class.

use std::collections::BTreeMap;

use edgerun_model::{Builtin, OpCode};

use super::boxes::highest;
use super::{KeptClasses, Subject, Wanted};
use crate::Frame;
use crate::values::is_float;

/// Above this score, a model with one channel has found its class.
const DEFAULT_THRESHOLD: f32 = 0.5;

#[derive(Clone, Debug)]
pub(super) struct Segmentation {
    size: [usize; 2],
    /// The scores of each pixel, or none if the output holds classes.
    channels: Option<usize>,
    is_channels_first: bool,
    pub(super) classes: Option<usize>,
    /// Whether a picture or a depth map could look the same.
    pub(super) is_guess: bool,
}

/// A class for each cell of a grid over the input.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    size: [usize; 2],
    classes: Vec<u32>,
    kept: KeptClasses,
}

/// The part of a photo that has one class.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// The class.
    pub index: usize,
    /// Its share of what the model saw of the photo.
    pub share: f32,
    /// x_min, y_min, x_max and y_max, as fractions of the input.
    pub bounds: [f32; 4],
}

impl Segmentation {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let ([output], image) = (subject.outputs, subject.image?) else { return None };
        let producer = subject.producer(0).map(|(operator, _)| operator);
        let ends_in = |code| producer.is_some_and(|operator| operator.code == OpCode::Builtin(code));
        let holds_classes = !is_float(output.element) && output.quantization.is_none() || ends_in(Builtin::ARG_MAX);
        let (size, channels) = match output.shape[..] {
            [1, height, width, 1]
            | [1, 1, height, width]
            | [1, height, width]
            | [height, width, 1]
            | [height, width]
                if holds_classes =>
            {
                ([width, height], None)
            }
            [1, channels, height, width] if image.is_channels_first => ([width, height], Some(channels)),
            [1, height, width, channels] => ([width, height], Some(channels)),
            [1, height, width] if subject.is_named => ([width, height], Some(1)),
            _ => return None,
        };
        // Networks that give a picture or a depth map have the input's size too, but at most four channels.
        let has_classes = channels.is_some_and(|channels| channels > 4 || channels == 2);
        let has_input_size = size == image.size.map(|side| side as usize);
        let is_evident = subject.is_named
            || ends_in(Builtin::ARG_MAX)
            || subject.has_labels()
            || subject.ends_in_softmax()
            || has_input_size && (has_classes || channels.is_none() && output.element.bits() > 8);
        let is_likely = has_input_size && (channels.is_none() || channels == Some(1) && ends_in(Builtin::LOGISTIC));
        let classes = channels.map(|channels| channels.max(2)).or_else(|| {
            let scores = producer.filter(|_| ends_in(Builtin::ARG_MAX) && !image.is_channels_first)?.input(0)?;
            let shape = subject.model.subgraph(subject.model.main()).ok()?.tensor(scores).ok()?.shape;
            shape.get(3)?.try_into().ok()
        });
        (size[0].min(size[1]) > 1 && (is_evident || is_likely)).then_some(Self {
            size,
            channels,
            is_channels_first: image.is_channels_first,
            classes,
            is_guess: !is_evident,
        })
    }

    /// Whether each pixel has one score, that of class 1.
    pub(super) fn is_binary(&self) -> bool {
        self.channels == Some(1)
    }

    pub(super) fn decode(&self, values: &[f32], wanted: &Wanted) -> Mask {
        let area = self.size[0] * self.size[1];
        let least = wanted.selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let class = |cell: usize| match self.channels {
            None => values[cell].round() as u32,
            Some(1) => (values[cell] >= least).into(),
            Some(_) if self.is_channels_first => highest(values[cell..].iter().step_by(area).copied()).0 as u32,
            Some(channels) => highest(values[cell * channels..][..channels].iter().copied()).0 as u32,
        };
        Mask::new(self.size, (0..area).map(class).collect(), wanted)
    }
}

impl Mask {
    pub(super) fn new(size: [usize; 2], classes: Vec<u32>, wanted: &Wanted) -> Self {
        Self { size, classes, kept: wanted.classes.clone() }
    }

    /// Whether a class is among those that are reported.
    pub(crate) fn shows(&self, class: usize) -> bool {
        self.kept.has(class)
    }

    /// The class at a place, given as fractions of the input, unless that is outside.
    pub fn class_at(&self, fraction: [f32; 2]) -> Option<usize> {
        let [x, y] = [0, 1].map(|axis| ((fraction[axis] * self.size[axis] as f32) as usize).min(self.size[axis] - 1));
        fraction.iter().all(|at| (0.0..=1.0).contains(at)).then(|| self.classes[y * self.size[0] + x] as usize)
    }

    /// The classes within the photo of `frame`, the largest first.
    pub fn segments(&self, frame: &Frame) -> Vec<Segment> {
        let (near, far) = (frame.fraction([0.0; 2]), frame.fraction(frame.size().map(|side| side as f32)));
        let mut found = BTreeMap::new();
        for (cell, &class) in self.classes.iter().enumerate() {
            let place = [cell % self.size[0], cell / self.size[0]];
            let [start, middle, end] =
                [0.0, 0.5, 1.0].map(|step| [0, 1].map(|axis| (place[axis] as f32 + step) / self.size[axis] as f32));
            if (0..2).all(|axis| (near[axis]..=far[axis]).contains(&middle[axis])) {
                let (count, [left, top, right, bottom]) =
                    found.entry(class).or_insert((0_usize, [1.0_f32, 1.0, 0.0, 0.0]));
                (*left, *top, *right, *bottom) =
                    (left.min(start[0]), top.min(start[1]), right.max(end[0]), bottom.max(end[1]));
                *count += 1;
            }
        }
        let total: usize = found.values().map(|(count, _)| count).sum();
        let segment =
            |(class, (count, bounds))| Segment { index: class as usize, share: count as f32 / total as f32, bounds };
        let mut segments = Vec::from_iter(found.into_iter().map(segment).filter(|found| self.shows(found.index)));
        segments.sort_by(|a, b| b.share.total_cmp(&a.share));
        segments
    }
}
