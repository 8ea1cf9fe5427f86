//! Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use edgerun_tasks::{Selection, TaskKind, UnknownTask};

use crate::arguments::{CommonArguments, SpreadArguments, finite_number, positive_seconds};
use crate::inputs::InputArguments;
use crate::unused;

const HEADING: &str = "Answers";

#[derive(Args)]
// Clap cannot tell by itself whether a struct that flattens others is present.
#[group(args = ["model"])]
pub struct RunArguments {
    /// The .tflite file
    pub model: PathBuf,
    #[command(flatten)]
    pub inputs: InputArguments,
    /// What the model is for: classify, ssd, yolo, segment, pose, audio, or raw for its tensors [default: recognized]
    #[arg(long, value_name = "NAME", value_parser = task, help_heading = HEADING)]
    pub task: Option<TaskChoice>,
    /// A file that names the classes, in place of the model's own list
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub labels: Option<PathBuf>,
    /// The most classes, boxes or poses to give [default: 5 classes]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    top: Option<NonZeroUsize>,
    /// The lowest score to give [default: 0.4 for SSD, 0.25 for YOLO, 0.2 for keypoints]
    #[arg(long, value_name = "SCORE", value_parser = finite_number, allow_negative_numbers = true, help_heading = HEADING)]
    threshold: Option<f32>,
    /// Draw the answer on the photo, and save that as FILE, or for several photos as FILE with _<n> in its name
    #[arg(long, value_name = "FILE", value_parser = picture_path, help_heading = HEADING)]
    pub draw: Option<PathBuf>,
    /// Write each output tensor, untouched, as DIR/output_<k>.npy
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    pub output_dir: Option<PathBuf>,
    /// Wait this long between invocations, as between a camera's frames
    #[arg(long, value_name = "S", value_parser = positive_seconds)]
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
