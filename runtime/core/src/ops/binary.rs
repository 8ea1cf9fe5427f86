//! Arithmetic on two tensors, with broadcasting.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::{self, Binary, ShiftAdd};
use edgerun_kernels::{Affine, Walk};

use super::activation;
use super::prelude::*;

/// The walk that pairs the elements of two tensors which are broadcast to `shape`.
pub(super) fn broadcast_walk(shape: &Shape, operands: [&Shape; 2]) -> Walk {
    let strides = |axis| operands.map(|operand| operand.broadcast_stride(shape.len(), axis));
    Walk::new([0, 0], shape.iter().enumerate().map(|(axis, &size)| (size, strides(axis))))
}

pub(super) fn broadcast_shape(shape: &Shape, other: &Value) -> Result<Shape> {
    shape.broadcast(&other.shape).ok_or(other.wrong_shape("a shape that broadcasts with the other inputs"))
}

/// A lowered binary operator, before its number system is considered.
struct Pair<'a> {
    inputs: [Value<'a>; 2],
    output: Value<'a>,
    walk: Walk,
    bounds: Bounds,
}

impl<'a> Pair<'a> {
    fn lower(node: &mut Node<'_, '_, 'a>, activation: u8) -> Result<Self> {
        let left = node.input(0)?;
        let right = node.input(1)?.of_type(left.element)?;
        let output = node.output_like(0, &left, broadcast_shape(&left.shape, &right)?)?;
        let walk = broadcast_walk(&output.shape, [&left.shape, &right.shape]);
        Ok(Self { inputs: [left, right], output, walk, bounds: activation::bounds(activation)? })
    }

    fn emit(&self, node: &mut Node, kernel: u8, parameters: &[u8]) -> Result<()> {
        node.emit(
            kernel,
            &[bytes_of(&self.walk), parameters],
            &self.inputs.map(|input| input.operand),
            &[self.output.operand],
        )
    }

    /// The inputs' quantization, the output's scale, and its range.
    fn quantization<T: Quantized>(&self) -> Result<([Affine; 2], f32, OutputRange)> {
        let inputs = [self.inputs[0].affine()?, self.inputs[1].affine()?];
        Ok((inputs, self.output.affine()?.scale, activation::range::<T>(self.bounds, &self.output)?))
    }
}

pub(super) trait Function {
    const NAME: &str;

    /// The schema's number for the fused activation.
    fn activation(_: &Node) -> Result<u8> {
        Ok(0)
    }
}

/// A function on numbers that are not quantized. It has no result for a division by zero.
pub(super) trait On<T>: Function {
    fn apply(left: T, right: T) -> Option<T>;
}

macro_rules! functions {
    ($($name:ident $text:literal $(with $options:ident)? { $($type:ty: |$a:ident, $b:ident| $result:expr),* })*) => {$(
        pub(super) struct $name;

        impl Function for $name {
            const NAME: &str = $text;
            $(fn activation(node: &Node) -> Result<u8> {
                Ok(node.operator.options::<options::$options>()?.activation)
            })?
        }

        $(impl On<$type> for $name {
            #[inline(always)]
            fn apply($a: $type, $b: $type) -> Option<$type> {
                $result.into()
            }
        })*
    )*};
}

functions! {
    Add "add" with Add { f32: |a, b| a + b, i32: |a, b| a.wrapping_add(b), i64: |a, b| a.wrapping_add(b) }
    Sub "sub" with Sub { f32: |a, b| a - b, i32: |a, b| a.wrapping_sub(b), i64: |a, b| a.wrapping_sub(b) }
    Mul "mul" with Mul { f32: |a, b| a * b, i32: |a, b| a.wrapping_mul(b), i64: |a, b| a.wrapping_mul(b) }
    Div "div" with Div { f32: |a, b| a / b }
    FloorDiv "floor div" { i32: |a, b| elementwise::floor_div(a, b) }
    SquaredDifference "squared difference" { f32: |a, b| (a - b) * (a - b) }
}

