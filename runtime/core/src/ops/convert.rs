//! QUANTIZE from float, DEQUANTIZE and CAST.

use edgerun_kernels::reference::convert::{dequantize_channels, nibble, widen_half};
use edgerun_kernels::reference::elementwise;

use super::prelude::*;
use super::unary::{lower_plain, map, operands};
use crate::shape::product;

pub(super) const fn quantize<U: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let [input, output] = operands(node, U::TYPE)?;
        node.emit(fast_if(node, true), &[bytes_of(&output.affine()?)], &[input.operand], &[output.operand])
    }; "quantize" => |mut call| {
        let affine = *call.parameter::<Affine>();
        map(call, |value| U::saturate(affine.quantize(value)))
    }; fast "simd quantize" => |mut call| {
        let affine = *call.parameter::<Affine>();
        super::unary::fast_map(call, #[inline(always)] move |value| fast::real::quantize::<U>(affine, value))
    })
}

/// Puts the one mapping of `value`, or that of each channel, in the plan. Also returns the elements in a channel's run.
pub(super) fn mappings(node: &mut Node, value: &Value) -> Result<(Operand, u32)> {
    let edgerun_model::Quantization { scales, zero_points, axis, has_details } = value.quantization;
    if scales.len() <= 1 || has_details {
        return Ok((node.copy_to_plan(bytes_of(&value.affine()?))?, value.shape.count()));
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
    let table = node.table(scales.len(), |table: &mut [Affine]| {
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

fn lower_dequantize(node: &mut Node) -> Result<()> {
    let input = node.packed_input(0)?;
    let (output, (mappings, run)) =
        (node.output(0, input.shape)?.of_type(TensorType::Float32)?, mappings(node, &input)?);
    node.emit(REFERENCE, &[bytes_of(&run)], &[input.operand, mappings], &[output.operand])
}

pub(super) const fn dequantize<T: Quantized>() -> Implementation {
    implementation!(lower_dequantize; "dequantize" => |mut call| {
        let run = *call.parameter::<u32>() as usize;
        let (reads, [output]) = call.open();
        let input = reads.get::<T>(0);
        match reads.get::<Affine>(1) {
            &[only] => elementwise::map(input, typed(output), |value| only.get().dequantize(value.into())),
            mappings => dequantize_channels(mappings, run, |index| input[index].get().into(), typed(output)),
        }
        DONE
    })
}

pub(super) const DEQUANTIZE_INT4: Implementation = implementation!(lower_dequantize; "dequantize" => |mut call| {
    let run = *call.parameter::<u32>() as usize;
    let (reads, [output]) = call.open();
    let packed = reads.bytes(0);
    dequantize_channels(reads.get(1), run, |index| nibble(packed, index).into(), typed(output));
    DONE
});

pub(super) const WIDEN_HALF: Implementation =
    implementation!(lower_plain::<f32>; "dequantize" => |call| map(call, widen_half));

/// A type that CAST converts. Integers wrap; floats are cut towards zero, and saturate.
pub(super) trait Cast: Element {
    fn to<U: Cast>(self) -> U;
    fn from_integer(value: i64) -> Self;
    fn from_float(value: f32) -> Self;
}

macro_rules! casts {
    ($($type:ty: $from:ident),*) => {$(
        impl Cast for $type {
            #[inline(always)]
            #[allow(clippy::useless_conversion, reason = "one formula serves several types")]
            fn to<U: Cast>(self) -> U {
                U::$from(self.into())
            }

            #[inline(always)]
            fn from_integer(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn from_float(value: f32) -> Self {
                value as Self
            }
        }
    )*};
}
casts!(f32: from_float, i8: from_integer, u8: from_integer, i16: from_integer, i32: from_integer, i64: from_integer);

impl Cast for Flag {
    fn to<U: Cast>(self) -> U {
        U::from_integer(self.holds().into())
    }

    fn from_integer(value: i64) -> Self {
        Self::new(value != 0)
    }

    fn from_float(value: f32) -> Self {
        Self::new(value != 0.0)
    }
}

/// CAST from `T` to any of those types.
pub(super) const fn cast<T: Cast>() -> Implementation {
    macro_rules! to {
        ($($type:ty),*) => {
            implementation!(
                |node| lower_cast(node, &[$(<$type>::TYPE),*]);
                $("cast" => |call| map(call, T::to::<$type>)),*
            )
        };
    }
    to!(f32, i8, u8, i16, i32, i64, Flag)
}

fn lower_cast(node: &mut Node, types: &[TensorType]) -> Result<()> {
    let input = node.input(0)?;
    let output = node.output(0, input.shape)?;
    let unsupported = Problem::UnsupportedTypes { inputs: [Some(input.element), None], output: Some(output.element) };
    let kernel = types.iter().position(|&element| element == output.element).ok_or(unsupported)?;
    node.emit(kernel as u8, &[], &[input.operand], &[output.operand])
}
