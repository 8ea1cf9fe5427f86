//! The command line. Doc comments here are the help text.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use edgerun::{Device, Isa, Options, UnknownDevice};

use crate::bench::MAX_RUNS;

/// Runs TensorFlow Lite models
#[derive(Parser)]
#[command(name = "edgerun", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: Option<RunArguments>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a model and print its answers (the default)
    Run(RunArguments),
    /// Show a model's tensors, operators, memory need and everything unsupported
    Inspect(InspectArguments),
    /// Time a model
    Bench(BenchArguments),
}

pub fn parse() -> Command {
    let line = CommandLine::parse();
    // After an option, clap takes a command's name for the model's.
    let mut definition = CommandLine::command();
    if let Some(run) = &line.run
        && let Some(command) = definition.find_subcommand(&run.model).filter(|_| !run.model.exists())
    {
        let message = format!("options go after the command: edgerun {} MODEL [OPTIONS]", command.get_name());
        definition.error(ErrorKind::ArgumentConflict, message).exit();
    }
    line.command.or(line.run.map(Command::Run)).expect("clap requires a command or a model")
}

#[derive(Args)]
// Clap cannot tell by itself whether a struct that flattens others is present.
#[group(args = ["model"])]
pub struct RunArguments {
    /// The .tflite file
    pub model: PathBuf,
    #[command(flatten)]
    pub inputs: InputArguments,
    /// A text file that names the classes, in place of the model's own list
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// How many classes to print
    #[arg(long, value_name = "N", default_value = "5")]
    pub top: NonZeroUsize,
    /// Write each output tensor, untouched, as DIR/output_<k>.npy
    #[arg(long, value_name = "DIR")]
    pub output_dir: Option<PathBuf>,
    #[command(flatten)]
    pub common: CommonArguments,
}

#[derive(Args)]
pub struct InspectArguments {
    /// The .tflite file
    pub model: PathBuf,
    #[command(flatten)]
    pub common: CommonArguments,
}

#[derive(Args)]
pub struct BenchArguments {
    /// The .tflite file
    pub model: PathBuf,
    #[command(flatten)]
    pub inputs: InputArguments,
    /// How long to keep invoking the model
    #[arg(long, value_name = "S", default_value = "1", value_parser = positive_seconds)]
    pub seconds: Duration,
    /// Time exactly N invocations
    #[arg(long, value_name = "N", conflicts_with = "seconds")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_RUNS))]
    pub runs: Option<u64>,
    /// Also time each operator
    #[arg(long)]
    pub profile: bool,
    #[command(flatten)]
    pub common: CommonArguments,
}

#[derive(Args)]
pub struct InputArguments {
    /// Photos (PNG, JPEG, BMP), .npy files or raw bytes: one for each of the model's inputs, for each invocation
    #[arg(value_name = "INPUT")]
    pub files: Vec<PathBuf>,
    /// The seed of the random tensors that stand in when no input is given
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
}

#[derive(Args)]
pub struct CommonArguments {
    /// Where to run: auto, cpu or cpu:reference. A list with commas is an order of preference
    #[arg(long, env = "EDGERUN_DEVICE", default_value = "auto", value_delimiter = ',', value_parser = device)]
    device: Vec<Device>,
    /// Cap the instruction set: portable, avx2, avx-vnni, avx512 or neon
    #[arg(long, value_name = "NAME")]
    isa: Option<Isa>,
    /// The number of CPU threads [default: one for each core, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print one JSON value in place of text
    #[arg(long)]
    pub json: bool,
}

impl CommonArguments {
    pub fn options(&self) -> Options {
        let mut options = Options::new().devices(self.device.clone());
        if let Some(isa) = self.isa {
            options = options.isa(isa);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        options
    }
}

/// An empty name is what a shell makes of a variable that is set to nothing.
fn device(name: &str) -> Result<Device, UnknownDevice> {
    if name.is_empty() { Ok(Device::Auto) } else { name.parse() }
}

fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("a positive number of seconds is needed")
}
