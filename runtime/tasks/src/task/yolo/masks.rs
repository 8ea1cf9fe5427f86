//! YOLO's masks. A second output has coarse prototypes, and an object's mask is where its weighted sum of them is above 0.

use std::ops::Range;

use super::table::Rows;
use crate::task::boxes::{Candidate, Object};
use crate::task::{Outputs, Subject};

#[derive(Clone, Debug)]
pub(in crate::task) struct Prototypes {
    /// Among the outputs.
    position: usize,
    pub(super) count: usize,
    size: [usize; 2],
    is_channels_first: bool,
}

/// The part of the input that one object covers.
#[derive(Clone, Debug, PartialEq)]
pub struct InstanceMask {
    /// The sums on those `cells` of a grid over the input that lie around the object, row by row.
    sums: Vec<f32>,
    cells: [Range<usize>; 2],
    grid_size: [usize; 2],
    /// The mask ends at this box.
    bounds: [f32; 4],
}

impl Prototypes {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let image = subject.image?;
        let position = subject.outputs.iter().position(|output| output.shape.len() == 4)?;
        let [1, first, second, third] = subject.outputs[position].shape[..] else { return None };
        // The grid has the proportions of the input. Where both orders fit, the prototypes have the input's order.
        let fits = |height: usize, width: usize| height * image.size[0] as usize == width * image.size[1] as usize;
        if fits(second, third) && (image.is_channels_first || !fits(first, second)) {
            Some(Self { position, count: first, size: [third, second], is_channels_first: true })
        } else {
            fits(first, second).then_some(Self {
                position,
                count: third,
                size: [second, first],
                is_channels_first: false,
            })
        }
    }

    /// Like Ultralytics, it drops an object whose mask is empty.
    pub(super) fn objects(&self, outputs: &Outputs, rows: &Rows, chosen: &[Candidate]) -> Vec<Object> {
        let prototypes = if chosen.is_empty() { Vec::new() } else { outputs.floats(self.position) };
        let object = |&Candidate { detection, row }| {
            // Ultralytics keeps a pixel if its near corner is in the box, which is half a pixel before its centre.
            let bounds = [0, 1, 2, 3].map(|edge| detection.bounds[edge] + 0.5 / rows.input_size()[edge % 2] as f32);
            let mask = self.mask(&prototypes, &rows.extras(row), bounds);
            mask.covers_any_pixel(rows.input_size()).then(|| Object { mask: Some(mask), ..detection.into() })
        };
        chosen.iter().filter_map(object).collect()
    }

    fn mask(&self, prototypes: &[f32], weights: &[f32], bounds: [f32; 4]) -> InstanceMask {
        let cells = [0, 1].map(|axis| {
            let cell = |fraction| neighbours(fraction, self.size[axis]).0;
            cell(bounds[axis])[0]..cell(bounds[axis + 2])[1] + 1
        });
        let area = self.size[0] * self.size[1];
        let sum = |cell: usize| {
            let (first, step) = if self.is_channels_first { (cell, area) } else { (cell * self.count, 1) };
            weights.iter().zip(prototypes[first..].iter().step_by(step)).map(|(weight, value)| weight * value).sum()
        };
        let numbers = cells[1].clone().flat_map(|y| cells[0].clone().map(move |x| y * self.size[0] + x));
        InstanceMask { sums: numbers.map(sum).collect(), cells, grid_size: self.size, bounds }
    }
}

/// The two of `count` cells whose centres are on either side of `fraction`, and the weight of the second.
fn neighbours(fraction: f32, count: usize) -> ([usize; 2], f32) {
    let place = (fraction * count as f32 - 0.5).clamp(0.0, (count - 1) as f32);
    ([place as usize, (place as usize + 1).min(count - 1)], place.fract())
}

impl InstanceMask {
    /// Whether the object covers a place, which is given as fractions of the input.
    pub fn covers(&self, fraction: [f32; 2]) -> bool {
        if !(0..2).all(|axis| (self.bounds[axis]..self.bounds[axis + 2]).contains(&fraction[axis])) {
            return false;
        }
        let ([left, right], across) = neighbours(fraction[0], self.grid_size[0]);
        let ([upper, lower], down) = neighbours(fraction[1], self.grid_size[1]);
        let [columns, rows] = &self.cells;
        let sum = |x: usize, y: usize| self.sums[(y - rows.start) * columns.len() + x - columns.start];
        let in_row = |y| (1.0 - across) * sum(left, y) + across * sum(right, y);
        (1.0 - down) * in_row(upper) + down * in_row(lower) > 0.0
    }

    /// A box around it, as fractions of the input.
    pub(crate) fn bounds(&self) -> [f32; 4] {
        self.bounds
    }

    fn covers_any_pixel(&self, size: [u32; 2]) -> bool {
        let centres = |axis: usize| {
            let pixel = |fraction: f32| ((fraction * size[axis] as f32) as u32).min(size[axis] - 1);
            (pixel(self.bounds[axis])..=pixel(self.bounds[axis + 2]))
                .map(move |at| (at as f32 + 0.5) / size[axis] as f32)
        };
        centres(1).any(|y| centres(0).any(|x| self.covers([x, y])))
    }
}
