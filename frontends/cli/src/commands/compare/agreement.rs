//! How far two answers for one input agree, from 0 to 1.

use edgerun_tasks::{Findings, Mask, Pose};

use crate::matching::match_detections;

/// Masks are compared at so many points across and down.
const MASK_POINTS: usize = 128;
/// As a fraction of the input.
const MAX_KEYPOINT_DISTANCE: f32 = 0.02;

/// What an agreement is a share of, without a task.
pub const OF_VALUES: &str = "1 less the relative error of the outputs";

/// The agreement, and what it is a share of. None if the two are of different kinds.
pub fn of_findings(a: &Findings, b: &Findings) -> Option<(f64, &'static str)> {
    use Findings::{Classes, Detections, Objects, People, Poses};
    Some(match (a, b) {
        (Classes(a), Classes(b)) => {
            let [a, b] = [a, b].map(|classes| classes.first().map(|class| class.index));
            (f64::from(u8::from(a == b)), "the share of inputs with the same top class")
        }
        (Detections(_) | Objects(_), Detections(_) | Objects(_)) => {
            let matches = match_detections(a.boxes(), b.boxes());
            let matched = 2 * matches.pairs.len();
            let all = matched + matches.alone.iter().map(Vec::len).sum::<usize>();
            (share(matched, all), "the share of detections that both models find")
        }
        (Findings::Mask(a), Findings::Mask(b)) => (of_masks(a, b), "the share of pixels with the same class"),
        (Poses(a) | People { poses: a, .. }, Poses(b) | People { poses: b, .. }) => {
            (of_poses(a, b), "the share of keypoints that both models find")
        }
        _ => return None,
    })
}

/// Two answers that find nothing agree.
fn share(part: usize, whole: usize) -> f64 {
    if whole == 0 { 1.0 } else { part as f64 / whole as f64 }
}

fn of_masks(a: &Mask, b: &Mask) -> f64 {
    let along = || (0..MASK_POINTS).map(|point| (point as f32 + 0.5) / MASK_POINTS as f32);
    let points = along().flat_map(|x| along().map(move |y| [x, y]));
    share(points.filter(|&point| a.class_at(point) == b.class_at(point)).count(), MASK_POINTS * MASK_POINTS)
}

fn of_poses(a: &[Pose], b: &[Pose]) -> f64 {
    let [a, b] = [a, b].map(|poses| Vec::from_iter(poses.iter().flat_map(|pose| &pose.keypoints)));
    let mut found = 0;
    for (own, others) in [(&a, &b), (&b, &a)] {
        for point in own {
            let mut same_kind = others.iter().filter(|other| other.index == point.index);
            let distance = |[x, y]: [f32; 2]| (x - point.place[0]).hypot(y - point.place[1]);
            found += usize::from(same_kind.any(|other| distance(other.place) <= MAX_KEYPOINT_DISTANCE));
        }
    }
    share(found, a.len() + b.len())
}
