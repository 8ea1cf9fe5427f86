//! `edgerun compare`: two forms of a model on the same inputs, in real values.

mod agreement;
mod html;
mod layers;
mod noise;
mod pair;
mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use edgerun::{Model, TensorInfo};
use edgerun_tasks::{Description, InputOptions, PixelLayout, Pixels, Reader, Scaling, ScalingSource, Task};
use indicatif::ProgressBar;
use pair::Pair;
use report::CompareReport;

use crate::arguments::{CommonArguments, CoralArguments, share, with_coral};
use crate::failure::Failure;
use crate::inputs::{Feed, Group, InputArguments, random_groups};
use crate::interrupt;
use crate::output_files::Files;
use crate::terminal::{self, note};

#[derive(Args)]
pub struct CompareArguments {
    /// The model to trust, such as the float one or the old one
    a: PathBuf,
    /// The model to check, such as the quantized one or the new one
    b: PathBuf,
    #[command(flatten)]
    inputs: InputArguments,
    /// Exit with 1 if the agreement is below this share, such as 0.98
    #[arg(long, value_name = "SHARE", value_parser = share)]
    min: Option<f32>,
    /// How many random inputs to use when no input is given
    #[arg(long, value_name = "N", default_value = "10", conflicts_with = "files")]
    runs: NonZeroUsize,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a page that plots the signal-to-noise ratio layer by layer
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    pub common: CommonArguments,
    #[command(flatten)]
    coral: CoralArguments,
}

pub fn compare(arguments: &CompareArguments) -> Result<(), Failure> {
    let engine = &arguments.common.engine;
    engine.check(&arguments.common.device)?;
    let models = [engine.model.open(&arguments.a)?, engine.model.open(&arguments.b)?];
    let mut pair = Pair::open(&models, &with_coral(arguments.common.options(), &arguments.coral, None)?)?;

    let mut files = Files::default();
    for path in [&arguments.a, &arguments.b] {
        files.protect(arguments.coral.files_read(path, None).chain([path.clone()]));
    }
    files.protect(engine.delegate());
    let source = pair.source();
    let tensors = pair.inputs(source).to_vec();
    let (total, groups): (_, Box<dyn Iterator<Item = Result<Group, Failure>>>) = if arguments.inputs.files.is_empty() {
        arguments.inputs.check_for_random_tensors()?;
        note("no input given: using random tensors, on which quantized models fare worse than on real inputs");
        let runs = arguments.runs.get();
        (Some(runs), Box::new(random_groups(&arguments.inputs, &models[source], &tensors).take(runs)))
    } else {
        let reader = Reader::new(&models[source], &tensors, shared_options(&arguments.inputs, &models, &pair));
        let feed = Feed::with_reader(&arguments.inputs, &models[source], &tensors, reader, false)?;
        files.protect(feed.files());
        (feed.invocations, Box::new(feed.map(|group| Ok(group?))))
    };
    arguments.junit.iter().chain(&arguments.html).try_for_each(|path| files.reserve(path))?;

    interrupt::watch()?;
    let progress = total.map_or_else(ProgressBar::hidden, |total| terminal::progress(total, "inputs"));
    for group in progress.wrap_iter(groups.take_while(|_| !interrupt::has_come())) {
        pair.compare(&group?)?;
    }
    drop(progress);

    let report = CompareReport::new([&arguments.a, &arguments.b], pair, arguments.min);
    terminal::print(&report, arguments.common.json)?;
    arguments.junit.iter().try_for_each(|path| files.write(path, &[report.junit().as_bytes()]))?;
    arguments.html.iter().try_for_each(|path| files.write(path, &[html::render(&report).as_bytes()]))?;
    report.fault().map_or(Ok(()), |fault| Err(Failure::mismatch(fault)))
}

/// Both models get the same real values. A float model seldom shows the range of its pixels, and its quantized form does.
fn shared_options(inputs: &InputArguments, models: &[Model; 2], pair: &Pair) -> InputOptions {
    let mut options = inputs.options(pair.task().map(Task::input_kind));
    let scaling = |side: usize| scaling_of(&models[side], pair.inputs(side), &options);
    let own = scaling(pair.source());
    let other = scaling(1 - pair.source()).filter(|other| other.source != ScalingSource::Guess);
    if let (Some(Scaling { source: ScalingSource::Guess, .. }), Some(other)) = (own, other) {
        let input = Description::from(&pair.inputs(1 - pair.source())[0]);
        note(&format!("for both models, pixels are scaled as the input {input} shows"));
        options.means = Some(other.means);
        options.deviations = Some(other.deviations);
    }
    options
}

/// How `model` would scale pixels, if its first input takes any.
fn scaling_of(model: &Model, inputs: &[TensorInfo], options: &InputOptions) -> Option<Scaling> {
    inputs.first()?;
    let one_pixel = Pixels::new(vec![0], [1, 1], PixelLayout::Grey).ok()?;
    Reader::new(model, inputs, options.clone()).read_pixels(one_pixel, 0).ok()?.scaling
}
