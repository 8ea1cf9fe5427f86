//! Models that give each pixel a class.

use std::collections::BTreeMap;

use edgerun_model::{Builtin, OpCode};

use super::boxes::highest;
use super::{Selection, Subject};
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
}

/// A class for each cell of a grid over the input.
#[derive(Clone, Debug, PartialEq)]
pub struct Mask {
    size: [usize; 2],
    classes: Vec<u32>,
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
        let holds_classes = !is_float(output.element) && output.quantization.is_none();
        let (size, channels) = match output.shape[..] {
            [1, height, width] | [1, height, width, 1] if holds_classes => ([width, height], None),
            [1, channels, height, width] if image.is_channels_first => ([width, height], Some(channels)),
            [1, height, width, channels] => ([width, height], Some(channels)),
            [1, height, width] if subject.is_named => ([width, height], Some(1)),
            _ => return None,
        };
        let producer = subject.producer(0).map(|(operator, _)| operator);
        let ends_in = |code| producer.is_some_and(|operator| operator.code == OpCode::Builtin(code));
        // Networks that give a picture or a depth map have the input's size too, but at most four channels.
        let has_classes = channels.is_some_and(|channels| channels > 4 || channels == 2);
        let is_evident = ends_in(Builtin::ARG_MAX)
            || subject.has_labels()
            || subject.ends_in_softmax()
            || size == image.size.map(|side| side as usize)
                && (has_classes || holds_classes && output.element.bits() > 8);
        let classes = channels.map(|channels| channels.max(2)).or_else(|| {
            let scores = producer.filter(|_| ends_in(Builtin::ARG_MAX) && !image.is_channels_first)?.input(0)?;
            let shape = subject.model.subgraph(subject.model.main()).ok()?.tensor(scores).ok()?.shape;
            shape.get(3)?.try_into().ok()
        });
        (size[0].min(size[1]) > 1 && (subject.is_named || is_evident)).then_some(Self {
            size,
            channels,
            is_channels_first: image.is_channels_first,
            classes,
        })
    }

    pub(super) fn decode(&self, values: &[f32], selection: Selection) -> Mask {
        let (area, least) = (self.size[0] * self.size[1], selection.threshold.unwrap_or(DEFAULT_THRESHOLD));
        let class = |cell: usize| match self.channels {
            None => values[cell] as u32,
            Some(1) => (values[cell] >= least).into(),
            Some(_) if self.is_channels_first => highest(values[cell..].iter().step_by(area).copied()).0 as u32,
            Some(channels) => highest(values[cell * channels..][..channels].iter().copied()).0 as u32,
        };
        Mask { size: self.size, classes: (0..area).map(class).collect() }
    }
}

impl Mask {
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
        let mut segments = Vec::from_iter(found.into_iter().map(segment));
        segments.sort_by(|a, b| b.share.total_cmp(&a.share));
        segments
    }
}
