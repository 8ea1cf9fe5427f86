//! `edgerun parity`: the same inputs on several devices.

mod html;
mod junit;
mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use edgerun::{Device, Parity, Tolerance};

use crate::arguments::with_coral;
use crate::coral::CoralArguments;
use crate::engine_arguments::EngineArguments;
use crate::failure::Failure;
use crate::inputs::{InputArguments, random_groups, read_groups};
use crate::output_files::write_file;
use crate::terminal;

#[derive(Args)]
pub struct ParityArguments {
    /// The .tflite file
    model: PathBuf,
    #[command(flatten)]
    inputs: InputArguments,
    /// Two or more, with commas. The others are compared with the first
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    devices: Vec<Device>,
    /// The number of seeded random inputs that stand in when none is given
    #[arg(long, value_name = "N", default_value = "10", conflicts_with = "files")]
    runs: NonZeroUsize,
    /// Also compare every tensor inside the model, and name the first operator that differs
    #[arg(long)]
    per_layer: bool,
    /// The quantization steps by which integers may differ
    #[arg(long, value_name = "STEPS", default_value = "0")]
    tolerance: u64,
    /// The fraction of a tensor's largest magnitude by which floats may differ [default: 0, or 0.001 in a float model]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    float_tolerance: Option<f64>,
    /// Print one JSON value in place of text
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a page that plots the drift layer by layer. It implies --per-layer where there are layers to compare
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    pub engine: EngineArguments,
    /// The uncompiled twin that the CPU runs in place of a compiled model [default: MODEL without _edgetpu]
    #[arg(long, value_name = "FILE", help_heading = "Coral USB Accelerator")]
    cpu_model: Option<PathBuf>,
    #[command(flatten)]
    coral: CoralArguments,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("a number from 0 up is needed, such as 0.001")
}

pub fn parity(arguments: &ParityArguments) -> Result<(), Failure> {
    arguments.engine.check_delegate(&arguments.devices)?;
    let model = arguments.engine.model.open(&arguments.model)?;
    let options = with_coral(arguments.engine.options(), &arguments.coral, arguments.cpu_model.as_deref())?;
    let open = |per_layer| Parity::new(&model, &options, &arguments.devices, per_layer);
    let mut parity = match open(arguments.per_layer || arguments.html.is_some()) {
        Err(edgerun::Error::Parity(_)) if !arguments.per_layer => open(false),
        other => other,
    }?;

    let tensors = parity.inputs().to_vec();
    let (runs, groups): (_, Box<dyn Iterator<Item = _>>) = if arguments.inputs.files.is_empty() {
        (arguments.runs.get(), Box::new(random_groups(arguments.inputs.seed, &model, &tensors)))
    } else {
        let groups = read_groups(&arguments.inputs, &model, &tensors, parity.outputs())?;
        (groups.len(), Box::new(groups.into_iter().map(Ok)))
    };
    let progress = terminal::progress(runs, "inputs");
    for group in progress.wrap_iter(groups.take(runs)) {
        parity.compare(&group?.tensors)?;
    }
    drop(progress);

    let mut tolerance = Tolerance::default();
    (tolerance.steps, tolerance.fraction) = (arguments.tolerance, arguments.float_tolerance);
    let report = report::ParityReport::new(&arguments.model, &parity, runs, tolerance);
    terminal::print(&report, arguments.json)?;
    arguments.junit.iter().try_for_each(|path| write_file(path, junit::render(&report)))?;
    arguments.html.iter().try_for_each(|path| write_file(path, html::render(&report)))?;
    if report.passed { Ok(()) } else { Err(Failure::mismatch(report.faults().join("\n"))) }
}
