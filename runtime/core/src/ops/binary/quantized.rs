//! Arithmetic on the real values that integers stand for.

use edgerun_kernels::reference::elementwise::{self, Binary, Hinge, ShiftAdd};

use super::plain::{Add, Div, Function, Mul, Prelu, SquaredDifference, Sub};
use super::{Pair, Pairwise, pairwise, zip};
use crate::ops::prelude::*;
use crate::ops::{DIVISION_BY_ZERO, power_of_two};

fn run_quantized<B: Binary, T: Quantized>(call: Call) -> Outcome {
    zip(call, B::apply::<T>)
}

/// Lowers an operator whose parameters follow from the quantization alone.
fn lower<F: Function, T: Quantized, B: Binary>(
    op: &mut Lowering,
    kernels: impl Into<Kernels>,
    derive: fn([Affine; 2], f32, OutputRange) -> Option<B>,
) -> Result<()> {
    let pair = Pair::lower(op, F::activation(op)?)?;
    let (inputs, scale, range) = pair.quantization::<T>()?;
    op.emit(kernels, &pair.with(derive(inputs, scale, range).ok_or(BAD_FACTOR)?))
}

/// ADD and SUB, whose quantized forms differ only in a sign.
pub(in crate::ops) trait Sum: Function {
    const SUBTRACTS: bool;

    fn allows_shifts(op: &Lowering) -> Result<bool>;
}

impl Sum for Add {
    const SUBTRACTS: bool = false;

    fn allows_shifts(op: &Lowering) -> Result<bool> {
        Ok(op.options::<options::Add>()?.pot_scale_int16)
    }
}

impl Sum for Sub {
    const SUBTRACTS: bool = true;

    fn allows_shifts(op: &Lowering) -> Result<bool> {
        Ok(op.options::<options::Sub>()?.pot_scale_int16)
    }
}

fn emit_sum<F: Sum, T: Quantized>(op: &mut Lowering, pair: &Pair, kernels: Kernels) -> Result<()> {
    let (inputs, scale, range) = pair.quantization::<T>()?;
    let add = elementwise::Add::new::<T>(inputs, F::SUBTRACTS, scale, range).ok_or(BAD_FACTOR)?;
    op.emit(kernels, &pair.with(add))
}

pub(in crate::ops) const fn sum_bytes<F: Sum, T: Quantized>() -> Implementation {
    let lower = |op: &mut Lowering| {
        let pair = Pair::lower(op, F::activation(op)?)?;
        emit_sum::<F, T>(op, &pair, fast_if(true))
    };
    let kernels = const {
        &[
            pairwise(F::NAME, run_quantized::<elementwise::Add, T>).with_work(|step| {
                let Pairwise { walk, parameters, .. } = step.operation();
                Some(Work::Add(walk, parameters))
            }),
            #[cfg(feature = "fast")]
            Kernel::new("simd add", run_fast_add::<T>),
        ]
    };
    Implementation::new(lower, kernels)
}

/// The positions of the further kernels of an int16 sum.
const SHIFTS: u8 = 1;
const FAST_SHORTS: u8 = 2;

pub(in crate::ops) const fn sum_int16<F: Sum>() -> Implementation {
    let kernels = const {
        &[
            pairwise(F::NAME, run_quantized::<elementwise::Add, i16>),
            pairwise(F::NAME, run_quantized::<ShiftAdd, i16>),
            #[cfg(feature = "fast")]
            Kernel::new("simd add", run_fast_shorts::<elementwise::Add>),
        ]
    };
    Implementation::new(lower_sum_int16::<F>, kernels)
}

fn lower_sum_int16<F: Sum>(op: &mut Lowering) -> Result<()> {
    let pair = Pair::lower(op, F::activation(op)?)?;
    let ([left, right], scale, output) = pair.quantization::<i16>()?;
    if F::allows_shifts(op)?
        && [left.zero_point, right.zero_point, output.zero_point] == [0; 3]
        && let [Some(left), Some(right), Some(result)] = [left.scale, right.scale, scale].map(power_of_two)
        && left.max(right) == result
    {
        let shifts = [left, right].map(|exponent| result.abs_diff(exponent));
        return op.emit(SHIFTS, &pair.with(ShiftAdd { shifts, sign: if F::SUBTRACTS { -1 } else { 1 }, output }));
    }
    emit_sum::<F, i16>(op, &pair, Kernels { reference: REFERENCE, fast: Some(FAST_SHORTS) })
}

