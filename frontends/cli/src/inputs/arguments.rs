//! The options that say how files become tensors. Doc comments here are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use edgerun_tasks::{Columns, DecimalMark, InputOptions, StreamFormat, TaskKind};

use super::group::Media;
use super::pictures::PictureArguments;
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
    #[command(flatten)]
    pictures: PictureArguments,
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
            self.pictures.warn_of_unused();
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
        let mut options = self.pictures.options(task);
        options.sample_rate = self.sample_rate;
        options.hop_seconds = self.hop.map(|hop| hop.as_secs_f64());
        options.columns.clone_from(&self.columns);
        options.frame_rate = self.fps.map(f64::from);
        options.decimal_mark = self.decimal;
        options
    }
}

fn positive_number(text: &str) -> Result<f32, &'static str> {
    finite_number(text).and_then(|number| if number > 0.0 { Ok(number) } else { Err("it must be above 0") })
}
