//! Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use edgerun_tasks::{PredictorOptions, Selection, TaskChoice};

use crate::arguments::{CommonArguments, SpreadArguments, finite_number, positive_seconds, share, task};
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
    /// How to read the outputs: classify, ssd, yolo, segment, pose, obb, fomo, audio, wake-word, or raw for the bare tensors [default: recognized from the model]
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
    /// Report only these classes, by label or by index, as in person,car
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    classes: Option<Vec<String>>,
    /// Drop the weaker of two boxes if their intersection over union is above this [default: the task's]
    #[arg(long, value_name = "SHARE", value_parser = share, help_heading = HEADING)]
    iou: Option<f32>,
    /// The anchors of an SSD or a BlazeFace that has no post-processing, as .npy or as text
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    anchors: Option<PathBuf>,
    /// The JSON manifest of a wake word [default: MODEL with .json in place of .tflite]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    manifest: Option<PathBuf>,
    /// Leave the description of the output tensors out of the JSON
    #[arg(long, help_heading = HEADING)]
    pub no_tensors: bool,
    /// Write the results to FILE, as a line of JSON each, and not to standard output
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub json_file: Option<PathBuf>,
    /// Draw the answer on the photo, and save the picture as FILE. With several photos, _<n> is added to the name. - writes MJPEG to standard output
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

impl RunArguments {
    pub fn predictor_options(&self) -> PredictorOptions {
        let mut selection = Selection::default();
        selection.top = self.top.map(NonZeroUsize::get);
        selection.threshold = self.threshold;
        selection.overlap = self.iou;
        let mut options = PredictorOptions::new().task(self.task.unwrap_or_default());
        options = self.labels.iter().fold(options, PredictorOptions::labels);
        options = self.anchors.iter().fold(options, PredictorOptions::anchors);
        options = self.manifest.iter().fold(options, PredictorOptions::manifest);
        options = self.classes.iter().fold(options, PredictorOptions::classes);
        options.selection(selection).input(self.inputs.options(None))
    }

    /// Those that its options name.
    pub fn files_read(&self) -> impl Iterator<Item = &PathBuf> {
        self.labels.iter().chain(&self.anchors).chain(&self.manifest)
    }

    pub fn warn_of_unused_selection(&self) {
        let options = [
            ("--top", self.top.is_some()),
            ("--threshold", self.threshold.is_some()),
            ("--classes", self.classes.is_some()),
            ("--iou", self.iou.is_some()),
        ];
        unused::warn(&options, "the outputs are given as tensors; --task says what they mean");
    }
}

fn picture_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_known = path
        .extension()
        .is_some_and(|own| ["png", "jpg", "jpeg", "bmp", "webp"].iter().any(|known| own.eq_ignore_ascii_case(known)));
    let is_nameless_stream = path.extension().is_none() && super::drawing::is_stream(&path);
    (is_known || is_nameless_stream || text == super::drawing::STANDARD_OUTPUT)
        .then_some(path)
        .ok_or("the name must end in .png, .jpg, .bmp or .webp")
}
