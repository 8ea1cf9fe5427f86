//! Tries the usual ranges of pixels on a model that does not say which it wants.

use std::fs::File;

use edgerun_tasks::{InputOptions, Reader, Scaling, ScalingSource};
use serde::Serialize;

use super::trial::Trial;
use crate::failure::Failure;

/// Enough to tell a wrong range, which as a rule costs much of the accuracy.
const MAX_FILES: usize = 200;

#[derive(Serialize)]
pub struct PixelRange {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    /// Top-1 or mAP, on some of the files.
    pub score: f64,
    pub best: bool,
}

/// If the range is a guess, puts the best one into `options`, and returns all that were tried.
pub fn choose(
    trial: &mut Trial,
    options: &mut InputOptions,
    reader_with: &dyn Fn(InputOptions) -> Reader,
) -> Result<Vec<PixelRange>, Failure> {
    let reader = reader_with(options.clone());
    let mut parts =
        trial.dataset.paths().into_iter().filter_map(|path| reader.open(File::open(path).ok()?, 0).ok()?.next()?.ok());
    let Some(guess @ Scaling { source: ScalingSource::Guess, .. }) = parts.next().and_then(|input| input.scaling)
    else {
        return Ok(Vec::new());
    };
    let channels =
        edgerun_tasks::ImageShape::of(&trial.loaded.predictor.engine().inputs()[0]).map_or(1, |shape| shape.channels);

    let mut ranges = Vec::new();
    for Scaling { means, deviations, .. } in [guess.clone()].into_iter().chain(guess.alternatives(channels)) {
        options.means = Some(means.clone());
        options.deviations = Some(deviations.clone());
        let score = trial.on_some(&reader_with(options.clone()), MAX_FILES)?.headline();
        ranges.push(PixelRange { mean: means, std: deviations, score, best: false });
    }
    // The guess comes first, and stays if no other is better.
    let best = ranges.iter_mut().reduce(|best, next| if next.score > best.score { next } else { best });
    let best = best.expect("the guess was tried");
    best.best = true;
    options.means = Some(best.mean.clone());
    options.deviations = Some(best.std.clone());
    Ok(ranges)
}
