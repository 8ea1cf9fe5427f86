//! int8 products for [`Target::small`](crate::Target::small).

use bytemuck::{Pod, cast_slice};
use edgerun_kernels::ConvShape;
use edgerun_kernels::reference::arithmetic::ZeroPoints;
use edgerun_kernels::small::{self, Operands, Scale};

use super::{Conv, Depthwise, FullyConnected, Loop, Quantization, lower_integer, run_integer};
use crate::ops::prelude::*;

const SMALL: u8 = 1;

/// A loop that has a kernel for microcontrollers.
pub(in crate::ops) trait SmallLoop: Loop {
    const SMALL_NAME: &str;
    /// Whether one factor may serve all channels.
    const SHARES_FACTOR: bool = false;
    /// The form in which it takes a factor.
    type Stored: Pod + From<Self::Factor>;

    /// The bytes of scratch that it needs, if it takes this shape.
    fn scratch(shape: &Self::Shape) -> Option<u64>;

    fn run_small(shape: &Self::Shape, operands: &Operands<Self::Stored>, scratch: &mut [u8], output: &mut [i8]);
}

impl SmallLoop for Conv {
    const SMALL_NAME: &str = "small conv";
    type Stored = Scale;

    fn scratch(shape: &ConvShape) -> Option<u64> {
        small::conv_scratch(shape)
    }

    fn run_small(shape: &ConvShape, operands: &Operands<Scale>, scratch: &mut [u8], output: &mut [i8]) {
        small::conv(shape, operands, scratch, output);
    }
}

impl SmallLoop for Depthwise {
    const SMALL_NAME: &str = "small depthwise";
    type Stored = Scale;

    fn scratch(shape: &ConvShape) -> Option<u64> {
        small::depthwise_scratch(shape)
    }

    fn run_small(shape: &ConvShape, operands: &Operands<Scale>, scratch: &mut [u8], output: &mut [i8]) {
        small::depthwise(shape, operands, scratch, output);
    }
}

impl SmallLoop for FullyConnected {
    const SMALL_NAME: &str = "small fully connected";
    const SHARES_FACTOR: bool = true;
    type Stored = f64;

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
    if !node.is_small() || product.weights.zero_point()? != 0 || L::scratch(&product.shape).is_none() {
        return lower_integer::<L, i8>(node, product, (REFERENCE, TensorType::Int32));
    }
    let (quantization, channels) = (Quantization::derive::<i8, L::Factor, _>(&product)?, product.channels() as usize);
    let [input, weights, bias] = product.reads(TensorType::Int32)?;
    let bias = if product.bias.is_some() { bias } else { node.table::<i32>(channels, |_| {})? };
    let count = if L::SHARES_FACTOR { quantization.weights.count() } else { channels };
    let factors = node.table(count, |factors: &mut [L::Stored]| {
        for (channel, factor) in factors.iter_mut().enumerate() {
            *factor = quantization.factor::<L::Factor>(channel).into();
        }
    })?;
    let writes = [product.output.operand, node.scratch(L::scratch(&product.shape).unwrap_or(0))?];
    node.emit(
        SMALL,
        &[bytes_of(&product.shape), bytes_of(&quantization.zero_points)],
        &[input, weights, bias, factors],
        &writes,
    )
}

fn run<L: SmallLoop>(mut call: Call) -> Outcome {
    let (shape, zero_points) = (call.parameter(), *call.parameter::<ZeroPoints>());
    let (reads, [output, scratch]) = call.open();
    let (input, weights) = (cast_slice(reads.bytes(0)), cast_slice(reads.bytes(1)));
    let operands = Operands { zero_points, input, weights, bias: reads.get(2), factors: reads.get(3) };
    L::run_small(shape, &operands, scratch, typed(output));
    DONE
}
