//! What a step computes, for drivers that run it elsewhere.

#![cfg_attr(not(feature = "steps"), allow(dead_code, reason = "only drivers read it"))]

use edgerun_kernels::reference::arithmetic::{Bounds, ZeroPoints};
use edgerun_kernels::reference::elementwise::{Add, Mul};
use edgerun_kernels::reference::movement::Gather;
use edgerun_kernels::reference::pool::PoolShape;
use edgerun_kernels::reference::reduce::{Reduction, ScaledSum};
use edgerun_kernels::reference::resize::ResizeShape;
use edgerun_kernels::reference::softmax::Exponential;
use edgerun_kernels::{ConvShape, OutputRange, Walk};

/// What a step computes, in the terms of its kernel in [`edgerun_kernels::reference`]. Values are 8-bit unless it says
/// otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Reads values, weights, a bias and a `Multiplier` for each channel or for all.
    Conv(ConvShape, ZeroPoints),
    /// Reads what [`Work::Conv`] does, with the weights of each tap together.
    Depthwise(ConvShape, ZeroPoints),
    /// FULLY_CONNECTED on rows of this depth. It reads what [`Work::Conv`] does, with f64 factors.
    Dense(u32, ZeroPoints),
    /// FULLY_CONNECTED on float32, where the order of the sum is free. It reads values, weights and a bias.
    FloatDense(u32, Bounds),
    /// ADD or SUB.
    Add(Walk, Add),
    /// MUL.
    Mul(Walk, Mul),
    /// A function of two int32 values, and the bounds of its result.
    Integers(Walk, Function, [i32; 2]),
    /// AVERAGE_POOL_2D.
    Average(PoolShape, OutputRange),
    /// MAX_POOL_2D.
    Maximum(PoolShape, OutputRange),
    /// SOFTMAX on rows of this depth.
    Softmax(u32, Exponential),
    /// RESIZE_BILINEAR.
    Bilinear(ResizeShape),
    /// RESIZE_NEAREST_NEIGHBOR on elements of this many bytes.
    Nearest(ResizeShape, u32),
    /// SUM or MEAN.
    Sum(Reduction, ScaledSum),
    /// ARG_MAX over the middle axis of `[outer, length, inner]`: those two, and the bytes of an index.
    ArgMax([u32; 3]),
    /// Reads bytes, and a table of 256.
    Table,
    /// Copies elements of this many bytes. It may write only a part of its output.
    Copy(Walk, u32),
    /// Fills with the low bytes of a value, of which an element has this many.
    Fill(u64, u32),
    /// Reads bytes and int32 indices.
    Gather(Gather),
}

/// What [`Work::Integers`] computes. Results wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The quotient, rounded down. It has no result for a divisor of zero.
    FloorDiv,
}
