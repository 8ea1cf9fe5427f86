//! Each fast kernel against its reference, byte for byte, on every instruction set that this CPU has.
//!
//! Sizes lie around the tiles (4 and 5 pixels; 8 to 64 channels), values lean to the extremes, and outputs and
//! scratch start out as rubbish. On Linux every buffer lies against a guard page.

mod conv;
mod dense;
mod draw;
mod elementwise;
#[cfg(target_os = "linux")]
mod guard;
mod pool;
mod resize;
