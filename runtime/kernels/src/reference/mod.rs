//! Plain loops that define each operator's result. They read weights in place, and serve firmware as they are.

pub mod arithmetic;
pub mod compare;
pub mod convert;
pub mod detection;
pub mod elementwise;
pub mod fft;
pub mod matrix;
pub mod movement;
pub mod normalize;
pub mod order;
pub mod pool;
pub mod real;
pub mod recurrent;
pub mod reduce;
pub mod resize;
pub mod softmax;
pub mod table;
pub(crate) mod transcendental;
#[doc(hidden)]
pub mod unpool;
