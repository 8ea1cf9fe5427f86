//! The options that set the Coral driver up. Doc comments here are the help text.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use edgerun::edgetpu::{Clock, EdgeTpu, EdgeTpuSettings, UsbTrace};

use crate::arguments::positive_seconds;
use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Coral USB Accelerator")]
pub struct CoralArguments {
    /// The stick's firmware, or a libedgetpu that holds it [default: EDGERUN_FIRMWARE, then the usual places]
    #[arg(long, value_name = "FILE")]
    firmware: Option<PathBuf>,
    /// The chip's clock: max (which makes the case hot enough to burn), standard, medium or low
    #[arg(long, value_name = "NAME", default_value_t)]
    clock: Clock,
    /// How long one inference may take before the stick counts as stalled [default: 5]
    #[arg(long, value_name = "S", value_parser = positive_seconds)]
    usb_timeout: Option<Duration>,
    /// Record the USB traffic, with the tensors in it, for `edgerun-hil replay`
    #[arg(long, value_name = "FILE")]
    usb_trace: Option<PathBuf>,
}

impl CoralArguments {
    pub fn driver(&self) -> Result<EdgeTpu, Failure> {
        let mut settings = EdgeTpuSettings::default();
        settings.clock = self.clock;
        settings.firmware = self.firmware.clone();
        settings.timeout = self.usb_timeout.unwrap_or(settings.timeout);
        settings.trace = self.usb_trace.as_deref().map(start_trace).transpose()?;
        Ok(EdgeTpu::new(settings))
    }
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
