//! Functions of the real values that integers stand for. Between 8-bit types every one is a table.

use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::{self, Hinge, Requantize};
use edgerun_kernels::reference::table::{self, ByteTable, CURVE_POINTS, Sigmoid16};

use super::plain::{Clamp, Elu, Exp, Function, Gelu, LeakyRelu, Log, Logistic, Rsqrt, Sqrt, Tanh};
use super::{map, operands};
use crate::ops::prelude::*;
use crate::ops::{activation, power_of_two};

/// Emits the step that replaces each byte by its entry in `table`. Its kernel is that of [`with_table`].
fn emit_lookup(node: &mut Node, table: Operand, input: Operand, output: Operand) -> Result<()> {
    #[cfg(feature = "fast")]
    if node.fast().is_some() {
        return node.emit_shared((Shared::Table, "simd table"), &[], &[input, table], &[output]);
    }
    node.emit(REFERENCE, &[], &[input, table], &[output])
}

fn emit_table(node: &mut Node, table: &ByteTable, input: Operand, output: Operand) -> Result<()> {
    let table = node.copy_to_plan(table)?;
    emit_lookup(node, table, input, output)
}

const fn with_table(lower: fn(&mut Node) -> Result<()>) -> Implementation {
    implementation!(lower; "table" => run_table => Form::Table)
}

pub(in crate::ops) fn run_table(call: Call) -> Outcome {
    let (reads, [output]) = call.open();
    table::lookup(bytemuck::from_bytes(reads.bytes(1)), reads.bytes(0), output);
    DONE
}

/// A function that is defined on integers through float32.
pub(in crate::ops) trait Tabulated: Function {
    /// If it takes only positive values: what it gives for the others, out of the smallest and the largest output.
    const OUTSIDE: Option<fn([f32; 2]) -> f32> = None;

    fn curve<T: Quantized>(node: &Node, output: Affine) -> Result<impl Fn(f32) -> f32 + use<Self, T>> {
        let (setting, extremes) =
            (Self::setting(node)?, [T::LOWEST, T::HIGHEST].map(|stored| output.dequantize(stored)));
        Ok(move |value| match Self::OUTSIDE {
            Some(outside) if value <= 0.0 => outside(extremes),
            _ => Self::apply(value, setting),
        })
    }
}

impl Tabulated for Elu {}
impl Tabulated for Exp {}
impl Tabulated for Gelu {}
impl Tabulated for Logistic {}
impl Tabulated for Tanh {}

impl Tabulated for Log {
    const OUTSIDE: Option<fn([f32; 2]) -> f32> = Some(|[smallest, _]| smallest);
}

impl Tabulated for Rsqrt {
    const OUTSIDE: Option<fn([f32; 2]) -> f32> = Some(|[_, largest]| largest);
}

pub(in crate::ops) const fn tabulated<F: Tabulated, T: Quantized + Element>() -> Implementation {
    with_table(|node| {
        let [input, output] = operands(node, T::TYPE)?;
        let (from, to) = (input.affine()?, output.affine()?);
        let curve = F::curve::<T>(node, to)?;
        // Only the written plan needs the 256 calls of a transcendental function.
        let table = node.table(1, |slot| slot[0] = table::tabulate_real::<T>(from, to, &curve))?;
        emit_lookup(node, table, input.operand, output.operand)
    })
}

/// The same for int16, which interpolates.
pub(in crate::ops) const fn interpolated<F: Tabulated>() -> Implementation {
    implementation!(|node| {
        let [input, output] = operands(node, TensorType::Int16)?;
        let (from, to) = (symmetric(&input)?, symmetric(&output)?);
        let curve = F::curve::<i16>(node, to)?;
        let table = node.table(CURVE_POINTS, |table| table::tabulate_real_curve([from.scale, to.scale], &curve, table))?;
        node.emit(REFERENCE, &[], &[input.operand, table], &[output.operand])
    }; "table" => |call| {
        let (reads, [output]) = call.open();
        let table = reads.get(1);
        elementwise::map(reads.get(0), typed(output), |value| table::read_curve(table, value) as i16);
        DONE
    })
}

fn symmetric(value: &Value) -> Result<Affine> {
    let affine = value.affine()?;
    ensure(affine.zero_point == 0, value.fault("must have a zero point of 0")).and(Ok(affine))
}

/// ABS, or with `LEAKY`, LEAKY_RELU.
pub(in crate::ops) const fn hinge<const LEAKY: bool, T: Quantized + Element>() -> Implementation {
    if size_of::<T>() == 1 {
        with_table(|node| {
            let (hinge, units, [input, output]) = lower_hinge::<T>(node, LEAKY)?;
            emit_table(node, &table::tabulate::<T, T>(|value| hinge.apply(value, units)), input, output)
        })
    } else {
        implementation!(|node| {
            let (hinge, units, [input, output]) = lower_hinge::<T>(node, LEAKY)?;
            node.emit(REFERENCE, &[bytes_of(&hinge), bytes_of(&units)], &[input], &[output])
        }; "hinge" => |mut call| {
            let (hinge, units) = (*call.parameter::<Hinge>(), *call.parameter());
            map(call, |value: T| hinge.apply(value, units))
        })
    }
}

