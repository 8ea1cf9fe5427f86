//! The options that spread a compiled model over sticks and the CPU.

use std::path::PathBuf;

use clap::Args;
use edgerun::Options;

use super::common::CommonArguments;
use super::coral::{CoralArguments, with_coral};
use crate::failure::Failure;

/// How a compiled model is spread over devices.
#[derive(Args)]
#[command(next_help_heading = "Coral USB Accelerator")]
pub struct SpreadArguments {
    /// The uncompiled model that the CPU runs when no stick can [default: MODEL without _edgetpu]
    #[arg(long, value_name = "FILE")]
    pub cpu_model: Option<PathBuf>,
    /// Use every stick that --device names, and overlap CPU work with inference
    #[arg(long)]
    pub pool: bool,
    /// Run MODEL together with the other segments of the same model, each on its own stick
    #[arg(long, conflicts_with_all = ["pool", "cpu_model"])]
    pub pipeline: bool,
    #[command(flatten)]
    pub coral: CoralArguments,
}

impl SpreadArguments {
    pub fn options(&self, common: &CommonArguments) -> Result<Options, Failure> {
        with_coral(common.options(), &self.coral, self.cpu_model.as_deref())
    }
}
