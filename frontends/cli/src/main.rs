//! The `edgerun` command.

#![forbid(unsafe_code)]

mod arguments;
mod bench;
mod coral;
mod devices;
mod doctor;
mod failure;
mod inputs;
mod inspect;
mod loaded;
mod model_arguments;
mod output_files;
mod run;
mod table;
mod tensors;
mod terminal;
mod warnings;

use std::process::ExitCode;

use arguments::Command;

fn main() -> ExitCode {
    warnings::show();
    let outcome = match arguments::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Devices(arguments) => devices::devices(&arguments),
        Command::Doctor(arguments) => doctor::doctor(&arguments),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