fn lower_hinge<T: Quantized + Element>(node: &mut Node, is_leaky: bool) -> Result<(Hinge, i32, [Operand; 2])> {
    let [input, output] = operands(node, T::TYPE)?;
    let (unit, units) = if is_leaky { (LeakyRelu::setting(node)?, 1) } else { (1.0, -1) };
    let [from, to] = match [input.optional_affine()?, output.optional_affine()?] {
        [None, None] if !is_leaky => [Affine { scale: 1.0, zero_point: 0 }; 2],
        _ => [input.affine()?, output.affine()?],
    };
    let hinge = Hinge::new(from, unit, to.scale, OutputRange::full::<T>(to.zero_point)).ok_or(SCALES_TOO_FAR_APART)?;
    Ok((hinge, units, [input.operand, output.operand]))
}

/// An integer has no NaN to stand for the root of a negative number.
fn check_not_negative<T: Quantized>(values: edgerun_kernels::Input<T>, zero_point: i32) -> Result<()> {
    let all_fit = values.iter().all(|value| value.get().into() >= zero_point);
    ensure(all_fit, Problem::Invalid("the root of a negative number"))
}

pub(in crate::ops) const fn sqrt<T: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let [input, output] = operands(node, T::TYPE)?;
        node.emit(REFERENCE, &[bytes_of(&[input.affine()?, output.affine()?])], &[input.operand], &[output.operand])
    }; Sqrt::NAME => |mut call| {
        let [from, to] = *call.parameter::<[Affine; 2]>();
        let (reads, [output]) = call.open();
        check_not_negative::<T>(reads.get(0), from.zero_point)?;
        elementwise::map(reads.get(0), typed(output), |value: T| elementwise::square_root(value, from, to));
        DONE
    })
}

pub(in crate::ops) const RSQRT_INT8: Implementation = implementation!(|node| {
    let [input, output] = operands(node, TensorType::Int8)?;
    let from = input.affine()?;
    let table = node.copy_to_plan(&table::tabulate_inverse_root(from, output.affine()?).ok_or(SCALES_TOO_FAR_APART)?)?;
    node.emit(REFERENCE, &[bytes_of(&from.zero_point)], &[input.operand, table], &[output.operand])
}; "table" => |mut call| {
    let zero_point = *call.parameter();
    let (reads, [output]) = call.open();
    check_not_negative::<i8>(reads.get(0), zero_point)?;
    table::lookup(bytemuck::from_bytes(reads.bytes(1)), reads.bytes(0), output);
    DONE
});

pub(in crate::ops) const fn hard_swish<T: Quantized + Element>() -> Implementation {
    with_table(|node| {
        let [input, output] = operands(node, T::TYPE)?;
        let table = table::tabulate_hard_swish::<T>(input.affine()?, output.affine()?).ok_or(SCALES_TOO_FAR_APART)?;
        emit_table(node, &table, input.operand, output.operand)
    })
}

/// A change of scale followed by a clamp: QUANTIZE between integers, or RELU and its like.
pub(in crate::ops) const fn requantize<T: Quantized, U: Quantized + Element, C: Clamp>() -> Implementation {
    if size_of::<(T, U)>() == 2 {
        with_table(|node| {
            let (requantize, [input, output]) = lower_requantize::<U>(node, C::BOUNDS)?;
            emit_table(node, &table::tabulate::<T, U>(|value| requantize.apply(value)), input, output)
        })
    } else {
        implementation!(|node| {
            let (requantize, [input, output]) = lower_requantize::<U>(node, C::BOUNDS)?;
            node.emit(fast_if(node, true), &[bytes_of(&requantize)], &[input], &[output])
        }; "requantize" => |mut call| {
            let requantize = *call.parameter::<Requantize>();
            map(call, |value| requantize.apply::<T, U>(value))
        }; fast "simd requantize" => |mut call| {
            let requantize = *call.parameter::<Requantize>();
            super::fast_map(call, #[inline(always)] move |value| requantize.apply::<T, U>(value))
        })
    }
}

fn lower_requantize<U: Quantized + Element>(node: &mut Node, bounds: Bounds) -> Result<(Requantize, [Operand; 2])> {
    let [input, output] = operands(node, U::TYPE)?;
    let range = activation::range::<U>(bounds, &output)?;
    let requantize = Requantize::new(input.affine()?, output.affine()?.scale, range).ok_or(SCALES_TOO_FAR_APART)?;
    Ok((requantize, [input.operand, output.operand]))
}

pub(in crate::ops) const LOGISTIC_INT16: Implementation =
    implementation!(lower_sigmoid; Logistic::NAME => |call| run_sigmoid(call, Sigmoid16::logistic));
pub(in crate::ops) const TANH_INT16: Implementation =
    implementation!(lower_sigmoid; Tanh::NAME => |call| run_sigmoid(call, Sigmoid16::tanh));

fn lower_sigmoid(node: &mut Node) -> Result<()> {
    let [input, output] = operands(node, TensorType::Int16)?;
    let (from, to) = (symmetric(&input)?, output.affine()?);
    ensure(
        (to.zero_point, power_of_two(to.scale)) == (0, Some(-15)),
        output.fault("must have a scale of 1/32768 and a zero point of 0"),
    )?;
    let table = node.copy_to_plan(bytes_of(&Sigmoid16::new(from.scale).ok_or(SCALES_TOO_FAR_APART)?))?;
    node.emit(REFERENCE, &[], &[input.operand, table], &[output.operand])
}

#[inline(always)]
fn run_sigmoid(call: Call, function: impl Fn(&Sigmoid16, i16) -> i16) -> Outcome {
    let (reads, [output]) = call.open();
    let sigmoid = bytemuck::from_bytes(reads.bytes(1));
    elementwise::map(reads.get(0), typed(output), |value| function(sigmoid, value));
    DONE
}
