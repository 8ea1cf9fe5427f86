//! YOLO's oriented bounding boxes.

use super::DEFAULT_TOP;
use super::table::Rows;
use crate::Frame;
use crate::task::Wanted;
use crate::task::boxes::{Candidate, Detection, Object, Suppression, ranked};

/// Every box is compared with all better ones, so a model that finds something everywhere needs a bound.
const MAX_COMPARED: usize = 5000;
/// A photo that keeps its shape still has two scales, because it is resized to whole pixels. Beyond this it was stretched.
const MAX_ROUNDING_OF_SCALES: f32 = 0.02;

/// A box that need not be upright.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnedBox {
    /// In order around the box, as fractions of the input. From the first to the second runs its width.
    pub corners: [[f32; 2]; 4],
    shape: Shape,
    input_size: [u32; 2],
}

impl TurnedBox {
    /// Its corners in the pixels of the photo, even if they are outside it.
    pub(crate) fn corners_in(&self, frame: &Frame) -> [[f32; 2]; 4] {
        let [start, end] = [[0.0; 2], [1.0; 2]].map(|corner| frame.place(corner));
        let scales = [0, 1].map(|axis| (end[axis] - start[axis]) / self.input_size[axis] as f32);
        if (scales[0] / scales[1] - 1.0).abs() > MAX_ROUNDING_OF_SCALES {
            return self.corners.map(|corner| frame.place(corner));
        }
        // As in Ultralytics, the box keeps its angle and stays a rectangle.
        let centre = [0, 1].map(|axis| start[axis] + self.shape.centre[axis] * scales[axis]);
        let size = [0, 1].map(|axis| self.shape.size[axis] * scales[axis]);
        Shape { centre, size, ..self.shape }.corners()
    }
}

/// In the pixels of the input, since fractions would distort the angle.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Shape {
    centre: [f32; 2],
    size: [f32; 2],
    sine: f32,
    cosine: f32,
}

impl Shape {
    fn of(rows: &Rows, candidate: &Candidate) -> Self {
        let edge = |edge: usize| candidate.detection.bounds[edge] * rows.input_size()[edge % 2] as f32;
        let (sine, cosine) = rows.extras(candidate.row)[0].sin_cos();
        let centre = [0, 1].map(|axis| edge(axis).midpoint(edge(axis + 2)));
        Self { centre, size: [0, 1].map(|axis| edge(axis + 2) - edge(axis)), sine, cosine }
    }

    /// The variances along x and y, and the covariance, of a point that lies anywhere in it.
    fn covariance(&self) -> [f32; 3] {
        let Self { sine, cosine, .. } = *self;
        let [along, across] = self.size.map(|side| side * side / 12.0);
        [
            along * cosine * cosine + across * sine * sine,
            along * sine * sine + across * cosine * cosine,
            (along - across) * cosine * sine,
        ]
    }

    /// ProbIoU, which Ultralytics suppresses by: 1 less the Hellinger distance of two Gaussians with the boxes' moments.
    fn overlap(&self, other: &Self) -> f32 {
        let determinant = |[xx, yy, xy]: [f32; 3]| (xx * yy - xy * xy).max(f32::MIN_POSITIVE);
        let [own, others] = [self, other].map(Self::covariance);
        let mean @ [xx, yy, xy] = [0, 1, 2].map(|at| own[at].midpoint(others[at]));
        let [x, y] = [0, 1].map(|axis| self.centre[axis] - other.centre[axis]);
        let of_places = (yy * x * x + xx * y * y - 2.0 * xy * x * y) / determinant(mean) / 8.0;
        let of_shapes = (determinant(mean) / (determinant(own).sqrt() * determinant(others).sqrt())).ln() / 2.0;
        let bhattacharyya_distance = (of_places + of_shapes).max(0.0);
        1.0 - (1.0 - (-bhattacharyya_distance).exp()).sqrt()
    }

    fn corners(&self) -> [[f32; 2]; 4] {
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[along, across]| {
            let [along, across] = [along * self.size[0], across * self.size[1]];
            let offset = [along * self.cosine - across * self.sine, along * self.sine + across * self.cosine];
            [0, 1].map(|axis| self.centre[axis] + offset[axis])
        })
    }

    fn object(&self, detection: Detection, input_size: [u32; 2]) -> Object {
        let corners = self.corners().map(|corner| [0, 1].map(|axis| corner[axis] / input_size[axis] as f32));
        let least = |axis: usize| corners.iter().map(|corner| corner[axis]).fold(f32::INFINITY, f32::min);
        let most = |axis: usize| corners.iter().map(|corner| corner[axis]).fold(f32::NEG_INFINITY, f32::max);
        let upright = Detection { bounds: [least(0), least(1), most(0), most(1)], ..detection };
        Object { turned: Some(TurnedBox { corners, shape: *self, input_size }), ..upright.into() }
    }
}

/// As in Ultralytics, a box is dropped for any better one that it overlaps, even one that has been dropped itself.
pub(super) fn objects(
    rows: &Rows,
    candidates: Vec<Candidate>,
    wanted: &Wanted,
    suppression: Option<Suppression>,
) -> Vec<Object> {
    let shapes = ranked(candidates, wanted).into_iter().map(|found| (found.detection, Shape::of(rows, &found)));
    let shapes = Vec::from_iter(shapes.filter(|(_, shape)| shape.sine.is_finite()).take(MAX_COMPARED));
    let limit = suppression.map(|suppression| wanted.selection.overlap.unwrap_or(suppression.overlap));
    let is_kept = |&rank: &usize| {
        let (detection, shape) = &shapes[rank];
        let mut rivals = shapes[..rank].iter().filter(|(better, _)| better.index == detection.index);
        limit.is_none_or(|limit| !rivals.any(|(_, better)| better.overlap(shape) > limit))
    };
    let kept = (0..shapes.len()).filter(is_kept).take(wanted.selection.top.unwrap_or(DEFAULT_TOP));
    kept.map(|rank| shapes[rank].1.object(shapes[rank].0, rows.input_size())).collect()
}
