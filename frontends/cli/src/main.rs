//! The `edgerun` command.

#![forbid(unsafe_code)]

mod arguments;
mod bench;
mod failure;
mod inputs;
mod inspect;
mod loaded;
mod output_files;
mod run;
mod table;
mod tensors;
mod terminal;

use std::process::ExitCode;

use arguments::Command;

fn main() -> ExitCode {
    let outcome = match arguments::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
