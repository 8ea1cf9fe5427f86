//! Operators that combine the elements along axes.

pub(super) mod order;

use edgerun_kernels::reference::reduce::{self, Reduction, RunningSum, ScaledSum};
use edgerun_kernels::{Multiplier, Walk};

use super::binary::plain::{Add, And, Maximum, Minimum, Mul, On, Or};
use super::prelude::*;
use crate::shape::{axis, axis_set, product};

fn lower_reduction<'a>(node: &mut Node<'_, '_, 'a>) -> Result<(Reduction, [Value<'a>; 2])> {
    let input = node.input(0)?;
    let goes = axis_set(&node.ints(1)?, input.shape.len())?;
    let shape = match node.operator.options::<options::Reducer>()?.keep_dims {
        true => Shape::new(input.shape.iter().enumerate().map(|(axis, &size)| if goes(axis) { 1 } else { size }))?,
        false => input.shape.without(goes)?,
    };
    node.add_work(input.shape.count().into());
    let strides = input.shape.strides();
    let [kept, reduced] = [false, true].map(|going| {
        Walk::new(
            [0, 0],
            (0..input.shape.len())
                .filter(|&axis| goes(axis) == going)
                .map(|axis| (input.shape[axis], [strides[axis]; 2])),
        )
    });
    Ok((Reduction { kept, reduced }, [input, node.output_like(0, &input, shape)?]))
}

/// Lowers a reduction of the values as they are stored.
fn lower_stored(node: &mut Node) -> Result<()> {
    let (reduction, [input, output]) = lower_reduction(node)?;
    output.quantized_as(&input)?;
    node.emit(REFERENCE, &[bytes_of(&reduction)], &[input.operand], &[output.operand])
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

pub(super) const fn stored<F: Fold<T>, T: bytemuck::Pod>() -> Implementation {
    implementation!(lower_stored; "reduce" => |mut call| {
        let reduction = call.parameter::<Reduction>();
        let (reads, [output]) = call.open();
        reduction.fold(reads.get(0), typed(output), F::START, F::step, |result| result);
        DONE
    })
}

/// Whether the axes that go are neighbours, so that the input is `[outer, length, inner]`. If so, the last two.
fn middle_axis(Reduction { reduced, .. }: &Reduction) -> Option<[usize; 2]> {
    (reduced.row_length() == reduced.count()).then(|| [reduced.row_length(), reduced.row_strides()[0] as usize])
}

/// SUM, or with `MEAN`, MEAN.
pub(super) const fn float_sum<const MEAN: bool>() -> Implementation {
    implementation!(|node| {
        let (reduction, [input, output]) = lower_reduction(node)?;
        let divisor = if MEAN { reduction.reduced.count() as f32 } else { 1.0 };
        node.emit(
            fast_if(node, middle_axis(&reduction).is_some()), &[bytes_of(&reduction), bytes_of(&divisor)],
            &[input.operand], &[output.operand],
        )
    }; if MEAN { "mean" } else { "sum" } => |mut call| {
        let (reduction, divisor) = (call.parameter(), *call.parameter());
        let (reads, [output]) = call.open();
        reduce::float_sum(reduction, divisor, reads.get(0), typed(output));
        DONE
    }; fast if MEAN { "simd mean" } else { "simd sum" } => |mut call| {
        let (shape, divisor, workers) =
            (middle_axis(call.parameter()).unwrap_or_default(), *call.parameter(), call.workers());
        let (reads, [output]) = call.open();
        fast::reduce::float_sum(workers, shape, divisor, reads.get(0), typed(output));
        DONE
    })
}

/// The parameters of a quantized reduction whose factor is `real`, from the input's and the output's scale.
fn scaled<T: Quantized>([input, output]: &[Value; 2], real: impl FnOnce(f64, f64) -> f64) -> Result<ScaledSum> {
    let (from, to) = (input.affine()?, output.affine()?);
    let multiplier = Multiplier::new(real(from.scale.into(), to.scale.into())).ok_or(SCALES_TOO_FAR_APART)?;
    Ok(ScaledSum { zero_point: from.zero_point, multiplier, output: OutputRange::full::<T>(to.zero_point) })
}

/// SUM, or with `MEAN`, MEAN.
pub(super) const fn sum<const MEAN: bool, T: Quantized>() -> Implementation {
    implementation!(
        |node| lower_sum::<T>(node, MEAN);
        if MEAN { "mean" } else { "sum" } => run_sum::<T> => Form::Sum;
        fast if MEAN { "simd mean" } else { "simd sum" } => run_fast_sum::<T>
    )
}

fn lower_sum<T: Quantized>(node: &mut Node, is_mean: bool) -> Result<()> {
    let (reduction, values @ [input, output]) = lower_reduction(node)?;
    let (mut scales, count) = (scaled::<T>(&values, |from, to| from / to)?, reduction.reduced.count());
    if is_mean {
        scales.multiplier = scales.multiplier.over(count as u32);
    }
    // The fast kernel needs enough channels behind the axes to fill vectors.
    let applies = size_of::<T>() == 1 && middle_axis(&reduction).is_some_and(|[_, inner]| inner >= 4);
    node.emit(fast_if(node, applies), &[bytes_of(&reduction), bytes_of(&scales)], &[input.operand], &[output.operand])
}

fn run_sum<T: Quantized>(mut call: Call) -> Outcome {
    let (reduction, scales) = (call.parameter(), call.parameter());
    let (reads, [output]) = call.open();
    reduce::scaled_sum::<T>(reduction, scales, reads.get(0), typed(output));
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_sum<T: Quantized>(mut call: Call) -> Outcome {
    let (shape, scales, cpu) = (middle_axis(call.parameter()).unwrap_or_default(), call.parameter(), call.cpu);
    let (reads, [output]) = call.open();
    fast::reduce::scaled_sum(cpu, shape, ByteType::of::<T>(), scales, reads.bytes(0), output);
    DONE
}

pub(super) const fn scaled_product<T: Quantized>() -> Implementation {
    implementation!(|node| {
        let (reduction, values @ [input, output]) = lower_reduction(node)?;
        let scales = scaled::<T>(&values, |from, to| from / libm::pow(to, 1.0 / reduction.reduced.count() as f64))?;
        node.emit(REFERENCE, &[bytes_of(&reduction), bytes_of(&scales)], &[input.operand], &[output.operand])
    }; "product" => |mut call| {
        let (reduction, scales) = (call.parameter(), call.parameter());
        let (reads, [output]) = call.open();
        reduce::scaled_product::<T>(reduction, scales, reads.get(0), typed(output));
        DONE
    })
}

pub(super) const fn cumsum<T: bytemuck::Pod + Default>() -> Implementation
where
    Add: Fold<T>,
{
    implementation!(lower_cumsum; "running sum" => |mut call| {
        let sum = call.parameter::<RunningSum>();
        let (reads, [output]) = call.open();
        sum.run::<T>(Add::step, reads.get(0), typed(output));
        DONE
    })
}

fn lower_cumsum(node: &mut Node) -> Result<()> {
    let (options, input) = (node.operator.options::<options::Cumsum>()?, node.input(0)?);
    let (axis, output) = (axis(node.int(1)?, input.shape.len())?, node.output_like(0, &input, input.shape)?);
    let sum = RunningSum {
        length: input.shape[axis],
        inner: product(&input.shape[axis + 1..]),
        exclusive: options.exclusive.into(),
        reverse: options.reverse.into(),
    };
    node.emit(REFERENCE, &[bytes_of(&sum)], &[input.operand], &[output.operand])
}
