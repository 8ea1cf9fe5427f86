//! COCO's mean average precision for boxes of any size, by the rules of pycocotools' `COCOeval`.

use std::collections::BTreeMap;

use super::dataset::TrueBox;
use crate::matching::{Bounds, area, intersection, overlap};

/// The overlaps that count as a hit are 0.5, 0.55 and so on, up to 0.95.
const LEVELS: usize = 10;
const RECALL_POINTS: usize = 101;
/// For one class in one photo.
const MAX_DETECTIONS: usize = 100;

pub struct FoundBox {
    pub class: usize,
    pub score: f32,
    pub bounds: Bounds,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Hit,
    Miss,
    InCrowd,
}

/// What is kept of the photos so far, for one class.
#[derive(Default)]
struct Record {
    objects: usize,
    /// Each detection's score, and its verdict at each level.
    detections: Vec<(f32, [Verdict; LEVELS])>,
}

#[derive(Default)]
pub struct MeanPrecision(BTreeMap<usize, Record>);

/// The average precision of one class.
pub struct ClassPrecision {
    pub class: usize,
    pub objects: usize,
    /// Over all levels.
    pub mean: f64,
    /// At an overlap of 0.5.
    pub loosest: f64,
}

impl MeanPrecision {
    /// Takes in one photo. `found` has the best first.
    pub fn add(&mut self, truth: &[TrueBox], found: &[FoundBox]) {
        for object in truth.iter().filter(|object| !object.is_crowd) {
            self.0.entry(object.class).or_default().objects += 1;
        }
        let mut is_taken = [(); LEVELS].map(|()| vec![false; truth.len()]);
        for (rank, detection) in found.iter().enumerate() {
            if found[..rank].iter().filter(|better| better.class == detection.class).count() < MAX_DETECTIONS {
                let verdicts = std::array::from_fn(|level| judge(detection, truth, level, &mut is_taken[level]));
                self.0.entry(detection.class).or_default().detections.push((detection.score, verdicts));
            }
        }
    }

    /// For the classes that have objects. The others do not count.
    pub fn finish(self) -> Vec<ClassPrecision> {
        let precision = |(class, mut record): (usize, Record)| {
            record.detections.sort_by(|a, b| b.0.total_cmp(&a.0));
            let levels: [f64; LEVELS] = std::array::from_fn(|level| record.average_precision(level));
            let mean = levels.iter().sum::<f64>() / LEVELS as f64;
            ClassPrecision { class, objects: record.objects, mean, loosest: levels[0] }
        };
        self.0.into_iter().filter(|(_, record)| record.objects > 0).map(precision).collect()
    }
}

/// A detection takes the free object of its class that it overlaps most.
fn judge(detection: &FoundBox, truth: &[TrueBox], level: usize, is_taken: &mut [bool]) -> Verdict {
    let least = 0.5 + level as f64 * ((0.95 - 0.5) / (LEVELS - 1) as f64);
    let of_class = || truth.iter().enumerate().filter(|(_, object)| object.class == detection.class);
    let free = of_class().filter(|(at, object)| !object.is_crowd && !is_taken[*at]);
    let overlaps = free.map(|(at, object)| (at, overlap(detection.bounds, object.bounds)));
    if let Some((best, _)) = overlaps.filter(|&(_, overlap)| overlap >= least).max_by(|a, b| a.1.total_cmp(&b.1)) {
        is_taken[best] = true;
        return Verdict::Hit;
    }
    let covers = |crowd: &TrueBox| intersection(detection.bounds, crowd.bounds) / area(detection.bounds) >= least;
    if of_class().any(|(_, object)| object.is_crowd && covers(object)) { Verdict::InCrowd } else { Verdict::Miss }
}

impl Record {
    /// The detections must have the best first.
    fn average_precision(&self, level: usize) -> f64 {
        let verdicts = self.detections.iter().map(|(_, verdicts)| verdicts[level]);
        let counted = (1_usize..).zip(verdicts.filter(|verdict| *verdict != Verdict::InCrowd));
        let ranks_of_hits = counted.filter(|(_, verdict)| *verdict == Verdict::Hit).map(|(rank, _)| rank);
        let recall_and_precision =
            |(hits, rank): (usize, usize)| (hits as f64 / self.objects as f64, hits as f64 / rank as f64);
        let curve = Vec::from_iter((1..).zip(ranks_of_hits).map(recall_and_precision));
        // The precision at a recall is the best one at that recall or above.
        let precision_at = |point: usize| {
            let reaching = curve.iter().filter(|(recall, _)| *recall >= point as f64 * 0.01);
            reaching.map(|(_, precision)| *precision).fold(0.0, f64::max)
        };
        (0..RECALL_POINTS).map(precision_at).sum::<f64>() / RECALL_POINTS as f64
    }
}
