//! Operators that combine the elements along axes.

pub(super) mod order;

use edgerun_kernels::reference::reduce::{self, Reduction, RunningSum, ScaledSum};
use edgerun_kernels::{Multiplier, Walk};

use super::binary::plain::{Add, And, Maximum, Minimum, Mul, On, Or};
use super::cast::Cast;
use super::prelude::*;
use super::unary::{Ends, Unary};
use crate::shape::{axis, axis_set, product};

operation! {
    struct Reduce<P> {
        reads { input: Operand }
        writes { output: Operand }
        parameters { reduction: Reduction, parameters: P }
    }
}

impl<P> Reduce<P> {
    fn new(ends: &Ends, reduction: Reduction, parameters: P) -> Self {
        Self { input: ends.input.operand, output: ends.output.operand, reduction, parameters }
    }
}

fn lower_reduction<'a>(op: &mut Lowering<'_, '_, 'a>) -> Result<(Reduction, Ends<'a>)> {
    let input = op.input(0)?;
    let goes = axis_set(&op.ints(1)?, input.shape.len())?;
    let shape = match op.options::<options::Reducer>()?.keep_dims {
        true => Shape::new(input.shape.iter().enumerate().map(|(axis, &size)| if goes(axis) { 1 } else { size }))?,
        false => input.shape.without(goes)?,
    };
    op.add_work(input.shape.count().into());
    let strides = input.shape.strides();
    let [kept, reduced] = [false, true].map(|going| {
        Walk::new(
            [0, 0],
            (0..input.shape.len())
                .filter(|&axis| goes(axis) == going)
                .map(|axis| (input.shape[axis], [strides[axis]; 2])),
        )
    });
    Ok((Reduction { kept, reduced }, Ends { input, output: op.output_like(0, &input, shape)? }))
}

/// Lowers a reduction of the values as they are stored.
fn lower_stored(op: &mut Lowering) -> Result<()> {
    let (reduction, ends) = lower_reduction(op)?;
    ends.output.quantized_as(&ends.input)?;
    op.emit(REFERENCE, &Reduce::new(&ends, reduction, ()))
}

/// A function that a reduction starts from its neutral value.
pub(super) trait Fold<T>: On<T> {
    const START: T;

    #[inline(always)]
    fn step(state: T, value: T) -> T {
        // In this order, the largest and the smallest pass over NaN.
        Self::apply(value, state).unwrap_or(Self::START)
    }
}

macro_rules! folds {
    ($($name:ident { $($type:ty: $start:expr),* })*) => {$($(
        impl Fold<$type> for $name {
            const START: $type = $start;
        }
    )*)*};
}

folds! {
    Add { f32: 0.0, i32: 0, i64: 0 }
    Mul { f32: 1.0, i32: 1, i64: 1 }
    Maximum { f32: f32::NEG_INFINITY, i8: i8::MIN, u8: u8::MIN, i16: i16::MIN, i32: i32::MIN, i64: i64::MIN }
    Minimum { f32: f32::INFINITY, i8: i8::MAX, u8: u8::MAX, i16: i16::MAX, i32: i32::MAX, i64: i64::MAX }
    And { Flag: Flag(1) }
    Or { Flag: Flag(0) }
}

pub(super) const fn stored<F: Fold<T>, T: Pod>() -> Implementation {
    Implementation::new(lower_stored, const { &[Kernel::new("reduce", run_stored::<F, T>)] })
}

fn run_stored<F: Fold<T>, T: Pod>(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: () } = call.operation();
    let (reads, [output]) = call.open([output]);
    reduction.fold(reads.get(input), typed(output), F::START, F::step, |result| result);
    DONE
}

/// MEAN of integers that stand for themselves. It is cut towards zero.
pub(super) const fn integer_mean<T: Cast + Into<i64>>() -> Implementation {
    Implementation::new(lower_stored, const { &[Kernel::new("mean", run_integer_mean::<T>)] })
}

fn run_integer_mean<T: Cast + Into<i64>>(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: () } = call.operation();
    let (reads, [output]) = call.open([output]);
    let count = reduction.reduced.count() as i64;
    let add = |sum: i64, value: T| sum.wrapping_add(value.into());
    reduction.fold(reads.get(input), typed(output), 0, add, |sum| T::from_integer(sum / count));
    DONE
}

/// Whether the axes that go are neighbours, so that the input is `[outer, length, inner]`. If so, the last two.
fn middle_axis(Reduction { reduced, .. }: &Reduction) -> Option<[usize; 2]> {
    (reduced.row_length() == reduced.count()).then(|| [reduced.row_length(), reduced.row_strides()[0] as usize])
}

/// SUM, or with `MEAN`, MEAN.
pub(super) const fn float_sum<const MEAN: bool>() -> Implementation {
    let kernels = const {
        &[
            Kernel::new(if MEAN { "mean" } else { "sum" }, run_float_sum),
            #[cfg(feature = "fast")]
            Kernel::new(if MEAN { "simd mean" } else { "simd sum" }, run_fast_float_sum),
        ]
    };
    Implementation::new(|op| lower_float_sum(op, MEAN), kernels)
}

fn lower_float_sum(op: &mut Lowering, is_mean: bool) -> Result<()> {
    let (reduction, ends) = lower_reduction(op)?;
    let divisor = if is_mean { reduction.reduced.count() as f32 } else { 1.0 };
    op.emit(fast_if(middle_axis(&reduction).is_some()), &Reduce::new(&ends, reduction, divisor))
}

