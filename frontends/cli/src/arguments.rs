//! The command line. Doc comments here are the help text.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use edgerun::{Device, Model, Options, UnknownDevice};

use crate::coral::CoralArguments;
use crate::dump::DumpArguments;
use crate::engine_arguments::EngineArguments;
use crate::failure::Failure;
use crate::firmware::Microcontroller;
use crate::generate::GenerateArguments;
use crate::inputs::InputArguments;
use crate::parity::ParityArguments;
use crate::run::RunArguments;
use crate::soak::SoakArguments;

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
    /// Run the same inputs on several devices, and compare their outputs with the first's
    Parity(ParityArguments),
    /// Run a model for a long time, and watch for changed answers, resets, heat and growing memory
    Soak(SoakArguments),
    /// Detect objects for Frigate, over ZeroMQ
    #[cfg(feature = "serve")]
    Serve(crate::serve::ServeArguments),
    /// Print the code that a model becomes
    Dump(DumpArguments),
    /// List what can run here, and for the rest, why not and what to do
    Devices(DevicesArguments),
    /// Check each Coral stick step by step: bus, permission, firmware, owner, link and chip
    Doctor(DoctorArguments),
    /// Print the manual page, or completions for a shell
    Generate(GenerateArguments),
}

impl Command {
    /// Whether it tells of its progress, and not only of trouble.
    pub fn keeps_a_log(&self) -> bool {
        #[cfg(feature = "serve")]
        if let Self::Serve(_) = self {
            return true;
        }
        false
    }

    pub fn engine(&self) -> Option<&EngineArguments> {
        match self {
            Self::Run(RunArguments { common, .. })
            | Self::Inspect(InspectArguments { common, .. })
            | Self::Bench(BenchArguments { common, .. })
            | Self::Soak(SoakArguments { common, .. })
            | Self::Dump(DumpArguments { common, .. }) => Some(&common.engine),
            Self::Parity(arguments) => Some(&arguments.engine),
            #[cfg(feature = "serve")]
            Self::Serve(arguments) => Some(&arguments.engine),
            Self::Devices(_) | Self::Doctor(_) | Self::Generate(_) => None,
        }
    }
}

pub fn definition() -> clap::Command {
    CommandLine::command()
}

pub fn parse() -> Command {
    let line = CommandLine::parse();
    // After an option, clap takes a command's name for the model's.
    let mut definition = definition();
    if let Some(run) = &line.run
        && let Some(command) = definition.find_subcommand(&run.model).filter(|_| !run.model.exists())
    {
        let message = format!("options go after the command: edgerun {} [OPTIONS]", command.get_name());
        definition.error(ErrorKind::ArgumentConflict, message).exit();
    }
    line.command.or(line.run.map(Command::Run)).expect("clap requires a command or a model")
}

#[derive(Args)]
pub struct InspectArguments {
    /// The .tflite file
    pub model: PathBuf,
    /// Plan for firmware, and give the exact arena size and the operators to link
    #[arg(long, value_name = "CPU", ignore_case = true, conflicts_with_all = ["place", "isa", "threads", "delegate"])]
    pub target: Option<Microcontroller>,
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
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub runs: Option<u64>,
    /// Also time each operator
    #[arg(long, conflicts_with_all = ["pool", "pipeline"])]
    pub profile: bool,
    #[command(flatten)]
    pub common: CommonArguments,
    #[command(flatten)]
    pub spread: SpreadArguments,
}

#[derive(Args)]
pub struct DevicesArguments {
    /// Print one JSON value in place of text
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub coral: CoralArguments,
}

#[derive(Args)]
pub struct DoctorArguments {
    /// Which stick to check: edgetpu for all, edgetpu:N or edgetpu:PORT-PATH
    #[arg(long, default_value = "edgetpu")]
    pub device: Device,
    /// Print one JSON value in place of text
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub coral: CoralArguments,
}

/// How a compiled model is spread over devices.
#[derive(Args)]
#[command(next_help_heading = "Coral USB Accelerator")]
pub struct SpreadArguments {
    /// The uncompiled twin that the CPU runs in its place [default: MODEL without _edgetpu]
    #[arg(long, value_name = "FILE")]
    pub cpu_model: Option<PathBuf>,
    /// Use every stick that --device names, and overlap CPU work with inference
    #[arg(long)]
    pub pool: bool,
    /// Run all segments of the model that MODEL is one of, each on its own stick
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

pub fn with_coral(options: Options, coral: &CoralArguments, twin: Option<&Path>) -> Result<Options, Failure> {
    let options = options.driver(coral.driver()?);
    Ok(match twin {
        Some(path) => options.cpu_model(Model::open(path)?),
        None => options,
    })
}

#[derive(Args)]
pub struct CommonArguments {
    /// Where to run: auto, cpu, cpu:reference, edgetpu[:N|:PORT-PATH], cuda[:N], xla:cpu, xla:gpu, xla:tpu, tflite or
    /// litert[:reference|:xnnpack]. A list with commas is an order of preference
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

/// An empty name is what a shell makes of a variable that is set to nothing.
pub fn device(name: &str) -> Result<Device, UnknownDevice> {
    if name.is_empty() { Ok(Device::Auto) } else { name.parse() }
}

pub fn positive_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("a positive number of seconds is needed")
}

pub fn finite_number(text: &str) -> Result<f32, &'static str> {
    text.trim().parse().ok().filter(|number: &f32| number.is_finite()).ok_or("a number is needed, such as 0.5")
}
