//! int8 products for [`Target::small`](crate::Target::small).

use bytemuck::cast_slice;
use edgerun_kernels::ConvShape;
use edgerun_kernels::reference::arithmetic::ZeroPoints;
use edgerun_kernels::small::{self, Operands, Scale};

use super::reference::{byte_kernel, choose_bytes, lower_bytes};
use super::{Conv, Depthwise, FullyConnected, Loop, Product};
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

operation! {
    struct SmallProduct<S> {
        reads { input: Operand, weights: Operand, bias: Operand, factors: Operand }
        writes { output: Operand, scratch: Operand }
        parameters { shape: S, zero_points: ByteZeroPoints }
    }
}

/// [`ZeroPoints`] in one word, as a step is in flash. That of the weights is 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ByteZeroPoints {
    input: i8,
    output: i8,
    min: i8,
    max: i8,
}

impl ByteZeroPoints {
    fn new(ZeroPoints { input, output, .. }: ZeroPoints) -> Self {
        Self { input: input as i8, output: output.zero_point as i8, min: output.min as i8, max: output.max as i8 }
    }

    fn widened(self) -> ZeroPoints {
        let output = OutputRange { zero_point: self.output.into(), min: self.min.into(), max: self.max.into() };
        ZeroPoints { input: self.input.into(), weights: 0, output }
    }
}

pub(in crate::ops) const fn int8<L: SmallLoop>() -> Implementation {
    let kernels = const { &[byte_kernel::<L, i8>(), Kernel::new(L::SMALL_NAME, run::<L>)] };
    Implementation::new(lower_bytes::<L, i8>, kernels).choosing(choose::<L>)
}

fn choose<L: SmallLoop>(choice: &mut Choice) -> Result<()> {
    let Product { input, weights, bias, output, shape, channels, quantization, .. } = choice.operation();
    let zero_points = quantization.zero_points;
    let Some(scratch) = L::scratch(&shape).filter(|_| choice.is_small() && zero_points.weights == 0) else {
        return choose_bytes::<L, i8>(choice);
    };
    let channels = channels as usize;
    let bias = if bias == Operand::EMPTY { choice.table::<i32>(channels, |_| {})? } else { bias };
    let factors = quantization.table::<L::Factor, L::Stored>(choice, (!L::SHARES_FACTOR).then_some(channels))?;
    let scratch = choice.scratch(scratch)?;
    let zero_points = ByteZeroPoints::new(zero_points);
    choice.emit(SMALL, &SmallProduct { input, weights, bias, factors, output, scratch, shape, zero_points })
}

fn run<L: SmallLoop>(call: Call) -> Outcome {
    run_with(call, L::run_small)
}

/// Never inlined, so that the two convolutions share it.
#[inline(never)]
fn run_with<S: Pod, F: Pod>(call: Call, kernel: fn(&S, &Operands<F>, &mut [u8], &mut [i8])) -> Outcome {
    let SmallProduct { input, weights, bias, factors, output, scratch, shape, zero_points } = call.operation();
    let (reads, [output, scratch]) = call.open([output, scratch]);
    let operands = Operands {
        zero_points: zero_points.widened(),
        input: cast_slice(reads.bytes(input)),
        weights: cast_slice(reads.bytes(weights)),
        bias: reads.get(bias),
        factors: reads.get(factors),
    };
    kernel(&shape, &operands, scratch, typed(output));
    DONE
}
