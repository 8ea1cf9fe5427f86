//! Greedy decoding: the strongest keypoint that no pose has claimed starts a new one, which grows along the skeleton.

use bytemuck::{Pod, Zeroable};
use edgerun_kernels::Stop;
use edgerun_kernels::reference::real::logistic;

use super::maps::{Map, Point, squared_distance};
use crate::ops::rare::heap::{Heap, Scored};

/// COCO's: the nose, and then the left and the right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
pub(super) const KEYPOINTS: usize = 17;

/// The skeleton, as parent and child, in the order of the middle offsets.
#[rustfmt::skip]
pub(super) const EDGES: [[u8; 2]; 16] = [
    [0, 1], [1, 3], [0, 2], [2, 4],
    [0, 5], [5, 7], [7, 9], [5, 11], [11, 13], [13, 15],
    [0, 6], [6, 8], [8, 10], [6, 12], [12, 14], [14, 16],
];

/// How often short offsets refine a keypoint, and how often long offsets are followed.
const SHORT_STEPS: usize = 5;
const LONG_STEPS: usize = 3;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Settings {
    /// The least score of a root, and of a pose.
    pub(super) threshold: f32,
    /// Within so many cells, two keypoints of one kind are the same.
    pub(super) radius: f32,
    /// The pixels in a cell.
    pub(super) stride: f32,
}

/// A keypoint that a pose may start from.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Candidate {
    point: Point,
    keypoint: u32,
    logit: f32,
}

