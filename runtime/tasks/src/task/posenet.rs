//! PoseNet and BodyPix, with Coral's decoder at the end of the graph or without it.

use edgerun_model::OpCode;

use super::boxes::{highest, sigmoid};
use super::movenet::DEFAULT_THRESHOLD;
use super::{Findings, KEYPOINT_NAMES, Keypoint, Mask, Outputs, Pose, Subject, Wanted};

const OPERATOR: &str = "PosenetDecoderOp";
const KEYPOINTS: usize = KEYPOINT_NAMES.len();
/// The offsets from a keypoint to its neighbours in the skeleton: forward, backward, or both.
const DISPLACEMENTS: [usize; 2] = [32, 64];

/// Each field is a position among the outputs.
#[derive(Clone, Debug)]
pub(super) struct PoseNet {
    people: Option<People>,
    /// BodyPix's logits for whether a cell shows a person.
    segments: Option<usize>,
    input_size: [u32; 2],
}

#[derive(Clone, Copy, Debug)]
enum People {
    Decoded {
        places: usize,
        keypoint_scores: usize,
        scores: usize,
        count: usize,
    },
    /// A logit for each keypoint in each cell, and from there the offsets to it: all in y, and then all in x.
    Heatmaps {
        logits: usize,
        offsets: usize,
    },
}

/// The pixels from one cell to the next. The first cell is centred on the first pixel.
fn stride(pixels: u32, cells: usize) -> Option<u32> {
    [8, 16, 32]
        .into_iter()
        .find(|stride| (pixels.saturating_sub(1) / stride + 1..=pixels / stride + 1).contains(&(cells as u32)))
}

impl PoseNet {
    pub(super) fn recognize(subject: &Subject) -> Option<Self> {
        let input_size = subject.image?.size;
        let map_of = |channels: usize, name: &str| {
            let is_map = |position: &usize| match subject.outputs[*position].shape[..] {
                [1, rows, columns, own] => {
                    own == channels && stride(input_size[0], columns).zip(stride(input_size[1], rows)).is_some()
                }
                _ => false,
            };
            let mut maps = (0..subject.outputs.len()).filter(is_map);
            maps.clone().find(|&position| subject.outputs[position].name.contains(name)).or_else(|| maps.next())
        };
        // Other networks have maps of 17 and 34 channels too.
        let is_evident = subject.is_named || DISPLACEMENTS.iter().any(|&channels| map_of(channels, "").is_some());
        let heatmaps = map_of(KEYPOINTS, "").zip(map_of(2 * KEYPOINTS, "short")).filter(|_| is_evident);
        let people = Self::decoded(subject).or(heatmaps.map(|(logits, offsets)| People::Heatmaps { logits, offsets }));
        let is_segments =
            |&position: &usize| people.is_some() || subject.outputs[position].name.contains("float_segments");
        let segments = map_of(1, "segments").filter(is_segments);
        (people.is_some() || segments.is_some()).then_some(Self { people, segments, input_size })
    }

    fn decoded(subject: &Subject) -> Option<People> {
        let role = |wanted: usize| {
            (0..subject.outputs.len().min(16)).find(|&output| {
                subject
                    .producer(output)
                    .is_some_and(|(last, role)| last.code == OpCode::Custom(OPERATOR) && role == wanted)
            })
        };
        let [places, keypoint_scores, scores, count] = [role(0)?, role(1)?, role(2)?, role(3)?];
        let length = |position: usize| subject.outputs[position].element_count();
        let fits =
            length(keypoint_scores) == KEYPOINTS * length(scores) && length(places) == 2 * length(keypoint_scores);
        fits.then_some(People::Decoded { places, keypoint_scores, scores, count })
    }

    pub(super) fn has_poses(&self) -> bool {
        self.people.is_some()
    }

    pub(super) fn has_mask(&self) -> bool {
        self.segments.is_some()
    }

