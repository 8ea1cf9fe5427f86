//! QUANTIZE from float, DEQUANTIZE and CAST.

use edgerun_kernels::Affine;
use edgerun_kernels::reference::elementwise::widen_half;

use super::prelude::*;
use super::unary::{lower_plain, map, operands};

pub(super) const fn quantize<U: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let [input, output] = operands(node, U::TYPE)?;
        node.emit(REFERENCE, &[bytes_of(&output.affine()?)], &[input.operand], &[output.operand])
    }; "quantize" => |mut call| {
        let affine = *call.parameter::<Affine>();
        map(call, |value| U::saturate(affine.quantize(value)))
    })
}

pub(super) const fn dequantize<T: Quantized>() -> Implementation {
    implementation!(|node| {
        let [input, output] = operands(node, TensorType::Float32)?;
        ensure(input.quantization.scales.len() <= 1, Problem::Unsupported("DEQUANTIZE with a scale for each channel"))?;
        node.emit(REFERENCE, &[bytes_of(&input.affine()?)], &[input.operand], &[output.operand])
    }; "dequantize" => |mut call| {
        let affine = *call.parameter::<Affine>();
        map(call, |value: T| affine.dequantize(value.into()))
    })
}

pub(super) const WIDEN_HALF: Implementation =
    implementation!(lower_plain::<f32>; "dequantize" => |call| map(call, widen_half));

/// CAST from one Rust type to another.
macro_rules! cast {
    ($from:ty => $to:ty) => {
        $crate::ops::implementation!(
            $crate::ops::unary::lower_plain::<$to>;
            "cast" => |call| $crate::ops::unary::map(call, |value: $from| value as $to)
        )
    };
}
pub(super) use cast;
