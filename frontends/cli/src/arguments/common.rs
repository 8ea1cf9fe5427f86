//! The options of every subcommand that gives one model to one device.

use clap::Args;
use edgerun::{Device, Options};

use super::engine::EngineArguments;
use super::values::device;

#[derive(Args)]
pub struct CommonArguments {
    /// Where to run the model: auto, cpu, cpu:reference, edgetpu[:N|:PORT-PATH], cuda[:N], xla:cpu, xla:gpu, xla:tpu,
    /// tflite, litert[:reference|:xnnpack], or a server's address. A list with commas is an order of preference
    #[arg(long, env = "EDGERUN_DEVICE", default_value = "auto", value_delimiter = ',', value_parser = device)]
    pub device: Vec<Device>,
    /// Print one JSON value in place of text
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub engine: EngineArguments,
}

impl CommonArguments {
    pub fn options(&self) -> Options {
        self.engine.options().devices(self.device.clone())
    }
}
