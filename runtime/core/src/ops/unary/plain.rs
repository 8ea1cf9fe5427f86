//! Functions of numbers that are not quantized.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::real;

use super::{Ends, elementwise, lower_plain, map, map_with};
use crate::ops::prelude::*;

/// A function on float32, which may have one `setting`.
pub(in crate::ops) trait Function: 'static {
    const NAME: &str;

    fn setting(_: &Lowering) -> Result<f32> {
        Ok(0.0)
    }

    fn apply(value: f32, setting: f32) -> f32;

    /// [`Function::apply`] to within a few last bits, in a form that is vectorized, where there is one.
    #[cfg(feature = "fast")]
    #[inline(always)]
    fn apply_quickly(value: f32, setting: f32) -> f32 {
        Self::apply(value, setting)
    }

    #[cfg(feature = "fast")]
    fn run_fast(call: Call) -> Outcome {
        super::fast_map(
            call,
            #[inline(always)]
            |&setting, value| Self::apply_quickly(value, setting),
        )
    }
}

macro_rules! functions {
    ($($name:ident $text:literal $(with $field:ident)? |$value:ident, $setting:tt| $result:expr $(, or $quick:ident)?;)*) => {$(
        pub(in crate::ops) struct $name;

        impl Function for $name {
            const NAME: &str = $text;

            $(#[allow(clippy::useless_conversion, reason = "the setting may be a flag")]
            fn setting(op: &Lowering) -> Result<f32> {
                Ok(op.options::<options::$name>()?.$field.into())
            })?

            #[inline(always)]
            fn apply($value: f32, $setting: f32) -> f32 {
                $result
            }

            $(#[cfg(feature = "fast")]
            #[inline(always)]
            fn apply_quickly(value: f32, _: f32) -> f32 {
                fast::real::$quick(value)
            })?
        }
    )*};
}

functions! {
    Abs "abs" |x, _| x.abs();
    Ceil "ceil" |x, _| libm::ceilf(x);
    Cos "cos" |x, _| libm::cosf(x);
    Elu "elu" |x, _| real::elu(x);
    Exp "exp" |x, _| real::exp(x), or exp;
    Floor "floor" |x, _| libm::floorf(x);
    Gelu "gelu" with approximate |x, approximate| if approximate == 0.0 { real::gelu(x) } else { real::approximate_gelu(x) };
    HardSwish "hard swish" |x, _| x * (x + 3.0).clamp(0.0, 6.0) / 6.0;
    LeakyRelu "leaky relu" with alpha |x, alpha| if x > 0.0 { x } else { x * alpha };
    Log "log" |x, _| real::log(x), or log;
    Neg "neg" |x, _| -x;
    Round "round" |x, _| libm::roundevenf(x);
    Rsqrt "rsqrt" |x, _| 1.0 / libm::sqrtf(x);
    Sign "sign" |x, _| if x == 0.0 { 0.0 } else { x.signum() };
    Sin "sin" |x, _| libm::sinf(x);
    Sqrt "sqrt" |x, _| libm::sqrtf(x);
    Square "square" |x, _| x * x;
    Tanh "tanh" |x, _| real::tanh(x), or tanh;
}

/// LOGISTIC. With [`Logistic::TIMES_INPUT`] as its setting it also does the MUL that makes it a swish.
pub(crate) struct Logistic;

impl Logistic {
    pub(crate) const TIMES_INPUT: f32 = 1.0;
}

impl Function for Logistic {
    const NAME: &str = "logistic";

    #[inline(always)]
    fn apply(value: f32, setting: f32) -> f32 {
        real::logistic(value) * if setting == Self::TIMES_INPUT { value } else { 1.0 }
    }

    #[cfg(feature = "fast")]
    fn run_fast(call: Call) -> Outcome {
        let super::Unary::<f32> { input, output, parameters: setting } = call.operation();
        let workers = call.workers();
        let (reads, [output]) = call.open([output]);
        let curve = if setting == Self::TIMES_INPUT { fast::curve::swish } else { fast::curve::logistic };
        curve(workers, reads.get(input), typed(output));
        DONE
    }
}

/// RELU and its like.
pub(in crate::ops) trait Clamp: 'static {
    const BOUNDS: Bounds;
}

macro_rules! clamps {
    ($($name:ident $min:expr, $max:expr;)*) => {$(
        pub(in crate::ops) struct $name;

        impl Clamp for $name {
            const BOUNDS: Bounds = Bounds { min: $min, max: $max };
        }
    )*};
}

clamps! {
    Relu 0.0, f32::INFINITY;
    Relu6 0.0, 6.0;
    Relu0To1 0.0, 1.0;
    ReluN1To1 -1.0, 1.0;
    Unclamped f32::NEG_INFINITY, f32::INFINITY;
}

impl<C: Clamp> Function for C {
    const NAME: &str = "clamp";

    #[inline(always)]
    fn apply(value: f32, _: f32) -> f32 {
        C::BOUNDS.clamp(value)
    }
}

pub(in crate::ops) const fn float<F: Function>() -> Implementation {
    let kernels = const {
        &[
            elementwise(F::NAME, |call| map_with(call, |&setting, value| F::apply(value, setting))),
            #[cfg(feature = "fast")]
            Kernel::new("simd function", F::run_fast),
        ]
    };
    Implementation::new(lower_float::<F>, kernels)
}

fn lower_float<F: Function>(op: &mut Lowering) -> Result<()> {
    let ends = Ends::lower(op, TensorType::Float32)?;
    op.emit(fast_if(true), &ends.with(F::setting(op)?))
}

pub(in crate::ops) const ABS_INT32: Implementation =
    Implementation::new(lower_plain::<i32>, &[elementwise(Abs::NAME, |call| map(call, i32::wrapping_abs))]);
pub(in crate::ops) const NEG_INT32: Implementation =
    Implementation::new(lower_plain::<i32>, &[elementwise(Neg::NAME, |call| map(call, i32::wrapping_neg))]);
pub(in crate::ops) const NEG_INT64: Implementation =
    Implementation::new(lower_plain::<i64>, &[elementwise(Neg::NAME, |call| map(call, i64::wrapping_neg))]);
pub(in crate::ops) const SIGN_INT32: Implementation =
    Implementation::new(lower_plain::<i32>, &[elementwise(Sign::NAME, |call| map(call, i32::signum))]);
pub(in crate::ops) const LOGICAL_NOT: Implementation = Implementation::new(
    lower_plain::<Flag>,
    &[elementwise("not", |call| map(call, |flag: Flag| Flag::new(!flag.holds())))],
);