fn run_float_sum(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: divisor } = call.operation();
    let (reads, [output]) = call.open([output]);
    reduce::float_sum(&reduction, divisor, reads.get(input), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_float_sum(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: divisor } = call.operation();
    let shape = middle_axis(&reduction).unwrap_or_default();
    let workers = call.workers();
    let (reads, [output]) = call.open([output]);
    fast::reduce::float_sum(workers, shape, divisor, reads.get(input), typed(output));
    DONE
}

/// The parameters of a quantized reduction whose factor is `real`, from the input's and the output's scale.
fn scaled<T: Quantized>(ends: &Ends, real: impl FnOnce(f64, f64) -> f64) -> Result<ScaledSum> {
    let from = ends.input.affine()?;
    let to = ends.output.affine()?;
    let multiplier = Multiplier::saturating(real(from.scale.into(), to.scale.into())).ok_or(BAD_FACTOR)?;
    Ok(ScaledSum { zero_point: from.zero_point, multiplier, output: OutputRange::full::<T>(to.zero_point) })
}

/// SUM, or with `MEAN`, MEAN.
pub(super) const fn sum<const MEAN: bool, T: Quantized>() -> Implementation {
    let kernels = const {
        &[
            Kernel::new(if MEAN { "mean" } else { "sum" }, run_sum::<T>).with_work(|step| {
                let Reduce { reduction, parameters: scales, .. } = step.operation();
                (size_of::<T>() == 1).then_some(Work::Sum(reduction, scales))
            }),
            #[cfg(feature = "fast")]
            Kernel::new(if MEAN { "simd mean" } else { "simd sum" }, run_fast_sum::<T>),
        ]
    };
    Implementation::new(|op| lower_sum::<T>(op, MEAN), kernels)
}

fn lower_sum<T: Quantized>(op: &mut Lowering, is_mean: bool) -> Result<()> {
    let (reduction, ends) = lower_reduction(op)?;
    let count = if is_mean { reduction.reduced.count() as u32 } else { 1 };
    let mut scales = scaled::<T>(&ends, |from, to| from / to)?;
    // A factor that has been capped could fall short once it is divided.
    if Multiplier::saturating(f64::INFINITY) == Some(scales.multiplier) {
        scales = scaled::<T>(&ends, |from, to| from / to / f64::from(count))?;
    } else {
        scales.multiplier = scales.multiplier.over(count);
    }
    // The fast kernel needs enough channels or enough rows to fill vectors.
    let applies =
        size_of::<T>() == 1 && middle_axis(&reduction).is_some_and(|[length, inner]| inner >= 4 || length >= 256);
    op.emit(fast_if(applies), &Reduce::new(&ends, reduction, scales))
}

fn run_sum<T: Quantized>(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: scales } = call.operation();
    let (reads, [output]) = call.open([output]);
    reduce::scaled_sum::<T>(&reduction, &scales, reads.get(input), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_sum<T: Quantized>(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: scales } = call.operation();
    let shape = middle_axis(&reduction).unwrap_or_default();
    let cpu = call.cpu;
    let (reads, [output]) = call.open([output]);
    fast::reduce::scaled_sum(cpu, shape, ByteType::of::<T>(), &scales, reads.bytes(input), output);
    DONE
}

pub(super) const fn scaled_product<T: Quantized>() -> Implementation {
    Implementation::new(lower_product::<T>, const { &[Kernel::new("product", run_product::<T>)] })
}

fn lower_product<T: Quantized>(op: &mut Lowering) -> Result<()> {
    let (reduction, ends) = lower_reduction(op)?;
    let scales = scaled::<T>(&ends, |from, to| from / libm::pow(to, 1.0 / reduction.reduced.count() as f64))?;
    op.emit(REFERENCE, &Reduce::new(&ends, reduction, scales))
}

fn run_product<T: Quantized>(call: Call) -> Outcome {
    let Reduce { input, output, reduction, parameters: scales } = call.operation();
    let (reads, [output]) = call.open([output]);
    reduce::scaled_product::<T>(&reduction, &scales, reads.get(input), typed(output));
    DONE
}

pub(super) const fn cumsum<T: Pod + Default>() -> Implementation
where
    Add: Fold<T>,
{
    Implementation::new(lower_cumsum, const { &[Kernel::new("running sum", run_cumsum::<T>)] })
}

fn run_cumsum<T: Pod + Default>(call: Call) -> Outcome
where
    Add: Fold<T>,
{
    let Unary { input, output, parameters: sum } = call.operation::<Unary<RunningSum>>();
    let (reads, [output]) = call.open([output]);
    sum.run::<T>(Add::step, reads.get(input), typed(output));
    DONE
}

fn lower_cumsum(op: &mut Lowering) -> Result<()> {
    let options = op.options::<options::Cumsum>()?;
    let input = op.input(0)?;
    let axis = axis(op.int(1)?, input.shape.len())?;
    let output = op.output_like(0, &input, input.shape)?;
    let sum = RunningSum {
        length: input.shape[axis],
        inner: product(&input.shape[axis + 1..]),
        exclusive: options.exclusive.into(),
        reverse: options.reverse.into(),
    };
    op.emit(REFERENCE, &Ends { input, output }.with(sum))
}
