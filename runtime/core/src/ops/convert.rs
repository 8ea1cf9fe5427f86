//! QUANTIZE from float and with int32, and DEQUANTIZE.

use edgerun_kernels::Multiplier;
use edgerun_kernels::reference::convert::{dequantize_channels, nibble, widen_half};
use edgerun_kernels::reference::elementwise::map as map_elements;

use super::cast::Cast;
use super::prelude::*;
use super::unary::{Ends, Tabled, elementwise, lower_plain, map, map_with};
use crate::shape::product;

pub(super) const fn quantize<U: Quantized + Element>() -> Implementation {
    let lower = |op: &mut Lowering| {
        let ends = Ends::lower(op, U::TYPE)?;
        op.emit(fast_if(true), &ends.with(ends.output.affine()?))
    };
    let kernels = const {
        &[
            elementwise("quantize", |call| {
                map_with(call, |affine: &Affine, value| U::saturate(affine.quantize(value)))
            }),
            #[cfg(feature = "fast")]
            Kernel::new("simd quantize", run_fast_quantize::<U>),
        ]
    };
    Implementation::new(lower, kernels)
}

#[cfg(feature = "fast")]
fn run_fast_quantize<U: Quantized>(call: Call) -> Outcome {
    super::unary::fast_map(
        call,
        #[inline(always)]
        |&affine, value| fast::real::quantize::<U>(affine, value),
    )
}

/// Puts the one mapping of `value`, or that of each channel, in the plan. Also returns the elements in a channel's run.
pub(super) fn mappings<'a>(op: &mut Lowering<'_, '_, 'a>, value: &Value<'a>) -> Result<(Operand, u32)> {
    let edgerun_model::Quantization { scales, zero_points, axis, has_details } = value.quantization;
    if scales.len() <= 1 || has_details {
        return Ok((op.copy_to_plan(bytemuck::bytes_of(&value.affine()?))?, value.shape.count()));
    }
    let fits = |&axis: &usize| value.shape.get(axis).is_some_and(|&size| size as usize == scales.len());
    let axis =
        usize::try_from(axis).ok().filter(fits).ok_or(value.fault("must have one scale, or one for each channel"))?;
    ensure(
        zero_points.len() <= 1 || zero_points.len() == scales.len(),
        value.fault("must have a zero point for each scale"),
    )?;
    check_channel_scales(value)?;
    (0..scales.len()).try_for_each(|channel| value.zero_point_of(channel).map(drop))?;
    let value = *value;
    let table = op.table(scales.len(), move |table: &mut [Affine]| {
        for (channel, (mapping, scale)) in table.iter_mut().zip(scales.iter()).enumerate() {
            *mapping = Affine { scale, zero_point: value.zero_point_of(channel).unwrap_or(0) };
        }
    })?;
    Ok((table, product(&value.shape[axis + 1..])))
}

/// Converters give a channel whose weights are all zero a scale of zero.
pub(super) fn check_channel_scales(value: &Value) -> Result<()> {
    let all_fit = value.quantization.scales.iter().all(|scale| (0.0..=f32::MAX).contains(&scale));
    ensure(all_fit, value.fault("has a scale that is negative or not a number"))
}

/// The position of the kernel of DEQUANTIZE that has a mapping for each channel.
const BY_CHANNEL: u8 = 1;

/// Its table holds the mappings, and its parameter is the number of elements in a channel's run.
type Dequantize = Tabled<u32>;

fn lower_dequantize(op: &mut Lowering) -> Result<()> {
    let input = op.packed_input(0)?;
    let output = op.output(0, input.shape)?.of_type(TensorType::Float32)?;
    let (mappings, run) = mappings(op, &input)?;
    let has_one_kernel = input.element == TensorType::Int4;
    let is_uniform = mappings.length() as usize == size_of::<Affine>();
    op.emit(
        if has_one_kernel || is_uniform { REFERENCE } else { BY_CHANNEL },
        &Ends { input, output }.with_table(mappings, run),
    )
}

pub(super) const fn dequantize<T: Quantized>() -> Implementation {
    let kernels =
        const { &[elementwise("dequantize", run_dequantize::<T>), Kernel::new("dequantize", run_by_channel::<T>)] };
    Implementation::new(lower_dequantize, kernels)
}

fn run_dequantize<T: Quantized>(call: Call) -> Outcome {
    let Dequantize { input, table, output, .. } = call.operation();
    let (reads, [output]) = call.open([output]);
    let mapping = reads.get::<Affine>(table)[0].get();
    map_elements(reads.get(input), typed(output), |value: T| mapping.dequantize(value.into()));
    DONE
}

fn run_by_channel<T: Quantized>(call: Call) -> Outcome {
    let Dequantize { input, table, output, parameters: run } = call.operation();
    let (reads, [output]) = call.open([output]);
    let input = reads.get::<T>(input);
    dequantize_channels(reads.get(table), run as usize, |index| input[index].get().into(), typed(output));
    DONE
}

pub(super) const DEQUANTIZE_INT4: Implementation =
    Implementation::new(lower_dequantize, &[Kernel::new("dequantize", run_dequantize_int4)]);

fn run_dequantize_int4(call: Call) -> Outcome {
    let Dequantize { input, table, output, parameters: run } = call.operation();
    let (reads, [output]) = call.open([output]);
    let packed = reads.bytes(input);
    dequantize_channels(reads.get(table), run as usize, |index| nibble(packed, index).into(), typed(output));
    DONE
}

pub(super) const WIDEN_HALF: Implementation =
    Implementation::new(lower_plain::<f32>, &[elementwise("dequantize", |call| map(call, widen_half))]);

/// A change of scale where one side is int32.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WideRequantize {
    multiplier: Multiplier,
    zero_points: [i32; 2],
}

impl WideRequantize {
    fn apply<T: Into<i32>, U: Cast>(&self, value: T) -> U {
        let steps = value.into().saturating_sub(self.zero_points[0]);
        let overflows = i32::try_from(i64::from(steps) << self.multiplier.left_shift()).is_err();
        let scaled = match overflows {
            true => (i64::from(steps) * i64::from(self.multiplier.mantissa)) >> (31 - self.multiplier.exponent),
            false => self.multiplier.apply(steps).into(),
        };
        let highest = i64::MAX >> (64 - 8 * size_of::<U>());
        U::from_integer((scaled + i64::from(self.zero_points[1])).clamp(!highest, highest))
    }
}

pub(super) const fn requantize_wide<T: Pod + Into<i32>, U: Cast>() -> Implementation {
    let lower = |op: &mut Lowering| {
        let ends = Ends::lower(op, U::TYPE)?;
        let real = f64::from(ends.input.affine()?.scale) / f64::from(ends.output.affine()?.scale);
        let multiplier = Multiplier::new(real.min(i32::MAX.into())).ok_or(BAD_FACTOR)?;
        // Only here does an int32 have a zero point.
        let zero_points =
            [ends.input, ends.output].map(|value| value.quantization.zero_points.get(0).unwrap_or(0) as i32);
        op.emit(REFERENCE, &ends.with(WideRequantize { multiplier, zero_points }))
    };
    Implementation::new(
        lower,
        const { &[elementwise("requantize", |call| map_with(call, WideRequantize::apply::<T, U>))] },
    )
}