fn lower_mul<T: Quantized>(op: &mut Lowering) -> Result<()> {
    lower::<Mul, T, _>(op, fast_if(true), elementwise::Mul::new)
}

pub(in crate::ops) const fn mul_bytes<T: Quantized>() -> Implementation {
    let kernels = const {
        &[
            pairwise(Mul::NAME, run_quantized::<elementwise::Mul, T>).with_work(|step| {
                let Pairwise { walk, parameters, .. } = step.operation();
                Some(Work::Mul(walk, parameters))
            }),
            #[cfg(feature = "fast")]
            Kernel::new("simd mul", run_fast_mul::<T>),
        ]
    };
    Implementation::new(lower_mul::<T>, kernels)
}

pub(in crate::ops) const MUL_INT16: Implementation = Implementation::new(
    lower_mul::<i16>,
    &[
        pairwise(Mul::NAME, run_quantized::<elementwise::Mul, i16>),
        #[cfg(feature = "fast")]
        Kernel::new("simd mul", run_fast_shorts::<elementwise::Mul>),
    ],
);

pub(in crate::ops) const fn div<T: Quantized>() -> Implementation {
    let kernels = const { &[Kernel::new(Div::NAME, run_div::<T>)] };
    Implementation::new(|op| lower::<Div, T, _>(op, REFERENCE, elementwise::Div::new), kernels)
}

fn run_div<T: Quantized>(call: Call) -> Outcome {
    let mut defined = true;
    zip(call, |divide: &elementwise::Div, left: T, right| {
        defined &= divide.accepts(right);
        divide.apply(left, right)
    })?;
    ensure(defined, DIVISION_BY_ZERO).and(DONE)
}

pub(in crate::ops) const SQUARED_DIFFERENCE: Implementation = Implementation::new(
    |op| lower::<SquaredDifference, i8, _>(op, REFERENCE, elementwise::SquaredDifference::new),
    &[pairwise(SquaredDifference::NAME, run_quantized::<elementwise::SquaredDifference, i8>)],
);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slopes {
    hinge: Hinge,
    /// That of the slopes.
    zero_point: i32,
}

/// PRELU on values `T` with slopes `A`.
pub(in crate::ops) const fn prelu<T: Quantized + Element, A: Quantized + Element>() -> Implementation {
    Implementation::new(lower_prelu::<T, A>, const { &[pairwise(Prelu::NAME, run_prelu::<T, A>)] })
}

fn lower_prelu<T: Quantized + Element, A: Element>(op: &mut Lowering) -> Result<()> {
    let pair = Pair::with_types(op, [A::TYPE, T::TYPE], 0)?;
    let ([input, slope], scale, range) = pair.quantization::<T>()?;
    let hinge = Hinge::new(input, slope.scale, scale, range).ok_or(BAD_FACTOR)?;
    op.emit(REFERENCE, &pair.with(Slopes { hinge, zero_point: slope.zero_point }))
}

fn run_prelu<T: Quantized, A: Quantized>(call: Call) -> Outcome {
    zip(call, |slopes: &Slopes, value: T, slope: A| slopes.hinge.apply(value, slope.into() - slopes.zero_point))
}

#[cfg(feature = "fast")]
fn run_fast_shorts<B: Binary + Sync>(call: Call) -> Outcome {
    super::fast_zip::<2, B, i16>(
        call,
        #[inline(always)]
        |binary, left, right| binary.apply(left, right),
    )
}

#[cfg(feature = "fast")]
fn run_fast_add<T: Quantized>(call: Call) -> Outcome {
    let Pairwise { left, right, output, walk, parameters: add } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::elementwise::add(workers, &walk, ByteType::of::<T>(), &add, [reads.bytes(left), reads.bytes(right)], output);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_mul<T: Quantized>(call: Call) -> Outcome {
    let Pairwise { left, right, output, walk, parameters: mul } = call.operation();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::elementwise::mul(workers, &walk, ByteType::of::<T>(), &mul, [reads.bytes(left), reads.bytes(right)], output);
    DONE
}