/// A number that is not quantized.
pub(super) trait Number: bytemuck::Pod {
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
integers!(i32, i64);

pub(super) const fn plain<F: On<T>, T: Number>() -> Implementation {
    implementation!(|node| {
        let pair = Pair::lower(node, F::activation(node)?)?;
        pair.emit(node, REFERENCE, bytes_of(&pair.bounds))
    }; F::NAME => run_plain::<F, T>)
}

fn run_plain<F: On<T>, T: Number>(mut call: Call) -> Outcome {
    let (walk, bounds) = (call.parameter(), *call.parameter());
    let (reads, [output]) = call.open();
    let mut defined = true;
    elementwise::zip(walk, reads.get(0), reads.get(1), typed(output), |left, right| {
        let result = F::apply(left, right);
        defined &= result.is_some();
        result.unwrap_or(left).within(bounds)
    });
    ensure(defined, Problem::Invalid("division by zero")).and(DONE)
}

fn run_quantized<B: Binary, T: Quantized>(mut call: Call) -> Outcome {
    let (walk, function) = (call.parameter(), *call.parameter::<B>());
    let (reads, [output]) = call.open();
    elementwise::zip(walk, reads.get(0), reads.get(1), typed(output), |left: T, right| function.apply(left, right));
    DONE
}

/// ADD and SUB, whose quantized forms differ only in a sign.
pub(super) trait Sum: Function {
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

pub(super) const fn sum_bytes<F: Sum, T: Quantized>() -> Implementation {
    implementation!(|node| {
        let pair = Pair::lower(node, F::activation(node)?)?;
        emit_sum::<F, T>(node, &pair, fast_if(node, true))
    }; F::NAME => run_quantized::<elementwise::Add, T>; fast "simd add" => run_fast_add::<T>)
}

pub(super) const fn sum_int16<F: Sum>() -> Implementation {
    implementation!(lower_sum_int16::<F>; F::NAME => run_quantized::<elementwise::Add, i16>, F::NAME => run_quantized::<ShiftAdd, i16>)
}

/// `n` if `scale` is `2^n`, within the tolerance that LiteRT allows.
pub(super) fn power_of_two(scale: f32) -> Option<i32> {
    let exponent = libm::log2f(scale);
    Some(libm::roundf(exponent)).filter(|whole| (exponent - whole).abs() < 1e-3).map(|whole| whole as i32)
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
    emit_sum::<F, i16>(node, &pair, REFERENCE)
}

fn lower_mul<T: Quantized>(node: &mut Node, kernel: u8) -> Result<()> {
    let pair = Pair::lower(node, Mul::activation(node)?)?;
    let (inputs, scale, range) = pair.quantization::<T>()?;
    pair.emit(node, kernel, bytes_of(&elementwise::Mul::new(inputs, scale, range).ok_or(SCALES_TOO_FAR_APART)?))
}

pub(super) const fn mul_bytes<T: Quantized>() -> Implementation {
    implementation!(|node| lower_mul::<T>(node, fast_if(node, true)); Mul::NAME => run_quantized::<elementwise::Mul, T>; fast "simd mul" => run_fast_mul::<T>)
}

pub(super) const MUL_INT16: Implementation =
    implementation!(|node| lower_mul::<i16>(node, REFERENCE); Mul::NAME => run_quantized::<elementwise::Mul, i16>);

#[cfg(feature = "fast")]
fn run_fast_add<T: Quantized>(mut call: Call) -> Outcome {
    let (walk, add, cpu) = (call.parameter(), call.parameter(), call.cpu);
    let (reads, [output]) = call.open();
    fast::elementwise::add(cpu, walk, ByteType::of::<T>(), add, [reads.bytes(0), reads.bytes(1)], output);
    DONE
}

#[cfg(feature = "fast")]
fn run_fast_mul<T: Quantized>(mut call: Call) -> Outcome {
    let (walk, mul, cpu) = (call.parameter(), call.parameter(), call.cpu);
    let (reads, [output]) = call.open();
    fast::elementwise::mul(cpu, walk, ByteType::of::<T>(), mul, [reads.bytes(0), reads.bytes(1)], output);
    DONE
}
