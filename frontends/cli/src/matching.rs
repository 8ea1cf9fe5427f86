//! Pairs the detections of two runs by class and overlap, since their order means little.

use edgerun_tasks::Detection;

/// The usual bound for "the same object".
const MIN_OVERLAP: f64 = 0.5;

/// x_min, y_min, x_max and y_max.
pub type Bounds = [f64; 4];

pub fn area([left, top, right, bottom]: Bounds) -> f64 {
    (right - left).max(0.0) * (bottom - top).max(0.0)
}

pub fn intersection(a: Bounds, b: Bounds) -> f64 {
    area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])])
}

/// Intersection over union, which is 0 for boxes without an area.
pub fn overlap(a: Bounds, b: Bounds) -> f64 {
    let shared = intersection(a, b);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

pub struct Matches {
    pub pairs: Vec<[Detection; 2]>,
    /// Those of each run that have no partner.
    pub alone: [Vec<Detection>; 2],
}

/// Each of `first` in turn takes the one of its class in `second` that it overlaps most.
pub fn match_detections(first: Vec<Detection>, second: Vec<Detection>) -> Matches {
    let mut matches = Matches { pairs: Vec::new(), alone: [Vec::new(), second] };
    for own in first {
        let likeness = |other: &Detection| match other.bounds == own.bounds {
            true => 1.0,
            false => overlap(own.bounds.map(f64::from), other.bounds.map(f64::from)),
        };
        let rivals = matches.alone[1].iter().enumerate().filter(|(_, other)| other.index == own.index);
        // Of equals, `max_by` takes the last.
        let best = rivals.map(|(at, other)| (at, likeness(other))).rev().max_by(|a, b| a.1.total_cmp(&b.1));
        match best {
            Some((at, MIN_OVERLAP..)) => matches.pairs.push([own, matches.alone[1].remove(at)]),
            _ => matches.alone[0].push(own),
        }
    }
    matches
}
