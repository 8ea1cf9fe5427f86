//! Each fast or small kernel against its reference, byte for byte, on every instruction set that this CPU has.
//!
//! Sizes lie around the tiles (4 to 8 pixels; 8 to 64 channels), values lean to the extremes, and outputs and
//! scratch start out as rubbish. On Linux every buffer lies against a guard page.

mod blockwise;
mod conv;
mod dense;
mod draw;
mod dynamic;
mod elementwise;
mod forged;
#[cfg(target_os = "linux")]
mod guard;
mod movement;
mod packing;
mod pool;
mod recurrent;
mod reduce;
mod resize;
mod rows;
mod small;
