//! Functions of the real values that integers stand for. Between 8-bit types every one is a table.

use edgerun_kernels::Input;
use edgerun_kernels::reference::arithmetic::Bounds;
use edgerun_kernels::reference::elementwise::{Hinge, Requantize, map as map_elements, square_root};
use edgerun_kernels::reference::table::{self, ByteTable, CURVE_POINTS, Sigmoid16};

use super::plain::{Clamp, Elu, Exp, Function, Gelu, LeakyRelu, Log, Logistic, Rsqrt, Sqrt, Tanh};
use super::{Ends, LOOKUP, Tabled, Unary, elementwise, map_with};
use crate::ops::prelude::*;
use crate::ops::{activation, power_of_two};

/// An operator that lowers to one [`Lookup`](super::Lookup).
const fn with_table(lower: fn(&mut Lowering) -> Result<()>) -> Implementation {
    Implementation::new(lower, &[LOOKUP])
}

fn emit_lookup(op: &mut Lowering, ends: &Ends, table: &ByteTable) -> Result<()> {
    let table = op.copy_to_plan(table)?;
    op.emit(REFERENCE, &ends.lookup(table))
}

/// A function that is defined on integers through float32.
pub(in crate::ops) trait Tabulated: Function {
    /// If it takes only positive values: what it gives for the others, out of the smallest and the largest output.
    const OUTSIDE: Option<fn([f32; 2]) -> f32> = None;

    fn curve<T: Quantized>(op: &Lowering, output: Affine) -> Result<impl Fn(f32) -> f32 + use<Self, T>> {
        let setting = Self::setting(op)?;
        let extremes = [T::LOWEST, T::HIGHEST].map(|stored| output.dequantize(stored));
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
    with_table(|op| {
        let ends = Ends::lower(op, T::TYPE)?;
        let from = ends.input.affine()?;
        let to = ends.output.affine()?;
        let curve = F::curve::<T>(op, to)?;
        // Only the written plan needs the 256 calls of a transcendental function.
        let table = op.table(1, move |slot| slot[0] = table::tabulate_real::<T>(from, to, &curve))?;
        op.emit(REFERENCE, &ends.lookup(table))
    })
}

/// A [`Tabulated`] function on int16, which interpolates between the entries of its table.
pub(in crate::ops) const fn interpolated<F: Tabulated>() -> Implementation {
    const KERNELS: &[Kernel] = &[elementwise("table", run_interpolated)];
    Implementation::new(lower_interpolated::<F>, KERNELS)
}

fn lower_interpolated<F: Tabulated>(op: &mut Lowering) -> Result<()> {
    let ends = Ends::lower(op, TensorType::Int16)?;
    let from = symmetric(&ends.input)?;
    let to = symmetric(&ends.output)?;
    let curve = F::curve::<i16>(op, to)?;
    let table =
        op.table(CURVE_POINTS, move |table| table::tabulate_real_curve([from.scale, to.scale], &curve, table))?;
    op.emit(REFERENCE, &ends.with_table(table, ()))
}

fn run_interpolated(call: Call) -> Outcome {
    let Tabled { input, table, output, parameters: () } = call.operation();
    let (reads, [output]) = call.open([output]);
    let table = reads.get(table);
    map_elements(reads.get(input), typed(output), |value| table::read_curve(table, value) as i16);
    DONE
}

fn symmetric(value: &Value) -> Result<Affine> {
    let affine = value.affine()?;
    ensure(affine.zero_point == 0, value.fault("must have a zero point of 0")).and(Ok(affine))
}

/// A hinge, and its slope below zero in units of the scale that it was made with.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slope {
    hinge: Hinge,
    units: i32,
}

impl Slope {
    fn apply<T: Quantized>(&self, value: T) -> T {
        self.hinge.apply(value, self.units)
    }
}

/// ABS, or with `LEAKY`, LEAKY_RELU.
pub(in crate::ops) const fn hinge<const LEAKY: bool, T: Quantized + Element>() -> Implementation {
    if size_of::<T>() == 1 {
        return with_table(|op| {
            let (ends, slope) = lower_hinge::<T>(op, LEAKY)?;
            emit_lookup(op, &ends, &table::tabulate::<T, T>(|value| slope.apply(value)))
        });
    }
    let lower = |op: &mut Lowering| {
        let (ends, slope) = lower_hinge::<T>(op, LEAKY)?;
        op.emit(REFERENCE, &ends.with(slope))
    };
    Implementation::new(lower, const { &[elementwise("hinge", |call| map_with(call, Slope::apply::<T>))] })
}

fn lower_hinge<'a, T: Quantized + Element>(op: &mut Lowering<'_, '_, 'a>, is_leaky: bool) -> Result<(Ends<'a>, Slope)> {
    let ends = Ends::lower(op, T::TYPE)?;
    let (unit, units) = if is_leaky { (LeakyRelu::setting(op)?, 1) } else { (1.0, -1) };
    let [from, to] = match [ends.input.optional_affine()?, ends.output.optional_affine()?] {
        [None, None] if !is_leaky => [Affine { scale: 1.0, zero_point: 0 }; 2],
        _ => [ends.input.affine()?, ends.output.affine()?],
    };
    let hinge = Hinge::new(from, unit, to.scale, OutputRange::full::<T>(to.zero_point)).ok_or(BAD_FACTOR)?;
    Ok((ends, Slope { hinge, units }))
}

