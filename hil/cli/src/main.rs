//! The `edgerun-hil` command.

#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Test equipment for edgerun's drivers.
#[derive(Parser)]
#[command(name = "edgerun-hil", version)]
enum Command {
    /// Run the Coral driver against a recording of USB traffic, and report the first difference
    #[command(after_help = "Exit codes: 0 it matches, 1 it differs, 2 wrong usage, 3 a file is missing or bad.")]
    Replay {
        /// A recording of libedgetpu, or one that `edgerun --usb-trace` wrote
        #[arg(value_name = "TRACE.jsonl")]
        trace: PathBuf,
        /// The folder with the models that the trace names
        #[arg(long, value_name = "DIR")]
        models: PathBuf,
        /// The firmware that was loaded, to check the hashes of its blocks too
        #[arg(long, value_name = "FILE")]
        firmware: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    let Command::Replay { trace, models, firmware } = Command::parse();
    // The exit code is the verdict, whether or not anyone still reads.
    match edgerun_hil::replay(&trace, &models, firmware.as_deref()) {
        Ok(summary) => {
            let _ = writeln!(io::stdout(), "{summary}");
            ExitCode::SUCCESS
        }
        Err(failure) => {
            let _ = writeln!(io::stderr(), "error: {failure}");
            ExitCode::from(failure.exit_code())
        }
    }
}
