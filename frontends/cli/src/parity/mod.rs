//! `edgerun parity`: the same inputs on several devices.

mod html;
mod junit;
mod report;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use edgerun::{Device, Parity, Tolerance};
use indicatif::{ProgressBar, ProgressStyle};

use crate::arguments::{InputArguments, with_coral};
use crate::coral::CoralArguments;
use crate::engine_arguments::EngineArguments;
use crate::failure::Failure;
use crate::inputs::{random_groups, read_groups};
use crate::output_files::write_file;
use crate::terminal;

#[derive(Args)]
pub struct ParityArguments {
    /// The .tflite file
    model: PathBuf,
    /// Photos, .npy files or raw bytes, or folders of them, which are taken in the order of their names
    #[arg(value_name = "INPUT")]
    files: Vec<PathBuf>,
    /// Two or more, with commas. The others are compared with the first
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    devices: Vec<Device>,
    /// The number of seeded random inputs that stand in when none is given
    #[arg(long, value_name = "N", default_value = "10", conflicts_with = "files")]
    runs: NonZeroUsize,
    /// Their seed
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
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
    let (model, files) = (arguments.engine.model.open(&arguments.model)?, files_within(&arguments.files)?);
    let options = with_coral(arguments.engine.options(), &arguments.coral, arguments.cpu_model.as_deref())?;
    let open = |per_layer| Parity::new(&model, &options, &arguments.devices, per_layer);
    let mut parity = match open(arguments.per_layer || arguments.html.is_some()) {
        Err(edgerun::Error::Parity(_)) if !arguments.per_layer => open(false),
        other => other,
    }?;

    let tensors = parity.inputs().to_vec();
    let (runs, groups): (_, Box<dyn Iterator<Item = _>>) = if files.is_empty() {
        (arguments.runs.get(), Box::new(random_groups(arguments.seed, &model, &tensors)))
    } else {
        let groups = read_groups(&InputArguments { files, seed: arguments.seed }, &model, &tensors)?;
        (groups.len(), Box::new(groups.into_iter().map(Ok)))
    };
    // It shows only on a terminal.
    let style =
        ProgressStyle::with_template("{wide_bar} {pos}/{len} inputs, {eta} left").expect("the template is well formed");
    let progress = ProgressBar::new(runs as u64).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    for group in progress.wrap_iter(groups.take(runs)) {
        parity.compare(&group?.tensors)?;
    }
    drop(progress);

    let mut tolerance = Tolerance::default();
    (tolerance.steps, tolerance.fraction) = (arguments.tolerance, arguments.float_tolerance);
    let report = report::ParityReport::new(&arguments.model, &parity, runs, tolerance);
    terminal::print(&report, arguments.json)?;
    arguments.junit.iter().try_for_each(|path| write_file(path, &junit::render(&report)))?;
    arguments.html.iter().try_for_each(|path| write_file(path, &html::render(&report)))?;
    if report.passed { Ok(()) } else { Err(Failure::mismatch(report.faults().join("\n"))) }
}

/// `paths`, with each folder replaced by its files, except for hidden ones.
fn files_within(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let listed = path
            .read_dir()
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| Failure::bad_file(path, error))?;
        let shown = listed.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut found = Vec::from_iter(shown.map(|entry| entry.path()).filter(|path| !path.is_dir()));
        if found.is_empty() {
            return Err(Failure::bad_file(path, "the folder has no files"));
        }
        found.sort_by_cached_key(|path| natural_order(&path.to_string_lossy()));
        files.extend(found);
    }
    Ok(files)
}

/// A key by which `frame_2` comes before `frame_10`.
fn natural_order(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 24usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied()))
        .chain(name.bytes())
        .collect()
}

#[cfg(test)]
#[test]
fn numbers_in_names_are_ordered_by_value() {
    assert!(["a.npy", "input_2.npy", "input_010.npy", "input_11.npy", "z1"].map(natural_order).is_sorted());
}