impl Scored for Candidate {
    fn score(&self) -> f32 {
        self.logit
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pose {
    pub(super) points: [Point; KEYPOINTS],
    pub(super) point_scores: [f32; KEYPOINTS],
    pub(super) score: f32,
}

impl Pose {
    /// The mean score of its keypoints, where one that does not count has 0.
    fn mean_score(&self, counts: impl Fn(usize) -> bool) -> f32 {
        let mut scores: [f32; KEYPOINTS] =
            core::array::from_fn(|keypoint| if counts(keypoint) { self.point_scores[keypoint] } else { 0.0 });
        // The order of the sum decides its last bit, and with that a tie.
        sort_falling(&mut scores, |&score| score);
        scores.iter().sum::<f32>() / KEYPOINTS as f32
    }
}

/// An insertion sort, which is stable and needs no memory.
fn sort_falling<T>(items: &mut [T], score: impl Fn(&T) -> f32) {
    for end in 1..items.len() {
        let place = items[..end].iter().position(|item| score(item) < score(&items[end])).unwrap_or(end);
        items[place..=end].rotate_right(1);
    }
}

pub(super) struct Decoder<'a> {
    pub(super) heat: Map<'a>,
    pub(super) short: Map<'a>,
    pub(super) middle: Map<'a>,
    pub(super) settings: Settings,
}

impl Decoder<'_> {
    /// The poses, best first and in pixels, as the start of `room`.
    pub(super) fn find_poses<'r>(
        &self,
        candidates: &mut [Candidate],
        room: &'r mut [Pose],
        stop: &mut Stop,
    ) -> &'r [Pose] {
        let Settings { threshold, stride, .. } = self.settings;
        let mut roots = self.roots(candidates);
        let mut count = 0;
        while count < room.len()
            && !stop.is_due_after(1000 + count)
            && let Some(root) = roots.pop()
        {
            if !self.is_claimed(&room[..count], root.keypoint as usize, root.point) {
                room[count] = self.grow(root);
                count += usize::from(room[count].score >= threshold);
            }
        }

        // A keypoint that a better pose has too no longer counts.
        let poses = &mut room[..count];
        sort_falling(poses, |pose| pose.score);
        for rank in 0..count {
            let pose = poses[rank];
            poses[rank].score =
                pose.mean_score(|keypoint| !self.is_claimed(&poses[..rank], keypoint, pose.points[keypoint]));
        }
        sort_falling(poses, |pose| pose.score);
        for pose in &mut *poses {
            pose.points.as_flattened_mut().iter_mut().for_each(|coordinate| *coordinate *= stride);
        }
        let good = poses.iter().take_while(|pose| pose.score >= threshold).count();
        &poses[..good]
    }

    fn is_claimed(&self, poses: &[Pose], keypoint: usize, point: Point) -> bool {
        let radius = self.settings.radius;
        poses.iter().any(|pose| squared_distance(point, pose.points[keypoint]) <= radius * radius)
    }

    /// The peaks of the heat maps that pass the threshold.
    fn roots<'c>(&self, room: &'c mut [Candidate]) -> Heap<'c, Candidate> {
        let least_logit = -libm::log(1.0 / (f64::from(self.settings.threshold) + 1e-6) - 1.0) as f32;
        let mut roots = Heap::new(room);
        for row in 0..self.heat.height {
            for column in 0..self.heat.width {
                for keypoint in 0..KEYPOINTS {
                    let logit = self.heat.at(row, column, keypoint);
                    if logit >= least_logit && self.heat.is_peak(row, column, keypoint) {
                        let [dy, dx] = offset_channels(keypoint).map(|channel| self.short.at(row, column, channel));
                        let point = self.heat.clamp([row as f32 + dy, column as f32 + dx]);
                        roots.push(Candidate { point, keypoint: keypoint as u32, logit });
                    }
                }
            }
        }
        roots
    }

    /// The pose around `root`. The skeleton is a tree, so each keypoint is reached one way: up to the nose, then down.
    fn grow(&self, root: Candidate) -> Pose {
        let mut points = [None; KEYPOINTS];
        points[root.keypoint as usize] = Some(root.point);
        // The middle offsets are in four blocks: forward y, forward x, backward y and backward x.
        let edges = EDGES.iter().enumerate();
        let backward = edges.clone().rev().map(|(edge, &[parent, child])| (backward_channel(edge), child, parent));
        let forward = edges.map(|(edge, &[parent, child])| (edge, parent, child));
        for (channel, from, to) in backward.chain(forward) {
            if let (Some(start), None) = (points[usize::from(from)], points[usize::from(to)]) {
                let rough = self.middle.follow(start, [channel, channel + EDGES.len()], 1);
                points[usize::from(to)] = Some(self.short.follow(rough, offset_channels(to.into()), SHORT_STEPS));
            }
        }
        let points = points.map(Option::unwrap_or_default);
        let point_scores = core::array::from_fn(|keypoint| logistic(self.heat.sample(points[keypoint], keypoint)));
        let pose = Pose { points, point_scores, score: 0.0 };
        Pose { score: pose.mean_score(|_| true), ..pose }
    }

    /// Marks each cell in the mask of the pose that its `long` offsets point nearest to. `masks` starts as zeros.
    pub(super) fn mark_masks(&self, long: &Map, poses: &[Pose], masks: &mut [f32], stop: &mut Stop) {
        let cells = long.height * long.width;
        for cell in (0..cells).take_while(|_| !stop.is_due_after(KEYPOINTS * (100 + poses.len()))) {
            let start = [cell / long.width, cell % long.width].map(|index| index as f32);
            let targets: [Point; KEYPOINTS] = core::array::from_fn(|keypoint| {
                long.follow(start, offset_channels(keypoint), LONG_STEPS).map(|cells| cells * self.settings.stride)
            });
            let distance =
                |pose: &Pose| targets.iter().zip(pose.points).map(|(&a, b)| squared_distance(a, b)).sum::<f32>();
            if let Some((nearest, _)) = poses.iter().map(distance).enumerate().min_by(|a, b| a.1.total_cmp(&b.1)) {
                masks[nearest * cells + cell] = 1.0;
            }
        }
    }
}

/// The channel of the middle offset in y from an edge's child to its parent.
///
/// The decoder library that Google publishes with these models is one block short for the first edge. The short offsets
/// then correct most of that. Programs were tuned on that library's poses, so this gives the same.
fn backward_channel(edge: usize) -> usize {
    if edge == 0 { EDGES.len() } else { 2 * EDGES.len() + edge }
}

/// The channels of y and x among the short or the long offsets.
fn offset_channels(keypoint: usize) -> [usize; 2] {
    [keypoint, KEYPOINTS + keypoint]
}
