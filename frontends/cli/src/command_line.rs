//! The command line as a whole, and the subcommand that it means. Doc comments here are the help text.

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::arguments::EngineArguments;
use crate::commands::bench::{self, BenchArguments};
use crate::commands::devices::{self, DevicesArguments};
use crate::commands::doctor::{self, DoctorArguments};
use crate::commands::dump::{self, DumpArguments};
use crate::commands::generate::{self, GenerateArguments};
use crate::commands::inspect::{self, InspectArguments};
use crate::commands::parity::{self, ParityArguments};
use crate::commands::run::{self, RunArguments};
#[cfg(feature = "serve")]
use crate::commands::serve::{self, ServeArguments};
use crate::commands::soak::{self, SoakArguments};
use crate::failure::Failure;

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
    /// Share this machine's devices over HTTP, or detect objects for Frigate
    #[cfg(feature = "serve")]
    Serve(ServeArguments),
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
    pub fn execute(&self) -> Result<(), Failure> {
        match self {
            Self::Run(arguments) => run::run(arguments),
            Self::Inspect(arguments) => inspect::inspect(arguments),
            Self::Bench(arguments) => bench::bench(arguments),
            Self::Parity(arguments) => parity::parity(arguments),
            Self::Soak(arguments) => soak::soak(arguments),
            #[cfg(feature = "serve")]
            Self::Serve(arguments) => serve::serve(arguments),
            Self::Dump(arguments) => dump::dump(arguments),
            Self::Devices(arguments) => devices::devices(arguments),
            Self::Doctor(arguments) => doctor::doctor(arguments),
            Self::Generate(arguments) => generate::generate(arguments, CommandLine::command()),
        }
    }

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

pub fn parse(arguments: &[std::ffi::OsString]) -> Command {
    let line = CommandLine::parse_from(arguments);
    // After an option, clap takes a command's name for the model's.
    let mut definition = CommandLine::command();
    if let Some(run) = &line.run
        && let Some(command) = definition.find_subcommand(&run.model).filter(|_| !run.model.exists())
    {
        let message = format!("options go after the command: edgerun {} [OPTIONS]", command.get_name());
        definition.error(ErrorKind::ArgumentConflict, message).exit();
    }
    line.command.or(line.run.map(Command::Run)).expect("clap requires a command or a model")
}
