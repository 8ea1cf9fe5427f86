//! ESPHome's wake words: their manifest, and when a run of scores counts as the word.

use std::collections::VecDeque;
use std::fmt;
use std::io::Read;

use serde_json::Value;

use crate::file::read_limited;
use crate::{Error, decode_text};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_WINDOW: u64 = 1000;
/// Those of microWakeWord's published models lie between 0.85 and 0.97, with a window of 5.
const USUAL_THRESHOLD: f32 = 0.9;
const USUAL_WINDOW: usize = 5;
/// About a second. One utterance keeps the scores high for less.
const INVOCATIONS_AT_REST: usize = 33;

/// The JSON file that comes with a microWakeWord model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Manifest {
    /// What the model listens for.
    pub wake_word: String,
    /// The mean score above which the word counts as heard.
    pub threshold: f32,
    /// How many scores that mean is over.
    pub window: usize,
    /// From one row of features to the next.
    pub feature_step_seconds: f64,
}

impl Manifest {
    /// Reads version 1 or 2.
    pub fn read(file: impl Read) -> Result<Self, Error> {
        let text = decode_text(&read_limited(file, MAX_FILE_BYTES)?)?;
        let document: Value = serde_json::from_str(&text).map_err(|error| Error::Manifest(error.to_string()))?;
        let micro = &document["micro"];
        let lacks = |what: &str| Error::Manifest(format!("it needs {what}"));
        let threshold = micro["probability_cutoff"].as_f64().filter(|cutoff| (0.0..=1.0).contains(cutoff));
        let window = micro["sliding_window_size"].as_u64().or(micro["sliding_window_average_size"].as_u64());
        // Version 1 has no such field.
        let step = if micro["feature_step_size"].is_null() { Some(20.0) } else { micro["feature_step_size"].as_f64() };
        let window = window.filter(|window| (1..=MAX_WINDOW).contains(window));
        let step = step.filter(|milliseconds| (1.0..=30.0).contains(milliseconds));
        Ok(Self {
            wake_word: document["wake_word"].as_str().ok_or_else(|| lacks("a wake_word"))?.into(),
            threshold: threshold.ok_or_else(|| lacks("a micro.probability_cutoff from 0 to 1"))? as f32,
            window: window.ok_or_else(|| lacks("a micro.sliding_window_size from 1 to 1000"))? as usize,
            feature_step_seconds: step.ok_or_else(|| lacks("a micro.feature_step_size from 1 to 30"))? / 1e3,
        })
    }
}

/// Fires once for each utterance.
#[derive(Clone)]
pub(super) struct Trigger {
    threshold: f32,
    window: usize,
    recent: VecDeque<f64>,
    /// How many more scores below the threshold must come before it fires again.
    resting: usize,
}

impl Trigger {
    pub(super) fn new(manifest: Option<&Manifest>, threshold: Option<f32>) -> Self {
        Self {
            threshold: threshold.or(manifest.map(|manifest| manifest.threshold)).unwrap_or(USUAL_THRESHOLD),
            window: manifest.map_or(USUAL_WINDOW, |manifest| manifest.window),
            recent: VecDeque::new(),
            resting: 0,
        }
    }

    pub(super) fn reset(&mut self) {
        self.recent.clear();
        self.resting = 0;
    }

    /// Takes the next score, and returns the recent mean if the word has just been heard.
    pub(super) fn hear(&mut self, score: f64) -> Option<f64> {
        if self.resting > 0 {
            self.resting -= usize::from(score <= self.threshold.into());
            return None;
        }
        if self.recent.len() == self.window {
            self.recent.pop_front();
        }
        self.recent.push_back(score);
        let mean = self.recent.iter().sum::<f64>() / self.window as f64;
        (self.recent.len() == self.window && mean > self.threshold.into()).then(|| {
            self.recent.clear();
            self.resting = INVOCATIONS_AT_REST;
            mean
        })
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "when the mean of {} scores is above {}", self.window, self.threshold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_utterance_fires_once_and_a_spike_never() {
        let quiet = [0.0; 40];
        let scores = [&quiet[..], &[1.0; 3], &quiet, &[1.0; 60], &[0.2], &[1.0; 9], &quiet, &[0.95; 5]].concat();
        let mut trigger = Trigger::new(None, None);
        let fired = (0..scores.len()).filter(|&at| trigger.hear(scores[at]).is_some());
        assert_eq!(Vec::from_iter(fired), [87, scores.len() - 1]);
    }

    #[test]
    fn both_versions_of_the_manifest_are_read() {
        let read = |micro: &str| Manifest::read(format!(r#"{{"wake_word": "Hi", "micro": {{{micro}}}}}"#).as_bytes());
        let settings = |micro| read(micro).map(|own| (own.threshold, own.window, own.feature_step_seconds)).ok();
        assert_eq!(settings(r#""probability_cutoff": 0.5, "sliding_window_average_size": 10"#), Some((0.5, 10, 0.02)));
        let second = r#""probability_cutoff": 0.97, "sliding_window_size": 5, "feature_step_size": 10"#;
        assert_eq!(settings(second), Some((0.97, 5, 0.01)));
        assert!(read(r#""probability_cutoff": 97"#).unwrap_err().to_string().contains("from 0 to 1"));
    }
}
