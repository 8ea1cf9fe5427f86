//! Arithmetic on the real values that integers stand for.

use edgerun_kernels::reference::elementwise::{self, Binary, Hinge, ShiftAdd};

use super::plain::{Add, Div, Function, Mul, Prelu, SquaredDifference, Sub};
use super::{Pair, zip};
use crate::ops::prelude::*;
use crate::ops::{DIVISION_BY_ZERO, power_of_two};

fn run_quantized<B: Binary, T: Quantized>(call: Call) -> Outcome {
    zip(call, B::apply::<T>)
}

/// Lowers an operator whose parameters follow from the quantization alone.
fn lower<F: Function, T: Quantized, B: Binary>(
    node: &mut Node,
    kernel: u8,
    derive: fn([Affine; 2], f32, OutputRange) -> Option<B>,
) -> Result<()> {
    let pair = Pair::lower(node, F::activation(node)?)?;
    let (inputs, scale, range) = pair.quantization::<T>()?;
    pair.emit(node, kernel, bytes_of(&derive(inputs, scale, range).ok_or(SCALES_TOO_FAR_APART)?))
}

/// ADD and SUB, whose quantized forms differ only in a sign.
pub(in crate::ops) trait Sum: Function {
    const SUBTRACTS: bool;

    fn allows_shifts(node: &Node) -> Result<bool>;
}

impl Sum for Add {
    const SUBTRACTS: bool = false;

    fn allows_shifts(node: &Node) -> Result<bool> {
        Ok(node.operator.options::<options::Add>()?.pot_scale_int16)
    }
}

impl Sum for Sub {
    const SUBTRACTS: bool = true;

    fn allows_shifts(node: &Node) -> Result<bool> {
        Ok(node.operator.options::<options::Sub>()?.pot_scale_int16)
    }
}

fn emit_sum<F: Sum, T: Quantized>(node: &mut Node, pair: &Pair, kernel: u8) -> Result<()> {
    let (inputs, scale, range) = pair.quantization::<T>()?;
    pair.emit(
        node,
        kernel,
        bytes_of(&elementwise::Add::new::<T>(inputs, F::SUBTRACTS, scale, range).ok_or(SCALES_TOO_FAR_APART)?),
    )
}

pub(in crate::ops) const fn sum_bytes<F: Sum, T: Quantized>() -> Implementation {
    implementation!(|node| {
        let pair = Pair::lower(node, F::activation(node)?)?;
        emit_sum::<F, T>(node, &pair, fast_if(node, true))
    }; F::NAME => run_quantized::<elementwise::Add, T> => Form::Add; fast "simd add" => run_fast_add::<T>)
}

pub(in crate::ops) const fn sum_int16<F: Sum>() -> Implementation {
    implementation!(
        lower_sum_int16::<F>;
        F::NAME => run_quantized::<elementwise::Add, i16>, F::NAME => run_quantized::<ShiftAdd, i16>;
        fast "simd add" => run_fast_shorts::<elementwise::Add>
    )
}

fn lower_sum_int16<F: Sum>(node: &mut Node) -> Result<()> {
    let pair = Pair::lower(node, F::activation(node)?)?;
    let ([left, right], scale, output) = pair.quantization::<i16>()?;
    if F::allows_shifts(node)?
        && [left.zero_point, right.zero_point, output.zero_point] == [0; 3]
        && let [Some(left), Some(right), Some(result)] = [left.scale, right.scale, scale].map(power_of_two)
        && left.max(right) == result
    {
        let shifts = [left, right].map(|exponent| result.abs_diff(exponent));
        return pair.emit(node, 1, bytes_of(&ShiftAdd { shifts, sign: if F::SUBTRACTS { -1 } else { 1 }, output }));
    }
    emit_sum::<F, i16>(node, &pair, if node.fast().is_some() { 2 } else { REFERENCE })
}

fn lower_mul<T: Quantized>(node: &mut Node, kernel: u8) -> Result<()> {
    lower::<Mul, T, _>(node, kernel, elementwise::Mul::new)
}

pub(in crate::ops) const fn mul_bytes<T: Quantized>() -> Implementation {
    implementation!(
        |node| lower_mul::<T>(node, fast_if(node, true));
        Mul::NAME => run_quantized::<elementwise::Mul, T> => Form::Mul;
        fast "simd mul" => run_fast_mul::<T>
    )
}

pub(in crate::ops) const MUL_INT16: Implementation = implementation!(
    |node| lower_mul::<i16>(node, fast_if(node, true));
    Mul::NAME => run_quantized::<elementwise::Mul, i16>;
    fast "simd mul" => run_fast_shorts::<elementwise::Mul>
);

pub(in crate::ops) const fn div<T: Quantized>() -> Implementation {
    implementation!(|node| lower::<Div, T, _>(node, REFERENCE, elementwise::Div::new); Div::NAME => |call| {
        let mut defined = true;
        zip(call, |divide: &elementwise::Div, left: T, right| {
            defined &= divide.accepts(right);
            divide.apply(left, right)
        })?;
        ensure(defined, DIVISION_BY_ZERO).and(DONE)
    })
}

pub(in crate::ops) const SQUARED_DIFFERENCE: Implementation = implementation!(
    |node| lower::<SquaredDifference, i8, _>(node, REFERENCE, elementwise::SquaredDifference::new);
    SquaredDifference::NAME => run_quantized::<elementwise::SquaredDifference, i8>
);

/// PRELU on values `T` with slopes `A`.
pub(in crate::ops) const fn prelu<T: Quantized + Element, A: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let pair = Pair::with_types(node, [A::TYPE, T::TYPE], 0)?;
        let ([input, slope], scale, range) = pair.quantization::<T>()?;
        let hinge = Hinge::new(input, slope.scale, scale, range).ok_or(SCALES_TOO_FAR_APART)?;
        pair.emit(node, REFERENCE, bytes_of(&Slopes { hinge, zero_point: slope.zero_point }))
    }; Prelu::NAME => |call| zip(call, |slopes: &Slopes, value: T, slope: A| slopes.hinge.apply(value, slope.into() - slopes.zero_point)))
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Slopes {
    hinge: Hinge,
    zero_point: i32,
}

#[cfg(feature = "fast")]
fn run_fast_shorts<B: Binary + Sync>(call: Call) -> Outcome {
    super::fast_zip::<2, B, i16>(call, B::apply)
}

#[cfg(feature = "fast")]
fn run_fast_add<T: Quantized>(mut call: Call) -> Outcome {
    let (walk, add, workers) = (call.parameter(), call.parameter(), call.workers());
    let (reads, [output]) = call.open();
    fast::elementwise::add(workers, walk, ByteType::of::<T>(), add, [reads.bytes(0), reads.bytes(1)], output);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_mul<T: Quantized>(mut call: Call) -> Outcome {
    let (walk, mul, workers) = (call.parameter(), call.parameter(), call.workers());
    let (reads, [output]) = call.open();
    fast::elementwise::mul(workers, walk, ByteType::of::<T>(), mul, [reads.bytes(0), reads.bytes(1)], output);
    DONE
}
