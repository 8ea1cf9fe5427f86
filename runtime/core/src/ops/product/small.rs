//! int8 products for [`Target::small`](crate::Target::small).

use bytemuck::cast_slice;
use edgerun_kernels::reference::arithmetic::ZeroPoints;
use edgerun_kernels::small::{self, Operands};
use edgerun_kernels::{ConvShape, Multiplier};

use super::{Conv, Depthwise, FullyConnected, Loop, Quantization, emit_integer, run_integer};
use crate::ops::prelude::*;

const SMALL: u8 = 1;

/// A loop that has a kernel for microcontrollers.
pub(in crate::ops) trait SmallLoop: Loop {
    const SMALL_NAME: &str;

    /// The bytes of scratch that it needs, if it takes this shape.
    fn scratch(shape: &Self::Shape) -> Option<u64>;

    fn run_small(shape: &Self::Shape, operands: &Operands<Self::Factor>, scratch: &mut [u8], output: &mut [i8]);
}

impl SmallLoop for Conv {
    const SMALL_NAME: &str = "small conv";

    fn scratch(shape: &ConvShape) -> Option<u64> {
        small::conv_scratch(shape)
    }

    fn run_small(shape: &ConvShape, operands: &Operands<Multiplier>, scratch: &mut [u8], output: &mut [i8]) {
        small::conv(shape, operands, scratch, output);
    }
}

impl SmallLoop for Depthwise {
    const SMALL_NAME: &str = "small depthwise";

    fn scratch(shape: &ConvShape) -> Option<u64> {
        small::depthwise_scratch(shape)
    }

    fn run_small(shape: &ConvShape, operands: &Operands<Multiplier>, scratch: &mut [u8], output: &mut [i8]) {
        small::depthwise(shape, operands, scratch, output);
    }
}

impl SmallLoop for FullyConnected {
    const SMALL_NAME: &str = "small fully connected";

    fn scratch(_: &u32) -> Option<u64> {
        Some(0)
    }

    fn run_small(&depth: &u32, operands: &Operands<f64>, _: &mut [u8], output: &mut [i8]) {
        small::fully_connected(depth as usize, operands, output);
    }
}

pub(in crate::ops) const fn int8<L: SmallLoop>() -> Implementation {
    implementation!(lower::<L>; L::NAME => run_integer::<L, i8, i8, i32> => L::FORM, L::SMALL_NAME => run::<L>)
}

fn lower<L: SmallLoop>(node: &mut Node) -> Result<()> {
    let product = L::lower(node)?;
    let quantization = Quantization::derive::<i8, L::Factor, _>(&product)?;
    let scratch = L::scratch(&product.shape).filter(|_| node.is_small() && quantization.zero_points.weights == 0);
    let kernel = if scratch.is_some() { SMALL } else { REFERENCE };
    emit_integer::<L, i8>(node, product, quantization, (kernel, TensorType::Int32), scratch.unwrap_or(0))
}

fn run<L: SmallLoop>(mut call: Call) -> Outcome {
    let (shape, zero_points) = (call.parameter(), *call.parameter::<ZeroPoints>());
    let (reads, [output, scratch]) = call.open();
    let (input, weights) = (cast_slice(reads.bytes(0)), cast_slice(reads.bytes(1)));
    let operands = Operands { zero_points, input, weights, bias: reads.get(2), factors: reads.get(3) };
    L::run_small(shape, &operands, scratch, typed(output));
    DONE
}
