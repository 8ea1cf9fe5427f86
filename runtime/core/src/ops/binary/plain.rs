//! Arithmetic on numbers as they are stored.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::{floor_divide, power};

use super::{Pair, Pairwise, pairwise, zip};
use crate::ops::DIVISION_BY_ZERO;
use crate::ops::movement::{CopyWhole, copy_whole};
use crate::ops::prelude::*;
use crate::plan::{Described, work};

pub(in crate::ops) trait Function {
    const NAME: &str;
    /// Why it may have no result.
    const UNDEFINED: Problem = DIVISION_BY_ZERO;
    /// What drivers know it as, on int32.
    const FOR_DRIVERS: Option<work::Function> = None;

    /// Its own fast kernel on floats. The others leave it to the compiler to vectorize [`On::apply`].
    #[cfg(feature = "fast")]
    const ON_LANES: Option<fn(Bounds) -> fast::arithmetic::Arithmetic> = None;

    /// The schema's number for the fused activation.
    fn activation(_: &Lowering) -> Result<u8> {
        Ok(0)
    }
}

/// A function on numbers that are not quantized.
pub(in crate::ops) trait On<T>: Function {
    /// Whether it has a result for every pair.
    const IS_TOTAL: bool = true;

    fn apply(left: T, right: T) -> Option<T>;
}

/// Declares a [`Function`]: its name, the options that hold its activation, and any of the trait's constants.
macro_rules! function {
    ($name:ident, $text:literal $(, $options:ident)? $({ $($constant:item)* })?) => {
        pub(in crate::ops) struct $name;

        impl crate::ops::binary::plain::Function for $name {
            const NAME: &str = $text;
            $($($constant)*)?
            $(fn activation(op: &Lowering) -> Result<u8> {
                Ok(op.options::<options::$options>()?.activation)
            })?
        }
    };
}

/// Defines a function [`On`] some types. With `partial`, the formula gives an `Option`.
macro_rules! on {
    ($name:ident, [$($type:ty),*], $formula:expr) => {$(
        impl On<$type> for $name {
            #[inline(always)]
            fn apply(left: $type, right: $type) -> Option<$type> {
                let formula: fn($type, $type) -> $type = $formula;
                Some(formula(left, right))
            }
        }
    )*};
    (partial $name:ident, [$($type:ty),*], $formula:expr) => {$(
        impl On<$type> for $name {
            const IS_TOTAL: bool = false;

            #[inline(always)]
            fn apply(left: $type, right: $type) -> Option<$type> {
                let formula: fn($type, $type) -> Option<$type> = $formula;
                formula(left, right)
            }
        }
    )*};
}

pub(in crate::ops) use {function, on};

function!(Add, "add", Add {
    const FOR_DRIVERS: Option<work::Function> = Some(work::Function::Add);
    #[cfg(feature = "fast")]
    const ON_LANES: Option<fn(Bounds) -> fast::arithmetic::Arithmetic> = Some(fast::arithmetic::Arithmetic::Add);
});
on!(Add, [f32], |a, b| a + b);
on!(Add, [i8, u8, i16, i32, i64], |a, b| a.wrapping_add(b));

function!(Sub, "sub", Sub { const FOR_DRIVERS: Option<work::Function> = Some(work::Function::Sub); });
on!(Sub, [f32], |a, b| a - b);
on!(Sub, [i32, i64], |a, b| a.wrapping_sub(b));

function!(Mul, "mul", Mul {
    const FOR_DRIVERS: Option<work::Function> = Some(work::Function::Mul);
    #[cfg(feature = "fast")]
    const ON_LANES: Option<fn(Bounds) -> fast::arithmetic::Arithmetic> = Some(fast::arithmetic::Arithmetic::Mul);
});
on!(Mul, [f32], |a, b| a * b);
on!(Mul, [i8, u8, i16, i32, u32, i64], |a, b| a.wrapping_mul(b));

function!(Div, "div", Div);
on!(Div, [f32], |a, b| a / b);
on!(partial Div, [i32], |a, b| (b != 0).then(|| a.wrapping_div(b)));

function!(FloorDiv, "floor div" { const FOR_DRIVERS: Option<work::Function> = Some(work::Function::FloorDiv); });
on!(FloorDiv, [f32], |a, b| libm::floor(f64::from(a) / f64::from(b)) as f32);
on!(partial FloorDiv, [i8, i16, i32], |a, b| floor_divide(a.into(), b.into()).map(|(quotient, _)| quotient as _));

function!(FloorMod, "floor mod");
on!(FloorMod, [f32], floor_remainder);
on!(partial FloorMod, [i8, i16, i32], |a, b| floor_divide(a.into(), b.into()).map(|(_, rest)| rest as _));
on!(partial FloorMod, [i64], |a, b| floor_divide(a, b).map(|(_, rest)| rest));

/// The remainder that has the sign of the `divisor`.
fn floor_remainder(dividend: f32, divisor: f32) -> f32 {
    let rest = libm::fmodf(dividend, divisor);
    if rest != 0.0 && (rest < 0.0) != (divisor < 0.0) { rest + divisor } else { rest }
}

function!(Maximum, "maximum");
on!(Maximum, [f32, i8, u8, i16, i32, i64], |a, b| if a > b { a } else { b });

function!(Minimum, "minimum");
on!(Minimum, [f32, i8, u8, i16, i32, i64], |a, b| if a < b { a } else { b });

