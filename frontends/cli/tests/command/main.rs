//! Tests of the binary, as a user runs it.

mod answers;
mod backends;
mod bad_input;
mod bench;
mod cameras;
mod compare;
mod coral;
mod eval;
mod harness;
mod help;
mod imports;
mod inputs;
mod inspect;
#[cfg(unix)]
mod live;
#[cfg(target_os = "linux")]
mod long_inputs;
#[cfg(unix)]
mod output_files;
mod parity;
mod placement;
mod published_models;
mod run;
mod shapes_and_limits;
mod warnings;
