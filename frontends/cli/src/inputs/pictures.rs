//! The options that say how photos become tensors. Doc comments here are the help text.

use clap::Args;
use edgerun_tasks::{Fit, InputOptions, TaskKind};

use crate::arguments::finite_number;
use crate::unused;

const HEADING: &str = "Inputs";

#[derive(Args)]
pub struct PictureArguments {
    /// How a photo is fitted to the model's input: stretch, crop or letterbox [default: letterbox for YOLO and poses, crop for Ultralytics' classifiers, else stretch]
    #[arg(long, value_name = "HOW", help_heading = HEADING)]
    fit: Option<Fit>,
    /// Subtract this mean from each pixel of 0 to 255. Give one number, or R,G,B
    #[arg(long, value_name = "M", value_parser = channel_values, allow_hyphen_values = true, help_heading = HEADING)]
    mean: Option<ChannelValues>,
    /// Divide each pixel by this, after subtracting the mean
    #[arg(long, value_name = "S", value_parser = divisors, help_heading = HEADING)]
    std: Option<ChannelValues>,
}

#[derive(Clone, Debug, PartialEq)]
struct ChannelValues(Vec<f32>);

impl PictureArguments {
    pub fn options(&self, task: Option<TaskKind>) -> InputOptions {
        let mut options = InputOptions::default();
        options.task = task;
        options.fit = self.fit;
        options.means = self.mean.clone().map(|values| values.0);
        options.deviations = self.std.clone().map(|values| values.0);
        options
    }

    pub(super) fn warn_of_unused(&self) {
        let options = [("--fit", self.fit.is_some()), ("--mean", self.mean.is_some()), ("--std", self.std.is_some())];
        unused::warn(&options, "no input is a picture");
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