function!(Pow, "pow" { const UNDEFINED: Problem = Problem::Invalid("an integer is raised to a negative power"); });
on!(Pow, [f32], libm::powf);
on!(partial Pow, [i32], power);

function!(Prelu, "prelu");
on!(Prelu, [f32], |a, b| if a >= 0.0 { a } else { a * b });

function!(SquaredDifference, "squared difference");
on!(SquaredDifference, [f32], |a, b| (a - b) * (a - b));
on!(SquaredDifference, [i32], |a, b| a.wrapping_sub(b).wrapping_pow(2));

function!(And, "and");
on!(And, [Flag], |a, b| Flag::new(a.holds() && b.holds()));

function!(Or, "or");
on!(Or, [Flag], |a, b| Flag::new(a.holds() || b.holds()));

/// A number that is not quantized.
pub(in crate::ops) trait Number: Element {
    fn within(self, bounds: Bounds) -> Self;
}

impl Number for f32 {
    #[inline(always)]
    fn within(self, bounds: Bounds) -> Self {
        bounds.clamp(self)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn within(self, bounds: Bounds) -> Self {
                self.max(bounds.min as Self).min(bounds.max as Self)
            }
        }
    )*};
}
integers!(i8, u8, i16, u16, i32, u32, i64);

impl Number for Flag {
    fn within(self, _: Bounds) -> Self {
        self
    }
}

/// A function on float32, with a vectorized kernel.
pub(in crate::ops) const fn float<F: On<f32>>() -> Implementation {
    let kernels = const {
        &[
            pairwise(F::NAME, run_plain::<F, f32>),
            #[cfg(feature = "fast")]
            Kernel::new("simd arithmetic", run_fast::<F>),
        ]
    };
    Implementation::new(|op| lower::<F>(op, fast_if(true)), kernels)
}

pub(in crate::ops) const fn of<F: On<T>, T: Number>() -> Implementation {
    let kernels = const {
        &[Kernel::new(F::NAME, run_plain::<F, T>)
            .with_access(if F::IS_TOTAL { Access::Binary } else { Access::Any })
            .with_work(integer_work::<F, T>)]
    };
    Implementation::new(|op| lower::<F>(op, REFERENCE.into()), kernels)
}

fn lower<F: Function>(op: &mut Lowering, kernels: Kernels) -> Result<()> {
    let pair = Pair::lower(op, F::activation(op)?)?;
    op.emit(kernels, &pair.with(pair.bounds))
}

fn integer_work<F: Function, T: Element>(step: Described) -> Option<Work> {
    let function = F::FOR_DRIVERS.filter(|_| T::TYPE == TensorType::Int32)?;
    let Pairwise { walk, parameters: Bounds { min, max }, .. } = step.operation();
    Some(Work::Integers(walk, function, [min as i32, max as i32]))
}

#[cfg(feature = "fast")]
fn run_fast<F: On<f32>>(call: Call) -> Outcome {
    if let Some(arithmetic) = const { F::ON_LANES } {
        let Pairwise { left, right, output, walk, parameters: bounds } = call.operation();
        let workers = call.workers();
        let (reads, [output]) = call.open([output]);
        arithmetic(bounds).zip(workers, &walk, [reads.bytes(left), reads.bytes(right)], output);
        return DONE;
    }
    super::fast_zip::<4, _, _>(
        call,
        #[inline(always)]
        |bounds: &Bounds, left, right| bounds.clamp(F::apply(left, right).unwrap_or(left)),
    )
}

fn run_plain<F: On<T>, T: Number>(call: Call) -> Outcome {
    let mut defined = true;
    zip(call, |&bounds, left, right| {
        let result = F::apply(left, right);
        defined &= result.is_some();
        result.unwrap_or(left).within(bounds)
    })?;
    ensure(defined, F::UNDEFINED).and(DONE)
}

/// ADD_N: a copy of the first input, to which the others are added.
pub(in crate::ops) const fn add_n<T: Number>() -> Implementation
where
    Add: On<T>,
{
    Implementation::new(
        lower_add_n,
        const { &[Kernel::new("copy", copy_whole), Kernel::new(Add::NAME, accumulate::<T>)] },
    )
}

const ACCUMULATE: u8 = 1;

operation! {
    struct Accumulate {
        reads { addend: Operand }
        writes { sums: Operand }
    }
}

fn accumulate<T: Number>(call: Call) -> Outcome
where
    Add: On<T>,
{
    let Accumulate { addend, sums } = call.operation();
    let (reads, [sums]) = call.open([sums]);
    for (sum, value) in typed::<T>(sums).iter_mut().zip(reads.get(addend)) {
        *sum = Add::apply(*sum, value.get()).unwrap_or(*sum);
    }
    DONE
}

fn lower_add_n(op: &mut Lowering) -> Result<()> {
    let first = op.input(0)?;
    let output = op.output_like(0, &first, first.shape)?;
    for position in 0..op.operator.inputs.len() {
        let input = op.input(position)?.of_type(first.element)?;
        ensure(input.shape == first.shape, input.wrong_shape("the first input's"))?;
        op.add_work(input.shape.count().into());
        match position {
            0 => op.emit(REFERENCE, &CopyWhole { input: input.operand, output: output.operand })?,
            _ => op.emit(ACCUMULATE, &Accumulate { addend: input.operand, sums: output.operand })?,
        }
    }
    Ok(())
}
