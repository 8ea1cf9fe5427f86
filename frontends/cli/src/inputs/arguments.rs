//! The options that say how files become tensors. Doc comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use edgerun_tasks::{Columns, DecimalMark, Fit, InputOptions, StreamFormat, TaskKind};

use super::group::Media;
use crate::arguments::{finite_number, positive_seconds};
use crate::failure::Failure;
use crate::unused;

const HEADING: &str = "Inputs";

#[derive(Args)]
pub struct InputArguments {
    /// A photo, sound, .npy, .npz, CSV or raw file for each of the model's inputs, a folder of such files, or - for standard input
    #[arg(value_name = "INPUT")]
    pub files: Vec<PathBuf>,
    /// The seed of the random tensors that are used when no input is given [default: 0]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    seed: Option<u64>,
    /// How a photo is fitted to the model's input: stretch, crop or letterbox [default: letterbox for YOLO and poses, crop for Ultralytics' classifiers, else stretch]
    #[arg(long, value_name = "HOW", help_heading = HEADING)]
    fit: Option<Fit>,
    /// Subtract this mean from each pixel of 0 to 255. Give one number, or R,G,B
    #[arg(long, value_name = "M", value_parser = channel_values, allow_hyphen_values = true, help_heading = HEADING)]
    mean: Option<ChannelValues>,
    /// Divide each pixel by this, after subtracting the mean
    #[arg(long, value_name = "S", value_parser = divisors, help_heading = HEADING)]
    std: Option<ChannelValues>,
    /// The sample rate that the model expects [default: from its metadata, else 16000]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1000..=768_000), help_heading = HEADING)]
    sample_rate: Option<u32>,
    /// The seconds from one window of sound to the next [default: the window's length]
    #[arg(long, value_name = "S", value_parser = positive_seconds, help_heading = HEADING)]
    hop: Option<Duration>,
    /// The columns of a table that hold the values, by heading or by position from 1, as in speed,load or 2-4,7
    #[arg(long, value_name = "LIST", help_heading = HEADING)]
    columns: Option<Columns>,
    /// The decimal mark of a table: point or comma. The other mark may then separate thousands [default: inferred from the table]
    #[arg(long, value_name = "MARK", help_heading = HEADING)]
    decimal: Option<DecimalMark>,
    /// What a stream holds: mjpeg, y4m, a layout and a size such as nv12:1280x720 (also rgb, bgr, gray, i420, yuyv), samples:RATE:CHANNELS, pixels or tensors [default: what the model takes]
    #[arg(long, value_name = "FORMAT", help_heading = HEADING)]
    pub stream: Option<StreamFormat>,
    /// Answer only for the newest frame of a camera, and drop and count those that came while the model was busy
    #[arg(long, help_heading = HEADING)]
    pub(super) live: bool,
    /// The frames a second of a video, which gives each frame its time [default: from the file, else when a frame arrives]
    #[arg(long, value_name = "RATE", value_parser = positive_number, help_heading = HEADING)]
    fps: Option<f32>,
}

#[derive(Clone, Debug, PartialEq)]
struct ChannelValues(Vec<f32>);

impl InputArguments {
    pub(super) fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    /// Refuses or warns of what does not go with the inputs that are named.
    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.stream.is_some() && self.files.is_empty() {
            return Err(Failure::usage("--stream describes the input, so name a file, or - for standard input"));
        }
        if !self.files.is_empty() {
            unused::warn(&[("--seed", self.seed.is_some())], "inputs are given");
        }
        Ok(())
    }

    /// For a command that draws random tensors by itself.
    pub fn check_for_random_tensors(&self) -> Result<(), Failure> {
        self.warn_of_unused(Media::default(), false);
        self.check()
    }

    /// Warns of the options for other `media` than were read.
    pub(super) fn warn_of_unused(&self, media: Media, is_from_pipe: bool) {
        unused::warn(&[("--fps", self.fps.is_some() && !media.has_video)], "no input is a video");
        unused::warn(&[("--live", self.live && !(media.has_video && is_from_pipe))], "no input is a video from a pipe");
        if !media.has_pictures {
            let options =
                [("--fit", self.fit.is_some()), ("--mean", self.mean.is_some()), ("--std", self.std.is_some())];
            unused::warn(&options, "no input is a picture");
        }
        if !media.has_sound {
            unused::warn(
                &[("--sample-rate", self.sample_rate.is_some()), ("--hop", self.hop.is_some())],
                "no input is sound",
            );
        }
        if !media.has_tables {
            unused::warn(
                &[("--columns", self.columns.is_some()), ("--decimal", self.decimal.is_some())],
                "no input is a table",
            );
        }
    }

    pub fn options(&self, task: Option<TaskKind>) -> InputOptions {
        let mut options = InputOptions::default();
        (options.task, options.fit, options.sample_rate) = (task, self.fit, self.sample_rate);
        [options.means, options.deviations] =
            [&self.mean, &self.std].map(|values| values.clone().map(|values| values.0));
        options.hop_seconds = self.hop.map(|hop| hop.as_secs_f64());
        options.columns.clone_from(&self.columns);
        options.frame_rate = self.fps.map(f64::from);
        options.decimal_mark = self.decimal;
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

fn positive_number(text: &str) -> Result<f32, &'static str> {
    finite_number(text).and_then(|number| if number > 0.0 { Ok(number) } else { Err("it must be above 0") })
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
