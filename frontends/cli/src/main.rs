//! The `edgerun` command.

#![forbid(unsafe_code)]

mod arguments;
mod bench;
mod coral;
mod devices;
mod doctor;
mod dump;
mod engine_arguments;
mod failure;
mod firmware;
mod generate;
mod inputs;
mod inspect;
mod interrupt;
mod loaded;
mod model_arguments;
mod output_files;
mod parity;
mod run;
#[cfg(feature = "serve")]
mod serve;
mod share;
mod soak;
mod table;
mod tensors;
mod terminal;
mod times;
mod unused;
mod warnings;

use std::process::ExitCode;

use arguments::Command;

fn main() -> ExitCode {
    let command = arguments::parse();
    warnings::show(command.engine().is_some_and(|engine| engine.log_placement), command.keeps_a_log());
    let outcome = match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Inspect(arguments) => inspect::inspect(&arguments),
        Command::Bench(arguments) => bench::bench(&arguments),
        Command::Parity(arguments) => parity::parity(&arguments),
        Command::Soak(arguments) => soak::soak(&arguments),
        #[cfg(feature = "serve")]
        Command::Serve(arguments) => serve::serve(&arguments),
        Command::Dump(arguments) => dump::dump(&arguments),
        Command::Devices(arguments) => devices::devices(&arguments),
        Command::Generate(arguments) => generate::generate(&arguments),
        Command::Doctor(arguments) => doctor::doctor(&arguments),
    };
    let code = outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS);
    interrupt::pass_on();
    code
}