/// An integer has no NaN to stand for the root of a negative number.
fn check_not_negative<T: Quantized>(values: Input<T>, zero_point: i32) -> Result<()> {
    let all_fit = values.iter().all(|value| value.get().into() >= zero_point);
    ensure(all_fit, Problem::Invalid("the root of a negative number"))
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Mappings {
    from: Affine,
    to: Affine,
}

pub(in crate::ops) const fn sqrt<T: Quantized + Element>() -> Implementation {
    Implementation::new(lower_sqrt::<T>, const { &[Kernel::new(Sqrt::NAME, run_sqrt::<T>)] })
}

fn lower_sqrt<T: Element>(op: &mut Lowering) -> Result<()> {
    let ends = Ends::lower(op, T::TYPE)?;
    op.emit(REFERENCE, &ends.with(Mappings { from: ends.input.affine()?, to: ends.output.affine()? }))
}

fn run_sqrt<T: Quantized>(call: Call) -> Outcome {
    let Unary { input, output, parameters: Mappings { from, to } } = call.operation();
    let (reads, [output]) = call.open([output]);
    check_not_negative::<T>(reads.get(input), from.zero_point)?;
    map_elements(reads.get(input), typed(output), |value: T| square_root(value, from, to));
    DONE
}

pub(in crate::ops) const RSQRT_INT8: Implementation =
    Implementation::new(lower_rsqrt, &[Kernel::new("table", run_rsqrt)]);

fn lower_rsqrt(op: &mut Lowering) -> Result<()> {
    let ends = Ends::lower(op, TensorType::Int8)?;
    let from = ends.input.affine()?;
    let table = table::tabulate_inverse_root(from, ends.output.affine()?).ok_or(BAD_FACTOR)?;
    let table = op.copy_to_plan(&table)?;
    op.emit(REFERENCE, &ends.with_table(table, from.zero_point))
}

fn run_rsqrt(call: Call) -> Outcome {
    let Tabled { input, table, output, parameters: zero_point } = call.operation();
    let (reads, [output]) = call.open([output]);
    check_not_negative::<i8>(reads.get(input), zero_point)?;
    table::lookup(bytemuck::from_bytes(reads.bytes(table)), reads.bytes(input), output);
    DONE
}

pub(in crate::ops) const fn hard_swish<T: Quantized + Element>() -> Implementation {
    with_table(|op| {
        let ends = Ends::lower(op, T::TYPE)?;
        let table = table::tabulate_hard_swish::<T>(ends.input.affine()?, ends.output.affine()?);
        emit_lookup(op, &ends, &table.ok_or(BAD_FACTOR)?)
    })
}

/// A change of scale followed by a clamp: QUANTIZE between integers, or RELU and its like.
pub(in crate::ops) const fn requantize<T: Quantized, U: Quantized + Element, C: Clamp>() -> Implementation {
    if size_of::<(T, U)>() == 2 {
        return with_table(|op| {
            let (ends, requantize) = lower_requantize::<U>(op, C::BOUNDS)?;
            emit_lookup(op, &ends, &table::tabulate::<T, U>(|value| requantize.apply(value)))
        });
    }
    let lower = |op: &mut Lowering| {
        let (ends, requantize) = lower_requantize::<U>(op, C::BOUNDS)?;
        op.emit(fast_if(true), &ends.with(requantize))
    };
    let kernels = const {
        &[
            elementwise("requantize", |call| map_with(call, Requantize::apply::<T, U>)),
            #[cfg(feature = "fast")]
            Kernel::new("simd requantize", run_fast_requantize::<T, U>),
        ]
    };
    Implementation::new(lower, kernels)
}

#[cfg(feature = "fast")]
fn run_fast_requantize<T: Quantized, U: Quantized>(call: Call) -> Outcome {
    super::fast_map(
        call,
        #[inline(always)]
        |requantize: &Requantize, value: T| requantize.apply::<T, U>(value),
    )
}

fn lower_requantize<'a, U: Quantized + Element>(
    op: &mut Lowering<'_, '_, 'a>,
    bounds: Bounds,
) -> Result<(Ends<'a>, Requantize)> {
    let ends = Ends::lower(op, U::TYPE)?;
    let range = activation::range::<U>(bounds, &ends.output)?;
    let requantize = Requantize::new(ends.input.affine()?, ends.output.affine()?.scale, range);
    Ok((ends, requantize.ok_or(BAD_FACTOR)?))
}

pub(in crate::ops) const LOGISTIC_INT16: Implementation =
    Implementation::new(lower_sigmoid, &[elementwise(Logistic::NAME, |call| run_sigmoid(call, Sigmoid16::logistic))]);
pub(in crate::ops) const TANH_INT16: Implementation =
    Implementation::new(lower_sigmoid, &[elementwise(Tanh::NAME, |call| run_sigmoid(call, Sigmoid16::tanh))]);

fn lower_sigmoid(op: &mut Lowering) -> Result<()> {
    let ends = Ends::lower(op, TensorType::Int16)?;
    let from = symmetric(&ends.input)?;
    let to = ends.output.affine()?;
    let fits = to.zero_point == 0 && power_of_two(to.scale) == Some(-15);
    ensure(fits, ends.output.fault("must have a scale of 1/32768 and a zero point of 0"))?;
    let table = op.copy_to_plan(bytemuck::bytes_of(&Sigmoid16::new(from.scale).ok_or(BAD_FACTOR)?))?;
    op.emit(REFERENCE, &ends.with_table(table, ()))
}

#[inline(always)]
fn run_sigmoid(call: Call, function: impl Fn(&Sigmoid16, i16) -> i16) -> Outcome {
    let Tabled { input, table, output, parameters: () } = call.operation();
    let (reads, [output]) = call.open([output]);
    let sigmoid = bytemuck::from_bytes(reads.bytes(table));
    map_elements(reads.get(input), typed(output), |value| function(sigmoid, value));
    DONE
}
