//! TFLite_Detection_PostProcess: decodes SSD boxes and suppresses those that overlap a better one.

use core::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

use crate::{Affine, Input};

/// The operator's settings.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Detection {
    /// The number of anchors.
    pub anchors: u32,
    /// The values in one anchor's box encoding, at least 4.
    pub encoding_length: u32,
    /// The values in one anchor's scores; the classes are the last of them.
    pub score_length: u32,
    /// The number of classes.
    pub classes: u32,
    /// The most boxes that are kept.
    pub max_detections: u32,
    /// The output rows that each kept box has in fast suppression.
    pub rows_per_box: u32,
    /// The most boxes kept for one class, or 0 for fast suppression, which ranks boxes by their best class.
    pub per_class: u32,
    /// The lowest score that counts.
    pub score_threshold: f32,
    /// The intersection over union past which a box is dropped.
    pub overlap_threshold: f32,
    /// The divisors of y, x, height and width.
    pub scales: [f32; 4],
    /// The quantization of the encodings, the scores and the anchors; the identity for floats.
    pub quantization: [Affine; 3],
}

/// A box under consideration. Scratch memory holds [`Detection::scratch_length`] of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    score: f32,
    class: u32,
    anchor: u32,
    /// Top, left, bottom, right; decoded only when needed.
    edges: [f32; 4],
}

impl Candidate {
    /// Best first. Quantized scores often tie, and then the lower class and the lower anchor win.
    fn rank(&self, other: &Self) -> Ordering {
        (other.score + 0.0)
            .total_cmp(&(self.score + 0.0))
            .then((self.class, self.anchor).cmp(&(other.class, other.anchor)))
    }

    fn overlap(&self, other: &Self) -> f32 {
        let area = |[top, left, bottom, right]: [f32; 4]| (bottom - top) * (right - left);
        let (a, b) = (self.edges, other.edges);
        if area(a) <= 0.0 || area(b) <= 0.0 {
            return 0.0;
        }
        let shared = (a[2].min(b[2]) - a[0].max(b[0])).max(0.0) * (a[3].min(b[3]) - a[1].max(b[1])).max(0.0);
        shared / (area(a) + area(b) - shared)
    }
}

/// The operator's outputs. Rows past the count are zero.
pub struct Detections<'a> {
    /// Top, left, bottom and right of each row.
    pub boxes: &'a mut [[f32; 4]],
    /// The class of each row.
    pub classes: &'a mut [f32],
    /// The score of each row.
    pub scores: &'a mut [f32],
    /// The number of boxes.
    pub count: &'a mut f32,
}

impl Detections<'_> {
    fn write(&mut self, row: usize, found: &Candidate) {
        (self.boxes[row], self.classes[row], self.scores[row]) = (found.edges, found.class as f32, found.score);
    }
}

struct Inputs<'a, T> {
    settings: &'a Detection,
    tensors: [Input<'a, T>; 3],
}

impl<T: Copy + PartialOrd + Into<f32>> Inputs<'_, T> {
    fn real(&self, tensor: usize, value: T) -> f32 {
        let Affine { scale, zero_point } = self.settings.quantization[tensor];
        (value.into() - zero_point as f32) * scale
    }

    fn scores(&self, anchor: u32) -> Input<'_, T> {
        let Detection { score_length, classes, .. } = *self.settings;
        &self.tensors[1][((anchor + 1) * score_length - classes) as usize..][..classes as usize]
    }

    fn best_score(&self, anchor: u32) -> f32 {
        let scores = self.scores(anchor).iter().map(|score| score.get());
        scores.reduce(|best, next| if next > best { next } else { best }).map_or(0.0, |best| self.real(1, best))
    }

    fn decode(&self, anchor: u32) -> [f32; 4] {
        let value = |tensor: usize, at: u32| f64::from(self.real(tensor, self.tensors[tensor][at as usize].get()));
        let encoded = |part: u32| {
            value(0, anchor * self.settings.encoding_length + part) / f64::from(self.settings.scales[part as usize])
        };
        let [(y, half_height), (x, half_width)] = [0, 1].map(|axis| {
            let (centre, size) = (value(2, anchor * 4 + axis), value(2, anchor * 4 + axis + 2));
            ((encoded(axis) * size + centre) as f32, (0.5 * libm::exp(encoded(axis + 2)) * size) as f32)
        });
        [y - half_height, x - half_width, y + half_height, x + half_width]
    }

    /// Moves up to `limit` surviving boxes to the front of `list`, best first, and counts them.
    fn suppress(&self, class: u32, score: impl Fn(u32) -> f32, limit: u32, list: &mut [Candidate]) -> usize {
        let mut count = 0;
        for anchor in 0..self.settings.anchors {
            list[count] = Candidate { score: score(anchor), class, anchor, edges: [0.0; 4] };
            count += usize::from(list[count].score >= self.settings.score_threshold);
        }
        list[..count].sort_unstable_by(Candidate::rank);
        let mut kept = 0;
        for index in 0..count {
            if kept == limit as usize {
                break;
            }
            let next = Candidate { edges: self.decode(list[index].anchor), ..list[index] };
            if !list[..kept].iter().any(|better| better.overlap(&next) > self.settings.overlap_threshold) {
                list[kept] = next;
                kept += 1;
            }
        }
        kept
    }

    fn fast(&self, list: &mut [Candidate], output: &mut Detections) -> usize {
        let kept = self.suppress(0, |anchor| self.best_score(anchor), self.settings.max_detections, list);
        let (kept, classes) = list.split_at_mut(kept);
        let (classes, rows) = (&mut classes[..self.settings.classes as usize], self.settings.rows_per_box as usize);
        for (index, found) in kept.iter().enumerate() {
            for ((slot, score), class) in classes.iter_mut().zip(self.scores(found.anchor)).zip(0..) {
                *slot = Candidate { score: self.real(1, score.get()), class, ..*found };
            }
            classes.sort_unstable_by(Candidate::rank);
            classes.iter().take(rows).enumerate().for_each(|(row, found)| output.write(index * rows + row, found));
        }
        kept.len()
    }

    fn regular(&self, list: &mut [Candidate], output: &mut Detections) -> usize {
        let mut kept = 0;
        for class in 0..self.settings.classes {
            let score = |anchor| self.real(1, self.scores(anchor)[class as usize].get());
            kept += self.suppress(class, score, self.settings.per_class, &mut list[kept..]);
            list[..kept].sort_unstable_by(Candidate::rank);
            kept = kept.min(self.settings.max_detections as usize);
        }
        list[..kept].iter().enumerate().for_each(|(row, found)| output.write(row, found));
        kept
    }
}

impl Detection {
    /// The number of candidates that [`Detection::run`] needs room for.
    pub fn scratch_length(&self) -> u64 {
        u64::from(self.anchors) + u64::from(self.classes.max(self.max_detections))
    }

    /// Runs on the box encodings, the scores and the anchors.
    pub fn run<T: Copy + PartialOrd + Into<f32>>(
        &self,
        tensors: [Input<T>; 3],
        mut output: Detections,
        scratch: &mut [Candidate],
    ) {
        output.boxes.fill([0.0; 4]);
        output.classes.fill(0.0);
        output.scores.fill(0.0);
        let inputs = Inputs { settings: self, tensors };
        let count =
            if self.per_class == 0 { inputs.fast(scratch, &mut output) } else { inputs.regular(scratch, &mut output) };
        *output.count = count as f32;
    }
}
