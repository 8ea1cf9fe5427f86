//! Rare functions of one element, of one pair, or of a few neighbouring channels.

use edgerun_kernels::reference::elementwise::map as map_elements;
use edgerun_kernels::reference::fft::Complex;

use super::float_input;
use crate::ops::binary::plain::{On, function, on};
use crate::ops::prelude::*;
use crate::ops::unary::plain::Function;
use crate::ops::unary::{Ends, Tabled, Unary, elementwise, lower_plain, map, map_with};

pub(super) const REAL: Implementation =
    Implementation::new(lower_plain::<f32>, &[elementwise("real", |call| map(call, |[real, _]: Complex<f32>| real))]);

pub(super) const IMAG: Implementation = Implementation::new(
    lower_plain::<f32>,
    &[elementwise("imaginary", |call| map(call, |[_, imaginary]: Complex<f32>| imaginary))],
);

pub(super) struct Erf;

impl Function for Erf {
    const NAME: &str = "erf";

    fn apply(value: f32, _: f32) -> f32 {
        libm::erff(value)
    }
}

function!(Atan2, "atan2");
on!(Atan2, [f32], libm::atan2f);

function!(BitAnd, "and");
on!(BitAnd, [i8, i16, i32], |a, b| a & b);

function!(BitXor, "xor");
on!(BitXor, [i8, u8, i16, u16, i32, u32], |a, b| a ^ b);

// A shift past the type's width counts as the widest that it has.
function!(ShiftRight, "right shift");
on!(ShiftRight, [i8, u8, i16, u16, i32, u32], |a, b| a >> i64::from(b).clamp(0, 8 * size_of_val(&a) as i64 - 1));

// StableHLO defines a shift past the type's width as 0.
function!(ShiftLeft, "left shift");
on!(ShiftLeft, [i8, i16, i32], |a, b| a.checked_shl(b as u32).unwrap_or(0));

pub(super) const FAKE_QUANT: Implementation =
    Implementation::new(lower_fake_quant, &[elementwise("fake quantize", |call| map_with(call, Steps::round))]);

/// Evenly spaced values, one of which is zero.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Steps {
    min: f32,
    max: f32,
    scale: f32,
}

impl Steps {
    fn round(&self, value: f32) -> f32 {
        let above_min = value.max(self.min).min(self.max) - self.min;
        libm::roundf(above_min * (1.0 / self.scale)) * self.scale + self.min
    }
}

fn lower_fake_quant(op: &mut Lowering) -> Result<()> {
    let options::FakeQuant { min, max, bits, narrow_range, .. } = op.options()?;
    ensure((2..=16).contains(&bits), Problem::Option { name: "number of bits", value: bits.into() })?;
    ensure(min < max, Problem::Invalid("its range is empty"))?;
    let lowest = f32::from(narrow_range);
    let highest = ((1 << bits) - 1) as f32;
    let scale = (max - min) / (highest - lowest);
    let zero_point = libm::roundf(lowest - min / scale).max(lowest).min(highest);
    let ends = Ends::lower(op, TensorType::Float32)?;
    op.emit(
        REFERENCE,
        &ends.with(Steps { min: (lowest - zero_point) * scale, max: (highest - zero_point) * scale, scale }),
    )
}

/// BUCKETIZE: how many of the boundaries each value has reached.
pub(super) const fn bucketize<T: Pod + ToFloat>() -> Implementation {
    Implementation::new(lower_bucketize, const { &[elementwise("bucketize", run_bucketize::<T>)] })
}

pub(super) trait ToFloat {
    fn to_float(self) -> f32;
}

macro_rules! to_float {
    ($($type:ty),*) => {$(
        impl ToFloat for $type {
            fn to_float(self) -> f32 {
                self as f32
            }
        }
    )*};
}
to_float!(f32, i32, i64);

fn lower_bucketize(op: &mut Lowering) -> Result<()> {
    let boundaries = op.options::<options::Bucketize>()?.boundaries;
    op.add_work(boundaries.len() as u64);
    ensure(boundaries.iter().is_sorted(), Problem::Invalid("its boundaries are not sorted"))?;
    let ends = Ends::lower(op, TensorType::Int32)?;
    let table = op.table(boundaries.len(), move |table: &mut [f32]| {
        table.iter_mut().zip(boundaries.iter()).for_each(|(entry, boundary)| *entry = boundary);
    })?;
    op.emit(REFERENCE, &ends.with_table(table, ()))
}

fn run_bucketize<T: Pod + ToFloat>(call: Call) -> Outcome {
    let Tabled { input, table, output, parameters: () } = call.operation();
    let (reads, [output]) = call.open([output]);
    let boundaries = reads.get::<f32>(table);
    let bucket = |value: T| boundaries.partition_point(|boundary| boundary.get() <= value.to_float()) as i32;
    map_elements(reads.get(input), typed(output), bucket);
    DONE
}

pub(super) const LOCAL_RESPONSE_NORMALIZATION: Implementation =
    Implementation::new(lower_response, &[Kernel::new("local response", run_response)]);

/// Divides each value by `(bias + alpha * sum)^beta`, with the sum of the squares within `radius` channels.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Response {
    channels: u32,
    radius: u32,
    bias: f32,
    alpha: f32,
    beta: f32,
}

fn lower_response(op: &mut Lowering) -> Result<()> {
    op.never_fold();
    let options::LocalResponseNormalization { radius, bias, alpha, beta, .. } = op.options()?;
    let channels = float_input(op, 0)?.depth()?;
    let radius =
        u32::try_from(radius).map_err(|_| Problem::Option { name: "radius", value: radius.into() })?.min(channels);
    let ends = Ends::lower(op, TensorType::Float32)?;
    op.add_work(u64::from(ends.input.shape.count()) * u64::from(radius));
    op.emit(REFERENCE, &ends.with(Response { channels, radius, bias, alpha, beta }))
}

fn run_response(call: Call) -> Outcome {
    let Unary { input, output, parameters: Response { channels, radius, bias, alpha, beta } } = call.operation();
    let mut stop = call.stop();
    let (reads, [output]) = call.open([output]);
    let input = reads.get::<f32>(input);
    let [channels, radius] = [channels, radius].map(|count| count as usize);
    for (at, result) in typed::<f32>(output).iter_mut().enumerate().take_while(|_| !stop.is_due_after(radius)) {
        let channel = at % channels;
        let neighbours = &input[at - channel.min(radius)..=at + radius.min(channels - 1 - channel)];
        let sum: f32 = neighbours.iter().map(|value| value.get() * value.get()).sum();
        *result = input[at].get() * libm::powf(bias + alpha * sum, -beta);
    }
    DONE
}
