//! The `edgerun` command as a program of its own.

use std::env;
use std::process::ExitCode;

use edgerun_cli::Launch;

fn main() -> ExitCode {
    let program = env::current_exe().unwrap_or_else(|_| "edgerun".into());
    edgerun_cli::run(Launch { program, arguments: env::args_os().collect() }).into()
}
