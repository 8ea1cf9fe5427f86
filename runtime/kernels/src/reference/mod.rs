//! Plain loops that define each operator's result. They read weights in place, and serve firmware as they are.

pub mod arithmetic;
pub mod detection;
pub mod elementwise;
pub mod fft;
pub mod lstm;
pub mod matrix;
pub mod movement;
pub mod pool;
pub mod reduce;
pub mod resize;
pub mod softmax;
pub mod table;
mod transcendental;
