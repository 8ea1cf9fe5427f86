//! Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use edgerun_tasks::{Selection, TaskKind, UnknownTask};

use crate::arguments::{CommonArguments, SpreadArguments, finite_number, positive_seconds};
use crate::inputs::InputArguments;
use crate::unused;

const HEADING: &str = "Outputs";

#[derive(Args)]
// Clap cannot tell by itself whether a struct that flattens others is present.
#[group(args = ["model"])]
pub struct RunArguments {
    /// The .tflite file
    pub model: PathBuf,
    #[command(flatten)]
    pub inputs: InputArguments,
    /// How to read the outputs: classify, ssd, yolo, segment, pose, audio, or raw for the bare tensors [default: recognized from the model]
    #[arg(long, value_name = "NAME", value_parser = task, help_heading = HEADING)]
    pub task: Option<TaskChoice>,
    /// A file that names the classes, in place of the model's own list
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The most classes, boxes or poses to print [default: 5 classes]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// The lowest score to print [default: 0.4 for SSD, 0.25 for YOLO, 0.2 for keypoints]
    #[arg(long, value_name = "SCORE", value_parser = finite_number, allow_negative_numbers = true)]
    threshold: Option<f32>,
    /// Draw the answer on the photo, and save the picture as FILE. With several photos, _<n> is added to the name
    #[arg(long, value_name = "FILE", value_parser = picture_path)]
    pub draw: Option<PathBuf>,
    /// Write each output tensor, unchanged, to DIR/output_<k>.npy
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    pub output_dir: Option<PathBuf>,
    /// Wait this many seconds between invocations, as if frames came from a camera
    #[arg(long, value_name = "S", value_parser = positive_seconds, help_heading = "Inputs")]
    pub interval: Option<Duration>,
    #[command(flatten)]
    pub common: CommonArguments,
    #[command(flatten)]
    pub spread: SpreadArguments,
}

#[derive(Clone, Copy)]
pub enum TaskChoice {
    Kind(TaskKind),
    /// Whichever detector fits.
    Detect,
    Raw,
}

impl RunArguments {
    pub fn selection(&self) -> Selection {
        let mut selection = Selection::default();
        (selection.top, selection.threshold) = (self.top.map(NonZeroUsize::get), self.threshold);
        selection
    }

    pub fn warn_of_unused_selection(&self) {
        let options = [("--top", self.top.is_some()), ("--threshold", self.threshold.is_some())];
        unused::warn(&options, "the outputs are given as tensors; --task says what they mean");
    }
}

fn task(name: &str) -> Result<TaskChoice, String> {
    match name.to_ascii_lowercase().as_str() {
        "raw" => Ok(TaskChoice::Raw),
        "detect" | "detection" => Ok(TaskChoice::Detect),
        _ => name.parse().map(TaskChoice::Kind).map_err(|error: UnknownTask| format!("{error}; raw gives the tensors")),
    }
}

fn picture_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_known = path
        .extension()
        .is_some_and(|own| ["png", "jpg", "jpeg", "bmp", "webp"].iter().any(|known| own.eq_ignore_ascii_case(known)));
    let is_nameless_stream = path.extension().is_none() && super::drawing::is_stream(&path);
    (is_known || is_nameless_stream).then_some(path).ok_or("the name must end in .png, .jpg, .bmp or .webp")
}
