//! Tests of the binary, as a user runs it.

mod answers;
mod backends;
mod bad_input;
mod bench;
mod coral;
mod harness;
mod inputs;
mod inspect;
mod parity;
mod placement;
mod published_models;
mod run;
mod shapes_and_limits;
