//! The options that say how files become tensors. Doc comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use edgerun_tasks::{Fit, InputOptions, StreamFormat, TaskKind};

use crate::arguments::{finite_number, positive_seconds};

const HEADING: &str = "Inputs";

#[derive(Args)]
pub struct InputArguments {
    /// Photos, WAV, .npy, .npz, CSV or raw files, one for each of the model's inputs; folders of them; or - for a stream
    #[arg(value_name = "INPUT")]
    pub files: Vec<PathBuf>,
    /// The seed of the random tensors that stand in when no input is given
    #[arg(long, value_name = "N", default_value = "0", help_heading = HEADING)]
    pub seed: u64,
    /// How a photo is fitted: stretch, crop or letterbox [default: letterbox for YOLO and poses, else stretch]
    #[arg(long, value_name = "HOW", help_heading = HEADING)]
    fit: Option<Fit>,
    /// Subtract this from pixels of 0 to 255: one number, or R,G,B
    #[arg(long, value_name = "M", value_parser = channel_values, allow_hyphen_values = true, help_heading = HEADING)]
    mean: Option<ChannelValues>,
    /// Then divide them by this
    #[arg(long, value_name = "S", value_parser = divisors, help_heading = HEADING)]
    std: Option<ChannelValues>,
    /// The samples a second that the model takes [default: from its metadata, else 16000]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1000..=768_000), help_heading = HEADING)]
    sample_rate: Option<u32>,
    /// The seconds from one window of sound to the next [default: the window's length]
    #[arg(long, value_name = "S", value_parser = positive_seconds, help_heading = HEADING)]
    hop: Option<Duration>,
    /// What a stream holds: pixels, pixels:WIDTHxHEIGHT, samples or tensors [default: what the model takes]
    #[arg(long, value_name = "FORMAT", help_heading = HEADING)]
    pub stream: Option<StreamFormat>,
}

#[derive(Clone, Debug, PartialEq)]
struct ChannelValues(Vec<f32>);

impl InputArguments {
    pub(super) fn options(&self, task: Option<TaskKind>) -> InputOptions {
        let mut options = InputOptions::default();
        (options.task, options.fit, options.sample_rate) = (task, self.fit, self.sample_rate);
        [options.means, options.deviations] =
            [&self.mean, &self.std].map(|values| values.clone().map(|values| values.0));
        options.hop_seconds = self.hop.map(|hop| hop.as_secs_f64());
        options
    }
}

/// A list may be pasted from Python.
fn channel_values(text: &str) -> Result<ChannelValues, &'static str> {
    let numbers = text.trim().trim_matches(['[', ']', '(', ')']).split([',', ' ']).filter(|number| !number.is_empty());
    let values = numbers.map(finite_number).collect::<Result<Vec<_>, _>>()?;
    [1, 3]
        .contains(&values.len())
        .then_some(ChannelValues(values))
        .ok_or("one number is needed, or three with commas, such as 123.7,116.3,103.5")
}

fn divisors(text: &str) -> Result<ChannelValues, &'static str> {
    channel_values(text).and_then(|values| if values.0.contains(&0.0) { Err("it cannot be 0") } else { Ok(values) })
}

#[cfg(test)]
#[test]
fn channel_values_are_one_or_three() {
    for text in ["1,-2.5,3", "[1, -2.5, 3]", " 1 -2.5 3 "] {
        assert_eq!(channel_values(text), Ok(ChannelValues(vec![1.0, -2.5, 3.0])));
    }
    assert!(["", "127,5", "nan", "1,2,3,4", "1,0,1"].iter().all(|text| divisors(text).is_err()));
}
