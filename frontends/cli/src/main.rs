//! The `edgerun` command.
//!
//! Imports run one way: `command_line`, then the subcommands in `commands`, then the modules that those share.

#![forbid(unsafe_code)]

mod arguments;
mod command_line;
mod commands;
mod failure;
mod inputs;
mod interrupt;
mod loaded;
mod output_files;
mod share;
mod table;
mod tensors;
mod terminal;
mod unused;
mod warnings;

use std::process::ExitCode;

fn main() -> ExitCode {
    let command = command_line::parse();
    warnings::show(command.engine().is_some_and(|engine| engine.log_placement), command.keeps_a_log());
    let code = match command.execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            format!("error: {}", failure.message()).lines().for_each(terminal::note);
            failure.exit_code()
        }
    };
    interrupt::pass_on();
    code
}
