//! Tests of the binary, as a user runs it.

mod bad_input;
mod bench;
mod coral;
mod harness;
mod inspect;
mod published_models;
mod run;
mod shapes_and_limits;