    pub(super) fn doubt(&self) -> Option<&'static str> {
        matches!(self.people, Some(People::Heatmaps { .. }))
            .then_some("the model has no decoder for several people, so the picture is taken to show one")
    }

    pub(super) fn decode(&self, outputs: &Outputs, wanted: &Wanted) -> Findings {
        let poses = self.people.map(|people| self.poses(people, outputs, wanted));
        match (poses, self.segments.map(|position| self.mask(position, outputs, wanted))) {
            (Some(poses), Some(mask)) => Findings::People { poses, mask },
            (None, Some(mask)) => Findings::Mask(mask),
            (poses, None) => Findings::Poses(poses.unwrap_or_default()),
        }
    }

    fn keypoint(&self, index: usize, score: f32, [y, x]: [f32; 2]) -> Keypoint {
        Keypoint { index, score, place: [x / self.input_size[0] as f32, y / self.input_size[1] as f32] }
    }

    /// The width and height of the map at `position`, and the stride along each.
    fn grid(&self, outputs: &Outputs, position: usize) -> ([usize; 2], [f32; 2]) {
        let shape = outputs.shape(position);
        let size = [shape[2], shape[1]];
        (size, [0, 1].map(|axis| stride(self.input_size[axis], size[axis]).expect("it was recognized by that") as f32))
    }

    fn poses(&self, people: People, outputs: &Outputs, wanted: &Wanted) -> Vec<Pose> {
        let least = wanted.selection.threshold.unwrap_or(DEFAULT_THRESHOLD);
        let mut poses = Vec::new();
        let mut add = |score: f32, keypoints: Vec<Keypoint>| {
            let pose = Pose::new(score, keypoints.into_iter().filter(|point| point.score >= least), KEYPOINTS, None);
            poses.extend((score >= least && !pose.keypoints.is_empty()).then_some(pose));
        };
        match people {
            People::Decoded { places, keypoint_scores, scores, count } => {
                let [places, keypoint_scores, scores, count] =
                    [places, keypoint_scores, scores, count].map(|position| outputs.floats(position));
                for (person, &score) in scores.iter().enumerate().take(count[0] as usize) {
                    let keypoint = |index| {
                        let at = person * KEYPOINTS + index;
                        self.keypoint(index, keypoint_scores[at], places.as_chunks().0[at])
                    };
                    add(score, (0..KEYPOINTS).map(keypoint).collect());
                }
            }
            People::Heatmaps { logits, offsets } => {
                let ([columns, _], strides) = self.grid(outputs, logits);
                let [logits, offsets] = [logits, offsets].map(|position| outputs.floats(position));
                let keypoint = |index: usize| {
                    let (cell, logit) = highest(logits[index..].iter().step_by(KEYPOINTS).copied());
                    let offset =
                        |part: usize| offsets.get((2 * cell + part) * KEYPOINTS + index).copied().unwrap_or(f32::NAN);
                    let y = (cell / columns) as f32 * strides[1] + offset(0);
                    let x = (cell % columns) as f32 * strides[0] + offset(1);
                    self.keypoint(index, sigmoid(logit), [y, x])
                };
                let keypoints = Vec::from_iter((0..KEYPOINTS).map(keypoint));
                add(keypoints.iter().map(|point| point.score).sum::<f32>() / KEYPOINTS as f32, keypoints);
            }
        }
        Pose::best(poses, wanted.selection)
    }

    /// The grid is coarse, so its logits are interpolated to every pixel of the input.
    fn mask(&self, position: usize, outputs: &Outputs, wanted: &Wanted) -> Mask {
        let (grid, strides) = self.grid(outputs, position);
        let logits = outputs.floats(position);
        let least = wanted.selection.threshold.filter(|_| self.people.is_none()).unwrap_or(0.5).clamp(0.0, 1.0);
        let least_logit = (least / (1.0 - least)).ln();
        let neighbours = |pixel: usize, axis: usize| {
            let place = (pixel as f32 / strides[axis]).min((grid[axis] - 1) as f32);
            (place as usize, (place as usize + 1).min(grid[axis] - 1), place.fract())
        };
        let size = self.input_size.map(|side| side as usize);
        let class = |pixel: usize| {
            let (left, right, across) = neighbours(pixel % size[0], 0);
            let (upper, lower, down) = neighbours(pixel / size[0], 1);
            let in_row = |y: usize| (1.0 - across) * logits[y * grid[0] + left] + across * logits[y * grid[0] + right];
            u32::from((1.0 - down) * in_row(upper) + down * in_row(lower) >= least_logit)
        };
        Mask::new(size, (0..size[0] * size[1]).map(class).collect(), wanted)
    }
}
