//! Arithmetic on numbers as they are stored.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::{floor_divide, power};

use super::{Pair, zip};
use crate::ops::DIVISION_BY_ZERO;
use crate::ops::movement::copy_whole;
use crate::ops::prelude::*;

pub(in crate::ops) trait Function {
    const NAME: &str;
    /// Why it may have no result.
    const UNDEFINED: Problem = DIVISION_BY_ZERO;

    /// The schema's number for the fused activation.
    fn activation(_: &Node) -> Result<u8> {
        Ok(0)
    }
}

/// A function on numbers that are not quantized.
pub(in crate::ops) trait On<T>: Function {
    fn apply(left: T, right: T) -> Option<T>;
}

macro_rules! functions {
    (@on $name:ident [$($type:ty),*] |$a:ident, $b:ident| $result:expr) => {$(
        impl On<$type> for $name {
            #[inline(always)]
            #[allow(clippy::useless_conversion, reason = "one formula serves several types")]
            fn apply($a: $type, $b: $type) -> Option<$type> {
                $result.into()
            }
        }
    )*};
    ($($name:ident $text:literal $(with $options:ident)? $(unless $undefined:literal)? { $($types:tt: |$a:ident, $b:ident| $result:expr),* })*) => {$(
        pub(in crate::ops) struct $name;

        impl Function for $name {
            const NAME: &str = $text;
            $(const UNDEFINED: Problem = Problem::Invalid($undefined);)?
            $(fn activation(node: &Node) -> Result<u8> {
                Ok(node.operator.options::<options::$options>()?.activation)
            })?
        }

        $(functions!(@on $name $types |$a, $b| $result);)*
    )*};
}

functions! {
    Add "add" with Add { [f32]: |a, b| a + b, [i32, i64]: |a, b| a.wrapping_add(b) }
    Sub "sub" with Sub { [f32]: |a, b| a - b, [i32, i64]: |a, b| a.wrapping_sub(b) }
    Mul "mul" with Mul { [f32]: |a, b| a * b, [i32, i64]: |a, b| a.wrapping_mul(b) }
    Div "div" with Div { [f32]: |a, b| a / b, [i32]: |a, b| (b != 0).then(|| a.wrapping_div(b)) }
    FloorDiv "floor div" {
        [f32]: |a, b| libm::floor(f64::from(a) / f64::from(b)) as f32,
        [i8, i16, i32]: |a, b| floor_divide(a.into(), b.into()).map(|(quotient, _)| quotient as _)
    }
    FloorMod "floor mod" {
        [f32]: |a, b| {
            let rest = libm::fmodf(a, b);
            if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
        },
        [i8, i16, i32, i64]: |a, b| floor_divide(a.into(), b.into()).map(|(_, rest)| rest as _)
    }
    Maximum "maximum" { [f32, i8, u8, i16, i32, i64]: |a, b| if a > b { a } else { b } }
    Minimum "minimum" { [f32, i8, u8, i16, i32, i64]: |a, b| if a < b { a } else { b } }
    Pow "pow" unless "an integer is raised to a negative power" { [f32]: |a, b| libm::powf(a, b), [i32]: |a, b| power(a, b) }
    Prelu "prelu" { [f32]: |a, b| if a >= 0.0 { a } else { a * b } }
    SquaredDifference "squared difference" { [f32]: |a, b| (a - b) * (a - b), [i32]: |a, b| a.wrapping_sub(b).wrapping_pow(2) }
    And "and" { [Flag]: |a, b| Flag::new(a.holds() && b.holds()) }
    Or "or" { [Flag]: |a, b| Flag::new(a.holds() || b.holds()) }
}

/// A number that is not quantized.
pub(in crate::ops) trait Number: bytemuck::Pod {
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
integers!(i8, u8, i16, i32, i64);

impl Number for Flag {
    fn within(self, _: Bounds) -> Self {
        self
    }
}

/// The same as [`of`], for a function that always has a result, with a vectorized kernel.
pub(in crate::ops) const fn float<F: On<f32>>() -> Implementation {
    implementation!(|node| {
        let pair = Pair::lower(node, F::activation(node)?)?;
        pair.emit(node, fast_if(node, true), bytes_of(&pair.bounds))
    }; F::NAME => run_plain::<F, f32>; fast "simd arithmetic" => |call| {
        super::fast_zip::<4, _, _>(call, #[inline(always)] |bounds: &Bounds, left, right| bounds.clamp(F::apply(left, right).unwrap_or(left)))
    })
}

pub(in crate::ops) const fn of<F: On<T>, T: Number>() -> Implementation {
    implementation!(|node| {
        let pair = Pair::lower(node, F::activation(node)?)?;
        pair.emit(node, REFERENCE, bytes_of(&pair.bounds))
    }; F::NAME => run_plain::<F, T> => Form::Plain)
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
    implementation!(lower_add_n; "copy" => copy_whole, Add::NAME => |call| {
        let (reads, [output]) = call.open();
        for (sum, value) in typed::<T>(output).iter_mut().zip(reads.get(0)) {
            *sum = Add::apply(*sum, value.get()).unwrap_or(*sum);
        }
        DONE
    })
}

fn lower_add_n(node: &mut Node) -> Result<()> {
    let first = node.input(0)?;
    let output = node.output_like(0, &first, first.shape)?;
    for position in 0..node.operator.inputs.len() {
        let input = node.input(position)?.of_type(first.element)?;
        ensure(input.shape == first.shape, input.wrong_shape("the first input's"))?;
        node.add_work(input.shape.count().into());
        node.emit(u8::from(position > 0), &[], &[input.operand], &[output.operand])?;
    }
    Ok(())
}
