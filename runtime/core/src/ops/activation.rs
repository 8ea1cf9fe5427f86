//! Activations that are fused into another operator.

use edgerun_kernels::reference::arithmetic::Bounds;

use super::prelude::*;

/// The bounds of the activation that the schema numbers `code`.
pub(super) fn bounds(code: u8) -> Result<Bounds> {
    let (min, max) = match code {
        0 => return Ok(Bounds::NONE),
        1 => (0.0, f32::INFINITY),
        2 => (-1.0, 1.0),
        3 => (0.0, 6.0),
        _ => return Err(Problem::Option { name: "fused activation", value: code.into() }),
    };
    Ok(Bounds { min, max })
}

/// The stored values of `output` that lie within `bounds`.
pub(super) fn range<T: Quantized>(bounds: Bounds, output: &Value) -> Result<OutputRange> {
    let affine = output.affine()?;
    let [min, max] = [bounds.min, bounds.max].map(|bound| T::saturate(affine.quantize(bound)).into());
    Ok(OutputRange { zero_point: affine.zero_point, min, max })
}
