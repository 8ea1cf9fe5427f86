//! The `edgerun-hil` command.

#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use edgerun_hil::{FirstContactArguments, InitArguments, Machine, RecordArguments, RunArguments};

/// Test equipment for edgerun.
#[derive(Parser)]
#[command(name = "edgerun-hil", version)]
#[command(after_help = "Exit codes: 0 passed, 1 failed, 2 wrong usage, 3 a file is missing or bad, 4 no device.")]
enum Command {
    /// Add a model to a corpus, with goldens from your own photos, sounds or arrays
    Record(RecordArguments),
    /// Write a rig file for this machine and what is attached to it
    Init(InitArguments),
    /// Test every board and stick of a rig
    Run(RunArguments),
    /// Check a real Coral stick, and leave one archive to attach to a report
    FirstContact(FirstContactArguments),
    /// Run the Coral driver against a recording of USB traffic, and report the first difference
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
    /// Run firmware under QEMU, and print its defmt logs
    Emulate {
        /// QEMU's name for the board
        #[arg(long)]
        machine: Machine,
        /// The firmware
        elf: PathBuf,
    },
}

fn main() -> ExitCode {
    // The exit code is the verdict, whether or not anyone still reads.
    let outcome = match Command::parse() {
        Command::Record(arguments) => edgerun_hil::record(&arguments),
        Command::Init(arguments) => edgerun_hil::stop_on_signals(|| edgerun_hil::init(&arguments)),
        Command::Run(arguments) => edgerun_hil::stop_on_signals(|| edgerun_hil::run(&arguments)),
        Command::FirstContact(arguments) => edgerun_hil::stop_on_signals(|| edgerun_hil::first_contact(&arguments)),
        Command::Emulate { machine, elf } => edgerun_hil::stop_on_signals(|| edgerun_hil::emulate(machine, &elf)),
        Command::Replay { trace, models, firmware } => edgerun_hil::replay(&trace, &models, firmware.as_deref())
            .map(|summary| _ = writeln!(io::stdout(), "{summary}")),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {failure}");
    ExitCode::from(failure.exit_code())
}
