//! The options that set the Coral driver up. Doc comments here are the help text.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use edgerun::driver::Driver;
use edgerun::edgetpu::{Clock, EdgeTpu, EdgeTpuSettings, UsbTrace};
use edgerun::{Device, Model, Options};
use edgerun_core::OpCode;

use super::values::positive_seconds;
use crate::failure::Failure;
use crate::unused;

#[derive(Args)]
#[command(next_help_heading = "Coral USB Accelerator")]
pub struct CoralArguments {
    /// The stick's firmware, or a libedgetpu that holds it [default: EDGERUN_FIRMWARE, then the usual places]
    #[arg(long, value_name = "FILE")]
    firmware: Option<PathBuf>,
    /// The chip's clock: max (which makes the case hot enough to burn), standard, medium or low [default: standard]
    #[arg(long, value_name = "NAME")]
    clock: Option<Clock>,
    /// How many seconds an inference may go without progress before the stick counts as stalled [default: 5]
    #[arg(long, value_name = "S", value_parser = positive_seconds)]
    usb_timeout: Option<Duration>,
    /// Record the USB traffic, with the tensors in it, for `edgerun-hil replay`
    #[arg(long, value_name = "FILE")]
    usb_trace: Option<PathBuf>,
}

impl CoralArguments {
    pub fn driver(&self) -> Result<EdgeTpu, Failure> {
        let mut settings = EdgeTpuSettings::default();
        settings.clock = self.clock.unwrap_or_default();
        settings.firmware = self.firmware.clone();
        settings.timeout = self.usb_timeout.unwrap_or(settings.timeout);
        settings.trace = self.usb_trace.as_deref().map(start_trace).transpose()?;
        Ok(EdgeTpu::new(settings))
    }

    /// Warns of the options that were given, if `model` will not run on a stick through this driver.
    pub fn warn_of_unused(&self, model: &Model, devices: &[Device]) {
        let options = [
            ("--firmware", self.firmware.is_some()),
            ("--clock", self.clock.is_some()),
            ("--usb-timeout", self.usb_timeout.is_some()),
            ("--usb-trace", self.usb_trace.is_some()),
        ];
        if !is_compiled(model) {
            unused::warn(&options, NOT_COMPILED);
        } else if !devices.iter().any(|device| *device == Device::Auto || device.is_accelerator()) {
            unused::warn(&options, "no stick is among the devices");
        }
    }

    /// The files that a run of `model` may read besides, given the twin that is `named`.
    pub fn files_read(&self, model: &Path, named: Option<&Path>) -> impl Iterator<Item = PathBuf> + use<> {
        let twin = named.map(Into::into).or_else(|| plain_driver().twin_path(model));
        twin.into_iter().chain(self.firmware.clone())
    }
}

/// `options`, with the Coral's driver as `coral` sets it up, and the `twin` if one is named.
pub fn with_coral(options: Options, coral: &CoralArguments, twin: Option<&Path>) -> Result<Options, Failure> {
    let options = options.driver(coral.driver()?);
    Ok(match twin {
        Some(path) => options.cpu_model(Model::open(path)?),
        None => options,
    })
}

const NOT_COMPILED: &str = "the model is not compiled for an Edge TPU";

/// Why no twin will stand in for `model` on these `devices`, if none will.
pub fn why_no_twin_runs(model: &Model, devices: &[Device]) -> Option<&'static str> {
    if !is_compiled(model) {
        return Some(NOT_COMPILED);
    }
    let has_cpu = devices.iter().any(|device| *device == Device::Auto || device.is_cpu());
    (!has_cpu).then_some("the CPU is not among the devices")
}

fn plain_driver() -> EdgeTpu {
    EdgeTpu::new(EdgeTpuSettings::default())
}

fn is_compiled(model: &Model) -> bool {
    let Ok(parsed) = edgerun_core::Model::reopen(model.bytes()) else { return false };
    let compiled = plain_driver().operator();
    (0..parsed.subgraph_count()).flat_map(|number| parsed.subgraph(number)).any(|graph| {
        let mut operators = (0..graph.operator_count()).flat_map(|index| graph.operator(index));
        operators.any(|operator| operator.code == OpCode::Custom(compiled.name()))
    })
}

/// Replaces an earlier trace, but nothing else: with the file's name forgotten, the model's is next on the line.
fn start_trace(path: &Path) -> Result<UsbTrace, Failure> {
    let mut start = Vec::new();
    if path.is_file() {
        File::open(path)
            .and_then(|file| file.take(200).read_to_end(&mut start))
            .map_err(|error| Failure::unwritable(path.display(), error))?;
    }
    if !start.is_empty() && !String::from_utf8_lossy(&start).contains(r#""t":"trace""#) {
        return Err(Failure::unwritable(path.display(), "it exists, and is not a USB trace"));
    }
    UsbTrace::create(path).map_err(|error| Failure::unwritable(path.display(), error))
}
