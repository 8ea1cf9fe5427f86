//! One module for each subcommand, with its own arguments, whose doc comments are the help text. None imports another.

pub mod bench;
pub mod compare;
pub mod devices;
pub mod doctor;
pub mod dump;
pub mod eval;
pub mod generate;
pub mod inspect;
pub mod parity;
pub mod run;
#[cfg(feature = "serve")]
pub mod serve;
pub mod soak;
